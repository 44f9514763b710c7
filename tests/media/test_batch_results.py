"""A batch passes its options to the decoders, and reports the notes of the codecs."""

from pathlib import Path

import numpy as np
import pytest
from helpers.images import load_clean_image, make_seabed, to_uint8
from media.dng_files import WATER_TYPES, encode_dng, simulate_sensor
from media.image_files import SCENE_16_BIT, encode_heic, encode_with_pillow

from uie_cli.media.codecs import read_image
from uie_cli.media.notes import ZEROED_DATA


@pytest.mark.slow
def test_lock_treats_equal_sensor_values_equally(run_enhance):
    first = simulate_sensor(to_uint8(make_seabed(160, 120)), *WATER_TYPES["green"])
    second = simulate_sensor(load_clean_image("coffee"), *WATER_TYPES["blue"])
    second[:40] = first[:40]
    Path("a.dng").write_bytes(encode_dng(first))
    Path("b.dng").write_bytes(encode_dng(second))

    run_enhance("a.dng", "b.dng", "--consistency", "lock")

    a, b = (read_image(Path(f"enhanced/{name}.tif")).pixels for name in "ab")
    assert np.array_equal(a[:30], b[:30])


@pytest.mark.slow
def test_10_bit_heic_note_names_format_that_keeps_depth(run_enhance):
    Path("a.heic").write_bytes(encode_heic(SCENE_16_BIT, "RGB;16"))
    (note,) = run_enhance("a.heic")["a.heic"]["notes"]
    assert "--format png" in note
    assert run_enhance("a.heic", "--format", "png")["a.heic"]["notes"] == []
    assert read_image(Path("enhanced/a.png")).pixels.dtype == np.uint16


@pytest.mark.slow
def test_damage_note_is_reported_for_unchanged_image(run_enhance):
    data = encode_with_pillow("WEBP", quality=95)
    Path("a.webp").write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert run_enhance("a.webp", "--strength", 0)["a.webp"]["notes"] == [ZEROED_DATA]
