"""A wait for a lock or for memory is reported, and ends at Ctrl-C."""

import signal

import pytest
from helpers.batch import INPUT_PATH, MANIFEST_PATH, RESULT_PATH, lock_result, posix_only
from helpers.images import save_image

import uie_cli
from uie_cli.concurrency import MemoryLimiter
from uie_cli.storage import locking
from uie_cli.storage.manifest import commit_output
from uie_cli.storage.schemas import Provenance


@pytest.fixture(autouse=True)
def _shorten_poll_interval(monkeypatch):
    monkeypatch.setattr(locking, "WAIT_POLL_SECONDS", 0.01)


@pytest.mark.slow
def test_lock_wait_is_reported_and_ends_when_lock_is_released():
    messages = []
    with lock_result() as lock:

        def release_lock(message):
            messages.append(message)
            lock.release()

        result = uie_cli.enhance_files([save_image(INPUT_PATH)], on_message=release_lock)
    assert [outcome.status for outcome in result.outcomes] == ["done"]
    (message,) = messages
    assert message.startswith(f"waiting to write {RESULT_PATH}")


@pytest.mark.slow
def test_lock_wait_times_out_if_holder_is_idle(run_uie, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0)
    with lock_result():
        stderr = run_uie("enhance", save_image(INPUT_PATH), status=1).stderr
    assert stderr.count("waiting to write") == 1
    assert "has written nothing" in stderr
    assert not RESULT_PATH.exists()


def test_lock_wait_continues_while_holder_writes(monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0)
    with lock_result() as lock, MANIFEST_PATH.with_suffix(".part").open("wb", buffering=0) as file:

        def write_then_release(message):
            file.write(b"x")
            if file.tell() == 5:
                file.close()
                lock.release()

        provenance = Provenance("", "", "")
        with commit_output(
            str(RESULT_PATH), provenance, overwrite=False, on_wait=write_then_release
        ) as path:
            path.write_text("result")
    assert RESULT_PATH.read_text() == "result"


@posix_only
@pytest.mark.slow
def test_lock_wait_ends_at_interrupt(run_uie, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 20)
    monkeypatch.setattr(
        "uie_cli.cli.batch_summary._print_warning", lambda _: signal.raise_signal(signal.SIGINT)
    )
    activity_checks = []
    monkeypatch.setattr(
        locking, "_get_holder_activity", lambda _: activity_checks.append(1) or set()
    )
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with lock_result():
            run_uie("enhance", save_image(INPUT_PATH), status=130)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert len(activity_checks) <= 1  # The second check would be the timeout.


def test_memory_wait_is_reported_and_can_be_cancelled(monkeypatch):
    monkeypatch.setattr("uie_cli.concurrency.get_available_memory", lambda: 100 * 10**6)
    limiter = MemoryLimiter()

    def cancel_wait(message):
        raise InterruptedError(message)

    with limiter.reserve_memory(cancel_wait, 0) as acquire_first:
        acquire_first(80 * 10**6)
        with (
            pytest.raises(InterruptedError, match="waiting for memory: 100 MB"),
            limiter.reserve_memory(cancel_wait, 0) as acquire_second,
        ):
            acquire_second(80 * 10**6)
    with limiter.reserve_memory(cancel_wait, 0) as acquire_oversized:
        acquire_oversized(200 * 10**6)  # It does not wait, because nothing else is reserved.
