"""Expand command-line arguments (files, directories and glob patterns) into input files."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from uie_cli.media.file_types import get_suffix
from uie_cli.storage.listing import ErrorCallback, is_media_filename, walk_media_files

InputPaths = Sequence[str | os.PathLike[str]]


class InputFile(NamedTuple):
    """A discovered file. Paths are strings: 100,000 `Path` objects take seconds to create."""

    path: str
    root: str  # the directory that its output path is relative to
    is_from_directory: bool  # matched by a directory or a pattern, not named by an argument


def _find_pattern_root(pattern: str) -> str:
    """Return the longest prefix of `pattern` that is an existing directory."""
    directory = os.path.dirname(pattern)
    while directory and not os.path.isdir(directory):
        directory = os.path.dirname(directory)
    return directory or "."


def _expand_pattern(pattern: str) -> list[str]:
    """Return the matches of `pattern`. Brackets are first tried literally: `Red Sea [2026]/*`."""
    matches = glob.glob(pattern.replace("[", "[[]"), recursive=True)
    return sorted(matches or glob.glob(pattern, recursive=True))


def discover_inputs(
    inputs: InputPaths, on_error: ErrorCallback, ignored_extension_counts: Counter[str]
) -> list[InputFile]:
    """Return each file that the arguments select, once.

    Args:
        inputs: Files, directories and glob patterns. An existing path is never a pattern.
        on_error: Called for an argument with no match, and for an unreadable directory.
        ignored_extension_counts: Incremented for each match that is neither image nor video.
    """
    files: dict[str, InputFile] = {}

    def add_file(path: str, root: str, *, is_from_directory: bool) -> None:
        files.setdefault(os.path.abspath(path), InputFile(path, root, is_from_directory))

    for argument in (os.path.expanduser(path) for path in inputs):
        is_literal = os.path.lexists(argument)
        matches = [argument] if is_literal else _expand_pattern(argument)
        if not matches:
            on_error(argument, "no such file or directory")
        pattern_root = _find_pattern_root(argument)
        for match in matches:
            if os.path.isdir(match):
                for path in walk_media_files(match, on_error, ignored_extension_counts):
                    add_file(path, match if is_literal else pattern_root, is_from_directory=True)
            elif is_literal:
                add_file(match, os.path.dirname(match) or ".", is_from_directory=False)
            elif is_media_filename(os.path.basename(match)):
                add_file(match, pattern_root, is_from_directory=True)
            else:
                ignored_extension_counts[get_suffix(match)] += 1
    return list(files.values())
