"""Entry points for batches: `enhance_files` and `write_light_fields`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uie_cli.batch.discovery import InputPaths
from uie_cli.batch.jobs import FileResult, Job, OutputKind
from uie_cli.batch.runner import BatchResult, BatchRunner
from uie_cli.errors import CheckpointError, format_exception_message
from uie_cli.models.weights import resolve_weights
from uie_cli.options import Batch, Engine, Outputs
from uie_cli.progress import (
    BatchProgressCallback,
    FileProgressCallback,
    MessageCallback,
    adapt_public_callbacks,
)
from uie_cli.report.page import ReportItem, check_report_path, write_report


def _list_requested_outputs(outputs: Outputs) -> list[OutputKind]:
    is_requested: dict[OutputKind, bool] = {
        "result": True,
        "edges": outputs.edges,
        "lightfield": outputs.lightfield,
        "sketch": outputs.sketch,
        "compare": outputs.compare,
    }
    return [kind for kind in is_requested if is_requested[kind]]


def _make_report_item(job: Job, result: FileResult) -> ReportItem:
    return ReportItem(
        outputs=list(result.outputs.items()),
        preview_path=job.preview_path,
        notes=result.notes,
        is_unchanged=result.left_alone,
        edit=job.edit,
        content_hash=result.content_hash,
    )


def _add_report(
    path: Path, inputs: InputPaths, batch: Batch, jobs: Sequence[Job], batch_result: BatchResult
) -> BatchResult:
    """Write the review page to `path`. Return `batch_result` with that path, or with a failure."""
    jobs_by_path = {job.input_path: job for job in jobs}
    items = [
        _make_report_item(jobs_by_path[result.input], result)
        for result in batch_result.outcomes
        if result.status != "failed"
    ]
    failures = [(result.input, result.cause or "") for result in batch_result.failures]
    try:
        write_report(path, inputs, batch, items, failures)
    except OSError as error:  # The caller still needs the outcome of each input.
        failure = FileResult(str(path), "failed", cause=format_exception_message(error))
        return replace(batch_result, outcomes=[*batch_result.outcomes, failure])
    return replace(batch_result, report_path=path)


def enhance_files(
    inputs: InputPaths,
    batch: Batch | None = None,
    progress: BatchProgressCallback | None = None,
    within: FileProgressCallback | None = None,
    on_message: MessageCallback | None = None,
) -> BatchResult:
    """Enhance images and videos, as `uie enhance` does.

    Args:
        inputs: Files, directories and glob patterns.
        batch: The options. The default is `Batch()`.
        progress: Called with the stage ("survey" or "enhance"), the number of completed files,
            which may be fractional, and their total.
        within: Called during a long file with its path, the completed count, the total or 0, and
            the unit ("frames" or "tiles").
        on_message: Called with one line when the run waits, or when an option has no effect.
            By default, the line is a warning of the logger "uie_cli".

    Returns:
        One outcome for each input. A file that fails has an outcome, and raises nothing.

    Raises:
        UieError: The run cannot start or continue, for example because of invalid options.
    """
    batch = batch or Batch()
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    weights = resolve_weights(batch.engine)
    on_progress = adapt_public_callbacks(progress, within, on_message)
    runner = BatchRunner(batch, weights, _list_requested_outputs(batch.outputs), on_progress)
    report_path = check_report_path(runner.batch.outputs) if batch.outputs.report else None
    jobs = runner.plan_jobs(inputs)
    batch_result = runner.run_jobs(jobs)
    if report_path:
        return _add_report(report_path, inputs, batch, jobs, batch_result)
    return batch_result


def write_light_fields(
    inputs: InputPaths,
    outputs: Outputs,
    engine: Engine,
    on_batch_progress: BatchProgressCallback,
    on_file_progress: FileProgressCallback,
    on_message: MessageCallback | None = None,
    *,
    include_restored: bool,
) -> BatchResult:
    """Write the light field of each image, as `uie lightfield` does.

    Args:
        inputs: Files, directories and glob patterns.
        outputs: The output directory, and whether to overwrite.
        engine: An LF-Net checkpoint and its device.
        on_batch_progress: As `progress` of `enhance_files`.
        on_file_progress: As `within` of `enhance_files`.
        on_message: As for `enhance_files`.
        include_restored: Whether to also write the colorization network's light field.
    """
    weights = resolve_weights(engine)
    if weights.color.metadata.config.ablation == "no-lightfield":
        raise CheckpointError(f"{weights.color.path}: it was trained without a light field")
    kinds: list[OutputKind] = ["lightfield", "restored"] if include_restored else ["lightfield"]
    on_progress = adapt_public_callbacks(on_batch_progress, on_file_progress, on_message)
    runner = BatchRunner(Batch(engine=engine, outputs=outputs), weights, kinds, on_progress)
    return runner.run_jobs(runner.plan_jobs(inputs))
