"""Export a comparison of methods as a Markdown table, a LaTeX table and a figure."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels
from uie_cli.evaluation.comparison import MethodScores
from uie_cli.evaluation.registry import COMPARED_METRICS
from uie_cli.evaluation.scoring import prepare_for_scoring
from uie_cli.media.codecs import encode_image, read_image
from uie_cli.media.image import DecodedImage
from uie_cli.options import ANALYSIS_SIZE
from uie_cli.storage.manifest import commit_output
from uie_cli.storage.schemas import Provenance

CELL_PADDING = ((2, 38), (2, 2), (0, 0))  # in pixels; the bottom margin holds the caption
CAPTION_FONT = cv2.FONT_HERSHEY_SIMPLEX
CAPTION_FONT_SCALE = 0.45
CAPTION_LINE_HEIGHT = 16
LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "]": "{]}",
}


def build_table_rows(methods: Sequence[MethodScores], best_format: str = "{}") -> list[list[str]]:
    """Return a header row, a row of means per method, and a row of differences per later method.

    The best mean of each column is formatted with `best_format`, such as `"**{}**"`.
    """
    metrics = [COMPARED_METRICS[key] for key in methods[0].mean]
    best_means = {}
    for metric in metrics:
        means = [method.mean[metric.key] for method in methods]
        best_means[metric.key] = max(means) if metric.higher_is_better else min(means)

    rows = [["Method", *(metric.label for metric in metrics)]]
    for method in methods:
        row = [method.name]
        for metric in metrics:
            mean = method.mean[metric.key]
            text = f"{mean:.{metric.decimals}f}"
            row.append(best_format.format(text) if mean == best_means[metric.key] else text)
        rows.append(row)
    for method in methods[1:]:
        row = [f"{method.name} less {methods[0].name}"]
        for metric in metrics:
            mean, lower_bound, upper_bound = method.difference[metric.key]
            spec = f"+.{metric.decimals}f"
            row.append(f"{mean:{spec}} [{lower_bound:{spec}}, {upper_bound:{spec}}]")
        rows.append(row)
    return rows


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([^\w\s./-]|_)", r"\\\1", _replace_unprintable(text))


def _escape_latex(text: str) -> str:
    return _replace_unprintable(text).translate(str.maketrans(LATEX_ESCAPES))


def format_markdown_table(methods: Sequence[MethodScores]) -> str:
    """Return the table of `build_table_rows` as Markdown, with the best means in bold."""
    rows = [
        [_escape_markdown(name), *cells] for name, *cells in build_table_rows(methods, "**{}**")
    ]
    alignment_row = ["---"] + ["---:"] * len(methods[0].mean)
    rows.insert(1, alignment_row)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def format_latex_table(methods: Sequence[MethodScores]) -> str:
    """Return the table of `build_table_rows` as a LaTeX `tabular`, with the best means in bold."""
    rows = []
    for name, *cells in build_table_rows(methods, r"\textbf{{{}}}"):
        cells = [cell.replace("-", "$-$") for cell in cells]
        rows.append(" & ".join([_escape_latex(name), *cells]) + r" \\")
    header_rows = rows[:1]
    mean_rows = rows[1 : 1 + len(methods)]
    difference_rows = rows[1 + len(methods) :]

    column_spec = "l" + "r" * len(methods[0].mean)
    lines = [rf"\begin{{tabular}}{{{column_spec}}}", r"\hline"]
    for section in (header_rows, mean_rows, difference_rows):
        if section:
            lines += [*section, r"\hline"]
    lines.append(r"\end{tabular}")
    return "\n".join(lines) + "\n"


def _render_cell(path: Path, *caption_lines: str) -> Pixels:
    pixels = prepare_for_scoring(read_image(path), ANALYSIS_SIZE).astype(np.uint8)
    pixels = np.pad(pixels, CELL_PADDING, constant_values=255)
    for line_number, line in enumerate(caption_lines, start=1):
        origin = (4, ANALYSIS_SIZE + 1 + CAPTION_LINE_HEIGHT * line_number)
        text = _replace_unprintable(line)
        cv2.putText(
            pixels, text, origin, CAPTION_FONT, CAPTION_FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA
        )
    return pixels


def render_figure(methods: Sequence[MethodScores]) -> Pixels:
    """Return a uint8 image (H, W, 3) with a column per method, and one for any references.

    Its rows are the best, median and worst image of the first method, by the first metric.
    """
    metric = COMPARED_METRICS[next(iter(methods[0].mean))]
    order = np.argsort([item.scores[metric.key] for item in methods[0].image_scores])
    index_by_rank = {"best": order[-1], "median": order[len(order) // 2], "worst": order[0]}
    rows = []
    for rank, index in index_by_rank.items():
        cells = []
        for method in methods:
            item = method.image_scores[index]
            caption = f"{rank}: {metric.label} {item.scores[metric.key]:.2f}"
            cells.append(_render_cell(item.path, method.name, caption))
        if reference_path := methods[0].image_scores[index].reference_path:
            cells.append(_render_cell(reference_path, "reference", reference_path.name))
        rows.append(np.hstack(cells))
    return np.vstack(rows)


def export_comparison(
    methods: Sequence[MethodScores], output_directory: Path, *, overwrite: bool
) -> None:
    """Write table.md, table.tex and figure.png to `output_directory`.

    Without `overwrite`, raise `MediaError` for a file that uie did not write or that was modified.
    """
    contents_by_filename = {
        "table.md": format_markdown_table(methods).encode(),
        "table.tex": format_latex_table(methods).encode(),
        "figure.png": encode_image(DecodedImage(render_figure(methods)), "png", 100),
    }
    provenance = Provenance(stat_signature="", input_hash="scores", settings_hash="")
    for filename, contents in contents_by_filename.items():
        path = str(output_directory / filename)
        with commit_output(path, provenance, overwrite=overwrite) as temporary_path:
            temporary_path.write_bytes(contents)
