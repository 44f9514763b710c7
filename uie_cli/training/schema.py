"""The stored keys of the training state, of a checkpoint's `training` record and of log.csv.

Each is a string literal here, so renaming a Python attribute cannot change a file. The parsers
accept every format version, and raise KeyError, TypeError or ValueError for an invalid document.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from uie_cli.models.config import ModelConfig
from uie_cli.training.migration import migrate_hyperparameters, migrate_options, migrate_progress
from uie_cli.training.options import Hyperparameters, LossWeights, TrainingOptions
from uie_cli.training.records import (
    BestCheckpoint,
    DatasetRecord,
    LossScale,
    TrainingProgress,
    ValidationRecord,
)

Document = dict[str, Any]

STATE_KIND = "training state"
STARTED_FROM_KEY = "started_from"  # in `training`: the same record of the initial weights
OPTIMIZER_TENSOR_PREFIX = "optimiser"  # a tensor's name is PREFIX.PARAMETER_INDEX.STATE_NAME

# Each table gives the Python fields by their stored keys. An older format lacks some keys.
OPTION_FIELDS = {
    "model": "model",
    "weights": "weights",
    "from_scratch": "from_scratch",
    "preset": "preset",
    "ablation": "ablation",
    "epochs": "epochs",
    "steps": "steps",
    "minutes": "minutes",
    "colour_steps": "color_steps",
    "batch_size": "batch_size",
    "learning_rate": "learning_rate",
    "optimizer": "optimizer",
    "perceptual": "use_pretrained_features",
    "general": "is_general",
    "seed": "seed",
    "size": "size",
    "width": "width",
    "stages": "stage_sizes",
    "data_weights": "dataset_weights",
}
HYPERPARAMETER_FIELDS = {
    "epochs": "epochs",
    "batch_size": "batch_size",
    "learning_rate": "learning_rate",
    "losses": "losses",
    "schedule": "schedule",
    "warm_up": "warmup_fraction",
    "weight_decay": "weight_decay",
    "colour_steps": "color_steps",
    "muon": "use_muon",
    "frozen_norm_fraction": "frozen_norm_fraction",
}
LOSS_WEIGHT_FIELDS = {
    "l1": "l1",
    "dark_channel": "dark_channel",
    "light_field": "light_field",
    "perceptual": "perceptual",
    "colorization": "colorization",
    "sketch": "sketch",
    "squared": "rmse",
    "rendered": "rendered_rmse",
    "pink": "magenta",
    "halo": "halo",
    "burnout": "highlight_clipping",
    "need": "gate",
}
# The columns of log.csv. The state's `history` stores rows of values in the same order.
LOG_COLUMNS = {
    "step": "step",
    "seconds": "elapsed_seconds",
    "learning_rate": "learning_rate",
    "loss": "training_loss",
    "psnr": "psnr",
    "ssim": "ssim",
}
BEST_CHECKPOINT_FIELDS = {"step": "step", "psnr": "psnr", "noise_margin": "noise_margin"}
LOSS_SCALE_FIELDS = {"scale": "scale", "growth_tracker": "growth_tracker"}
DATASET_FIELDS = {"name": "name", "pairs": "pair_count", "weight": "weight"}


def _to_stored_keys(values: Mapping[str, Any], table: Mapping[str, str]) -> Document:
    return {key: values[name] for key, name in table.items()}


def _to_field_names(document: Mapping[str, Any], table: Mapping[str, str]) -> dict[str, Any]:
    return {
        table[key]: tuple(value) if isinstance(value, list) else value
        for key, value in dict(document).items()
    }


def serialize_log_row(record: ValidationRecord) -> list[Any]:
    """Return the values of `record` in the order of LOG_COLUMNS."""
    return list(_to_stored_keys(record._asdict(), LOG_COLUMNS).values())


def _parse_log_row(row: Sequence[Any]) -> ValidationRecord:
    return ValidationRecord(**dict(zip(LOG_COLUMNS.values(), row, strict=True)))


def _serialize_hyperparameters(hyperparameters: Hyperparameters) -> Document:
    values = asdict(hyperparameters)
    values["losses"] = _to_stored_keys(values["losses"], LOSS_WEIGHT_FIELDS)
    return _to_stored_keys(values, HYPERPARAMETER_FIELDS)


def _parse_hyperparameters(document: Document) -> Hyperparameters:
    values = _to_field_names(document, HYPERPARAMETER_FIELDS)
    values["losses"] = LossWeights(**_to_field_names(values["losses"], LOSS_WEIGHT_FIELDS))
    return Hyperparameters(**values)


def _serialize_progress(progress: TrainingProgress) -> Document:
    best, scale = progress.best, progress.loss_scale
    return {
        "data": progress.data_hash,
        "split_lists": progress.use_split_lists,
        "step": progress.step,
        "seconds": progress.elapsed_seconds,
        "history": [serialize_log_row(record) for record in progress.history],
        "initial_psnrs": progress.initial_psnrs,
        "best": _to_stored_keys(best._asdict(), BEST_CHECKPOINT_FIELDS) if best else None,
        "scaler": _to_stored_keys(scale._asdict(), LOSS_SCALE_FIELDS) if scale else None,
    }


def _parse_progress(document: Document, format_version: int) -> TrainingProgress:
    progress = TrainingProgress(
        data_hash=document["data"],
        step=document["step"],
        elapsed_seconds=document["seconds"],
        history=[_parse_log_row(row) for row in document["history"]],
    )
    if format_version < 3:
        return migrate_progress(progress, format_version)
    best, scale = document["best"], document["scaler"]
    return replace(
        progress,
        use_split_lists=document["split_lists"],
        initial_psnrs=document["initial_psnrs"],
        best=BestCheckpoint(**_to_field_names(best, BEST_CHECKPOINT_FIELDS)) if best else None,
        loss_scale=LossScale(**_to_field_names(scale, LOSS_SCALE_FIELDS)) if scale else None,
    )


def serialize_state(
    options: TrainingOptions, hyperparameters: Hyperparameters, progress: TrainingProgress
) -> Document:
    """Return the header entries that a training state has and a checkpoint does not."""
    return {
        "settings": _to_stored_keys(asdict(options), OPTION_FIELDS),
        "recipe": _serialize_hyperparameters(hyperparameters),
        "run": _serialize_progress(progress),
    }


def parse_state(
    header: Document, format_version: int, config: ModelConfig
) -> tuple[TrainingOptions, Hyperparameters, TrainingProgress]:
    """Invert `serialize_state` for the `header` of a state whose model has `config`."""
    options = TrainingOptions(**_to_field_names(header["settings"], OPTION_FIELDS))
    if format_version < 3:
        options = migrate_options(options, config, format_version)
        hyperparameters = migrate_hyperparameters(options, config, format_version)
    else:
        hyperparameters = _parse_hyperparameters(header["recipe"])
    return options, hyperparameters, _parse_progress(header["run"], format_version)


def serialize_training_record(
    options: TrainingOptions,
    hyperparameters: Hyperparameters,
    validation: ValidationRecord,
    *,
    datasets: Sequence[DatasetRecord],
    pair_count: int,
    validation_count: int,
) -> Document:
    """Return a checkpoint's `training` record. Checkpoints are shared, so it contains no path."""
    settings = _to_stored_keys(asdict(replace(options, weights=None)), OPTION_FIELDS)
    return {
        "settings": {key: value for key, value in settings.items() if value},
        "recipe": _serialize_hyperparameters(hyperparameters),
        "datasets": [_to_stored_keys(dataset._asdict(), DATASET_FIELDS) for dataset in datasets],
        "pairs": pair_count,
        "step": validation.step,
        "validation": {"pairs": validation_count, "psnr": validation.psnr, "ssim": validation.ssim},
    }
