"""The pixel array type and its value range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8, uint16, or float32 in [0, 1]


def get_max_value(pixels: Pixels) -> float:
    """Return the value of full brightness for the dtype of `pixels`: 255, 65535 or 1."""
    return 1.0 if pixels.dtype.kind == "f" else float(np.iinfo(pixels.dtype).max)
