"""The values that a training run records about its progress. Does not import torch."""

from dataclasses import dataclass, field
from typing import NamedTuple


class ValidationRecord(NamedTuple):
    """One validation, which is one row of log.csv."""

    step: int
    elapsed_seconds: float
    learning_rate: float
    training_loss: float | None  # the mean since the previous validation
    psnr: float  # in dB
    ssim: float


class BestCheckpoint(NamedTuple):
    """The validation of the weights in best.safetensors."""

    step: int
    psnr: float  # in dB
    noise_margin: float  # in dB: a gain over the initial weights below this is not significant


class DatasetRecord(NamedTuple):
    """A recognized data set that a checkpoint was trained on."""

    name: str
    pair_count: int
    weight: float


class LossScale(NamedTuple):
    """The state of a `torch.GradScaler`."""

    scale: float
    growth_tracker: int  # consecutive steps without an overflow


@dataclass
class TrainingProgress:
    """The part of a run's state that changes as it trains, other than tensors."""

    data_hash: str = ""  # of the training and validation images; empty if it is not known yet
    use_split_lists: bool = True  # False for a run that predates the lists in data/splits/
    step: int = 0
    elapsed_seconds: float = 0.0
    history: list[ValidationRecord] = field(default_factory=list)
    initial_psnrs: list[float] = field(default_factory=list)  # per validation sample, at step 0
    best: BestCheckpoint | None = None
    loss_scale: LossScale | None = None  # None unless the run has used CUDA
