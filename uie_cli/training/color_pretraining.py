"""Pretraining of the global color predictor, before the network is trained.

The predictor's input is an image's statistics, and its output acts on single pixels. Each sample
is therefore reduced once to its statistics and a few pixels, after which a step takes milliseconds.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from uie_cli.models.color_predictor import GlobalColorPredictor, compute_color_statistics
from uie_cli.ops.color import apply_matrix
from uie_cli.progress import ProgressCallback, ProgressEvent
from uie_cli.training.data.dataset import MixtureDataset
from uie_cli.training.data.samples import TrainingBatch
from uie_cli.training.losses import clipped_rmse_loss

BATCH_SIZE = 128
PIXELS_PER_SAMPLE = 256
SAMPLES_PER_CHUNK = 16
STEPS_PER_CHUNK = 4
PEAK_LEARNING_RATE = 3e-3
# Full-resolution pixels are noisier than a thumbnail's, and large gains amplify that noise.
NOISE_STD = 1.5 / 255


class ColorFeatures(NamedTuple):
    """N samples, reduced to what the color predictor's loss requires."""

    statistics: Tensor  # (N, FEATURE_COUNT)
    stretch_matrices: Tensor  # (N, 3, 4)
    degraded_pixels: Tensor  # (N, 3, PIXELS_PER_SAMPLE)
    reference_pixels: Tensor  # (N, 3, PIXELS_PER_SAMPLE)


def _extract_features(batch: TrainingBatch) -> ColorFeatures:
    pixel_indices = torch.randperm(batch.degraded.shape[-1] ** 2)[:PIXELS_PER_SAMPLE]
    degraded_pixels = batch.degraded.flatten(2)[..., pixel_indices]
    reference_pixels = batch.reference.flatten(2)[..., pixel_indices]
    statistics, stretch_matrices = compute_color_statistics(batch.degraded)
    noisy_pixels = degraded_pixels + NOISE_STD * torch.randn_like(degraded_pixels)
    return ColorFeatures(statistics, stretch_matrices, noisy_pixels, reference_pixels)


def _precompute_features(
    dataset: MixtureDataset, chunk_count: int, worker_count: int, on_progress: ProgressCallback
) -> ColorFeatures:
    starts = range(0, chunk_count * SAMPLES_PER_CHUNK, SAMPLES_PER_CHUNK)
    chunk_indices = [range(start, start + SAMPLES_PER_CHUNK) for start in starts]
    batches = dataset.iter_batches(chunk_indices, torch.device("cpu"), worker_count)
    buffers: list[Tensor] = []
    for chunk_index, batch in enumerate(batches):
        features = _extract_features(batch)
        # Allocate once: small tensors between large temporaries fragment the heap by gigabytes.
        buffers = buffers or [field.new_empty(chunk_count, *field.shape) for field in features]
        for buffer, field in zip(buffers, features, strict=True):
            buffer[chunk_index] = field
        on_progress(ProgressEvent("color_pretraining", chunk_index / chunk_count / 2))
    return ColorFeatures(*(buffer.flatten(0, 1) for buffer in buffers))


def pretrain_color_predictor(
    predictor: GlobalColorPredictor,
    dataset: MixtureDataset,
    step_count: int,
    worker_count: int,
    on_progress: ProgressCallback,
) -> None:
    """Train `predictor` on the CPU for `step_count` steps, and set its input standardization.

    `worker_count` processes generate the samples of `dataset`. It does not affect the result.
    """
    chunk_count = math.ceil(step_count / STEPS_PER_CHUNK)
    features = _precompute_features(dataset, chunk_count, worker_count, on_progress)
    predictor.mean.copy_(features.statistics.mean(0))
    predictor.std.copy_(features.statistics.std(0) + 0.02)

    optimizer = torch.optim.AdamW(predictor.parameters(), weight_decay=0.1, fused=True)
    predictor.train()
    for step in range(step_count):
        warmup, decay = 20 * (step + 1) / step_count, 1 - step / step_count
        optimizer.param_groups[0]["lr"] = PEAK_LEARNING_RATE * min(warmup, decay)
        indices = torch.randint(len(features.statistics), (BATCH_SIZE,))
        pixels = slice(step % 2, None, 2)  # alternating halves
        matrices, _ = predictor(features.statistics[indices], features.stretch_matrices[indices])
        result = apply_matrix(matrices, features.degraded_pixels[indices, :, pixels])
        loss = clipped_rmse_loss(result, features.reference_pixels[indices, :, pixels]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        on_progress(ProgressEvent("color_pretraining", 0.5 + step / step_count / 2))
    predictor.eval()
