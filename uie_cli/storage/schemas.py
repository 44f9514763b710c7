"""The keys, format versions and migrations of the JSON that uie stores or prints.

Each key is a string literal or a `TypedDict` key here, so renaming a Python attribute cannot
change a file. docs/stored-files.md describes the formats.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict


class FileHeader(NamedTuple):
    """The two keys that identify a JSON file that the user keeps."""

    kind: str
    format_version: int

    def to_dict(self) -> dict[str, object]:
        return {"kind": self.kind, "format": self.format_version}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "FileHeader":
        """Read the header of `document` without validating it. A missing value is None."""
        kind: Any = document.get("kind")
        format_version: Any = document.get("format")
        return cls(kind, format_version)


CORRECTION_HEADER = FileHeader("uie correction", 1)
CORRECTION_MATRIX_KEY = "matrix"  # 3 rows of 4 numbers

EDITS_HEADER = FileHeader("uie edits", 2)
EDITS_IMAGES_KEY = "photos"  # maps the relative path of a result to an `Edit`
EDITS_CONTENTS_KEY = "contents"  # since format 2: maps the same paths to content hashes
EDIT_KEYS = ("strength", "exposure", "warmth", "tint", "contrast", "saturation")
Edit = dict[str, float]  # a subset of EDIT_KEYS; the command line supplies the others

MANIFEST_FORMAT_VERSION = 2
_ENTRY_KEYS = {"name", "size", "modified", "digest", "origin", "remarks"}
_PROVENANCE_KEYS = {"stamp", "source", "settings", "neighbours", "matrix", "scene"}
_METADATA_KEYS = {"notes", "left_alone", "edit"}


class Provenance(NamedTuple):
    """The input and the settings that an output was computed from."""

    stat_signature: str  # of the input: cheap to compare, and changes whenever the input may have
    input_hash: str  # of the input file's bytes
    settings_hash: str  # of the code, the checkpoints and the options
    group_hash: str = ""  # for `smooth` and `lock`: of all inputs in the directory
    matrix_hash: str = ""  # of the matrix that the group assigned to this input
    content_hash: str = ""  # of the input's pixels, which a metadata edit does not change


@dataclass(frozen=True)
class ResultMetadata:
    """The properties of a result that a rerun reports even when it skips the result."""

    notes: list[str] = field(default_factory=list)
    is_unchanged: bool = False
    edit: Edit = field(default_factory=dict)


class ManifestEntry(NamedTuple):
    """One version of an output file."""

    name: str
    size: int
    mtime_ns: int
    output_hash: str
    provenance: Provenance
    metadata: ResultMetadata


def _serialize_entry(entry: ManifestEntry) -> dict[str, object]:
    provenance, metadata = entry.provenance, entry.metadata
    return {
        "name": entry.name,
        "size": entry.size,
        "modified": entry.mtime_ns,
        "digest": entry.output_hash,
        "origin": {
            "stamp": provenance.stat_signature,
            "source": provenance.input_hash,
            "settings": provenance.settings_hash,
            "neighbours": provenance.group_hash,
            "matrix": provenance.matrix_hash,
            "scene": provenance.content_hash,
        },
        "remarks": {
            "notes": metadata.notes,
            "left_alone": metadata.is_unchanged,
            "edit": metadata.edit,
        },
    }


def _require_object(value: object, allowed_keys: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict) or not value.keys() <= allowed_keys:
        raise ValueError(f"expected an object with keys among {sorted(allowed_keys)}")
    return value


def _parse_entry(value: object) -> ManifestEntry:
    entry = _require_object(value, _ENTRY_KEYS)
    provenance = _require_object(entry["origin"], _PROVENANCE_KEYS)
    # Format 1 has neither "remarks" nor "scene".
    metadata = _require_object(entry.get("remarks", {}), _METADATA_KEYS)
    return ManifestEntry(
        name=entry["name"],
        size=entry["size"],
        mtime_ns=entry["modified"],
        output_hash=entry["digest"],
        provenance=Provenance(
            stat_signature=provenance["stamp"],
            input_hash=provenance["source"],
            settings_hash=provenance["settings"],
            group_hash=provenance.get("neighbours", ""),
            matrix_hash=provenance.get("matrix", ""),
            content_hash=provenance.get("scene", ""),
        ),
        metadata=ResultMetadata(
            notes=metadata.get("notes", []),
            is_unchanged=metadata.get("left_alone", False),
            edit=metadata.get("edit", {}),
        ),
    )


def serialize_manifest(entries: Sequence[ManifestEntry]) -> bytes:
    """Return the contents of the manifest file for `entries`, which are ordered newest first."""
    outputs = [_serialize_entry(entry) for entry in entries]
    return json.dumps({"format": MANIFEST_FORMAT_VERSION, "outputs": outputs}).encode()


def parse_manifest(data: bytes) -> list[ManifestEntry]:
    """Parse any format version, or raise `ValueError`, `LookupError` or `TypeError`."""
    return [_parse_entry(entry) for entry in json.loads(data)["outputs"]]


def serialize_correction(matrix: Sequence[Sequence[float]]) -> bytes:
    """Return the contents of a saved correction, with one row of `matrix` (3, 4) per line."""
    rows = ",\n    ".join(json.dumps(row) for row in matrix)
    members = [
        f'"{key}": {json.dumps(value)}' for key, value in CORRECTION_HEADER.to_dict().items()
    ]
    members.append(f'"{CORRECTION_MATRIX_KEY}": [\n    {rows}\n  ]')
    return ("{\n  " + ",\n  ".join(members) + "\n}\n").encode()


class FileJson(TypedDict):
    """One input in `uie enhance --json`."""

    input: str
    status: str
    outputs: dict[str, str]
    cause: str | None
    renamed: bool
    notes: list[str]
    left_alone: bool
    edit: Edit


class BatchJson(TypedDict):
    """The output of `uie enhance --json` and `uie lightfield --json`."""

    device: str | None
    files: list[FileJson]
    passed_over: dict[str, int]


class ImageScoresJson(TypedDict):
    """One image in `uie evaluate --json`."""

    file: Path
    reference: Path | None
    scores: dict[str, float]
    cause: str | None


class MethodScoresJson(TypedDict):
    """One directory of results in `uie evaluate --json`."""

    name: str
    mean: dict[str, float]
    difference: dict[str, tuple[float, float, float]]


class EvaluationJson(TypedDict):
    """The output of `uie evaluate --json`."""

    size: int | str
    mean: dict[str, float]
    files: list[ImageScoresJson]
    methods: list[MethodScoresJson]
