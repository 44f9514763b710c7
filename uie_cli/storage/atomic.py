"""Atomic file writes: a reader sees the old file or the new one, never a partial one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def open_atomic(path: Path, temporary_path: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` unless the block raises.

    `temporary_path` must be on the same file system. It defaults to a hidden file beside `path`.
    """
    # Truncate the name, which may already have the maximum length.
    temporary_path = temporary_path or path.with_name(f".{path.name[-50:]}.part")
    try:
        yield temporary_path
        if temporary_path.exists():
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes | memoryview) -> None:
    """Write `data` to `path` atomically, with `fsync` so that this holds after a power loss."""
    with open_atomic(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def copy_mtime(source: str | Path, target: Path) -> None:
    """Copy atime and mtime from `source` to `target`, so that both sort alike by date."""
    with suppress(OSError):  # Some network file systems reject `utime`.
        stat_result = os.stat(source)
        os.utime(target, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
