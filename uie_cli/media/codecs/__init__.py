"""Decode and encode still images. `CODECS` lists every supported format."""

import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from uie_cli.color.icc import create_adobe_rgb_profile
from uie_cli.errors import MediaError, UieError, format_exception_message
from uie_cli.media import notes
from uie_cli.media.codecs import avif, bmp, heif, jpeg, jxl, netpbm, png, raw, webp
from uie_cli.media.codecs.conversion import convert_for_format
from uie_cli.media.color_profile import convert_lut_profile
from uie_cli.media.file_types import RAW_SUFFIXES, UNSUPPORTED_SUFFIX_HINTS
from uie_cli.media.image import (
    DecodedImage,
    ImageSize,
    SizeCheck,
    check_image_size,
    check_sample_bytes,
)
from uie_cli.media.metadata import exif, heif_items, xmp
from uie_cli.options import ImageFormat

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SIGNATURE_BYTES = netpbm.MAX_HEADER_BYTES  # the longest prefix that any signature test needs
# Float samples are rejected if more than this fraction of them lies outside the range.
FLOAT_RANGE = (-0.25, 1.25)
MAX_OUT_OF_RANGE_FRACTION = 0.02


class Codec(NamedTuple):
    """The functions that handle one file format."""

    name: str
    has_signature: Callable[[bytes], bool]
    read_size: Callable[[BinaryIO], ImageSize | None]  # reads only the header
    decode: Callable[[bytes, SizeCheck], DecodedImage]
    output_format: ImageFormat | None = None  # None for a read-only format
    encode: Callable[[DecodedImage, int], bytes | memoryview] | None = None


# The TIFF module is imported on first use: tifffile is slow to import, and most runs need no TIFF.
def _has_tiff_signature(data: bytes) -> bool:
    return data.startswith(TIFF_SIGNATURES)


def _read_tiff_size(stream: BinaryIO) -> ImageSize:
    from uie_cli.media.codecs import tiff

    return tiff.read_size(stream)


def _is_raw_tiff(data: bytes) -> bool:
    from uie_cli.media.codecs import tiff

    return tiff.is_raw(data)


def _decode_tiff(data: bytes, check_size: SizeCheck) -> DecodedImage:
    from uie_cli.media.codecs import tiff

    return tiff.decode_tiff(data, check_size)


def _encode_tiff(image: DecodedImage, quality: int) -> bytes:
    from uie_cli.media.codecs import tiff

    return tiff.encode_tiff(image, quality)


TIFF_CODEC = Codec("TIFF", _has_tiff_signature, _read_tiff_size, _decode_tiff, "tif", _encode_tiff)
RAW_CODEC = Codec("RAW", lambda data: False, raw.read_size, raw.decode_raw)  # selected by suffix
CODECS = (
    Codec("JPEG", jpeg.has_signature, jpeg.read_size, jpeg.decode_jpeg, "jpg", jpeg.encode_jpeg),
    Codec("PNG", png.has_signature, png.read_size, png.decode_png, "png", png.encode_png),
    TIFF_CODEC,
    Codec("WebP", webp.has_signature, webp.read_size, webp.decode_webp, "webp", webp.encode_webp),
    # An AVIF file can have a HEIF brand, so it is tested first.
    Codec("AVIF", avif.has_signature, heif_items.read_size, avif.decode_avif),
    Codec("HEIC", heif.has_signature, heif_items.read_size, heif.decode_heif),
    Codec("JPEG XL", jxl.has_signature, jxl.read_size, jxl.decode_jxl),
    Codec("BMP", bmp.has_signature, bmp.read_size, bmp.decode_bmp),
    Codec("PPM", netpbm.has_signature, netpbm.read_size, netpbm.decode_netpbm),
    RAW_CODEC,
)
_ENCODERS = {codec.output_format: codec.encode for codec in CODECS if codec.encode}


def _select_codec(data: bytes, suffix: str) -> Codec:
    """Select by signature, since files get renamed, and by `suffix` where that is ambiguous."""
    if not data:
        raise MediaError("the file is empty")
    codec = next((codec for codec in CODECS if codec.has_signature(data)), None)
    # RAW formats have no common signature, and many of them have TIFF's.
    if codec is None or codec is TIFF_CODEC:
        if hint := UNSUPPORTED_SUFFIX_HINTS.get(suffix):
            raise MediaError(f"{suffix[1:].upper()} is not supported: {hint}")
        if suffix in RAW_SUFFIXES:
            return RAW_CODEC
    if codec is None:
        *names, last_name = (codec.name for codec in CODECS)
        raise MediaError(f"not a {', '.join(names)} or {last_name} image")
    return codec


def check_file_header(path: Path) -> None:
    """Raise `MediaError` if the header of the image file at `path` shows that it is unusable.

    That covers a file that is unreadable, empty, in an unsupported format or over a size limit.
    Only the header is read, so call this before loading the file into memory.
    """
    try:
        with path.open("rb") as stream:
            codec = _select_codec(stream.read(SIGNATURE_BYTES), path.suffix.lower())
            stream.seek(0)
            try:
                size = codec.read_size(stream)
            except Exception:
                return  # the header is damaged, which the decoder reports in more detail
    except OSError as error:
        raise MediaError(format_exception_message(error)) from error
    if size and size.width and size.height:
        check_image_size(size.width, size.height)
        check_sample_bytes(size.width * size.height * size.bytes_per_pixel)


def check_float_range(image: DecodedImage) -> None:
    """Raise `MediaError` if `image` has float pixels that are clearly not scaled to [0, 1]."""
    if image.pixels.dtype.kind != "f":
        return
    rows, columns = (slice(None, None, size // 256 + 1) for size in image.pixels.shape[:2])
    values = image.pixels[rows, columns][image.get_valid_mask(rows, columns)]
    is_out_of_range = (values < FLOAT_RANGE[0]) | (values > FLOAT_RANGE[1])
    if values.size and is_out_of_range.mean() > MAX_OUT_OF_RANGE_FRACTION:
        raise MediaError("the float samples are not in the range 0 to 1: rescale them")


def decode_image(
    data: bytes,
    suffix: str = "",
    reserve_pixels: Callable[[int], None] | None = None,
    *,
    adapt_white_balance: bool = True,
) -> DecodedImage:
    """Decode an image file, or raise `MediaError`.

    Args:
        data: The contents of the file.
        suffix: The suffix of its name, with the dot. It identifies RAW and unsupported formats.
        reserve_pixels: Called with the pixel count in the header, before the pixels are
            allocated. It may block until memory is available.
        adapt_white_balance: Whether a RAW file taken under water is balanced from its content.
            Pass False when several frames must treat equal sensor values equally.
    """

    def check_size(width: int, height: int) -> None:
        check_image_size(width, height)
        if reserve_pixels:
            reserve_pixels(width * height)

    suffix = suffix.lower()
    codec = _select_codec(data, suffix)
    try:
        if codec is RAW_CODEC or (codec is TIFF_CODEC and _is_raw_tiff(data)):
            image = raw.decode_raw(data, check_size, adapt_white_balance)
        else:
            image = codec.decode(data, check_size)
        if image.icc is None and not image.is_grayscale and exif.is_adobe_rgb(image.exif):
            image.icc = create_adobe_rgb_profile()
        convert_lut_profile(image)
        image.notes += xmp.list_notes(image.xmp or b"")
        if suffix == ".mpo":
            image.notes.append(notes.ADDITIONAL_IMAGES)
        image.notes = list(dict.fromkeys(image.notes))  # a file can declare one thing twice
    except (UieError, MemoryError):
        raise
    except Exception as error:  # codec libraries raise many exception types for invalid data
        raise MediaError(f"cut short or damaged: {format_exception_message(error)}") from error
    check_float_range(image)
    return image


def read_image(path: Path) -> DecodedImage:
    """Read and decode the image file at `path`, or raise `MediaError`."""
    check_file_header(path)
    try:
        return decode_image(path.read_bytes(), path.suffix)
    except OSError as error:
        raise MediaError(format_exception_message(error)) from error


def encode_image(image: DecodedImage, target: ImageFormat, quality: int) -> bytes | memoryview:
    """Return the contents of a file for `image`, with all the metadata that the format can store.

    Args:
        image: The image, which is not modified.
        target: The file format.
        quality: From 1 to 100, for JPEG and lossy WebP.
    """
    if target != image.format:
        image = convert_for_format(image, target)
    image = replace(
        image,
        exif=image.exif and exif.strip_thumbnail(image.exif),
        xmp=image.xmp and xmp.strip_stale_properties(image.xmp),
    )
    try:
        return _ENCODERS[target](image, quality)
    except (ValueError, TypeError, OverflowError, struct.error) as error:
        reason = format_exception_message(error)
        raise MediaError(f"the metadata is damaged and cannot be written: {reason}") from error
