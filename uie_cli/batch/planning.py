"""Turn discovered files into jobs: filter them, allocate their outputs and find the stale ones."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from uie_cli.batch.allocation import Allocation, DirectoryCache, OutputAllocator
from uie_cli.batch.discovery import InputFile
from uie_cli.batch.edits import EditSelector
from uie_cli.batch.identity import InputIdentity
from uie_cli.batch.jobs import CORRECTED_OUTPUT_KINDS, Job, OutputKind, PendingOutput
from uie_cli.batch.naming import compute_relative_paths
from uie_cli.batch.staleness import SettingsHasher, check_output, compute_group_hash
from uie_cli.errors import format_exception_message
from uie_cli.media.file_types import (
    UNSUPPORTED_SUFFIX_HINTS,
    get_suffix,
    is_video,
    normalize_filename,
)
from uie_cli.options import Batch
from uie_cli.storage.edits_file import EditEntry
from uie_cli.storage.listing import ErrorCallback
from uie_cli.storage.manifest import (
    MANIFEST_DIRECTORY,
    OutputStatus,
    find_write_conflict,
    get_manifest_filename,
    get_stat_signature,
    read_output_status,
)
from uie_cli.storage.schemas import Edit, ManifestEntry, ResultMetadata


def _is_below(path: str, directory: str) -> bool:
    return path.startswith(os.path.join(directory, ""))


def _get_file_id(path: str, stat_result: os.stat_result) -> object:
    """Return a value that is equal for all links to one file."""
    if stat_result.st_ino:
        return stat_result.st_dev, stat_result.st_ino
    # Some network file systems report inode 0 for every file.
    return normalize_filename(os.path.realpath(path))


class _Location(NamedTuple):
    """How a directory of inputs relates to the output directory."""

    is_in_output: bool  # it is the output directory, or below it
    is_in_nested_output: bool  # and the output directory is below the argument that matched it
    is_root_an_output: bool  # that argument is the output directory of an earlier run


class Planner:
    """Plans one run.

    Args:
        batch: The options. `batch.outputs.folder` must be a directory, not a result's name.
        batch_hashes: The requested outputs, each with its hash from `compute_batch_hashes`.
        on_error: Called for each input that cannot be planned.
        edits: The contents of the `--edits` file.
        result_name: The file name passed to `-o`, if any.
    """

    def __init__(
        self,
        batch: Batch,
        batch_hashes: Mapping[OutputKind, str],
        on_error: ErrorCallback,
        edits: Mapping[str, EditEntry] | None = None,
        result_name: str | None = None,
    ) -> None:
        self._edit_selector = EditSelector(edits or {})
        self._batch = batch
        self._batch_hashes = batch_hashes
        self._on_error = on_error
        self._settings_hasher = SettingsHasher(batch, batch_hashes)
        self._get_location = cache(self._locate_directory)
        self._output_directory = os.fspath(batch.outputs.folder)
        self._output_prefix = os.path.join(self._output_directory, "")
        self._input_ids: set[object] = set()
        self._get_real_path: Callable[[str], str] = cache(os.path.realpath)
        self._directories = DirectoryCache()
        self._allocator = OutputAllocator(batch.outputs, result_name, self._directories)

    def plan_jobs(self, inputs: Sequence[InputFile]) -> list[Job]:
        """Return a job for each of `inputs`, except for uie's own outputs and for errors."""
        # Sort, so that the order of the arguments does not decide which input keeps a contested
        # name. Unsupported files, such as the GPR beside a JPEG, come last.
        candidates = [(file, job) for file in inputs if (job := self._create_job(file))]
        candidates.sort(
            key=lambda pair: (get_suffix(pair[0].path) in UNSUPPORTED_SUFFIX_HINTS, pair[0].path)
        )
        group_hashes: dict[str, str] = {}
        for group in self.group_jobs([job for _, job in candidates]):
            group_hash = compute_group_hash(group)
            group_hashes.update((job.input_path, group_hash) for job in group)
        relative_paths = compute_relative_paths([file for file, _ in candidates])
        jobs = []
        for (file, job), relative_path in zip(candidates, relative_paths, strict=True):
            try:
                jobs.append(self._plan_outputs(job, relative_path, group_hashes.get(file.path, "")))
            except OSError as error:
                self._on_error(file.path, format_exception_message(error))
        return jobs

    def group_jobs(self, jobs: Sequence[Job]) -> list[list[Job]]:
        """Group by directory those `jobs` whose corrections depend on each other."""
        if self._batch.correction:
            return []
        groups = defaultdict(list)
        for job in jobs:
            # Under `smooth`, a video depends only on its own frames.
            if job.consistency == "lock" or (job.consistency == "smooth" and not job.is_video):
                groups[self._get_real_path(os.path.dirname(job.input_path))].append(job)
        return list(groups.values())

    def is_input(self, path: str) -> bool:
        """Return whether `path` is one of the inputs, or a link to one."""
        return os.path.exists(path) and _get_file_id(path, os.stat(path)) in self._input_ids

    def list_unused_edit_keys(self) -> list[str]:
        """Return the keys of the `--edits` file that match no planned result."""
        return list(self._edit_selector.unused_entries)

    def _has_manifest(self, directory: str, name: str) -> bool:
        if MANIFEST_DIRECTORY not in self._directories.list_names(directory):
            return False
        manifest_names = self._directories.list_names(os.path.join(directory, MANIFEST_DIRECTORY))
        return get_manifest_filename(name) in manifest_names

    def _locate_directory(self, directory: str, root: str) -> _Location:
        directory, root = self._get_real_path(directory), self._get_real_path(root)
        output_root = self._get_real_path(self._output_directory)
        is_in_output = directory == output_root or _is_below(directory, output_root)
        return _Location(
            is_in_output=is_in_output,
            is_in_nested_output=is_in_output and _is_below(output_root, root),
            is_root_an_output=MANIFEST_DIRECTORY in self._directories.list_names(root),
        )

    def _create_job(self, file: InputFile) -> Job | None:
        """Return a job that has no outputs yet, or None if `file` is not to be processed."""
        directory, name = os.path.split(file.path)
        location = self._get_location(directory, file.root)
        # An earlier output is an input only if the user selects it and writes somewhere else.
        is_selected = not file.is_from_directory or location.is_root_an_output
        if self._has_manifest(directory, name) and (location.is_in_output or not is_selected):
            # A file that differs from its manifest is a new original, except in a nested output
            # directory, where it is an output that the user has modified.
            status = read_output_status(file.path)
            if (status and status.is_intact) or location.is_in_nested_output:
                return None
        try:
            stat_result = os.stat(file.path)
        except OSError as error:
            self._on_error(file.path, format_exception_message(error))
            return None
        self._input_ids.add(_get_file_id(file.path, stat_result))
        if location.is_in_nested_output and file.is_from_directory:
            return None
        if not stat.S_ISREG(stat_result.st_mode):
            self._on_error(file.path, "not a regular file")
            return None
        is_video_file = is_video(name)
        if is_video_file and "result" not in self._batch_hashes:
            if not file.is_from_directory:
                self._on_error(file.path, "light fields are written for images only, not videos")
            return None
        consistency = self._batch.get_consistency(is_video=is_video_file)
        return Job(file.path, get_stat_signature(stat_result), is_video_file, consistency)

    def _plan_outputs(self, job: Job, relative_path: str, group_hash: str) -> Job:
        """Return `job` with its output paths, its edit and its pending outputs."""
        identity = InputIdentity(job.input_path, job.stat_signature)
        kinds = [kind for kind in self._batch_hashes if kind == "result" or not job.is_video]
        allocation = self._allocator.allocate_paths(identity, relative_path, kinds)
        if allocation.foreign_paths and not self._batch.outputs.overwrite:
            message = (
                f"kept {allocation.foreign_paths[0]}, which is the result of another input: "
                "--overwrite replaces it"
            )
            return job._replace(
                group_hash=group_hash, outputs=allocation.paths, conflict_message=message
            )
        stored = allocation.get_result_entry()
        edit, notes = self._select_edit(allocation, identity, stored)
        pending_outputs: dict[OutputKind, PendingOutput] = {}
        conflict_message = None
        for kind, path in allocation.paths.items():
            status = allocation.statuses.get(kind)
            settings_hash = self._settings_hasher.get_hash(kind, path, edit)
            output_group_hash = group_hash if kind in CORRECTED_OUTPUT_KINDS else ""
            pending = check_output(status, identity, settings_hash, output_group_hash)
            if pending is None:
                continue
            if kind in allocation.statuses and (conflict := self._find_conflict(path, status)):
                conflict_message = conflict_message or conflict
            else:
                pending_outputs[kind] = pending
        return job._replace(
            group_hash=group_hash,
            outputs=allocation.paths,
            pending_outputs=pending_outputs,
            is_renamed=allocation.is_renamed,
            replaces_other_input=bool(allocation.foreign_paths),
            conflict_message=conflict_message,
            stored_metadata=stored.metadata if stored else ResultMetadata(),
            stored_content_hash=stored.provenance.content_hash if stored else "",
            edit=edit,
            planning_notes=notes,
        )

    def _select_edit(
        self, allocation: Allocation, identity: InputIdentity, stored: ManifestEntry | None
    ) -> tuple[Edit, list[str]]:
        if "result" not in allocation.paths:
            return {}, []
        key = allocation.paths["result"].removeprefix(self._output_prefix).replace(os.sep, "/")
        return self._edit_selector.select_edit(key, identity, stored)

    def _find_conflict(self, path: str, status: OutputStatus | None) -> str | None:
        if self.is_input(path):
            return f"{path} is an input, which is never overwritten: choose another -o"
        return find_write_conflict(path, status, overwrite=self._batch.outputs.overwrite)
