"""Write report.html, the offline page for reviewing a batch and editing single results."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from uie_cli.errors import UsageError
from uie_cli.options import SLIDER_RANGES, Batch, Look, Outputs
from uie_cli.report.command import serialize_command
from uie_cli.storage import schemas
from uie_cli.storage.atomic import write_atomic
from uie_cli.storage.listing import get_natural_sort_key
from uie_cli.storage.manifest import PREVIEW_DIRECTORY

GENERATOR_TAG = b'<meta name="generator" content="uie">'  # identifies a page that uie wrote
GENERATOR_TAG_SEARCH_LENGTH = 400
# Concatenated in this order, into one script element.
SCRIPT_FILENAMES = (
    "common.js",
    "storage.js",
    "edits.js",
    "command.js",
    "preview.js",
    "viewer.js",
    "grid.js",
    "navigation.js",
    "report.js",
)


class ReportItem(NamedTuple):
    """One successfully processed input, as the page lists it."""

    outputs: Sequence[tuple[str, str]]  # (output kind, path)
    preview_path: str  # without a suffix
    notes: list[str]
    is_unchanged: bool
    edit: dict[str, float]
    content_hash: str = ""  # of the input's pixels; empty if unknown


def check_report_path(outputs: Outputs) -> Path:
    """Return the path of the page, or raise `UsageError` if another program's file is there."""
    path = outputs.folder / "report.html"
    is_protected = path.exists() and not outputs.overwrite
    if is_protected and GENERATOR_TAG not in path.read_bytes()[:GENERATOR_TAG_SEARCH_LENGTH]:
        raise UsageError(f"{path} was not written by uie: --overwrite replaces it")
    return path


def _escape_undecodable_bytes(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def _serialize_item(item: ReportItem, output_directory: Path) -> dict[str, Any]:
    relative_paths = {
        kind: Path(os.path.relpath(path, output_directory)).as_posix()
        for kind, path in item.outputs
    }
    document = {
        "key": relative_paths["result"],
        "name": _escape_undecodable_bytes(relative_paths["result"]),
        "contentHash": item.content_hash,
        "previewId": os.path.basename(item.preview_path),
        "links": {kind: quote(os.fsencode(path)) for kind, path in relative_paths.items()},
        "notes": item.notes,
        "isUnchanged": item.is_unchanged,
        "appliedEdit": item.edit,
    }
    with suppress(OSError, ValueError):  # an item without a preview is still listed
        document |= json.loads(Path(f"{item.preview_path}.json").read_bytes())
    return document


def _serialize_items(items: Sequence[ReportItem], output_directory: Path) -> list[dict[str, Any]]:
    """Return `items` in natural order, each with the `id` that keys its edit in the browser."""
    documents = [_serialize_item(item, output_directory) for item in items]
    documents.sort(key=lambda document: get_natural_sort_key(document["name"]))
    used_ids = set()
    for document in documents:
        # The preview's name also depends on the input file, so it can replace an unknown hash.
        item_id = document["contentHash"] or document["previewId"]
        if item_id in used_ids:  # copies of one image are edited separately
            item_id += f" {document['name']}"
        used_ids.add(item_id)
        document["id"] = item_id
    return documents


def _serialize_failures(failures: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    return [
        {"name": _escape_undecodable_bytes(path), "message": _escape_undecodable_bytes(message)}
        for path, message in sorted(failures, key=lambda failure: get_natural_sort_key(failure[0]))
    ]


def _serialize_sliders(look: Look) -> dict[str, dict[str, float]]:
    command_values = look.get_slider_values()
    return {
        name: {
            "min": minimum,
            "max": maximum,
            "neutralValue": neutral_value,
            "commandValue": command_values[name],
        }
        for name, (minimum, maximum, neutral_value) in SLIDER_RANGES.items()
    }


def _read_resource(filename: str) -> str:
    return (files("uie_cli.report") / filename).read_text("utf-8")


def _render_html(data: dict[str, Any]) -> str:
    html = _read_resource("report.html")
    html = html.replace("{{css}}", _read_resource("report.css"))
    html = html.replace("{{js}}", "\n".join(map(_read_resource, SCRIPT_FILENAMES)))
    # The data goes in last, so that a file name is never taken for a placeholder. Escaping "<"
    # prevents a file name from closing the script element.
    return html.replace("{{data}}", json.dumps(data).replace("<", "\\u003c"))


def _delete_unused_previews(output_directory: Path, items: Sequence[ReportItem]) -> None:
    used_ids = {os.path.basename(item.preview_path) for item in items}
    for path in (output_directory / PREVIEW_DIRECTORY).glob("*"):
        if path.name.partition(".")[0] not in used_ids:
            path.unlink(missing_ok=True)


def write_report(
    report_path: Path,
    inputs: Sequence[str | os.PathLike[str]],
    batch: Batch,
    report_items: Sequence[ReportItem],
    failures: Sequence[tuple[str, str]],
) -> None:
    """Write the page to `report_path`, and delete the previews that it does not use.

    `inputs` and `batch` are the arguments of the run. `failures` holds (input path, error message).
    """
    # Imported here because it needs numpy, which planning a run does not.
    from uie_cli.enhance.adjustments import ADJUSTMENT_CONSTANTS

    output_directory = report_path.parent
    data = {
        "items": _serialize_items(report_items, output_directory),
        "failures": _serialize_failures(failures),
        "sliders": _serialize_sliders(batch.look),
        "adjustmentConstants": ADJUSTMENT_CONSTANTS,
        "editsHeader": schemas.EDITS_HEADER.to_dict(),
        "command": serialize_command(inputs, batch),
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    write_atomic(report_path, _render_html(data).encode())
    _delete_unused_previews(output_directory, report_items)
