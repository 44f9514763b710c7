"""Per-frame statistics of a correction's input and output, and least-squares fits to them."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from uie_cli.enhance.correction import Correction
from uie_cli.ops.resample import resize_area

Array = NDArray[Any]

STATISTICS_THUMBNAIL_SIZE = 32
UNCHANGED_THRESHOLD = 3 / 255  # of the mean absolute change
LEAST_SQUARES_RIDGE = 2e-5
BETWEEN_FRAME_WEIGHT = 0.2
# One frame's statistics. "need" is its gate, and "change" its mean absolute change. "mean" and
# "covariance" are of six channels: the input's RGB, then the result's.
FRAME_STATISTICS_DTYPE = np.dtype(
    [
        ("time", "f8"),
        ("need", "f8"),
        ("change", "f8"),
        ("mean", "f8", 6),
        ("covariance", "f8", (6, 6)),
        ("thumbnail", "u1", (STATISTICS_THUMBNAIL_SIZE, STATISTICS_THUMBNAIL_SIZE, 3)),
    ]
)


def compute_frame_statistics(
    thumbnail: Tensor, correction: Correction, time: float | None = None
) -> Array:
    """Measure what `correction` does to `thumbnail` (1, 3, S, S), at `time` in seconds.

    Returns an array (1,) of FRAME_STATISTICS_DTYPE.
    """
    x = resize_area(thumbnail, 64)
    y = correction.check_finite().apply_clipped(x)
    before, after = (image[0].permute(1, 2, 0).numpy() for image in (x, y))
    channels = np.concatenate((before, after), 2).reshape(-1, 6).astype(float).T
    size = STATISTICS_THUMBNAIL_SIZE, STATISTICS_THUMBNAIL_SIZE
    record = (
        time,
        correction.gate.item(),
        np.abs(after - before).mean(),
        channels.mean(1),
        np.cov(channels, bias=True),
        255 * cv2.resize(before, size, interpolation=cv2.INTER_AREA) + 0.5,
    )
    return np.array([record], FRAME_STATISTICS_DTYPE)


def is_frame_unchanged(statistics: Array) -> bool:
    """Return whether the frame with `statistics` changed by less than UNCHANGED_THRESHOLD."""
    return bool(statistics["change"][0] < UNCHANGED_THRESHOLD)


def fit_affine_matrix(means: Array, covariances: Array, weights: Array, prior: Array) -> Array:
    """Return the least-squares matrix (3, 4) from the inputs of N frames to their results.

    Args:
        means: (N, 6), as in FRAME_STATISTICS_DTYPE.
        covariances: (N, 6, 6), likewise.
        weights: (N,), the weight of each frame.
        prior: (3, 3); see `fit_linear_matrix`.
    """
    mean = np.average(means, 0, weights)
    deviations = means - mean
    # Every frame is corrected to about the same mean. At full weight, the covariance between frames
    # would therefore reduce the contrast within each frame.
    between_frames = BETWEEN_FRAME_WEIGHT * deviations[:, :, None] * deviations[:, None]
    linear = fit_linear_matrix(np.average(covariances + between_frames, 0, weights), prior)
    return np.column_stack((linear, mean[3:] - linear @ mean[:3]))


def fit_linear_matrix(covariance: Array, prior: Array) -> Array:
    """Return the least-squares matrices (..., 3, 3) for a `covariance` (..., 6, 6).

    In directions of color space in which the input does not vary, they follow `prior` (3, 3).
    """
    inverse = np.linalg.inv(covariance[..., :3, :3] + LEAST_SQUARES_RIDGE * np.eye(3))
    return np.asarray((covariance[..., 3:, :3] + LEAST_SQUARES_RIDGE * prior) @ inverse)
