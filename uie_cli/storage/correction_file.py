"""Read and write the JSON file of `--save-correction` and `--correction`."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uie_cli.errors import CheckpointError
from uie_cli.storage import schemas
from uie_cli.storage.versioned_json import read_versioned_json

MAX_COEFFICIENT = 1000


def encode_correction(matrix: NDArray[np.float64]) -> bytes:
    """Return the file contents for the affine color transform `matrix` (3, 4)."""
    return schemas.serialize_correction(matrix.tolist())


def load_correction(path: Path) -> NDArray[np.float64]:
    """Return the matrix (3, 4) in the file at `path`, or raise `CheckpointError`."""
    document = read_versioned_json(
        path, schemas.CORRECTION_HEADER, "a saved correction: make one with --save-correction"
    )
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        matrix = np.array(document[schemas.CORRECTION_MATRIX_KEY], float)
        if matrix.shape == (3, 4) and (np.abs(matrix) < MAX_COEFFICIENT).all():
            return matrix
    raise CheckpointError(
        f'{path}: damaged: "{schemas.CORRECTION_MATRIX_KEY}" must be 3 rows of 4 numbers '
        f"between -{MAX_COEFFICIENT} and {MAX_COEFFICIENT}"
    )
