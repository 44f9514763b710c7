"""An input that the run does not change is copied, not encoded again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.batch import get_statuses, write_edits
from helpers.images import make_underwater_image, read_pixels, save_image
from helpers.videos import make_video

from uie_cli.enhance.correction import Correction
from uie_cli.enhance.enhancer import Enhancer
from uie_cli.media.notes import GAIN_MAP, ZEROED_DATA

KEEP_ORIGINAL = {
    "strength": 0,
    "exposure": 0,
    "warmth": 0,
    "tint": 0,
    "contrast": 1,
    "saturation": 1,
}
IDENTITY = Correction.from_array(np.eye(3, 4))


def save_input(name="a.jpg"):
    """Save an image with settings that uie's encoders do not reproduce. Return its bytes."""
    options = {} if name.endswith(".tif") else {"quality": 60, "compress_level": 0}
    return save_image(Path(name), **options).read_bytes()


@pytest.fixture
def set_correction(monkeypatch):
    """Return a function that makes the model predict a given correction for every image."""

    def replace_prediction(correction):
        monkeypatch.setattr(
            Enhancer, "predict_corrections", lambda _, images, **options: [correction] * len(images)
        )

    return replace_prediction


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.slow
def test_image_that_is_left_alone_is_copied(run_enhance, set_correction, name):
    set_correction(IDENTITY)
    original = save_input(name)
    assert run_enhance(name, "--compare")[name]["left_alone"]
    assert Path("enhanced", name).read_bytes() == original
    assert Path("enhanced/a.compare.jpg").exists()


@pytest.mark.parametrize("options", ["--warmth 0.05", "--detail", "--format png"])
def test_image_that_is_left_alone_is_encoded_if_an_option_changes_it(
    run_enhance, set_correction, options
):
    set_correction(IDENTITY)
    original = save_input()
    result_path = run_enhance("a.jpg", *options.split())["a.jpg"]["outputs"]["result"]
    assert Path(result_path).read_bytes() != original


def test_correction_of_small_subject_is_not_discarded(run_enhance, set_correction):
    grid = IDENTITY.grid.repeat(1, 1, 16, 16)
    grid[:, 3, 7:9, 7:9] = 0.3  # the red offset in the center
    set_correction(replace(IDENTITY, grid=grid))
    save_input("a.png")
    assert run_enhance("a.png")["a.png"]["left_alone"]
    change = read_pixels("enhanced/a.png").astype(int) - read_pixels("a.png")
    assert change[60, 80, 0] > 30


@pytest.mark.slow
def test_copied_image_notes_unused_quality(run_enhance):
    original = save_input()
    (note,) = run_enhance("a.jpg", "--strength", 0, "--quality", 30)["a.jpg"]["notes"]
    assert "--quality was not applied" in note
    assert Path("enhanced/a.jpg").read_bytes() == original


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
@pytest.mark.slow
def test_keep_original_edit_copies_input_under_any_sliders(run_enhance, name):
    if name == "a.jpg":
        save_input()
    else:
        make_video(name, [make_underwater_image()] * 2)
    edits_path = write_edits({name: KEEP_ORIGINAL})
    run_enhance(name, "--edits", edits_path, "--consistency", "lock", "--report")
    records = run_enhance(name, "--warmth", 0.4, "--consistency", "lock")
    assert (get_statuses(records), records[name]["edit"]) == (["skipped"], KEEP_ORIGINAL)
    assert Path("enhanced", name).read_bytes() == Path(name).read_bytes()
    assert list(Path("enhanced/.uie/previews").glob("*.json"))


@pytest.mark.slow
def test_keep_original_edit_encodes_video_if_codec_is_set(run_enhance):
    make_video("a.mp4", [make_underwater_image()] * 2)
    run_enhance("a.mp4", "--edits", write_edits({"a.mp4": KEEP_ORIGINAL}), "--codec", "h264")
    assert Path("enhanced/a.mp4").read_bytes() != Path("a.mp4").read_bytes()


@pytest.mark.slow
def test_copied_image_keeps_only_damage_note(run_enhance, monkeypatch):
    save_input()
    monkeypatch.setattr("uie_cli.media.metadata.xmp.list_notes", lambda _: [GAIN_MAP, ZEROED_DATA])
    assert run_enhance("a.jpg", "--strength", 0)["a.jpg"]["notes"] == [ZEROED_DATA]
