"""Temporal smoothing and the global fit, on synthetic frame statistics."""

import numpy as np
import pytest
import torch
from helpers.images import make_seabed

from uie_cli.enhance.correction import Correction
from uie_cli.temporal.global_fit import fit_global_matrix
from uie_cli.temporal.smoothing import smooth_image_corrections, smooth_video_corrections
from uie_cli.temporal.statistics import compute_frame_statistics

MATRIX = np.array([[1.5, 0.3, -0.2, -0.05], [0, 1.2, 0, -0.1], [0.1, 0, 1.1, -0.2]])


def make_scene(seed):
    return 0.25 + make_seabed(64, 64, seed) / 1500


def make_statistics(matrix, time=None, seed=0, illumination=1.0, tint=(1, 1, 1)):
    """Return the statistics of a frame whose correction is `matrix`."""
    pixels = torch.tensor(illumination * make_scene(seed) * tint).permute(2, 0, 1).contiguous()
    return compute_frame_statistics(pixels[None].float(), Correction.from_array(matrix), time)


def make_compensating_matrix(illumination):
    """Return `MATRIX` as a model that undoes any change of illumination would predict it."""
    return MATRIX / (illumination, illumination, illumination, 1)


def compute_brightness(frames, offset_matrices=0 * MATRIX, fade_gains=1):
    """Return the mean output value of each frame, after its temporal adjustment."""
    input_means, output_means = np.hsplit(np.concatenate(frames)["mean"], 2)
    matrices = np.broadcast_to(offset_matrices, (len(frames), 3, 4))
    offsets = np.einsum("nij,nj->ni", matrices[..., :3], input_means) + matrices[..., 3]
    return fade_gains * (output_means + offsets).mean(1)


def smooth_images(frames):
    """Return each image's smoothed brightness, relative to that of the default frame."""
    brightness = compute_brightness(frames, smooth_image_corrections(np.concatenate(frames)))
    return brightness / compute_brightness([make_statistics(MATRIX)])


def smooth_video(frames):
    """Return each frame's smoothed brightness."""
    offset_matrices, fade_gains = zip(*smooth_video_corrections(frames), strict=True)
    return compute_brightness(frames, np.array(offset_matrices), np.array(fade_gains))


def make_video_statistics(illuminations):
    return [
        make_statistics(make_compensating_matrix(value), index / 25, illumination=value)
        for index, value in enumerate(illuminations)
    ]


def test_global_fit_ignores_outlier_frames():
    frames = [make_statistics(MATRIX, seed=seed) for seed in range(8)]
    frames += [make_statistics(np.eye(3, 4), illumination=1.8), make_statistics(3 * MATRIX)]
    error = fit_global_matrix(np.concatenate(frames)) - MATRIX
    assert np.abs(make_scene(20) @ error[:, :3].T + error[:, 3]).max() < 0.005


@pytest.mark.parametrize(
    ("times", "tint"),
    [((0, 2, 4, 900, 902, 904), (1, 1, 1)), ((None,) * 6, (0.1, 1, 2))],
    ids=["pause", "scene change"],
)
def test_image_smoothing_stops_at_pause_or_scene_change(times, tint):
    gains = 0.9, 1, 1.1
    frames = [make_statistics(MATRIX * gains[index], times[index]) for index in range(3)]
    frames += [make_statistics(2 * MATRIX, time, tint=tint) for time in times[3:]]
    np.testing.assert_allclose(smooth_images(frames)[:3], 1, atol=0.005)


def test_image_smoothing_orders_by_capture_time():
    gains_and_times = (1, 0), (1.5, 900), (1, 2), (1.5, 902)
    frames = [make_statistics(MATRIX * gain, time) for gain, time in gains_and_times]
    np.testing.assert_allclose(smooth_images(frames), [1, 1.5, 1, 1.5], atol=0.005)


def test_image_smoothing_keeps_brightness_uniform_under_varying_illumination():
    illuminations = np.random.default_rng(0).uniform(0.5, 1, 25)
    frames = [
        make_statistics(make_compensating_matrix(value), seed=seed, illumination=value)
        for seed, value in enumerate(illuminations)
    ]
    assert np.ptp(smooth_images(frames)) < 0.08


def test_video_smoothing_removes_flicker_and_stops_at_cut():
    frames = [make_statistics(MATRIX * (1 + 0.2 * (i % 2)), i / 25) for i in range(60)]
    frames += [make_statistics(2 * MATRIX, i / 25, 1, tint=(0.3, 1, 1.5)) for i in range(60, 65)]
    brightness = smooth_video(frames)
    assert np.ptp(brightness[:60]) < 0.002
    np.testing.assert_allclose(brightness[60:], compute_brightness(frames[60:]), atol=1e-4)


@pytest.mark.parametrize("direction", [1, -1], ids=["fade out", "fade in"])
def test_video_smoothing_preserves_fade(direction):
    fade_out = np.concatenate((np.ones(40), np.linspace(1, 0.02, 30)))
    brightness = smooth_video(make_video_statistics(fade_out[::direction]))[::direction]
    assert (np.diff(brightness[40:]) < 0).all()
    np.testing.assert_allclose(brightness / brightness[0], fade_out, atol=0.12)


@pytest.mark.parametrize("ramp_length", [2, 25])
def test_video_smoothing_does_not_dim_before_lamp_turns_on(ramp_length):
    ramp = np.linspace(0.3, 1, ramp_length)
    illuminations = np.concatenate((np.full(60, 0.3), ramp, np.ones(20)))
    brightness = smooth_video(make_video_statistics(illuminations))
    assert np.ptp(brightness) < 0.08 * brightness[0]


@pytest.mark.slow
def test_video_smoothing_has_bounded_lookahead():
    frame_indices = iter(range(1000))
    adjustments = smooth_video_corrections(make_statistics(MATRIX, i / 5) for i in frame_indices)
    for _ in range(50):
        next(adjustments)
    consumed_count = next(frame_indices)
    assert consumed_count < 50 + 5 * 16


def make_flash_statistics(flash_illuminations, tint=(1, 1, 1)):
    """Return 40 frames whose correction drifts, with a flash that starts at frame 20."""
    frames = []
    for index in range(40):
        is_flash = 0 <= index - 20 < len(flash_illuminations)
        value = flash_illuminations[index - 20] if is_flash else 1
        matrix = make_compensating_matrix(value) * (1 + index / 200)
        frames.append(
            make_statistics(matrix, index / 25, 0, value, tint if is_flash else (1, 1, 1))
        )
    return frames


@pytest.mark.parametrize(
    ("illuminations", "tint"),
    [
        ([1.2] * 3, (1, 1, 1)),
        ([1.5, 1.3, 1.15, 1.07], (1, 1, 1)),
        ([1.8] * 2, (1.2, 0.8, 0.6)),
        ([0.2] * 3, (1, 0.5, 0.5)),
    ],
    ids=["exposure step", "decaying", "colored strobe", "dropout"],
)
def test_short_flash_does_not_move_neighboring_corrections(illuminations, tint):
    flash_indices = range(20, 20 + len(illuminations))
    expected = np.delete(smooth_video(make_flash_statistics([])), flash_indices)
    actual = np.delete(smooth_video(make_flash_statistics(illuminations, tint)), flash_indices)
    np.testing.assert_allclose(actual, expected, atol=1 / 255)


def test_dropout_is_not_smoothed_toward_distant_frames():
    frames = [make_statistics(MATRIX * (1 + index / 60), index / 2) for index in range(30)]
    dropout = make_statistics(MATRIX, 1.04, illumination=0.7, tint=(0.8, 1, 1.15))
    frames[3:3] = [dropout, make_statistics(MATRIX * (1 + 2 / 60), 1.08)]
    adjustments = [
        list(smooth_video_corrections(frames[:count]))[3].offset_matrix for count in (8, 32)
    ]
    np.testing.assert_allclose(*adjustments, atol=1e-6)
