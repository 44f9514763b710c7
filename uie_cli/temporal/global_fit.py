"""`--consistency lock`: fit one color matrix to the corrections of many frames."""

import numpy as np

from uie_cli.temporal.statistics import Array, fit_affine_matrix, fit_linear_matrix

REWEIGHTING_ITERATIONS = 12


def fit_global_matrix(frames: Array) -> Array:
    """Return the affine matrix (3, 4) that best approximates the corrections of all `frames`.

    `frames` (N,) has `FRAME_STATISTICS_DTYPE`, and the matrix acts on sRGB values in [0, 1]. The
    fit is iteratively reweighted least squares, so outliers such as a shot on deck count less.
    """
    means, covariances = frames["mean"], frames["covariance"]
    input_means, output_means = means[:, :3], means[:, 3:]
    # Initialize with the median over frames, which a minority of outliers cannot move.
    median_linear = np.median(fit_linear_matrix(covariances, np.eye(3)), 0)
    median_offset = np.median(output_means - input_means @ median_linear.T, 0)
    matrix = np.column_stack((median_linear, median_offset))
    for _ in range(REWEIGHTING_ITERATIONS):
        # Maps a pixel's (input, output) to its residual, apart from the constant offset.
        residual_matrix = np.hstack((matrix[:, :3], -np.eye(3)))
        squared_errors = np.einsum("ij,njk,ik->n", residual_matrix, covariances, residual_matrix)
        squared_errors += np.square(means @ residual_matrix.T + matrix[:, 3]).sum(1)
        weights = (1 + squared_errors / (3 * np.median(squared_errors) + 1e-5)) ** -2.0
        matrix = fit_affine_matrix(means, covariances, weights, median_linear)
    return matrix
