import errno
import subprocess
import sys

import pytest
from helpers.training import RUN_DIRECTORY, TINY_ARGUMENTS, TRAIN_COMMAND

from uie_cli.errors import UsageError
from uie_cli.training import lock
from uie_cli.training.lock import lock_run_directory

HOLD_LOCK_SCRIPT = """
import pathlib, sys
from uie_cli.training.lock import lock_run_directory
with lock_run_directory(pathlib.Path("run")):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("flags", [(), ("--resume",), ("--overwrite",)])
def test_train_rejects_locked_directory(run_uie, pairs, flags):
    with lock_run_directory(RUN_DIRECTORY):
        result = run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 1, *flags, status=2)
        assert [path.name for path in RUN_DIRECTORY.iterdir()] == [".lock"]
    assert "another `uie train` is running in run" in result.stderr


@pytest.mark.slow
def test_lock_is_released_when_its_process_is_killed():
    command = [sys.executable, "-c", HOLD_LOCK_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"locked"
        with pytest.raises(UsageError, match="is running"), lock_run_directory(RUN_DIRECTORY):
            pass
        process.kill()
    with lock_run_directory(RUN_DIRECTORY):
        pass
    assert not list(RUN_DIRECTORY.iterdir())


def test_lock_is_skipped_on_file_system_without_locks(monkeypatch):
    def raise_unsupported(path, timeout):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(lock, "FileLock", raise_unsupported)
    with lock_run_directory(RUN_DIRECTORY):
        assert RUN_DIRECTORY.is_dir()
