"""The progress event that every package emits, and adapters for the public callbacks."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

# "survey" and "enhance" are public: `enhance_files` passes them to its `progress` callback.
Stage = Literal["survey", "enhance", "score", "cache", "color_pretraining", "training"]
Unit = Literal["files", "frames", "tiles", "fraction", "message"]

WAIT_POLL_SECONDS = 1.0  # A blocked thread repeats its message, and can be cancelled, this often.


class ProgressEvent(NamedTuple):
    """`completed` of `total` units of `stage` are done. `total` is 0 if it is unknown."""

    stage: Stage
    completed: float
    total: int = 1
    unit: Unit = "fraction"
    path: str = ""  # the input file, for the units "frames" and "tiles"
    message: str = ""  # for the unit "message"


ProgressCallback = Callable[[ProgressEvent], None]
# The public `progress` callback: (stage, completed file count, total file count).
BatchProgressCallback = Callable[[str, float, int], None]
# The public `within` callback: (input path, completed count, total count or 0, unit).
FileProgressCallback = Callable[[str, int, int, str], None]
# Receives one line for the user: what a run is waiting for, or an option that has no effect.
MessageCallback = Callable[[str], None]


def ignore_progress(event: ProgressEvent) -> None:
    """Discard `event`. This is the default `ProgressCallback`."""


def log_message(message: str) -> None:
    """Log `message` as a warning. This is the default `MessageCallback`."""
    logging.getLogger("uie_cli").warning(message)


def make_message_callback(on_progress: ProgressCallback) -> MessageCallback:
    """Return a function that sends each message to `on_progress` as an event."""
    return lambda message: on_progress(ProgressEvent("enhance", 0, 0, "message", message=message))


def adapt_public_callbacks(
    on_batch_progress: BatchProgressCallback | None,
    on_file_progress: FileProgressCallback | None,
    on_message: MessageCallback | None = None,
) -> ProgressCallback:
    """Return a `ProgressCallback` that forwards events to the callbacks of `enhance_files`.

    A frame or tile event also advances `on_batch_progress` by a fraction of one file. Each
    distinct message is forwarded once.
    """
    batch_event = ProgressEvent("enhance", 0, 0, "files")
    forwarded_messages: set[str] = set()

    def dispatch_event(event: ProgressEvent) -> None:
        nonlocal batch_event
        if event.unit == "message":
            if event.message not in forwarded_messages:
                forwarded_messages.add(event.message)
                (on_message or log_message)(event.message)
            return
        if event.unit == "files":
            batch_event = event
            if on_batch_progress:
                on_batch_progress(event.stage, event.completed, event.total)
            return
        if on_batch_progress:
            fraction = min(event.completed / event.total, 1) if event.total else 0
            completed = batch_event.completed + fraction
            on_batch_progress(batch_event.stage, completed, batch_event.total)
        if on_file_progress:
            on_file_progress(event.path, int(event.completed), event.total, event.unit)

    return dispatch_event
