"""Previews and thumbnails against the files that the same slider values give."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers.images import make_green_seabed, make_underwater_image, read_pixels, save_image
from helpers.videos import make_video

from uie_cli import Enhancer
from uie_cli.enhance.correction import Correction

pytestmark = pytest.mark.slow

MAX_ERROR = 6  # in 8-bit code values
SLIDER_CASES = [
    {},
    {"exposure": -1.5},
    {"strength": 0.5},
    {"strength": 1.5, "warmth": 0.4, "tint": -0.3, "contrast": 0.7, "saturation": 1.2},
]


def make_sunlit_seabed():
    """Return a smooth 160x120 scene, with a highlight that a correction pushes beyond white."""
    rows, columns = np.indices((120, 160))
    sunlight = np.exp(-((rows - 40) ** 2 + (columns - 100) ** 2) / 500)[..., None]
    seabed = cv2.GaussianBlur(make_green_seabed(160, 120), (0, 0), 3)
    return (seabed + sunlight * ((200, 245, 240) - seabed)).round().astype(np.uint8)


def read_rgb(path):
    pixels = np.atleast_3d(read_pixels(path))
    return pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels[..., :3]


def compute_max_error(preview, expected):
    """Return the largest error of any 3x3 mean, which averages out the preview's JPEG noise."""
    return np.abs(cv2.blur(preview - expected, (3, 3))).max()


def to_options(slider_values):
    return [f"--{name}={value}" for name, value in slider_values.items()]


def make_correction(shoulder, temporal_gain=0.0):
    """Return a correction that pushes values beyond both black and white."""
    matrix = [[2.4, 0, 0, -0.4], [0, 2, 0, -0.4], [0, 0, 2, -0.4]]
    return replace(
        Correction.from_array(matrix),
        shoulder=torch.full((1, 1, 1, 1), shoulder),
        gate=torch.full((1, 1, 1, 1), 0.7),
        temporal_offset_matrix=temporal_gain * torch.eye(3, 4)[None],
    )


@pytest.mark.parametrize(
    "correction",
    [None, make_correction(shoulder=0.0), make_correction(shoulder=0.45, temporal_gain=0.3)],
    ids=["model", "clamped", "wide-shoulder-and-temporal-offset"],
)
def test_preview_matches_file_in_highlights(page, run_enhance, monkeypatch, correction):
    if correction is not None:
        monkeypatch.setattr(Enhancer, "predict_corrections", lambda *_, **__: [correction])
    run_enhance(save_image(Path("a.png"), make_sunlit_seabed()), "--report")
    page.load_report()
    page.open_item("a.png")
    for slider_values in SLIDER_CASES:
        page.click_element("#reset")
        page.set_sliders(**slider_values)
        run_enhance("a.png", "-o", "expected", *to_options(slider_values))
        error = compute_max_error(page.read_preview(), read_rgb("expected/a.png"))
        assert error <= MAX_ERROR, slider_values
    page.press_keys("b")
    assert compute_max_error(page.read_preview(), read_rgb("a.png")) <= MAX_ERROR


def test_preview_matches_file_for_letterbox_alpha_and_grayscale(page, run_enhance):
    scene = make_sunlit_seabed()
    alpha = np.full((120, 160), 255, np.uint8)
    alpha[:, :48] = 0
    images = {
        "letterbox.png": np.pad(scene, ((24, 24), (0, 0), (0, 0))),
        "alpha.png": np.dstack([scene, alpha]),
        "gray.png": scene[..., 1],
    }
    for name, pixels in images.items():
        save_image(Path("dive", name), pixels)
    run_enhance("dive", "--report", "--contrast", 0.5, "--warmth", 0.8)
    page.load_report()
    for name in images:
        page.open_item(name)
        assert compute_max_error(page.read_preview(), read_rgb(f"enhanced/{name}")) <= MAX_ERROR


def test_thumbnail_shows_command_options_and_edit(page, run_enhance, apply_edits):
    pixels = cv2.resize(make_sunlit_seabed(), (640, 480), interpolation=cv2.INTER_CUBIC)
    run_enhance(save_image(Path("a.png"), pixels), "--report", "--warmth", 0.6)

    def assert_thumbnail_matches_file():
        expected = cv2.resize(read_rgb("enhanced/a.png"), (320, 240), interpolation=cv2.INTER_AREA)
        assert compute_max_error(page.read_thumbnail("a.png"), expected) <= MAX_ERROR

    page.load_report()
    assert_thumbnail_matches_file()
    page.edit_item("a.png", exposure=-1.5)
    apply_edits()
    assert_thumbnail_matches_file()


def test_video_preview_has_four_frames(page, run_enhance):
    make_video("a.mp4", [make_underwater_image(1, 161, 120)] * 8, "yuv444p")
    run_enhance("a.mp4", "--report")
    page.load_report()
    page.open_item("a.mp4")
    assert page.read_preview().shape[:2] == (2 * 120, 2 * 161)


def test_item_without_preview_can_be_edited(page, create_report):
    create_report(["a.png"])
    shutil.rmtree("enhanced/.uie/previews")
    page.load_report()
    page.open_item("a.png")
    page.set_sliders(exposure=1)
    assert page.get_text("#preview-state") == "No preview"
    assert "Edited" in page.get_texts("#item-badges .badge")
