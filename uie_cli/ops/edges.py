"""Sobel edges (WE-Net's Eq. 2 and 3)."""

from torch import Tensor

from uie_cli.ops.color import get_constant_tensor

SOBEL_KERNEL = (-1.0, 0.0, 1.0, -2.0, 0.0, 2.0, -1.0, 0.0, 1.0)


def sobel(x: Tensor) -> Tensor:
    """Return the gradient magnitude of each channel of `x`. A step from 0 to 1 gives 0.5."""
    # Imported here, because kornia is slow to import and LF-Net enhances without it.
    from kornia.filters import filter2d

    # kornia's `sobel` copies its kernel to the GPU on every call, which breaks CUDA graph capture.
    kernel = get_constant_tensor(SOBEL_KERNEL, x.device).view(1, 3, 3) / 8
    dx = filter2d(x.contiguous(), kernel, "replicate")
    dy = filter2d(x.contiguous(), kernel.mT, "replicate")
    return (dx * dx + dy * dy + 1e-6).sqrt()


def compute_contours(x: Tensor) -> Tensor:
    """Return the edge map (N, 1, H, W) of images `x`, scaled so that typical edges fill [0, 1]."""
    return (4 * sobel(x.mean(1, keepdim=True))).clamp(max=1)
