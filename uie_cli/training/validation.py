"""Scoring a model on held-out samples, through the same prediction as `uie enhance`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uie_cli.color.pixels import Pixels
from uie_cli.enhance.predict import predict_correction
from uie_cli.evaluation.full_reference import psnr, ssim
from uie_cli.models.model import EnhancementModel
from uie_cli.ops.resample import resize_area, resize_bilinear
from uie_cli.training.data.dataset import ImageSources, MixtureDataset, load_unaugmented_batch
from uie_cli.training.data.mixture import VALIDATION_SAMPLE_COUNT
from uie_cli.training.data.samples import TrainingBatch

BATCH_SIZE = 8
PREVIEW_ROW_COUNT = 6
SAMPLES_PER_PAIR = 3  # in a generated validation set
MAX_COUNTED_PSNR = 40.0  # in dB; without a limit, unchanged images would dominate the mean
MIN_GAIN_STD = 0.25  # in dB; a few samples can underestimate the variation between images


class ValidationSet(NamedTuple):
    """A fixed sequence of samples."""

    make_batch: Callable[[Sequence[int]], TrainingBatch]  # from the samples' indices
    weights: Sequence[float]  # of each sample in the mean scores
    max_psnr: float = math.inf  # the most that one sample counts for

    @classmethod
    def from_pairs(cls, sources: ImageSources) -> Self:
        """Return all pairs of `sources`, unaugmented. Each set counts by its sampling weight."""
        weights = [
            pair_set.weight / len(pair_set.cache)
            for pair_set in sources.pair_sets
            for _ in range(len(pair_set.cache))
        ]
        return cls(partial(load_unaugmented_batch, sources), weights)

    @classmethod
    def from_mixture(cls, dataset: MixtureDataset) -> Self:
        """Return the first samples of `dataset`, which draws each set by its sampling weight."""
        count = min(VALIDATION_SAMPLE_COUNT, SAMPLES_PER_PAIR * dataset.sources.pair_count)
        return cls(dataset.make_batch, [1.0] * count, MAX_COUNTED_PSNR)


class ValidationResult(NamedTuple):
    """The scores of one model on one ValidationSet."""

    psnr: float  # the weighted mean, in dB
    ssim: float
    sample_psnrs: list[float]
    preview: Pixels  # uint8 (H, W, 3): rows of input, result and target


@torch.no_grad()
def predict_validation_images(
    model: EnhancementModel, batch: TrainingBatch
) -> tuple[Tensor, Tensor]:
    """Return the results of `model` on `batch`, and their targets, as (N, 3, S, S) in [0, 1].

    Auto levels apply only to samples with a final reference. Outside the loss mask the target is
    the model's ungated result, so that a closed gate counts as an error.
    """
    degraded = batch.degraded
    if model.color_predictor is None:
        restored, _ = model.restore_images(resize_area(degraded, model.config.size))
        result = ungated_result = resize_bilinear(restored, degraded.shape[-2:]).clamp(0, 1)
    else:
        prediction = predict_correction(model, degraded, model.default_levels)
        without_levels = replace(prediction.base_correction, gate=prediction.correction.gate)
        result = without_levels.apply_clipped(degraded).lerp(
            prediction.correction.apply_clipped(degraded),
            batch.has_final_reference.view(-1, 1, 1, 1),
        )
        ungated_result = prediction.base_correction.apply_clipped(degraded)
    return result, ungated_result.lerp(batch.reference, batch.loss_mask)


def validate_model(model: EnhancementModel, samples: ValidationSet) -> ValidationResult:
    """Score `model` on `samples` in 8 bits. This leaves it in evaluation mode."""
    device = next(model.eval().parameters()).device
    indices = range(len(samples.weights))
    psnrs, ssims, preview_rows = [], [], list[Pixels]()
    for start in indices[::BATCH_SIZE]:
        batch = samples.make_batch(indices[start : start + BATCH_SIZE]).to(device)
        images = torch.stack((batch.degraded, *predict_validation_images(model, batch)), 1)
        triplets = images.mul(255).round().byte().permute(0, 1, 3, 4, 2).cpu().numpy()
        # Masked pixels have almost no error, so a score is normalized by the unmasked fraction.
        # Samples with a weight below 1 have no reference, and are scored as entire images.
        coverages = batch.loss_mask.mean((1, 2, 3)).where(batch.weight >= 1, 1).clamp(min=0.01)
        for triplet, coverage in zip(triplets, coverages.tolist(), strict=True):
            result, target = (np.ascontiguousarray(image, np.float32) for image in triplet[1:])
            psnrs.append(min(psnr(result, target) + 10 * math.log10(coverage), samples.max_psnr))
            ssims.append(1 - (1 - ssim(result, target)) / coverage)
            if len(preview_rows) < PREVIEW_ROW_COUNT:
                preview_rows.append(np.hstack(tuple(triplet)))
    return ValidationResult(
        psnr=round(float(np.average(psnrs, weights=samples.weights)), 4),
        ssim=round(float(np.average(ssims, weights=samples.weights)), 5),
        sample_psnrs=[round(float(value), 3) for value in psnrs],
        preview=np.vstack(preview_rows),
    )


def estimate_noise_margin(
    psnrs: Sequence[float], initial_psnrs: Sequence[float], weights: Sequence[float]
) -> float:
    """Return two standard errors, in dB, of the weighted mean of `psnrs - initial_psnrs`.

    If `initial_psnrs` is empty, the gains are assumed to have MIN_GAIN_STD.
    """
    gain_std = MIN_GAIN_STD
    if len(initial_psnrs) == len(psnrs) > 1:
        gain_std = max(float(np.std(np.subtract(psnrs, initial_psnrs), ddof=1)), MIN_GAIN_STD)
    return 2 * gain_std * math.hypot(*weights) / sum(weights)
