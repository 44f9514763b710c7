"""Parse the header of a JPEG XL codestream (ISO 18181-1), which imagecodecs does not expose."""

from typing import NamedTuple

import numpy as np

from uie_cli.color.icc import D65, PRIMARIES, SRGB_PRIMARIES, check_sdr, create_icc_profile
from uie_cli.errors import MediaError

MAX_HEADER_BYTES = 4096
ASPECT_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)

# The standard's U32 encoding: two bits select one of four (offset, bit count) pairs.
U32Distribution = tuple[tuple[int, int], ...]
EDGE_LENGTH = (1, 9), (1, 13), (1, 18), (1, 30)
ENUM = (0, 0), (1, 0), (2, 4), (18, 6)
INTEGER_BIT_DEPTH = (8, 0), (10, 0), (12, 0), (1, 6)
FLOAT_BIT_DEPTH = (32, 0), (16, 0), (24, 0), (1, 6)
EXTRA_CHANNEL_COUNT = (0, 0), (1, 0), (2, 4), (1, 12)
DIMENSION_SHIFT = (0, 0), (3, 0), (4, 0), (1, 3)
NAME_LENGTH = (0, 0), (0, 4), (16, 5), (48, 10)
CHROMATICITY = (0, 19), (1 << 19, 19), (1 << 20, 20), (1 << 21, 21)

# Values of the standard's enumerations.
ALPHA_CHANNEL = 0
GRAY_COLOR_SPACE = 1
CUSTOM_CHROMATICITY = 2
LINEAR_TRANSFER = 8
NAMED_PRIMARIES = {9: PRIMARIES[9], 11: PRIMARIES[12]}  # BT.2020 and P3


class JxlHeader(NamedTuple):
    width: int
    height: int
    orientation: int = 1
    bit_depth: int = 8
    has_embedded_profile: bool = False
    icc: bytes | None = None  # built from the header's color fields; None for sRGB or if embedded


class _BitReader:
    """Reads fields from a codestream, least significant bit first."""

    def __init__(self, data: bytes) -> None:
        self._unread_bits = int.from_bytes(data, "little")

    def read_bits(self, count: int) -> int:
        self._unread_bits, value = divmod(self._unread_bits, 1 << count)
        return value

    def read_flag(self) -> bool:
        return bool(self.read_bits(1))

    def read_u32(self, distribution: U32Distribution) -> int:
        offset, bit_count = distribution[self.read_bits(2)]
        return offset + self.read_bits(bit_count)


def _read_size(reader: _BitReader) -> tuple[int, int]:
    is_small = reader.read_flag()

    def read_edge_length() -> int:
        return 8 * (1 + reader.read_bits(5)) if is_small else reader.read_u32(EDGE_LENGTH)

    height = read_edge_length()
    if ratio_code := reader.read_bits(3):
        numerator, denominator = ASPECT_RATIOS[ratio_code - 1]
        return height * numerator // denominator, height
    return read_edge_length(), height


def _read_bit_depth(reader: _BitReader) -> int:
    is_float = reader.read_flag()
    if not is_float:
        return reader.read_u32(INTEGER_BIT_DEPTH)
    bit_depth = reader.read_u32(FLOAT_BIT_DEPTH)
    reader.read_bits(4)  # exponent bit count
    return bit_depth


def _check_extra_channel(reader: _BitReader) -> None:
    """Consume the description of an extra channel, which must be straight alpha."""
    if reader.read_flag():  # all default: 8-bit straight alpha
        return
    channel_type = reader.read_u32(ENUM)
    _read_bit_depth(reader)
    reader.read_u32(DIMENSION_SHIFT)
    reader.read_bits(8 * reader.read_u32(NAME_LENGTH))
    if channel_type != ALPHA_CHANNEL or reader.read_flag():  # the flag means premultiplied
        raise MediaError(
            "JPEG XL with channels other than colour and straight alpha is not supported: "
            "export it as TIFF"
        )


def _read_chromaticities(reader: _BitReader, count: int) -> tuple[float, ...]:
    """Return `count` xyY triples, concatenated."""
    zigzag_values = [reader.read_u32(CHROMATICITY) for _ in range(2 * count)]
    millionths = [-(value + 1) // 2 if value % 2 else value // 2 for value in zigzag_values]
    xy = np.reshape(millionths, (count, 2)) / 1e6
    return tuple(np.column_stack((xy, np.ones(count))).ravel().tolist())


def _read_color_encoding(reader: _BitReader) -> bytes | None:
    """Return an ICC profile for the enumerated color encoding, or None for sRGB and gray."""
    is_grayscale = reader.read_u32(ENUM) == GRAY_COLOR_SPACE
    white_point: tuple[float, ...] = D65
    if reader.read_u32(ENUM) == CUSTOM_CHROMATICITY:
        white_point = _read_chromaticities(reader, 1)
    primaries: tuple[float, ...] | None = None
    if not is_grayscale:
        primaries_code = reader.read_u32(ENUM)
        if primaries_code == CUSTOM_CHROMATICITY:
            primaries = _read_chromaticities(reader, 3)
        else:
            primaries = NAMED_PRIMARIES.get(primaries_code)
    has_gamma = reader.read_flag()
    if has_gamma:
        inverse_gamma = reader.read_bits(24)
        if inverse_gamma == 0:
            raise MediaError("damaged: the header gives a gamma of 0")
        gamma = 1e7 / inverse_gamma
    else:
        transfer = reader.read_u32(ENUM)
        check_sdr(transfer)
        gamma = 1.0 if transfer == LINEAR_TRANSFER else 0.0  # 0 selects the sRGB curve
    if is_grayscale or not (primaries or gamma):
        return None
    return create_icc_profile(primaries or SRGB_PRIMARIES, white_point, gamma)


def parse_size(codestream: bytes) -> tuple[int, int]:
    """Return the (width, height) at the start of `codestream`."""
    return _read_size(_BitReader(codestream[2:MAX_HEADER_BYTES]))


def parse_header(codestream: bytes) -> JxlHeader:
    """Parse the start of `codestream`, or raise `MediaError` for an unsupported feature."""
    reader = _BitReader(codestream[2:MAX_HEADER_BYTES])
    width, height = _read_size(reader)
    if reader.read_flag():  # all default
        return JxlHeader(width, height)
    orientation = 1
    if reader.read_flag():  # extra fields
        orientation = 1 + reader.read_bits(3)
        if reader.read_flag():  # intrinsic size
            _read_size(reader)
        has_preview, has_animation = reader.read_flag(), reader.read_flag()
        if has_preview or has_animation:
            raise MediaError(
                "JPEG XL with animation or a preview is not supported: export it as TIFF"
            )
    header = JxlHeader(width, height, orientation, _read_bit_depth(reader))
    reader.read_flag()  # whether 16-bit buffers suffice
    for _ in range(reader.read_u32(EXTRA_CHANNEL_COUNT)):
        _check_extra_channel(reader)
    reader.read_flag()  # whether the pixels are XYB-encoded
    if reader.read_flag():  # all default: sRGB
        return header
    if reader.read_flag():
        return header._replace(has_embedded_profile=True)
    return header._replace(icc=_read_color_encoding(reader))
