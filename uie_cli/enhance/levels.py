"""Auto levels: a stretch, more even light, and an exposure, applied after the network.

Many training references have low contrast, and this stage makes up for that.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uie_cli.ops.color import luma
from uie_cli.ops.resample import apply_gaussian_blur, resize_area, resize_bilinear

TAIL_FRACTION = 0.008  # the mean of this tail is a stable estimate of the 0.4th percentile
MAX_STRETCH = 1.8
TARGET_LUMA, TARGET_LUMA_WEIGHT = 0.45, 0.3
MIN_LUMA, MAX_BRIGHTENING = 0.33, 3.0
EVENING_EXPONENT = 0.15  # the fraction of the uneven light that is removed
EVENING_SIGMA = 0.12  # relative to the image size
SOFT_CLIP_KNEE = 0.04  # how far from black, and by default from white, the soft clip begins
MAX_SHOULDER = 0.45
MAX_STEP_WEIGHT = 1.25


class AutoLevels(NamedTuple):
    """The auto levels of N images. The maps are resized to cover the image."""

    gain: Tensor  # (N, 3, 1, 1)
    offset: Tensor  # (N, 3, H, W)
    illumination_gain: Tensor  # (N, 1, H, W)
    tone_curve_gain: Tensor  # (N, 1, 1, 1)
    shoulder: Tensor  # (N, 1, 1, 1): how far below white the soft clip begins

    def apply(self, y: Tensor) -> Tensor:
        """Apply all but the shoulder to images `y` (N, 3, H, W)."""
        offset = resize_bilinear(self.offset, y.shape[-2:])
        illumination_gain = resize_bilinear(self.illumination_gain, y.shape[-2:])
        return apply_tone_curve((self.gain * y + offset) * illumination_gain, self.tone_curve_gain)

    def with_blend_mask(self, y: Tensor, blend_mask: Tensor) -> Self:
        """Return levels whose stretch changes only the luma of `y` where `blend_mask` is 0."""
        change = (self.gain - 1) * y + self.offset
        return self._replace(offset=self.offset + (1 - blend_mask) * (luma(change) - change))


def apply_tone_curve(y: Tensor, gain: Tensor) -> Tensor:
    """Multiply the odds `y / (1 - y)` by `gain`. Outside [0, 1] the curve continues linearly."""
    return gain * y / (1 + (gain - 1) * y.clamp(0, 1))


def _estimate_stretch(y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gain and offset (N, 3, 1, 1) that stretch each channel of `y` toward [0, 1]."""
    values = y.flatten(2)
    tail_count = int(TAIL_FRACTION * values.shape[2])
    low = values.topk(tail_count, largest=False).values.mean(2)[..., None, None]
    high = values.topk(tail_count, largest=True).values.mean(2)[..., None, None]
    gain = 1 / (high - low).clamp(min=1 / MAX_STRETCH)
    # Where the gain is limited, the unused range is split between both ends as it was before.
    offset = low * ((1 - gain * (high - low)) / (1 - high + low + 1e-4) - gain)
    return gain, offset


def _estimate_tone_curve_gain(lumas: Tensor, lit_mask: Tensor) -> Tensor:
    """Return the gain that moves the lit mean toward TARGET_LUMA, and then up to MIN_LUMA."""
    weights = (lit_mask + 1e-3) / (lit_mask + 1e-3).sum((2, 3), keepdim=True)

    def compute_further_gain(target_mean: float, gain: Tensor) -> Tensor:
        mean = (weights * apply_tone_curve(lumas, gain)).sum((2, 3), keepdim=True).clamp(0.01, 0.99)
        return target_mean / (1 - target_mean) * (1 - mean) / mean

    gain = compute_further_gain(TARGET_LUMA, lumas.new_ones(())) ** TARGET_LUMA_WEIGHT
    return gain * compute_further_gain(MIN_LUMA, gain).clamp(1, MAX_BRIGHTENING)


def estimate_levels(
    sample: Tensor, amount: float, lit_mask: Tensor, logits: Tensor | None = None
) -> AutoLevels:
    """Estimate the auto levels of N images.

    Args:
        sample: A subsample (N, 3, H, W) of the model's result.
        amount: The value of `--levels`, from 0 to 2.
        lit_mask: The weight (N, 1, H, W) of each pixel in the exposure.
        logits: The model's choices (N, 4): the weights of the stretch, of the evening and of the
            exposure, and the width of the shoulder. Without them each weight is 1, and the
            shoulder is SOFT_CLIP_KNEE.
    """
    ones = sample.new_ones(len(sample), 1, 1, 1)
    stretch_weight = evening_weight = exposure_weight = ones
    shoulder = SOFT_CLIP_KNEE * ones
    if logits is not None:
        # A logit of 0 gives a weight of 1.
        weights = MAX_STEP_WEIGHT * torch.sigmoid(logits[:, :3] - math.log(MAX_STEP_WEIGHT - 1))
        stretch_weight, evening_weight, exposure_weight = weights[..., None, None].split(1, 1)
        width = torch.sigmoid(logits[:, 3:, None, None] - 1)
        shoulder = shoulder + min(amount, 1) * (MAX_SHOULDER - SOFT_CLIP_KNEE) * width

    y = sample.clamp(0, 1)
    gain, offset = _estimate_stretch(y)
    gain, offset = 1 + stretch_weight * (gain - 1), stretch_weight * offset
    lumas = luma(gain * y + offset).clamp(0, 1)

    log_light = (apply_gaussian_blur(resize_area(lumas, 20), EVENING_SIGMA) + 0.05).log()
    log_deficit = log_light.mean((2, 3), keepdim=True) - log_light
    illumination_gain = (evening_weight * EVENING_EXPONENT * log_deficit).exp()
    lumas = lumas * resize_bilinear(illumination_gain, lumas.shape[-2:])

    tone_curve_gain = _estimate_tone_curve_gain(lumas, lit_mask) ** (amount * exposure_weight)
    return AutoLevels(
        gain=1 + amount * (gain - 1),
        offset=amount * offset,
        illumination_gain=illumination_gain**amount,
        tone_curve_gain=tone_curve_gain,
        shoulder=shoulder,
    )
