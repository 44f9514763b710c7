"""Camera RAW decoding, through the `raw` extra."""

import hashlib
import io
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from uie_cli.color.icc import create_srgb_profile, linear_to_srgb
from uie_cli.color.pixels import Pixels
from uie_cli.color.white_balance import (
    UnderwaterBalance,
    compress_negative_red,
    estimate_underwater_balance,
    measure_red_clipping,
)
from uie_cli.errors import MediaError, format_missing_extra_message
from uie_cli.media.image import (
    CONVERSION_ROW_COUNT,
    DecodedImage,
    ImageSize,
    SizeCheck,
    convert_dtype,
    create_image,
)
from uie_cli.media.metadata import exif, xmp
from uie_cli.media.metadata.orientation import reset_orientation_tags

if TYPE_CHECKING:
    from rawpy import RawPy

MAX_VALUE = np.float32(65535)
SRGB_GAMMA, LINEAR_GAMMA = (2.4, 12.92), (1, 1)
# LibRaw's matrix from linear sRGB to ProPhoto RGB, in which sRGB's negative red is positive.
SRGB_TO_PROPHOTO = (
    (0.529317, 0.330092, 0.140588),
    (0.098368, 0.873465, 0.028169),
    (0.016879, 0.117663, 0.865457),
)
MAX_ANALYSIS_EDGE_LENGTH = 1024
MAX_HASHED_ROWS = 256


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size of the largest image in the RAW file `stream`, if it is TIFF-based.

    Only DNG, which is TIFF-based, can be larger than a camera's sensor.
    """
    import tifffile

    with tifffile.TiffFile(stream) as file:
        pages = [page.aspage() for page in (file.pages.first, *(file.pages.first.pages or ()))]
        sizes = [ImageSize(int(page.imagewidth), int(page.imagelength)) for page in pages]
    return max(sizes, key=lambda size: size.width * size.height)


def _render_pixels(raw: "RawPy", gamma: tuple[float, float], **options: Any) -> Pixels:
    """Return uint16 (H, W, C) from LibRaw, with no scaling that depends on the frame's content."""
    return raw.postprocess(
        gamma=gamma, output_bps=16, no_auto_bright=True, adjust_maximum_thr=0, **options
    )


def _render_for_analysis(raw: "RawPy", **options: Any) -> Pixels:
    """Return a small linear rendering as float32 (h, w, 3) in [0, 1], without demosaicing."""
    pixels = _render_pixels(raw, LINEAR_GAMMA, half_size=True, **options)
    step = max(pixels.shape) // MAX_ANALYSIS_EDGE_LENGTH + 1
    return pixels[::step, ::step] / MAX_VALUE


def _get_multipliers(raw: "RawPy") -> Pixels:
    """Return the RGB multipliers as shot, or else for daylight, with green at 1."""
    for multipliers in (raw.camera_whitebalance[:3], raw.daylight_whitebalance[:3]):
        if min(multipliers) > 0:
            return np.array([multiplier / multipliers[1] for multiplier in multipliers])
    return np.ones(3)


def _estimate_balance(raw: "RawPy") -> UnderwaterBalance:
    from rawpy import ColorSpace

    clipping_weight = measure_red_clipping(_render_for_analysis(raw, use_camera_wb=True))
    if clipping_weight == 0:
        return UnderwaterBalance(weight=0.0)
    sensor = _render_for_analysis(raw, user_wb=[1, 1, 1, 1], output_color=ColorSpace.raw)
    return estimate_underwater_balance(sensor, _get_multipliers(raw), clipping_weight)


def _render_keeping_red(raw: "RawPy", balance: UnderwaterBalance) -> Pixels:
    """Return uint16 sRGB (H, W, 3) at `balance`, with negative red compressed, not clipped."""
    from rawpy import ColorSpace

    red, green, blue = (_get_multipliers(raw) * balance.gains).tolist()
    pixels = _render_pixels(
        raw, LINEAR_GAMMA, user_wb=[red, green, blue, green], output_color=ColorSpace.ProPhoto
    )
    to_linear_srgb = (np.linalg.inv(SRGB_TO_PROPHOTO).T / MAX_VALUE).astype(np.float32)
    srgb_by_linear = convert_dtype(linear_to_srgb(np.linspace(0, 1, 65536))[None], np.uint16)[0]
    for start in range(0, len(pixels), CONVERSION_ROW_COUNT):
        rows = pixels[start : start + CONVERSION_ROW_COUNT]
        linear = rows @ to_linear_srgb
        compress_negative_red(linear, balance.weight)
        rows[:] = srgb_by_linear[convert_dtype(linear, np.uint16)]
    return pixels


def _render_srgb(raw: "RawPy", adapt_white_balance: bool) -> Pixels:
    if raw.num_colors == 3:  # not a monochrome or four-color sensor
        fixed_balance = UnderwaterBalance(weight=1.0)
        balance = _estimate_balance(raw) if adapt_white_balance else fixed_balance
        if balance.weight > 0:
            return _render_keeping_red(raw, balance)
    return _render_pixels(raw, SRGB_GAMMA, use_camera_wb=True)


def _hash_sensor_data(raw: "RawPy") -> bytes:
    sensor = raw.raw_image_visible
    return hashlib.sha256(sensor[:: len(sensor) // MAX_HASHED_ROWS + 1].tobytes()).digest()


def decode_raw(
    data: bytes, check_size: SizeCheck, adapt_white_balance: bool = True
) -> DecodedImage:
    """Develop the RAW file `data` to upright uint16 sRGB, after calling `check_size`.

    With `adapt_white_balance`, a frame that would lose its red at the camera's white balance is
    balanced from its content. Without it, each pixel depends only on the sensor values around it.
    """
    try:
        import rawpy
    except ImportError:
        raise MediaError(format_missing_extra_message("camera RAW", "raw")) from None
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            check_size(raw.sizes.width, raw.sizes.height)
            sensor_hash = _hash_sensor_data(raw)
            pixels = _render_srgb(raw, adapt_white_balance)
    except rawpy.LibRawError as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        raise MediaError(f"damaged, or a RAW format that LibRaw cannot read: {reason}") from error
    image = create_image(
        pixels, exif=exif.from_raw(data), icc=create_srgb_profile(), sensor_hash=sensor_hash
    )
    if packet := xmp.find_packet(data):
        try:
            image.xmp = xmp.clean_xmp_sidecar(packet)
        except MediaError as error:
            image.notes.append(f"the XMP metadata is not kept: {error}")
    return reset_orientation_tags(image)  # LibRaw has rotated the pixels
