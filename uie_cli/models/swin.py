"""WE-Net's bottleneck: a residual group of Swin Transformer blocks (Eq. 5)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 32


class WindowAttention(nn.Module):
    """W-MSA, or SW-MSA when `shift` is not 0, on (N, H, W, C) of any size.

    The windows are shifted by padding the top and left, not by rolling. That gives the same
    groups of pixels, and one mask then hides both the shift and the padding at the far edges.
    """

    position_indices: Tensor

    def __init__(self, width: int, window: int, shift: int) -> None:
        super().__init__()
        self.window, self.shift, self.heads = window, shift, max(width // HEAD_WIDTH, 1)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        span = 2 * window - 1
        self.position_bias = nn.Parameter(0.02 * torch.randn(self.heads, span * span))
        offsets = (torch.arange(window)[:, None] * span + torch.arange(window)).flatten()
        self.register_buffer(
            "position_indices", offsets[:, None] - offsets + span * span // 2, persistent=False
        )

    def _partition_windows(self, x: Tensor) -> Tensor:
        """Split (N, H, W, C) into (N, rows, columns, window * window, C), padded with zeros."""
        window_size, shift = self.window, self.shift
        bottom, right = (-(length + shift) % window_size for length in x.shape[1:3])
        x = F.pad(x, (0, 0, shift, right, shift, bottom))
        x = x.unflatten(2, (-1, window_size)).unflatten(1, (-1, window_size))
        return x.transpose(2, 3).flatten(3, 4)

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[1:3]
        window_size, shift = self.window, self.shift
        qkv = self._partition_windows(self.qkv(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = qkv.transpose(3, 5).unbind(4)  # each (N, rows, columns, heads, T, D)
        padding = self._partition_windows(x.new_ones(1, height, width, 1)).mT.unsqueeze(3) == 0
        scores = (
            query @ key.mT * query.shape[-1] ** -0.5 + self.position_bias[:, self.position_indices]
        )
        attended = scores.masked_fill(padding, -torch.inf).softmax(-1) @ value
        attended = attended.transpose(3, 4).flatten(4).unflatten(3, (window_size, window_size))
        attended = attended.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        out: Tensor = self.project(attended[:, shift : shift + height, shift : shift + width])
        return out


class SwinBlock(nn.Module):
    """Two lines of Eq. 5: attention, then an MLP, each behind a LayerNorm and beside a skip."""

    def __init__(self, width: int, window: int, shift: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(width), WindowAttention(width, window, shift))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        out: Tensor = x + self.mlp(x)
        return out


class SwinGroup(nn.Module):
    """Eight blocks, alternately plain and shifted, with a skip around them all."""

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        blocks = (SwinBlock(width, window, i % 2 * (window // 2)) for i in range(8))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = x + self.blocks(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return out
