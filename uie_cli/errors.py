"""Errors that a user can cause. The command line shows each as one line, with no traceback."""


class UieError(Exception):
    """Base class. The message gives the cause and, where there is one, the remedy."""


class UsageError(UieError):
    """Options that are invalid or that contradict each other."""


class MediaError(UieError):
    """An image or a video that cannot be read or written."""


class CheckpointError(UieError):
    """A checkpoint, training state, saved correction or edits file that cannot be used."""


def format_missing_extra_message(feature: str, extra: str) -> str:
    """Return the message for a `feature` whose optional dependency group `extra` is missing."""
    return f'{feature} needs the {extra} extra: in the uie directory, run pip install ".[{extra}]"'


def format_exception_message(error: BaseException) -> str:
    """Return the first line of the message of `error`, without an `OSError`'s file name."""
    # FFmpeg's errors also have `strerror`, although not all of them are `OSError`s.
    message = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return str(message).splitlines()[0]
