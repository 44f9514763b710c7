"""The model that a checkpoint holds: a network, and the global parts around it."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uie_cli.models.color_predictor import (
    FEATURE_COUNT,
    GlobalColorPredictor,
    build_mlp,
    compute_color_statistics,
)
from uie_cli.models.config import ModelConfig
from uie_cli.models.device import supports_half_precision
from uie_cli.models.lfnet import LFNet
from uie_cli.models.network import NetworkOutput
from uie_cli.models.scene_classifier import SceneClassifier
from uie_cli.models.wenet import WENet
from uie_cli.ops.color import apply_matrix, make_identity_matrix
from uie_cli.ops.lightfield import compute_light_field
from uie_cli.ops.resample import pad_to_multiple, resize_area, resize_bilinear

# The most that the scene classifier lowers the gate's logit by. A strong cast outweighs it.
MAX_AIR_PENALTY = 6.0
HEAD_WIDTH = 128
STATISTICS_NOISE = 0.2  # in training; it keeps the heads from memorizing the training photos


class Decisions(NamedTuple):
    """A model's choices for N whole images. Each is None if the model does not make it."""

    gate_logit: Tensor | None = None  # (N,): whether the image is still unedited
    underwater_logit: Tensor | None = None  # (N,): whether it shows an underwater scene
    levels_logits: Tensor | None = None  # (N, 4): see `estimate_levels`


class EnhancementModel(nn.Module):
    """WE-Net or LF-Net, with the optional parts that `config` asks for.

    The order in which the submodules are created is stored in training state: append new ones.

    Attributes:
        default_levels: The default for `--levels`.
        gate_enabled: Whether images that look finished are left unchanged. A model that was
            fine-tuned to a user's look applies that look to every image.
        provenance: How the weights were trained, as stored in the checkpoint.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.default_levels = 0.0
        self.gate_enabled = False
        self.provenance: dict[str, Any] = {}
        self.color_predictor = GlobalColorPredictor() if config.has_color_predictor else None
        self.network = WENet(config) if config.model == "wenet" else LFNet(config)
        head_inputs = 16 * config.width + FEATURE_COUNT
        self.gate_head = build_mlp(head_inputs, HEAD_WIDTH, 2, 1) if config.has_gate else None
        self.scene_classifier: SceneClassifier | None = None
        self.levels_head: nn.Sequential | None = None
        if config.has_scene_classifier:
            self.scene_classifier = SceneClassifier()
            self.levels_head = build_mlp(head_inputs, HEAD_WIDTH, 2, 4)

    def predict_color_matrix(self, thumbnails: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the global color matrices (N, 3, 4) for `thumbnails` (N, 3, S, S).

        Also returns the standardized statistics (N, FEATURE_COUNT) that they were predicted from.
        Without a color predictor, these are the identity and None.
        """
        if self.color_predictor is None:
            return make_identity_matrix(thumbnails).expand(len(thumbnails), 3, 4), None
        prediction = self.color_predictor(*compute_color_statistics(thumbnails))
        return cast(tuple[Tensor, Tensor], prediction)

    def make_decisions(
        self, thumbnails: Tensor, output: NetworkOutput, statistics: Tensor | None
    ) -> Decisions:
        """Decide for `thumbnails` (N, 3, S, S), from the network's output and color statistics."""
        if self.gate_head is None or output.pooled_features is None or statistics is None:
            return Decisions()
        pooled_features = F.layer_norm(output.pooled_features, output.pooled_features.shape[1:])
        if self.gate_head.training:
            statistics = statistics + STATISTICS_NOISE * torch.randn_like(statistics)
        features = torch.cat((pooled_features, statistics), 1)
        levels_logits = None if self.levels_head is None else self.levels_head(features)
        if not self.gate_enabled:
            return Decisions(levels_logits=levels_logits)
        gate_logit = self.gate_head(features)[:, 0]
        if self.scene_classifier is None:
            return Decisions(gate_logit)
        underwater_logit = self.scene_classifier(thumbnails.detach())
        air_penalty = F.softplus(-underwater_logit.detach()).clamp(max=MAX_AIR_PENALTY)
        return Decisions(gate_logit - air_penalty, underwater_logit, levels_logits)

    def fold_batch_norm(self) -> None:
        """Merge each BatchNorm into the convolution before it, for inference only."""
        for layers in list(self.modules()):
            if isinstance(layers, nn.Sequential) and len(layers) > 1:
                conv, norm = layers[0], layers[1]
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    statistics = cast(tuple[Tensor, Tensor], (norm.running_mean, norm.running_var))
                    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                        conv.weight, conv.bias, *statistics, norm.eps, norm.weight, norm.bias
                    )
                    del layers[1]

    def compute_light_field(self, images: Tensor) -> Tensor | None:
        """Return the light field of whole `images` (N, 3, H, W), if the network takes one."""
        if not self.network.uses_light_field:
            return None
        return compute_light_field(resize_area(images, min(images.shape[-1], self.config.size)))

    def restore_images(self, images: Tensor) -> tuple[Tensor, NetworkOutput]:
        """Run an image-to-image model on whole `images` (N, 3, H, W) in [0, 1].

        Returns the restored images, which are not clamped, and the network's output.
        """
        matrix, _ = self.predict_color_matrix(images)
        output = self(images, matrix, self.compute_light_field(images))
        return images + output.residual, output

    def forward(self, images: Tensor, matrix: Tensor, light_field: Tensor | None) -> NetworkOutput:
        """Run the network on images or tiles of any size.

        Args:
            images: sRGB values (N, 3, H, W) in [0, 1].
            matrix: Their global color matrices (N, 3, 4).
            light_field: Their light field (N, 3, h, w) at any size, if the network takes one.
        """
        height, width = images.shape[-2:]
        coarse = apply_matrix(matrix, images.contiguous()).clamp(-0.25, 1.25)

        def pad_input(x: Tensor) -> Tensor:
            x = pad_to_multiple(x, self.network.size_multiple)
            return x.contiguous(memory_format=torch.channels_last)

        def crop_output(x: Tensor | None) -> Tensor | None:
            if x is None:
                return None
            return (x[..., :height, :width] if x.dim() == 4 else x).float()

        if light_field is not None:
            light_field = pad_input(resize_bilinear(light_field, (height, width)))
        # Only the network runs in float16: color statistics need float32.
        use_half = supports_half_precision(images.device)
        with torch.autocast("cuda", torch.float16, enabled=use_half, cache_enabled=False):
            output = self.network(pad_input(images), pad_input(coarse), light_field)
        return NetworkOutput._make(map(crop_output, output))
