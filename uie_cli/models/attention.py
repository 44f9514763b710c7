"""Attention modules of both networks. Each maps features (N, C, H, W) to weights in (0, 1)."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


def _build_gate_layers(width: int) -> nn.Sequential:
    hidden = max(width // 4, 8)
    # Leaky, because a narrow ReLU on pooled features can be inactive for every image.
    return nn.Sequential(
        nn.Conv2d(width, hidden, 1), nn.LeakyReLU(), nn.Conv2d(hidden, width, 1), nn.Sigmoid()
    )


class ChannelAttention(nn.Module):
    """One weight per channel, from the channels' means."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = _build_gate_layers(width)

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.gate(x.mean((2, 3), keepdim=True))
        return weights


class FixedChannelAttention(nn.Module):
    """Returns the weights that `attention` gave for its first input, for every later input too."""

    def __init__(self, attention: ChannelAttention) -> None:
        super().__init__()
        self.attention = attention
        self.weights: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.weights is None:
            self.weights = self.attention(x)
        return self.weights


def copy_with_fixed_attention(module: M) -> M:
    """Return a copy of `module` with FixedChannelAttention throughout. It shares all tensors."""
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    copy = deepcopy(module, shared)
    for parent in list(copy.modules()):
        for name, child in parent.named_children():
            if isinstance(child, ChannelAttention):
                parent.add_module(name, FixedChannelAttention(child))
    return copy


class PixelAttention(nn.Module):
    """One weight per channel and pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = _build_gate_layers(width)

    def forward(self, x: Tensor) -> Tensor:
        weights: Tensor = self.gate(x)
        return weights


class SpatialAttention(nn.Module):
    """One weight per pixel, from the mean and the maximum over channels."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat((x.mean(1, keepdim=True), x.max(1, keepdim=True).values), 1)
        return torch.sigmoid(self.gate(pooled))
