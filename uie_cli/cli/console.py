"""Terminal output and error handling. Messages go to stderr, and results to stdout."""

import json
import os
import re
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

import typer

from uie_cli.errors import CheckpointError, UieError, UsageError, format_exception_message

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

P = ParamSpec("P")

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

# C0 and C1 controls, bidirectional overrides and isolates, and surrogates.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _format_escape_sequence(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    is_undecodable_byte = 0xDC80 <= code_point <= 0xDCFF  # from the surrogateescape error handler
    if code_point < 0x100 or is_undecodable_byte:
        return f"\\x{code_point & 0xFF:02x}"
    return f"\\u{code_point:04x}"


def escape_control_characters(text: object) -> str:
    """Return `str(text)` with control characters and undecodable bytes as backslash escapes."""
    return _CONTROL_CHARACTER.sub(_format_escape_sequence, str(text))


@cache
def get_console(*, stderr: bool = True) -> "Console":
    """Return the console for stderr, or for stdout. It prints file names without markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_message(text: object, style: str | None = None) -> None:
    """Print `text` as one line on stderr. `style` is a Rich style, such as "red"."""
    get_console().print(escape_control_characters(text), style=style)


def print_json(value: Any) -> None:
    """Print `value` as JSON on stdout. Paths become strings."""
    print(json.dumps(value, indent=2, default=os.fspath))


def create_progress_bar() -> "Progress":
    """Return a transient progress display on stderr, which is disabled unless that is a TTY."""
    from rich.progress import Progress, TimeElapsedColumn

    console = get_console()
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _expand_home_directory(value: Any) -> Any:
    """Expand `~` in a path or in a sequence of paths. Windows shells never expand it."""
    if isinstance(value, tuple | list):
        return type(value)(map(_expand_home_directory, value))
    if isinstance(value, Path):
        return Path(os.path.expanduser(value))
    return value


def handle_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Wrap `command` to report `UieError`, `OSError` and Ctrl-C as one line and an exit status.

    The wrapper also expands `~` in path arguments.
    """

    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        for name, value in kwargs.items():
            kwargs[name] = _expand_home_directory(value)
        try:
            command(*args, **kwargs)
        except UieError as error:
            print_message(f"error: {error}", "red")
            is_usage_error = isinstance(error, UsageError | CheckpointError)
            raise typer.Exit(EXIT_USAGE if is_usage_error else EXIT_FAILURE) from None
        except BrokenPipeError:
            raise  # Typer exits silently, as `uie ... | head` expects
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            print_message(f"error: {prefix}{format_exception_message(error)}", "red")
            raise typer.Exit(EXIT_FAILURE) from None
        except KeyboardInterrupt:
            print_message("Interrupted.", "yellow")
            raise typer.Exit(EXIT_INTERRUPTED) from None

    return run_command
