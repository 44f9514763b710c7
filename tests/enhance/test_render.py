from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.images import compute_max_abs_error

from uie_cli.color.icc import (
    create_adobe_rgb_profile,
    create_primaries_profile,
    transform_icc_to_srgb,
)
from uie_cli.color.pixels import get_max_value
from uie_cli.enhance import render
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.levels import MAX_SHOULDER
from uie_cli.enhance.render import render_correction
from uie_cli.media.image import DecodedImage, apply_orientation, invert_orientation
from uie_cli.media.srgb import convert_image_to_srgb
from uie_cli.options import Look


def make_random_correction():
    matrix = torch.eye(3, 4) + 0.2 * torch.randn(3, 4)
    return Correction(
        grid=matrix.view(1, 12, 1, 1) + 0.1 * torch.randn(1, 12, 8, 8),
        tone_curve_gain=torch.randn(1, 1, 1, 1).exp(),
        shoulder=MAX_SHOULDER * torch.rand(1, 1, 1, 1),
        gate=torch.rand(1, 1, 1, 1),
        temporal_offset_matrix=0.05 * torch.randn(1, 3, 4),
        adjustment_matrix=torch.eye(3, 4) + 0.1 * torch.randn(1, 3, 4),
    )


@pytest.mark.parametrize("seed", range(24))
def test_render_correction_matches_apply_clipped(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    monkeypatch.setattr(render, "BAND_PIXEL_COUNT", int(rng.integers(1, 2000)))
    dtype, orientation = (np.uint8, np.uint16, np.float32)[seed % 3], seed % 8 + 1
    max_value, strength = get_max_value(np.zeros(1, dtype)), float(rng.choice([0.4, 1, 1.5]))
    pixels = (rng.uniform(-0.1, 1.2, (*rng.integers(1, 90, 2), 3)).clip(0, 1) * max_value).astype(
        dtype
    )
    correction = make_random_correction()
    if seed % 5 == 0:
        correction = Correction.from_matrices(correction.grid[..., 0, 0].view(1, 3, 4))
    if seed % 7 == 0:
        correction = replace(correction, shoulder=torch.zeros(1, 1, 1, 1))
    correction = replace(
        correction.with_options(Look(strength)), adjustment_matrix=correction.adjustment_matrix
    )
    x = torch.tensor(pixels / max_value).float().permute(2, 0, 1).contiguous()[None]
    expected = correction.apply_clipped(x)[0].permute(1, 2, 0) * max_value
    image = DecodedImage(invert_orientation(pixels, orientation).copy(), orientation=orientation)
    render_correction(image, correction)
    assert image.pixels.dtype == dtype
    assert compute_max_abs_error(apply_orientation(image.pixels, orientation), expected.numpy()) < (
        0.5 + 1e-5 * max_value if max_value > 1 else 1e-5
    )


def test_with_temporal_offset_adds_the_offset_and_then_fades():
    x, offset_matrix = 0.3 * torch.rand(1, 3, 8, 8), 0.1 * torch.randn(1, 3, 4)
    correction = Correction.from_matrices(torch.eye(3, 4) + 0.1 * torch.randn(1, 3, 4))
    expected = 0.6 * (correction.apply(x) + Correction.from_matrices(offset_matrix).apply(x))
    torch.testing.assert_close(
        correction.with_temporal_offset(offset_matrix[0].numpy(), 0.6).apply(x), expected
    )


def test_temporal_offset_clips_no_highlight():
    x = torch.linspace(0, 0.6, 64).expand(1, 3, 1, -1).contiguous()
    correction = Correction.from_array(1.55 * np.eye(3, 4))
    y = correction.with_temporal_offset(0.3 * np.eye(3, 4)).apply(x)
    assert y.max() < 0.945
    torch.testing.assert_close(y[..., :32], 1.85 * x[..., :32])


@pytest.mark.parametrize(
    "icc", [create_primaries_profile(12), create_adobe_rgb_profile()], ids=["p3", "adobe"]
)
def test_render_correction_round_trips_wide_gamut_colors(icc):
    pixels = np.random.default_rng(0).integers(30, 256, (90, 90, 3), np.uint8)
    image = DecodedImage(pixels.copy(), icc=icc)
    render_correction(
        image,
        replace(
            make_random_correction(),
            gate=torch.full((1, 1, 1, 1), 1e-6),
            temporal_offset_matrix=torch.zeros(1, 3, 4),
            adjustment_matrix=torch.eye(3, 4)[None],
        ),
    )
    assert np.array_equal(image.pixels, pixels)
    assert (
        compute_max_abs_error(
            convert_image_to_srgb(image).pixels,
            transform_icc_to_srgb(pixels / np.float32(255), icc).clip(0, 1) * 255,
        )
        < 1.5
    )
