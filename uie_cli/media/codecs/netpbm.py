"""Netpbm (PGM and PPM) decoding, through OpenCV."""

import re
from typing import BinaryIO

import cv2
import numpy as np

from uie_cli.errors import MediaError
from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, convert_dtype, create_image

# The magic number, then the width, the height and the maximum value, with optional comments.
HEADER_PATTERN = re.compile(rb"P[2356]" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3)
MAX_HEADER_BYTES = 1 << 16
ASCII_MAGIC_NUMBERS = (b"P2", b"P3")


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts with a PGM or PPM header."""
    return HEADER_PATTERN.match(data, 0, MAX_HEADER_BYTES) is not None


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size in the header of the PGM or PPM file `stream`."""
    header = HEADER_PATTERN.match(stream.read(MAX_HEADER_BYTES))
    return ImageSize(int(header[1]), int(header[2])) if header else None


def decode_netpbm(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the PGM or PPM file `data` to uint8 or uint16, after calling `check_size`."""
    header = HEADER_PATTERN.match(data, 0, MAX_HEADER_BYTES)
    assert header is not None
    width, height, max_value = map(int, header.groups())
    check_size(width, height)
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise MediaError("cut short or damaged: pixel data is missing")
    samples = np.ascontiguousarray(np.atleast_3d(bgr)[..., ::-1])
    is_8_bit = max_value < 256
    is_rescaled_by_opencv = is_8_bit and data.startswith(ASCII_MAGIC_NUMBERS)
    if max_value not in (255, 65535) and not is_rescaled_by_opencv:
        samples = convert_dtype(
            samples / np.float32(max_value), np.uint8 if is_8_bit else np.uint16
        )
    return create_image(samples)
