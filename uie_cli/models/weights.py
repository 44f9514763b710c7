"""Resolving `--model`, `--preset` and `--weights` to checkpoint files. Does not import torch."""

import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, get_args

from safetensors import SafetensorError, safe_open

from uie_cli.errors import CheckpointError, UsageError, format_exception_message
from uie_cli.models.config import CheckpointMetadata, ModelConfig, Preset
from uie_cli.models.hub import HUB_PREFIX, download_file, find_cached_file
from uie_cli.options import DEFAULT_MODEL, Engine, Look, ModelName
from uie_cli.storage.checkpoint_schema import CHECKPOINT_FORMAT_VERSION, METADATA_KEY, parse_header

BEST_CHECKPOINT_FILENAME = "best.safetensors"  # in a training run's directory
PERCEPTUAL_WEIGHTS_SOURCE = (
    "hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf/model.safetensors"
)
SCENE_WEIGHTS_SOURCE = (
    "hf://timm/mobilenetv3_small_100.lamb_in1k"
    "@76b303ec28c466e9df37f4745dfb7aef20ab87ae/model.safetensors"
)
# The pretrained networks that training downloads, by the names that `uie models pull` accepts.
PRETRAINED_SOURCES = {"perceptual": PERCEPTUAL_WEIGHTS_SOURCE, "scene": SCENE_WEIGHTS_SOURCE}


class CheckpointFile(NamedTuple):
    """A local checkpoint and its parsed header."""

    path: Path
    metadata: CheckpointMetadata


class ResolvedWeights(NamedTuple):
    """The two checkpoints that enhancement uses."""

    color: CheckpointFile
    denoiser: CheckpointFile


def get_bundled_name(model: ModelName, preset: Preset | None) -> str:
    """Return the name of the bundled checkpoint, such as "lfnet" or "wenet-paper"."""
    return model if preset in (None, "compact") else f"{model}-{preset}"


BUNDLED_NAMES = tuple(
    get_bundled_name(model, preset) for preset in get_args(Preset) for model in get_args(ModelName)
)


def get_bundled_path(name: str) -> Path:
    """Return the path of the bundled checkpoint `name`, which is one of BUNDLED_NAMES."""
    return Path(str(files("uie_cli.weights") / f"{name}.safetensors"))


def locate_weights(source: str, *, refresh: bool = False) -> Path:
    """Return the local file for a bundled name, a path, a run directory or a Hub source.

    A cached Hub file is used unless `refresh` is set: offline, a request blocks until its timeout.
    """
    is_run_directory = Path(source, BEST_CHECKPOINT_FILENAME).exists()
    if not is_run_directory:  # which takes precedence over an equal name
        if source in BUNDLED_NAMES:
            return get_bundled_path(source)
        source = PRETRAINED_SOURCES.get(source, source)
    if source.startswith(HUB_PREFIX):
        cached_path = None if refresh else find_cached_file(source)
        return cached_path or download_file(source)
    path = Path(source).expanduser()
    return path / BEST_CHECKPOINT_FILENAME if path.is_dir() else path


def read_checkpoint_metadata(path: Path, kind: str = "checkpoint") -> CheckpointMetadata:
    """Parse the header of the file at `path`, which must be of `kind`, or raise CheckpointError."""
    if not path.is_file():
        raise CheckpointError(f"{path}: no such file")
    try:
        with safe_open(path, "np") as file:
            document = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
    except (OSError, SafetensorError, ValueError) as error:
        reason = f"truncated, or not a safetensors file ({format_exception_message(error)})"
        raise CheckpointError(f"{path}: {reason}") from error
    if not isinstance(document, dict) or document.get("kind") != kind:
        raise CheckpointError(f"{path}: not a uie {kind}")
    if document.get("format") not in range(1, CHECKPOINT_FORMAT_VERSION + 1):
        raise CheckpointError(f"{path}: format {document.get('format')} needs a newer uie")
    try:
        header = parse_header(document)
        config = ModelConfig(**header.config_fields)
    except (AttributeError, KeyError, TypeError, ValueError, UsageError) as error:
        reason = f"damaged: its header is invalid ({format_exception_message(error)})"
        raise CheckpointError(f"{path}: {reason}") from error
    return CheckpointMetadata(
        format_version=document["format"],
        config=config,
        digest=header.digest,
        levels=header.levels,
        gate_enabled=header.gate_enabled,
        provenance=header.provenance,
        cost=header.cost,
        header=document,
    )


def _open_bundled_checkpoint(model: ModelName, preset: Preset | None) -> CheckpointFile:
    path = get_bundled_path(get_bundled_name(model, preset))
    return CheckpointFile(path, read_checkpoint_metadata(path))


def select_checkpoint(engine: Engine) -> CheckpointFile:
    """Return the checkpoint that `engine.model`, `engine.preset` and `engine.weights` select."""
    if not engine.weights:
        return _open_bundled_checkpoint(engine.model or DEFAULT_MODEL, engine.preset)
    path = locate_weights(engine.weights)
    metadata = read_checkpoint_metadata(path)
    config = metadata.config
    if engine.model not in (None, config.model):
        raise CheckpointError(f"{path}: holds {config.model}, not {engine.model}: omit --model")
    if engine.preset not in (None, config.preset) and not config.is_denoiser:
        raise CheckpointError(
            f"{path}: holds the {config.preset} preset, not {engine.preset}: omit --preset"
        )
    return CheckpointFile(path, metadata)


def resolve_weights(engine: Engine) -> ResolvedWeights:
    """Return the selected checkpoint in its role, and the bundled one for the other role."""
    selected = select_checkpoint(engine)
    config = selected.metadata.config
    if config.is_denoiser:
        color = _open_bundled_checkpoint(config.model, engine.preset)
        return ResolvedWeights(color=color, denoiser=selected)
    denoiser = _open_bundled_checkpoint(config.model, "detail")
    return ResolvedWeights(color=selected, denoiser=denoiser)


def enable_selected_denoiser(look: Look, engine: Engine) -> Look:
    """Return `look`, with `detail` set if `engine.weights` is a denoiser's checkpoint."""
    if engine.weights and select_checkpoint(engine).metadata.config.is_denoiser:
        return replace(look, detail=True)
    return look


def make_weights_path_absolute(engine: Engine) -> Engine:
    """Return a copy of `engine` that selects the same weights from any working directory."""
    if engine.weights and not engine.weights.startswith(HUB_PREFIX):
        path = locate_weights(engine.weights)
        if path != get_bundled_path(engine.weights):
            return replace(engine, weights=str(path.absolute()))
    return engine
