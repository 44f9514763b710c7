"""Convert rows between an image's color space and sRGB, in which corrections are applied.

The out-of-gamut residual is kept beside the sRGB values, so that a color that the correction
does not change converts back to its original value.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from uie_cli.color.icc import ColorSpace, srgb_to_linear
from uie_cli.color.jit import (
    HALF,
    ONE,
    ZERO,
    Float32,
    apply_matrix_to_row,
    clamp_unit,
    jit_cached,
    jit_inline,
    maximum,
    pack_row,
    unpack_row,
)
from uie_cli.color.pixels import Pixels

# The sRGB transfer function is linear, with this slope, up to this encoded value.
SRGB_LINEAR_LIMIT = Float32(0.04045)
SRGB_LINEAR_SLOPE = Float32(12.92)
# The residual fades to zero as the correction changes a channel by 1 / RESIDUAL_FADE_RATE.
RESIDUAL_FADE_RATE = Float32(8)


def _fit_polynomial(x: Pixels, y: Pixels, degree: int) -> tuple[Float32, ...]:
    """Return the least-squares coefficients, highest power first."""
    coefficients = Chebyshev.fit(x, y, degree).convert(kind=Polynomial).coef
    return tuple(map(Float32, coefficients[::-1]))


# Polynomials approximate the sRGB transfer function, which Display P3 also uses, to 0.05 of an
# 8-bit code value. They are three times as fast as a lookup table.
_NODES = SRGB_LINEAR_LIMIT + (1 - SRGB_LINEAR_LIMIT) * np.sin(np.linspace(0, np.pi / 2, 64)) ** 2
SRGB_DECODE_COEFFICIENTS = _fit_polynomial(_NODES, srgb_to_linear(_NODES), degree=6)
SRGB_ENCODE_COEFFICIENTS = _fit_polynomial(np.sqrt(srgb_to_linear(_NODES)), _NODES, degree=7)


@jit_inline
def _evaluate_polynomial(coefficients: tuple[Float32, ...], x: Float32) -> Float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@jit_cached
def _apply_lookup_table(table: Pixels, values: Pixels) -> None:
    """Replace each of `values`, in [0, 1], with the nearest entry of `table`."""
    for i in range(len(values)):
        values[i] = table[np.uint32(values[i] * Float32(len(table) - 1) + HALF)]


@jit_cached
def _decode_transfer(curve: Pixels, planes: Pixels) -> None:
    """Convert encoded `planes` in [0, 1] to linear light, in place."""
    values = planes.reshape(-1)
    if curve.size:
        _apply_lookup_table(curve[0], values)
        return
    for i in range(len(values)):
        encoded = values[i]
        if encoded > SRGB_LINEAR_LIMIT:
            values[i] = _evaluate_polynomial(SRGB_DECODE_COEFFICIENTS, encoded)
        else:
            values[i] = encoded * (ONE / SRGB_LINEAR_SLOPE)


@jit_cached
def _encode_transfer(curve: Pixels, planes: Pixels) -> None:
    """Clamp linear `planes` to [0, 1] and convert them to encoded values, in place."""
    values = planes.reshape(-1)
    if curve.size:
        for i in range(len(values)):
            values[i] = np.sqrt(clamp_unit(values[i]))
        _apply_lookup_table(curve[1], values)
        return
    for i in range(len(values)):
        linear = clamp_unit(values[i])
        encoded = SRGB_LINEAR_SLOPE * linear
        if encoded > SRGB_LINEAR_LIMIT:
            encoded = clamp_unit(_evaluate_polynomial(SRGB_ENCODE_COEFFICIENTS, np.sqrt(linear)))
        values[i] = encoded


@jit_cached
def convert_to_srgb(planes: Pixels, residual: Pixels, space: ColorSpace) -> None:
    """Convert one row from `space` to sRGB in place, and tone-map it if `space` is HDR.

    Args:
        planes: (3, W) encoded values in [0, 1].
        residual: (4, W) output. Rows 0 to 2 receive the linear light outside the sRGB gamut, and
            row 3 the gain that inverts the tone mapping.
        space: The color space of `planes`.
    """
    _decode_transfer(space.source_curve, planes)
    apply_matrix_to_row(space.matrices[0], planes)
    red, green, blue = planes[0], planes[1], planes[2]
    inverse_gain, knee = residual[3], Float32(space.knee)
    inverse_gain.fill(1)
    if knee < 1:
        for i in range(len(inverse_gain)):
            excess = maximum(maximum(maximum(red[i], green[i]), blue[i]) - knee, ZERO)
            gain = (knee + (ONE - knee) * excess / (ONE - knee + excess)) / (knee + excess)
            inverse_gain[i] = ONE / gain
            red[i], green[i], blue[i] = gain * red[i], gain * green[i], gain * blue[i]
    for channel in range(3):
        linear, out_of_gamut = planes[channel], residual[channel]
        for i in range(len(linear)):
            out_of_gamut[i] = linear[i] - clamp_unit(linear[i])
    _encode_transfer(space.working_curve, planes)


@jit_cached
def convert_from_srgb(
    original: Pixels, corrected: Pixels, residual: Pixels, space: ColorSpace
) -> None:
    """Convert one corrected row from sRGB back to `space`, in place.

    Args:
        original: (3, W) sRGB values in [0, 1], as `convert_to_srgb` left them.
        corrected: (3, W) the same after correction. Receives the result.
        residual: (4, W) from `convert_to_srgb`. It is added back where a channel barely changed,
            and is overwritten.
        space: The color space of the result.
    """
    for channel in range(3):
        before, after, out_of_gamut = original[channel], corrected[channel], residual[channel]
        for i in range(len(after)):
            out_of_gamut[i] *= maximum(ONE - RESIDUAL_FADE_RATE * abs(after[i] - before[i]), ZERO)
    _decode_transfer(space.working_curve, corrected)
    for channel in range(3):
        linear, out_of_gamut, inverse_gain = corrected[channel], residual[channel], residual[3]
        for i in range(len(linear)):
            linear[i] = (linear[i] + out_of_gamut[i]) * inverse_gain[i]
    apply_matrix_to_row(space.matrices[1], corrected)
    _encode_transfer(space.source_curve, corrected)


@jit_cached
def convert_rows_to_srgb(rows: Pixels, max_value: Float32, space: ColorSpace) -> None:
    """Convert interleaved RGB `rows` (H, 3W) in [0, `max_value`] from `space` to sRGB in place."""
    width = rows.shape[1] // 3
    planes = np.empty((3, width), Float32)
    residual = np.empty((4, width), Float32)
    for y in range(len(rows)):
        unpack_row(rows[y], planes, max_value)
        convert_to_srgb(planes, residual, space)
        pack_row(planes, rows[y], max_value)
