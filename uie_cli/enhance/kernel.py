"""`Correction.apply_clipped` for full-size arrays, compiled by numba into one pass over each row.

A row is held as three planes (3, W). The loops are written so that LLVM vectorizes them.
"""

from typing import NamedTuple

import numpy as np

from uie_cli.color.gamut import convert_from_srgb, convert_to_srgb
from uie_cli.color.icc import ColorSpace
from uie_cli.color.jit import (
    ONE,
    Float32,
    apply_matrix_to_row,
    clamp_unit,
    jit_cached,
    jit_inline,
    maximum,
    minimum,
    pack_row,
    unpack_row,
)
from uie_cli.color.pixels import Pixels
from uie_cli.enhance.correction import (
    CLIPPED_HIGHLIGHT_RANGE,
    CODE_VALUE_STEP,
    TEMPORAL_OFFSET_HEADROOM,
)
from uie_cli.enhance.levels import SOFT_CLIP_KNEE

GRID_CHANNEL_COUNT = 12


class KernelParameters(NamedTuple):
    """One image's Correction as arrays. A matrix that has no effect is empty, and is skipped."""

    grid: Pixels  # (h, 12, w)
    tone_curve_gain: Float32
    shoulder: Float32
    gate: Float32
    temporal_offset_matrix: Pixels
    adjustment_matrix: Pixels


@jit_cached
def _upsample_grid_row(above: Pixels, below: Pixels, values: Pixels, steps: Pixels) -> None:
    """Interpolate the grid row `above` into `values` (W,), and `below - above` into `steps`."""
    cell_count, width, start = len(above), len(values), 0
    for cell in range(-1, cell_count):  # the pixels between this cell's center and the next one's
        left, right = max(cell, 0), min(cell + 1, cell_count - 1)
        end = min(int((cell + 1.5) * width / cell_count + 0.5), width)
        first_fraction = Float32((start + 0.5) * cell_count / width - 0.5 - cell)
        fraction_step = Float32(cell_count / width)
        value, value_slope = above[left], above[right] - above[left]
        step, step_slope = below[left] - value, below[right] - below[left] - value_slope
        for i in range(np.uint32(start), np.uint32(end)):
            fraction = first_fraction + Float32(np.int32(i - start)) * fraction_step
            values[i], steps[i] = value + fraction * value_slope, step + fraction * step_slope
        start = end


@jit_inline
def _compute_change(x: Float32, y: Float32, curve_gain: Float32, gate: Float32) -> Float32:
    """Return `gate * (apply_tone_curve(y, curve_gain) - x)`."""
    return gate * curve_gain * y / (ONE + (curve_gain - ONE) * clamp_unit(y)) - gate * x


@jit_cached
def _correct_row(
    x: Pixels,
    y: Pixels,
    change_weights: Pixels,
    grid_rows: Pixels,
    dy: Float32,
    parameters: KernelParameters,
) -> None:
    """Write `Correction.apply` of the row `x` to `y`.

    `grid_rows[0] + dy * grid_rows[1]` (12, W) is the grid at this row. `change_weights` (W,) is
    a work buffer.
    """
    red, green, blue = x[0], x[1], x[2]
    curve_gain, gate = parameters.tone_curve_gain, parameters.gate
    low, high = CLIPPED_HIGHLIGHT_RANGE
    whiteness_slope = Float32(1 / (high - low)) if parameters.shoulder else Float32(0)
    for i in range(len(red)):
        smallest = minimum(minimum(red[i], green[i]), blue[i])
        t = clamp_unit((smallest - Float32(low)) * whiteness_slope)
        change_weights[i] = ONE - t * t * (Float32(3) - t - t)
    for channel in range(3):
        source, output, first = x[channel], y[channel], 4 * channel
        red_gain, red_step = grid_rows[0, first], grid_rows[1, first]
        green_gain, green_step = grid_rows[0, first + 1], grid_rows[1, first + 1]
        blue_gain, blue_step = grid_rows[0, first + 2], grid_rows[1, first + 2]
        offset, offset_step = grid_rows[0, first + 3], grid_rows[1, first + 3]
        for i in range(len(source)):
            output[i] = (
                (offset[i] + dy * offset_step[i])
                + (red_gain[i] + dy * red_step[i]) * red[i]
                + (green_gain[i] + dy * green_step[i]) * green[i]
                + (blue_gain[i] + dy * blue_step[i]) * blue[i]
            )
        if parameters.temporal_offset_matrix.size:
            r, g, b, constant = parameters.temporal_offset_matrix[channel]
            for i in range(len(source)):
                change = _compute_change(source[i], output[i], curve_gain, gate)
                headroom = maximum(ONE - source[i] - change, Float32(0))
                temporal_offset = constant + r * red[i] + g * green[i] + b * blue[i]
                limit = Float32(TEMPORAL_OFFSET_HEADROOM) * headroom * headroom
                change += minimum(temporal_offset, limit)
                output[i] = source[i] + change_weights[i] * change
        else:
            for i in range(len(source)):
                change = _compute_change(source[i], output[i], curve_gain, gate)
                output[i] = source[i] + change_weights[i] * change
    if parameters.adjustment_matrix.size:
        apply_matrix_to_row(parameters.adjustment_matrix, y)


@jit_cached
def _apply_soft_clip(x: Pixels, y: Pixels, shoulder: Float32) -> None:
    """Apply `apply_soft_clip` to the flat array `y` in place. `shoulder` must be below 0.5."""
    lower, upper = minimum(shoulder, Float32(SOFT_CLIP_KNEE)), ONE - shoulder
    for i in range(len(x)):
        clamped = minimum(maximum(y[i], minimum(x[i], lower)), maximum(x[i], upper))
        # If `y` was clamped, it was clamped at the nearer end of the range.
        below, above = clamped - Float32(CODE_VALUE_STEP), Float32(1 - CODE_VALUE_STEP) - clamped
        headroom = maximum(minimum(below, above), Float32(1e-9))
        excess = y[i] - clamped
        y[i] = clamped + headroom * excess / (headroom + abs(excess))


@jit_cached
def render_rows(
    rows: Pixels,
    first_row: int,
    height: int,
    max_value: Float32,
    parameters: KernelParameters,
    color_space: ColorSpace | None,
) -> None:
    """Correct interleaved RGB `rows` (H, 3 * W) in place.

    Args:
        rows: Consecutive rows of an image, with values from 0 to `max_value`.
        first_row: The index of `rows[0]` in the image.
        height: The height of the whole image.
        max_value: The value of white.
        parameters: The correction.
        color_space: The image's color space, or None for sRGB.
    """
    width, grid = rows.shape[1] // 3, parameters.grid
    x, y = np.empty((3, width), Float32), np.empty((3, width), Float32)
    change_weights, out_of_gamut = np.empty(width, Float32), np.empty((4, width), Float32)
    grid_rows, upsampled_index = np.empty((2, GRID_CHANNEL_COUNT, width), Float32), -1
    for row in range(len(rows)):
        grid_y = (first_row + row + 0.5) * len(grid) / height - 0.5
        grid_y = min(max(grid_y, 0.0), len(grid) - 1.0)
        above = int(grid_y)
        if above != upsampled_index:
            below = min(above + 1, len(grid) - 1)
            for c in range(GRID_CHANNEL_COUNT):
                _upsample_grid_row(grid[above, c], grid[below, c], grid_rows[0, c], grid_rows[1, c])
            upsampled_index = above
        unpack_row(rows[row], x, max_value)
        if color_space is not None:
            convert_to_srgb(x, out_of_gamut, color_space)
        _correct_row(x, y, change_weights, grid_rows, Float32(grid_y - above), parameters)
        _apply_soft_clip(x.reshape(-1), y.reshape(-1), parameters.shoulder)
        if color_space is not None:
            convert_from_srgb(x, y, out_of_gamut, color_space)
        pack_row(y, rows[row], max_value)
