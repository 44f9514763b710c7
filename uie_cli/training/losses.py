"""The losses of both papers, and this project's losses on the corrected image.

Unless stated otherwise, images are (N, 3, H, W) in [0, 1], and a loss is (N,), one per image.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uie_cli.enhance.levels import SOFT_CLIP_KNEE, estimate_levels
from uie_cli.enhance.predict import Prediction, predict_correction
from uie_cli.models.model import EnhancementModel
from uie_cli.models.network import NetworkOutput
from uie_cli.ops.color import get_constant_tensor, luma
from uie_cli.ops.edges import compute_contours
from uie_cli.ops.lightfield import compute_light_field
from uie_cli.ops.resample import resize_area, resize_bilinear, subsample_nearest
from uie_cli.training.data.samples import TrainingBatch
from uie_cli.training.options import LossWeights

FeatureExtractor = Callable[[Tensor], Tensor]
AIR_CLASS_WEIGHT = 4.0  # Images taken in air are the rarer class in the mixture.
SAND_TINT = (0.04, 0.0, -0.04)  # the RGB offset of pale sand from gray
UNCHANGED_TOLERANCE = 0.01  # A pixel whose reference is this close to it must stay unchanged.
WHITE_INPUT_THRESHOLD = 0.92


def compute_dark_channel(images: Tensor) -> Tensor:
    """Return LF-Net's Eq. 5 (N, 1, H, W): the minimum of green and blue, in 15x15 at 256 px."""
    radius = max(round(7 * images.shape[-1] / 256), 1)
    return -F.max_pool2d(-images[:, 1:].amin(1, keepdim=True), 2 * radius + 1, 1, radius)


def l1_loss(result: Tensor, reference: Tensor) -> Tensor:
    """Return the mean absolute error: WE-Net's Eq. 9, and the form of LF-Net's Eq. 4 to 7."""
    return (result - reference).abs().flatten(1).mean(1)


def clipped_rmse_loss(result: Tensor, reference: Tensor) -> Tensor:
    """Return the RMS error. Overshooting a clipped `reference` is none: the output is clamped."""
    error = result - reference
    is_overshoot = ((reference < 0.01) & (result < 0)) | ((reference > 0.99) & (result > 1))
    return (error.masked_fill(is_overshoot, 0).square().flatten(1).mean(1) + 1e-4).sqrt()


def magenta_loss(result: Tensor, reference: Tensor, grid_size: int = 8, power: int = 2) -> Tensor:
    """Return the `power`-mean error towards magenta, over `grid_size` cells per axis.

    Viewers tolerate a residual blue cast, but not a magenta one.
    """
    red, green, blue = resize_area(result - reference, grid_size).unbind(1)
    magenta = (0.7 * red + 0.3 * blue - green).clamp(min=0)
    return (magenta.pow(power).mean((1, 2)) + 0.003**power).pow(1 / power)


def halo_loss(result: Tensor, degraded: Tensor, unchanged_mask: Tensor) -> Tensor:
    """Return the RMS change of the image, counting only `unchanged_mask` (N, 1, H, W)."""
    return ((unchanged_mask * (result - degraded).square()).mean((1, 2, 3)) + 1e-5).sqrt()


def highlight_clipping_loss(result: Tensor, protected_mask: Tensor) -> Tensor:
    """Return about the fraction of the image that is white and in `protected_mask` (N, 1, H, W)."""
    excess = (result.amin(1, keepdim=True) - (1 - SOFT_CLIP_KNEE)).clamp(min=0)
    return (protected_mask * (excess / SOFT_CLIP_KNEE)).mean((1, 2, 3))


def _find_unchanged_pixels(degraded: Tensor, reference: Tensor) -> Tensor:
    return (degraded - reference).abs().amax(1, keepdim=True) < UNCHANGED_TOLERANCE


def blend_mask_loss(blend_mask: Tensor, batch: TrainingBatch) -> Tensor:
    """Return a scalar cross-entropy that lowers `blend_mask` (N, 1, h, w) in unchanged regions.

    The image losses do so too, but their gradient vanishes where the mask saturates at 1.
    """
    unchanged_mask = _find_unchanged_pixels(batch.degraded, batch.reference) * batch.loss_mask
    unchanged_mask = resize_area(unchanged_mask, blend_mask.shape[-1])
    unchanged_mask = unchanged_mask * batch.gate_target.view(-1, 1, 1, 1)
    near_subject = F.max_pool2d(1 - unchanged_mask, 7, 1, 3)  # where an error appears as a halo
    return (unchanged_mask * (1 + 6 * near_subject) * -(1 - blend_mask + 1e-4).log()).mean()


def scene_loss(underwater_logits: Tensor, labels: Tensor) -> Tensor:
    """Return the scalar cross-entropy of `underwater_logits` (N,). NO_LABEL has no weight."""
    class_weights = (labels == 1) + AIR_CLASS_WEIGHT * (labels == 0)
    return F.binary_cross_entropy_with_logits(underwater_logits, labels.clamp(min=0), class_weights)


def _apply_loss_mask(result: Tensor, reference: Tensor, loss_mask: Tensor) -> Tensor:
    """Return `reference`, with `result` outside `loss_mask`, where the error is therefore 0."""
    return result.detach().lerp(reference, loss_mask)


class TrainingLoss(nn.Module):
    """Maps a TrainingBatch to the scalar loss of `model`.

    Args:
        model: The model to train.
        weights: The weight of each term.
        feature_extractor: Gives the features of the perceptual term. None omits that term.
        working_size: Replaces the working size of a model that has a color predictor.
    """

    def __init__(
        self,
        model: EnhancementModel,
        weights: LossWeights,
        feature_extractor: FeatureExtractor | None,
        working_size: int | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.weights = weights
        self.feature_extractor = feature_extractor
        self.working_size = working_size

    def _compute_network_loss(
        self, result: Tensor, output: NetworkOutput, batch: TrainingBatch
    ) -> Tensor:
        """Return the papers' terms, on the network's own image `result`."""
        weights, size = self.weights, result.shape[-1]
        target = _apply_loss_mask(
            result, resize_area(batch.reference, size), resize_area(batch.loss_mask, size)
        )
        loss = weights.l1 * l1_loss(result, target)
        if weights.rmse:
            loss = loss + weights.rmse * clipped_rmse_loss(result, target)
        for weight, extract_features in (
            (weights.dark_channel, compute_dark_channel),
            (weights.light_field, compute_light_field),
            (weights.perceptual, self.feature_extractor),
        ):
            if weight and extract_features is not None:
                loss = loss + weight * l1_loss(extract_features(result), extract_features(target))
        if output.light_field is not None:
            target_light_field = compute_light_field(target)
            loss = loss + weights.colorization * l1_loss(output.light_field, target_light_field)
        if output.sketch is not None:
            loss = loss + weights.sketch * l1_loss(output.sketch, compute_contours(target))
        return loss

    def _compute_pixel_loss(self, result: Tensor, reference: Tensor, loss_mask: Tensor) -> Tensor:
        target = _apply_loss_mask(result, reference, loss_mask)
        rmse_term = self.weights.rendered_rmse * clipped_rmse_loss(result, target)
        return rmse_term + self.weights.magenta * magenta_loss(result, target)

    def _compute_levels_target(self, prediction: Prediction, pixels: TrainingBatch) -> Tensor:
        """Return the references after auto levels, or as they are where they are final."""
        target = _apply_loss_mask(prediction.corrected_sample, pixels.reference, pixels.loss_mask)
        lit_mask = prediction.constraints.compute_lit_mask(pixels.degraded)
        leveled = estimate_levels(target, self.model.default_levels, lit_mask).apply(target)
        luma_leveled = luma(leveled) + target - luma(target)
        blend_mask = resize_bilinear(prediction.output.blend_mask.detach(), target.shape[-2:])
        tint_weight = blend_mask * (1 - pixels.color_confidence.view(-1, 1, 1, 1))
        leveled = luma_leveled.lerp(leveled, tint_weight).clamp(0, 1)
        return leveled.lerp(target, pixels.has_final_reference.view(-1, 1, 1, 1))

    def _compute_levels_loss(
        self, prediction: Prediction, pixels: TrainingBatch
    ) -> tuple[Tensor, Tensor]:
        """Return the loss after auto levels, with the gate open, and the image that it measures."""
        target = self._compute_levels_target(prediction, pixels)
        is_final = pixels.has_final_reference.view(-1, 1, 1, 1)
        ungated = replace(prediction.correction, gate=torch.ones_like(is_final))
        result = ungated.apply_clipped(pixels.degraded)
        final_reference = is_final * pixels.loss_mask * pixels.reference.amin(1, keepdim=True)
        is_white_input = pixels.degraded.amin(1, keepdim=True) > WHITE_INPUT_THRESHOLD
        may_be_white = is_white_input | (final_reference > 1 - SOFT_CLIP_KNEE)
        clipping = highlight_clipping_loss(result, ~may_be_white)
        pixel_loss = self._compute_pixel_loss(result, target, pixels.loss_mask)
        return pixel_loss + self.weights.highlight_clipping * clipping, result

    def _compute_correction_loss(self, prediction: Prediction, batch: TrainingBatch) -> Tensor:
        """Return the terms on the corrected image. They are pointwise, so they subsample it."""
        pixels = batch._replace(
            degraded=subsample_nearest(batch.degraded),
            reference=subsample_nearest(batch.reference),
            loss_mask=subsample_nearest(batch.loss_mask),
        )
        result = prediction.corrected_sample
        loss = self._compute_pixel_loss(result, pixels.reference, pixels.loss_mask)
        is_unchanged = _find_unchanged_pixels(pixels.degraded, pixels.reference)
        unchanged_mask = is_unchanged * pixels.loss_mask * batch.gate_target.view(-1, 1, 1, 1)
        loss = loss + self.weights.halo * halo_loss(result, pixels.degraded, unchanged_mask)
        if self.model.default_levels:
            levels_loss, result = self._compute_levels_loss(prediction, pixels)
            # Only the gate protects finished images, so that `--always` still applies levels.
            loss = loss.lerp(
                levels_loss, batch.gate_target * (0.5 + 0.25 * batch.has_final_reference)
            )
        # Emphasize the worst small cell, or a model makes one corner magenta to limit the stretch.
        sand = luma(result).detach() + get_constant_tensor(SAND_TINT, result.device)[:, None, None]
        magenta = batch.magenta_penalty_weight * magenta_loss(result, sand, grid_size=20, power=4)
        return loss + self.weights.magenta * magenta

    def forward(self, batch: TrainingBatch) -> Tensor:
        model = self.model
        if model.color_predictor is None:
            result, output = model.restore_images(batch.degraded)
            return (self._compute_network_loss(result, output, batch) * batch.weight).mean()

        prediction = predict_correction(
            model, batch.degraded, model.default_levels, training_size=self.working_size
        )
        network_loss = self._compute_network_loss(
            prediction.network_image, prediction.output, batch
        )
        correction_loss = self._compute_correction_loss(prediction, batch)
        loss = ((network_loss + correction_loss) * batch.weight).mean()
        gate_logit, underwater_logit, _ = prediction.decisions
        if gate_logit is not None:
            gate_loss = F.binary_cross_entropy_with_logits(gate_logit, batch.gate_target)
            mask_loss = blend_mask_loss(prediction.output.blend_mask, batch)
            loss = loss + self.weights.gate * (gate_loss + mask_loss)
        if underwater_logit is not None:
            loss = loss + self.weights.gate * scene_loss(underwater_logit, batch.underwater_label)
        return loss
