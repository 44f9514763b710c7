"""Validation scores, and the choice of the best checkpoint."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.training import (
    RUN_DIRECTORY,
    TINY_ARGUMENTS,
    TRAIN_COMMAND,
    make_training_batch,
    write_pairs,
)

from uie_cli.models.checkpoint import load_checkpoint
from uie_cli.models.model import EnhancementModel
from uie_cli.training import model_selection
from uie_cli.training.data.dataset import ImageSources, PairSet
from uie_cli.training.options import PRESETS
from uie_cli.training.validation import (
    ValidationSet,
    estimate_noise_margin,
    predict_validation_images,
    validate_model,
)

TINY_CONFIG = replace(PRESETS["lfnet", "paper"][0], width=2, size=32)


def make_uniform_pair(error):
    """Return cached planes whose reference is `error` code values above the input."""
    return np.uint8([100] * 3 + [100 + error] * 3 + [255])[:, None, None] * np.ones(
        (32, 32), np.uint8
    )


def test_paper_preset_is_validated_on_network_output():
    model = EnhancementModel(replace(PRESETS["wenet", "paper"][0], width=4, size=32)).eval()
    torch.nn.init.normal_(model.network.head.weight, std=0.2)
    batch = make_training_batch(*torch.rand(2, 1, 3, 32, 32) / 2 + 0.25)
    expected = batch.degraded + model(batch.degraded, torch.eye(3, 4)[None], None).residual
    torch.testing.assert_close(predict_validation_images(model, batch)[0], expected.clamp(0, 1))


def test_auto_levels_apply_only_to_final_references():
    model = EnhancementModel(replace(PRESETS["lfnet", "compact"][0], width=2, size=16)).eval()
    images = torch.rand(1, 3, 64, 64) ** 3

    def predict_image(levels, has_final_reference):
        model.default_levels = levels
        batch = make_training_batch(images, images, has_final_reference=has_final_reference)
        return predict_validation_images(model, batch)[0]

    torch.testing.assert_close(predict_image(1, 0), predict_image(0, 0))
    assert predict_image(1, 1).mean() > predict_image(0, 0).mean() + 0.02


def test_validation_weights_datasets_by_sampling_weight():
    large_set = PairSet([make_uniform_pair(51)] * 4, weight=1)
    small_set = PairSet([make_uniform_pair(5)], weight=3)
    samples = ValidationSet.from_pairs(ImageSources([large_set, small_set]))
    result = validate_model(EnhancementModel(TINY_CONFIG), samples)  # A new model is the identity.
    expected = (20 * np.log10(255 / 51) + 3 * 20 * np.log10(255 / 5)) / 4
    assert result.psnr == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("gains", "weights", "expected"),
    [
        ([3], [1], 0.5),
        ([0.05] * 4, [1] * 4, 0.25),
        ([-1, 1], [1, 1], 2),
        ([0, 0], [3, 4], 0.5 * 5 / 7),
    ],
)
def test_noise_margin_is_two_standard_errors(gains, weights, expected):
    initial_psnrs = [20 + 5 * index for index in range(len(gains))]
    psnrs = np.add(initial_psnrs, gains).tolist()
    assert estimate_noise_margin(psnrs, initial_psnrs, weights) == pytest.approx(expected)


@pytest.fixture
def train_with_scores(run_uie, monkeypatch, pairs):
    """Return a function that trains for two steps, with given PSNRs for three validation pairs."""
    write_pairs("val/raw", "val/edited", range(4, 7))

    def run_command(*sample_psnrs):
        remaining = iter(sample_psnrs)

        def validate_with_scores(model, samples):
            psnrs = next(remaining)
            return validate_model(model, samples)._replace(psnr=np.mean(psnrs), sample_psnrs=psnrs)

        monkeypatch.setattr(model_selection, "validate_model", validate_with_scores)
        validation = "--val", "val/raw", "val/edited"
        return run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, *validation, "--steps", 2).stderr

    return run_command


@pytest.mark.slow
def test_best_checkpoint_holds_initial_weights_if_run_gets_worse(train_with_scores):
    stderr = train_with_scores([20] * 3, [19] * 3, [18] * 3)
    best = load_checkpoint(RUN_DIRECTORY / "best.safetensors")
    assert best.provenance["step"] == 0
    assert not best.network.head.weight.any()  # The head is initialized to zero.
    assert "does not beat the initial weights: 19.00 dB against 20.00 dB" in stderr
    assert "holds the initial weights" in stderr
    assert "Try a longer run" in stderr
    assert "Use it with" not in stderr


@pytest.mark.slow
def test_best_checkpoint_holds_highest_validation(train_with_scores):
    stderr = train_with_scores([20] * 3, [22] * 3, [21] * 3)
    assert load_checkpoint(RUN_DIRECTORY / "best.safetensors").provenance["step"] == 1
    assert "beats the initial weights: 22.00 dB" in stderr
    assert "Use it with" in stderr


@pytest.mark.slow
@pytest.mark.parametrize("psnrs", [[20.05] * 3, [17, 20, 26]], ids=["small", "inconsistent"])
def test_summary_reports_gain_within_noise(train_with_scores, psnrs):
    stderr = train_with_scores([20] * 3, [19] * 3, psnrs)
    assert "within the noise" in stderr
    assert "beats" not in stderr
