"""One training run, from directories of images to a checkpoint."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import torch

from uie_cli.errors import UieError, UsageError
from uie_cli.options import DeviceName
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.data.layouts import PairedDataset
from uie_cli.training.distributed import (
    get_rank,
    join_process_group,
    run_rank_zero_first,
    select_rank_device,
    wait_for_all_ranks,
)
from uie_cli.training.inputs import (
    DataPreparer,
    TrainingInputs,
    check_inputs,
    delete_cache,
    detect_datasets,
)
from uie_cli.training.lock import lock_run_directory
from uie_cli.training.options import TrainingOptions
from uie_cli.training.perceptual import load_feature_extractor
from uie_cli.training.startup import create_state, resume_state
from uie_cli.training.state import STATE_FILENAME, TrainingState
from uie_cli.training.trainer import Trainer

# On the CPU, torch, oneDNN and OpenCV report a failed allocation only in the message.
OUT_OF_MEMORY_PATTERN = re.compile(
    "allocate memory|(not enough|insufficient|out of) memory|bad_?alloc"
    "|could not create a primitive$",
    re.IGNORECASE,
)


class TrainingResult(NamedTuple):
    """The final state of a run, and the data sets that it recognized among its inputs."""

    state: TrainingState
    datasets: list[PairedDataset]


@contextmanager
def _convert_memory_errors(state: TrainingState) -> Iterator[None]:
    """Raise a failed allocation as a UieError that names the options that determine memory use."""
    try:
        yield
    except Exception as error:
        is_memory_error = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_memory_error or OUT_OF_MEMORY_PATTERN.search(str(error))):
            raise
        size = max(state.options.stage_sizes, default=state.model.config.size)
        raise UieError(
            f"out of memory with --batch-size={state.hyperparameters.batch_size} at a working size "
            f"of {size}: reduce --batch-size or the size, and start again with --overwrite"
        ) from error


def run_training(
    inputs: TrainingInputs,
    run_directory: Path,
    options: TrainingOptions,
    callback: TrainingCallback | None = None,
    *,
    device: DeviceName = "auto",
    resume: bool = False,
    overwrite: bool = False,
) -> TrainingResult:
    """Train on `inputs`, and leave the best checkpoint and the state in `run_directory`.

    Args:
        inputs: The images. `options.dataset_weights` has one entry for each of its `dataset_roots`.
        run_directory: Created if necessary, and locked against other runs.
        options: The model, the hyperparameters and the run's length.
        callback: Receives progress, skipped files and validation scores.
        device: Where the model trains.
        resume: Whether to continue the run in `run_directory`.
        overwrite: Whether to replace the run in `run_directory`.
    """
    if resume and overwrite:
        raise UsageError("give only one of --resume and --overwrite")
    callback = callback or TrainingCallback()
    rank_device = select_rank_device(device)
    lock = lock_run_directory(run_directory) if get_rank() == 0 else nullcontext()
    with lock, join_process_group(rank_device):
        if resume:
            state = resume_state(options, run_directory)
        else:
            state = create_state(options, run_directory, overwrite=overwrite)
        check_inputs(inputs, state)
        datasets = detect_datasets(inputs, state)
        uses_features = state.hyperparameters.losses.perceptual > 0
        feature_extractor = load_feature_extractor() if uses_features else None

        wait_for_all_ranks()  # Every rank has inspected `run_directory` before rank 0 changes it.
        with run_rank_zero_first():  # The other ranks then find rank 0's cache.
            data = DataPreparer(state, run_directory, callback).prepare_data(inputs, datasets)
        if state.progress.data_hash not in ("", data.content_hash):
            raise UsageError(
                f"--resume requires the images that the run in {run_directory} started with, but "
                "those in RAW_DIR, REFERENCE_DIR, --data, --val or --unpaired have changed"
            )
        state.progress.data_hash = data.content_hash

        trainer = Trainer(state, data, run_directory, rank_device, callback)
        if get_rank() == 0 and not resume:  # A later --resume must not find an overwritten state.
            (run_directory / STATE_FILENAME).unlink(missing_ok=True)
        with _convert_memory_errors(state):
            trainer.train(feature_extractor)
        wait_for_all_ranks()
        if get_rank() == 0:
            delete_cache(run_directory)
    return TrainingResult(state, datasets)
