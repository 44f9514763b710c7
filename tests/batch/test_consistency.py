"""`--consistency`, `--save-correction`, `--correction` and `--lut` on directories of images."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers.batch import get_statuses
from helpers.images import make_underwater_image, psnr, read_pixels, save_image

import uie_cli

SEABED = make_underwater_image(0, 640, 240)
FRAME_COUNT, FRAME_STEP, FRAME_WIDTH = 10, 40, 280


def save_transect(directory="in", indices=range(FRAME_COUNT)):
    """Save overlapping crops of `SEABED`, as a camera that moves along it would."""
    for index in indices:
        left = index * FRAME_STEP
        save_image(Path(directory, f"{index}.png"), SEABED[:, left : left + FRAME_WIDTH])


def compute_overlap_errors(directory):
    """Return the absolute differences between consecutive results where they overlap."""
    frames = [read_pixels(f"{directory}/{index}.png").astype(float) for index in range(FRAME_COUNT)]
    return np.abs([a[:, FRAME_STEP:] - b[:, :-FRAME_STEP] for a, b in pairwise(frames)])


@pytest.mark.slow
def test_smooth_halves_overlap_error_and_lock_removes_it(run_enhance):
    save_transect()
    for mode in "none", "smooth", "lock":
        run_enhance("in", "--consistency", mode, "-o", mode)
    assert compute_overlap_errors("lock").max() <= 1
    assert compute_overlap_errors("smooth").mean() <= compute_overlap_errors("none").mean() / 2
    original, independent, locked = (
        read_pixels(f"{name}/5.png") for name in ("in", "none", "lock")
    )
    assert psnr(locked, independent) > psnr(original, independent) + 6


@pytest.mark.parametrize("mode", ["smooth", "lock"])
@pytest.mark.slow
def test_rerun_reproduces_deleted_result_and_new_frame_redoes_only_its_group(run_enhance, mode):
    save_transect("in/a", range(4))
    save_transect("in/b", range(2))
    arguments = "in", "--consistency", mode
    run_enhance(*arguments)
    result_path = Path("enhanced/a/2.png")
    expected = result_path.read_bytes()

    result_path.unlink()
    assert get_statuses(run_enhance(*arguments)) == ["skipped"] * 2 + ["done"] + ["skipped"] * 3
    assert result_path.read_bytes() == expected

    save_transect("in/a", [4])
    assert get_statuses(run_enhance(*arguments)) == ["done"] * 5 + ["skipped"] * 2


@pytest.mark.slow
def test_smooth_skips_results_when_new_frame_shows_another_scene(run_enhance):
    save_transect(indices=range(3))
    run_enhance("in", "--consistency", "smooth")
    save_image(Path("in/9.png"), 255 - SEABED)
    assert get_statuses(run_enhance("in", "--consistency", "smooth")) == ["skipped"] * 3 + ["done"]


@pytest.mark.slow
def test_saved_correction_and_lut_reproduce_locked_result(run_uie, run_enhance, run_external_tool):
    save_transect(indices=range(3))
    run_enhance("in", "--consistency", "lock", "--save-correction", "c.json", "--lut", "c.cube")
    expected = read_pixels("enhanced/1.png")

    run_enhance("in/1.png", "--correction", "c.json", "-o", "again")
    assert np.array_equal(read_pixels("again/1.png"), expected)

    refusal = run_uie("enhance", "in/0.png", "--save-correction", "c.json", status=2)
    assert "--overwrite" in refusal.stderr

    run_external_tool("ffmpeg", "-i", "in/1.png", "-vf", "lut3d=c.cube", "graded.png")
    assert psnr(read_pixels("graded.png"), expected) >= 40


@pytest.mark.parametrize("options", ["--consistency lock", "--correction c.json"])
@pytest.mark.slow
def test_lock_does_not_treat_dark_edge_as_letterbox(run_enhance, options):
    save_transect(indices=range(2))
    run_enhance("in", "--save-correction", "c.json", "-o", "first")
    banded = SEABED[:, :FRAME_WIDTH].copy()
    banded[:30] = banded[100:110] = (12, 14, 16)
    save_image(Path("in/band.png"), banded)
    run_enhance("in", *options.split())
    result = read_pixels("enhanced/band.png")
    assert np.array_equal(result[:10], result[100:110])
    assert not np.array_equal(result[:10], banded[:10])


@pytest.mark.slow
def test_lock_analyzes_bounded_number_of_files(monkeypatch):
    monkeypatch.setattr("uie_cli.batch.analysis.MAX_LOCK_FILES", 4)
    save_transect()
    totals = {}

    def record_total(stage, completed, total):
        totals[stage] = total

    uie_cli.enhance_files(["in"], uie_cli.Batch(consistency="lock"), record_total)
    assert totals == {"survey": 4, "enhance": FRAME_COUNT}
    assert compute_overlap_errors("enhanced").max() == 0
