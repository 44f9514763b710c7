"""Model configuration and checkpoint metadata. Does not import torch."""

from dataclasses import dataclass
from typing import Any, Literal

from uie_cli.errors import UsageError
from uie_cli.options import MAX_WORKING_SIZE, ModelName, check_choice, check_range

Preset = Literal["compact", "paper", "detail"]
Ablation = Literal[
    "none", "no-swin", "no-edge", "no-dwt", "no-rdam", "one-rdam", "no-lightfield", "no-sketch"
]
ABLATIONS: dict[ModelName, tuple[Ablation, ...]] = {
    "wenet": ("no-swin", "no-edge", "no-dwt", "no-rdam", "one-rdam"),
    "lfnet": ("no-lightfield", "no-sketch"),
}


@dataclass(frozen=True)
class ModelConfig:
    """The hyperparameters that build a model before its weights are loaded."""

    model: ModelName
    width: int  # the channel count at full resolution
    size: int  # the working size: the height and width that the network is trained at
    has_color_predictor: bool  # without one, the model maps an image to an image
    ablation: Ablation = "none"
    has_gate: bool = False  # and a blend mask
    is_denoiser: bool = False  # it runs after another model has corrected the color
    depth: int = 4  # the number of resolutions in LF-Net's U-Nets
    has_scene_classifier: bool = False  # and a head that weights the steps of auto levels

    @property
    def preset(self) -> Preset:
        if self.is_denoiser:
            return "detail"
        return "compact" if self.has_color_predictor else "paper"

    def __post_init__(self) -> None:
        check_choice("--model", self.model, ModelName)
        check_range("the width", self.width, 2, 256)
        check_range("the depth", self.depth, 2, 6)
        check_range("the working size", self.size, 16, MAX_WORKING_SIZE)
        if self.ablation not in ("none", *ABLATIONS[self.model]):
            supported = ", ".join(ABLATIONS[self.model])
            raise UsageError(f"{self.model} has no ablation {self.ablation}; it has {supported}")


@dataclass(frozen=True)
class CheckpointMetadata:
    """The header of a checkpoint or training state file, which is readable without torch."""

    format_version: int
    config: ModelConfig
    digest: str  # SHA-256 of the tensors
    levels: float  # the default for `--levels`
    gate_enabled: bool
    provenance: dict[str, Any]  # how the weights were trained
    cost: tuple[int, int] | None  # (parameter count, multiply-add count), if stored
    header: dict[str, Any]  # as stored, for the keys that only a training state has
