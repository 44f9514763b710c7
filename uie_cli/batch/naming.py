"""Output paths: where below the output directory each input goes, and under which name."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache

from uie_cli.batch.discovery import InputFile
from uie_cli.batch.jobs import OUTPUT_SUFFIXES, OutputKind
from uie_cli.media.file_types import get_result_suffix, normalize_filename
from uie_cli.options import Outputs

MAX_FILENAME_BYTES = 255
ALWAYS_VALID_STEM_LENGTH = 50  # in characters: within the limit in any encoding, with any suffix


def _remove_common_prefix(directories: Sequence[str]) -> list[str]:
    """Return the absolute `directories` relative to their deepest common ancestor."""
    # A Windows drive or network share becomes a component, so any two paths have an ancestor.
    component_lists = [
        re.sub(r"^(\w):", r"\1", directory).strip(os.sep).split(os.sep) for directory in directories
    ]
    common_length = 0
    for components in zip(*component_lists, strict=False):
        if len(set(components)) > 1:
            break
        common_length += 1
    return [os.sep.join(components[common_length:]) for components in component_lists]


def compute_relative_paths(inputs: Sequence[InputFile]) -> list[str]:
    """Return the path of each of `inputs` relative to the output directory.

    A single directory argument is mirrored in the output directory, and each of several in a
    subdirectory with its name. File arguments go directly into the output directory. If files
    from two directories would then collide, all paths are relative to their common ancestor.
    """
    get_absolute_path: Callable[[str], str] = cache(os.path.abspath)
    roots = {get_absolute_path(file.root) for file in inputs if file.is_from_directory}

    @cache
    def get_relative_directory(directory: str, root: str, is_from_directory: bool) -> str:
        base = get_absolute_path(root)
        if is_from_directory and len(roots) > 1:
            base = os.path.dirname(base)
        return directory[len(base) :].lstrip(os.sep)

    names, source_directories, relative_directories = [], [], []
    source_by_target: dict[tuple[str, str], str] = {}
    has_collision = False
    for file in inputs:
        directory, name = os.path.split(file.path)
        source = get_absolute_path(directory)
        relative = get_relative_directory(source, file.root, file.is_from_directory)
        stem = normalize_filename(name.rpartition(".")[0])
        has_collision |= source_by_target.setdefault((relative, stem), source) != source
        names.append(name)
        source_directories.append(source)
        relative_directories.append(relative)
    if has_collision:
        relative_directories = _remove_common_prefix(source_directories)
    return list(map(os.path.join, relative_directories, names))


def make_output_paths(
    relative_path: str,
    requested_outputs: Sequence[OutputKind],
    outputs: Outputs,
    tag: str,
    result_name: str | None,
) -> dict[OutputKind, str]:
    """Return the path of each of `requested_outputs` for one input.

    Args:
        relative_path: The input's entry in `compute_relative_paths`.
        requested_outputs: The kinds of output.
        outputs: The output directory and the format options.
        tag: Appended to the stem, which is shortened if the name would be too long.
        result_name: The file name passed to `-o`, if any.
    """
    directory, name = os.path.split(os.path.join(outputs.folder, relative_path))
    stem, suffix = os.path.splitext(name)
    suffixes = OUTPUT_SUFFIXES | {"result": get_result_suffix(suffix, outputs)}
    if result_name:
        stem, suffixes["result"] = os.path.splitext(result_name)
        directory = os.fspath(outputs.folder)
    paths: dict[OutputKind, str] = {}
    for kind in requested_outputs:
        short_stem, ending = stem, tag + suffixes[kind]
        while (
            len(short_stem) > ALWAYS_VALID_STEM_LENGTH
            and len(os.fsencode(short_stem + ending)) > MAX_FILENAME_BYTES
        ):
            short_stem = short_stem[:-1]
        paths[kind] = os.path.join(directory, short_stem + ending)
    return paths
