"""Run one batch: discover inputs, plan jobs, analyze groups, process files and copy sidecars."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from uie_cli.batch.discovery import InputPaths, discover_inputs
from uie_cli.batch.jobs import BatchStage, FileResult, Job, Matrix, OutputKind
from uie_cli.batch.option_checks import (
    check_options,
    list_option_warnings,
    resolve_working_size,
)
from uie_cli.batch.planning import Planner
from uie_cli.batch.sidecars import SidecarCopier
from uie_cli.batch.staleness import compute_batch_hashes, drop_reusable_outputs, plan_previews
from uie_cli.errors import UieError, UsageError, format_exception_message
from uie_cli.media.file_types import (
    FORMATS_BY_SUFFIX,
    WRITABLE_VIDEO_SUFFIXES,
    get_suffix,
    is_video,
)
from uie_cli.models.weights import ResolvedWeights, enable_selected_denoiser
from uie_cli.options import Batch
from uie_cli.progress import ProgressCallback, ProgressEvent, make_message_callback
from uie_cli.storage.edits_file import load_edits
from uie_cli.storage.manifest import MANIFEST_DIRECTORY

if TYPE_CHECKING:
    from uie_cli.batch.dask_executor import DaskExecutor
    from uie_cli.batch.thread_executor import ThreadExecutor
    from uie_cli.batch.worker import StageResult


@dataclass(frozen=True)
class BatchResult:
    """The outcome of a run. `outcomes` and `failures` are public."""

    outcomes: list[FileResult]
    device: str | None = None  # None if there was nothing to compute
    report_path: Path | None = None
    ignored_extension_counts: dict[str, int] = field(default_factory=dict)

    @property
    def failures(self) -> list[FileResult]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]


def _split_output_path(batch: Batch) -> tuple[Batch, str | None]:
    """If `-o` names a result, return `batch` with its directory, and the file name."""
    path = batch.outputs.folder
    if path.suffix.lower() in {*FORMATS_BY_SUFFIX, *WRITABLE_VIDEO_SUFFIXES} and not path.is_dir():
        return replace(batch, outputs=replace(batch.outputs, folder=path.parent)), path.name
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file, and -o takes a directory or a result's name")
    return batch, None


def _load_saved_matrix(batch: Batch) -> Matrix | None:
    if not batch.correction:
        return None
    from uie_cli.storage.correction_file import load_correction  # Imports numpy.

    matrix: Matrix = load_correction(batch.correction).tolist()
    return matrix


class BatchRunner:
    """Runs `batch` once.

    Args:
        batch: The options.
        weights: The checkpoints that `batch.engine` selects.
        requested_outputs: The kinds of output to write for each input.
        on_progress: Receives file, frame and tile counts, and messages.
    """

    def __init__(
        self,
        batch: Batch,
        weights: ResolvedWeights,
        requested_outputs: Sequence[OutputKind],
        on_progress: ProgressCallback,
    ) -> None:
        batch = replace(batch, look=enable_selected_denoiser(batch.look, batch.engine))
        batch, self._result_name = _split_output_path(batch)
        check_options(batch, weights, self._result_name)
        self._user_batch = batch
        self.batch = batch = resolve_working_size(batch, weights)
        self._weights = weights
        self._on_message = make_message_callback(on_progress)
        self._on_progress = on_progress
        self._saved_matrix = _load_saved_matrix(batch)
        self._results: dict[str, FileResult] = {}  # by input path
        self._ignored_extension_counts = Counter[str]()
        self._executor: ThreadExecutor | DaskExecutor | None = None
        self._exit_stack = ExitStack()
        self._planner = Planner(
            self.batch,
            compute_batch_hashes(batch, weights, self._saved_matrix, requested_outputs),
            self._record_failure,
            load_edits(batch.edits) if batch.edits else None,
            self._result_name,
        )

    def plan_jobs(self, inputs: InputPaths) -> list[Job]:
        """Return the jobs for the files, directories and patterns `inputs`. Writes nothing."""
        files = discover_inputs(inputs, self._record_failure, self._ignored_extension_counts)
        name = self._result_name
        if name and files and (len(files) > 1 or is_video(files[0].path) != is_video(name)):
            raise UsageError(
                f"-o {name} names the result of one input of that kind: pass a directory"
            )
        jobs = self._planner.plan_jobs(files)
        if not jobs and not self._results:
            raise UsageError(
                f"no images or videos in {', '.join(map(str, inputs))}, except uie's own outputs"
            )
        for warning in list_option_warnings(self._user_batch, self._weights, jobs):
            self._on_message(warning)
        if self.batch.outputs.report:
            return plan_previews(self.batch, self._weights, self._saved_matrix, jobs)
        return jobs

    def run_jobs(self, jobs: Sequence[Job]) -> BatchResult:
        """Run the `jobs` from `plan_jobs`. The result includes the failures of planning."""
        with self._exit_stack:
            pending_jobs = self._select_pending_jobs(self._assign_matrices(jobs))
            for result in self._run_stage("enhance", pending_jobs):
                assert isinstance(result, FileResult)
                self._results[result.input] = result
        self._copy_sidecars(jobs)
        results = [*self._results.values(), *self._list_unused_edit_failures()]
        results.sort(key=lambda result: result.input)
        output_directory = self.batch.outputs.folder
        if output_directory.is_dir() and any(result.status == "done" for result in results):
            # Mark the root of the output tree, even if all outputs are in subdirectories.
            (output_directory / MANIFEST_DIRECTORY).mkdir(exist_ok=True)
        return BatchResult(
            outcomes=results,
            device=self._executor.device if self._executor else None,
            ignored_extension_counts=dict(sorted(self._ignored_extension_counts.items())),
        )

    def _record_failure(self, path: str, message: str) -> None:
        self._results[path] = FileResult(path, "failed", cause=message)

    def _list_unused_edit_failures(self) -> list[FileResult]:
        message = f"{self.batch.edits} has an edit for it, but no input gives this result"
        return [
            FileResult(key, "failed", cause=message)
            for key in self._planner.list_unused_edit_keys()
        ]

    def _create_executor(self) -> "ThreadExecutor | DaskExecutor":
        if self.batch.cluster:
            from uie_cli.batch.dask_executor import DaskExecutor

            executor = DaskExecutor(self.batch, self._weights, self._on_message)
            return self._exit_stack.enter_context(closing(executor))
        from uie_cli.batch.thread_executor import ThreadExecutor

        return ThreadExecutor(self.batch, self._weights, self._on_progress)

    def _run_stage(self, stage: BatchStage, jobs: Sequence[Job]) -> Iterator["StageResult"]:
        if not jobs:
            return
        self._on_progress(ProgressEvent(stage, 0, len(jobs), "files"))
        # Created on first use, so that an up-to-date rerun does not import torch.
        self._executor = self._executor or self._create_executor()
        results = self._exit_stack.enter_context(closing(self._executor.run_stage(stage, jobs)))
        for completed, result in enumerate(results, 1):
            self._on_progress(ProgressEvent(stage, completed, len(jobs), "files"))
            yield result

    def _assign_matrices(self, jobs: Sequence[Job]) -> list[Job]:
        """Return `jobs` with the matrices of `--correction`, `lock` or `smooth`, and export."""
        should_export = bool(self.batch.save_correction or self.batch.lut)
        groups = self._planner.group_jobs(jobs)
        if should_export and len(groups) > 1:
            raise UsageError(
                "--save-correction and --lut take one directory, because each is locked "
                f"separately, but the inputs are in {len(groups)}"
            )
        if not should_export:
            groups = [group for group in groups if any(job.is_pending for job in group)]
        if self._saved_matrix:
            jobs = [job._replace(locked_matrix=self._saved_matrix) for job in jobs]
        elif groups:
            from uie_cli.batch.analysis import assign_group_corrections  # Imports torch.

            run_analysis = partial(self._run_stage, "survey")
            updated_jobs, failures = assign_group_corrections(groups, run_analysis)
            self._results.update((failure.input, failure) for failure in failures)
            jobs_by_path = {job.input_path: job for job in updated_jobs}
            jobs = [jobs_by_path.get(job.input_path, job) for job in jobs]
        if should_export and jobs and jobs[0].locked_matrix:
            from uie_cli.batch.export import export_correction  # Imports torch.

            export_correction(self.batch, jobs[0].locked_matrix, self._planner.is_input)
        return list(jobs)

    def _select_pending_jobs(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the `jobs` that need a worker, and record the results of the others."""
        pending_jobs = []
        for job in jobs:
            if job.input_path in self._results:  # Its analysis failed.
                continue
            try:
                job = drop_reusable_outputs(job, self._on_message)
            except (OSError, UieError) as error:
                self._record_failure(job.input_path, format_exception_message(error))
                continue
            if job.is_pending:
                pending_jobs.append(job)
            else:
                self._results[job.input_path] = job.make_result(
                    job.stored_metadata, job.stored_content_hash
                )
        return pending_jobs

    def _copy_sidecars(self, jobs: Sequence[Job]) -> None:
        copier = SidecarCopier(jobs, self._on_message, overwrite=self.batch.outputs.overwrite)
        for job in jobs:
            result = self._results[job.input_path]
            if "result" in result.outputs and (notes := copier.copy_sidecars(job)):
                self._results[job.input_path] = replace(result, notes=result.notes + notes)
        self._ignored_extension_counts -= Counter(map(get_suffix, copier.source_paths))
