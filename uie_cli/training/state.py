"""The state of a training run, and its file."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from uie_cli.errors import CheckpointError, UsageError, format_exception_message
from uie_cli.models.checkpoint import read_tensors, write_tensors
from uie_cli.models.model import EnhancementModel
from uie_cli.training.options import Hyperparameters, TrainingOptions, is_fine_tuning
from uie_cli.training.records import TrainingProgress
from uie_cli.training.schema import STATE_KIND, parse_state, serialize_state

STATE_FILENAME = "state.safetensors"
CACHE_DIRECTORY = ".pairs"


@dataclass
class TrainingState:
    """Everything that resuming a run requires, other than its images."""

    options: TrainingOptions
    hyperparameters: Hyperparameters
    model: EnhancementModel
    progress: TrainingProgress = field(default_factory=TrainingProgress)
    optimizer_tensors: dict[str, Tensor] = field(default_factory=dict)
    is_migrated: bool = False  # whether it was loaded from format 1 or 2

    @property
    def is_fine_tuning(self) -> bool:
        return is_fine_tuning(self.options, self.model.config)

    @property
    def seed(self) -> int:
        return self.options.seed or 0


def save_state(state: TrainingState, run_directory: Path) -> None:
    """Write `state` atomically to STATE_FILENAME in `run_directory`."""
    write_tensors(
        run_directory / STATE_FILENAME,
        STATE_KIND,
        state.model,
        state.model.state_dict() | state.optimizer_tensors,
        **serialize_state(state.options, state.hyperparameters, state.progress),
    )


def load_state(run_directory: Path) -> TrainingState:
    """Return the state in `run_directory`, of any format version, or raise CheckpointError."""
    path = run_directory / STATE_FILENAME
    model, optimizer_tensors, metadata = read_tensors(path, STATE_KIND)
    try:
        options, hyperparameters, progress = parse_state(
            metadata.header, metadata.format_version, model.config
        )
    except (KeyError, TypeError, ValueError, UsageError) as error:
        reason = f"damaged: its header is invalid ({format_exception_message(error)})"
        raise CheckpointError(f"{path}: {reason}") from error
    is_migrated = metadata.format_version < 3
    return TrainingState(options, hyperparameters, model, progress, optimizer_tensors, is_migrated)
