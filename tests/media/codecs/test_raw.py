"""Camera RAW development."""

import io
from pathlib import Path

import numpy as np
import pytest
import rawpy
import tifffile
from helpers.images import compute_max_abs_error, load_clean_image, make_seabed, psnr, to_uint8
from media.dng_files import (
    DAYLIGHT_NEUTRAL,
    DNG_VERSION,
    RGGB_PATTERN,
    WATER_TYPES,
    WHITE_LEVEL,
    encode_dng,
    simulate_sensor,
)
from media.image_files import MAKE_TAG, SCENE, encode_with_tifffile, make_xmp

import uie_cli
from uie_cli.media.codecs import decode_image, read_image
from uie_cli.media.content_hash import hash_image_content

UNIT_AS_SHOT_NEUTRAL = (50728, "2I", 3, (1, 1) * 3, True)
XMP_TAG = 700
WIDTH, HEIGHT = 320, 240
SCENE_NAMES = ("coffee", "chelsea", "astronaut", "seabed")
GREEN_WATER = WATER_TYPES["green"]


def load_scene(name):
    if name == "seabed":
        return to_uint8(make_seabed(WIDTH, HEIGHT))
    return load_clean_image(name, WIDTH, HEIGHT).copy()


def decode_dng(data, **options):
    return decode_image(data, ".dng", **options).pixels


def decode_with_libraw(data):
    """Develop `data` at the camera's white balance, clipping negative red."""
    with rawpy.imread(io.BytesIO(data)) as raw:
        return raw.postprocess(
            use_camera_wb=True,
            no_auto_bright=True,
            output_bps=16,
            gamma=(2.4, 12.92),
            adjust_maximum_thr=0,
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_enhance_develops_raw_at_full_size_without_brightening(run_enhance, name):
    tags = [DNG_VERSION, (MAKE_TAG, "s", 0, "Maker", True), UNIT_AS_SHOT_NEUTRAL]
    mosaic = np.full((120, 160), 6554, np.uint16)  # 10% of full scale, which is 0.349 in sRGB
    with tifffile.TiffWriter(name) as file:
        file.write(SCENE[:12, :16], subfiletype=1, subifds=1, extratags=tags, metadata=None)
        file.write(mosaic, photometric="cfa", extratags=RGGB_PATTERN, metadata=None)

    run_enhance(name, "--strength", 0)

    result = read_image(Path("enhanced/a.tif"))
    assert (result.pixels.shape, result.pixels.dtype) == ((120, 160, 3), np.uint16)
    assert np.median(result.pixels) / 65535 == pytest.approx(0.349, abs=0.01)
    assert b"Maker" in result.exif


def test_decode_raw_is_independent_of_highlights_elsewhere():
    def decode_pixel(highlight_value):
        mosaic = np.full((64, 64), 9000, np.uint16)
        mosaic[:8, :8] = highlight_value
        tags = [DNG_VERSION, *RGGB_PATTERN, WHITE_LEVEL, UNIT_AS_SHOT_NEUTRAL]
        data = encode_with_tifffile(mosaic, photometric="cfa", extratags=tags)
        return decode_image(data, ".dng").pixels[40, 40].tolist()

    assert decode_pixel(52000) == decode_pixel(65535)


@pytest.mark.slow
@pytest.mark.parametrize("water_type", WATER_TYPES)
@pytest.mark.parametrize("scene_name", SCENE_NAMES)
@pytest.mark.parametrize("always", [False, True])
def test_daylight_balance_result_is_within_1_db_of_custom_balance(
    scene_name, water_type, always, request
):
    if (scene_name, water_type, always) == ("chelsea", "green", False):
        reason = "the gate takes only the custom balance of this scene for an in-air photo"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    scene, (transmission, backscatter) = load_scene(scene_name), WATER_TYPES[water_type]
    sensor = simulate_sensor(scene, transmission, backscatter)
    enhancer = uie_cli.load(device="cpu", look=uie_cli.Look(always=always))

    daylight_psnr, custom_psnr = (
        psnr(enhancer.enhance(decode_dng(encode_dng(sensor, neutral))) / 257, scene)
        for neutral in (DAYLIGHT_NEUTRAL, DAYLIGHT_NEUTRAL * transmission)
    )

    assert daylight_psnr > custom_psnr - 1


@pytest.mark.parametrize("adapt_white_balance", [True, False])
def test_decode_raw_keeps_red_that_libraw_clips(adapt_white_balance):
    scene = load_scene("seabed")
    scene[100:140, 100:140], scene[100:140, 180:220] = (38, 128, 38), (128, 128, 38)
    data = encode_dng(simulate_sensor(scene, *GREEN_WATER))
    assert decode_with_libraw(data)[120, [120, 200], 0].tolist() == [0, 0]

    pixels = decode_dng(data, adapt_white_balance=adapt_white_balance) / 257

    green_patch_red, yellow_patch_red = pixels[120, [120, 200], 0]
    assert 0 < green_patch_red < yellow_patch_red - 2


@pytest.mark.parametrize("scene_name", [*SCENE_NAMES, "rocket"])
def test_decode_raw_in_air_equals_libraw(scene_name):
    data = encode_dng(simulate_sensor(load_scene(scene_name)))
    assert np.array_equal(decode_dng(data), decode_with_libraw(data))


def test_decode_raw_of_strobe_lit_subject_in_blue_water_equals_libraw():
    scene = load_scene("seabed")
    scene[:150] = (0, 110, 190)
    data = encode_dng(simulate_sensor(scene))
    assert np.array_equal(decode_dng(data), decode_with_libraw(data))


@pytest.mark.parametrize("seabed_height", [0, HEIGHT // 2])
def test_decode_raw_keeps_open_water_blue(seabed_height):
    sensor = simulate_sensor(load_scene("seabed"), *GREEN_WATER)
    sensor[: HEIGHT - seabed_height] = simulate_sensor(np.array([0, 110, 190]))
    red, green, blue = decode_dng(encode_dng(sensor))[20, 20] / 257
    assert red < green / 2 < blue / 2


@pytest.mark.parametrize("neutral", [DAYLIGHT_NEUTRAL, None], ids=["as_shot", "missing"])
def test_decode_raw_without_adaptation_treats_equal_sensor_values_equally(neutral):
    first = simulate_sensor(load_scene("seabed"), *GREEN_WATER)
    second = simulate_sensor(load_scene("coffee"))
    second[:60] = first[:60]

    first_pixels, second_pixels = (
        decode_dng(encode_dng(sensor, neutral), adapt_white_balance=False)
        for sensor in (first, second)
    )

    assert np.array_equal(first_pixels[:50], second_pixels[:50])


def test_decode_raw_without_adaptation_matches_libraw_on_unsaturated_colors():
    data = encode_dng(simulate_sensor(load_scene("chelsea")))
    pixels = decode_dng(data, adapt_white_balance=False)
    expected = decode_with_libraw(data)
    is_unsaturated = expected.min(2) > expected.max(2) / 2
    assert is_unsaturated.mean() > 0.5
    assert compute_max_abs_error(pixels[is_unsaturated], expected[is_unsaturated]) < 257


def test_content_hash_of_raw_depends_on_sensor_data_only():
    def hash_dng(scene_name, **options):
        data = encode_dng(simulate_sensor(load_scene(scene_name), *GREEN_WATER))
        return hash_image_content(decode_image(data, ".dng", **options))

    assert hash_dng("seabed") == hash_dng("seabed", adapt_white_balance=False)
    assert hash_dng("seabed") != hash_dng("coffee")


def test_decode_raw_keeps_xmp_without_develop_settings_and_reserves_memory():
    packet = make_xmp(
        'dc:source="reef" xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" crs:Tint="150"'
    )
    data = encode_dng(simulate_sensor(SCENE), extra_tags=[(XMP_TAG, "B", len(packet), packet)])
    pixel_counts = []

    image = decode_image(data, ".dng", pixel_counts.append)

    assert b'dc:source="reef"' in image.xmp
    assert b"Tint" not in image.xmp
    assert pixel_counts == [160 * 120]
