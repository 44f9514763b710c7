"""NumPy helpers for images (3, H, W) in [0, 1] and for single-channel maps (H, W)."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


def make_color(values: object) -> Array:
    """Return three channel `values` as a float32 array (3, 1, 1) that broadcasts over an image."""
    return np.asarray(values, np.float32).reshape(3, 1, 1)


def luma(image: Array) -> Array:
    """Return the Rec. 601 luma (H, W) of `image` (3, H, W)."""
    return np.asarray(0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2])


def lerp(start: Array, end: Array, weight: Array | float) -> Array:
    """Interpolate linearly: `weight` 0 gives `start`, and 1 gives `end`. Arguments broadcast."""
    return np.asarray(start + weight * (end - start))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a number in [low, high) whose logarithm is uniformly distributed."""
    return float(low * (high / low) ** rng.random())


def smooth_map(values: Array, cell_count: int) -> Array:
    """Low-pass filter `values` (H, W) to about `cell_count` independent values per axis."""
    coarse_size = (2 * cell_count, 2 * cell_count)
    coarse = cv2.resize(values, coarse_size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1), values.shape[::-1]))
