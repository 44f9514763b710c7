"""The global color predictor: one color matrix for an image, predicted from its statistics.

It is this project's addition to both networks. A small network needs long training to learn what
a few quantiles show directly.
"""

import torch
from torch import Tensor, nn

from uie_cli.ops.color import (
    apply_matrix,
    compose_matrices,
    compute_quantiles,
    make_diagonal_matrix,
    make_identity_matrix,
)
from uie_cli.ops.resample import resize_area

QUANTILE_LEVELS = (
    0.002, 0.01, 0.03, 0.07, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.93, 0.97, 0.99, 0.998,
)  # fmt: skip
CHROMA_QUANTILE_LEVELS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
TONE_BAND_COUNT = 6
FEATURE_COUNT = (
    9 * len(QUANTILE_LEVELS) + 3 * len(CHROMA_QUANTILE_LEVELS) + 3 * TONE_BAND_COUNT + 9 + 4
)
QUANTILE_SAMPLE_SIZE = 128  # quantiles are computed from a square of this many pixels a side
MIN_HIGHLIGHT_LEVEL = 0.06  # limits the exposure gain
MIN_RELATIVE_RANGE = 0.2  # limits a channel's gain to 5 times the exposure gain


def compute_color_statistics(thumbnails: Tensor) -> tuple[Tensor, Tensor]:
    """Return the statistics (N, FEATURE_COUNT) of `thumbnails` (N, 3, S, S) in [0, 1].

    Also returns the matrices (N, 3, 4) that stretch each channel's 1st to 99th percentile.
    """
    step = max(thumbnails.shape[-1] // QUANTILE_SAMPLE_SIZE, 1)
    quantiles = compute_quantiles(thumbnails[..., ::step, ::step], QUANTILE_LEVELS)
    low, high = quantiles[..., 1], quantiles[..., -2]
    highlight_level = high.amax(1, keepdim=True).clamp(min=MIN_HIGHLIGHT_LEVEL)
    gain = 1 / torch.maximum(high - low, MIN_RELATIVE_RANGE * highlight_level)
    stretch_matrix = make_diagonal_matrix(gain, -low * gain)

    pixels = resize_area(thumbnails, 32).flatten(2)
    exposed = pixels / highlight_level[..., None]
    stretched = apply_matrix(stretch_matrix, pixels).clamp(0, 1)
    gray = stretched.mean(1, keepdim=True)
    band_indices = torch.arange(TONE_BAND_COUNT, device=thumbnails.device)[:, None]
    band_weights = (1 - (gray * (TONE_BAND_COUNT - 1) - band_indices).abs()).clamp(min=0)
    centered = stretched - stretched.mean(2, keepdim=True)
    features = (
        quantiles,
        quantiles / highlight_level[..., None],
        apply_matrix(stretch_matrix, quantiles).clamp(-0.5, 1.5),
        compute_quantiles((exposed - exposed.roll(1, 1)) / 2 + 0.5, CHROMA_QUANTILE_LEVELS),
        # The tint that remains after the stretch, in each band from shadows to highlights.
        band_weights @ (stretched - gray).mT / (band_weights.sum(2, keepdim=True) + 4),
        centered @ centered.mT / centered.shape[2],
        highlight_level.log(),
        gain.log(),
    )
    return torch.cat([feature.flatten(1) for feature in features], 1), stretch_matrix


def build_mlp(input_count: int, width: int, depth: int, output_count: int) -> nn.Sequential:
    """Return a perceptron with `depth` hidden layers of `width`, whose outputs start at zero."""
    layers = nn.Sequential()
    for layer_inputs in (input_count, *[width] * (depth - 1)):
        layers.extend(nn.Sequential(nn.Linear(layer_inputs, width), nn.GELU(), nn.Dropout(0.15)))
    output_layer = nn.Linear(width, output_count)
    nn.init.zeros_(output_layer.weight)
    nn.init.zeros_(output_layer.bias)
    return layers.append(output_layer)


class GlobalColorPredictor(nn.Module):
    """Predicts the color matrix that follows the percentile stretch."""

    mean: Tensor  # (FEATURE_COUNT,), of the statistics over the training set
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURE_COUNT))
        self.register_buffer("std", torch.ones(FEATURE_COUNT))
        self.mlp = build_mlp(FEATURE_COUNT, 384, 3, 12)

    def forward(self, statistics: Tensor, stretch_matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Take the results of `compute_color_statistics`.

        Returns the matrices (N, 3, 4), which include the stretch, and the standardized statistics.
        """
        standardized = (statistics - self.mean) / self.std
        change = 0.3 * self.mlp(standardized).view(-1, 3, 4)
        # The change pivots on middle gray, which decouples its gains from its offsets.
        identity = make_identity_matrix(change)
        centering_matrix = nn.functional.pad(identity[:, :3], (0, 1), value=-0.5)
        matrix = identity + compose_matrices(change, centering_matrix)
        return compose_matrices(matrix, stretch_matrix), standardized
