"""Convert between a video frame's Y'CbCr planes and RGB pixels.

FFmpeg's swscale is off by one or two code values on its fast paths, and overflows at full-range
10-bit white. The conversion here is a plain matrix product, in loops that numba compiles.
"""

import re
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from uie_cli.color.jit import (
    HALF,
    Float32,
    apply_matrix_to_row,
    clamp_unit,
    jit_cached,
    minimum,
    pack_row,
    unpack_row,
)
from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.errors import MediaError

PixelDtype = type[np.uint8] | type[np.uint16]
UNSPECIFIED_RANGE, LIMITED_RANGE, FULL_RANGE = 0, 1, 2  # FFmpeg's AVColorRange
# Matrix coefficients, by their code points in ITU-T H.273.
RGB, BT709, UNSPECIFIED, FCC, BT470BG, BT601, SMPTE240M, BT2020 = 0, 1, 2, 4, 5, 6, 7, 9
LUMA_COEFFICIENTS = {  # (Kr, Kb)
    BT709: (0.2126, 0.0722),
    FCC: (0.30, 0.11),
    BT470BG: (0.299, 0.114),
    BT601: (0.299, 0.114),
    SMPTE240M: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}
PLANAR_FORMAT_PATTERN = re.compile(r"yuv[ja]?4(20|22|40|44)p(1[026]le)?")  # what `to_rgb` reads


def is_planar_yuv(frame: av.VideoFrame) -> bool:
    """Return whether the functions of this module can read `frame`."""
    return PLANAR_FORMAT_PATTERN.fullmatch(frame.format.name) is not None


def has_alpha(frame: av.VideoFrame) -> bool:
    """Return whether the pixel format of `frame` has an alpha component."""
    return any(component.is_alpha for component in frame.format.components)


def get_chroma_subsampling(frame: av.VideoFrame) -> tuple[int, int]:
    """Return the width and height in pixels of one chroma sample: (2, 2) for 4:2:0."""
    return 4 // frame.format.chroma_width(4), 4 // frame.format.chroma_height(4)


def unpack_to_planar(frame: av.VideoFrame) -> av.VideoFrame:
    """Return a Y'CbCr `frame` of any layout in planar form, with the same matrix and range.

    RGB, palette and grayscale frames are returned unchanged.
    """
    pixel_format = frame.format
    is_yuv = len(pixel_format.components) >= 3 and not pixel_format.is_rgb
    if is_planar_yuv(frame) or not is_yuv or pixel_format.name.startswith("xyz"):
        return frame
    block_width, block_height = get_chroma_subsampling(frame)
    subsampling = "420" if block_height > 1 else "422" if block_width > 1 else "444"
    bit_depth = get_bit_depth(frame)
    depth_suffix = "" if bit_depth <= 8 else "10le" if bit_depth <= 10 else "16le"
    name = f"{'yuva' if has_alpha(frame) else 'yuv'}{subsampling}p{depth_suffix}"
    return VideoReformatter().reformat(frame, format=name)


def build_matrix(matrix_coefficients: int, bit_depth: int, *, is_full_range: bool) -> Pixels:
    """Return the affine matrix (3, 4) from RGB in [0, 1] to Y'CbCr code values of `bit_depth`.

    `matrix_coefficients` is an H.273 code point. Raises `MediaError` if it is not supported.
    """
    if matrix_coefficients not in LUMA_COEFFICIENTS:
        raise MediaError(
            f"its colour matrix (H.273 matrix_coefficients={matrix_coefficients}) is not supported"
        )
    red, blue = LUMA_COEFFICIENTS[matrix_coefficients]
    luma = np.array([red, 1 - red - blue, blue])
    blue_difference = ((0, 0, 1) - luma) / (2 - 2 * blue)
    red_difference = ((1, 0, 0) - luma) / (2 - 2 * red)
    depth_scale = 1 << (bit_depth - 8)
    if is_full_range:
        scales = np.full(3, 2**bit_depth - 1)
        offsets = np.array([0, 128, 128]) * depth_scale
    else:
        scales = np.array([219, 224, 224]) * depth_scale
        offsets = np.array([16, 128, 128]) * depth_scale
    linear = np.array([luma, blue_difference, red_difference]) * scales[:, None]
    return np.column_stack((linear, offsets))


def invert_matrix(matrix: Pixels) -> Pixels:
    """Return the inverse (3, 4) of the affine `matrix` (3, 4), as float32."""
    return np.linalg.inv(np.vstack((matrix, (0, 0, 0, 1))))[:3].astype(Float32)


def get_bit_depth(frame: av.VideoFrame) -> int:
    """Return the number of bits in each sample of `frame`."""
    return frame.format.components[0].bits


def get_max_code_value(frame: av.VideoFrame) -> Float32:
    """Return the largest value that a sample of `frame` can hold."""
    return Float32(2 ** get_bit_depth(frame) - 1)


def get_padded_planes(frame: av.VideoFrame) -> tuple[Pixels, ...]:
    """Return writable views (height, stride) of the Y, Cb and Cr planes of `frame`."""
    dtype = np.uint8 if get_bit_depth(frame) == 8 else np.uint16
    planes: Any = frame.planes[:3]
    return tuple(np.frombuffer(plane, dtype).reshape(plane.height, -1) for plane in planes)


def get_planes(frame: av.VideoFrame) -> list[Pixels]:
    """Return views (height, width) of the Y, Cb and Cr planes of `frame`, without row padding."""
    pairs = zip(get_padded_planes(frame), frame.planes[:3], strict=True)
    return [padded[:, : plane.width] for padded, plane in pairs]


@jit_cached
def _interpolate_chroma_row(plane: Pixels, y: float, buffer: Pixels, output: Pixels) -> None:
    """Sample `plane` bilinearly at row `y` into `output`. `buffer` has the plane's width."""
    upper_row, lower_row = plane[int(y)], plane[min(int(y) + 1, len(plane) - 1)]
    weight = Float32(y % 1)
    for x in range(len(buffer)):
        buffer[x] = Float32(upper_row[x]) + weight * (Float32(lower_row[x]) - Float32(upper_row[x]))
    if len(buffer) == len(output):
        for x in range(len(buffer)):
            output[x] = buffer[x]
        return
    output[0], output[-1] = buffer[0], buffer[-1]
    interior = output[1:]
    for x in range(len(buffer) - 1):
        interior[2 * x] = Float32(0.75) * buffer[x] + Float32(0.25) * buffer[x + 1]
        interior[2 * x + 1] = Float32(0.25) * buffer[x] + Float32(0.75) * buffer[x + 1]


@jit_cached
def store_rgb(row: Pixels, yuv_to_rgb: Pixels, rgb_row: Pixels, max_rgb_value: Float32) -> None:
    """Convert the Y'CbCr `row` (3, W) in place, and pack it into `rgb_row` (3W,)."""
    apply_matrix_to_row(yuv_to_rgb, row)
    values = row.reshape(-1)
    for i in range(len(values)):
        values[i] = clamp_unit(values[i])
    pack_row(row, rgb_row, max_rgb_value)


@jit_cached
def _convert_planes_to_rgb(
    planes: tuple[Pixels, ...],
    chroma_width: int,
    yuv_to_rgb: Pixels,
    rgb_rows: Pixels,
    max_rgb_value: Float32,
) -> None:
    row = np.empty((3, rgb_rows.shape[1] // 3), Float32)
    chroma_buffer = np.empty(chroma_width, Float32)
    values = row.reshape(-1)
    is_subsampled_vertically = len(planes[1]) < len(rgb_rows)
    for y in range(len(rgb_rows)):
        luma = planes[0][y]
        for x in range(row.shape[1]):
            values[x] = luma[x]
        chroma_y = max(y / 2 - 0.25, 0.0) if is_subsampled_vertically else float(y)
        for channel in 1, 2:
            _interpolate_chroma_row(planes[channel], chroma_y, chroma_buffer, row[channel])
        store_rgb(row, yuv_to_rgb, rgb_rows[y], max_rgb_value)


def to_rgb(frame: av.VideoFrame, matrix: Pixels, dtype: PixelDtype) -> Pixels:
    """Return `frame` as RGB (H, W, 3), over the full range of `dtype`.

    `frame` is planar, with chroma subsampled by 1 or 2 along each axis. `matrix` (3, 4) is its RGB
    to Y'CbCr matrix, from `build_matrix`.
    """
    rgb_rows: Pixels = np.empty((frame.height, 3 * frame.width), dtype)
    _convert_planes_to_rgb(
        get_padded_planes(frame),
        frame.planes[1].width,
        invert_matrix(matrix),
        rgb_rows,
        Float32(get_max_value(rgb_rows)),
    )
    return rgb_rows.reshape(frame.height, frame.width, 3)


@jit_cached
def _fill_planes(
    planes: tuple[Pixels, ...],
    is_subsampled: bool,
    max_code_value: Float32,
    rgb_to_yuv: Pixels,
    rgb_rows: Pixels,
    max_rgb_value: Float32,
) -> None:
    block_height, width = len(rgb_rows) // len(planes[1]), rgb_rows.shape[1] // 3
    block_rows = np.empty((block_height, 3, width), Float32)
    for y in range(len(rgb_rows)):
        row, output_luma = block_rows[y % block_height], planes[0][y]
        unpack_row(rgb_rows[y], row, max_rgb_value)
        apply_matrix_to_row(rgb_to_yuv, row)
        luma = row[0]
        for x in range(width):
            output_luma[x] = luma[x] + HALF
        if not is_subsampled:
            for channel in 1, 2:
                chroma, output_row = row[channel], planes[channel][y]
                for x in range(width):
                    output_row[x] = minimum(chroma[x] + HALF, max_code_value)
        elif (y + 1) % block_height == 0:
            for channel in 1, 2:
                upper, lower = block_rows[0, channel], block_rows[block_height - 1, channel]
                output_row = planes[channel][y // block_height]
                for x in range(width // 2):
                    total = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
                    output_row[x] = minimum(Float32(0.25) * total + HALF, max_code_value)


def fill_frame(frame: av.VideoFrame, pixels: Pixels, matrix: Pixels) -> None:
    """Write the RGB `pixels` (H, W, 3) into the 4:2:0, 4:2:2 or 4:4:4 `frame`.

    `matrix` (3, 4) converts RGB in [0, 1] to the frame's code values. If the frame is larger than
    `pixels`, their last row and column are repeated.
    """
    bottom_padding, right_padding = frame.height - pixels.shape[0], frame.width - pixels.shape[1]
    if bottom_padding or right_padding:
        pixels = np.pad(pixels, ((0, bottom_padding), (0, right_padding), (0, 0)), "edge")
    rgb_rows = np.ascontiguousarray(pixels).reshape(frame.height, -1)
    _fill_planes(
        get_padded_planes(frame),
        get_chroma_subsampling(frame) != (1, 1),
        get_max_code_value(frame),
        matrix.astype(Float32),
        rgb_rows,
        Float32(get_max_value(rgb_rows)),
    )


def copy_alpha(frame: av.VideoFrame, source: av.VideoFrame) -> None:
    """Copy the alpha of `source` into the 10-bit `frame`, padding it as `fill_frame` does."""
    planes: Any = VideoReformatter().reformat(source, format=frame.format.name).planes
    alpha = np.frombuffer(planes[3], np.uint16).reshape(source.height, -1)[:, : source.width]
    padding = (0, frame.height - source.height), (0, frame.width - source.width)
    planes = frame.planes
    output = np.frombuffer(planes[3], np.uint16).reshape(frame.height, -1)
    output[:, : frame.width] = np.pad(alpha, padding, "edge")
