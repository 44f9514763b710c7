"""Random sampling of training batches. A sample depends only on the seed and its index."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from uie_cli.options import ANALYSIS_SIZE
from uie_cli.training.data.array_ops import Array
from uie_cli.training.data.cache import CachedPlanes, ImageCache
from uie_cli.training.data.layouts import PairTraits
from uie_cli.training.data.samples import TrainingBatch, TrainingSample, pack_samples

UnpairedCategory = Literal["raw", "finished", "air"]
UNPAIRED_DIRECTORIES: tuple[UnpairedCategory, ...] = get_args(UnpairedCategory)
WORKER_NICENESS = 5


class PairSet(NamedTuple):
    """One data set's pairs for training or for validation. The denoiser's are single images."""

    cache: ImageCache
    weight: float = 1.0  # its relative frequency among the sampled pairs
    traits: PairTraits = PairTraits()
    name: str | None = None  # of the layout, if it is a recognized data set


@dataclass(frozen=True)
class ImageSources:
    """All images for training, or all images for validation."""

    pair_sets: Sequence[PairSet]
    unpaired: Mapping[UnpairedCategory, ImageCache] = field(default_factory=dict)

    @property
    def pair_count(self) -> int:
        return sum(len(pair_set.cache) for pair_set in self.pair_sets)


def load_unaugmented_batch(sources: ImageSources, indices: Sequence[int]) -> TrainingBatch:
    """Return the cached pairs at `indices`, which count through all of `sources.pair_sets`."""
    locations = [
        (pair_set.cache, index)
        for pair_set in sources.pair_sets
        for index in range(len(pair_set.cache))
    ]
    selected = [locations[index] for index in indices]
    return TrainingBatch.from_samples(
        [TrainingSample.from_planes(cache[index]) for cache, index in selected]
    )


def _resize_planes(planes: CachedPlanes, size: int, interpolation: int) -> CachedPlanes:
    return np.stack(
        [cv2.resize(plane, (size, size), interpolation=interpolation) for plane in planes]
    )


@dataclass(frozen=True)
class SampleContext:
    """The images and random numbers from which a `SampleGenerator` makes one sample."""

    sources: ImageSources
    size: int  # S, the sample's edge length
    rng: np.random.Generator
    pair_set: PairSet
    pair_index: int  # of the scheduled pair in `pair_set`

    def _sample_span(self, min_crop_fraction: float, is_cropped: bool) -> slice:
        length = ANALYSIS_SIZE
        if is_cropped:
            length = int(self.rng.integers(int(min_crop_fraction * ANALYSIS_SIZE), ANALYSIS_SIZE))
        start = self.rng.integers(ANALYSIS_SIZE - length + 1)
        return slice(start, start + length)

    def _mirror_randomly(self, planes: CachedPlanes) -> CachedPlanes:
        return planes[..., ::-1] if self.rng.random() < 0.5 else planes

    def _crop_randomly(self, planes: CachedPlanes, min_crop_fraction: float) -> CachedPlanes:
        is_cropped = self.rng.random() >= 0.4
        rows = self._sample_span(min_crop_fraction, is_cropped)
        columns = self._sample_span(min_crop_fraction, is_cropped)
        # A smaller size subsamples pixels, because averaging would change the color statistics.
        interpolation = cv2.INTER_LINEAR if self.size == ANALYSIS_SIZE else cv2.INTER_NEAREST_EXACT
        return self._mirror_randomly(
            _resize_planes(planes[:, rows, columns], self.size, interpolation)
        )

    def sample_pair(self) -> TrainingSample:
        """Return the scheduled pair, randomly cropped and mirrored."""
        planes = self._crop_randomly(self.pair_set.cache[self.pair_index], 0.7)
        return TrainingSample.from_planes(planes)._replace(
            has_final_reference=float(self.pair_set.traits.has_final_references),
            underwater_label=1,
        )

    def sample_sharp_pair(self, min_crop_fraction: float = 1.0) -> TrainingSample:
        """Return the scheduled pair, randomly mirrored, for an image-to-image network.

        A synthetic pair is cropped to `size` at full scale, because resampling would remove its
        degradation. Any other keeps at least `min_crop_fraction` of each axis, and is resized.
        """
        planes, rng = self.pair_set.cache[self.pair_index], self.rng
        height = width = ANALYSIS_SIZE
        if self.pair_set.traits.is_synthetic:
            height = width = self.size
        elif rng.random() < 0.6:
            min_length = int(min_crop_fraction * ANALYSIS_SIZE)
            height, width = rng.integers(min_length, ANALYSIS_SIZE + 1, 2)
        top = rng.integers(ANALYSIS_SIZE - height + 1)
        left = rng.integers(ANALYSIS_SIZE - width + 1)
        planes = planes[:, top : top + height, left : left + width]
        if (height, width) != (self.size, self.size):
            interpolation = cv2.INTER_CUBIC if self.size > min(height, width) else cv2.INTER_AREA
            planes = _resize_planes(planes, self.size, interpolation)
        return TrainingSample.from_planes(self._mirror_randomly(planes))

    def sample_image(self, category: UnpairedCategory, min_crop_fraction: float = 0.6) -> Array:
        """Return a random image (3, S, S) in [0, 1] of `category`, cropped and mirrored.

        Without unpaired images, a pair's input replaces "raw", and its reference the others.
        """
        if category in self.sources.unpaired:
            cache, channels = self.sources.unpaired[category], slice(0, 3)
        else:
            cache, channels = self.pair_set.cache, slice(0, 3) if category == "raw" else slice(3, 6)
        planes = cache[int(self.rng.integers(len(cache)))][channels]
        return self._crop_randomly(planes, min_crop_fraction) / np.float32(255)


SampleGenerator = Callable[[SampleContext], TrainingSample]


def _initialize_worker(worker_index: int) -> None:
    cv2.setNumThreads(1)
    if hasattr(os, "nice"):  # It does not exist on Windows.
        os.nice(WORKER_NICENESS)  # The process that feeds the GPU must not wait for a core.
    atexit.register(os._exit, 0)  # A normal exit aborts if a batch is still being sent.


@dataclass(frozen=True)
class MixtureDataset(Dataset[TrainingSample]):
    """An endless sequence of samples of edge length `size`, which cycles through `generators`.

    Each sample selects a pair set by its weight. A set's pairs are reshuffled every epoch.
    """

    sources: ImageSources
    generators: Sequence[SampleGenerator]
    size: int
    seed: int

    def __getitem__(self, index: int) -> TrainingSample:
        rng = np.random.default_rng((self.seed, index, 1))
        weights = np.array([pair_set.weight for pair_set in self.sources.pair_sets])
        pair_set = self.sources.pair_sets[rng.choice(len(weights), p=weights / weights.sum())]
        epoch, index_in_epoch = divmod(index, len(pair_set.cache))
        order = np.random.default_rng((self.seed, epoch)).permutation(len(pair_set.cache))
        context = SampleContext(self.sources, self.size, rng, pair_set, int(order[index_in_epoch]))
        return self.generators[index % len(self.generators)](context)

    def make_batch(self, indices: Sequence[int]) -> TrainingBatch:
        """Return the samples at `indices` as one batch on the CPU."""
        return TrainingBatch.from_samples([self[index] for index in indices])

    def iter_batches(
        self, batch_indices: Iterable[range], device: torch.device, worker_count: int
    ) -> Iterator[TrainingBatch]:
        """Yield a batch on `device` for each range in `batch_indices`.

        `worker_count` processes prefetch them. With 0, this process makes each batch on demand.
        """
        loader = DataLoader(
            self,
            batch_sampler=map(list, batch_indices),
            num_workers=worker_count,
            collate_fn=pack_samples,
            pin_memory=device.type == "cuda",
            worker_init_fn=_initialize_worker,
            multiprocessing_context="spawn" if worker_count else None,  # OpenCV hangs after a fork.
            generator=torch.Generator(),  # Otherwise the loader advances torch's global generator.
        )
        for planes, labels in loader:
            yield TrainingBatch.from_packed(
                planes.to(device, non_blocking=True), labels.to(device, non_blocking=True)
            )
