from pathlib import Path

import numpy as np
import pytest
from helpers.images import load_clean_image, make_underwater_image, save_image
from helpers.training import apply_look, cache_directories

from uie_cli.errors import MediaError
from uie_cli.media.codecs import read_image
from uie_cli.training.data.cache import list_training_files, load_aligned_pair, load_resized_pair

LETTERBOX_PADDING = ((0, 0), (40, 40), (0, 0))


@pytest.mark.slow
def test_cache_matches_pairs_by_stem_and_reports_every_skipped_file():
    scene, other_scene = make_underwater_image(1), make_underwater_image(2)
    files = {
        "raw/day1/Reef.JPG": scene, "edited/export/reef.tif": apply_look(make_underwater_image(1, 320, 240)),
        "raw/a/same.png": scene, "edited/a/same.png": scene,
        "raw/b/same.png": other_scene, "edited/b/same.png": other_scene,
        "raw/orphan.png": scene, "edited/unmatched.png": scene,
        "raw/twice.png": scene, "edited/twice.png": scene, "edited/twice.jpg": scene,
        "raw/crop.png": scene, "edited/crop.png": scene[6:-6, 8:-8],
        "raw/other.png": scene, "edited/other.png": other_scene,
        "raw/black.png": 0 * scene, "edited/black.png": 0 * scene,
        "raw/truncated.png": scene,
    }  # fmt: skip
    for name, pixels in files.items():
        save_image(Path(name), pixels)
    truncated_path = Path("edited/truncated.png")
    truncated_path.write_bytes(Path("raw/truncated.png").read_bytes()[:500])
    with pytest.raises(MediaError) as decode_error:
        read_image(truncated_path)
    cache, skipped_files = cache_directories("raw", "edited")
    expected = {
        "raw/orphan.png": " in edited", "edited/unmatched.png": " in raw",
        "raw/twice.png": "ambiguous", "edited/twice.png": "ambiguous", "edited/twice.jpg": "ambiguous",
        "raw/other.png": "cannot be aligned",
        "raw/black.png": "blank",
        "edited/truncated.png": str(decode_error.value),
    }  # fmt: skip
    assert (len(cache), cache.registered_count) == (4, 1)
    assert {path.as_posix() for path, _ in skipped_files} == set(expected)
    assert all(expected[path.as_posix()] in message for path, message in skipped_files)


def test_raw_file_and_its_jpeg_both_match_reference():
    for name in "raw/a.DNG", "raw/a.JPG", "edited/export/a.jpg":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    pairs, skipped_files = list_training_files([Path("raw"), Path("edited")])
    assert ([path.name for path, _ in pairs], skipped_files) == (["a.DNG", "a.JPG"], [])


@pytest.mark.parametrize("loader", [None, load_aligned_pair])
def test_letterbox_of_input_is_cropped_from_reference(loader):
    reference = load_clean_image("chelsea")
    padded_reference = np.pad(reference, LETTERBOX_PADDING, constant_values=90)
    save_image(Path("a/0.png"), np.pad(make_underwater_image(0), LETTERBOX_PADDING))
    save_image(Path("b/0.png"), padded_reference.repeat(2, 0).repeat(2, 1))
    save_image(Path("a/1.png"), make_underwater_image(0))
    save_image(Path("b/1.png"), reference.repeat(2, 0).repeat(2, 1))
    cache, _ = cache_directories("a", "b", loader=loader)
    assert np.array_equal(cache[0], cache[1])


def test_load_resized_pair_keeps_letterbox_and_masks_nothing():
    save_image(Path("a/0.png"), np.pad(make_underwater_image(0), LETTERBOX_PADDING))
    save_image(Path("b/0.png"), load_clean_image("rocket"))  # Registration would reject it.
    cache, _ = cache_directories("a", "b", loader=load_resized_pair)
    assert not cache[0][:3, :, :40].any()
    assert cache[0][6].min() == 255
