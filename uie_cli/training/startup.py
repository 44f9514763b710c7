"""The initial state of a new run or a resumed one."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from uie_cli.errors import CheckpointError, UsageError
from uie_cli.models.checkpoint import load_checkpoint
from uie_cli.models.config import ModelConfig
from uie_cli.models.model import EnhancementModel
from uie_cli.models.weights import (
    BEST_CHECKPOINT_FILENAME,
    SCENE_WEIGHTS_SOURCE,
    get_bundled_name,
    get_bundled_path,
    locate_weights,
    select_checkpoint,
)
from uie_cli.options import ANALYSIS_SIZE, DEFAULT_MODEL, Engine
from uie_cli.training.data.degradation import CROP_MARGIN
from uie_cli.training.history import CURVES_FILENAME, LOG_FILENAME, PREVIEW_FILENAME
from uie_cli.training.options import PRESETS, TrainingOptions, resolve_hyperparameters
from uie_cli.training.schema import STARTED_FROM_KEY
from uie_cli.training.state import CACHE_DIRECTORY, STATE_FILENAME, TrainingState, load_state

RUN_FILENAMES = (
    STATE_FILENAME,
    BEST_CHECKPOINT_FILENAME,
    LOG_FILENAME,
    CURVES_FILENAME,
    PREVIEW_FILENAME,
)
MAX_DENOISER_SIZE = ANALYSIS_SIZE - CROP_MARGIN


def _load_scene_features(model: EnhancementModel) -> None:
    """Load the pretrained layers of the model's scene classifier, if it has one."""
    if model.scene_classifier is None:
        return
    try:
        path = locate_weights(SCENE_WEIGHTS_SOURCE)
    except CheckpointError as error:
        raise CheckpointError(
            "the weights for the scene classifier of --general could not be downloaded: run "
            "`uie models pull scene` while online, or train without it with --no-perceptual"
        ) from error
    model.scene_classifier.load_pretrained(load_file(path))


def _create_model(options: TrainingOptions) -> EnhancementModel:
    config, _ = PRESETS[options.model or DEFAULT_MODEL, options.preset or "compact"]
    needs_scene_classifier = options.is_general and options.use_pretrained_features
    config = replace(
        config,
        ablation=options.ablation or config.ablation,
        size=options.size or config.size,
        width=options.width or config.width,
        has_scene_classifier=config.has_scene_classifier and needs_scene_classifier,
    )
    model = EnhancementModel(config)
    _load_scene_features(model)
    return model


def _transfer_weights(source: EnhancementModel, config: ModelConfig) -> EnhancementModel:
    """Return a model with `config`, which may add parts to that of `source`, and its weights."""
    model = EnhancementModel(config)
    model.default_levels, model.gate_enabled = source.default_levels, source.gate_enabled
    model.provenance = {STARTED_FROM_KEY: source.provenance}
    tensors = model.state_dict()
    for name, tensor in source.state_dict().items():
        if tensors[name].shape == tensor.shape:
            tensors[name].copy_(tensor)
        elif name.startswith("network.head."):  # A gate adds the blend mask as a last channel.
            tensors[name][: len(tensor)] = tensor
    if source.scene_classifier is None:
        _load_scene_features(model)
    return model.eval()


def _load_initial_model(options: TrainingOptions) -> EnhancementModel:
    if options.width:
        raise UsageError(f"--width={options.width} requires --from-scratch")
    if options.weights:
        path = select_checkpoint(Engine(options.model, options.weights)).path
    else:
        path = get_bundled_path(get_bundled_name(options.model or DEFAULT_MODEL, options.preset))
    source = load_checkpoint(path)
    config = source.config
    if options.preset not in (None, config.preset):
        raise UsageError(f"{path} holds the {config.preset} preset, not --preset={options.preset}")
    if options.ablation not in (None, config.ablation):
        raise UsageError(
            f"--ablation={options.ablation} requires --from-scratch: "
            f"the ablation of {path} is {config.ablation}"
        )
    config = replace(config, size=options.size or config.size)
    if options.is_general and config.has_color_predictor:
        has_scene_classifier = config.has_scene_classifier or options.use_pretrained_features
        config = replace(config, has_gate=True, has_scene_classifier=has_scene_classifier)
    return _transfer_weights(source, config)


def _check_options_apply(options: TrainingOptions, config: ModelConfig) -> None:
    """Raise UsageError for an option that a model with `config` cannot use."""
    if options.color_steps and not config.has_color_predictor:
        raise UsageError(
            f"--colour-steps={options.color_steps} requires the compact preset: "
            f"the {config.preset} preset has no color predictor"
        )
    if not config.is_denoiser:
        return
    if options.is_general:
        raise UsageError("--general does not apply to the detail preset")
    size = max((config.size, *options.stage_sizes))
    if size > MAX_DENOISER_SIZE:
        raise UsageError(
            f"--size and --stages must be at most {MAX_DENOISER_SIZE} for the detail preset, "
            f"not {size}"
        )


def create_state(
    options: TrainingOptions, run_directory: Path, *, overwrite: bool = False
) -> TrainingState:
    """Return the state of a new run. Without `overwrite`, `run_directory` must hold no run."""
    existing_names = [name for name in RUN_FILENAMES if (run_directory / name).exists()]
    if existing_names and not overwrite:
        raise UsageError(
            f"{run_directory} contains {existing_names[0]}: add --resume or --overwrite, "
            "or choose another -o"
        )
    torch.manual_seed(options.seed or 0)
    model = _create_model(options) if options.from_scratch else _load_initial_model(options)
    _check_options_apply(options, model.config)
    options = replace(options, seed=options.seed or 0, ablation=model.config.ablation)
    return TrainingState(options, resolve_hyperparameters(options, model.config), model)


def _check_options_match(requested: TrainingOptions, state: TrainingState) -> None:
    """Raise UsageError if `requested` sets an option, other than the length, to a new value."""
    stored, config, hyperparameters = state.options, state.model.config, state.hyperparameters
    optimizer = "muon" if hyperparameters.use_muon else "adam"
    # (option, requested value or None, value in the run)
    comparisons: list[tuple[str, object, object]] = [
        ("--model", requested.model, config.model),
        ("--weights", requested.weights, stored.weights),
        ("--from-scratch", requested.from_scratch or None, stored.from_scratch),
        ("--preset", requested.preset, config.preset),
        ("--ablation", requested.ablation, config.ablation),
        ("--colour-steps", requested.color_steps, stored.color_steps),
        ("--batch-size", requested.batch_size, hyperparameters.batch_size),
        ("--learning-rate", requested.learning_rate, hyperparameters.learning_rate),
        ("--optimizer", requested.optimizer, optimizer),
        (
            "--no-perceptual",
            not requested.use_pretrained_features or None,
            not stored.use_pretrained_features,
        ),
        ("--general", requested.is_general or None, stored.is_general),
        ("--seed", requested.seed, state.seed),
        ("--size", requested.size, config.size),
        ("--width", requested.width, config.width),
        ("--stages", requested.stage_sizes or None, stored.stage_sizes),
        ("the weights in --data", requested.dataset_weights, stored.dataset_weights),
    ]
    for option, requested_value, run_value in comparisons:
        if requested_value is not None and requested_value != run_value:
            raise UsageError(
                f"--resume cannot change {option} from {run_value} to {requested_value}; "
                "only --epochs, --steps and --minutes may change"
            )


def resume_state(options: TrainingOptions, run_directory: Path) -> TrainingState:
    """Return the state in `run_directory`. `options` may change the run's length only."""
    if not (run_directory / STATE_FILENAME).exists():
        if (run_directory / CACHE_DIRECTORY).is_dir():  # It stopped before it saved a state.
            return create_state(options, run_directory, overwrite=True)
        raise UsageError(f"{run_directory} contains no run to resume: omit --resume")
    state = load_state(run_directory)
    _check_options_match(options, state)
    if options.length_option_count:
        state.options = replace(
            state.options, epochs=options.epochs, steps=options.steps, minutes=options.minutes
        )
    if options.epochs:
        state.hyperparameters = replace(state.hyperparameters, epochs=options.epochs)
    return state
