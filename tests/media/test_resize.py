import cv2
import numpy as np
import pytest
from helpers.images import compute_max_abs_error

from uie_cli.color.pixels import get_max_value
from uie_cli.media.resize import resize_pixels


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_resize_pixels_matches_opencv_area_resize(seed):
    rng = np.random.default_rng(seed)
    dtype = np.float32 if seed % 2 else np.uint8
    size = rng.integers(1, 70, 2).tolist()
    max_value = get_max_value(np.zeros(1, dtype))
    pixels = (max_value * rng.random((*rng.integers(70, 900, 2), 4))).astype(dtype)[..., :3]
    expected = cv2.resize(pixels / max_value, size, interpolation=cv2.INTER_AREA)
    assert compute_max_abs_error(resize_pixels(pixels, *size), expected) < 1e-4


def test_resize_pixels_does_not_propagate_nan():
    pixels = np.full((8, 80, 3), 0.5, np.float32)
    pixels[3, 3] = np.nan
    assert compute_max_abs_error(resize_pixels(pixels, 8, 2)[:, 1:], 0.5) < 1e-6
