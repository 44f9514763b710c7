"""Detect the black bars of a letterboxed or pillarboxed image."""

import numpy as np

from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.media.image import DecodedImage

MAX_BAR_BRIGHTNESS = 0.07  # as a fraction of full brightness
BAR_NOISE_TOLERANCE = 0.03  # as a fraction of full brightness
MAX_BAR_FRACTION = 0.4  # of the image's width or height
JPEG_RINGING_WIDTH = 16  # pixels


def _measure_bar(lines: Pixels) -> int:
    """Return how many of the leading rows or columns `lines` (count, length, 3) are a bar."""
    max_value = get_max_value(lines)
    samples = lines[:, :: lines.shape[1] // 16 + 1]
    border_brightness = float(samples[0].max())
    if np.isnan(border_brightness) or border_brightness > MAX_BAR_BRIGHTNESS * max_value:
        return 0
    black_threshold = border_brightness + BAR_NOISE_TOLERANCE * max_value
    candidates = samples[: int(MAX_BAR_FRACTION * len(lines)) + 1]
    is_black = candidates.reshape(len(candidates), -1).max(1) <= black_threshold
    bar_width = int(np.argmin(is_black))  # 0 if every candidate is black

    # A bar ends in a straight edge, whereas a dark background fades into its subject.
    content_index = bar_width + min(len(lines) // 100, 8)
    if bar_width == 0 or content_index >= len(samples):
        return 0
    content_brightness = np.median(samples[content_index].max(1))
    has_edge = content_brightness > max(black_threshold, 3 * samples[:bar_width].mean())
    if not has_edge:
        return 0

    # Check every pixel of the bar, since a small subject can lie between the samples.
    bar_interior = lines[: max(bar_width - JPEG_RINGING_WIDTH, 1)]
    return bar_width if bar_interior.max() <= 3 * black_threshold else 0


def detect_letterbox(image: DecodedImage) -> tuple[slice, ...]:
    """Return the (rows, columns) of the stored pixels of `image` that exclude its black bars.

    An image with a no-data value is never cropped.
    """
    height, width = image.pixels.shape[:2]
    if image.nodata is not None:
        return slice(0, height), slice(0, width)
    rows, columns = image.pixels, image.pixels.swapaxes(0, 1)
    return (
        slice(_measure_bar(rows), height - _measure_bar(rows[::-1])),
        slice(_measure_bar(columns), width - _measure_bar(columns[::-1])),
    )


def crop_letterbox(image: DecodedImage) -> DecodedImage:
    """Return a view of `image` without its black bars."""
    return image.crop_region(*detect_letterbox(image))
