"""Image-to-image checkpoints: the network's own pixels, in tiles or through the local fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.images import (
    compute_max_abs_error,
    load_sample_photo,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
    to_tensor_batch,
)

import uie_cli
from uie_cli import Look
from uie_cli.enhance.tiled_network import TiledNetwork
from uie_cli.models.checkpoint import load_checkpoint, save_checkpoint
from uie_cli.models.model import EnhancementModel
from uie_cli.models.weights import get_bundled_path
from uie_cli.training.options import PRESETS

pytestmark = pytest.mark.slow
MODELS = ["wenet", "lfnet"]


def make_random_model(name):
    model = EnhancementModel(replace(PRESETS[name, "paper"][0], width=4, size=32)).eval()
    torch.nn.init.normal_(model.network.head.weight, std=0.3)
    return model


@pytest.mark.parametrize("name", MODELS)
def test_paper_preset_gives_the_networks_own_pixels_at_256(name):
    """Black bars and white pixels get no special treatment."""
    image = np.pad(make_underwater_image(0, 256, 200), ((28, 28), (0, 0), (0, 0)))
    image[100:120, 100:120] = 255
    with torch.no_grad():
        model = load_checkpoint(get_bundled_path(f"{name}-paper"))
        restored, _ = model.restore_images(to_tensor_batch(image))
    expected = 255 * restored[0].clamp(0, 1).permute(1, 2, 0).numpy()
    enhancer = uie_cli.load(name, preset="paper", device="cpu")
    assert compute_max_abs_error(image, expected) > 20
    assert compute_max_abs_error(enhancer.enhance(image), expected) < 0.6
    module_result = 255 * enhancer.module(to_tensor_batch(image))[0].permute(1, 2, 0)
    assert compute_max_abs_error(module_result, expected) < 0.1


@pytest.mark.parametrize("name", MODELS)
def test_paper_preset_in_tiles_matches_the_untiled_result(name):
    image = load_sample_photo("nurse-shark", 560, 400)
    tiled, untiled = (
        uie_cli.load(name, preset="paper", look=Look(tile=tile)).enhance(image)
        for tile in (256, 1024)
    )
    assert psnr(tiled, untiled) >= 45
    assert psnr(untiled, image) < 30


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_tiled_network_takes_channel_attention_from_the_whole_image(name):
    model, matrix = make_random_model(name), torch.eye(3, 4)[None]
    whole, tile = torch.rand(1, 3, 32, 32), 0.2 * torch.rand(1, 3, 32, 32)
    light_field = model.compute_light_field(whole)
    own_residual = model(tile, matrix, light_field).residual
    residuals = [
        TiledNetwork(model, image, matrix, light_field).model(tile, matrix, light_field).residual
        for image in (tile, whole)
    ]
    assert torch.equal(residuals[0], own_residual)
    assert not torch.equal(residuals[1], own_residual)
    assert torch.equal(model(tile, matrix, light_field).residual, own_residual)


@pytest.mark.parametrize("levels", [0, 1])
def test_native_size_runs_on_every_pixel_and_module_matches(levels):
    save_checkpoint(Path("w"), make_random_model("wenet"))
    image = make_underwater_image(0, 150, 70) // 2 + 60
    native, fitted = (
        uie_cli.load(weights="w", look=Look(size=size, levels=levels, tile=96), device="cpu")
        for size in (None, 32)
    )
    result = native.enhance(image)
    assert psnr(result, image) + 3 < psnr(result, fitted.enhance(image)) < 60
    x = to_tensor_batch(image).requires_grad_()
    y = native.module(x)
    assert compute_max_abs_error(255 * y[0].detach().permute(1, 2, 0), result) < 0.6
    y.sum().backward()
    assert x.grad.abs().mean() > 0.5


def test_preset_option_selects_the_weights_and_reports_tiles(run_enhance):
    image = make_underwater_image(0, 300, 100)
    run_enhance(save_image(Path("a.png"), image), "--preset", "paper", "--tile", 256)
    expected = uie_cli.load(weights="lfnet-paper", look=Look(tile=256)).enhance(image)
    assert compute_max_abs_error(read_pixels("enhanced/a.png"), expected) <= 1
    progress_calls = []
    batch = uie_cli.Batch(Look(tile=192), uie_cli.Engine(preset="paper"))
    uie_cli.enhance_files(["a.png"], batch, within=lambda *call: progress_calls.append(call))
    assert progress_calls == sorted(progress_calls)
    assert set(progress_calls) == {("a.png", count, 3, "tiles") for count in range(4)}


@pytest.mark.parametrize("consistency", ["smooth", "lock"])
def test_paper_preset_uses_the_local_fit_for_consistency(run_enhance, consistency):
    save_image(Path("in/a.png"))
    options = "in", "--preset", "paper", "--consistency", consistency
    run_enhance(*options)
    run_enhance(*options, "--size", 256, "-o", "fitted")
    assert np.array_equal(read_pixels("enhanced/a.png"), read_pixels("fitted/a.png"))
