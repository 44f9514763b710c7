"""JPEG decoding and encoding, through libjpeg-turbo. Metadata segments are copied unchanged."""

import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import simplejpeg

from uie_cli.color.icc import cmyk_to_srgb
from uie_cli.color.pixels import Pixels
from uie_cli.errors import MediaError
from uie_cli.media import notes
from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, create_image
from uie_cli.media.metadata import exif, mpf, photoshop, xmp

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP11, APP13, APP14 = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE
COMMENT = 0xFE
START_OF_SCAN = 0xDA
START_OF_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")

JFIF_PREFIX = b"JFIF\0"
ICC_PREFIX = b"ICC_PROFILE\0"
PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
GAIN_MAP_PREFIX = b"urn:iso:std:iso:ts:21496"
JUMBF_PREFIX = b"JP"  # boxes such as C2PA's
# Samsung appends named data blocks to the file.
SAMSUNG_TRAILER_END = b"SEFT"
SAMSUNG_TRAILER_NOTES = {b"MotionPhoto_Data": notes.EMBEDDED_VIDEO, b"_DepthMap_": notes.DEPTH_MAP}
# The (marker, prefix) of segments that describe the input's encoding or pixels.
STALE_SEGMENTS = (
    (APP0, b"JFIF"),
    (APP0, b"JFXX"),  # thumbnail
    (APP2, mpf.PREFIX),  # index of additional images
    (APP2, b"FPXR"),  # FlashPix preview
    (APP2, GAIN_MAP_PREFIX),
    (APP11, JUMBF_PREFIX),
    (APP14, b"Adobe"),  # color transform
)

MAX_EDGE_LENGTH = 65500
MAX_SEGMENT_BYTES = 65533
MAX_EXIF_BYTES = MAX_SEGMENT_BYTES - len(exif.PREFIX)
SEGMENT_PAYLOAD_BYTES = 65000  # for data that spans several segments
COLOR_SPACES_BY_CHANNEL_COUNT = {1: "GRAY", 3: "RGB", 4: "CMYK"}
SUBSAMPLING_BY_LUMA_FACTORS = {0x22: "420", 0x21: "422", 0x12: "440"}


class Segment(NamedTuple):
    marker: int
    body: bytes


class FrameHeader(NamedTuple):
    bit_depth: int
    height: int
    width: int
    channel_count: int
    subsampling: str


class JpegMetadata(NamedTuple):
    """The `format_metadata` of an image that was decoded from JPEG."""

    segments: list[Segment]  # those that no field of `DecodedImage` represents
    subsampling: str


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts like a JPEG file."""
    return data.startswith(START_OF_IMAGE)


def _parse_segments(data: bytes) -> tuple[list[Segment], int]:
    """Return the segments before the first scan, and the scan's offset. Skips stray bytes."""
    segments: list[Segment] = []
    offset = len(START_OF_IMAGE)
    while match := _MARKER_PATTERN.search(data, offset):
        marker, length_offset = match[0][1], match.end()
        if marker == START_OF_SCAN:
            return segments, match.start()
        length = int.from_bytes(data[length_offset : length_offset + 2])
        offset = length_offset + max(length, 2)
        segments.append(Segment(marker, data[length_offset + 2 : offset]))
    raise MediaError("cut short or damaged: the file ends before its pixel data")


def _parse_frame_header(segments: list[Segment]) -> FrameHeader:
    body = next((body for marker, body in segments if marker in START_OF_FRAME_MARKERS), b"")
    if len(body) < 9 or body[5] not in COLOR_SPACES_BY_CHANNEL_COUNT:
        raise MediaError("damaged: there is no valid frame header")
    bit_depth, height, width, channel_count = struct.unpack_from(">BHHB", body)
    luma_factors, chroma_factors = body[7], body[10::3]
    subsampling = "444"
    if chroma_factors == b"\x11\x11":
        subsampling = SUBSAMPLING_BY_LUMA_FACTORS.get(luma_factors, "444")
    return FrameHeader(bit_depth, height, width, channel_count, subsampling)


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size in the frame header of the JPEG file `stream`, seeking past metadata."""
    stream.seek(len(START_OF_IMAGE))
    while _MARKER_PATTERN.match(segment_header := stream.read(4)):
        marker, length = struct.unpack(">xBH", segment_header)
        if marker in START_OF_FRAME_MARKERS:
            height, width = struct.unpack(">xHH", stream.read(5))
            return ImageSize(width, height)
        stream.seek(max(length - 2, 0), io.SEEK_CUR)
    return None


def _pack_segment(segment: Segment) -> bytes:
    if len(segment.body) > MAX_SEGMENT_BYTES:
        raise MediaError(
            f"a metadata segment of {len(segment.body)} bytes is too large for JPEG: "
            "use --format png or tif"
        )
    return struct.pack(">BBH", 0xFF, segment.marker, len(segment.body) + 2) + segment.body


def _is_harmless_warning(warning: str, stream: bytes) -> bool:
    """Return whether libjpeg's `warning` about `stream` is a known quirk of intact files."""
    if match := re.search(r"(\d+) extraneous bytes before marker 0xd9", warning):
        # Some cameras pad the scan. Damage leaves more bytes there, and they are not zeros.
        stray_byte_count = int(match[1])
        end = stream.rfind(END_OF_IMAGE)
        return stray_byte_count <= 32 or not any(stream[end - stray_byte_count + 8 : end])
    return "Invalid SOS parameters" in warning and END_OF_IMAGE in stream


def _decode_samples(stream: bytes, channel_count: int) -> Pixels:
    color_space = COLOR_SPACES_BY_CHANNEL_COUNT[channel_count]
    try:
        return np.asarray(simplejpeg.decode_jpeg(stream, color_space, strict=True))
    except ValueError as error:
        if _is_harmless_warning(str(error), stream):
            return np.asarray(simplejpeg.decode_jpeg(stream, color_space, strict=False))
        if "subsampling" in str(error) and END_OF_IMAGE in stream:  # TurboJPEG lacks this layout
            return np.asarray(imagecodecs.jpeg8_decode(stream))
        raise MediaError(f"cut short or damaged: {error}") from error


def _extract_payloads(
    segments: list[Segment], marker: int, prefix: bytes, max_count: int | None = None
) -> list[bytes]:
    """Remove from `segments` those with `marker` and `prefix`; return their bodies after it."""
    matches = [
        segment
        for segment in segments
        if segment.marker == marker and segment.body.startswith(prefix)
    ][:max_count]
    for segment in matches:
        segments.remove(segment)
    return [segment.body.removeprefix(prefix) for segment in matches]


def _split_payload(payload: bytes) -> list[bytes]:
    offsets = range(0, len(payload), SEGMENT_PAYLOAD_BYTES)
    return [payload[offset : offset + SEGMENT_PAYLOAD_BYTES] for offset in offsets]


def _parse_dpi(jfif_payloads: list[bytes]) -> tuple[float, float] | None:
    if not jfif_payloads or len(jfif_payloads[0]) < 7:
        return None
    unit, x, y = struct.unpack_from(">BHH", jfif_payloads[0], 2)
    per_inch, per_centimeter = 1, 2
    return {per_inch: (x, y), per_centimeter: (x * 2.54, y * 2.54)}.get(unit)


def _list_notes(data: bytes, segments: list[Segment], frame: FrameHeader) -> list[str]:
    """Return notes on what a result lacks of the file `data`, apart from what its XMP declares."""
    file_notes = [notes.CMYK] if frame.channel_count == 4 else []
    for marker, body in segments:
        if marker == APP2 and body.startswith(mpf.PREFIX):
            file_notes += mpf.list_notes(data, body.removeprefix(mpf.PREFIX))
        elif marker == APP2 and body.startswith(GAIN_MAP_PREFIX):
            file_notes.append(notes.GAIN_MAP)
        elif marker == APP11 and body.startswith(JUMBF_PREFIX) and b"c2pa" in body:
            file_notes.append(notes.C2PA)
    if data.endswith(SAMSUNG_TRAILER_END):
        file_notes += [note for name, note in SAMSUNG_TRAILER_NOTES.items() if name in data]
    return file_notes


def decode_jpeg(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the first image of the JPEG file `data` to uint8, after calling `check_size`."""
    segments, scan_offset = _parse_segments(data)
    frame = _parse_frame_header(segments)
    check_size(frame.width, frame.height)
    if frame.bit_depth != 8:
        raise MediaError(f"{frame.bit_depth}-bit JPEG is not supported: convert it to TIFF")
    # The decoder receives no metadata, so that it cannot report unusual metadata as damage.
    tables = [segment for segment in segments if segment.marker < APP0 or segment.marker == APP14]
    stream = b"".join((START_OF_IMAGE, *map(_pack_segment, tables), memoryview(data)[scan_offset:]))
    samples = _decode_samples(stream, frame.channel_count)

    metadata = [segment for segment in segments if segment.marker >= APP0]
    dpi = _parse_dpi(_extract_payloads(metadata, APP0, JFIF_PREFIX))
    for marker, prefix in STALE_SEGMENTS:
        _extract_payloads(metadata, marker, prefix)
    # Each part of a profile starts with its sequence number and the number of parts.
    icc_parts = sorted(_extract_payloads(metadata, APP2, ICC_PREFIX))
    icc = b"".join(part[2:] for part in icc_parts) or None
    if frame.channel_count == 4:  # CMYK is stored inverted, by Adobe's convention
        samples, icc = cmyk_to_srgb(255 - samples, icc), None
    exif_block = b"".join(_extract_payloads(metadata, APP1, exif.PREFIX, max_count=1)) or None
    resources = b"".join(_extract_payloads(metadata, APP13, PHOTOSHOP_PREFIX))
    resources = photoshop.strip_thumbnail_resources(resources)
    metadata += [Segment(APP13, PHOTOSHOP_PREFIX + part) for part in _split_payload(resources)]
    standard_xmp = b"".join(_extract_payloads(metadata, APP1, xmp.STANDARD_PREFIX, max_count=1))
    extended_xmp = _extract_payloads(metadata, APP1, xmp.EXTENSION_PREFIX)
    return create_image(
        samples,
        icc=icc,
        exif=exif_block,
        xmp=xmp.join_segments(standard_xmp, extended_xmp) or None,
        notes=_list_notes(data, segments, frame),
        iptc=photoshop.read_iptc(resources),
        orientation=exif.read_orientation(exif_block),
        dpi=dpi,
        format="jpg",
        format_metadata=JpegMetadata(metadata, frame.subsampling),
        format_metadata_names=[
            "comment" if marker == COMMENT else f"APP{marker - APP0} segment"
            for marker, _ in metadata
            if marker != APP13  # IPTC, which other formats store too
        ],
    )


def _iter_metadata_segments(image: DecodedImage) -> Iterator[Segment]:
    if image.dpi or not image.exif:
        unit = 1 if image.dpi else 0  # dots per inch, or only an aspect ratio
        x, y = (min(max(round(density), 1), 65535) for density in image.dpi or (1, 1))
        yield Segment(APP0, JFIF_PREFIX + b"\1\1" + struct.pack(">BHHH", unit, x, y, 0))
    if image.exif:
        yield Segment(APP1, exif.PREFIX + image.exif)
    if image.xmp:
        for body in xmp.split_into_segments(image.xmp):
            yield Segment(APP1, body)
    if image.icc:
        parts = _split_payload(image.icc)
        for number, part in enumerate(parts, start=1):
            yield Segment(APP2, ICC_PREFIX + bytes((number, len(parts))) + part)
    if image.format_metadata:
        yield from image.format_metadata.segments
    elif image.iptc:
        yield Segment(APP13, PHOTOSHOP_PREFIX + photoshop.pack_iptc(image.iptc))


def encode_jpeg(image: DecodedImage, quality: int) -> bytes:
    """Encode the uint8 `image` at `quality` (1 to 100), with its source's subsampling or 4:4:4."""
    if max(image.pixels.shape) > MAX_EDGE_LENGTH:
        raise MediaError(
            f"JPEG is limited to {MAX_EDGE_LENGTH} pixels per side: use --format png or tif"
        )
    if image.is_grayscale:
        color_space, subsampling = "GRAY", "Gray"
    else:
        color_space = "RGB"
        subsampling = image.format_metadata.subsampling if image.format_metadata else "444"
    stream = simplejpeg.encode_jpeg(
        image.to_samples(), quality, color_space, subsampling, fastdct=False
    )
    jfif_end = 4 + int.from_bytes(stream[4:6])  # the encoder's JFIF segment is replaced
    metadata = map(_pack_segment, _iter_metadata_segments(image))
    return b"".join((START_OF_IMAGE, *metadata, memoryview(stream)[jfif_end:]))
