"""Assign each input output paths that no other input has, in this run or in an earlier one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from uie_cli.batch.identity import InputIdentity
from uie_cli.batch.jobs import OutputKind
from uie_cli.batch.naming import make_output_paths
from uie_cli.media.file_types import normalize_filename
from uie_cli.options import Outputs
from uie_cli.storage.manifest import OutputStatus, read_output_status
from uie_cli.storage.schemas import ManifestEntry

TAGGED_NAME_PATTERN = re.compile(r"(?P<stem>.*)(?P<tag>-[0-9a-f]{8}(-\d+)?)\..+", re.DOTALL)


class DirectoryCache:
    """Cached directory listings. One listing is much faster than one `stat` for each file."""

    def __init__(self) -> None:
        self._listings: dict[str, set[str]] = {}
        self._tags: dict[str, dict[str, set[str]]] = {}

    def list_names(self, directory: str) -> set[str]:
        """Return the normalized names in `directory`, or none if it cannot be read."""
        if directory not in self._listings:
            try:
                names = os.listdir(directory or ".")
            except OSError:
                names = []
            self._listings[directory] = set(map(normalize_filename, names))
        return self._listings[directory]

    def list_tags(self, path: str) -> set[str]:
        """Return the hash suffixes that the stem of `path` has among the files beside it."""
        directory, name = os.path.split(path)
        if directory not in self._tags:
            tags_by_stem = self._tags[directory] = defaultdict(set)
            for match in filter(
                None, map(TAGGED_NAME_PATTERN.fullmatch, self.list_names(directory))
            ):
                tags_by_stem[match["stem"]].add(match["tag"])
        return self._tags[directory].get(normalize_filename(os.path.splitext(name)[0]), set())

    def contains_path(self, path: str) -> bool:
        """Return whether `path` exists, ignoring case and Unicode normalization."""
        directory, name = os.path.split(path)
        return normalize_filename(name) in self.list_names(directory)


class Allocation(NamedTuple):
    """The output paths of one input."""

    paths: dict[OutputKind, str]
    statuses: dict[OutputKind, OutputStatus | None]  # only for the paths that exist
    is_renamed: bool
    foreign_paths: list[str]  # outputs of another input; possible only if `-o` names the result

    def get_result_entry(self) -> ManifestEntry | None:
        """Return the manifest entry of the existing result, unless it is another input's."""
        status = self.statuses.get("result")
        if status is None or self.paths["result"] in self.foreign_paths:
            return None
        return status.entry


def _is_output_of(identity: InputIdentity, path: str, status: OutputStatus) -> bool:
    has_same_case = status.entry.name == os.path.basename(path)
    return has_same_case and identity.is_source_of(status.entry.provenance)


class OutputAllocator:
    """Allocates the paths for one run. `result_name` is the file name passed to `-o`, if any."""

    def __init__(
        self, outputs: Outputs, result_name: str | None, directories: DirectoryCache
    ) -> None:
        self._outputs = outputs
        self._result_name = result_name
        self._directories = directories
        self._allocated_paths: set[str] = set()  # normalized

    def allocate_paths(
        self, identity: InputIdentity, relative_path: str, kinds: Sequence[OutputKind]
    ) -> Allocation:
        """Return the paths of the outputs `kinds` for the input `identity`.

        They derive from `relative_path`, with a hash suffix if another input has that name.
        """
        for tag, must_exist in self._iter_tags(identity, relative_path):
            paths = make_output_paths(relative_path, kinds, self._outputs, tag, self._result_name)
            normalized_paths = [normalize_filename(path) for path in paths.values()]
            if not self._allocated_paths.isdisjoint(normalized_paths):
                continue
            statuses = {
                kind: read_output_status(path)
                for kind, path in paths.items()
                if self._directories.contains_path(path)
            }
            foreign_paths = [
                paths[kind]
                for kind, status in statuses.items()
                if status and not _is_output_of(identity, paths[kind], status)
            ]
            if must_exist and not any(statuses.values()):
                continue
            if self._result_name or not foreign_paths:
                break
        self._allocated_paths.update(normalized_paths)
        return Allocation(paths, statuses, bool(tag), foreign_paths)

    def _iter_tags(self, identity: InputIdentity, relative_path: str) -> Iterator[tuple[str, bool]]:
        """Yield each stem suffix to try, and whether it is valid only for an existing output."""
        yield "", False
        hash_tag = f"-{identity.input_hash[:8]}"
        # An input that has grown, or has new metadata, keeps the suffix from its earlier hash.
        existing_tags = self._directories.list_tags(
            os.path.join(self._outputs.folder, relative_path)
        )
        for tag in sorted(existing_tags, key=lambda tag: (not tag.startswith(hash_tag), tag)):
            yield tag, True
        yield hash_tag, False
        for number in count(2):
            yield f"{hash_tag}-{number}", False
