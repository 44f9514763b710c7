"""Read the file of `--edits`: the per-image slider values that the review page saves."""

from pathlib import Path
from typing import NamedTuple

from uie_cli.errors import CheckpointError, UsageError
from uie_cli.options import Look
from uie_cli.storage import schemas
from uie_cli.storage.versioned_json import read_versioned_json


class EditEntry(NamedTuple):
    """One edit in the file."""

    edit: schemas.Edit
    content_hash: str  # of the input that it was made for; "" if it applies to any input


def _parse_edit(value: object) -> schemas.Edit:
    if not isinstance(value, dict) or not value.keys() <= set(schemas.EDIT_KEYS):
        raise UsageError(f"its settings must be among {', '.join(schemas.EDIT_KEYS)}")
    if not all(type(number) in (int, float) for number in value.values()):
        raise UsageError("its settings must be numbers")
    Look().with_edit(value)  # Validates the range of each slider.
    return {name: float(value[name]) for name in sorted(value)}


def load_edits(path: Path) -> dict[str, EditEntry]:
    """Return the edits in the file at `path`, by result path relative to the output directory."""
    document = read_versioned_json(
        path, schemas.EDITS_HEADER, "an edits file: save one from report.html"
    )
    images = document.get(schemas.EDITS_IMAGES_KEY)
    if not isinstance(images, dict):
        raise CheckpointError(f'{path}: damaged: it has no "photos" object')
    content_hashes = document.get(schemas.EDITS_CONTENTS_KEY, {})
    if not isinstance(content_hashes, dict) or not all(
        isinstance(value, str) for value in content_hashes.values()
    ):
        raise CheckpointError(
            f'{path}: damaged: "{schemas.EDITS_CONTENTS_KEY}" must map each path to a string'
        )
    edits = {}
    for key, value in images.items():
        try:
            edits[key] = EditEntry(_parse_edit(value), content_hashes.get(key, ""))
        except UsageError as error:
            raise CheckpointError(f"{path}: {key}: {error}") from error
    return edits
