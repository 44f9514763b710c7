"""Copy the sidecar files of each input beside its result: XMP, georeferencing and subtitles."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from uie_cli.batch.jobs import Job
from uie_cli.errors import MediaError, UieError, format_exception_message
from uie_cli.media.file_types import FORMATS_BY_SUFFIX, MEDIA_SUFFIXES, get_suffix, is_video
from uie_cli.progress import MessageCallback
from uie_cli.storage.manifest import (
    commit_output,
    get_stat_signature,
    hash_values,
    read_output_status,
)
from uie_cli.storage.schemas import Provenance

SUBTITLE_SUFFIXES = (".srt", ".ass", ".ssa", ".vtt")
LANGUAGE_TAG_PATTERN = re.compile(r"\.[a-z]{2,3}(-\w+)?$")
GENERIC_WORLD_SUFFIX = ".wld"
MAX_SIDECAR_BYTES = 2**30


def _list_world_suffixes(image_suffix: str) -> list[str]:
    """Return the world file suffixes that are specific to `image_suffix`, the usual one first."""
    usual_suffix = f".{FORMATS_BY_SUFFIX.get(image_suffix, image_suffix[1:])}"
    world_suffixes = []
    for suffix in usual_suffix, image_suffix:
        world_suffixes += [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w"]  # .tif: .tfw and .tifw
    return world_suffixes


# A suffix that is also a RAW format, such as .srw, never denotes a world file.
WORLD_SUFFIXES = {
    world_suffix
    for suffix in MEDIA_SUFFIXES
    if not is_video(f"name{suffix}")
    for world_suffix in _list_world_suffixes(suffix)
} - MEDIA_SUFFIXES | {GENERIC_WORLD_SUFFIX}
SIDECAR_SUFFIXES = {".xmp", ".prj", *SUBTITLE_SUFFIXES, *WORLD_SUFFIXES}


class Sidecar(NamedTuple):
    """A sidecar file, and the part of its name that follows the stem of its image or video."""

    path: str
    ending: str


def _index_sidecars(directory: str) -> dict[str, list[Sidecar]]:
    """Return the sidecars in `directory`, by each stem that their image or video may have."""
    try:
        names = sorted(os.listdir(directory or "."))
    except OSError:
        names = []
    index = defaultdict(list)
    for name in names:
        suffix = get_suffix(name)
        if suffix not in SIDECAR_SUFFIXES:
            continue
        stems = {stem := os.path.splitext(name)[0]}
        if suffix in SUBTITLE_SUFFIXES:
            stems.add(LANGUAGE_TAG_PATTERN.sub("", stem))
        elif suffix == ".xmp":  # darktable and digiKam append it to the full name: a.ORF.xmp
            stems.add(os.path.splitext(stem)[0])
        for stem in stems:
            index[stem].append(Sidecar(os.path.join(directory, name), name[len(stem) :]))
    return index


def _is_sidecar_of(sidecar: Sidecar, path: str) -> bool:
    """Return whether `sidecar` describes the file `path`, which has its stem."""
    ending, suffix = sidecar.ending.lower(), get_suffix(path)
    if ending.endswith(".xmp"):
        return ending in (".xmp", f"{suffix}.xmp")
    if is_video(path):
        return ending.endswith(SUBTITLE_SUFFIXES)
    return ending in (".prj", GENERIC_WORLD_SUFFIX, *_list_world_suffixes(suffix))


def _assign_target_paths(
    sidecars: Sequence[Sidecar], input_path: str, result_path: str
) -> dict[str, str]:
    """Return the source of each copy, by the path that it needs beside `result_path`."""
    result_stem, result_suffix = os.path.splitext(result_path)
    has_new_suffix = result_suffix.lower() != get_suffix(input_path)
    sources: dict[str, str] = {}
    # A world file that is specific to the format takes precedence over the generic one.
    for path, ending in sorted(sidecars, key=lambda s: s.ending.lower() == GENERIC_WORLD_SUFFIX):
        target = result_stem + ending
        if ending.lower() == f"{get_suffix(input_path)}.xmp":
            target = result_path + os.path.splitext(path)[1]
        elif has_new_suffix and ending.lower() in WORLD_SUFFIXES:
            target = result_stem + _list_world_suffixes(result_suffix.lower())[0]
        sources.setdefault(target, path)
    return sources


def _read_sidecar(path: str) -> bytes:
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_SIDECAR_BYTES:
        raise MediaError(f"not a regular file of at most {MAX_SIDECAR_BYTES // 2**20} MB")
    data = Path(path).read_bytes()
    if get_suffix(path) == ".xmp":
        from uie_cli.media.metadata.xmp import clean_xmp_sidecar  # Most runs have no XMP sidecar.

        return clean_xmp_sidecar(data)
    return data


def _hash_owner(result_path: str) -> str:
    """Return the value that a copy's manifest stores as `group_hash`, to identify its result."""
    return hash_values(os.path.basename(result_path))


class SidecarCopier:
    """Copies the sidecars of `jobs`. `on_wait` and `overwrite` are as for `commit_output`."""

    def __init__(self, jobs: Sequence[Job], on_wait: MessageCallback, *, overwrite: bool) -> None:
        self.source_paths: set[str] = set()  # of all sidecars that belong to an input
        self._on_wait = on_wait
        self._overwrite = overwrite
        directories = {os.path.dirname(job.input_path) for job in jobs}
        self._indexes = {directory: _index_sidecars(directory) for directory in directories}
        self._real_input_directories = set(map(os.path.realpath, directories))

    def copy_sidecars(self, job: Job) -> list[str]:
        """Copy the sidecars of `job` beside its result, and return a note for each failure."""
        result_path, notes = job.outputs["result"], []
        sidecars = _find_sidecars(job.input_path, self._indexes[os.path.dirname(job.input_path)])
        if job.replaces_other_input:
            try:
                _remove_copies(result_path)
            except OSError as error:
                message = format_exception_message(error)
                notes.append(f"a sidecar of the replaced result was not removed: {message}")
        if not sidecars:
            return notes
        self.source_paths.update(sidecar.path for sidecar in sidecars)
        for target, source in _assign_target_paths(sidecars, job.input_path, result_path).items():
            try:
                self._copy_file(source, target, _hash_owner(result_path))
            except (OSError, UieError) as error:
                name = os.path.basename(source)
                notes.append(f"{name} was not copied: {format_exception_message(error)}")
        return notes

    def _copy_file(self, source: str, target: str, owner_hash: str) -> None:
        data = _read_sidecar(source)
        if os.path.isfile(target) and (
            os.path.samefile(source, target) or Path(target).read_bytes() == data
        ):
            return
        data_hash, status = hashlib.sha256(data).hexdigest(), read_output_status(target)
        stored = status.entry.provenance if status else None
        if stored and not self._overwrite:
            if stored.input_hash == data_hash:  # Only the copy has changed, so the user edited it.
                return
            if stored.group_hash not in ("", owner_hash):
                raise MediaError(
                    f"kept {target}, which belongs to another result: --overwrite replaces it"
                )
        is_beside_inputs = os.path.realpath(os.path.dirname(target)) in self._real_input_directories
        if not stored and is_beside_inputs and os.path.lexists(target):
            raise MediaError(f"{target} is among the inputs, which are never overwritten")
        with commit_output(
            target,
            Provenance(get_stat_signature(os.stat(source)), data_hash, "", group_hash=owner_hash),
            overwrite=self._overwrite,
            replaced_input_hash=stored.input_hash if stored else "",
            mtime_source=source,
            on_wait=self._on_wait,
        ) as temporary_path:
            temporary_path.write_bytes(data)


def _find_sidecars(path: str, index: dict[str, list[Sidecar]]) -> list[Sidecar]:
    stem = os.path.splitext(os.path.basename(path))[0]
    return [sidecar for sidecar in index.get(stem, ()) if _is_sidecar_of(sidecar, path)]


def _remove_copies(result_path: str) -> None:
    """Remove the unmodified sidecars that uie wrote for the previous file at `result_path`."""
    owner_hashes = ("", _hash_owner(result_path))  # Earlier releases stored no owner.
    for sidecar in _find_sidecars(result_path, _index_sidecars(os.path.dirname(result_path))):
        status = read_output_status(sidecar.path)
        if status and status.is_intact and status.entry.provenance.group_hash in owner_hashes:
            os.remove(sidecar.path)
