from pathlib import Path

import numpy as np
import pytest
from helpers.images import (
    compute_max_abs_error,
    compute_mean_color,
    load_clean_image,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
)
from helpers.videos import make_video, read_rgb_frames
from skimage.color import rgb2lab

import uie_cli
from uie_cli import Look
from uie_cli.enhance.adjustments import build_adjustment_matrix


def enhance_to_lab(photo, **adjustments):
    return rgb2lab(uie_cli.load(look=Look(**adjustments)).enhance(photo))


@pytest.mark.slow
@pytest.mark.parametrize(
    "photo",
    [make_underwater_image(), load_clean_image("astronaut")],
    ids=["corrected", "unchanged"],
)
def test_each_adjustment_moves_the_result_in_the_documented_direction(photo):
    baseline = enhance_to_lab(photo)
    for name, axis in ("exposure", 0), ("tint", 1), ("warmth", 2):
        for sign in 1, -1:
            assert (
                sign * (enhance_to_lab(photo, **{name: sign / 2}) - baseline)[..., axis].mean() >= 2
            )
    assert enhance_to_lab(photo, contrast=1.5)[..., 0].std() >= baseline[..., 0].std() + 2
    chroma, saturated_chroma = (
        np.hypot(x[..., 1], x[..., 2]).mean()
        for x in (baseline, enhance_to_lab(photo, saturation=1.5))
    )
    assert saturated_chroma >= 1.3 * chroma


def test_default_adjustment_matrix_is_the_identity():
    assert np.array_equal(build_adjustment_matrix(Look()), np.eye(3, 4))


def test_one_stop_of_exposure_doubles_the_light():
    gray = np.full((8, 8, 3), 118, np.uint8)  # 18%
    assert compute_max_abs_error(uie_cli.load(look=Look(exposure=1)).enhance(gray), 162) <= 1


@pytest.mark.slow
def test_adjustments_apply_to_videos_and_luts_but_not_to_saved_corrections(
    run_enhance, run_external_tool
):
    adjustments = ["--warmth", 0.5, "--exposure", -0.4, "--saturation", 1.2]
    make_video("a.mp4", [make_underwater_image()] * 2)
    run_enhance(
        "a.mp4",
        save_image(Path("in/a.png"), read_rgb_frames("a.mp4")[0]),
        *adjustments,
        "-o",
        "adjusted",
    )
    run_enhance("a.mp4", "in/a.png", "-o", "baseline")
    video_change, image_change = (
        compute_mean_color(read(f"adjusted/{name}")) - compute_mean_color(read(f"baseline/{name}"))
        for read, name in ((read_rgb_frames, "a.mp4"), (read_pixels, "in/a.png"))
    )
    assert (
        compute_max_abs_error(video_change, image_change)
        < 2
        < compute_max_abs_error(video_change, 0) / 10
    )
    run_enhance("in", "--save-correction", "plain.json", "-o", "plain")
    run_enhance("in", "--save-correction", "c.json", "--lut", "c.cube", *adjustments)
    assert Path("c.json").read_bytes() == Path("plain.json").read_bytes()
    run_external_tool("ffmpeg", "-i", "in/a.png", "-vf", "lut3d=c.cube", "graded.png")
    assert psnr(read_pixels("graded.png"), read_pixels("enhanced/a.png")) >= 40
    assert psnr(read_pixels("plain/a.png"), read_pixels("enhanced/a.png")) < 30
