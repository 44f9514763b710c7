"""One training sample, and a batch of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uie_cli.training.data.array_ops import Array
from uie_cli.training.data.cache import PAIR_PLANE_COUNT, CachedPlanes

NO_LABEL = -1.0


class TrainingSample(NamedTuple):
    """An input, its target, and their labels. Batching clamps the images to [0, 1]."""

    degraded: Array  # (3, S, S)
    reference: Array  # (3, S, S)
    loss_mask: Array | float = 1.0  # (1, S, S) in [0, 1]: where `reference` is valid
    weight: float = 1.0  # multiplies the sample's image losses
    gate_target: float = 1.0  # 1: the image must be corrected; 0: it must stay unchanged
    color_confidence: float = 0.0  # in [0, 1]; at 1, auto levels must not tint `reference`
    magenta_penalty_weight: float = 0.0  # penalizes magenta regions, even outside `loss_mask`
    has_final_reference: float = 0.0  # 1: `reference` is the output of auto levels; 0: its input
    underwater_label: float = NO_LABEL  # the scene classifier's target: 1, 0 or NO_LABEL

    @classmethod
    def from_planes(cls, planes: CachedPlanes) -> Self:
        """Return the sample that the uint8 `planes` (7, S, S) of a cached pair hold."""
        values = planes * np.float32(1 / 255)
        return cls(degraded=values[:3], reference=values[3:6], loss_mask=values[6:])


def _quantize_image(values: Array | float) -> Array:
    return np.asarray(np.clip(values * np.float32(255) + np.float32(0.5), 0, 255))


def pack_samples(samples: Sequence[TrainingSample]) -> tuple[Tensor, Tensor]:
    """Return the images of N `samples` as uint8 (N, 7, S, S), and their labels as float32 (N, 6).

    8 bits give the quantization of a camera's files, and are fast to send between processes.
    """
    planes = np.empty((len(samples), PAIR_PLANE_COUNT, *samples[0].degraded.shape[1:]), np.uint8)
    labels = []
    for index, (degraded, reference, loss_mask, *sample_labels) in enumerate(samples):
        planes[index, :3] = _quantize_image(degraded)
        planes[index, 3:6] = _quantize_image(reference)
        planes[index, 6:] = _quantize_image(loss_mask)
        labels.append(sample_labels)
    return torch.from_numpy(planes), torch.tensor(labels, dtype=torch.float32)


class TrainingBatch(NamedTuple):
    """The fields of N `TrainingSample`s as float32 tensors. The labels have the shape (N,)."""

    degraded: Tensor  # (N, 3, S, S) in [0, 1]
    reference: Tensor  # (N, 3, S, S) in [0, 1]
    loss_mask: Tensor  # (N, 1, S, S) in [0, 1]
    weight: Tensor
    gate_target: Tensor
    color_confidence: Tensor
    magenta_penalty_weight: Tensor
    has_final_reference: Tensor
    underwater_label: Tensor

    @classmethod
    def from_samples(cls, samples: Sequence[TrainingSample]) -> Self:
        """Return the batch of `samples`, which all have one size."""
        return cls.from_packed(*pack_samples(samples))

    @classmethod
    def from_packed(cls, planes: Tensor, labels: Tensor) -> Self:
        """Return the batch for the result of `pack_samples`, on the same device."""
        images = [channels / 255 for channels in planes.split(3, 1)]
        return cls(*images, *labels.unbind(1))

    def to(self, device: torch.device) -> Self:
        """Return the batch with every field on `device`."""
        return type(self)(*(field.to(device) for field in self))
