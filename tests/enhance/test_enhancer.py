from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers.images import (
    compute_max_abs_error,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
)
from PIL import Image

import uie_cli
from uie_cli import Look


@pytest.mark.parametrize("bars", [((0, 0), (50, 50)), ((30, 30), (0, 0))])
def test_letterbox_stays_black_and_does_not_affect_the_correction(enhancer, bars):
    scene = make_underwater_image(0, 320, 240)
    result = enhancer.enhance(np.pad(scene, (*bars, (0, 0))))
    assert np.array_equal(result, np.pad(enhancer.enhance(scene), (*bars, (0, 0))))


@pytest.mark.parametrize("seed", range(12))
def test_enhance_preserves_shape_dtype_and_alpha(enhancer, seed):
    rng = np.random.default_rng(seed)
    dtype, max_value = ((np.uint8, 255), (np.uint16, 65535), (np.float64, 1))[seed % 3]
    shape = (*rng.choice([1, 2, 7, 33, 300], 2), *((), (1,), (3,), (4,))[seed % 4])
    pixels = (rng.random(shape) * max_value).astype(dtype)
    original = pixels.copy()
    result = enhancer.enhance(pixels)
    assert (result.shape, result.dtype) == (shape, dtype)
    assert 0 <= result.min() <= result.max() <= max_value
    assert np.array_equal(pixels, original)
    if shape[2:] == (4,):
        np.testing.assert_allclose(result[..., 3], pixels[..., 3], atol=1e-7)


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros(5),
        np.zeros((3, 9, 9)),
        np.zeros((4, 4, 3), int),
        np.full((4, 4, 3), 200.0),
        "a.jpg",
        Path("a.jpg"),
        Image.new("RGB", (8, 8)),
        torch.rand(1, 3, 8, 8),
    ],
)
def test_enhance_rejects_other_inputs(enhancer, pixels):
    with pytest.raises(uie_cli.UieError):
        enhancer.enhance(pixels)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["wenet", "lfnet"])
@pytest.mark.parametrize("size", ["native", 200])
def test_tiles_match_the_untiled_result(model, size):
    scene = make_underwater_image(1, 256, 200)
    tiled, untiled = (
        uie_cli.load(model, look=Look(size=size, tile=t)).enhance(scene) for t in (128, 512)
    )
    assert psnr(tiled, untiled) >= 38
    assert psnr(untiled, scene) < 25


def test_enhance_file_overwrites_only_on_request_and_never_its_input(enhancer):
    source = save_image(Path("a.png"))
    enhancer.enhance_file(source, "out/b.png")
    assert np.array_equal(read_pixels("out/b.png"), enhancer.enhance(make_underwater_image()))
    with pytest.raises(uie_cli.UieError, match="exists"):
        enhancer.enhance_file(source, "out/b.png")
    with pytest.raises(uie_cli.UieError, match="never overwritten"):
        enhancer.enhance_file(source, source, overwrite=True)


def test_enhance_file_copies_an_unchanged_image_and_returns_notes(enhancer):
    flat = save_image(Path("flat.jpg"), np.full((40, 40, 3), (10, 110, 170), np.uint8), quality=60)
    assert enhancer.enhance_file(flat, "copy.jpg") == []
    assert Path("copy.jpg").read_bytes() == flat.read_bytes()
    cv2.imwrite("deep.png", make_underwater_image().astype(np.uint16) * 257)
    assert any("8" in note and "bit" in note for note in enhancer.enhance_file("deep.png", "a.jpg"))


def test_load_with_denoiser_weights_enables_the_denoiser():
    assert uie_cli.load(weights="lfnet-detail").pipeline.denoiser is not None
    assert uie_cli.load(weights="lfnet").pipeline.denoiser is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("model", ["wenet", "lfnet"])
@pytest.mark.parametrize("size", [None, 600, "native"])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_cuda_matches_the_cpu(model, size, depth, preset):
    scale = np.iinfo(depth).max // 255
    scene = make_underwater_image(1, 640, 480).astype(depth) * scale
    cpu, cuda = (
        uie_cli.load(model, preset=preset, device=d, look=Look(size=size)).enhance(scene)
        for d in ("cpu", "cuda")
    )
    assert compute_max_abs_error(cpu, cuda) <= 3 * scale
