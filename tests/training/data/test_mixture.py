"""The sample generators of `--general`."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers.images import load_clean_image, make_underwater_image

from uie_cli.training.data import lighting_samples, paired_samples, unpaired_samples, water_samples
from uie_cli.training.data.augmentation import compress_jpeg, jitter_photometry, rotate_sample
from uie_cli.training.data.dataset import ImageSources, MixtureDataset, PairSet
from uie_cli.training.data.mixture import GENERAL_MIXTURE
from uie_cli.training.data.procedural import draw_rubble, generate_shell_mask
from uie_cli.training.data.samples import NO_LABEL, TrainingSample

GENERATORS = [*dict.fromkeys(GENERAL_MIXTURE), paired_samples.generate_color_pretraining_sample]
GATE_TARGETS = {
    unpaired_samples.generate_finished_sample: {0},
    unpaired_samples.generate_in_air_sample: {0},
    lighting_samples.generate_black_background_sample: {0, 1},
}


@cache
def load_planes(name):
    return load_clean_image(name, 256, 256).transpose(2, 0, 1)


@cache
def make_underwater_planes(seed):
    return make_underwater_image(seed, 256, 256).transpose(2, 0, 1)


def make_uniform_planes(value, plane_count=3):
    return np.full((plane_count, 256, 256), value, np.uint8)


def make_sources(degraded, reference, **unpaired):
    return ImageSources(
        [PairSet([np.vstack((degraded, reference, make_uniform_planes(255, 1)))])], unpaired
    )


def generate_batch(generator, sources=None, seed=0, count=25):
    """Return samples of `generator`. By default, every source image is middle gray."""
    sources = sources or make_sources(make_uniform_planes(128), make_uniform_planes(128))
    return MixtureDataset(sources, [generator], 32, seed).make_batch(range(count))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("generator", GENERATORS)
def test_generator_is_in_range_and_determined_by_seed(generator):
    extremes = [make_uniform_planes(0), make_uniform_planes(255)]
    sources = make_sources(
        make_underwater_planes(0),
        load_planes("chelsea"),
        raw=[make_underwater_planes(1), *extremes],
        finished=[load_planes("coffee"), make_underwater_planes(3), *extremes],
        air=[load_planes("rocket"), *extremes],
    )
    batch, repeated, reseeded = (generate_batch(generator, sources, seed) for seed in (0, 0, 1))
    normalized = batch._replace(
        weight=batch.weight / 2,
        magenta_penalty_weight=batch.magenta_penalty_weight / 2,
        underwater_label=batch.underwater_label.abs(),
    )
    assert all(0 <= field.min() <= field.max() <= 1 for field in normalized)
    assert all(map(torch.equal, batch, repeated))
    assert not torch.equal(batch.degraded, reseeded.degraded)
    assert set(batch.gate_target.tolist()) == GATE_TARGETS.get(generator, {1})


@pytest.mark.parametrize(
    ("generator", "expected"),
    [
        (paired_samples.generate_augmented_pair, 1),
        (unpaired_samples.generate_unedited_sample, 1),
        (unpaired_samples.generate_finished_sample, 1),
        (unpaired_samples.generate_in_air_sample, 0),
        (water_samples.generate_submerged_sample, NO_LABEL),
        (water_samples.generate_waterline_sample, NO_LABEL),
    ],
)
def test_generator_labels_only_real_scenes(generator, expected):
    assert set(generate_batch(generator, count=5).underwater_label.tolist()) == {expected}


def test_finished_sample_avoids_images_without_red():
    without_red = make_underwater_planes(1) * np.uint8((0, 1, 1))[:, None, None]
    finished = [load_planes("coffee"), load_planes("chelsea"), without_red]
    sources = make_sources(without_red, without_red, finished=finished)
    batch = generate_batch(unpaired_samples.generate_finished_sample, sources, count=30)
    assert batch.degraded[:, 0].mean((1, 2)).min() > 0.2


def test_augmented_pair_changes_colors_of_input_only():
    batch = generate_batch(paired_samples.generate_augmented_pair)
    changes = (batch.degraded - batch.reference).abs().amax((1, 2, 3))
    assert batch.reference.unique().tolist() == pytest.approx([128 / 255])
    assert 5 < (changes > 0).sum() < 20
    assert changes.max() < 0.15


def test_black_background_sample_tints_only_subject():
    batch = generate_batch(lighting_samples.generate_black_background_sample)
    brightness = batch.reference.amax(1).flatten(1)
    assert brightness.median(1).values.median() < 0.1
    assert brightness.amax(1).min() > 0.4
    red_loss = (batch.reference - batch.degraded)[:, 0].flatten(1)
    has_cast = batch.gate_target == 1
    assert not red_loss[~has_cast].any()
    assert red_loss[has_cast].amax(1).min() > 0.15
    assert red_loss[has_cast].median() == 0
    assert torch.equal(batch.has_final_reference, batch.gate_target)


def test_red_cast_sample_raises_ratio_of_red_to_green():
    batch = generate_batch(lighting_samples.generate_red_cast_sample)
    ratio, reference_ratio = (
        images[:, 0].mean((1, 2)) / images[:, 1].mean((1, 2)) for images in batch[:2]
    )
    assert (ratio / reference_ratio).min() > 1.2


def test_partial_strobe_sample_restores_red_in_one_region():
    green = make_uniform_planes(128) * np.uint8((0, 1, 1))[:, None, None]
    sources = make_sources(green, make_uniform_planes(128))
    batch = generate_batch(lighting_samples.generate_partial_strobe_sample, sources)
    red_fraction = (batch.degraded[:, 0] / batch.reference[:, 0]).flatten(1)
    assert red_fraction.amax(1).min() > 0.8
    assert red_fraction.amin(1).median() < 0.5


def test_lamp_cone_sample_darkens_corners_of_input():
    batch = generate_batch(lighting_samples.generate_lamp_cone_sample)
    illumination = batch.degraded[:, 1] / batch.reference[:, 1]
    corners = illumination[:, ::31, ::31].mean((1, 2))
    assert (corners / illumination[:, 12:20, 12:20].mean((1, 2))).median() < 0.5


def test_open_water_sample_leaves_water_unchanged():
    batch = generate_batch(water_samples.generate_open_water_sample)
    unchanged_fraction = (batch.degraded == batch.reference).all(1).float().mean((1, 2))
    assert 0.3 < unchanged_fraction.median() < 1


def test_rotate_sample_rotates_all_images_alike():
    image = np.random.default_rng(0).random((3, 4, 4))
    rotated = rotate_sample(TrainingSample(image, image, image[:1]), np.random.default_rng(0))
    assert not np.array_equal(rotated.degraded, image)
    assert np.array_equal(rotated.degraded, rotated.reference)
    assert np.array_equal(rotated.degraded[:1], rotated.loss_mask)


@pytest.mark.parametrize(
    "augment",
    [jitter_photometry, lambda image, rng: compress_jpeg(image, rng, 0.6)],
    ids=["photometry", "jpeg"],
)
def test_augmentation_changes_image_slightly(augment):
    image = load_planes("coffee") / np.float32(255)
    assert 0.002 < np.abs(augment(image, np.random.default_rng(0)) - image).mean() < 0.08


def test_shells_and_rubble_cover_part_of_image():
    rng, image = np.random.default_rng(0), np.full((3, 256, 256), 0.9, np.float32)
    assert 0.002 < (generate_shell_mask(rng, image) > 0.3).mean() < 0.2
    assert 0.05 < (draw_rubble(rng, image).mean(0) < 0.7).mean() < 0.6
