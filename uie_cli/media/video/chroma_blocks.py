"""Correct a 4:2:0 frame by correcting half of its pixels.

The four pixels of a 2x2 block have the same chroma and differ only in luma. Only the darkest and
the brightest are corrected, and the other two are interpolated between them by their luma. The
extrema form an image of the frame's height and half its width, which is corrected like any other.
"""

import av
import numpy as np

from uie_cli.color.jit import (
    HALF,
    ONE,
    Float32,
    apply_matrix_to_row,
    jit_cached,
    jit_inline,
    maximum,
    minimum,
    unpack_row,
)
from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.media.video import yuv

SUPPORTED_PIXEL_FORMATS = ("yuv420p", "yuvj420p", "yuv420p10le")


def is_supported(frame: av.VideoFrame) -> bool:
    """Return whether `frame` is planar 4:2:0 with an even width and height."""
    has_even_size = frame.width % 2 == 0 and frame.height % 2 == 0
    return has_even_size and frame.format.name in SUPPORTED_PIXEL_FORMATS


@jit_inline
def _read_block(
    upper_row: Pixels, lower_row: Pixels, index: int
) -> tuple[Float32, Float32, Float32, Float32, Float32, Float32]:
    """Return the four luma values of block `index` in row order, then their minimum and maximum."""
    a, b = Float32(upper_row[2 * index]), Float32(upper_row[2 * index + 1])
    c, d = Float32(lower_row[2 * index]), Float32(lower_row[2 * index + 1])
    return a, b, c, d, minimum(minimum(a, b), minimum(c, d)), maximum(maximum(a, b), maximum(c, d))


@jit_cached
def _extract_extrema_rows(
    planes: tuple[Pixels, ...], yuv_to_rgb: Pixels, rgb_rows: Pixels, max_rgb_value: Float32
) -> None:
    extrema = np.empty((2, 3, rgb_rows.shape[1] // 3), Float32)  # (darkest, brightest), channel, x
    min_luma, max_luma = extrema[0, 0], extrema[1, 0]
    for y in range(len(rgb_rows) // 2):
        upper_row, lower_row = planes[0][2 * y], planes[0][2 * y + 1]
        for x in range(len(min_luma)):
            min_luma[x], max_luma[x] = _read_block(upper_row, lower_row, x)[4:]
        for extremum in range(2):
            for channel in 1, 2:
                source_row, chroma = planes[channel][y], extrema[extremum, channel]
                for x in range(len(chroma)):
                    chroma[x] = source_row[x]
            yuv.store_rgb(extrema[extremum], yuv_to_rgb, rgb_rows[2 * y + extremum], max_rgb_value)


def extract_extrema(frame: av.VideoFrame, matrix: Pixels, dtype: yuv.PixelDtype) -> Pixels:
    """Return the darkest and brightest pixel of each block of `frame`, as RGB (H, W / 2, 3).

    Even rows hold the darkest pixels and odd rows the brightest, over the full range of `dtype`.
    `matrix` (3, 4) is the frame's RGB to Y'CbCr matrix, from `yuv.build_matrix`.
    """
    rgb_rows: Pixels = np.empty((frame.height, frame.width // 2 * 3), dtype)
    _extract_extrema_rows(
        yuv.get_padded_planes(frame),
        yuv.invert_matrix(matrix),
        rgb_rows,
        Float32(get_max_value(rgb_rows)),
    )
    return rgb_rows.reshape(frame.height, -1, 3)


@jit_cached
def _fill_planes(
    planes: tuple[Pixels, ...],
    max_code_value: Float32,
    source_luma: Pixels,
    rgb_to_yuv: Pixels,
    rgb_rows: Pixels,
    max_rgb_value: Float32,
) -> None:
    block_count = rgb_rows.shape[1] // 3
    extrema = np.empty((2, 3, block_count), Float32)
    # Interpolation weights, from 0 at the darkest pixel to 1 at the brightest: one row for each
    # of a block's four pixels, and a fifth for their mean, which the chroma uses.
    weights = np.empty((5, block_count), Float32)
    for y in range(len(rgb_rows) // 2):
        for extremum in range(2):
            unpack_row(rgb_rows[2 * y + extremum], extrema[extremum], max_rgb_value)
            apply_matrix_to_row(rgb_to_yuv, extrema[extremum])
        upper_row, lower_row, mean_weights = source_luma[2 * y], source_luma[2 * y + 1], weights[4]
        for x in range(block_count):
            a, b, c, d, low, high = _read_block(upper_row, lower_row, x)
            scale = ONE / maximum(high - low, ONE)
            weights[0, x], weights[1, x] = (a - low) * scale, (b - low) * scale
            weights[2, x], weights[3, x] = (c - low) * scale, (d - low) * scale
            mean_weights[x] = (Float32(0.25) * (a + b + c + d) - low) * scale
        for dy in range(2):
            dark, bright, output_row = extrema[0, 0], extrema[1, 0], planes[0][2 * y + dy]
            left, right = weights[2 * dy], weights[2 * dy + 1]
            for x in range(block_count):
                output_row[2 * x] = dark[x] + HALF + left[x] * (bright[x] - dark[x])
                output_row[2 * x + 1] = dark[x] + HALF + right[x] * (bright[x] - dark[x])
        for channel in 1, 2:
            dark, bright, output_row = extrema[0, channel], extrema[1, channel], planes[channel][y]
            for x in range(block_count):
                value = dark[x] + HALF + mean_weights[x] * (bright[x] - dark[x])
                output_row[x] = minimum(value, max_code_value)


def fill_frame(
    frame: av.VideoFrame, source: av.VideoFrame, corrected: Pixels, matrix: Pixels
) -> None:
    """Write the corrected version of `source` into `frame`, which has the same size.

    `corrected` (H, W / 2, 3) is the result of `extract_extrema(source)` after correction.
    `matrix` (3, 4) converts RGB in [0, 1] to the code values of `frame`.
    """
    rgb_rows = corrected.reshape(frame.height, -1)
    _fill_planes(
        yuv.get_padded_planes(frame),
        yuv.get_max_code_value(frame),
        yuv.get_padded_planes(source)[0],
        matrix.astype(Float32),
        rgb_rows,
        Float32(get_max_value(rgb_rows)),
    )
