"""Reading the file of `--correction`."""

from pathlib import Path

import numpy as np
import pytest

from uie_cli.errors import CheckpointError
from uie_cli.storage.correction_file import encode_correction, load_correction

MATRIX = np.array([[1.5, 0.3, -0.2, -0.05], [0, 1.2, 0, -0.1], [0.1, 0, 1.1, -0.2]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_correction_reads_format_1(encoding):
    text = '{"kind": "uie correction", "format": 1,\r\n"matrix": [[1.5, 0.3, -0.2, -0.05], [0, 1.2, 0, -0.1], [0.1, 0, 1.1, -0.2]]}'
    Path("c").write_bytes(text.encode(encoding))
    assert np.array_equal(load_correction(Path("c")), MATRIX)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[]",
        encode_correction(MATRIX)[:-9],
        encode_correction(MATRIX * np.nan),
        encode_correction(MATRIX[:2]),
    ],
)
def test_load_correction_rejects_damaged_file(data):
    Path("c").write_bytes(data)
    with pytest.raises(CheckpointError):
        load_correction(Path("c"))
