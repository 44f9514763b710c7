"""Training data, batches and short runs for tests."""

from pathlib import Path

import torch

from helpers.images import make_underwater_image, save_image, to_uint8
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.data.cache import build_image_cache, list_training_files
from uie_cli.training.data.samples import TrainingBatch, TrainingSample
from uie_cli.training.inputs import TrainingInputs
from uie_cli.training.options import TrainingOptions
from uie_cli.training.run import run_training

RAW_DIRECTORY, EDITED_DIRECTORY, RUN_DIRECTORY = Path("raw"), Path("edited"), Path("run")
PAIR_INPUTS = TrainingInputs([RAW_DIRECTORY, EDITED_DIRECTORY])
TRAIN_COMMAND = ("train", RAW_DIRECTORY, EDITED_DIRECTORY, "-o", RUN_DIRECTORY)
FINE_TUNING_ARGUMENTS = ("--model", "lfnet", "--no-perceptual", "--batch-size", "4")
# The same small image-to-image model, for the command line and for `run_training`.
TINY_ARGUMENTS = (
    "--model", "lfnet", "--preset", "paper", "--from-scratch", "--no-perceptual",
    "--width", "2", "--size", "32", "--batch-size", "2",
)  # fmt: skip
TINY_OPTIONS = TrainingOptions(
    model="lfnet",
    preset="paper",
    from_scratch=True,
    use_pretrained_features=False,
    width=2,
    size=32,
    batch_size=2,
)


class InterruptingCallback(TrainingCallback):
    """Raises KeyboardInterrupt once more than `max_fraction` of the run is complete."""

    def __init__(self, max_fraction):
        self.max_fraction = max_fraction

    def on_progress(self, event):
        if event.stage == "training" and event.completed > self.max_fraction:
            raise KeyboardInterrupt

    def on_file_skipped(self, path, error_message):
        raise AssertionError(error_message)


def make_training_batch(degraded, reference, **labels):
    """Return the batch of the tensors `degraded` and `reference`, with the same `labels` for all."""
    pairs = zip(degraded.numpy(), reference.numpy(), strict=True)
    return TrainingBatch.from_samples([TrainingSample(*pair, **labels) for pair in pairs])


def apply_look(pixels):
    return to_uint8(pixels * (1.3, 1.05, 0.7) + (70, 20, 10))


def write_pairs(
    input_directory=RAW_DIRECTORY, reference_directory=EDITED_DIRECTORY, seeds=range(4)
):
    """Write one pair named `{seed}.png` for each of `seeds`."""
    for seed in seeds:
        pixels = make_underwater_image(seed)
        save_image(Path(input_directory, f"{seed}.png"), pixels)
        save_image(Path(reference_directory, f"{seed}.png"), apply_look(pixels))


def write_dataset(root, seeds, validation_seeds=()):
    """Write a data set in the train/val/test layout."""
    write_pairs(f"{root}/train/raw", f"{root}/train/reference", seeds)
    write_pairs(f"{root}/val/raw", f"{root}/val/reference", validation_seeds)


def cache_directories(*directories, loader=None):
    """Return the cache of one directory of images or of two of pairs, and the skipped files."""
    listing = list_training_files([Path(directory) for directory in directories])
    return build_image_cache(listing, Path("cache", Path(directories[0]).name), loader=loader)


def train_model(options, run_directory=RUN_DIRECTORY, inputs=PAIR_INPUTS, **arguments):
    """Run `run_training` on the CPU, unless `arguments` say otherwise, and return the state."""
    arguments = {"callback": InterruptingCallback(1), "device": "cpu"} | arguments
    return run_training(inputs, Path(run_directory), options, **arguments).state


def find_unchanged_modules(before, after):
    """Return the names of the submodules in which some weight matrix is the same in both models."""
    pairs = zip(before.named_parameters(), after.parameters(), strict=True)
    return {
        name.split(".")[0] for (name, old), new in pairs if old.dim() > 1 and torch.equal(old, new)
    }
