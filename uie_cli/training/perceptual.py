"""The features for LF-Net's perceptual loss: the first two stages of an ImageNet ResNet-18."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from uie_cli.errors import CheckpointError
from uie_cli.models.weights import PERCEPTUAL_WEIGHTS_SOURCE, locate_weights
from uie_cli.ops.color import standardize_imagenet


class BasicBlock(nn.Module):
    """ResNet's basic block. The attribute names are those of the published weights."""

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        stride = output_channels // input_channels
        self.conv1 = nn.Conv2d(input_channels, output_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(output_channels)
        self.conv2 = nn.Conv2d(output_channels, output_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(output_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(
                nn.Conv2d(input_channels, output_channels, 1, stride, bias=False)
            )
            self.downsample.append(nn.BatchNorm2d(output_channels))

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(hidden)) + self.downsample(x))


class PerceptualFeatureExtractor(nn.Module):
    """Maps images (N, 3, H, W) in [0, 1] to the phi of LF-Net's Eq. 7, (N, 128, H/8, W/8)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128), BasicBlock(128, 128))

    def forward(self, images: Tensor) -> Tensor:
        x = standardize_imagenet(images).contiguous(memory_format=torch.channels_last)
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        features: Tensor = self.layer2(self.layer1(x))
        return features


def load_feature_extractor() -> PerceptualFeatureExtractor:
    """Return the frozen extractor with timm's weights, which the first call downloads."""
    try:
        path = locate_weights(PERCEPTUAL_WEIGHTS_SOURCE)
    except CheckpointError as error:
        raise CheckpointError(
            "the weights for the perceptual loss could not be downloaded: run "
            "`uie models pull perceptual` while online, or train without it with --no-perceptual"
        ) from error
    extractor, tensors = PerceptualFeatureExtractor(), load_file(path)
    extractor.load_state_dict({name: tensors[name] for name in extractor.state_dict()})
    return extractor.eval().requires_grad_(False)
