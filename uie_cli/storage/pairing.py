"""Match the images of two directories by file stem."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from uie_cli.media.file_types import RAW_SUFFIXES, get_suffix, normalize_filename
from uie_cli.storage.listing import ErrorCallback, list_images


class PairingResult(NamedTuple):
    """The matched images, and each unmatched path with its error message."""

    pairs: list[tuple[Path, Path]]
    problems: list[tuple[Path, str]]


def _list_images_excluding(
    directory: Path, other_directory: Path, on_error: ErrorCallback
) -> list[Path]:
    """List the images below `directory`, except those in `other_directory` if it is nested."""
    paths, excluded = list_images(directory, on_error), other_directory.resolve()
    if directory.resolve() not in excluded.parents:
        return paths
    return [path for path in paths if excluded not in path.resolve().parents]


def _group_paths(paths: Sequence[Path], get_key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[normalize_filename(get_key(path))].append(path)
    return groups


def _split_by_subdirectory(
    first: Path, first_paths: list[Path], second: Path, second_paths: list[Path]
) -> list[tuple[list[Path], list[Path]]]:
    """Split the images that have one stem by subdirectory, unless the stem is unambiguous."""
    if len({path.parent for path in first_paths}) == len(second_paths) == 1:
        return [(first_paths, second_paths)]
    first_groups = _group_paths(first_paths, lambda path: str(path.parent.relative_to(first)))
    second_groups = _group_paths(second_paths, lambda path: str(path.parent.relative_to(second)))
    return [
        (first_groups.get(key, []), second_groups.get(key, []))
        for key in first_groups | second_groups
    ]


def _is_single_capture(paths: Sequence[Path]) -> bool:
    """Return whether `paths` is one image, or a RAW file and its developed version."""
    raw_count = sum(get_suffix(path) in RAW_SUFFIXES for path in paths)
    return len(paths) == 1 or (len(paths) == 2 and raw_count == 1)


def match_by_stem(first: Path, second: Path) -> PairingResult:
    """Pair the images below the directories `first` and `second`, ignoring case and suffix.

    Images with the same stem are distinguished by their subdirectory.
    """
    pairs: list[tuple[Path, Path]] = []
    problems: list[tuple[Path, str]] = []

    def record_problem(path: str, message: str) -> None:
        problems.append((Path(path), message))

    first_images = _list_images_excluding(first, second, record_problem)
    second_images = _list_images_excluding(second, first, record_problem)
    first_by_stem = _group_paths(first_images, lambda path: path.stem)
    second_by_stem = _group_paths(second_images, lambda path: path.stem)
    for stem in sorted(first_by_stem | second_by_stem):
        first_paths, second_paths = first_by_stem.get(stem, []), second_by_stem.get(stem, [])
        for sources, targets in _split_by_subdirectory(first, first_paths, second, second_paths):
            if len(targets) == 1 and _is_single_capture(sources):
                pairs += [(source, targets[0]) for source in sources]
                continue
            if first_paths and second_paths:
                message = "ambiguous: several images have this name, so it has no unique match"
            else:
                message = f"no image of this name in {second if sources else first}"
            problems += [(path, message) for path in sources + targets]
    return PairingResult(pairs, problems)
