"""From thumbnails to Corrections. Enhancement, validation and the training loss all call this."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from uie_cli.enhance.constraints import OutputConstraints
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.levels import AutoLevels, estimate_levels
from uie_cli.enhance.local_fit import LocalFit, build_prior
from uie_cli.enhance.tiled_network import TiledNetwork
from uie_cli.enhance.tiling import TileConfig
from uie_cli.models.model import Decisions, EnhancementModel
from uie_cli.models.network import NetworkOutput
from uie_cli.ops.color import apply_matrix, smoothstep
from uie_cli.ops.resample import resize_area, resize_bilinear, subsample_nearest
from uie_cli.options import ANALYSIS_SIZE

# The correction fades in over this range of gate logits. The range is wide, so that an ambiguous
# image gets part of the change, and a small change between video frames causes no jump.
GATE_LOGIT_RANGE = (-2.0, 1.5)


class Prediction(NamedTuple):
    """A Correction, and the intermediate values that training needs."""

    correction: Correction
    base_correction: Correction  # without auto levels and the gate
    corrected_sample: Tensor  # `base_correction` applied to `subsample_nearest(thumbnails)`
    levels: AutoLevels
    network_image: Tensor  # the network's own result, at the working size
    output: NetworkOutput
    decisions: Decisions
    constraints: OutputConstraints


def predict_correction(
    model: EnhancementModel,
    thumbnails: Tensor,
    levels: float,
    *,
    always: bool = False,
    size: int | None = None,
    tiles: TileConfig = TileConfig(),  # noqa: B008
    training_size: int | None = None,
) -> Prediction:
    """Predict the corrections of N images.

    Args:
        model: The model.
        thumbnails: sRGB values (N, 3, S, S) in [0, 1].
        levels: The amount of auto levels, from 0 to 2.
        always: Whether to bypass the model's gate.
        size: The working size. If it differs from the model's, N must be 1.
        tiles: How a working size other than the model's is tiled.
        training_size: Replaces the model's working size, in an early stage of training.
    """
    analyzed = resize_area(thumbnails, min(thumbnails.shape[-1], ANALYSIS_SIZE))
    constraints = OutputConstraints.from_thumbnail(analyzed)

    # The global color matrix.
    matrix, statistics = model.predict_color_matrix(analyzed)

    # The network. Its decisions always come from the size that it was trained at.
    network_input = resize_area(analyzed, training_size or model.config.size)
    light_field = model.compute_light_field(analyzed)
    if size is None or size == model.config.size:
        output = model(network_input, matrix, light_field)
        decisions = model.make_decisions(analyzed, output, statistics)
    else:
        network = TiledNetwork(model, network_input, matrix, light_field)
        decisions = model.make_decisions(analyzed, network.whole_output, statistics)
        network_input = resize_area(thumbnails, size)
        output = network.run_on_image(network_input, tiles)

    # The constraints. An image-to-image model's result is used as it is.
    is_constrained = model.config.has_color_predictor
    residual, gate = output.residual, torch.ones_like(constraints.texture_gate)
    if is_constrained:
        matrix = constraints.constrain_matrix(matrix)
        residual = constraints.constrain_residual(residual, network_input, matrix)
        gate = constraints.texture_gate
    corrected = apply_matrix(matrix, network_input) + residual
    network_image = network_input.lerp(corrected, output.blend_mask)

    # The local fit.
    fit, prior = LocalFit(network_input), build_prior(matrix, output.contrast, output.blend_mask)
    base_correction = Correction.from_grid(fit.fit_grid(network_image, prior))

    # Auto levels. Their offset varies over the image, so the grid is fitted again.
    sample = subsample_nearest(analyzed)
    corrected_sample = base_correction.apply(sample)
    lit_mask = constraints.compute_lit_mask(sample)
    auto_levels = estimate_levels(corrected_sample, levels, lit_mask, decisions.levels_logits)
    auto_levels = auto_levels.with_blend_mask(network_image, output.blend_mask)
    grid = base_correction.grid
    if levels:
        stretched = auto_levels.gain * network_image + auto_levels.offset
        grid = fit.fit_grid(stretched, auto_levels.gain[:, :, None] * prior)
        grid = grid * resize_bilinear(auto_levels.illumination_gain, grid.shape[-2:])

    # The gate.
    if decisions.gate_logit is not None and not always:
        gate = gate * smoothstep(decisions.gate_logit, *GATE_LOGIT_RANGE).view_as(gate)
    correction = replace(
        base_correction,
        grid=grid,
        tone_curve_gain=auto_levels.tone_curve_gain,
        shoulder=auto_levels.shoulder if is_constrained else torch.zeros_like(gate),
        gate=gate,
    )
    return Prediction(
        correction=correction,
        base_correction=base_correction,
        corrected_sample=corrected_sample,
        levels=auto_levels,
        network_image=network_image,
        output=output,
        decisions=decisions,
        constraints=constraints,
    )
