"""Resizing, padding and blurring of tensors (N, C, H, W)."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F


def resize_area(x: Tensor, size: int) -> Tensor:
    """Resize `x` to (size, size) by averaging."""
    height, width = x.shape[-2:]
    if height == width == size:
        return x
    if height == width and width % size == 0:  # several times faster than adaptive pooling
        return F.avg_pool2d(x, width // size)
    return F.adaptive_avg_pool2d(x, size)


def subsample_nearest(x: Tensor, size: int = 80) -> Tensor:
    """Pick (size, size) evenly spaced pixels. Unlike averages, they keep the pixel statistics."""
    sample: Tensor = F.interpolate(x, size, mode="nearest-exact")
    return sample


def resize_bilinear(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resize a smooth map `x` to `size`, which is (height, width)."""
    resized: Tensor = F.interpolate(x, tuple(size), mode="bilinear")
    return resized


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column of `x` until its height and width divide by `multiple`."""
    height, width = x.shape[-2:]
    if height % multiple == width % multiple == 0:
        return x
    return F.pad(x, (0, -width % multiple, 0, -height % multiple), mode="replicate")


def apply_box_filter(x: Tensor, radius: int) -> Tensor:
    """Return the mean of each pixel's square window, with replicated borders.

    It uses cumulative sums, so its cost does not depend on `radius`.
    """
    window_size = 2 * radius + 1
    x = F.pad(x, (radius + 1, radius) * 2, mode="replicate")
    for _ in range(2):  # along rows, then along columns
        sums = x.cumsum(-1)
        x = (sums[..., window_size:] - sums[..., :-window_size]).mT
    return x / window_size**2


def _compute_grid_coordinates(span: slice, length: int, cell_count: int, like: Tensor) -> Tensor:
    """Return `grid_sample` coordinates for the pixels in `span`, of an axis with `length`."""
    coordinates = (torch.arange(span.start, span.stop, device=like.device) + 0.5) * 2 / length - 1
    # Clamped to the outermost cell centers, because MPS may lack padding_mode="border".
    return coordinates.clamp(1 / cell_count - 1, 1 - 1 / cell_count)


def resize_bilinear_region(x: Tensor, region: tuple[slice, slice], size: Sequence[int]) -> Tensor:
    """Return `region` (rows, columns) of `resize_bilinear(x, size)`, for `x` (1, C, H, W)."""
    rows = _compute_grid_coordinates(region[0], size[0], x.shape[-2], x)
    columns = _compute_grid_coordinates(region[1], size[1], x.shape[-1], x)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None]
    return F.grid_sample(x, grid, align_corners=False)


@lru_cache(maxsize=32)
def _build_gaussian_matrix(length: int, relative_sigma: float, device: torch.device) -> Tensor:
    """Return a Gaussian filter as a matrix (length, length), with repeatedly reflected borders."""
    # The result is cached, so it must not be an inference tensor, which training could not use.
    with torch.inference_mode(False):
        period, radius = max(2 * length - 2, 1), int(4 * relative_sigma * length + 0.5)
        taps = torch.arange(-radius, radius + 1)
        weights = torch.softmax(-0.5 * (taps / (relative_sigma * length)) ** 2, 0)
        wrapped = (torch.arange(length)[:, None] + taps) % period
        reflected = torch.minimum(wrapped, period - wrapped)
        matrix = torch.zeros(length, length).scatter_add_(1, reflected, weights.expand(length, -1))
        return matrix.to(device)


def apply_gaussian_blur(x: Tensor, relative_sigma: float) -> Tensor:
    """Blur `x` with a wide Gaussian, whose sigma is `relative_sigma` times each axis's length."""
    height, width = x.shape[-2:]
    vertical = _build_gaussian_matrix(height, relative_sigma, x.device)
    horizontal = _build_gaussian_matrix(width, relative_sigma, x.device)
    return vertical @ x @ horizontal.mT
