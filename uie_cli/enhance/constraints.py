"""Constraints that hold for any compact weights: flat, gray and black images stay so.

Two more are applied where they act: `Correction.apply` keeps white pixels white, and `LocalFit`
keeps the sign of texture.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from uie_cli.enhance.correction import CODE_VALUE_STEP
from uie_cli.ops.color import apply_matrix, compute_quantiles, make_identity_matrix, smoothstep
from uie_cli.ops.resample import apply_box_filter, resize_area


def _compute_99th_percentile(x: Tensor) -> Tensor:
    """Return the 99th percentile (N, 1, 1, 1) of each of the N entries of `x`, with a gradient."""
    values = x.flatten(1)
    return values.topk(values.shape[1] // 100).values[:, -1, None, None, None]


class OutputConstraints(NamedTuple):
    """The limits on the correction of N images. Each field is (N, 1, 1, 1)."""

    texture_gate: Tensor  # 0 for a flat image, in which a stretch would amplify only noise
    color_gate: Tensor  # 0 for a grayscale image, which has no color to restore
    highlight_level: Tensor  # the 99th percentile of the brightest channel

    @classmethod
    def from_thumbnail(cls, thumbnails: Tensor) -> Self:
        """Measure `thumbnails` (N, 3, S, S) in [0, 1]."""
        small = resize_area(thumbnails, 32)
        # A high-pass filter, because plain water may have a gradient but has no texture.
        texture = (small - apply_box_filter(small, 1))[..., 1:-1, 1:-1].abs().amax(1)
        texture_level = _compute_99th_percentile(texture)
        chroma_level = _compute_99th_percentile(small.amax(1) - small.amin(1))
        return cls(
            texture_gate=smoothstep(texture_level, 1.5 * CODE_VALUE_STEP, 4 * CODE_VALUE_STEP),
            color_gate=smoothstep(chroma_level, 1 * CODE_VALUE_STEP, 3 * CODE_VALUE_STEP),
            highlight_level=compute_quantiles(small.amax(1, keepdim=True), (0.99,))[..., None],
        )

    def _gate_chroma(self, change: Tensor) -> Tensor:
        """Make `change` (N, 3, H, W) equal in all channels for a grayscale image."""
        return torch.lerp(change.mean(1, keepdim=True), change, self.color_gate)

    def constrain_matrix(self, matrix: Tensor) -> Tensor:
        """Return the global color matrices (N, 3, 4), constrained so that gray stays gray."""
        identity = make_identity_matrix(matrix)
        return identity + self._gate_chroma((matrix - identity)[..., None])[..., 0]

    def compute_lit_mask(self, x: Tensor) -> Tensor:
        """Return a mask (N, 1, H, W) that is 0 where `x` (N, 3, H, W) is black, and 1 elsewhere."""
        return smoothstep(x.amax(1, keepdim=True) / self.highlight_level, 0.02, 0.06)

    def constrain_residual(self, residual: Tensor, x: Tensor, matrix: Tensor) -> Tensor:
        """Constrain the network's `residual` for `x` (N, 3, H, W), after a constrained `matrix`.

        Black pixels get no brighter than a plain exposure gain would make them.
        """
        residual = self._gate_chroma(residual)
        excess = apply_matrix(matrix, x) + residual - x / self.highlight_level
        return residual - excess.clamp(min=0) * (1 - self.compute_lit_mask(x))
