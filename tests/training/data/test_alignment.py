"""Registration of edited references."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.images import make_green_seabed, psnr, save_image, to_uint8
from helpers.training import cache_directories

pytestmark = pytest.mark.slow
DEGRADED = make_green_seabed(800, 600)
REFERENCE = to_uint8(255 * (DEGRADED / 255 * (3, 1.3, 1.1) - (0.1, 0.2, 0.15)).clip(0) ** 0.8)


def cache_references(*references):
    for index, reference in enumerate(references):
        save_image(Path(f"raw/{index}.png"), DEGRADED)
        save_image(Path(f"edited/{index}.png"), np.ascontiguousarray(reference))
    return cache_directories("raw", "edited")


@pytest.mark.parametrize("seed", range(8))
def test_alignment_registers_cropped_rotated_mirrored_and_watermarked_reference(seed):
    rng = np.random.default_rng(seed)
    rotation = cv2.getRotationMatrix2D((400, 300), rng.uniform(-5, 5), 1)
    top, left = rng.integers(40, 150, 2)
    edit = cv2.warpAffine(REFERENCE, rotation, (800, 600))[top : top + 380, left : left + 520]
    edit = np.rot90(edit if seed < 4 else edit[:, ::-1], seed)
    scale = rng.uniform(0.6, 1.5)
    edit = cv2.resize(edit, None, fx=scale, fy=scale)
    cv2.putText(edit, "(c) Diver", (10, len(edit) - 15), 0, scale, (255, 255, 255), 3)
    cache, skipped_files = cache_references(REFERENCE, edit)
    assert (skipped_files, cache.registered_count) == ([], 1)
    expected, actual = cache[0], cache[1]
    valid_mask = actual[6] > 0
    assert np.array_equal(actual[:3], expected[:3])  # The input is not cropped.
    assert 0.36 < valid_mask.mean() < 380 * 520 / 800 / 600
    assert psnr(actual[3:6, valid_mask], expected[3:6, valid_mask]) > 35


def test_alignment_reports_reason_for_each_rejected_pair():
    other_scene, small_crop = make_green_seabed(800, 600, seed=1), REFERENCE[100:220, 100:240]
    _, skipped_files = cache_references(other_scene, small_crop, 0 * REFERENCE)
    expected_reasons = "another scene", "under 5%", "blank"
    for (_, error_message), expected in zip(skipped_files, expected_reasons, strict=True):
        assert expected in error_message
