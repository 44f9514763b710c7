"""Training options, hyperparameters, loss weights and presets. Does not import torch."""

from dataclasses import dataclass, replace
from typing import Literal

from uie_cli.errors import UsageError
from uie_cli.models.config import Ablation, ModelConfig, Preset
from uie_cli.options import ANALYSIS_SIZE, ModelName, check_choice, check_range

OptimizerName = Literal["muon", "adam"]
FINE_TUNING_EPOCHS = 100
FINE_TUNING_RATE_DIVISOR = 6


@dataclass(frozen=True, kw_only=True)
class LossWeights:
    """The weight of each term of `TrainingLoss`."""

    # On the network's own image: LF-Net's Eq. 8, and the targets of its two auxiliary branches.
    l1: float = 0.0
    dark_channel: float = 0.0
    light_field: float = 0.0
    perceptual: float = 0.0
    colorization: float = 0.0
    sketch: float = 0.0
    rmse: float = 0.0
    # On the image that the predicted correction gives. Only a model with a color predictor has one.
    rendered_rmse: float = 0.0
    magenta: float = 0.0
    halo: float = 0.0  # the RMS change of the regions that must stay unchanged
    highlight_clipping: float = 0.0
    gate: float = 0.0  # the cross-entropies of the gate, the blend mask and the scene classifier


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """How a model is optimized."""

    epochs: int
    batch_size: int  # per process
    learning_rate: float  # the peak
    losses: LossWeights
    schedule: Literal["cosine", "linear"] = "cosine"
    warmup_fraction: float = 0.0
    weight_decay: float = 0.0
    color_steps: int = 0  # the most steps that pretrain the color predictor
    use_muon: bool = False  # for weight matrices; all other parameters use AdamW
    frozen_norm_fraction: float = 0.0  # the final fraction of the run in which BatchNorm is frozen


_COMPACT_LOSSES = LossWeights(
    l1=0.3, rendered_rmse=1, magenta=0.5, halo=0.4, highlight_clipping=1, gate=0.08
)
_COMPACT = Hyperparameters(
    epochs=40,
    batch_size=20,
    learning_rate=2e-3,
    losses=_COMPACT_LOSSES,
    schedule="linear",
    warmup_fraction=0.02,
    weight_decay=0.05,
    color_steps=15000,
    use_muon=True,
    frozen_norm_fraction=0.1,
)
_DETAIL = Hyperparameters(
    epochs=60,
    batch_size=12,
    learning_rate=3e-3,
    losses=LossWeights(rmse=1),
    warmup_fraction=0.02,
    weight_decay=0.02,
    use_muon=True,
)
_PAPER = Hyperparameters(
    epochs=40,
    batch_size=8,
    learning_rate=2e-3,
    losses=LossWeights(l1=1),
    schedule="linear",
    warmup_fraction=0.02,
    weight_decay=0.1,
    use_muon=True,
    frozen_norm_fraction=0.15,
)
_LFNET_COMPACT_LOSSES = replace(
    _COMPACT_LOSSES,
    dark_channel=0.05,
    light_field=0.02,
    perceptual=0.02,
    colorization=0.05,
    sketch=0.05,
)
_LFNET_PAPER_LOSSES = LossWeights(
    l1=1, dark_channel=0.05, light_field=0.02, perceptual=0.03, colorization=0.03, sketch=0.03
)

PRESETS: dict[tuple[ModelName, Preset], tuple[ModelConfig, Hyperparameters]] = {
    ("wenet", "compact"): (
        ModelConfig(
            "wenet",
            width=8,
            size=64,
            has_color_predictor=True,
            has_gate=True,
            has_scene_classifier=True,
        ),
        _COMPACT,
    ),
    ("lfnet", "compact"): (
        ModelConfig(
            "lfnet",
            width=16,
            size=64,
            has_color_predictor=True,
            has_gate=True,
            has_scene_classifier=True,
        ),
        replace(_COMPACT, epochs=58, learning_rate=3e-3, losses=_LFNET_COMPACT_LOSSES),
    ),
    ("wenet", "detail"): (
        ModelConfig("wenet", width=8, size=48, has_color_predictor=False, is_denoiser=True),
        _DETAIL,
    ),
    # A light field has no information about noise, and would differ between tiles.
    ("lfnet", "detail"): (
        ModelConfig(
            "lfnet",
            width=16,
            size=48,
            has_color_predictor=False,
            ablation="no-lightfield",
            is_denoiser=True,
        ),
        replace(_DETAIL, losses=LossWeights(rmse=1, sketch=0.01)),
    ),
    ("wenet", "paper"): (
        ModelConfig("wenet", width=8, size=ANALYSIS_SIZE, has_color_predictor=False),
        _PAPER,
    ),
    ("lfnet", "paper"): (
        ModelConfig("lfnet", width=16, size=ANALYSIS_SIZE, has_color_predictor=False, depth=5),
        replace(_PAPER, losses=_LFNET_PAPER_LOSSES),
    ),
}
# What `--preset paper --optimizer adam` selects: each paper's own optimizer settings and losses.
PUBLISHED_HYPERPARAMETERS: dict[ModelName, Hyperparameters] = {
    "wenet": Hyperparameters(
        epochs=200, batch_size=8, learning_rate=1e-4, losses=LossWeights(l1=1)
    ),
    "lfnet": Hyperparameters(
        epochs=400,
        batch_size=8,
        learning_rate=2e-4,
        losses=LossWeights(
            l1=0.6, dark_channel=0.5, light_field=0.5, perceptual=0.5, colorization=0.1, sketch=0.1
        ),
        schedule="linear",
    ),
}


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `uie train`. None selects the default, or on resume the stored value."""

    model: ModelName | None = None
    weights: str | None = None
    from_scratch: bool = False
    preset: Preset | None = None
    ablation: Ablation | None = None
    epochs: int | None = None
    steps: int | None = None
    minutes: float | None = None
    color_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: OptimizerName | None = None
    use_pretrained_features: bool = True  # for the perceptual loss and a new scene classifier
    is_general: bool = False
    seed: int | None = None
    size: int | None = None
    width: int | None = None
    stage_sizes: tuple[int, ...] = ()  # the working size in each of these equal parts of the run
    dataset_weights: tuple[float, ...] = ()  # the sampling weight of each `--data` set

    @property
    def length_option_count(self) -> int:
        return sum(length is not None for length in (self.epochs, self.steps, self.minutes))

    def __post_init__(self) -> None:
        check_choice("--model", self.model, ModelName)
        check_choice("--preset", self.preset, Preset)
        check_choice("--optimizer", self.optimizer, OptimizerName)
        check_range("--epochs", self.epochs, 1, 10**6)
        check_range("--steps", self.steps, 1, 10**9)
        check_range("--minutes", self.minutes, 0.01, 10**6)
        check_range("--colour-steps", self.color_steps, 1, 10**9)
        check_range("--batch-size", self.batch_size, 2, 4096)
        check_range("--learning-rate", self.learning_rate, 1e-8, 1)
        check_range("--seed", self.seed, 0, 2**32 - 1)
        check_range("--size", self.size, 16, ANALYSIS_SIZE)
        check_range("--width", self.width, 2, 256)
        for size in self.stage_sizes:
            check_range("each size in --stages", size, 16, ANALYSIS_SIZE)
        for weight in self.dataset_weights:
            check_range("the weight in --data", weight, 1e-6, 1e6)
        if self.length_option_count > 1:
            raise UsageError("give only one of --epochs, --steps and --minutes")
        if self.from_scratch and self.weights:
            raise UsageError("give only one of --weights and --from-scratch")


def is_fine_tuning(options: TrainingOptions, config: ModelConfig) -> bool:
    """Return whether `options` adapt working weights to a look, and do not train them in full."""
    if config.is_denoiser or options.from_scratch or options.dataset_weights:
        return False
    return not (options.is_general and config.has_gate)


def resolve_hyperparameters(
    options: TrainingOptions, config: ModelConfig, defaults: Hyperparameters | None = None
) -> Hyperparameters:
    """Return `defaults`, or those of the preset of `config`, with `options` applied."""
    values = defaults or PRESETS[config.model, config.preset][1]
    if is_fine_tuning(options, config):
        values = replace(
            values,
            epochs=FINE_TUNING_EPOCHS,
            learning_rate=values.learning_rate / FINE_TUNING_RATE_DIVISOR,
            losses=replace(values.losses, magenta=0),  # A user's look may be magenta.
            weight_decay=0,
            use_muon=False,
        )
    elif config.preset == "paper" and options.optimizer == "adam":
        values = PUBLISHED_HYPERPARAMETERS[config.model]
    if options.optimizer:
        values = replace(values, use_muon=options.optimizer == "muon")
    if not options.use_pretrained_features:
        values = replace(values, losses=replace(values.losses, perceptual=0))
    return replace(
        values,
        epochs=options.epochs or values.epochs,
        batch_size=options.batch_size or values.batch_size,
        learning_rate=options.learning_rate or values.learning_rate,
        color_steps=options.color_steps or values.color_steps,
    )
