"""Read a JSON file that has a `kind` and a `format` key: a saved correction or an edits file."""

import json
from pathlib import Path
from typing import Any

from uie_cli.errors import CheckpointError, format_exception_message
from uie_cli.storage import schemas

MAX_FILE_BYTES = 64 * 2**20


def read_versioned_json(
    path: Path, expected: schemas.FileHeader, description: str
) -> dict[str, Any]:
    """Return the JSON object in the file at `path`, or raise `CheckpointError`.

    Args:
        path: The file, in UTF-8 or UTF-16.
        expected: The kind that the file must have, and the newest supported format version.
        description: Completes "not ..." in error messages.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise CheckpointError(
                f"{path}: over {MAX_FILE_BYTES // 2**20} MB, so not {description}"
            )
        document = json.loads(data)
    except OSError as error:
        raise CheckpointError(f"{path}: {format_exception_message(error)}") from error
    except (ValueError, RecursionError) as error:
        raise CheckpointError(
            f"{path}: cut short or damaged ({format_exception_message(error)}), "
            f"or not {description}"
        ) from error
    if not isinstance(document, dict):
        raise CheckpointError(f"{path}: not {description}")
    header = schemas.FileHeader.from_dict(document)
    if header.kind != expected.kind:
        raise CheckpointError(f'{path}: "kind" is {header.kind!r}, so it is not {description}')
    if not isinstance(header.format_version, int | float):
        raise CheckpointError(
            f'{path}: damaged: "format" must be a number, not {header.format_version!r}'
        )
    if header.format_version not in range(1, expected.format_version + 1):
        raise CheckpointError(
            f"{path}: format {header.format_version!r} is not supported "
            f"(the newest known is {expected.format_version}): update uie"
        )
    return document
