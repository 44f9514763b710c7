"""WebP decoding and encoding, through Pillow."""

import io
import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from uie_cli.errors import MediaError
from uie_cli.media import notes
from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, check_image_size, create_image
from uie_cli.media.metadata import exif

MAX_EDGE_LENGTH = 16383
RIFF_HEADER_BYTES = 12
LOSSY_CHUNK, LOSSLESS_CHUNK, EXTENDED_HEADER_CHUNK = b"VP8 ", b"VP8L", b"VP8X"
PIXELS_PER_ZERO_BYTE = 4096  # lossy coding of a uniform area gives a zero byte per 7,000 or more
LOSSLESS_EFFORT = 25  # in lossless mode, libwebp's quality is the compression effort


class WebpMetadata(NamedTuple):
    """The `format_metadata` of an image that was decoded from WebP."""

    is_lossless: bool


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts like a WebP file."""
    return data.startswith(b"RIFF") and data[8:12] == b"WEBP"


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size in the extended header of the WebP file `stream`, if it has one.

    A file without that header cannot exceed `MAX_EDGE_LENGTH`.
    """
    header = stream.read(30)
    if header[12:16] != EXTENDED_HEADER_CHUNK:
        return None
    width = int.from_bytes(header[24:27], "little") + 1
    height = int.from_bytes(header[27:30], "little") + 1
    return ImageSize(width, height)


def _read_chunks(data: bytes) -> dict[bytes, bytes]:
    """Return the body of each top-level RIFF chunk, by type."""
    chunks = {}
    offset, end = RIFF_HEADER_BYTES, min(8 + int.from_bytes(data[4:8], "little"), len(data))
    while offset + 8 <= end:
        chunk_type, size = struct.unpack_from("<4sI", data, offset)
        chunks[chunk_type] = data[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    return chunks


def _list_notes(chunks: dict[bytes, bytes], pixel_count: int) -> list[str]:
    file_notes = [notes.C2PA] if b"C2PA" in chunks else []
    # Lossless data is not checked: a uniform area can be encoded as any number of zeros.
    if notes.has_zeroed_range(chunks.get(LOSSY_CHUNK, b""), pixel_count // PIXELS_PER_ZERO_BYTE):
        file_notes.append(notes.ZEROED_DATA)
    return file_notes


def decode_webp(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the WebP file `data` to uint8, after calling `check_size`."""
    # `Image.open` is avoided because its size limit is lower than `MAX_PIXEL_COUNT`.
    from PIL.WebPImagePlugin import WebPImageFile

    if size := read_size(io.BytesIO(data)):
        check_image_size(size.width, size.height)  # opening the file allocates its canvas
    with WebPImageFile(io.BytesIO(data)) as file:
        check_size(*file.size)
        if file.n_frames > 1:
            raise MediaError("animated WebP is not supported: export its frames")
        exif_block = file.info.get("exif", b"").removeprefix(exif.PREFIX) or None
        chunks = _read_chunks(data)
        return create_image(
            np.array(file),
            icc=file.info.get("icc_profile"),
            exif=exif_block,
            xmp=file.info.get("xmp"),
            orientation=exif.read_orientation(exif_block),
            format="webp",
            format_metadata=WebpMetadata(is_lossless=LOSSLESS_CHUNK in chunks),
            notes=_list_notes(chunks, file.width * file.height),
        )


def encode_webp(image: DecodedImage, quality: int) -> memoryview:
    """Encode the uint8 `image`: lossless if its source was, or else at `quality` (1 to 100)."""
    if max(image.pixels.shape) > MAX_EDGE_LENGTH:
        raise MediaError(
            f"WebP is limited to {MAX_EDGE_LENGTH} pixels per side: use --format png or tif"
        )
    samples = image.pixels
    if image.extra_channels is not None:
        samples = np.dstack((samples, image.extra_channels))
    is_lossless = image.format_metadata is not None and image.format_metadata.is_lossless
    stream = io.BytesIO()
    Image.fromarray(samples).save(
        stream,
        "WEBP",
        quality=LOSSLESS_EFFORT if is_lossless else quality,
        lossless=is_lossless,
        method=2,
        exact=True,  # keep the color of transparent pixels
        icc_profile=None if image.is_grayscale else image.icc,  # WebP has no grayscale mode
        exif=image.exif or b"",
        xmp=image.xmp or b"",
    )
    return stream.getbuffer()
