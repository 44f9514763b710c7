"""Full-reference metrics: MSE, PSNR, SSIM and PCQI.

Each takes `result` and `reference` of equal shape (H, W, 3), as float32 sRGB in [0, 255].
SSIM and PCQI need H and W of at least `WINDOW_SIZE`.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels

WINDOW_SIZE = 11
WINDOW_SIGMA = 1.5
MAX_PSNR = 100.0  # replaces infinity, which can be neither averaged nor written as JSON
LUMA_COEFFICIENTS = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601
SSIM_C1 = (0.01 * 255) ** 2
SSIM_C2 = (0.03 * 255) ** 2
PCQI_C = 3
PCQI_DYNAMIC_RANGE = 256
BAND_ROW_COUNT = 256


class WindowStatistics(NamedTuple):
    """Gaussian-weighted moments of two images, for each window that lies fully inside them."""

    result_mean: Pixels
    reference_mean: Pixels
    result_variance: Pixels
    reference_variance: Pixels
    covariance: Pixels


def mse(result: Pixels, reference: Pixels) -> float:
    """Return the mean squared error over all channels, in [0, 255**2]."""
    return float(cv2.norm(result, reference, cv2.NORM_L2SQR) / result.size)


def psnr(result: Pixels, reference: Pixels) -> float:
    """Return the peak signal-to-noise ratio over all channels, in dB, up to `MAX_PSNR`."""
    error = max(mse(result, reference), 1e-12)
    return min(float(10 * np.log10(255**2 / error)), MAX_PSNR)


def _compute_window_means(values: Pixels) -> Pixels:
    margin = WINDOW_SIZE // 2
    blurred = cv2.GaussianBlur(values, (WINDOW_SIZE, WINDOW_SIZE), WINDOW_SIGMA)
    return np.asarray(blurred[margin:-margin, margin:-margin])


def _compute_window_statistics(result: Pixels, reference: Pixels) -> WindowStatistics:
    # Center the values, or float32 cancellation loses the small variance of flat regions.
    result = result - 128
    reference = reference - 128
    result_mean = _compute_window_means(result)
    reference_mean = _compute_window_means(reference)
    return WindowStatistics(
        result_mean=result_mean + 128,
        reference_mean=reference_mean + 128,
        result_variance=_compute_window_means(result * result) - result_mean**2,
        reference_variance=_compute_window_means(reference * reference) - reference_mean**2,
        covariance=_compute_window_means(result * reference) - result_mean * reference_mean,
    )


def _compute_ssim_map(result: Pixels, reference: Pixels) -> Pixels:
    statistics = _compute_window_statistics(result, reference)
    mean_product = statistics.result_mean * statistics.reference_mean
    squared_mean_sum = statistics.result_mean**2 + statistics.reference_mean**2
    variance_sum = statistics.result_variance + statistics.reference_variance
    luminance = (2 * mean_product + SSIM_C1) / (squared_mean_sum + SSIM_C1)
    return np.asarray(luminance * (2 * statistics.covariance + SSIM_C2) / (variance_sum + SSIM_C2))


def _compute_pcqi_map(result: Pixels, reference: Pixels) -> Pixels:
    statistics = _compute_window_statistics(
        result @ LUMA_COEFFICIENTS, reference @ LUMA_COEFFICIENTS
    )
    result_variance = statistics.result_variance.clip(0)
    reference_variance = statistics.reference_variance.clip(0)
    numerator = statistics.covariance + PCQI_C
    contrast = 4 / np.pi * np.arctan(numerator / (reference_variance + PCQI_C))
    structure = numerator / (np.sqrt(result_variance * reference_variance) + PCQI_C)
    mean_difference = np.abs(statistics.result_mean - statistics.reference_mean)
    intensity = np.exp(-mean_difference / PCQI_DYNAMIC_RANGE)
    return np.asarray(contrast * structure * intensity)


def _average_score_map(
    compute_map: Callable[[Pixels, Pixels], Pixels], result: Pixels, reference: Pixels
) -> float:
    """Return the mean of `compute_map`, evaluated in bands of rows to bound the memory use."""
    score_sum = 0.0
    score_count = 0
    for first_row in range(0, len(result) - WINDOW_SIZE + 1, BAND_ROW_COUNT):
        rows = slice(first_row, first_row + BAND_ROW_COUNT + WINDOW_SIZE - 1)
        score_map = compute_map(result[rows], reference[rows])
        score_sum += float(score_map.sum(dtype=np.float64))
        score_count += score_map.size
    return score_sum / score_count


def ssim(result: Pixels, reference: Pixels) -> float:
    """Return the structural similarity (Wang et al. 2004), averaged over channels, in [-1, 1]."""
    return _average_score_map(_compute_ssim_map, result, reference)


def pcqi(result: Pixels, reference: Pixels) -> float:
    """Return the patch-based contrast quality index (Wang et al. 2015) of the luma.

    It is 1 for equal images, and above 1 where `result` has more contrast than `reference`.
    """
    return _average_score_map(_compute_pcqi_map, result, reference)
