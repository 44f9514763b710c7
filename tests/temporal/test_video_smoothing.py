"""Keyframes, and videos under `--consistency smooth` as the light changes and the camera moves."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.images import load_clean_image, make_green_seabed, make_open_water, to_uint8
from helpers.videos import make_video, read_rgb_frames

from uie_cli.enhance.correction import Correction
from uie_cli.media.video.reader import VideoReader
from uie_cli.temporal.keyframes import (
    LUMA_THUMBNAIL_SIZE,
    Keyframe,
    interpolate_correction,
    select_keyframes,
)

SCENE = np.vstack((make_open_water()[::4, :160], make_green_seabed(160, 51)))
GRID_SHAPE = 1, 3, 64, 64
RISE = np.linspace(0, 1, 25)
LIGHTS = {
    "fade": np.concatenate((RISE, np.ones(10), RISE[::-1]))[:, None],
    "lamp": np.concatenate([np.tile(light, (20, 1)) for light in ((0.1, 0.25, 0.3), (1, 1, 1))]),
    "descent": np.power([0.03, 0.1, 0.2], np.linspace(0, 1, 60)[:, None]),
}


def enhance_with_and_without_smoothing(run_enhance, frames):
    make_video("a.mp4", [np.ascontiguousarray(frame) for frame in frames])
    run_enhance("a.mp4", "--crf", 4)
    run_enhance("a.mp4", "--crf", 4, "--consistency", "none", "-o", "none")
    return read_rgb_frames("enhanced/a.mp4").astype(float), read_rgb_frames("none/a.mp4").astype(
        float
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", LIGHTS)
def test_smoothing_clips_nothing_and_keeps_water_blue_under_changing_light(run_enhance, name):
    smooth, none = enhance_with_and_without_smoothing(
        run_enhance, [to_uint8(SCENE * light) for light in LIGHTS[name]]
    )
    white = [(frames.min(3) >= 245).mean((1, 2)) for frames in (smooth, none)]
    assert np.subtract(*white).max() <= 0.01
    water = smooth[:, :35].mean((1, 2))
    assert (water[:, 0] <= water[:, 2] + 1).all()
    if name == "fade":
        levels = smooth.mean((1, 2, 3))
        np.testing.assert_allclose(levels / levels[30], LIGHTS[name][:, 0], atol=0.2)


@pytest.mark.slow
def test_smoothing_reduces_flicker_in_a_pan_fourfold(run_enhance):
    strip = make_green_seabed(320, 96)
    steps = [
        np.abs([a[:, 2:].mean((0, 1)) - b[:, :-2].mean((0, 1)) for a, b in pairwise(frames)]).mean()
        for frames in enhance_with_and_without_smoothing(
            run_enhance, [strip[:, 2 * i : 2 * i + 160] for i in range(75)]
        )
    ]
    assert steps[0] <= steps[1] / 4


@pytest.mark.slow
def test_smoothing_leaves_no_trail_behind_a_fish(run_enhance):
    frames = [np.roll(make_open_water(40), 5 * i - 100, 1) for i in range(40)]
    result, _ = enhance_with_and_without_smoothing(run_enhance, frames)
    behind, ahead = (
        result[20, 80:100, part].mean((0, 1)) for part in (slice(90, 120), slice(200, 230))
    )
    assert np.abs(behind - ahead).max() < 4
    assert behind @ (-1, 0, 1) >= 0.7 * (frames[20][90, 100] @ np.array([-1, 0, 1]))


def test_select_keyframes_is_sparse_in_even_light_and_brackets_a_cut():
    video = VideoReader(Path(make_video("a.mp4", [SCENE] * 21 + [SCENE // 2] * 20)))
    indices = [round(25 * frame.time) for frame in select_keyframes(video, video.iter_frames())]
    assert indices == [0, 12, 20, 21, 33, 40]


def make_keyframe(video, frame, gain):
    """Return a keyframe whose correction multiplies by the map `gain` (1, 3, H, W)."""
    region = (slice(None),) * 2
    grid = gain[:, :, None] * torch.eye(3, 4)[..., None, None]
    luma_thumbnail = video.make_luma_thumbnail(frame, region, LUMA_THUMBNAIL_SIZE)
    return Keyframe(frame.time, Correction.from_grid(grid.flatten(1, 2)), region, luma_thumbnail)


def test_interpolate_correction_follows_a_moving_subject():
    def draw_frame(left):
        scene = make_green_seabed(256, 256) // 4 + 40
        scene[96:160, left : left + 48] = load_clean_image("astronaut", 48, 64)
        return scene

    video = VideoReader(Path(make_video("a.mp4", [draw_frame(left) for left in (80, 96, 112)])))
    first, middle, last = video.iter_frames()
    early, late = torch.ones(2, *GRID_SHAPE)
    early[..., 24:40, 20:32] = late[..., 24:40, 28:40] = 2
    between = interpolate_correction(
        video, middle, make_keyframe(video, first, early), make_keyframe(video, last, late)
    )
    gains = between.grid[0, 0, 28:36].mean(0)
    assert gains[25:35].min() > 1.8  # a plain blend would give 1.5 at both ends
    assert max(gains[:22].max(), gains[38:].max()) < 1.25


def test_interpolate_correction_uses_unoccluded_keyframe():
    scene = load_clean_image("astronaut", 256, 256) // 2
    occluded = scene.copy()
    occluded[32:96, 32:96] = 220
    video = VideoReader(Path(make_video("a.mp4", [occluded, scene, scene])))
    first, middle, last = video.iter_frames()
    before, after = (
        make_keyframe(video, first, torch.full(GRID_SHAPE, 2.0)),
        make_keyframe(video, last, torch.ones(GRID_SHAPE)),
    )
    gains = interpolate_correction(video, middle, before, after).grid[0, 0]
    assert gains[12:20, 12:20].max() < 1.05
    assert (gains[40:, 40:] - 1.5).abs().mean() < 0.05


def test_interpolate_correction_is_linear_during_a_pan():
    scene = load_clean_image("astronaut", 720, 720)[:360]
    video = VideoReader(
        Path(make_video("a.mp4", [scene[:, 6 * i : 6 * i + 640].copy() for i in range(13)]))
    )
    frames = list(video.iter_frames())
    ends = [make_keyframe(video, frames[12 * i], torch.full(GRID_SHAPE, 1.0 + i)) for i in range(2)]
    gains = [
        interpolate_correction(video, frame, *ends).grid[0, 0, :, 12:-12].mean() for frame in frames
    ]
    np.testing.assert_allclose(gains, np.linspace(1, 2, 13), atol=0.05)
