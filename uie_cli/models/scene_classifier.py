"""The scene classifier: whether an image was taken under water, judged by what it shows.

Color statistics alone confuse a hazy landscape with a dive photo. This classifier is a linear
probe on the frozen features of an ImageNet MobileNetV3-Small (Howard et al., ICCV 2019).
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uie_cli.ops.color import standardize_imagenet
from uie_cli.ops.resample import resize_area

INPUT_SIZE = 128
FEATURE_COUNT = 576
BATCH_NORM_EPSILON = 1e-5


class BlockConfig(NamedTuple):
    """One inverted residual block, as in Table 2 of the MobileNetV3 paper."""

    pretrained_name: str  # the block's key prefix in timm's weights
    hidden_channels: int
    output_channels: int
    kernel_size: int
    stride: int
    squeeze_channels: int  # 0: no squeeze-and-excitation
    activation: type[nn.Module]


BLOCKS = (
    BlockConfig("blocks.0.0", 16, 16, 3, 2, 8, nn.ReLU),
    BlockConfig("blocks.1.0", 72, 24, 3, 2, 0, nn.ReLU),
    BlockConfig("blocks.1.1", 88, 24, 3, 1, 0, nn.ReLU),
    BlockConfig("blocks.2.0", 96, 40, 5, 2, 24, nn.Hardswish),
    BlockConfig("blocks.2.1", 240, 40, 5, 1, 64, nn.Hardswish),
    BlockConfig("blocks.2.2", 240, 40, 5, 1, 64, nn.Hardswish),
    BlockConfig("blocks.3.0", 120, 48, 5, 1, 32, nn.Hardswish),
    BlockConfig("blocks.3.1", 144, 48, 5, 1, 40, nn.Hardswish),
    BlockConfig("blocks.4.0", 288, 96, 5, 2, 72, nn.Hardswish),
    BlockConfig("blocks.4.1", 576, 96, 5, 1, 144, nn.Hardswish),
    BlockConfig("blocks.4.2", 576, 96, 5, 1, 144, nn.Hardswish),
)


def _load_convolution(
    layer: nn.Module, tensors: Mapping[str, Tensor], name: str, norm_name: str | None = None
) -> None:
    """Copy convolution `name` from `tensors` into `layer`, with BatchNorm `norm_name` folded in."""
    weight = tensors[f"{name}.weight"]
    if norm_name is None:
        bias = tensors[f"{name}.bias"]
    else:
        variance = tensors[f"{norm_name}.running_var"] + BATCH_NORM_EPSILON
        scale = tensors[f"{norm_name}.weight"] / variance.sqrt()
        weight = weight * scale[:, None, None, None]
        bias = tensors[f"{norm_name}.bias"] - scale * tensors[f"{norm_name}.running_mean"]
    layer.load_state_dict({"weight": weight, "bias": bias})


class InvertedResidual(nn.Module):
    """Expansion, depthwise convolution, squeeze-and-excitation and projection."""

    def __init__(self, input_channels: int, config: BlockConfig) -> None:
        super().__init__()
        hidden, kernel_size = config.hidden_channels, config.kernel_size
        self.pretrained_name = config.pretrained_name
        self.has_skip = config.stride == 1 and input_channels == config.output_channels
        self.activation = config.activation()
        self.expand = nn.Conv2d(input_channels, hidden, 1) if hidden != input_channels else None
        self.depthwise = nn.Conv2d(
            hidden, hidden, kernel_size, config.stride, kernel_size // 2, groups=hidden
        )
        self.excite = None
        if config.squeeze_channels:
            self.excite = nn.Sequential(
                nn.Conv2d(hidden, config.squeeze_channels, 1),
                nn.ReLU(),
                nn.Conv2d(config.squeeze_channels, hidden, 1),
                nn.Hardsigmoid(),
            )
        self.project = nn.Conv2d(hidden, config.output_channels, 1)

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy this block's weights from timm's state dict."""
        layers: dict[str, nn.Module] = {"conv_dw": self.depthwise, "conv_pw": self.project}
        if self.expand is not None:
            layers = {"conv_pw": self.expand, "conv_dw": self.depthwise, "conv_pwl": self.project}
        prefix = self.pretrained_name
        for number, (name, layer) in enumerate(layers.items(), 1):
            _load_convolution(layer, tensors, f"{prefix}.{name}", f"{prefix}.bn{number}")
        if self.excite is not None:
            _load_convolution(self.excite[0], tensors, f"{prefix}.se.conv_reduce")
            _load_convolution(self.excite[2], tensors, f"{prefix}.se.conv_expand")

    def forward(self, x: Tensor) -> Tensor:
        hidden = x if self.expand is None else self.activation(self.expand(x))
        hidden = self.activation(self.depthwise(hidden))
        if self.excite is not None:
            hidden = hidden * self.excite(hidden.mean((2, 3), keepdim=True))
        output: Tensor = self.project(hidden)
        return x + output if self.has_skip else output


class SceneClassifier(nn.Module):
    """Maps sRGB images (N, 3, S, S) in [0, 1] to the logit (N,) that each is under water."""

    def __init__(self) -> None:
        super().__init__()
        input_channels = [16, *(config.output_channels for config in BLOCKS)]
        self.stem = nn.Conv2d(3, input_channels[0], 3, 2, 1)
        self.blocks = nn.Sequential(*map(InvertedResidual, input_channels, BLOCKS))
        self.head = nn.Conv2d(input_channels[-1], FEATURE_COUNT, 1)
        self.requires_grad_(False)
        self.probe = nn.Linear(FEATURE_COUNT, 1)

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy the frozen layers from the state dict of timm's `mobilenetv3_small_100`."""
        _load_convolution(self.stem, tensors, "conv_stem", "bn1")
        for block in self.blocks.children():
            assert isinstance(block, InvertedResidual)
            block.load_pretrained(tensors)
        _load_convolution(self.head, tensors, "blocks.5.0.conv", "blocks.5.0.bn1")

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the normalized features (N, FEATURE_COUNT)."""
        x = standardize_imagenet(resize_area(images, INPUT_SIZE))
        x = self.blocks(F.hardswish(self.stem(x.contiguous(memory_format=torch.channels_last))))
        return F.layer_norm(F.hardswish(self.head(x)).mean((2, 3)), (FEATURE_COUNT,))

    def forward(self, images: Tensor) -> Tensor:
        logit: Tensor = self.probe(self.extract_features(images))[:, 0]
        return logit
