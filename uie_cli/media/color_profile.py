"""Interpret the color profile of a decoded image."""

import imagecodecs

from uie_cli.color.icc import (
    ColorSpace,
    create_srgb_profile,
    get_color_space,
    get_hdr_color_space,
    is_rgb_profile,
    measure_profile,
    transform_icc_to_srgb,
)
from uie_cli.errors import MediaError
from uie_cli.media.image import DecodedImage


def get_image_color_space(image: DecodedImage) -> ColorSpace | None:
    """Return the color space of `image`, or None if it is sRGB."""
    if image.hdr_transfer:
        return get_hdr_color_space(image.icc, image.hdr_transfer)
    return get_color_space(image.icc)


def convert_lut_profile(image: DecodedImage) -> None:
    """Convert `image` to sRGB in place if its profile is not one curve and one matrix."""
    try:
        if image.icc and is_rgb_profile(image.icc) and measure_profile(image.icc) is None:
            image.pixels = transform_icc_to_srgb(image.pixels, image.icc)
            image.icc = create_srgb_profile()
            image.notes.append(
                "the colours are converted to sRGB: the ICC profile is a lookup table"
            )
    except imagecodecs.CmsError as error:
        raise MediaError("the ICC profile is damaged, so the colours are undefined") from error
