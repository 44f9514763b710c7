"""From a network's small result to a grid of affine color maps for the full-size image."""

import torch
from torch import Tensor

from uie_cli.ops.color import luma
from uie_cli.ops.guided import GuidedFit

# A luma gain near or below zero would flatten or invert texture.
MIN_LUMA_GAIN = 0.25


def build_prior(matrix: Tensor, contrast: Tensor, blend_mask: Tensor) -> Tensor:
    """Return the gains (N, 3, 3, H, W) for detail that is too fine for the network to see.

    Args:
        matrix: The global color matrices (N, 3, 4).
        contrast: The network's relative change of contrast (N, 1, H, W).
        blend_mask: The fraction (N, 1, H, W) of the change that each pixel takes.
    """
    gain = (1 + contrast).clamp(min=MIN_LUMA_GAIN)[:, None] * matrix[..., :3, None, None]
    identity = torch.eye(3, device=matrix.device)[..., None, None]
    return identity + blend_mask[:, None] * (gain - identity)


class LocalFit:
    """Fits affine grids that map `network_input` (N, 3, H, W) exactly to a given result."""

    def __init__(self, network_input: Tensor) -> None:
        self.network_input, self.guided_fit = network_input, GuidedFit(network_input)

    def fit_grid(self, result: Tensor, prior: Tensor) -> Tensor:
        """Return the grid (N, 12, H, W) for `result` (N, 3, H, W); see `build_prior`."""
        gains = self.guided_fit.fit_matrices(result, prior)
        deficit = (MIN_LUMA_GAIN - luma(gains.sum(2))).clamp(min=0)
        gains = gains + deficit[:, None] / 3
        offset = result - (gains * self.network_input[:, None]).sum(2)
        return torch.cat((gains, offset[:, :, None]), 2).flatten(1, 2)
