"""The Correction: a small value that describes all that is done to an image's colors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uie_cli.enhance.adjustments import build_adjustment_matrix
from uie_cli.enhance.levels import SOFT_CLIP_KNEE, apply_tone_curve
from uie_cli.errors import MediaError
from uie_cli.ops.color import apply_matrix, make_identity_matrix, smoothstep
from uie_cli.ops.resample import resize_bilinear
from uie_cli.options import Look

CODE_VALUE_STEP = 1 / 255
# A pixel counts as clipped to white as its smallest channel crosses this range.
CLIPPED_HIGHLIGHT_RANGE = (0.92, 0.99)
# The temporal offset raises a value by at most this times its squared distance from white.
TEMPORAL_OFFSET_HEADROOM = 2.0


@dataclass(frozen=True)
class Correction:
    """The corrections of N images, on sRGB values in [0, 1]. `apply_clipped` defines them.

    Attributes:
        grid: (N, 12, H, W), a 3x4 color matrix for each cell. It is resized to cover the image.
        tone_curve_gain: (N, 1, 1, 1); see `apply_tone_curve`.
        shoulder: (N, 1, 1, 1), how far below white the soft clip begins. 0 marks the output of an
            image-to-image network, which is only clamped.
        gate: (N, 1, 1, 1), the fraction of the change that is applied.
        temporal_offset_matrix: (N, 3, 4), a change that makes a frame agree with its neighbors.
        adjustment_matrix: (N, 3, 4), the user's adjustments, which apply to the result.
    """

    grid: Tensor
    tone_curve_gain: Tensor
    shoulder: Tensor
    gate: Tensor
    temporal_offset_matrix: Tensor
    adjustment_matrix: Tensor

    @classmethod
    def from_grid(cls, grid: Tensor) -> Self:
        """Return the corrections that apply `grid` (N, 12, H, W) and nothing else."""
        ones = grid.new_ones(len(grid), 1, 1, 1)
        identity = make_identity_matrix(grid).expand(len(grid), 3, 4)
        return cls(
            grid=grid,
            tone_curve_gain=ones,
            shoulder=SOFT_CLIP_KNEE * ones,
            gate=ones,
            temporal_offset_matrix=0 * identity,
            adjustment_matrix=identity,
        )

    @classmethod
    def from_matrices(cls, matrices: Tensor) -> Self:
        """Return the corrections that apply `matrices` (N, 3, 4) and nothing else."""
        return cls.from_grid(matrices.reshape(-1, 12, 1, 1))

    @classmethod
    def from_array(cls, matrix: ArrayLike) -> Self:
        """Return the correction of one image that applies `matrix` (3, 4) and nothing else."""
        return cls.from_matrices(torch.tensor(np.array([matrix], np.float32)))

    def to_tensors(self) -> tuple[Tensor, ...]:
        """Return the fields, in the order of the constructor's arguments."""
        return tuple(vars(self).values())

    def __getitem__(self, index: int) -> Self:
        return type(self)(*(tensor[index : index + 1] for tensor in self.to_tensors()))

    def check_finite(self) -> Self:
        """Return `self`, or raise MediaError if a field contains NaN or infinity."""
        for name, tensor in vars(self).items():
            if not tensor.isfinite().all():
                raise MediaError(
                    f"Correction.{name} contains NaN or infinity; "
                    "check the checkpoint given to --weights"
                )
        return self

    def apply(self, x: Tensor) -> Tensor:
        """Correct images `x` (N, 3, H, W), without the soft clip."""
        grid = resize_bilinear(self.grid, x.shape[-2:]).unflatten(1, (3, 4))
        y = (grid[:, :, :3] * x[:, None]).sum(2) + grid[:, :, 3]
        change = self.gate * (apply_tone_curve(y, self.tone_curve_gain) - x)
        headroom = TEMPORAL_OFFSET_HEADROOM * (1 - x - change).clamp(min=0) ** 2
        change = change + torch.minimum(apply_matrix(self.temporal_offset_matrix, x), headroom)
        # A pixel that is clipped in every channel has no color to restore, so it stays white.
        whiteness = smoothstep(x.amin(1, keepdim=True), *CLIPPED_HIGHLIGHT_RANGE)
        whiteness = whiteness * (self.shoulder > 0)
        return apply_matrix(self.adjustment_matrix, x + (1 - whiteness) * change)

    def get_effective_shoulder(self) -> Tensor:
        """Return `shoulder`, with its excess over SOFT_CLIP_KNEE scaled by `gate`."""
        return self.shoulder.clamp(max=SOFT_CLIP_KNEE).lerp(self.shoulder, self.gate.clamp(max=1))

    def apply_clipped(self, x: Tensor) -> Tensor:
        """Correct images `x` (N, 3, H, W) into [0, 1]. `render_correction` does so for arrays."""
        return apply_soft_clip(x, self.apply(x), self.get_effective_shoulder())

    def with_options(self, look: Look) -> Self:
        """Return one image's correction with the strength and the adjustments of `look`."""
        return replace(
            self,
            gate=look.strength * self.gate,
            temporal_offset_matrix=look.strength * self.temporal_offset_matrix,
            adjustment_matrix=self.gate.new_tensor(build_adjustment_matrix(look))[None],
        )

    def with_temporal_offset(self, matrix: ArrayLike, fade_gain: float = 1) -> Self:
        """Return one image's correction with the result `fade_gain * (result + matrix @ x)`."""
        identity = make_identity_matrix(self.gate)
        offset_matrix = fade_gain * self.gate.new_tensor(matrix) + (fade_gain - 1) * identity
        return replace(self, gate=fade_gain * self.gate, temporal_offset_matrix=offset_matrix[None])


def apply_soft_clip(x: Tensor, y: Tensor, shoulder: Tensor) -> Tensor:
    """Compress `y`, the corrected `x`, into [0, 1] with a toe and with a shoulder of that width.

    Neither begins closer to middle gray than `x` lies, so an unchanged value stays exact. Both end
    one code value short of the limit, unless `x` was beyond that, so no value is newly clipped.
    """

    def compress_excess(excess: Tensor, headroom: Tensor) -> Tensor:
        excess, headroom = excess.clamp(min=0), headroom.clamp(min=1e-9)
        return headroom * excess / (headroom + excess)

    upper, lower = x.maximum(1 - shoulder), x.minimum(shoulder.clamp(max=SOFT_CLIP_KNEE))
    return (
        y.clamp(lower, upper)
        + compress_excess(y - upper, 1 - CODE_VALUE_STEP - upper)
        - compress_excess(lower - y, lower - CODE_VALUE_STEP)
    )
