"""A color-guided local affine fit, after the guided filter (He, Sun and Tang, ECCV 2010)."""

import torch
from torch import Tensor
from torch.nn import functional as F

# The ridge term, as a fraction of the guide's variance over the whole image, and its minimum.
RELATIVE_RIDGE, MIN_RIDGE = 0.02, 2e-5


def _compute_neighbor_differences(x: Tensor) -> list[Tensor]:
    """Return `neighbor - x` (N, C, H, W) for each of the eight neighbors of every pixel."""
    height, width = x.shape[-2:]
    padded = F.pad(x, (1, 1, 1, 1), mode="replicate")
    offsets = [(dy, dx) for dy in range(3) for dx in range(3) if (dy, dx) != (1, 1)]
    return [padded[..., dy : dy + height, dx : dx + width] - x for dy, dx in offsets]


def _average_outer_products(rows: list[Tensor], columns: list[Tensor]) -> Tensor:
    """Return the mean (N, 3, 3, H, W) of the outer products of maps (N, 3, H, W)."""
    total = rows[0][:, :, None] * columns[0][:, None]
    for row, column in zip(rows[1:], columns[1:], strict=True):
        total = torch.addcmul(total, row[:, :, None], column[:, None])
    return total / len(rows)


def _invert_symmetric(matrices: Tensor) -> Tensor:
    """Invert symmetric matrices (N, 3, 3, H, W) by their cofactors."""
    next_rows, last_rows = matrices.roll(-1, 1), matrices.roll(-2, 1)
    cofactors = next_rows.roll(-1, 2) * last_rows.roll(-2, 2)
    cofactors = cofactors - next_rows.roll(-2, 2) * last_rows.roll(-1, 2)
    determinant = (matrices[:, :1] * cofactors[:, :1]).sum(2, keepdim=True)
    return cofactors / determinant


class GuidedFit:
    """Fits one linear color map to each pixel of `guide` (N, 3, H, W), from its 3x3 window.

    At an edge, the map sends the colors on both sides to their own targets. So it can be applied to
    a larger copy of the guide without a halo.
    """

    def __init__(self, guide: Tensor) -> None:
        self.differences = _compute_neighbor_differences(guide)
        variance = guide.var((2, 3), correction=0).mean(1).view(-1, 1, 1, 1, 1)
        self.ridge = RELATIVE_RIDGE * variance + MIN_RIDGE
        identity = torch.eye(3, device=guide.device)[..., None, None]
        covariance = _average_outer_products(self.differences, self.differences)
        self.inverse = _invert_symmetric(covariance + self.ridge * identity)

    def fit_matrices(self, target: Tensor, prior: Tensor) -> Tensor:
        """Return the matrices (N, 3, 3, H, W) that map the guide's differences to the target's.

        Args:
            target: The image (N, 3, H, W) that the guide should become.
            prior: The matrices (N, 3, 3, H, W) to use where a window has too little variance.
        """
        moments = _average_outer_products(_compute_neighbor_differences(target), self.differences)
        moments = moments + self.ridge * prior
        first, second, third = (moments[:, :, i, None] * self.inverse[:, None, i] for i in range(3))
        return first + second + third
