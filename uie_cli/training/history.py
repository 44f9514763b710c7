"""The files that show a run's progress: the log, the curves and the preview."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels
from uie_cli.media.codecs import encode_image
from uie_cli.media.image import DecodedImage
from uie_cli.storage.atomic import write_atomic
from uie_cli.training.records import ValidationRecord
from uie_cli.training.schema import LOG_COLUMNS, serialize_log_row

LOG_FILENAME = "log.csv"
CURVES_FILENAME = "curves.png"
PREVIEW_FILENAME = "preview.jpg"
AXIS_COLOR = (60, 60, 60)
CURVE_COLOR = (20, 110, 200)


def write_validation_preview(run_directory: Path, preview: Pixels) -> None:
    """Write the uint8 RGB `preview` (H, W, 3) to PREVIEW_FILENAME in `run_directory`."""
    write_atomic(run_directory / PREVIEW_FILENAME, encode_image(DecodedImage(preview), "jpg", 92))


def _plot_curve(title: str, points: Sequence[tuple[int, float]], last_step: int) -> Pixels:
    """Return a chart (300, 440, 3) of `points`, each a step and a value."""
    chart = np.full((300, 440, 3), 255, np.uint8)

    def draw_label(text: str, x: int, y: int) -> None:
        cv2.putText(chart, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, AXIS_COLOR, 1, cv2.LINE_AA)

    cv2.rectangle(chart, (70, 35), (420, 265), AXIS_COLOR)
    draw_label(title, 70, 24)
    draw_label("step 0", 70, 285)
    draw_label(str(last_step), 420 - 9 * len(str(last_step)), 285)
    if points:
        steps, values = np.array(points, float).T
        draw_label(f"{values.max():.4g}", 6, 50)
        draw_label(f"{values.min():.4g}", 6, 260)
        x = 70 + 350 * steps / max(last_step, 1)
        y = 45 + 210 * (values.max() - values) / max(np.ptp(values), 1e-9)
        vertices = np.stack((x, y), 1).astype(np.int32)
        cv2.polylines(chart, [vertices], False, CURVE_COLOR, 2, cv2.LINE_AA)
        cv2.circle(chart, vertices[-1].tolist(), 4, CURVE_COLOR, -1, cv2.LINE_AA)
    return chart


def write_history(run_directory: Path, history: Sequence[ValidationRecord]) -> None:
    """Write the non-empty `history` to LOG_FILENAME and CURVES_FILENAME in `run_directory`."""
    log = io.StringIO()
    csv.writer(log).writerows([list(LOG_COLUMNS), *map(serialize_log_row, history)])
    write_atomic(run_directory / LOG_FILENAME, log.getvalue().encode())
    curves = {
        "training loss": [
            (record.step, record.training_loss)
            for record in history
            if record.training_loss is not None
        ],
        "validation PSNR (dB)": [(record.step, record.psnr) for record in history],
        "validation SSIM": [(record.step, record.ssim) for record in history],
    }
    charts = [_plot_curve(title, points, history[-1].step) for title, points in curves.items()]
    encoded = encode_image(DecodedImage(np.hstack(charts)), "png", 100)
    write_atomic(run_directory / CURVES_FILENAME, encoded)
