"""The `uie evaluate` command."""

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from uie_cli.cli import shared_options
from uie_cli.cli.console import (
    EXIT_FAILURE,
    create_progress_bar,
    escape_control_characters,
    get_console,
    handle_errors,
    print_json,
    print_message,
)
from uie_cli.errors import UsageError
from uie_cli.evaluation.registry import METRICS
from uie_cli.options import parse_size
from uie_cli.progress import ProgressEvent
from uie_cli.storage import schemas

if TYPE_CHECKING:
    from uie_cli.evaluation.comparison import MethodScores
    from uie_cli.evaluation.scoring import ImageScores

DEFAULT_OUTPUT_DIRECTORY = Path("scores")


def _escape_csv_cell(value: object) -> str:
    """Return `value` as text, with a leading apostrophe if a spreadsheet would evaluate it."""
    cell = escape_control_characters(value or "")
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _print_csv(items: "list[ImageScores]", metric_keys: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["file", *metric_keys, "cause"])
    for item in items:
        scores = [item.scores.get(key) for key in metric_keys]
        writer.writerow(
            [_escape_csv_cell(item.path), *scores, _escape_csv_cell(item.error_message)]
        )


def _serialize_evaluation(
    size: int | None,
    mean_scores: dict[str, float],
    items: "list[ImageScores]",
    methods: "list[MethodScores]",
) -> schemas.EvaluationJson:
    return {
        "size": size or "native",
        "mean": mean_scores,
        "files": [
            {
                "file": item.path,
                "reference": item.reference_path,
                "scores": item.scores,
                "cause": item.error_message,
            }
            for item in items
        ],
        "methods": [
            {"name": method.name, "mean": method.mean, "difference": method.difference}
            for method in methods
        ],
    }


def print_mean_scores(items: "list[ImageScores]", size: int | None) -> None:
    """Print a table of mean scores on stdout. `items` were scored at `size`, or None if native."""
    from rich.table import Column, Table

    from uie_cli.evaluation.scoring import compute_mean_scores

    scored_count = sum(not item.error_message for item in items)
    size_label = f"{size}x{size}" if size else "native size"
    title = f"{scored_count} images at {size_label}"
    table = Table("Metric", Column("Mean", justify="right"), "Variant", "Usual range", title=title)
    for key, mean in compute_mean_scores(items).items():
        metric = METRICS[key]
        table.add_row(metric.label, f"{mean:.4f}", metric.variant, metric.typical_range)
    if table.rows:
        get_console(stderr=False).print(table)


def _print_comparison(methods: "list[MethodScores]") -> None:
    from rich.table import Table

    from uie_cli.evaluation.export import build_table_rows

    header, *rows = build_table_rows(methods)
    image_count = len(methods[0].image_scores)
    table = Table(*header, title=f"{image_count} images; differences with paired 95% intervals")
    for row in rows:
        table.add_row(*map(escape_control_characters, row))
    get_console(stderr=False).print(table)


def exit_on_failures(items: "list[ImageScores]") -> None:
    """If any of `items` was not scored, print each error and exit with `EXIT_FAILURE`."""
    failures = [item for item in items if item.error_message]
    for item in failures:
        print_message(f"not scored: {item.path}: {item.error_message}", "red")
    if failures:
        raise Exit(EXIT_FAILURE)


def _score_methods(
    result_paths: list[Path], reference_path: Path | None, size: int | None
) -> "dict[Path, list[ImageScores]]":
    """Score each of `result_paths` behind a progress bar."""
    from uie_cli.evaluation.scoring import score_results

    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task("Scoring", total=None)

        def on_progress(event: ProgressEvent) -> None:
            progress_bar.update(task_id, completed=event.completed, total=event.total)

        return {
            path: score_results(path, reference_path, size, on_progress) for path in result_paths
        }


def _check_compared_directories(paths: list[Path]) -> None:
    """Raise `UsageError` unless `paths` are distinct, and none of them is a file."""
    resolved_paths = set()
    for path in paths:
        if path.is_file():
            raise UsageError(f"--versus compares directories, but {path} is a file")
        if path.resolve() in resolved_paths:
            raise UsageError(f"--versus {path} is already in the comparison")
        resolved_paths.add(path.resolve())


@handle_errors
def evaluate(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="An image to score, or a directory of images.")
    ],
    references: Annotated[
        Path | None,
        Argument(
            metavar="REFERENCES",
            help="The ground-truth image, or a directory of them that is matched by file name.",
        ),
    ] = None,
    size: Annotated[
        str,
        Option(
            metavar="N|native",
            help="Resize the images to N x N pixels before scoring. Papers use 256.",
        ),
    ] = "native",
    versus: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Compare with another method's results. It can be repeated."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Write table.md, table.tex and figure.png to this directory.",
            show_default="scores, if --versus is given",
        ),
    ] = None,
    overwrite: shared_options.OverwriteOption = False,
    as_json: shared_options.JsonOption = False,
    as_csv: Annotated[
        bool, Option("--csv", help="Print the scores of each file as CSV on stdout.")
    ] = False,
) -> None:
    """Score images with UIQM and UCIQE, and against references with PSNR, SSIM, MSE and PCQI."""
    parsed_size = parse_size(size)
    scoring_size = None if parsed_size == "native" else parsed_size
    if as_json and as_csv:
        raise UsageError("give only one of --json and --csv")
    if overwrite and not (output or versus):
        raise UsageError("--overwrite requires -o or --versus; otherwise no file is written")
    if versus:
        _check_compared_directories([results, *versus])
    from uie_cli.evaluation.comparison import compare_methods
    from uie_cli.evaluation.export import export_comparison
    from uie_cli.evaluation.scoring import compute_mean_scores

    items_by_method = _score_methods([results, *(versus or ())], references, scoring_size)
    all_items = [item for items in items_by_method.values() for item in items]
    mean_scores = compute_mean_scores(items_by_method[results])
    methods = compare_methods(items_by_method) if versus or output else []

    if as_json:
        print_json(_serialize_evaluation(scoring_size, mean_scores, all_items, methods))
    elif as_csv:
        _print_csv(all_items, list(mean_scores))
    elif versus:
        _print_comparison(methods)
    else:
        print_mean_scores(all_items, scoring_size)
    if methods:
        output_directory = output or DEFAULT_OUTPUT_DIRECTORY
        export_comparison(methods, output_directory, overwrite=overwrite)
        print_message(f"Wrote table.md, table.tex and figure.png to {output_directory}")
    exit_on_failures(all_items)
