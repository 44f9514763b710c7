"""From the directories of `uie train` to cached images for training and for validation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uie_cli.errors import UsageError
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.data.cache import (
    PAIR_PLANE_COUNT,
    FileListing,
    ImageCache,
    ItemLoader,
    build_image_cache,
    list_training_files,
    load_aligned_pair,
    load_patches,
    load_resized_pair,
)
from uie_cli.training.data.dataset import UNPAIRED_DIRECTORIES, ImageSources, PairSet
from uie_cli.training.data.layouts import PairedDataset, detect_dataset
from uie_cli.training.state import CACHE_DIRECTORY, TrainingState


@dataclass(frozen=True)
class TrainingInputs:
    """The directories that a run reads."""

    # Inputs and references; or one directory, with a data set or with the denoiser's clean images.
    directories: Sequence[Path] = ()
    dataset_roots: Sequence[Path] = ()  # of `--data`, in place of `directories`
    validation_directories: tuple[Path, Path] | None = None
    unpaired_directory: Path | None = None


class TrainingData(NamedTuple):
    """The cached images of a run."""

    training: ImageSources
    validation: ImageSources
    content_hash: str  # changes with any image, and with the order of the data sets


def check_inputs(inputs: TrainingInputs, state: TrainingState) -> None:
    """Raise UsageError if the run in `state` cannot use `inputs`."""
    if inputs.unpaired_directory and not state.options.is_general:
        raise UsageError(f"--unpaired={inputs.unpaired_directory} requires --general")
    if not state.model.config.is_denoiser:
        return
    if len(inputs.directories) != 1:
        raise UsageError(
            "the detail preset takes one directory of clean images, without REFERENCE_DIR or --data"
        )
    if len({path.resolve() for path in inputs.validation_directories or ()}) > 1:
        raise UsageError(
            "the detail preset validates on clean images only: give --val the same directory twice"
        )


def detect_datasets(inputs: TrainingInputs, state: TrainingState) -> list[PairedDataset]:
    """Return the data sets among `inputs`, or raise UsageError if one has no training pairs."""
    roots = inputs.dataset_roots
    if len(inputs.directories) == 1 and not state.model.config.is_denoiser:
        roots = inputs.directories
    datasets = []
    for root in roots:
        dataset = detect_dataset(root, use_split_lists=state.progress.use_split_lists)
        if not dataset.train.pairs:
            raise UsageError(f"{root} is {dataset.name}, but contains none of its training pairs")
        datasets.append(dataset)
    return datasets


class DataPreparer:
    """Caches a run's images in its directory, and splits them for training and validation."""

    def __init__(
        self, state: TrainingState, run_directory: Path, callback: TrainingCallback
    ) -> None:
        self.state = state
        self.cache_directory = run_directory / CACHE_DIRECTORY
        self.callback = callback

    def _build_cache(
        self, name: str, listing: FileListing, loader: ItemLoader | None, description: str
    ) -> ImageCache:
        cache, skipped_files = build_image_cache(
            listing, self.cache_directory / name, self.callback.on_progress, loader
        )
        for path, error_message in skipped_files:
            self.callback.on_file_skipped(path, error_message)
        if not len(cache):
            raise UsageError(f"no usable images in {description}")
        if cache.plane_count == PAIR_PLANE_COUNT:
            self.callback.on_pairs_loaded(len(cache), cache.registered_count)
        return cache

    def _cache_directories(self, name: str, directories: Sequence[Path]) -> ImageCache:
        loader = None
        if self.state.model.config.is_denoiser:
            directories, loader = directories[:1], load_patches
        description = " and ".join(map(str, directories))
        return self._build_cache(name, list_training_files(directories), loader, description)

    def _select_loader(self, dataset: PairedDataset) -> ItemLoader | None:
        # A run that predates the split lists registered all pairs, and so rejected some of them.
        if not (dataset.traits.is_aligned and self.state.progress.use_split_lists):
            return None
        has_color_predictor = self.state.model.config.has_color_predictor
        return load_aligned_pair if has_color_predictor else load_resized_pair

    def _split_cache(
        self, cache: ImageCache, validation_cache: ImageCache | None
    ) -> tuple[ImageCache, ImageCache]:
        if validation_cache is None:
            return cache.split_train_validation(self.state.seed)
        return cache, validation_cache

    def _cache_dataset(
        self, index: int, dataset: PairedDataset, validation_cache: ImageCache | None
    ) -> tuple[ImageCache, ImageCache]:
        if dataset.excluded_count:
            self.callback.on_pairs_excluded(dataset.name, dataset.excluded_count)
        loader = self._select_loader(dataset)
        cache = self._build_cache(f"train{index}", dataset.train, loader, dataset.name)
        if validation_cache is None and dataset.validation.pairs:
            description = f"the validation split of {dataset.name}"
            validation_cache = self._build_cache(
                f"val{index}", dataset.validation, loader, description
            )
        return self._split_cache(cache, validation_cache)

    def prepare_data(
        self, inputs: TrainingInputs, datasets: Sequence[PairedDataset]
    ) -> TrainingData:
        """Return the images of `inputs`, whose data sets `detect_datasets` gave as `datasets`."""
        validation_cache = None
        if inputs.validation_directories:
            validation_cache = self._cache_directories("val", inputs.validation_directories)

        training_sets, validation_sets = [], []
        if datasets:
            weights = self.state.options.dataset_weights or (1.0,)
            for index, (dataset, weight) in enumerate(zip(datasets, weights, strict=True)):
                training, validation = self._cache_dataset(index, dataset, validation_cache)
                training_sets.append(PairSet(training, weight, dataset.traits, dataset.name))
                validation_sets.append(PairSet(validation, weight, dataset.traits, dataset.name))
        else:
            cache = self._cache_directories("train", inputs.directories)
            training, validation = self._split_cache(cache, validation_cache)
            training_sets, validation_sets = [PairSet(training)], [PairSet(validation)]
        hashes = [
            pair_set.cache.content_hash
            for split in zip(training_sets, validation_sets, strict=True)
            for pair_set in split
        ]
        if validation_cache is not None:
            validation_sets = [PairSet(validation_cache)]

        training_images, validation_images = {}, {}
        if inputs.unpaired_directory:
            for name in UNPAIRED_DIRECTORIES:
                cache = self._cache_directories(name, [inputs.unpaired_directory / name])
                # A fixed seed keeps these images unseen in later runs from the same weights.
                training_images[name], validation_images[name] = cache.split_train_validation(0)
                hashes += [cache.content_hash] * 2  # Stored hashes have one entry for each split.
        return TrainingData(
            training=ImageSources(training_sets, training_images),
            validation=ImageSources(validation_sets, validation_images),
            content_hash=" ".join(hashes),
        )


def delete_cache(run_directory: Path) -> None:
    """Delete the files that `DataPreparer` wrote in `run_directory`."""
    cache_directory = run_directory / CACHE_DIRECTORY
    for prefix in ("train", "val", *UNPAIRED_DIRECTORIES):
        for path in cache_directory.glob(f"{prefix}*"):
            path.unlink()
    with suppress(OSError):
        cache_directory.rmdir()
