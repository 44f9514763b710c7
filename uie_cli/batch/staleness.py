"""Decide which outputs and previews a run must compute.

An output is up to date if it is intact, its input has the same bytes, its settings hash is equal,
and under `smooth` or `lock` its group assigns it the same matrix.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from uie_cli.batch.identity import InputIdentity
from uie_cli.batch.jobs import CORRECTED_OUTPUT_KINDS, Job, Matrix, OutputKind, PendingOutput
from uie_cli.batch.option_checks import (
    NEUTRAL_EDIT,
    is_denoiser_used,
    is_quality_used,
    is_tile_size_used,
)
from uie_cli.code_hash import compute_code_hash
from uie_cli.media.file_types import is_video
from uie_cli.models.weights import ResolvedWeights
from uie_cli.options import Batch, Look
from uie_cli.progress import MessageCallback
from uie_cli.storage.manifest import PREVIEW_DIRECTORY, OutputStatus, hash_values, refresh_manifest
from uie_cli.storage.schemas import Edit

# Code that cannot change the bytes of an output. A module that is not listed counts as able to.
NON_OUTPUT_CODE = (
    *("cli", "evaluation", "report", "storage", "training"),
    *("__init__.py", "__main__.py", "code_hash.py", "concurrency.py", "errors.py", "progress.py"),
    *("batch/allocation.py", "batch/api.py", "batch/dask_executor.py", "batch/discovery.py"),
    *("batch/edits.py", "batch/export.py", "batch/identity.py", "batch/naming.py"),
    *("batch/option_checks.py", "batch/planning.py", "batch/runner.py", "batch/sidecars.py"),
    *("batch/staleness.py", "batch/thread_executor.py"),
)
VIDEO_ONLY_CODE = ("media/video", "batch/process_video.py", "temporal/keyframes.py")


def compute_output_code_hash(*, is_video: bool) -> str:
    """Return a hash of the code that can change the outputs of a video, or of an image."""
    return compute_code_hash(exclude=NON_OUTPUT_CODE + (() if is_video else VIDEO_ONLY_CODE))


def _hash_correction_settings(
    look: Look, weights: ResolvedWeights, saved_matrix: Matrix | None
) -> str:
    """Hash what determines the corrected pixels, except for the code and the sliders."""
    color = weights.color.metadata
    effective_look = replace(
        look.with_edit(NEUTRAL_EDIT),
        levels=0.0 if saved_matrix else float(color.levels if look.levels is None else look.levels),
        always=bool(saved_matrix) or look.always or not color.gate_enabled,
        tile=look.tile if is_tile_size_used(look, weights) else Look.tile,
    )
    denoiser_digest = weights.denoiser.metadata.digest if is_denoiser_used(look, weights) else None
    return hash_values(effective_look, saved_matrix or color.digest, denoiser_digest)


def compute_batch_hashes(
    batch: Batch, weights: ResolvedWeights, saved_matrix: Matrix | None, kinds: Sequence[OutputKind]
) -> dict[OutputKind, str]:
    """Return, for each of `kinds`, a hash of the settings that all inputs of `batch` share.

    `saved_matrix` is the matrix of `--correction`, if any.
    """
    correction_hash = _hash_correction_settings(batch.look, weights, saved_matrix)
    hashes: dict[OutputKind, str] = {
        "result": correction_hash,
        "compare": correction_hash,
        "restored": weights.color.metadata.digest,
        "sketch": weights.color.metadata.digest,
        "edges": "",
        "lightfield": "",
    }
    return {kind: hashes[kind] for kind in kinds}


class SettingsHasher:
    """Hashes the code and the settings that can change an output of `batch`.

    `batch_hashes` is the result of `compute_batch_hashes`.
    """

    def __init__(self, batch: Batch, batch_hashes: Mapping[OutputKind, str]) -> None:
        self._batch = batch
        self._batch_hashes = batch_hashes
        self._unedited_hashes: dict[tuple[OutputKind, str], str] = {}  # by kind and suffix

    def get_hash(self, kind: OutputKind, output_path: str, edit: Edit) -> str:
        """Return the hash for the output `kind` at `output_path`, whose input has `edit`."""
        if edit:
            return self._compute_hash(kind, output_path, edit)
        key = kind, output_path.rpartition(".")[2]
        if key not in self._unedited_hashes:
            self._unedited_hashes[key] = self._compute_hash(kind, output_path, {})
        return self._unedited_hashes[key]

    def _compute_hash(self, kind: OutputKind, output_path: str, edit: Edit) -> str:
        batch, outputs, is_video_output = self._batch, self._batch.outputs, is_video(output_path)
        shared_hashes = compute_output_code_hash(is_video=is_video_output), self._batch_hashes[kind]
        if kind not in CORRECTED_OUTPUT_KINDS:
            return hash_values(shared_hashes)
        return hash_values(
            shared_hashes,
            batch.get_consistency(is_video=is_video_output),
            [float(value) for value in (batch.look.get_slider_values() | edit).values()],
            edit,  # The manifest stores it, and is only written with the output.
            outputs.quality if is_quality_used(output_path) else None,
            (outputs.codec, outputs.crf, outputs.sdr) if is_video_output else None,
        )


def compute_group_hash(group: Sequence[Job]) -> str:
    """Return a hash that changes when the matrices of the jobs in `group` may change."""
    # Under `lock`, the frames of a video also affect the matrix of the images beside it.
    code_hash = compute_output_code_hash(is_video=any(job.is_video for job in group))
    return hash_values(code_hash, sorted(job.stat_signature for job in group))


def check_output(
    status: OutputStatus | None, identity: InputIdentity, settings_hash: str, group_hash: str
) -> PendingOutput | None:
    """Return None if an output is up to date, and otherwise the description of the work.

    Args:
        status: The status of the existing file, if uie wrote one.
        identity: The input.
        settings_hash: The result of `SettingsHasher.get_hash`.
        group_hash: The hash of the input's group, or "" if the output does not depend on one.
    """
    if status is None:
        return PendingOutput(settings_hash)
    provenance = status.entry.provenance
    if not identity.has_same_bytes(provenance):
        return PendingOutput(settings_hash, replaced_input_hash=provenance.input_hash)
    if not status.is_intact or provenance.settings_hash != settings_hash:
        return PendingOutput(settings_hash)
    if provenance.group_hash != group_hash:
        return PendingOutput(settings_hash, reusable_provenance=provenance)
    return None


def drop_reusable_outputs(job: Job, on_wait: MessageCallback) -> Job:
    """Return `job` without the outputs whose group has changed but whose matrix has not.

    Call this after the analysis stage. It stores the new group hash in their manifests, and
    calls `on_wait` while another writer holds the lock of one.
    """
    pending_outputs = dict(job.pending_outputs)
    for kind, pending in job.pending_outputs.items():
        stored = pending.reusable_provenance
        if stored and stored.matrix_hash == job.matrix_hash:
            updated = stored._replace(stat_signature=job.stat_signature, group_hash=job.group_hash)
            if refresh_manifest(job.outputs[kind], stored, updated, on_wait):
                del pending_outputs[kind]
    if len(pending_outputs) == len(job.pending_outputs):
        return job
    return job._replace(pending_outputs=pending_outputs)


def plan_previews(
    batch: Batch, weights: ResolvedWeights, saved_matrix: Matrix | None, jobs: Sequence[Job]
) -> list[Job]:
    """Return `jobs` with their preview paths. A preview's name is the hash of its settings."""
    # The review page applies the sliders itself, so a preview does not depend on them.
    correction_hash = _hash_correction_settings(batch.look, weights, saved_matrix)
    batch_hash = hash_values(compute_code_hash("report"), correction_hash)
    planned_jobs = []
    for job in jobs:
        code_hash = compute_output_code_hash(is_video=job.is_video)
        is_tone_mapped = job.is_video and batch.outputs.sdr
        name = hash_values(
            code_hash,
            batch_hash,
            job.stat_signature,
            job.consistency,
            job.group_hash,
            is_tone_mapped,
        )
        path = os.path.join(batch.outputs.folder, PREVIEW_DIRECTORY, name)
        needs_preview = not job.conflict_message and not os.path.exists(f"{path}.json")
        planned_jobs.append(job._replace(preview_path=path, needs_preview=needs_preview))
    return planned_jobs
