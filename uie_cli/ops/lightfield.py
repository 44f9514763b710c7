"""The background light field of LF-Net's Eq. 3."""

import torch
from torch import Tensor

from uie_cli.ops.resample import apply_gaussian_blur

SIGMAS = (20, 60, 90)  # in pixels, for an image size of 256
MIN_RANGE = 1e-2  # avoids a division by zero for a flat image


def compute_light_field(x: Tensor) -> Tensor:
    """Return the light field of images `x` (N, 3, H, W), with the same shape and in [0, 1].

    All channels are normalized by one range, which preserves the color cast.
    """
    blurred = torch.stack([apply_gaussian_blur(x, sigma / 256) for sigma in SIGMAS]).mean(0)
    field = (blurred.clamp(min=0) + 1 / 255).log()
    low, high = field.amin((1, 2, 3), keepdim=True), field.amax((1, 2, 3), keepdim=True)
    return (field - low) / (high - low).clamp(min=MIN_RANGE)
