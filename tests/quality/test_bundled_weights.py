"""What the bundled compact weights do to each kind of image, at default settings."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.expected_failures import expect_failure
from helpers.images import (
    compute_max_abs_error,
    compute_mean_color,
    load_clean_image,
    make_green_seabed,
    make_open_water,
    make_seabed,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
    to_uint8,
)

import uie_cli
from uie_cli import Look

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("seed", "name"), [(0, "chelsea"), (1, "astronaut"), (2, "coffee")])
def test_simulated_water_is_partly_removed(enhancer, seed, name):
    assert (
        psnr(enhancer.enhance(make_underwater_image(seed)), load_clean_image(name))
        > psnr(make_underwater_image(seed), load_clean_image(name)) + 2
    )


@pytest.mark.parametrize(
    "color", [(0, 0, 0), (255,) * 3, (128,) * 3, (9, 9, 9), (10, 110, 170), (40, 140, 90)]
)
@pytest.mark.parametrize(("noise", "shade"), [(0, 0), (2, 30)])
def test_flat_image_is_unchanged(enhancer, color, noise, shade):
    grain = np.random.default_rng(0).normal(0, noise, (300, 400, 3))
    flat = to_uint8(np.add(color, grain) + np.linspace(0, shade, 300)[:, None, None])
    assert compute_max_abs_error(enhancer.enhance(flat), flat) <= 2


@pytest.mark.parametrize("name", ["coffee", "astronaut", "chelsea", "rocket"])
def test_in_air_photo_barely_changes(enhancer, name):
    photo = load_clean_image(name, 400, 300)
    assert psnr(enhancer.enhance(photo), photo) >= 30


@pytest.mark.parametrize("exposure", [1, 0.2])
def test_gray_gains_no_color(enhancer, exposure):
    gray = to_uint8(make_underwater_image()[..., 1:2].repeat(3, 2) * exposure)
    assert np.ptp(enhancer.enhance(gray), axis=2).max() <= 1


@pytest.mark.parametrize("exposure", [0.25, 0.12])
def test_dark_frame_is_exposed_and_keeps_its_hue(enhancer, exposure):
    dark = to_uint8(load_clean_image("chelsea") * exposure)
    result = enhancer.enhance(dark)
    assert 70 < result.mean() < 140
    hues = [x.mean((0, 1)) / x.mean() for x in (dark, result)]
    assert compute_max_abs_error(*hues) < 0.1


@expect_failure("wenet")
def test_dark_transect_is_consistent_as_the_spotlight_moves(enhancer):
    spot = np.exp(-0.5 * (np.hypot(*np.ogrid[-90:390, -300:180]) / 95) ** 2)[..., None]
    strip = to_uint8(
        make_seabed(480, 480) * ((0.09, 0.16, 0.1) + spot * (0.8, 0.6, 0.4)) + (4, 5, 5)
    )
    overlap_means = [
        enhancer.enhance(strip[top : top + 300])[180 - top : 300 - top].mean()
        for top in range(0, 210, 30)
    ]
    assert min(overlap_means) > strip[180:300].mean() + 15
    assert max(abs(a - b) for a, b in pairwise(overlap_means)) <= 6


@pytest.mark.parametrize("fish", [0, 24, 60])
def test_open_water_stays_blue_around_a_fish(enhancer, fish):
    scene = make_open_water(fish)
    water = np.hypot(*np.ogrid[-180:180:2, -160:160]) > fish / 2 + 8
    before, after = (x[water].astype(float) @ (-1, 0, 1) for x in (scene, enhancer.enhance(scene)))
    assert (after / before).min() >= 0.7


def test_turbid_yellow_water_becomes_clear_and_neutral(enhancer):
    murk = to_uint8(make_seabed() * (0.4, 0.42, 0.06) + (42, 50, 4))
    result = enhancer.enhance(murk)
    assert np.ptp(compute_mean_color(result)) < 0.3 * result.mean()
    assert result[..., 1].std() > 1.5 * murk[..., 1].std()


def test_white_surround_is_treated_like_a_transparent_one(enhancer):
    inside = np.zeros((480, 640), np.uint8)
    cv2.fillPoly(inside, [np.array([[40, 380], [540, 40], [610, 160], [110, 440]])], 255)
    mosaic = np.where(inside[..., None], make_green_seabed(640, 480), 255).astype(np.uint8)
    result, control = enhancer.enhance(mosaic), enhancer.enhance(np.dstack((mosaic, inside)))
    assert result[inside == 0].min() == 255
    assert psnr(result[inside > 0], control[inside > 0, :3]) > 30
    assert psnr(result[inside > 0], mosaic[inside > 0]) < 20


def test_air_above_a_waterline_keeps_its_color(enhancer):
    scene = to_uint8(make_seabed() * (0.2, 0.65, 0.7) + (5, 60, 70))
    scene[:70] = np.linspace((110, 160, 230), (190, 212, 238), 70)[:, None]
    scene[70:100] = load_clean_image("astronaut", 320, 90)[-30:]
    result = enhancer.enhance(scene)
    for part in slice(0, 65), slice(74, 96):  # the sky, and the shore
        assert (
            compute_max_abs_error(*(np.diff(compute_mean_color(x[part])) for x in (scene, result)))
            < 20
        )
    assert compute_mean_color(result[110:]) @ (-1, 1, 0) < 0.5 * (
        compute_mean_color(scene[110:]) @ (-1, 1, 0)
    )


def test_finished_photo_with_faint_backscatter_is_corrected(enhancer):
    veiled = to_uint8(0.8 * load_clean_image("astronaut") + 0.2 * np.array([40, 130, 140]))
    assert (
        np.quantile(enhancer.enhance(veiled)[..., 1:], 0.01)
        < np.quantile(veiled[..., 1:], 0.01) - 15
    )


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_newly_pure_white_or_black(enhancer, seed):
    result = enhancer.enhance(make_underwater_image(seed).clip(1, 254))
    assert 0 < result.min() < result.max() < 255


def test_gated_image_is_reported_unchanged_unless_always_is_set(run_uie, run_enhance):
    save_image(Path("in/air.png"), load_clean_image("astronaut") // 10 * 8 + 10)
    save_image(Path("in/dive.png"))
    assert "1 left alone" in run_uie("enhance", "in", "--report").stderr
    assert Path("enhanced/report.html").read_text().count('"isUnchanged": true') == 1
    records = run_enhance("in").values()
    assert [(r["status"], r["left_alone"]) for r in records] == [
        ("skipped", True),
        ("skipped", False),
    ]
    assert [r["left_alone"] for r in run_enhance("in", "--always").values()] == [False, False]
    assert psnr(read_pixels("enhanced/air.png"), read_pixels("in/air.png")) < 30


def test_lit_subject_keeps_its_black_background(enhancer):
    distance = np.hypot(*np.ogrid[-120:120, -160:160])[..., None]
    result = enhancer.enhance(
        to_uint8(make_underwater_image(1, 320, 240) * ((80 - distance) / 20).clip(0, 1) + 1)
    )
    assert result[distance[..., 0] > 110].max() <= 4


def test_sun_patch_does_not_grow(enhancer):
    sun = (1.3 * np.exp(-((np.hypot(*np.ogrid[-40:200, -160:160]) / 60) ** 2))).clip(0, 1)[
        ..., None
    ]
    scene = to_uint8(make_underwater_image(0, 320, 240) * (1 - sun) + 255 * sun)
    assert (enhancer.enhance(scene).min(2) > 245).sum() <= 1.1 * (scene.min(2) > 245).sum()


@pytest.mark.parametrize("model", ["wenet", "lfnet"])
@pytest.mark.parametrize("size", [None, 65, 300])
def test_overlay_text_barely_affects_the_correction(model, size):
    enhancer = uie_cli.load(model, look=Look(size=size))
    scene = make_underwater_image(0, 640, 480)
    marked = scene.copy()
    for origin in (10, 25), (380, 25), (10, 465):
        cv2.putText(marked, "2026-10-08 DEPTH 12.4m", origin, 0, 0.6, (255, 255, 255), 2)
    assert psnr(enhancer.enhance(marked)[50:-50], enhancer.enhance(scene)[50:-50]) > 35
