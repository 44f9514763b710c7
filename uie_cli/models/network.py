"""The interface that WE-Net and LF-Net share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from uie_cli.models.config import ModelConfig

# Corrections are small. These factors keep the first training steps from overshooting them.
RESIDUAL_SCALE, CONTRAST_SCALE = 0.1, 0.24
BLEND_MASK_BIAS = 2.5  # a new head gives a blend mask of 0.92


class NetworkOutput(NamedTuple):
    """A network's output. Every map has the height and width of its input."""

    residual: Tensor  # (N, 3, H, W): added to the input after its global color matrix
    contrast: Tensor  # (N, 1, H, W): the relative gain for detail finer than the input's pixels
    blend_mask: Tensor  # (N, 1, H, W) in [0, 1]: the fraction of the change that each pixel takes
    pooled_features: Tensor | None = None  # (N, 16 * width): the bottleneck's means and maxima
    light_field: Tensor | None = None  # (N, 3, H, W): LF-Net's restored light field
    sketch: Tensor | None = None  # (N, 1, H, W): LF-Net's contours


class Network(nn.Module):
    """Base class. `forward(original, coarse, light_field)` returns a NetworkOutput.

    `original` is the image, and `coarse` the image after its global color matrix. The height and
    width of all inputs must divide by `size_multiple`. The head starts at zero, so training starts
    from `coarse`.

    Attribute names in the subclasses are stored in checkpoints.
    """

    size_multiple: int
    uses_light_field = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        # The residual, then the contrast map and the blend mask if the model uses them.
        channel_count = 3 + config.has_color_predictor + config.has_gate
        self.head = nn.Conv2d(config.width, channel_count, 3, padding=1)
        self.max_contrast = 2.0 if config.has_gate else 0.6
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def apply_head(
        self, features: Tensor, bottleneck: Tensor, *guides: Tensor | None
    ) -> NetworkOutput:
        """Map the last `features` (N, width, H, W) to the output. `guides` are passed through."""
        maps = self.head(features).float()
        # A map that the head lacks is an empty sum, which gives a contrast of 0 and a mask of 1.
        # An empty `prod` would be simpler, but breaks CUDA graph capture.
        contrast_logit = maps[:, 3:4].sum(1, keepdim=True)
        contrast = self.max_contrast * (CONTRAST_SCALE / self.max_contrast * contrast_logit).tanh()
        log_mask = nn.functional.logsigmoid(maps[:, 4:] + BLEND_MASK_BIAS).sum(1, keepdim=True)
        pooled_features = torch.cat((bottleneck.mean((2, 3)), bottleneck.amax((2, 3))), 1)
        residual = RESIDUAL_SCALE * maps[:, :3]
        return NetworkOutput(residual, contrast, log_mask.exp(), pooled_features, *guides)
