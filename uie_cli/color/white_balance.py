"""White balance for camera RAW data recorded under water.

At a daylight balance, a camera's color matrix subtracts more green and blue from red than the
sensor's red signal has under water, so red is clipped to zero. These functions detect that, and
estimate gains to apply before the matrix.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels

ANALYSIS_SIZE = 128
MIN_GREEN = 0.002  # darker pixels are noise
SATURATION_LEVEL = 0.95
CLIPPED_RED_TO_GREEN = 0.05  # in linear sRGB
MIN_LOCAL_CONTRAST = 0.04  # of a textured pixel: the standard deviation over the mean
MINKOWSKI_POWER = 6
MIN_GAIN, MAX_GAIN = 0.25, 16.0
# Each weight rises from 0 to 1 over its range, so that similar frames get similar gains.
CLIPPED_FRACTION_RANGE = (0.05, 0.15)
RED_GAIN_RANGE = (1.4, 1.8)
TEXTURED_FRACTION_RANGE = (0.05, 0.25)
VIOLET_FRACTION_RANGE = (0.02, 0.08)
# Balanced water counts as violet above both of these ratios to green, in camera RGB.
VIOLET_RED_RATIO, VIOLET_BLUE_RATIO = 0.92, 1.08
# Red under this fraction of green is compressed toward zero instead of being clipped.
RED_KNEE = 0.1


class UnderwaterBalance(NamedTuple):
    """How to develop a frame."""

    weight: float  # from 0 for a frame taken in air, to 1 for one taken under water
    gains: Pixels = np.ones(3)  # for red, green and blue, on top of the camera's white balance


def _resize_for_analysis(pixels: Pixels) -> Pixels:
    return cv2.resize(pixels, (ANALYSIS_SIZE, ANALYSIS_SIZE), interpolation=cv2.INTER_AREA)


def _compute_weight(value: float, value_range: tuple[float, float]) -> float:
    return float(np.interp(value, value_range, (0, 1)))


def measure_red_clipping(linear_srgb: Pixels) -> float:
    """Return a weight in [0, 1] for how much of `linear_srgb` (H, W, 3) in [0, 1] has no red."""
    red, green, _ = np.moveaxis(_resize_for_analysis(linear_srgb), 2, 0)
    is_exposed = green > MIN_GREEN
    is_clipped = is_exposed & (red < CLIPPED_RED_TO_GREEN * green)
    return _compute_weight(is_clipped.sum() / max(is_exposed.sum(), 1), CLIPPED_FRACTION_RANGE)


def _find_textured_pixels(green: Pixels) -> Pixels:
    mean = cv2.blur(green, (5, 5))
    variance = cv2.blur(np.square(green - mean), (5, 5))
    return np.asarray(variance > np.square(MIN_LOCAL_CONTRAST * mean))


def _estimate_gains(colors: Pixels) -> Pixels:
    """Return the gains that neutralize the "shades of gray" illuminant of `colors` (N, 3)."""
    illuminant = np.mean(colors.astype(np.float64) ** MINKOWSKI_POWER, 0) ** (1 / MINKOWSKI_POWER)
    return np.asarray(illuminant[1] / np.maximum(illuminant, 1e-9)).clip(MIN_GAIN, MAX_GAIN)


def estimate_underwater_balance(
    sensor: Pixels, multipliers: Pixels, clipping_weight: float
) -> UnderwaterBalance:
    """Estimate the gains that neutralize the light on the subject of a frame.

    Only textured pixels count, because open water has its own color and must stay blue or green.
    The gains are 1 for a frame with almost no texture, and for one whose water they would turn
    violet.

    Args:
        sensor: (H, W, 3) linear camera RGB in [0, 1], without any white balance.
        multipliers: (3,) the camera's white balance, with green at 1.
        clipping_weight: From `measure_red_clipping`, for the frame at that white balance.
    """
    sensor = _resize_for_analysis(sensor)
    is_usable = (sensor[..., 1] > MIN_GREEN) & (sensor.max(2) < SATURATION_LEVEL)
    if not is_usable.any():
        return UnderwaterBalance(weight=0.0)
    is_subject = is_usable & _find_textured_pixels(sensor[..., 1])
    gains = _estimate_gains(sensor[is_subject if is_subject.any() else is_usable] * multipliers)
    # If the subject has enough red, the clipped area is a colored surface or a distant background.
    weight = clipping_weight * _compute_weight(gains[0], RED_GAIN_RANGE)
    confidence = _compute_weight(is_subject.sum() / is_usable.sum(), TEXTURED_FRACTION_RANGE)
    gains **= weight * confidence

    red, green, blue = np.moveaxis(sensor * multipliers * gains, 2, 0)
    is_violet = (red > VIOLET_RED_RATIO * green) & (blue > VIOLET_BLUE_RATIO * green)
    violet_fraction = (is_violet & is_usable & ~is_subject).sum() / is_usable.sum()
    gains **= 1 - _compute_weight(violet_fraction, VIOLET_FRACTION_RANGE)
    return UnderwaterBalance(weight, gains)


def compress_negative_red(linear_srgb: Pixels, weight: float) -> None:
    """Map the red of `linear_srgb` (H, W, 3) to positive values, in place, keeping their order.

    Red above `weight * RED_KNEE` times green is unchanged. Each pixel is mapped independently.
    """
    red = linear_srgb[..., 0]
    knee = weight * RED_KNEE * linear_srgb[..., 1]
    np.divide(np.square(knee), 2 * knee - red, out=red, where=(red < knee) & (knee > 0))
