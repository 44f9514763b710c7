"""The bundled compact weights on night macros, edges, casts, uneven light and real photos."""

import cv2
import numpy as np
import pytest
from helpers.expected_failures import expect_failure
from helpers.images import (
    compute_mean_color,
    load_clean_image,
    load_sample_photo,
    make_seabed,
    psnr,
    to_uint8,
)

pytestmark = pytest.mark.slow
RED_MINUS_GREEN = np.array([1, -1, 0])
CYAN_SHALLOWS_FAILURE = pytest.mark.xfail(
    reason="the bundled weights fall short in bright cyan shallows", raises=AssertionError
)
GREEN_WATER_LIGHT = np.array([0.45, 0.8, 0.8])


def make_night_macro():
    """Return a warm, spotted subject on a nearly black background, and the subject's mask."""
    mask = cv2.ellipse(np.zeros((300, 400), np.uint8), ((230, 150), (140, 50), 115), 1, -1) > 0
    noise = cv2.resize(np.random.default_rng(0).random((60, 80)), (400, 300))[..., None]
    subject = np.where(noise > 0.75, (130, 60, 20), (230, 170, 110))
    return to_uint8(np.where(mask[..., None], subject, (5, 7, 8) + 3 * noise)), mask


@expect_failure("wenet")
def test_night_macro_is_unchanged(enhancer):
    image, mask = make_night_macro()
    result = enhancer.enhance(image)
    assert result[~mask].mean() <= 12
    assert psnr(result[mask], image[mask]) >= 30


@expect_failure("wenet")
def test_night_macro_with_a_cast_is_corrected_on_a_black_background(enhancer):
    clean, mask = make_night_macro()
    image = to_uint8(clean * (0.35, 0.95, 0.95))
    result = enhancer.enhance(image)
    assert result[~mask].mean() <= 12
    assert psnr(result[mask], clean[mask]) > psnr(image[mask], clean[mask]) + 3


def test_water_beside_a_reef_wall_has_no_halo(enhancer):
    image = np.linspace((0, 150, 245), (0, 235, 255), 320)[None].repeat(240, 0)
    reef = make_seabed() * (0.05, 0.85, 0.8) + (0, 15, 15)
    image[50:, 184:], image[170:] = reef[50:, 184:], reef[170:]
    result = enhancer.enhance(to_uint8(image))
    assert result[70:150, 178:183, 0].mean() - result[70:150, 135:140, 0].mean() <= 25
    assert result[70:, 200:, 0].mean() > 50


@expect_failure("wenet")
def test_red_cast_is_at_least_halved(enhancer):
    clean = make_seabed()
    clean[100:140, 140:180] = 110
    image = to_uint8(clean * (1.3, 0.72, 0.7))
    before, after = (
        compute_mean_color(x[110:130, 150:170]) @ RED_MINUS_GREEN
        for x in (image, enhancer.enhance(image))
    )
    assert abs(after) <= before / 2


@expect_failure("wenet")
def test_corners_outside_a_lamp_cone_are_lifted(enhancer):
    cone = np.exp(-0.5 * (np.hypot(*np.ogrid[-120:120, -160:160]) / 85) ** 2)[..., None]
    image = to_uint8(make_seabed() * GREEN_WATER_LIGHT * (0.15 + 0.85 * cone))
    before, after = (
        np.mean([x[:40, :53], x[:40, -53:], x[-40:, :53], x[-40:, -53:]])
        / x[80:160, 107:213].mean()
        for x in (image, enhancer.enhance(image))
    )
    assert before < 0.35
    assert after >= 0.6


@expect_failure("wenet", "lfnet")
def test_side_without_strobe_light_matches_the_lit_side(enhancer):
    clean, strobe = make_seabed(), np.linspace(1.2, -0.2, 320).clip(0, 1)[:, None]
    ambient = clean * (0.1, 0.5, 0.55) + (0, 20, 20)
    image = to_uint8(ambient + strobe * (clean - ambient))
    before, after = (
        (compute_mean_color(x[:, :80]) - compute_mean_color(x[:, -80:])) @ RED_MINUS_GREEN
        for x in (image, enhancer.enhance(image))
    )
    assert before > 60
    assert abs(after) <= 32


@expect_failure("wenet")
def test_pale_patches_in_a_dark_frame_do_not_burn_out(enhancer):
    rng, image = np.random.default_rng(0), make_seabed(1280, 960) * (0.17, 0.16, 0.11)
    for center in rng.integers((400, 400), (1000, 900), (250, 2)):
        color = rng.uniform(120, 225) * np.array([1, 0.98, 0.88])
        cv2.circle(image, center.tolist(), int(rng.integers(2, 7)), color.tolist(), -1)
    result = enhancer.enhance(to_uint8(image))
    assert result.mean() > 2 * image.mean()
    assert (result.min(2) >= 252).mean() <= 0.001


def test_low_key_in_air_photo_barely_changes(enhancer):
    image = to_uint8(255 * (load_clean_image("coffee", 400, 300) / 255) ** 1.8)
    assert psnr(enhancer.enhance(image), image) >= 30


@pytest.mark.parametrize(
    "name",
    [
        "goliath-grouper",
        "great-star-coral",
        "nurse-shark",
        pytest.param("southern-stingray", marks=CYAN_SHALLOWS_FAILURE),
    ],
)
def test_real_dive_photo_loses_its_cast_and_gains_contrast(enhancer, name):
    image = load_sample_photo(name, 400, 300)
    result = enhancer.enhance(image)
    before, after = (compute_mean_color(x) @ RED_MINUS_GREEN for x in (image, result))
    assert abs(after) < 0.6 * abs(before)
    assert result.mean(2).std() > image.mean(2).std()
    assert (result.min(2) >= 252).mean() <= (image.min(2) >= 240).mean() + 0.001
