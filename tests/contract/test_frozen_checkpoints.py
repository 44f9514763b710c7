"""Checkpoints written by released versions load with every tensor and header field."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import uie_cli

pytestmark = pytest.mark.slow

FORMATS = ["format1", "format2"]
MODELS = ["lfnet", "wenet"]
CHECKPOINT_NAMES = ["lfnet-paper", "wenet-paper", "wenet-no-dwt", "lfnet-compact", "wenet-compact"]


@pytest.fixture
def extract_checkpoint(extract_archive):
    return lambda format_name, name: extract_archive(
        format_name, "checkpoints", f"{name}.safetensors"
    )


@pytest.fixture
def read_expected_pixels(frozen_directory):
    def read(format_name, name):
        with np.load(frozen_directory / format_name / "expected_pixels.npz") as arrays:
            pixels = arrays[name]
        return pixels / (255 if pixels.dtype == np.uint8 else 4095)

    return read


@pytest.fixture
def enhance_sample(sample_path, read_pixels):
    def enhance(checkpoint_path, **look_options):
        look = uie_cli.Look(**look_options)
        enhancer = uie_cli.load(weights=checkpoint_path, device="cpu", look=look)
        return enhancer.enhance(read_pixels(sample_path))

    return enhance


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("name", CHECKPOINT_NAMES)
@torch.no_grad()
def test_checkpoint_reproduces_model_outputs(
    format_name, name, frozen_directory, extract_checkpoint, sample_path, read_pixels
):
    """Compares the model's own outputs, which do not change when tiling or the local fit does."""
    model = uie_cli.load(weights=extract_checkpoint(format_name, name), device="cpu").model
    image = torch.tensor(read_pixels(sample_path)).float().permute(2, 0, 1)[None]
    thumbnail = F.interpolate(image, (256, 256), mode="bilinear")
    matrix, statistics = model.predict_color_matrix(thumbnail)
    output = model(F.avg_pool2d(thumbnail, 8), matrix, model.compute_light_field(thumbnail))
    actual = {
        "matrix": matrix,
        "residual": output.residual,
        "contrast": output.contrast,
        "blend_mask": output.blend_mask,
        "gate_logit": model.make_decisions(thumbnail, output, statistics).gate_logit,
    }
    with np.load(frozen_directory / format_name / "expected_outputs.npz") as expected:
        for key, tensor in actual.items():
            assert (tensor is not None) == (f"{name}.{key}" in expected), key
            if tensor is not None:
                np.testing.assert_allclose(
                    tensor, expected[f"{name}.{key}"], atol=1e-4, err_msg=key
                )


@pytest.mark.parametrize("model", MODELS)
def test_detail_checkpoint_reproduces_pixels(
    model,
    extract_checkpoint,
    invoke_enhance,
    sample_path,
    read_pixels,
    read_expected_pixels,
    compute_psnr,
):
    """An identity correction keeps the bundled color weights out of the result."""
    correction = {"kind": "uie correction", "format": 1, "matrix": np.eye(3, 4).tolist()}
    Path("identity.json").write_text(json.dumps(correction))
    path = extract_checkpoint("format2", f"{model}-detail")
    invoke_enhance(sample_path, "--weights", path, "--detail", "--correction", "identity.json")
    expected = read_expected_pixels("format2", f"{model}-detail")
    assert compute_psnr(read_pixels("enhanced/0.png"), expected) > 50


@pytest.mark.parametrize("format_name", FORMATS)
def test_checkpoint_sets_default_levels(format_name, extract_checkpoint, enhance_sample):
    path = extract_checkpoint(format_name, "lfnet-compact")
    default_result = enhance_sample(path)
    np.testing.assert_allclose(default_result, enhance_sample(path, levels=0.75), atol=1e-5)
    assert np.abs(default_result - enhance_sample(path, levels=0)).max() > 0.01


def test_finetuned_checkpoint_keeps_gate_disabled(extract_archive, enhance_sample):
    path = extract_archive("format2", "training", "lfnet-finetuned/best.safetensors")
    np.testing.assert_allclose(enhance_sample(path), enhance_sample(path, always=True), atol=1e-5)


@pytest.mark.parametrize("format_name", FORMATS)
def test_checkpoint_with_wrong_digest_is_rejected(format_name, extract_checkpoint):
    path = extract_checkpoint(format_name, "lfnet-paper")
    data = bytearray(path.read_bytes())
    data[-2] ^= 1
    path.write_bytes(data)
    with pytest.raises(uie_cli.UieError):
        uie_cli.load(weights=path, device="cpu")


def test_models_pull_prints_stored_cost(extract_checkpoint, read_header, invoke_cli):
    path = extract_checkpoint("format2", "lfnet-compact")
    cost = read_header(path)["cost"]
    output = invoke_cli("models", "pull", path).output
    assert f"{cost['parameters'] / 1e6:.2f} M" in output
    assert f"{cost['multiply_adds'] / 1e9:.3g} G" in output


@pytest.mark.parametrize(
    ("format_name", "run_name"), [("format1", "lfnet-scratch"), ("format2", "lfnet-finetuned")]
)
def test_finetuning_keeps_checkpoint_provenance(
    format_name, run_name, extract_archive, read_header, invoke_cli, pair_directories
):
    path = extract_archive(format_name, "training", f"{run_name}/best.safetensors")
    options = ["--steps", 1, "--batch-size", 2, "--no-perceptual", "--device", "cpu"]
    invoke_cli("train", *pair_directories, "-o", "run", "--weights", path, *options)

    original, header = read_header(path), read_header("run/best.safetensors")
    assert header["training"]["started_from"] == original["training"]
    assert header["architecture"].items() >= original["architecture"].items()
    assert header.keys() >= original.keys()
    assert header["training"].keys() >= original["training"].keys()
    recipe, original_recipe = header["training"]["recipe"], original["training"]["recipe"]
    assert recipe.keys() >= original_recipe.keys()
    assert recipe["losses"].keys() >= original_recipe["losses"].keys()
    assert {path.name for path in Path("run").iterdir()} >= {
        "best.safetensors",
        "state.safetensors",
        "log.csv",
        "curves.png",
        "preview.jpg",
    }
