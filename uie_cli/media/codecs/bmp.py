"""BMP decoding, through Pillow."""

import io
import struct
from typing import BinaryIO

import numpy as np

from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, create_image

FILE_HEADER_BYTES = 14
CORE_HEADER_BYTES = 12
V5_HEADER_BYTES = 124
EMBEDDED_PROFILE_TYPE = b"DEBM"  # PROFILE_EMBEDDED, little-endian


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts like a BMP file."""
    return data.startswith(b"BM")


def read_size(stream: BinaryIO) -> ImageSize:
    """Return the size in the header of the BMP file `stream`."""
    header = stream.read(26)
    size_format = "<HH" if header[FILE_HEADER_BYTES] == CORE_HEADER_BYTES else "<ii"
    width, height = struct.unpack_from(size_format, header, FILE_HEADER_BYTES + 4)
    return ImageSize(width, abs(height))  # a negative height means top-down rows


def _read_icc_profile(data: bytes) -> bytes | None:
    if data[FILE_HEADER_BYTES] != V5_HEADER_BYTES or data[70:74] != EMBEDDED_PROFILE_TYPE:
        return None
    offset, size = struct.unpack_from("<II", data, 126)
    return data[FILE_HEADER_BYTES + offset : FILE_HEADER_BYTES + offset + size]


def decode_bmp(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the BMP file `data` to uint8, after calling `check_size`."""
    from PIL.BmpImagePlugin import BmpImageFile

    with BmpImageFile(io.BytesIO(data)) as file:
        check_size(*file.size)
        samples = np.array(file if file.mode in ("L", "RGBA") else file.convert("RGB"))
        dpi = file.info.get("dpi")
    return create_image(samples, icc=_read_icc_profile(data), dpi=dpi if dpi and min(dpi) else None)
