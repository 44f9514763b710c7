"""The training loop, which is the same on a CPU, on a GPU and under torchrun."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from uie_cli.concurrency import get_worker_count
from uie_cli.errors import UieError, UsageError
from uie_cli.options import ANALYSIS_SIZE
from uie_cli.progress import ProgressEvent
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.color_pretraining import pretrain_color_predictor
from uie_cli.training.data import paired_samples
from uie_cli.training.data.dataset import MixtureDataset, SampleGenerator
from uie_cli.training.data.degradation import generate_denoiser_sample
from uie_cli.training.data.mixture import GENERAL_MIXTURE
from uie_cli.training.data.samples import TrainingBatch
from uie_cli.training.distributed import broadcast_value, get_rank, get_world_size
from uie_cli.training.gradients import GradientStep, create_scaler, get_loss_scale
from uie_cli.training.inputs import TrainingData
from uie_cli.training.losses import TrainingLoss
from uie_cli.training.model_selection import ModelSelector
from uie_cli.training.optimizer import MuonAdamW
from uie_cli.training.state import TrainingState, save_state
from uie_cli.training.validation import ValidationSet

MAX_VALIDATION_COUNT = 20
MIN_TRAINING_SAMPLES_PER_VALIDATION_SAMPLE = 8
MAX_VALIDATION_TIME_FRACTION = 0.08  # of a run whose length is given in minutes
SAVE_INTERVAL_SECONDS = 20
MAX_SAVE_TIME_FRACTION = 0.02
MAX_LOADER_WORKER_COUNT = 8
MAX_GRADIENT_NORM = 1.0
MIN_COLOR_STEPS = 200
COLOR_STEPS_PER_PAIR = 5
COLOR_STEPS_PER_MINUTE = 1000


class Stage(NamedTuple):
    """The settings that are constant over one part of a run."""

    working_size: int
    has_frozen_norm: bool


def _select_generators(state: TrainingState) -> Sequence[SampleGenerator]:
    config = state.model.config
    if config.is_denoiser:
        return [generate_denoiser_sample]
    if state.options.is_general:
        return GENERAL_MIXTURE
    if config.has_color_predictor:
        return [paired_samples.generate_plain_pair]
    if state.is_fine_tuning:
        return [paired_samples.generate_sharp_pair]
    return [paired_samples.generate_augmented_sharp_pair]


def get_loader_worker_count(device: torch.device) -> int:
    """Return how many processes generate samples. They use the cores that a GPU leaves idle."""
    if device.type != "cuda":
        return 0
    return min(max(get_worker_count() // get_world_size() - 1, 0), MAX_LOADER_WORKER_COUNT)


class Trainer:
    """Trains the model in `state` on `device` to the end of its run, in `run_directory`."""

    def __init__(
        self,
        state: TrainingState,
        data: TrainingData,
        run_directory: Path,
        device: torch.device,
        callback: TrainingCallback,
    ) -> None:
        self.state, self.run_directory = state, run_directory
        self.device, self.callback = device, callback
        options, config = state.options, state.model.config
        generators = _select_generators(state)
        self.dataset = MixtureDataset(data.training, generators, ANALYSIS_SIZE, state.seed)
        if options.is_general or config.is_denoiser:
            size = config.size if config.is_denoiser else ANALYSIS_SIZE
            mixture = MixtureDataset(data.validation, generators, size, seed=0)
            validation_set = ValidationSet.from_mixture(mixture)
        else:
            validation_set = ValidationSet.from_pairs(data.validation)
        self.selector = ModelSelector(state, data.training, validation_set, run_directory, callback)

        self.batch_size = state.hyperparameters.batch_size
        sample_count = state.hyperparameters.epochs * data.training.pair_count
        self.step_count = options.steps or math.ceil(
            sample_count / self.batch_size / get_world_size()
        )
        if not (options.minutes or state.progress.step) and self.step_count < len(
            options.stage_sizes
        ):
            raise UsageError(
                f"--stages has {len(options.stage_sizes)} sizes, "
                f"but the run has only {self.step_count} steps"
            )
        min_interval = MIN_TRAINING_SAMPLES_PER_VALIDATION_SAMPLE * len(validation_set.weights)
        validation_count = self.step_count * self.batch_size // min_interval
        self.validation_count = min(max(validation_count, 2), MAX_VALIDATION_COUNT)
        self.start_time = time.monotonic() - state.progress.elapsed_seconds
        self.next_save_time = 0.0

    @property
    def completed_fraction(self) -> float:
        progress, minutes = self.state.progress, self.state.options.minutes
        if minutes:  # At least one step runs, however long the color pretraining took.
            return progress.elapsed_seconds / (60 * minutes) if progress.step else 0
        return progress.step / self.step_count

    def _update_elapsed_time(self) -> None:
        elapsed_seconds = time.monotonic() - self.start_time
        # All ranks must stop at the same step, so they use one clock.
        self.state.progress.elapsed_seconds = broadcast_value(elapsed_seconds, self.device)

    def _pretrain_color_predictor(self) -> None:
        options, predictor = self.state.options, self.state.model.color_predictor
        if predictor is None or not (options.from_scratch or options.color_steps):
            return
        step_count = max(COLOR_STEPS_PER_PAIR * self.dataset.sources.pair_count, MIN_COLOR_STEPS)
        step_count = min(step_count, self.state.hyperparameters.color_steps)
        if options.minutes:
            step_count = min(step_count, math.ceil(COLOR_STEPS_PER_MINUTE * options.minutes))
        generator = paired_samples.generate_plain_pair
        if options.is_general:
            generator = paired_samples.generate_color_pretraining_sample
        pretrain_color_predictor(
            predictor,
            replace(self.dataset, generators=[generator], size=ANALYSIS_SIZE // 2),
            options.color_steps or step_count,
            get_loader_worker_count(self.device),
            self.callback.on_progress,
        )

    def _start_run(self) -> None:
        """Pretrain the color predictor, and validate the initial weights."""
        model, options = self.state.model, self.state.options
        self._pretrain_color_predictor()
        self._update_elapsed_time()
        model.to(self.device)
        self.selector.validate_step()
        model.gate_enabled = options.is_general and model.gate_head is not None
        model.default_levels = float(options.is_general)

    def _select_trainable_parameters(self) -> None:
        model = self.state.model
        if model.color_predictor is not None:
            model.color_predictor.requires_grad_(self.state.is_fine_tuning)
        if model.gate_head is not None:
            model.gate_head.requires_grad_(model.gate_enabled)
        if model.scene_classifier is not None:
            model.scene_classifier.probe.requires_grad_(model.gate_enabled)
        if model.levels_head is not None:
            model.levels_head.requires_grad_(bool(model.default_levels))

    def _get_stage(self) -> Stage:
        state, fraction = self.state, self.completed_fraction
        sizes = state.options.stage_sizes or (state.model.config.size,)
        is_ending = fraction >= 1 - state.hyperparameters.frozen_norm_fraction
        return Stage(sizes[int(fraction * len(sizes))], state.is_fine_tuning or is_ending)

    def _set_training_mode(self, stage: Stage) -> None:
        model = self.state.model.eval()
        model.network.train(not stage.has_frozen_norm)
        for head in model.gate_head, model.levels_head:
            if head is not None:
                head.train(not self.state.is_fine_tuning)

    def _get_first_sample_index(self, step: int) -> int:
        return (step * get_world_size() + get_rank()) * self.batch_size

    def _iter_batches(self, working_size: int) -> Iterator[TrainingBatch]:
        """Yield this rank's batches from the current step on."""
        size = working_size
        if self.state.model.config.has_color_predictor:
            # Such a model takes a thumbnail. For a small working size, a subsample is sufficient.
            size = ANALYSIS_SIZE if working_size > ANALYSIS_SIZE // 8 else ANALYSIS_SIZE // 2
        starts = map(self._get_first_sample_index, count(self.state.progress.step))
        batch_indices = (range(start, start + self.batch_size) for start in starts)
        worker_count = get_loader_worker_count(self.device)
        return replace(self.dataset, size=size).iter_batches(
            batch_indices, self.device, worker_count
        )

    def _run_step(
        self, batch: TrainingBatch, gradient_step: GradientStep, optimizer: MuonAdamW
    ) -> float:
        """Update the model from `batch`, and return the loss."""
        progress, scaler = self.state.progress, gradient_step.scaler
        # A seed per step gives a resumed run the same dropout as an uninterrupted one.
        torch.manual_seed(self.state.seed + self._get_first_sample_index(progress.step))
        loss = gradient_step.compute_gradients(batch).item()
        if not math.isfinite(loss):
            raise UieError(
                f"training diverged at step {progress.step}: start again with a --learning-rate "
                f"below {self.state.hyperparameters.learning_rate:g}"
            )
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.state.model.parameters(), MAX_GRADIENT_NORM)
        scaler.step(optimizer)
        scaler.update()
        progress.step += 1
        self._update_elapsed_time()
        self.callback.on_progress(ProgressEvent("training", min(self.completed_fraction, 1)))
        return loss

    def _is_validation_due(self, previous_fraction: float) -> bool:
        fraction = self.completed_fraction
        if self.state.options.minutes and fraction < 1:
            time_budget = MAX_VALIDATION_TIME_FRACTION * self.state.progress.elapsed_seconds
            if self.selector.validation_seconds >= time_budget:
                return False
        return int(fraction * self.validation_count) > int(
            previous_fraction * self.validation_count
        )

    def _save_state_if_due(self, optimizer: MuonAdamW, scaler: torch.GradScaler) -> None:
        start_time = time.monotonic()
        if get_rank() != 0 or (self.completed_fraction < 1 and start_time < self.next_save_time):
            return
        self.state.optimizer_tensors = optimizer.get_state_tensors()
        self.state.progress.loss_scale = get_loss_scale(scaler)
        save_state(self.state, self.run_directory)
        min_interval = (time.monotonic() - start_time) / MAX_SAVE_TIME_FRACTION
        self.next_save_time = start_time + max(SAVE_INTERVAL_SECONDS, min_interval)

    def train(self, feature_extractor: nn.Module | None) -> None:
        """Run the remaining steps. `feature_extractor` is for the perceptual loss, if any."""
        state, model, progress = self.state, self.state.model, self.state.progress
        if not progress.history:
            self._start_run()
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._select_trainable_parameters()
        if feature_extractor is not None:
            feature_extractor.to(self.device)
        torch.backends.cudnn.benchmark = True
        optimizer = MuonAdamW(model, state.hyperparameters)
        optimizer.load_state_tensors(state.optimizer_tensors)
        scaler = create_scaler(self.device, progress.loss_scale)

        if self.completed_fraction >= 1:  # It was resumed with a length that it has reached.
            if progress.history[-1].step < progress.step:
                self.selector.validate_step()
                self._save_state_if_due(optimizer, scaler)
            return
        if state.is_migrated and state.options.is_general:
            self.selector.rescore_best_checkpoint()

        stage: Stage | None = None
        losses: list[float] = []
        while (fraction := self.completed_fraction) < 1:
            previous_stage, stage = stage, self._get_stage()
            if previous_stage is None or previous_stage.working_size != stage.working_size:
                batches = self._iter_batches(stage.working_size)
            if previous_stage != stage:
                self._set_training_mode(stage)
                loss_module = TrainingLoss(
                    model, state.hyperparameters.losses, feature_extractor, stage.working_size
                )
                gradient_step = GradientStep(loss_module, scaler)
            learning_rate = optimizer.update_learning_rate(fraction)
            losses.append(self._run_step(next(batches), gradient_step, optimizer))
            if self._is_validation_due(fraction):
                self.selector.validate_step(learning_rate, sum(losses) / len(losses))
                self._set_training_mode(stage)
                losses = []
            self._save_state_if_due(optimizer, scaler)
