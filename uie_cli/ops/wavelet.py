"""The Haar transform of WE-Net's Eq. 1, with filters halved so that it is orthonormal."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _apply_haar_filters(
    a: Tensor, b: Tensor, c: Tensor, d: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    top, bottom, top_step, bottom_step = a + b, c + d, b - a, d - c
    return top + bottom, bottom - top, top_step + bottom_step, bottom_step - top_step


def dwt(x: Tensor) -> Tensor:
    """(N, C, H, W) to (N, 4C, H/2, W/2), in the order LL, LH, HL, HH. H and W are even."""
    corners = F.pixel_unshuffle(x, 2).unflatten(1, (-1, 4)).unbind(2)
    return torch.cat(_apply_haar_filters(*corners), 1) / 2


def idwt(x: Tensor) -> Tensor:
    """The inverse of `dwt`: (N, 4C, H, W) to (N, C, 2H, 2W)."""
    ll, lh, hl, hh = x.chunk(4, 1)
    # The filter matrix is its own transpose, up to reversing the order on both sides.
    d, c, b, a = _apply_haar_filters(hh, hl, lh, ll)
    return F.pixel_shuffle(torch.stack((a, b, c, d), 2).flatten(1, 2), 2) / 2
