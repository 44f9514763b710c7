"""The stored keys of a checkpoint's header, and the stored names of its tensors.

Each is a string literal here, so renaming a Python attribute cannot change a file.
docs/stored-files.md describes the formats.
"""

from typing import Any, NamedTuple

METADATA_KEY = "uie"  # the one key of the safetensors metadata; its value is the header as JSON
CHECKPOINT_FORMAT_VERSION = 3

# ModelConfig's fields, by their stored keys. An older format lacks keys whose fields have defaults.
CONFIG_FIELDS = {
    "model": "model",
    "width": "width",
    "size": "size",
    "colour_stage": "has_color_predictor",
    "ablation": "ablation",
    "decides": "has_gate",
    "detail": "is_denoiser",
    "depth": "depth",
    "scene": "has_scene_classifier",
}
# Stored prefixes of tensor names, by their prefixes in the model's state dict. The first match
# applies. The rest of a name is stored as it is: frozen fixtures guard those attribute names.
TENSOR_PREFIXES = {
    "color_predictor.std": "colour.spread",
    "color_predictor.mlp.": "colour.mixer.",
    "color_predictor.": "colour.",
    "gate_head.": "need.",
    "scene_classifier.": "scene.",
}
# Format 1 had a gate inside the color predictor, which nothing uses any more.
FORMAT_1_UNUSED_PREFIX = "colour.gate."


class CheckpointHeader(NamedTuple):
    """The values that checkpoints and training state files both store."""

    config_fields: dict[str, Any]  # keyword arguments for ModelConfig
    digest: str
    levels: float
    gate_enabled: bool
    provenance: dict[str, Any]
    cost: tuple[int, int] | None  # (parameter count, multiply-add count)


def get_stored_tensor_name(name: str) -> str:
    """Return the name under which the state dict entry `name` is stored."""
    for prefix, stored_prefix in TENSOR_PREFIXES.items():
        if name.startswith(prefix):
            return stored_prefix + name.removeprefix(prefix)
    return name


def serialize_header(kind: str, header: CheckpointHeader) -> dict[str, Any]:
    """Return the JSON document for `header`. `kind` is "checkpoint" or "training state"."""
    document = {
        "kind": kind,
        "format": CHECKPOINT_FORMAT_VERSION,
        "architecture": {key: header.config_fields[name] for key, name in CONFIG_FIELDS.items()},
        "levels": header.levels,
        "gated": header.gate_enabled,
        "training": header.provenance,
        "digest": header.digest,
    }
    if header.cost:
        document["cost"] = {"parameters": header.cost[0], "multiply_adds": header.cost[1]}
    return document


def parse_header(document: dict[str, Any]) -> CheckpointHeader:
    """Parse any format version, or raise KeyError, TypeError, ValueError or AttributeError."""
    cost = document.get("cost")
    return CheckpointHeader(
        config_fields={
            CONFIG_FIELDS[key]: value for key, value in document["architecture"].items()
        },
        digest=document["digest"],
        levels=float(document["levels"]),
        gate_enabled=bool(document["gated"]),
        provenance=dict(document["training"]),
        cost=(cost["parameters"], cost["multiply_adds"]) if cost else None,
    )
