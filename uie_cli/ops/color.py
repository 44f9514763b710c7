"""Affine color matrices, luma and color statistics."""

from functools import lru_cache

import torch
from torch import Tensor

HISTOGRAM_BIN_COUNT = 1024
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def apply_matrix(matrix: Tensor, x: Tensor) -> Tensor:
    """Apply affine color matrices (N, 3, 4) to pixels `x` (N, 3, ...)."""
    return torch.baddbmm(matrix[..., 3:], matrix[..., :3], x.flatten(2)).view(x.shape)


def make_diagonal_matrix(gain: Tensor, offset: Tensor) -> Tensor:
    """Return the matrices (N, 3, 4) that apply a per-channel `gain` and `offset` (N, 3)."""
    return torch.cat((gain.diag_embed(), offset[..., None]), -1)


def compose_matrices(second: Tensor, first: Tensor) -> Tensor:
    """Return the matrices (N, 3, 4) that apply `first` and then `second`."""
    product = second[..., :3] @ first
    return torch.cat((product[..., :3], product[..., 3:] + second[..., 3:]), -1)


def make_identity_matrix(like: Tensor) -> Tensor:
    """Return the identity color matrix (3, 4), on the device of `like`."""
    return torch.eye(3, 4, device=like.device)


def luma(x: Tensor) -> Tensor:
    """Return the BT.601 luma (N, 1, H, W) of images (N, 3, H, W)."""
    red, green, blue = x.chunk(3, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def smoothstep(x: Tensor, low: float, high: float) -> Tensor:
    """Return 0 where `x` is below `low`, 1 where it is above `high`, and a cubic in between."""
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)


@lru_cache
def get_constant_tensor(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Return `values` as a cached tensor: a copy to a GPU blocks, and breaks CUDA graph capture."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def standardize_imagenet(images: Tensor) -> Tensor:
    """Standardize images (N, 3, H, W) in [0, 1] as networks pretrained on ImageNet expect."""
    mean = get_constant_tensor(IMAGENET_MEAN, images.device)[:, None, None]
    std = get_constant_tensor(IMAGENET_STD, images.device)[:, None, None]
    return (images - mean) / std


def compute_quantiles(x: Tensor, quantile_levels: tuple[float, ...]) -> Tensor:
    """Return the quantiles (N, C, len(quantile_levels)) of pixels `x` (N, C, ...) in [0, 1].

    They are interpolated in a histogram, which is ten times faster than sorting. They are accurate
    to 1 / HISTOGRAM_BIN_COUNT, and have no gradient.
    """
    bins = (x.flatten(2) * HISTOGRAM_BIN_COUNT).long().clamp_(0, HISTOGRAM_BIN_COUNT - 1)
    ones = x.new_ones(()).expand(bins.shape)
    counts = x.new_zeros(*x.shape[:2], HISTOGRAM_BIN_COUNT).scatter_add_(2, bins, ones)
    cumulative_counts = counts.cumsum(2)
    ranks = get_constant_tensor(quantile_levels, x.device) * bins.shape[2]
    ranks = ranks.expand(*x.shape[:2], -1).contiguous()
    indices = torch.searchsorted(cumulative_counts, ranks).clamp_(max=HISTOGRAM_BIN_COUNT - 1)
    excess = (cumulative_counts.gather(2, indices) - ranks) / counts.gather(2, indices).clamp(min=1)
    return (indices + 1 - excess) / HISTOGRAM_BIN_COUNT
