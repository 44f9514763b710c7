"""Validation during a run, which selects the weights for best.safetensors."""

import time
from contextlib import suppress
from pathlib import Path

from uie_cli.models.checkpoint import load_checkpoint, save_checkpoint
from uie_cli.models.weights import BEST_CHECKPOINT_FILENAME
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.data.dataset import ImageSources
from uie_cli.training.distributed import get_rank
from uie_cli.training.history import write_history, write_validation_preview
from uie_cli.training.records import BestCheckpoint, DatasetRecord, ValidationRecord
from uie_cli.training.schema import serialize_training_record
from uie_cli.training.state import TrainingState
from uie_cli.training.validation import (
    ValidationResult,
    ValidationSet,
    estimate_noise_margin,
    validate_model,
)


class ModelSelector:
    """Validates the model in `state`, logs the scores, and saves the weights with the best PSNR.

    Its methods do nothing on a rank other than 0.
    """

    def __init__(
        self,
        state: TrainingState,
        training_sources: ImageSources,
        validation_set: ValidationSet,
        run_directory: Path,
        callback: TrainingCallback,
    ) -> None:
        self.state = state
        self.training_sources = training_sources
        self.validation_set = validation_set
        self.run_directory = run_directory
        self.callback = callback
        self.validation_seconds = 0.0

    def _save_best_checkpoint(self, record: ValidationRecord, result: ValidationResult) -> None:
        state, sample_weights = self.state, self.validation_set.weights
        noise_margin = estimate_noise_margin(
            result.sample_psnrs, state.progress.initial_psnrs, sample_weights
        )
        state.progress.best = BestCheckpoint(record.step, record.psnr, noise_margin)
        state.model.provenance |= serialize_training_record(
            state.options,
            state.hyperparameters,
            record,
            datasets=[
                DatasetRecord(pair_set.name, len(pair_set.cache), pair_set.weight)
                for pair_set in self.training_sources.pair_sets
                if pair_set.name
            ],
            pair_count=self.training_sources.pair_count,
            validation_count=len(sample_weights),
        )
        save_checkpoint(self.run_directory / BEST_CHECKPOINT_FILENAME, state.model)
        with suppress(PermissionError):  # on Windows, while a viewer has the file open
            write_validation_preview(self.run_directory, result.preview)

    def validate_step(self, learning_rate: float = 0, training_loss: float | None = None) -> None:
        """Validate the current weights. The arguments are logged with the scores."""
        if get_rank() != 0:
            return
        progress, start_time = self.state.progress, time.monotonic()
        result = validate_model(self.state.model, self.validation_set)
        self.validation_seconds += time.monotonic() - start_time
        record = ValidationRecord(
            step=progress.step,
            elapsed_seconds=round(progress.elapsed_seconds, 1),
            learning_rate=learning_rate,
            training_loss=training_loss,
            psnr=result.psnr,
            ssim=result.ssim,
        )
        progress.history.append(record)
        if progress.step == 0:
            progress.initial_psnrs = result.sample_psnrs
        if progress.best is None or record.psnr > progress.best.psnr:
            self._save_best_checkpoint(record, result)
        with suppress(PermissionError):  # on Windows, while a spreadsheet has the log open
            write_history(self.run_directory, progress.history)
        self.callback.on_validation(record)

    def rescore_best_checkpoint(self) -> None:
        """Score best.safetensors again, if its stored PSNR is from another validation set."""
        progress, path = self.state.progress, self.run_directory / BEST_CHECKPOINT_FILENAME
        if get_rank() == 0 and progress.best and path.exists():
            result = validate_model(load_checkpoint(path), self.validation_set)
            progress.best = progress.best._replace(psnr=result.psnr)
