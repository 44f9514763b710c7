"""The pipeline as a differentiable torch module, for use inside other models."""

from copy import deepcopy
from typing import Self

import torch
from torch import Tensor, nn

from uie_cli.enhance.canvas import TensorCanvas
from uie_cli.enhance.pipeline import Pipeline


class EnhancerModule(nn.Module):
    """Maps sRGB images (N, 3, H, W) in [0, 1] to the same, with a frozen copy of `pipeline`."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self.pipeline = deepcopy(pipeline)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, also inside a model that is training."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        results = [image.clone() for image in images.float().clamp(0, 1).split(1)]
        with torch.autocast(images.device.type, enabled=False):  # color statistics need float32
            for result in results:
                self.pipeline.enhance_canvas(TensorCanvas(result), self.pipeline.look)
        return torch.cat(results).to(images.dtype)
