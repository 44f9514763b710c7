"""Convert a decoded image to sRGB."""

from dataclasses import replace

import numpy as np

from uie_cli.color.gamut import convert_rows_to_srgb
from uie_cli.color.jit import Float32
from uie_cli.color.pixels import get_max_value
from uie_cli.media.color_profile import get_image_color_space
from uie_cli.media.image import DecodedImage


def convert_image_to_srgb(image: DecodedImage) -> DecodedImage:
    """Return `image` itself if it is sRGB, or else a copy in sRGB with the same dtype.

    Out-of-gamut colors are clamped, and HDR is tone-mapped.
    """
    space = get_image_color_space(image)
    if space is None:
        return image
    pixels = np.array(image.pixels, order="C")
    convert_rows_to_srgb(pixels.reshape(len(pixels), -1), Float32(get_max_value(pixels)), space)
    return replace(image, pixels=pixels, icc=None, hdr_transfer=None)
