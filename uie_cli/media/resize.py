"""Area resizing of images, and previews."""

from dataclasses import replace

import numpy as np

from uie_cli.color.jit import Float32, clamp_unit, jit_cached
from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.media.image import DecodedImage, apply_orientation


@jit_cached
def _resize_row(
    row: Pixels, prefix_sums: Pixels, output: Pixels, scale: Float32, output_max: Float32
) -> None:
    """Area-resize `row` (3W,) in [0, 1] into `output` (w, 3), by differences of prefix sums.

    `prefix_sums` (3W,) is a work buffer, and `scale` is w / W.
    """
    width = len(row) // 3
    red, green, blue = 0.0, 0.0, 0.0
    for x in range(width):
        prefix_sums[3 * x], prefix_sums[3 * x + 1], prefix_sums[3 * x + 2] = red, green, blue
        red, green, blue = red + row[3 * x], green + row[3 * x + 1], blue + row[3 * x + 2]

    step = width / len(output)
    rounding_offset = Float32(0.5 if output_max > 1 else 0.0)
    previous_red, previous_green, previous_blue = 0.0, 0.0, 0.0
    for x in range(len(output)):
        last_column = min(int((x + 1) * step), width - 1)
        offset = np.uint32(3 * last_column)
        fraction = (x + 1) * step - last_column
        red = prefix_sums[offset] + fraction * row[offset]
        green = prefix_sums[offset + 1] + fraction * row[offset + 1]
        blue = prefix_sums[offset + 2] + fraction * row[offset + 2]
        mean_red = clamp_unit(Float32(red - previous_red) * scale)
        mean_green = clamp_unit(Float32(green - previous_green) * scale)
        mean_blue = clamp_unit(Float32(blue - previous_blue) * scale)
        output[x, 0] = mean_red * output_max + rounding_offset
        output[x, 1] = mean_green * output_max + rounding_offset
        output[x, 2] = mean_blue * output_max + rounding_offset
        previous_red, previous_green, previous_blue = red, green, blue


@jit_cached
def _resize_area(pixels: Pixels, output: Pixels, input_max: Float32, output_max: Float32) -> None:
    """Area-resize `pixels` (H, W, 3) into `output` (h, w, 3): vertically, then horizontally."""
    mean_row = np.empty(pixels[0].size, Float32)
    prefix_sums = np.empty(len(mean_row))
    step = len(pixels) / len(output)
    horizontal_scale = Float32(output.shape[1] / pixels.shape[1])
    for y in range(len(output)):
        mean_row.fill(0)
        for source_y in range(int(y * step), min(int(np.ceil((y + 1) * step)), len(pixels))):
            overlap = min((y + 1) * step, source_y + 1) - max(y * step, source_y)
            weight = Float32(overlap / step / input_max)
            row = np.ascontiguousarray(pixels[source_y]).reshape(-1)
            for i in range(len(mean_row)):
                mean_row[i] += weight * Float32(row[i])
        for i in range(len(mean_row)):  # a NaN would otherwise propagate through the prefix sums
            mean_row[i] = clamp_unit(mean_row[i])
        _resize_row(mean_row, prefix_sums, output[y], horizontal_scale, output_max)


def resize_pixels(pixels: Pixels, width: int, height: int, dtype: type = np.float32) -> Pixels:
    """Area-resize `pixels` (H, W, 3) to (`height`, `width`, 3), several times faster than OpenCV.

    Values are rescaled to the range of `dtype`, which is [0, 1] for float32.
    """
    output: Pixels = np.empty((height, width, 3), dtype)
    _resize_area(pixels, output, Float32(get_max_value(pixels)), Float32(get_max_value(output)))
    return output


def scale_pixels(pixels: Pixels, scale: float, dtype: type = np.float32) -> Pixels:
    """Call `resize_pixels` with the width and height of `pixels` multiplied by `scale`."""
    height, width = (max(round(size * scale), 1) for size in pixels.shape[:2])
    return resize_pixels(pixels, width, height, dtype)


def make_preview(image: DecodedImage, max_edge_length: int) -> DecodedImage:
    """Return an upright uint8 copy of `image`, at most `max_edge_length` pixels wide and high.

    The copy has no metadata except the color profile.
    """
    scale = min(max_edge_length / max(image.pixels.shape[:2]), 1)
    pixels = apply_orientation(scale_pixels(image.pixels, scale, np.uint8), image.orientation)
    return DecodedImage(
        np.ascontiguousarray(pixels), is_grayscale=image.is_grayscale, icc=image.icc
    )


def join_side_by_side(left: DecodedImage, right: DecodedImage) -> DecodedImage:
    """Concatenate two previews of equal height horizontally, with the profile of `left`."""
    return replace(left, pixels=np.hstack((left.pixels, right.pixels)))
