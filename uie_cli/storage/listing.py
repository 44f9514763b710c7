"""Recursive listing of the images and videos in a directory."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from uie_cli.errors import format_exception_message
from uie_cli.media.file_types import MEDIA_SUFFIXES, get_suffix, is_video
from uie_cli.storage.manifest import MANIFEST_DIRECTORY

# Directories in which operating systems and NAS devices keep deleted files and thumbnails.
IGNORED_DIRECTORIES = {"$RECYCLE.BIN", "System Volume Information", "@eaDir", "__MACOSX"}

ErrorCallback = Callable[[str, str], None]  # (path, error message)


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key for `name` that orders "frame9" before "frame10"."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def is_media_filename(name: str) -> bool:
    """Return whether `name` has the suffix of an image or a video, and is not hidden."""
    return not name.startswith(".") and get_suffix(name) in MEDIA_SUFFIXES


def walk_media_files(
    root: str, on_error: ErrorCallback, ignored_extension_counts: Counter[str]
) -> Iterator[str]:
    """Yield the path of each image and video below a directory.

    Each directory is visited once. Symbolic links are followed last, so that a directory is
    listed under its real path if it has one below `root`.

    Args:
        root: The directory.
        on_error: Called for each directory that cannot be listed.
        ignored_extension_counts: Incremented for each other file, except in output directories.
    """
    visited, directories, symlinks = set(), [root], list[str]()
    while directories or symlinks:
        directory = directories.pop() if directories else symlinks.pop()
        try:
            real_path = os.path.realpath(directory)
            if real_path in visited:
                continue
            visited.add(real_path)
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            on_error(directory, format_exception_message(error))
            continue
        subdirectories: list[str] = []
        is_output_directory = any(entry.name == MANIFEST_DIRECTORY for entry in entries)
        for entry in entries:
            if entry.name.startswith("."):
                continue
            # `DirEntry.is_dir` raises for a symbolic link loop, and `os.path.isdir` does not.
            is_directory = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if is_directory:
                if entry.name not in IGNORED_DIRECTORIES:
                    (symlinks if entry.is_symlink() else subdirectories).append(entry.path)
            elif is_media_filename(entry.name):
                yield entry.path
            elif not is_output_directory:
                ignored_extension_counts[get_suffix(entry.name)] += 1
        directories += reversed(subdirectories)


def list_images(directory: Path, on_error: ErrorCallback) -> list[Path]:
    """Return the images below `directory`. `on_error` is called for unreadable directories."""
    paths = walk_media_files(str(directory), on_error, Counter())
    return [Path(path) for path in paths if not is_video(path)]
