"""Each loss, on an input whose result can be calculated by hand."""

import math
from dataclasses import replace

import pytest
import torch
from helpers.images import load_clean_image
from helpers.training import make_training_batch

from uie_cli.errors import CheckpointError
from uie_cli.models.model import EnhancementModel
from uie_cli.ops.lightfield import compute_light_field
from uie_cli.training.data.samples import NO_LABEL
from uie_cli.training.losses import (
    TrainingLoss,
    blend_mask_loss,
    clipped_rmse_loss,
    compute_dark_channel,
    halo_loss,
    highlight_clipping_loss,
    l1_loss,
    magenta_loss,
    scene_loss,
)
from uie_cli.training.options import PRESETS, LossWeights
from uie_cli.training.perceptual import PerceptualFeatureExtractor, load_feature_extractor


def make_uniform_images(*color, size=16):
    return torch.tensor(color).view(1, 3, 1, 1).repeat(2, 1, size, size)


def make_compact_model(levels=0.0, **changes):
    config = replace(PRESETS["lfnet", "compact"][0], width=2, size=16, has_scene_classifier=False)
    model = EnhancementModel(replace(config, **changes)).eval()
    model.default_levels = levels
    return model


DEGRADED, REFERENCE = make_uniform_images(0.1, 0.4, 0.8), make_uniform_images(0.4, 0.3, 0.3)
# A uniform image's light field is 0 in its darkest channel, 1 in its brightest, and logarithmic.
GREEN_LIGHT_FIELD = math.log(103 / 26.5) / math.log(205 / 26.5)
LIGHT_FIELD_ERROR = (1 + GREEN_LIGHT_FIELD + 1) / 3  # (0, green, 1) against (1, 0, 0)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (LossWeights(l1=1), (0.3 + 0.1 + 0.5) / 3),
        (LossWeights(dark_channel=1), 0.4 - 0.3),
        (LossWeights(light_field=1), LIGHT_FIELD_ERROR),
        (LossWeights(perceptual=1), 2 * 0.3),
        (LossWeights(colorization=1), LIGHT_FIELD_ERROR),
        (LossWeights(sketch=1), 0.5 - 0.004),  # The Sobel magnitude of a uniform image is 0.001.
        (
            LossWeights(l1=0.6, dark_channel=0.5, light_field=0.5, perceptual=0.5),
            0.18 + 0.05 + LIGHT_FIELD_ERROR / 2 + 0.3,
        ),
    ],
)
def test_training_loss_matches_equation_8(weights, expected):
    # A new model is the identity.
    model = EnhancementModel(replace(PRESETS["lfnet", "paper"][0], width=4, size=16))
    for layer in model.network.colorization.change[-1], model.network.sketch[-1]:
        for parameter in layer.parameters():
            torch.nn.init.zeros_(parameter)
    batch = make_training_batch(DEGRADED, REFERENCE)._replace(
        degraded=DEGRADED, reference=REFERENCE
    )
    loss = TrainingLoss(model, weights, lambda images: 2 * images[:, :1])(batch)
    assert loss.item() == pytest.approx(expected, abs=1e-4)


def test_dark_channel_has_window_of_15_and_ignores_red():
    uniform = make_uniform_images(0.5, 0.5, 0.5, size=256)
    spotted = uniform.clone()
    spotted[:, 2, 100, 100] = spotted[:, 0, 9, 9] = 0
    loss = l1_loss(compute_dark_channel(spotted), compute_dark_channel(uniform))
    assert loss[0].item() == pytest.approx(0.5 * 15**2 / 256**2)


def test_light_field_preserves_color_cast():
    actual = compute_light_field(DEGRADED)[0, :, 0, 0].tolist()
    assert actual == pytest.approx([0, GREEN_LIGHT_FIELD, 1], abs=1e-4)


def test_clipped_rmse_loss_ignores_overshoot():
    loss = clipped_rmse_loss(
        make_uniform_images(1.5, -0.5, 0.8), make_uniform_images(1.0, 0.0, 0.5)
    )
    assert loss.tolist() == pytest.approx([math.sqrt(0.09 / 3 + 1e-4)] * 2)


def test_magenta_loss_ignores_green_error():
    gray = make_uniform_images(0.5, 0.5, 0.5)
    assert magenta_loss(make_uniform_images(0.6, 0.5, 0.7), gray)[0].item() == pytest.approx(
        0.13, abs=1e-3
    )
    assert magenta_loss(make_uniform_images(0.3, 0.6, 0.7), gray)[0].item() < 0.004


def test_magenta_penalty_applies_outside_loss_mask():
    model = make_compact_model(size=80, has_gate=False)
    identity = torch.eye(3, 4).expand(2, 3, 4)
    model.predict_color_matrix = lambda thumbnails: (identity, None)
    loss_module = TrainingLoss(model, LossWeights(rendered_rmse=1, magenta=1), None)

    def measure_penalty(images):
        without_penalty, with_penalty = (
            loss_module(
                make_training_batch(images, images, loss_mask=0, magenta_penalty_weight=weight)
            )
            for weight in (0, 1)
        )
        return (with_penalty - without_penalty).item()

    magenta = make_uniform_images(0.7, 0.5, 0.5, size=80)
    assert measure_penalty(magenta) == pytest.approx(0.14 - 0.016, abs=0.003)
    sand = make_uniform_images(0.62, 0.6, 0.55, size=80)
    assert measure_penalty(sand) < 0.004
    sand[..., :4, :4] = magenta[..., :4, :4]
    assert measure_penalty(sand) > 0.025  # A 400th of the area has a fifth of the full penalty.


def test_halo_loss_measures_change_inside_mask_only():
    mask = torch.zeros(2, 1, 16, 16)
    mask[0, :, :4] = 1
    loss = halo_loss(DEGRADED + 0.2, DEGRADED, mask)
    assert loss.tolist() == pytest.approx([math.sqrt(0.04 / 4 + 1e-5), math.sqrt(1e-5)])


def test_training_loss_applies_halo_term_to_unchanged_regions():
    loss_module = TrainingLoss(make_compact_model(), LossWeights(halo=1), None)
    images = 0.3 + 0.3 * torch.rand(2, 3, 32, 32)  # A new model stretches their contrast.
    assert loss_module(make_training_batch(images, images)) > 0.05
    assert loss_module(make_training_batch(images, images + 0.1)) < 0.004
    assert loss_module(make_training_batch(images, images, gate_target=0)) < 0.004


def test_highlight_clipping_loss_counts_protected_white_pixels():
    result = make_uniform_images(1.0, 1.0, 0.9)
    result[:, :, :8] = 1
    mask = torch.ones(2, 1, 16, 16)
    mask[1, :, :4] = 0
    assert highlight_clipping_loss(result, mask).tolist() == pytest.approx([0.5, 0.25], abs=1e-5)


def test_training_loss_allows_white_where_final_reference_is_white():
    model = make_compact_model(levels=1.0)
    overexposing_matrix = 3 * torch.eye(3, 4).expand(2, 3, 4)
    model.predict_color_matrix = lambda thumbnails: (overexposing_matrix, None)
    loss_module = TrainingLoss(model, LossWeights(highlight_clipping=1), None)
    images = 0.1 * torch.rand(2, 1, 32, 32).repeat(1, 3, 1, 1)
    images[..., :8, :] = 0.8

    def compute_loss(reference_value, has_final_reference):
        reference = torch.full_like(images, reference_value)
        batch = make_training_batch(images, reference, has_final_reference=has_final_reference)
        return loss_module(batch).item()

    assert compute_loss(0.8, has_final_reference=1) > 0.02
    assert compute_loss(1.0, has_final_reference=0) > 0.02
    assert compute_loss(1.0, has_final_reference=1) == 0


def test_scene_loss_weights_air_and_ignores_unlabeled_samples():
    logits = torch.zeros(3, requires_grad=True)
    scene_loss(logits, torch.tensor([1, 0, NO_LABEL])).backward()
    assert (3 * logits.grad).tolist() == pytest.approx([-0.5, 4 * 0.5, 0])


def test_training_loss_trains_only_probe_of_scene_classifier():
    model = make_compact_model(has_scene_classifier=True)
    model.gate_enabled = True
    images = torch.rand(2, 3, 32, 32)
    batch = make_training_batch(images, images, underwater_label=0)
    TrainingLoss(model, LossWeights(gate=1), None)(batch).backward()
    parameters = model.scene_classifier.named_parameters()
    assert {name for name, value in parameters if value.grad is not None} == {
        "probe.weight",
        "probe.bias",
    }
    assert model.scene_classifier.probe.bias.grad > 0


def test_blend_mask_loss_is_highest_next_to_subject():
    water = make_uniform_images(0.1, 0.3, 0.8, size=32)
    reference = water.clone()
    reference[..., :8, :8] = 0.5
    blend_mask = torch.full((2, 1, 32, 32), 0.5, requires_grad=True)
    blend_mask_loss(blend_mask, make_training_batch(water, reference)).backward()
    subject, adjacent, distant = (blend_mask.grad[0, 0, 4, column].item() for column in (4, 9, 20))
    assert subject == 0
    assert adjacent > 5 * distant > 0


@pytest.mark.parametrize("gate_target", [0, 1])
def test_empty_loss_mask_trains_only_gate(gate_target):
    model = make_compact_model(levels=1.0).train()
    model.gate_enabled = True
    # Highlight clipping requires no reference, and so would train the network.
    weights = replace(PRESETS["lfnet", "compact"][1].losses, highlight_clipping=0)
    images = torch.rand(2, 3, 32, 32) * DEGRADED[..., :1, :1]
    batch = make_training_batch(images, 1 - images, loss_mask=0, gate_target=gate_target)
    TrainingLoss(model, weights, None)(batch).backward()
    assert not model.network.head.weight.grad.any()
    assert model.gate_head[-1].bias.grad.item() == pytest.approx(0.08 * (0.5 - gate_target))


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS, ids="-".join)
def test_training_loss_has_no_host_synchronization(preset):
    """A CUDA graph cannot capture a transfer between the host and the device."""
    config, hyperparameters = PRESETS[preset]
    model = EnhancementModel(replace(config, size=32, width=8))
    model.gate_enabled, model.default_levels = config.has_gate, float(config.has_gate)
    loss_module = TrainingLoss(model, hyperparameters.losses, PerceptualFeatureExtractor().eval())
    batch = make_training_batch(*torch.rand(2, 2, 3, 64, 64))
    loss_module(batch).backward()  # The first pass copies constants to the device.
    with torch.profiler.profile() as profile:
        loss_module(batch).backward()
    transfers = {"aten::item", "aten::nonzero", "aten::lift_fresh"}  # The last is `torch.tensor`.
    assert not transfers & {event.name for event in profile.events()}


@pytest.mark.slow
def test_pretrained_features_respond_more_to_blur_than_to_offset():
    try:
        extract_features = load_feature_extractor()
    except CheckpointError:
        pytest.skip("offline: timm/resnet18.a1_in1k could not be downloaded")
    image = torch.tensor(load_clean_image("astronaut", 128, 128)).permute(2, 0, 1)[None] / 255
    blurred = torch.nn.functional.avg_pool2d(image, 5, 1, 2, count_include_pad=False)
    brightened = image + (blurred - image).abs().mean()
    blur_loss, offset_loss = (
        l1_loss(extract_features(changed), extract_features(image))
        for changed in (blurred, brightened)
    )
    assert blur_loss > 5 * offset_loss
