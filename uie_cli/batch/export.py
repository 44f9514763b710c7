"""Write the files of `--save-correction` and `--lut`."""

import os
from collections.abc import Callable

import numpy as np

from uie_cli.batch.jobs import Matrix
from uie_cli.enhance.lut import encode_cube_lut
from uie_cli.errors import UsageError
from uie_cli.options import Batch
from uie_cli.storage.atomic import write_atomic
from uie_cli.storage.correction_file import encode_correction


def export_correction(batch: Batch, matrix: Matrix, is_input: Callable[[str], bool]) -> None:
    """Write `matrix` to `batch.save_correction` and `batch.lut`, where they are set.

    Raises `UsageError`, and writes neither, if a path satisfies `is_input`, or if it has other
    contents and `--overwrite` is not set.
    """
    contents = {}
    if batch.save_correction:
        contents[batch.save_correction] = encode_correction(np.array(matrix))
    if batch.lut:
        contents[batch.lut] = encode_cube_lut(np.array(matrix), batch.look)
    for path, data in contents.items():
        if path.exists() and path.read_bytes() != data:
            if is_input(os.fspath(path)) or path == batch.correction:
                raise UsageError(f"{path} is an input, which is never overwritten")
            if not batch.outputs.overwrite:
                raise UsageError(f"{path} exists with other contents: --overwrite replaces it")
    for path, data in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, data)
