"""Adapt a decoded image to a file format other than the one it was read from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.errors import MediaError
from uie_cli.media.codecs import jpeg
from uie_cli.media.image import DecodedImage, apply_orientation, convert_dtype
from uie_cli.media.metadata import exif
from uie_cli.media.metadata.orientation import reset_orientation_tags
from uie_cli.media.notes import ZEROED_DATA
from uie_cli.options import ImageFormat

EIGHT_BIT_FORMATS = ("jpg", "webp")


def _get_alpha(image: DecodedImage, target: ImageFormat) -> Pixels | None:
    """Return the alpha channel (H, W, 1) to write, if any. No-data pixels become transparent."""
    alpha = image.extra_channels
    if alpha is not None and (alpha.shape[2] > 1 or not image.has_alpha):
        raise MediaError("the image has bands other than colour and alpha: use --format tif")
    if alpha is None:
        valid_mask = image.get_valid_mask()
        if valid_mask is None or valid_mask.all():
            return None
        alpha = (valid_mask[..., None] * get_max_value(image.pixels)).astype(image.pixels.dtype)
    if target != "jpg":
        return alpha
    if alpha.min() < get_max_value(alpha):
        raise MediaError("JPEG cannot store transparency: use --format png or tif")
    return None


def _is_exif_too_large(image: DecodedImage, target: ImageFormat) -> bool:
    return target == "jpg" and len(image.exif or b"") > jpeg.MAX_EXIF_BYTES


def _iter_conversion_notes(image: DecodedImage, target: ImageFormat) -> Iterator[str]:
    if target in EIGHT_BIT_FORMATS and image.pixels.dtype != np.uint8:
        formats = "tif" if image.pixels.dtype.kind == "f" else "png or tif"
        yield f"the bit depth is reduced to 8: --format {formats} keeps it"
    elif target == "png" and image.pixels.dtype.kind == "f":
        yield "floats are reduced to 16-bit integers: --format tif keeps them"
    if _is_exif_too_large(image, target):
        yield "the maker note is too large for JPEG: --format png or tif keeps it"
    if target == "webp":
        is_subsampled = image.format == "jpg" and image.format_metadata.subsampling == "420"
        if not (is_subsampled or image.is_grayscale):
            yield "WebP limits chroma to 4:2:0: --format png or tif keeps its full resolution"
        if image.iptc:
            yield "WebP cannot store IPTC: --format jpg, png or tif keeps it"
        if image.icc and image.is_grayscale:
            yield "WebP cannot store a greyscale profile: --format jpg, png or tif keeps it"
    if image.format_metadata_names:
        names = ", ".join(dict.fromkeys(image.format_metadata_names))
        yield f"some metadata is not kept ({names}): --format {image.format} keeps it"


def list_copy_notes(image: DecodedImage) -> list[str]:
    """Return the notes that apply to a byte-for-byte copy of `image`, which loses nothing."""
    return [note for note in image.notes if note == ZEROED_DATA]


def list_result_notes(image: DecodedImage, target: ImageFormat) -> list[str]:
    """Return `image.notes`, and a note for each further loss from writing `image` as `target`."""
    if target == image.format:
        return list(image.notes)
    return [*image.notes, *_iter_conversion_notes(image, target)]


def convert_for_format(image: DecodedImage, target: ImageFormat) -> DecodedImage:
    """Return a copy of `image` with the bit depth, channels and metadata that `target` can store.

    The pixels are rotated upright, because viewers ignore the orientation tag in some formats.
    """
    is_8_bit = target in EIGHT_BIT_FORMATS or image.pixels.dtype == np.uint8

    def convert_samples(samples: Pixels) -> Pixels:
        if target != "tif":  # TIFF stores every dtype
            samples = convert_dtype(samples, np.uint8 if is_8_bit else np.uint16)
        return apply_orientation(samples, image.orientation)

    alpha = _get_alpha(image, target)
    exif_block = image.exif
    if exif_block and _is_exif_too_large(image, target):
        # The maker note of a RAW file can contain a complete preview image.
        exif_block = exif.from_tiff(exif_block, keep_maker_note=False)
    converted_image = replace(
        image,
        pixels=convert_samples(image.pixels),
        extra_channels=None if alpha is None else convert_samples(alpha),
        has_alpha=alpha is not None,
        orientation=1,
        exif=exif_block,
        format_metadata=None,
    )
    return reset_orientation_tags(converted_image)
