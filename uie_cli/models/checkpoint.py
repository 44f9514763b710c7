"""Reading and writing models as safetensors files. docs/stored-files.md describes the format."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from uie_cli.errors import CheckpointError, format_exception_message
from uie_cli.models.config import CheckpointMetadata
from uie_cli.models.cost import count_model_cost
from uie_cli.models.model import EnhancementModel
from uie_cli.models.weights import read_checkpoint_metadata
from uie_cli.storage.atomic import write_atomic
from uie_cli.storage.checkpoint_schema import (
    FORMAT_1_UNUSED_PREFIX,
    METADATA_KEY,
    CheckpointHeader,
    get_stored_tensor_name,
    serialize_header,
)

Tensors = dict[str, Tensor]


def _compute_digest(tensors: Tensors) -> str:
    """Return the SHA-256 of `tensors`. safetensors detects truncation, but not a flipped byte."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_tensors(
    path: Path, kind: str, model: EnhancementModel, tensors: Tensors, **extra_header: Any
) -> None:
    """Atomically write `tensors` with a header that describes `model`.

    Args:
        path: The file to write.
        kind: "checkpoint" or "training state".
        model: Supplies the configuration, the default levels and the provenance.
        tensors: The model's state dict, and any further tensors.
        extra_header: Further header entries, by their stored keys.
    """
    stored = {
        get_stored_tensor_name(name): tensor.detach()
        .cpu()
        .clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    header = CheckpointHeader(
        config_fields=asdict(model.config),
        digest=_compute_digest(stored),
        levels=model.default_levels,
        gate_enabled=model.gate_enabled,
        provenance=model.provenance,
        cost=count_model_cost(model.config) if kind == "checkpoint" else None,
    )
    document = serialize_header(kind, header) | extra_header
    write_atomic(path, save(stored, {METADATA_KEY: json.dumps(document, sort_keys=True)}))


def read_tensors(path: Path, kind: str) -> tuple[EnhancementModel, Tensors, CheckpointMetadata]:
    """Return the model in a file of `kind`, the remaining tensors, and the header."""
    metadata = read_checkpoint_metadata(path, kind)
    tensors = load_file(path)
    if _compute_digest(tensors) != metadata.digest:
        raise CheckpointError(f"{path}: damaged: the checksum of its tensors is wrong")
    try:
        model = EnhancementModel(metadata.config)
        model.default_levels, model.gate_enabled = metadata.levels, metadata.gate_enabled
        model.provenance = dict(metadata.provenance)
        # `load_state_dict` takes time proportional to modules times tensors, and WE-Net has many.
        for name, destination in model.state_dict().items():
            source = tensors.pop(get_stored_tensor_name(name))
            if source.shape != destination.shape:
                raise ValueError(f"{name} is {tuple(source.shape)}, not {tuple(destination.shape)}")
            destination.copy_(source)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = f"its weights do not fit its architecture ({format_exception_message(error)})"
        raise CheckpointError(f"{path}: {reason}") from error
    # Cloned, because a memory-mapped file cannot be replaced on Windows.
    remaining = {
        name: tensor.clone()
        for name, tensor in tensors.items()
        if not name.startswith(FORMAT_1_UNUSED_PREFIX)
    }
    return model.eval(), remaining, metadata


def save_checkpoint(path: Path, model: EnhancementModel) -> None:
    """Write `model`. Weight matrices are stored in float16, which changes no score."""
    tensors = {
        name: tensor.half() if tensor.dim() > 1 and tensor.is_floating_point() else tensor
        for name, tensor in model.state_dict().items()
    }
    write_tensors(path, "checkpoint", model, tensors)


def load_checkpoint(path: Path) -> EnhancementModel:
    """Return the model in the checkpoint at `path`, on the CPU and in evaluation mode."""
    return read_tensors(path, "checkpoint")[0]
