"""Show the progress of a batch, print its summary and set the exit status."""

import math
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from uie_cli.cli.console import EXIT_FAILURE, create_progress_bar, print_json, print_message
from uie_cli.progress import BatchProgressCallback, FileProgressCallback, MessageCallback
from uie_cli.storage import schemas

if TYPE_CHECKING:
    from rich.progress import Progress

    from uie_cli.batch.runner import BatchResult

STAGE_LABELS = {"survey": "Analyzing", "enhance": "Enhancing"}


class BatchProgressDisplay:
    """Two tasks of `bar`: the files of the batch, and the frames or tiles of the current file."""

    def __init__(self, bar: "Progress") -> None:
        self._bar = bar
        self._batch_task = bar.add_task("Planning", total=None)
        self._file_task = bar.add_task("", visible=False)
        self._current_path = ""

    def update_batch(self, stage: str, completed: float, total: int) -> None:
        label = f"{STAGE_LABELS[stage]} {int(completed)}/{total}"
        self._bar.update(self._batch_task, description=label, completed=completed, total=total)
        self._bar.update(self._file_task, visible=completed % 1 > 0)

    def update_file(self, path: str, completed: int, total: int, unit: str) -> None:
        if path != self._current_path:  # Restart the estimate of the remaining time.
            self._bar.reset(self._file_task)
            self._current_path = path
        count = f"{completed}/{max(total, completed)}" if total else str(completed)
        self._bar.update(
            self._file_task,
            description=f"  {count} {unit}",
            completed=completed,
            total=total or math.inf,
            visible=True,
        )


def _serialize_batch_result(batch_result: "BatchResult") -> schemas.BatchJson:
    files: list[schemas.FileJson] = [
        {
            "input": result.input,
            "status": result.status,
            "outputs": {str(kind): path for kind, path in result.outputs.items()},
            "cause": result.cause,
            "renamed": result.renamed,
            "notes": result.notes,
            "left_alone": result.left_alone,
            "edit": result.edit,
        }
        for result in batch_result.outcomes
    ]
    return {
        "device": batch_result.device,
        "files": files,
        "passed_over": batch_result.ignored_extension_counts,
    }


def _print_warning(message: str) -> None:
    print_message(message, "yellow")


def _print_file_messages(batch_result: "BatchResult") -> None:
    for result in batch_result.outcomes:
        if result.renamed and result.status == "done":
            path = next(iter(result.outputs.values()))
            print_message(f"renamed: {result.input}: another input has its name, so it is {path}")
        for note in result.notes:
            print_message(f"note: {result.input}: {note}", "yellow")
    for result in batch_result.failures:
        print_message(f"failed: {result.input}: {result.cause}", "red")


def _print_totals(batch_result: "BatchResult", output_path: Path, elapsed_seconds: float) -> None:
    results = batch_result.outcomes
    if unchanged_count := sum(result.left_alone for result in results):
        print_message(
            f"{unchanged_count} left alone, as already corrected or without contrast: --json and "
            "--report list them. --always corrects those that look already corrected.",
            "yellow",
        )
    if edited_count := sum(bool(result.edit) for result in results):
        print_message(
            f"{edited_count} with edits from the review page, kept until they are reset there."
        )
    if ignored_counts := batch_result.ignored_extension_counts:
        descriptions = [
            f"{count} {suffix or 'without an extension'}"
            for suffix, count in ignored_counts.items()
        ]
        print_message(f"Ignored, as neither images nor videos: {', '.join(descriptions)}.")
    counts = Counter(result.status for result in results)
    device = f" on {batch_result.device}" if batch_result.device else ""
    location = f" Results are in {output_path}" if counts["done"] or counts["skipped"] else ""
    print_message(
        f"{counts['done']} done, {counts['skipped']} skipped as up to date, "
        f"{counts['failed']} failed, in {elapsed_seconds:.1f} s{device}.{location}"
    )
    if batch_result.report_path:
        print_message(f"Report: {batch_result.report_path}")


def run_and_summarize_batch(
    run_batch: Callable[
        [BatchProgressCallback, FileProgressCallback, MessageCallback], "BatchResult"
    ],
    output_path: Path,
    *,
    as_json: bool,
) -> None:
    """Run a batch with a progress bar, print its summary, and exit with 1 if a file failed.

    Args:
        run_batch: Runs the batch with the callbacks that it receives.
        output_path: The value of `-o`.
        as_json: Whether to also print the result as JSON on stdout.
    """
    start_time = time.monotonic()
    with create_progress_bar() as bar:
        display = BatchProgressDisplay(bar)
        batch_result = run_batch(display.update_batch, display.update_file, _print_warning)
    _print_file_messages(batch_result)
    _print_totals(batch_result, output_path, time.monotonic() - start_time)
    if as_json:
        print_json(_serialize_batch_result(batch_result))
    if batch_result.failures:
        raise typer.Exit(EXIT_FAILURE)
