"""Constraints that hold for any compact weights, tested with adversarial ones."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.images import compute_max_abs_error, make_underwater_image, save_image, to_uint8

import uie_cli
from uie_cli.enhance.correction import Correction, apply_soft_clip
from uie_cli.enhance.levels import MAX_SHOULDER, SOFT_CLIP_KNEE
from uie_cli.enhance.local_fit import LocalFit, build_prior
from uie_cli.enhance.render import render_correction
from uie_cli.media.image import DecodedImage
from uie_cli.models.checkpoint import load_checkpoint, save_checkpoint
from uie_cli.models.weights import get_bundled_path
from uie_cli.ops.color import luma


@pytest.fixture
def adversarial_enhancer():
    """An enhancer whose network adds bright red everywhere."""
    enhancer = uie_cli.load(look=uie_cli.Look(always=True, levels=0), device="cpu")
    with torch.no_grad():
        enhancer.model.network.head.weight.zero_()
        enhancer.model.network.head.bias.copy_(torch.tensor([4, -2, -2, 0, 9]))
    assert (
        compute_max_abs_error(enhancer.enhance(make_underwater_image()), make_underwater_image())
        > 80
    )
    return enhancer


def test_flat_stays_flat(adversarial_enhancer):
    flat = to_uint8(np.linspace((10, 110, 170), (10, 80, 120), 200)[:, None].repeat(300, 1))
    assert np.array_equal(adversarial_enhancer.enhance(flat), flat)


def test_gray_stays_gray(adversarial_enhancer):
    assert (
        np.ptp(
            adversarial_enhancer.enhance(make_underwater_image()[..., 1:2].repeat(3, 2)), axis=2
        ).max()
        <= 1
    )


def test_black_stays_black(adversarial_enhancer):
    distance = np.hypot(*np.ogrid[-120:120, -160:160])[..., None]
    result = adversarial_enhancer.enhance(
        to_uint8(make_underwater_image(1, 320, 240) * ((80 - distance) / 20).clip(0, 1) + 1)
    )
    assert result[distance[..., 0] > 110].max() <= 4


def test_white_stays_white():
    image = DecodedImage(np.uint8([[(255, 255, 255), (200, 200, 200)]]))
    render_correction(image, Correction.from_array(np.eye(3, 4) * [[1], [0.5], [0.5]]))
    assert image.pixels[0].tolist() == [[255, 255, 255], [200, 100, 100]]


def test_local_fit_keeps_the_sign_of_texture():
    x = torch.rand(1, 3, 16, 16)
    prior = build_prior(torch.eye(3, 4)[None], torch.zeros(1, 1, 16, 16), torch.ones(1, 1, 16, 16))
    correction = Correction.from_grid(LocalFit(x).fit_grid(1 - x, prior))
    assert luma(correction.apply(0.5 * x + 0.01) - correction.apply(0.5 * x)).min() > 0


@pytest.mark.parametrize("shoulder", [SOFT_CLIP_KNEE, MAX_SHOULDER])
def test_soft_clip_is_monotonic_and_clips_nothing_new(shoulder):
    x, shoulder = torch.arange(256)[:, None] / 255, torch.tensor(shoulder)
    y = apply_soft_clip(x, torch.linspace(-3, 3, 2001)[None], shoulder)
    assert (y.diff() >= 0).all()
    assert (y[20:235].diff()[:, 950:1400] > 0).all()  # texture survives a little past either end
    code_values = (255 * y[1:255]).round()
    assert code_values.min() == 1
    assert code_values.max() == 254
    assert torch.equal(apply_soft_clip(x, x, shoulder), x)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--consistency smooth", "--size native"])
@pytest.mark.parametrize("tensor_name", ["network.head.bias", "gate_head.6.bias"])
def test_nan_from_the_network_fails_the_file(run_enhance, options, tensor_name):
    model = load_checkpoint(get_bundled_path("lfnet"))
    model.state_dict()[tensor_name].fill_(torch.nan)
    save_checkpoint(Path("w"), model)
    record = run_enhance(save_image(Path("a.png")), "--weights", "w", *options.split(), status=1)[
        "a.png"
    ]
    assert "NaN" in record["cause"]
    assert not Path("enhanced/a.png").exists()
