"""PNG decoding and encoding, through libpng. Metadata chunks are copied unchanged."""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import imagecodecs

from uie_cli.color.icc import create_cicp_profile
from uie_cli.errors import MediaError
from uie_cli.media import notes
from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, create_image
from uie_cli.media.metadata import exif, photoshop

SIGNATURE = b"\x89PNG\r\n\x1a\n"
IHDR_END_OFFSET = 33
# Keywords of text chunks. "Raw profile type" is the convention of ImageMagick and ExifTool.
XMP_KEYWORD = b"XML:com.adobe.xmp\0"
EXIF_KEYWORDS = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
IPTC_KEYWORD = b"Raw profile type iptc\0"
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
# These stay valid for the result, although their types do not mark them as safe to copy.
VALID_UNSAFE_CHUNKS = (b"tIME", b"sRGB", b"gAMA", b"cHRM", b"sCAL")
REWRITTEN_CHUNKS = (b"eXIf", b"pHYs")  # from the fields of `DecodedImage`
NOTES_BY_CHUNK = {b"caBX": notes.C2PA, b"gmAP": notes.GAIN_MAP, b"gdAT": notes.GAIN_MAP}
SRGB_GAMMA = 45455  # in a gAMA chunk
MAX_METADATA_BYTES = 1 << 26  # after decompression
METERS_PER_INCH = 0.0254


class Chunk(NamedTuple):
    chunk_type: bytes
    body: bytes


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts like a PNG file."""
    return data.startswith(SIGNATURE)


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size in the IHDR chunk of the PNG file `stream`."""
    chunk_type, width, height = struct.unpack(">12x4sII", stream.read(24))
    return ImageSize(width, height) if chunk_type == b"IHDR" else None


def _iter_chunks(data: bytes) -> Iterator[Chunk]:
    """Verify and yield every chunk except IDAT, whose checksums libpng verifies."""
    offset, chunk_type = len(SIGNATURE), b""
    while chunk_type != b"IEND":
        chunk_type = data[offset + 4 : offset + 8]
        body_end = offset + 8 + int.from_bytes(data[offset : offset + 4])
        if body_end + 4 > len(data):
            raise MediaError("cut short or damaged: there is no IEND chunk")
        if chunk_type != b"IDAT":
            checksum = int.from_bytes(data[body_end : body_end + 4])
            if zlib.crc32(data[offset + 4 : body_end]) != checksum:
                raise MediaError(f"damaged: the chunk at byte {offset} has a wrong checksum")
            yield Chunk(chunk_type, data[offset + 8 : body_end])
        offset = body_end + 4


def _pack_chunk(chunk: Chunk) -> bytes:
    checksum = zlib.crc32(chunk.chunk_type + chunk.body)
    return len(chunk.body).to_bytes(4) + chunk.chunk_type + chunk.body + checksum.to_bytes(4)


def _decompress_metadata(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MAX_METADATA_BYTES)


def _read_payload(chunk: Chunk) -> bytes:
    """Return what follows the keyword of a text or iCCP chunk, decompressed."""
    payload = chunk.body.partition(b"\0")[2]
    if chunk.chunk_type == b"iTXt":
        is_compressed = payload[:1] == b"\1"
        text = payload[2:].split(b"\0", 2)[-1]  # after the language and the translated keyword
        return _decompress_metadata(text) if is_compressed else text
    if chunk.chunk_type in (b"zTXt", b"iCCP"):
        return _decompress_metadata(payload[1:])
    return payload


def _read_raw_profile(chunk: Chunk) -> bytes:
    """Decode a "Raw profile type" chunk, or return b"" if it is malformed.

    Its lines are a name, a length, then hexadecimal digits.
    """
    try:
        hex_digits = _read_payload(chunk).strip().split(b"\n", 2)[-1]
        return bytes.fromhex(hex_digits.decode("ascii"))
    except (ValueError, zlib.error):
        return b""


def _should_copy(chunk_type: bytes) -> bool:
    # PNG marks a chunk that does not depend on the pixels with a lowercase fourth letter.
    is_safe_to_copy = chunk_type[:1].islower() and chunk_type[3:].islower()
    if is_safe_to_copy:
        return chunk_type not in REWRITTEN_CHUNKS
    return chunk_type in VALID_UNSAFE_CHUNKS


def _iter_chunk_names(chunks: list[Chunk]) -> Iterator[str]:
    """Yield a name for each of `chunks` that has information that other formats would lack."""
    for chunk_type, body in chunks:
        if chunk_type in TEXT_CHUNKS:
            yield "text"
        elif chunk_type == b"gAMA" and abs(int.from_bytes(body) - SRGB_GAMMA) > 100:
            yield "gamma"
        elif chunk_type not in VALID_UNSAFE_CHUNKS:
            yield f"{chunk_type.decode('latin-1')} chunk"


def decode_png(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the PNG file `data` to uint8 or uint16, after calling `check_size`.

    The `format_metadata` of the result is the list of chunks to copy.
    """
    chunks = list(_iter_chunks(data))
    bodies = {chunk.chunk_type: chunk.body for chunk in chunks}
    check_size(*struct.unpack_from(">II", bodies[b"IHDR"]))
    if b"acTL" in bodies:
        raise MediaError("animated PNG is not supported: export its frames")
    image = create_image(imagecodecs.png_decode(data), format="png")
    image.exif = bodies.get(b"eXIf", b"").removeprefix(exif.PREFIX) or None
    copied_chunks = []
    for chunk in chunks:
        if not _should_copy(chunk.chunk_type):
            continue
        if chunk.body.startswith(XMP_KEYWORD):
            image.xmp = _read_payload(chunk)
        elif chunk.body.startswith(EXIF_KEYWORDS) and (profile := _read_raw_profile(chunk)):
            image.exif = image.exif or profile.removeprefix(exif.PREFIX)
        elif chunk.body.startswith(IPTC_KEYWORD) and (profile := _read_raw_profile(chunk)):
            image.iptc = photoshop.read_iptc(profile) if profile.startswith(b"8BIM") else profile
        else:
            copied_chunks.append(chunk)
    if b"cICP" in bodies:  # takes precedence over every other color chunk
        image.icc = create_cicp_profile(*bodies[b"cICP"][:2])
        copied_chunks = [
            chunk for chunk in copied_chunks if chunk.chunk_type not in (b"gAMA", b"cHRM")
        ]
    elif b"iCCP" in bodies:
        image.icc = _read_payload(Chunk(b"iCCP", bodies[b"iCCP"]))
    if bodies.get(b"pHYs", b"")[8:] == b"\1":  # the unit is pixels per meter
        x, y = struct.unpack_from(">II", bodies[b"pHYs"])
        image.dpi = x * METERS_PER_INCH, y * METERS_PER_INCH
    image.orientation = exif.read_orientation(image.exif)
    image.notes = [note for chunk_type, note in NOTES_BY_CHUNK.items() if chunk_type in bodies]
    image.format_metadata = copied_chunks
    image.format_metadata_names = list(_iter_chunk_names(copied_chunks))
    return image


def _iter_metadata_chunks(image: DecodedImage) -> Iterator[Chunk]:
    if image.icc:
        yield Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(image.icc))
    if image.exif:
        yield Chunk(b"eXIf", image.exif)
    if image.xmp:
        yield Chunk(b"iTXt", XMP_KEYWORD + bytes(4) + image.xmp)
    if image.iptc:
        text = f"\nIPTC profile\n{len(image.iptc):8}\n{image.iptc.hex()}\n"
        yield Chunk(b"zTXt", IPTC_KEYWORD + b"\0" + zlib.compress(text.encode()))
    if image.dpi:
        x, y = (min(round(density / METERS_PER_INCH), 1 << 30) for density in image.dpi)
        yield Chunk(b"pHYs", struct.pack(">IIB", x, y, 1))
    for chunk in image.format_metadata or ():
        if not (image.icc and chunk.chunk_type == b"sRGB"):  # PNG forbids sRGB with iCCP
            yield chunk


def encode_png(image: DecodedImage, quality: int) -> bytes:
    """Encode the uint8 or uint16 `image`. PNG is lossless, so `quality` is unused."""
    # On photos, these settings are several times faster than zlib's default, for 10% more bytes.
    stream = imagecodecs.png_encode(
        image.to_samples(),
        level=1,
        strategy=imagecodecs.PNG.STRATEGY.RLE,
        filter=imagecodecs.PNG.FILTER.SUB,
    )
    metadata = map(_pack_chunk, _iter_metadata_chunks(image))
    return b"".join((stream[:IHDR_END_OFFSET], *metadata, memoryview(stream)[IHDR_END_OFFSET:]))
