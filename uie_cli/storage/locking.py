"""File locks that serialize the writers of an output, across threads, processes and machines."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from uie_cli.errors import MediaError
from uie_cli.progress import WAIT_POLL_SECONDS, MessageCallback

LOCKS_UNSUPPORTED_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK, errno.ENOSYS)
# A video holds its lock while it is encoded, so this counts only time without any write.
LOCK_TIMEOUT_SECONDS = 600


def _get_holder_activity(lock_path: Path) -> set[tuple[str, int, int]]:
    """Return the name, size and mtime of each temporary file that `lock_path` guards."""
    activity = set()
    for path in lock_path.parent.glob(f"{lock_path.stem}*.part"):
        with suppress(FileNotFoundError):
            stat_result = path.stat()
            activity.add((path.name, stat_result.st_size, stat_result.st_mtime_ns))
    return activity


@contextmanager
def _acquire_lock(lock_path: Path, output_path: str, on_wait: MessageCallback) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Slow to import, and an up-to-date rerun needs no lock.

    lock, activity, deadline = FileLock(lock_path), None, 0.0
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=WAIT_POLL_SECONDS)
            break
        on_wait(f"waiting to write {output_path}: another writer holds {lock_path}")
        if time.monotonic() >= deadline:
            previous_activity, activity = activity, _get_holder_activity(lock_path)
            if activity == previous_activity:
                raise MediaError(
                    f"another run holds {lock_path}, and has written nothing for "
                    f"{LOCK_TIMEOUT_SECONDS} s: stop that run, then run this command again"
                )
            deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_manifest(
    manifest_path: Path, output_path: str, on_wait: MessageCallback
) -> Iterator[Path]:
    """Hold the lock of a manifest, and yield the temporary path for its output.

    Args:
        manifest_path: The first two hexadecimal digits of its name select one of 256 lock files.
        output_path: The manifest's output, for messages.
        on_wait: Called periodically while another writer holds the lock. It may raise.

    Raises:
        MediaError: The holder of the lock has written nothing for `LOCK_TIMEOUT_SECONDS`.
    """
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = manifest_path.with_name(f"{manifest_path.name[:2]}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(_acquire_lock(lock_path, output_path, on_wait))
            # The name is fixed, so a rerun replaces the temporary file of a killed run.
            temporary_path = manifest_path.with_suffix(".part")
        except OSError as error:
            if error.errno not in LOCKS_UNSUPPORTED_ERRNOS:
                raise
            # Some network file systems have no locks. Writes are still atomic if concurrent runs
            # use different temporary files.
            temporary_path = manifest_path.with_suffix(f".{os.urandom(4).hex()}.part")
        yield temporary_path
