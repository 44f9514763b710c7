"""The values that training state of formats 1 and 2 implies but does not store.

These are the defaults of the releases that wrote those formats. Do not update them.
"""

from dataclasses import replace

from uie_cli.models.config import ModelConfig
from uie_cli.training.options import (
    Hyperparameters,
    LossWeights,
    TrainingOptions,
    resolve_hyperparameters,
)
from uie_cli.training.records import BestCheckpoint, TrainingProgress

FORMAT_1_BATCH_SIZE = 16  # of the compact preset
UNMEASURED_NOISE_MARGIN = 0.5  # in dB: these formats store no score per validation sample

_COMPACT = Hyperparameters(
    epochs=40,
    batch_size=20,
    learning_rate=2e-3,
    losses=LossWeights(l1=0.3, rendered_rmse=1, magenta=0.5, gate=0.08),
    warmup_fraction=0.02,
    weight_decay=0.05,
    color_steps=15000,
    use_muon=True,
)
_LFNET_COMPACT_LOSSES = replace(
    _COMPACT.losses,
    dark_channel=0.05,
    light_field=0.02,
    perceptual=0.02,
    colorization=0.05,
    sketch=0.05,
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
FORMAT_2_HYPERPARAMETERS = {
    ("wenet", "compact"): _COMPACT,
    ("lfnet", "compact"): replace(
        _COMPACT, epochs=58, learning_rate=3e-3, losses=_LFNET_COMPACT_LOSSES
    ),
    ("wenet", "detail"): _DETAIL,
    ("lfnet", "detail"): replace(_DETAIL, losses=LossWeights(rmse=1, sketch=0.01)),
    ("wenet", "paper"): Hyperparameters(
        epochs=200, batch_size=8, learning_rate=1e-4, losses=LossWeights(l1=1)
    ),
    ("lfnet", "paper"): Hyperparameters(
        epochs=400,
        batch_size=8,
        learning_rate=2e-4,
        losses=LossWeights(
            l1=0.6, dark_channel=0.5, light_field=0.5, perceptual=0.5, colorization=0.1, sketch=0.1
        ),
        schedule="linear",
    ),
}


def migrate_options(
    options: TrainingOptions, config: ModelConfig, format_version: int
) -> TrainingOptions:
    """Return `options`, with the defaults that have changed since `format_version` filled in."""
    if format_version == 1 and config.has_color_predictor:
        return replace(options, batch_size=options.batch_size or FORMAT_1_BATCH_SIZE)
    return options


def migrate_hyperparameters(
    options: TrainingOptions, config: ModelConfig, format_version: int
) -> Hyperparameters:
    """Return the hyperparameters with which a run of `format_version` was started."""
    defaults = FORMAT_2_HYPERPARAMETERS[config.model, config.preset]
    if format_version == 1:
        defaults = replace(defaults, losses=replace(defaults.losses, magenta=0, gate=0))
    return resolve_hyperparameters(options, config, defaults)


def migrate_progress(progress: TrainingProgress, format_version: int) -> TrainingProgress:
    """Return `progress` with the fields that format 3 added."""
    best = None
    if trained_records := progress.history[1:]:  # The initial weights were never saved.
        record = max(trained_records, key=lambda record: record.psnr)
        best = BestCheckpoint(record.step, record.psnr, UNMEASURED_NOISE_MARGIN)
    # Format 1 hashed thumbnails that cannot be reproduced, so its data is not checked.
    data_hash = "" if format_version == 1 else progress.data_hash
    return replace(progress, data_hash=data_hash, use_split_lists=False, best=best)
