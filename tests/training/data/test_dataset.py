"""Sampling from several data sets, and the data loader."""

import os
from itertools import repeat

import numpy as np
import pytest
import torch
from helpers.training import cache_directories, write_pairs

from uie_cli.training.data import dataset as dataset_module
from uie_cli.training.data.dataset import ImageSources, MixtureDataset, PairSet
from uie_cli.training.data.layouts import PairTraits
from uie_cli.training.data.mixture import GENERAL_MIXTURE
from uie_cli.training.data.paired_samples import (
    generate_augmented_sharp_pair,
    generate_plain_pair,
    generate_sharp_pair,
)

CPU = torch.device("cpu")


def make_uniform_pairs(*values):
    return [np.full((7, 256, 256), value, np.uint8) for value in values]


def sample_values(pair_sets, count):
    dataset = MixtureDataset(ImageSources(pair_sets), [generate_plain_pair], 4, seed=0)
    return (255 * dataset.make_batch(range(count)).degraded[:, 0, 0, 0]).round()


@pytest.fixture
def cached_sources():
    write_pairs(seeds=[0])
    return ImageSources([PairSet(cache_directories("raw", "edited")[0])])


def test_datasets_are_sampled_by_weight_and_not_by_size():
    small_set = PairSet(make_uniform_pairs(200), weight=3)
    large_set = PairSet(make_uniform_pairs(*range(9)), weight=1)
    fraction = (sample_values([small_set, large_set], 400) == 200).float().mean()
    assert fraction.item() == pytest.approx(0.75, abs=0.06)


def test_each_epoch_visits_every_pair_in_new_order():
    first, second = sample_values([PairSet(make_uniform_pairs(*range(8)))], 16).view(2, 8).tolist()
    assert sorted(first) == sorted(second) == list(range(8))
    assert first != second


@pytest.mark.parametrize("is_final", [False, True])
def test_pair_is_labeled_by_traits_of_its_dataset(is_final):
    pair_set = PairSet(make_uniform_pairs(9), traits=PairTraits(has_final_references=is_final))
    sample = MixtureDataset(ImageSources([pair_set]), [generate_plain_pair], 4, seed=0)[0]
    assert (sample.has_final_reference, sample.underwater_label) == (is_final, 1)


@pytest.mark.parametrize(
    ("generator", "is_synthetic", "is_augmented"),
    [
        (generate_sharp_pair, False, False),
        (generate_augmented_sharp_pair, False, True),
        (generate_augmented_sharp_pair, True, False),
    ],
)
def test_sharp_pair_resamples_and_augments_only_real_pairs(generator, is_synthetic, is_augmented):
    noise = 255 * np.random.default_rng(0).integers(2, size=(3, 256, 256), dtype=np.uint8)
    pair_set = PairSet([np.vstack((noise, noise, noise[:1]))], traits=PairTraits(is_synthetic))
    batch = MixtureDataset(ImageSources([pair_set]), [generator], 64, seed=0).make_batch(range(12))
    assert batch.reference.shape == (12, 3, 64, 64)
    assert (len(batch.reference.unique()) == 2) == is_synthetic
    assert torch.equal(batch.degraded, batch.reference) != is_augmented


def test_iter_batches_leaves_global_random_state_unchanged(cached_sources):
    dataset, state = (
        MixtureDataset(cached_sources, [generate_plain_pair], 16, 0),
        torch.get_rng_state(),
    )
    list(dataset.iter_batches([range(2)], CPU, worker_count=0))
    assert torch.equal(torch.get_rng_state(), state)


def test_worker_starts_without_os_nice(monkeypatch):
    exit_handlers = []
    monkeypatch.delattr(os, "nice", raising=False)
    monkeypatch.setattr(dataset_module.cv2, "setNumThreads", lambda count: None)
    monkeypatch.setattr(dataset_module.atexit, "register", lambda *args: exit_handlers.append(args))
    dataset_module._initialize_worker(0)
    assert len(exit_handlers) == 1


@pytest.mark.slow
def test_worker_batches_match_local_batches(cached_sources):
    dataset = MixtureDataset(cached_sources, GENERAL_MIXTURE, 32, 0)
    batch_indices = [range(5), range(70, 75), range(3)]
    batches = dataset.iter_batches(batch_indices, CPU, worker_count=1)
    for actual, expected in zip(batches, map(dataset.make_batch, batch_indices), strict=True):
        assert all(map(torch.equal, actual, expected))


@pytest.mark.slow
def test_workers_exit_silently_with_pending_batches(cached_sources, capfd):
    dataset = MixtureDataset(cached_sources, [generate_plain_pair], 256, 0)
    batches = dataset.iter_batches(repeat(range(24)), CPU, worker_count=2)
    assert len(next(batches).degraded) == len(next(batches).degraded) == 24
    batches.close()
    assert not capfd.readouterr().err
