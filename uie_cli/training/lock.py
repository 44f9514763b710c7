"""Exclusive access to a run's directory."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from uie_cli.errors import UsageError

LOCK_FILENAME = ".lock"
UNSUPPORTED_LOCK_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK, errno.ENOSYS)


def _try_acquire_lock(path: Path, stack: ExitStack) -> bool:
    """Lock `path` until `stack` closes. Return False if another process holds the lock."""
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        return False
    except NotImplementedError:  # what some versions of filelock raise for ENOSYS
        return True
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRNOS:
            raise
        return True  # Some network file systems have no locks. Train without one.
    return path.exists()  # False if the previous holder deleted it after this process opened it


@contextmanager
def lock_run_directory(run_directory: Path) -> Iterator[None]:
    """Create and lock `run_directory`, or raise UsageError if another process is training in it.

    The operating system releases the lock of a killed process. A new directory is removed again
    if the block writes nothing to it.
    """
    is_new = not run_directory.exists()
    run_directory.mkdir(parents=True, exist_ok=True)
    lock_path = run_directory / LOCK_FILENAME
    with ExitStack() as stack:
        if not _try_acquire_lock(lock_path, stack):
            raise UsageError(
                f"another `uie train` is running in {run_directory}: wait for it to end, "
                "or choose another -o"
            )
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and filelock deletes the file on release.
                lock_path.unlink(missing_ok=True)
                if is_new:
                    run_directory.rmdir()
