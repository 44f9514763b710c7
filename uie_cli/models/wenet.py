"""WE-Net (Sun, Meng and Tian, J. Mar. Sci. Eng. 10(7):884, 2022)."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from uie_cli.models.attention import ChannelAttention, PixelAttention, SpatialAttention
from uie_cli.models.config import ModelConfig
from uie_cli.models.network import Network, NetworkOutput
from uie_cli.models.swin import SwinGroup
from uie_cli.ops.edges import sobel
from uie_cli.ops.wavelet import dwt, idwt


def _build_crb(width: int) -> nn.Sequential:
    """Return the paper's CRB: a convolution, BatchNorm and PReLU."""
    conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.PReLU())


class RDAM(nn.Module):
    """The residual dense attention module: dense sums (Eq. 7), then triple attention (Eq. 8)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.ModuleList(_build_crb(width) for _ in range(4))
        self.gather = nn.Conv2d(width, width, 3, padding=1)
        self.channel = ChannelAttention(width)
        self.pixel = PixelAttention(width)
        self.spatial = SpatialAttention()
        # Without this BatchNorm the gains of 22 modules in a row multiply, and training diverges.
        scale = nn.BatchNorm2d(width)
        nn.init.constant_(scale.weight, 0.2)
        last = nn.Sequential(nn.Conv2d(width, width, 1, bias=False), scale)
        self.fuse = nn.ModuleList([nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1), last])

    def forward(self, x: Tensor) -> Tensor:
        layer = total = x
        for crb in self.dense:
            # Each sum of Eq. 7 would double the scale, so it is halved.
            layer = crb(layer) + total
            total = torch.lerp(total, layer.to(total.dtype), 0.5)
        dense = out = self.gather(total)
        for fuse, gate in zip(self.fuse, (self.channel, self.pixel, self.spatial), strict=True):
            out = fuse(torch.addcmul(out, gate(dense), dense))
        result: Tensor = out + x
        return result


class Resample(nn.Module):
    """A wavelet transform as a layer."""

    def __init__(self, transform: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.transform = transform

    def forward(self, x: Tensor) -> Tensor:
        return self.transform(x).contiguous(memory_format=torch.channels_last)


class WENet(Network):
    """A wavelet U-Net with an image branch, an edge branch and a Swin bottleneck."""

    size_multiple = 8

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        ablation = config.ablation
        rdam_count = {"no-rdam": 0, "one-rdam": 1}.get(ablation, 2)
        widths = [config.width << i for i in range(4)]

        def build_rdams(width: int) -> list[nn.Module]:
            return [RDAM(width) for _ in range(rdam_count)]

        def build_downsampler(width: int) -> nn.Module:
            return nn.Conv2d(width, 4 * width, 2, 2) if ablation == "no-dwt" else Resample(dwt)

        def build_upsampler(width: int) -> nn.Module:
            if ablation == "no-dwt":
                return nn.ConvTranspose2d(4 * width, width, 2, 2)
            return Resample(idwt)

        def build_stage(input_channels: int, width: int) -> list[nn.Module]:
            return [nn.Conv2d(input_channels, width, 3, padding=1), nn.PReLU(), *build_rdams(width)]

        def build_encoder(input_channels: int) -> nn.ModuleList:
            deeper = (
                nn.Sequential(build_downsampler(shallow), *build_stage(4 * shallow, deep))
                for shallow, deep in pairwise(widths)
            )
            return nn.ModuleList([nn.Sequential(*build_stage(input_channels, widths[0])), *deeper])

        self.image_branch = build_encoder(6)
        self.edge_branch = None if ablation == "no-edge" else build_encoder(3)
        # At most half the bottleneck's size, so that shifted windows group other pixels.
        window = min(max(config.size // 16, 2), 8)
        self.swin = nn.Identity() if ablation == "no-swin" else SwinGroup(widths[-1], window)
        self.decoder = nn.ModuleList(
            nn.Sequential(
                *build_rdams(deep),
                nn.ConvTranspose2d(deep, 4 * shallow, 3, padding=1),
                nn.PReLU(),
                build_upsampler(shallow),
            )
            for deep, shallow in pairwise(reversed(widths))
        )

    def forward(
        self, original: Tensor, coarse: Tensor, light_field: Tensor | None
    ) -> NetworkOutput:
        x = 2 * torch.cat((original, coarse), 1) - 1
        edges = 4 * sobel(original).contiguous(memory_format=torch.channels_last)
        skips = []
        for i, stage in enumerate(self.image_branch):  # Eq. 4
            x = stage(x)
            if self.edge_branch is not None:
                edges = self.edge_branch[i](edges)
                x = x + edges
            skips.append(x)
        x = bottleneck = self.swin(skips.pop())  # Eq. 5
        for stage in self.decoder:  # Eq. 6
            x = stage(x) + skips.pop()
        return self.apply_head(x, bottleneck)
