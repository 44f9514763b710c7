"""Manifests: one JSON file for each output, which records what uie wrote and from what.

A manifest is replaced before its output is, and lists both the new and the previous version of
the output. Whenever a run is killed, the file on disk therefore matches an entry.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from uie_cli.errors import MediaError
from uie_cli.media.file_types import normalize_filename
from uie_cli.progress import MessageCallback, log_message
from uie_cli.storage import schemas
from uie_cli.storage.atomic import copy_mtime, open_atomic
from uie_cli.storage.locking import lock_manifest
from uie_cli.storage.schemas import ManifestEntry, Provenance, ResultMetadata

MANIFEST_DIRECTORY = ".uie"  # in each output directory
PREVIEW_DIRECTORY = os.path.join(MANIFEST_DIRECTORY, "previews")
HASH_CHUNK_BYTES = 2**20


class OutputStatus(NamedTuple):
    """The manifest entry of an existing output file."""

    entry: ManifestEntry
    is_intact: bool  # False if the file was modified after uie wrote it


def hash_values(*values: object) -> str:
    """Return a hash of the `repr` of `values`."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def hash_file(path: str | Path, byte_count: int | None = None) -> str:
    """Return the SHA-256 of the file at `path`, or of its first `byte_count` bytes."""
    with open(path, "rb") as file:
        if byte_count is None:
            return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256()
        while chunk := file.read(min(byte_count, HASH_CHUNK_BYTES)):
            digest.update(chunk)
            byte_count -= len(chunk)
        return digest.hexdigest()


def get_stat_signature(stat_result: os.stat_result) -> str:
    """Return the fields of `stat_result` that change when a file is modified or replaced."""
    size, inode = stat_result.st_size, stat_result.st_ino
    return f"{size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns} {inode}"


def get_signature_size(stat_signature: str) -> int:
    """Return the file size in `stat_signature`, or 0 if it has none."""
    size = stat_signature.partition(" ")[0]
    return int(size) if size.isdecimal() else 0


def get_manifest_filename(output_name: str) -> str:
    """Return the manifest's name for `output_name`, and for names that differ only in case."""
    return hash_values(normalize_filename(output_name)) + ".json"


def _get_manifest_path(output_path: str) -> str:
    directory, name = os.path.split(output_path)
    return os.path.join(directory, MANIFEST_DIRECTORY, get_manifest_filename(name))


def _write_manifest(output_path: str, entries: list[ManifestEntry]) -> None:
    with open_atomic(Path(_get_manifest_path(output_path))) as temporary_path:
        temporary_path.write_bytes(schemas.serialize_manifest(entries))


def read_output_status(output_path: str) -> OutputStatus | None:
    """Return the status of `output_path`, or None if the file or its manifest is missing."""
    try:
        with open(_get_manifest_path(output_path), "rb") as file:
            entries = schemas.parse_manifest(file.read())
        path = os.path.join(os.path.dirname(output_path), entries[0].name)
        stat_result = os.stat(path)
        same_size = [entry for entry in entries if entry.size == stat_result.st_size]
        matches = [entry for entry in same_size if entry.mtime_ns == stat_result.st_mtime_ns]
        if same_size and len(matches) != 1:  # It was copied, touched or edited: compare the bytes.
            output_hash = hash_file(path)
            matches = [entry for entry in same_size if entry.output_hash == output_hash]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if matches:
        return OutputStatus(matches[0], is_intact=True)
    return OutputStatus(entries[0], is_intact=False)


def find_write_conflict(
    output_path: str, status: OutputStatus | None, *, overwrite: bool
) -> str | None:
    """Return an error message if `output_path`, which has `status`, must not be replaced."""
    if os.path.isdir(output_path):
        return f"{output_path} is a directory"
    if overwrite or (status and status.is_intact) or not os.path.lexists(output_path):
        return None
    reason = "was edited after uie wrote it" if status else "was not written by uie"
    return f"kept {output_path}, which {reason}: --overwrite replaces it"


@contextmanager
def commit_output(
    output_path: str,
    provenance: Provenance,
    get_metadata: Callable[[], ResultMetadata] = ResultMetadata,
    *,
    overwrite: bool,
    replaced_input_hash: str = "",
    mtime_source: str | None = None,
    on_wait: MessageCallback = log_message,
) -> Iterator[Path]:
    """Yield a temporary path to write. Unless the block raises, record it and rename it.

    Args:
        output_path: The final path.
        provenance: What the output is computed from.
        get_metadata: Called after the block, because a video's notes are only known then.
        overwrite: Whether to replace a file that uie did not write, or that was modified.
        replaced_input_hash: The hash of another input whose output may be replaced.
        mtime_source: The file whose modification time the output gets.
        on_wait: Called periodically while another writer holds the lock. It may raise.

    Raises:
        MediaError: The existing file must not be replaced, or the lock timed out.
    """
    with (
        lock_manifest(
            Path(_get_manifest_path(output_path)), output_path, on_wait
        ) as temporary_path,
        open_atomic(Path(output_path), temporary_path),
    ):
        yield temporary_path
        if mtime_source:
            copy_mtime(mtime_source, temporary_path)
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        # Check again under the lock: another run may have written the file since planning.
        status = read_output_status(output_path)
        replaceable_hashes = (provenance.input_hash, replaced_input_hash)
        if status and status.entry.provenance.input_hash not in replaceable_hashes:
            raise MediaError(f"another run has just written {output_path}: run again to get both")
        if conflict_message := find_write_conflict(output_path, status, overwrite=overwrite):
            raise MediaError(conflict_message)
        stat_result = temporary_path.stat()
        entry = ManifestEntry(
            name=os.path.basename(output_path),
            size=stat_result.st_size,
            mtime_ns=stat_result.st_mtime_ns,
            output_hash=hash_file(temporary_path),
            provenance=provenance,
            metadata=get_metadata(),
        )
        previous_entries = [status.entry] if status and status.is_intact else []
        _write_manifest(output_path, [entry, *previous_entries])


def refresh_manifest(
    output_path: str, expected: Provenance, updated: Provenance, on_wait: MessageCallback
) -> bool:
    """Replace the provenance of `output_path` by `updated`, if it is intact and has `expected`.

    Return whether the manifest was changed. `on_wait` is as for `commit_output`.
    """
    with lock_manifest(Path(_get_manifest_path(output_path)), output_path, on_wait):
        status = read_output_status(output_path)
        if not status or not status.is_intact or status.entry.provenance != expected:
            return False
        _write_manifest(output_path, [status.entry._replace(provenance=updated)])
        return True
