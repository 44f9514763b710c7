"""LF-Net, the light-field-guided rendering network (Yeh et al., J. Mar. Sci. Eng. 12(7):1217)."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uie_cli.models.attention import ChannelAttention, SpatialAttention
from uie_cli.models.config import ModelConfig
from uie_cli.models.network import Network, NetworkOutput

LEAKY_RELU_SLOPE = 0.2


def _build_conv_block(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(
        input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False
    )
    return nn.Sequential(conv, nn.BatchNorm2d(output_channels), nn.LeakyReLU(LEAKY_RELU_SLOPE))


class RenderBlock(nn.Module):
    """Fused 1x1 and 3x3 convolutions, channel and spatial attention, and a residual."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = _build_conv_block(width, width, 1)
        self.wide = _build_conv_block(width, width, 3)
        self.fuse = nn.Conv2d(width, width, 3, padding=1)
        self.channel = ChannelAttention(width)
        self.spatial = SpatialAttention()

    def forward(self, x: Tensor) -> Tensor:
        fused = self.fuse(self.narrow(x) + self.wide(x))
        fused = fused * self.channel(fused)
        return torch.addcmul(x, fused, self.spatial(fused))


class UNet(nn.Module):
    """Downsamples `depth - 1` times by strided convolutions, with `block` at each resolution."""

    def __init__(
        self, input_channels: int, width: int, depth: int, block: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        width_pairs = list(pairwise(width << i for i in range(depth)))
        self.stem = nn.Sequential(_build_conv_block(input_channels, width), block(width))
        self.down = nn.ModuleList(
            nn.Sequential(_build_conv_block(shallow, deep, stride=2), block(deep))
            for shallow, deep in width_pairs
        )
        self.reduce = nn.ModuleList(
            nn.Conv2d(deep, shallow, 1) for shallow, deep in reversed(width_pairs)
        )
        self.up = nn.ModuleList(
            nn.Sequential(_build_conv_block(2 * shallow, shallow, 1), block(shallow))
            for shallow, _ in reversed(width_pairs)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features at full resolution, and those at the bottleneck."""
        skips: list[Tensor] = [self.stem(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = bottleneck = skips.pop()
        for reduce, up in zip(self.reduce, self.up, strict=True):
            x = F.interpolate(reduce(x), scale_factor=2, mode="bilinear")
            x = up(torch.cat((x, skips.pop()), 1))
        return x, bottleneck


class Colorization(nn.Module):
    """Restores the light field (Section 3.3)."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.change = nn.ModuleList([UNet(3, width, depth, nn.Identity), nn.Conv2d(width, 3, 1)])

    def forward(self, field: Tensor) -> Tensor:
        unet, head = self.change
        restored: Tensor = field + head(unet(2 * field - 1)[0])
        return restored


class LFNet(Network):
    """A rendering U-Net, guided by the restored light field and by a sketch of the contours."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, ablation = config.width, config.ablation
        half_width, depth = width // 2, config.depth
        self.size_multiple = 1 << (depth - 1)
        self.uses_light_field = ablation != "no-lightfield"
        self.colorization = None if ablation == "no-lightfield" else Colorization(half_width, depth)
        sketch = nn.Sequential(
            _build_conv_block(6, half_width),
            _build_conv_block(half_width, half_width),
            nn.Conv2d(half_width, 1, 1),
        )
        self.sketch = None if ablation == "no-sketch" else sketch  # Section 3.2
        input_channels = 6 + 3 * (self.colorization is not None) + (self.sketch is not None)
        self.renderer = UNet(input_channels, width, depth, RenderBlock)

    def forward(
        self, original: Tensor, coarse: Tensor, light_field: Tensor | None
    ) -> NetworkOutput:
        images = torch.cat((original, coarse), 1)
        restored = None if self.colorization is None else self.colorization(light_field)
        sketch = None if self.sketch is None else self.sketch(2 * images - 1).sigmoid()
        guides = [guide for guide in (restored, sketch) if guide is not None]
        inputs = 2 * torch.cat((images, *guides), 1) - 1
        features, bottleneck = self.renderer(inputs.contiguous(memory_format=torch.channels_last))
        if sketch is not None:
            features = features * (1 + sketch)
        return self.apply_head(features, bottleneck, restored, sketch)
