"""JPEG XL decoding, through imagecodecs."""

import ctypes
from typing import BinaryIO

import imagecodecs

from uie_cli.errors import MediaError
from uie_cli.media import notes
from uie_cli.media.codecs import jpeg
from uie_cli.media.codecs.jxl_header import MAX_HEADER_BYTES, parse_header, parse_size
from uie_cli.media.image import DecodedImage, ImageSize, SizeCheck, create_image, rescale_bit_depth
from uie_cli.media.metadata import exif
from uie_cli.media.metadata.isobmff import iter_boxes, read_box

CODESTREAM_SIGNATURE = b"\xff\x0a"
CONTAINER_SIGNATURE = b"\0\0\0\x0cJXL \r\n\x87\n"
MAX_BOX_BYTES = 1 << 24
PART_INDEX_BYTES = 4  # at the start of a partial codestream box (jxlp)
NOTES_BY_BOX = {b"jhgm": notes.GAIN_MAP, b"jumb": notes.C2PA}
# Constants of the libjxl API.
JXL_DEC_COLOR_ENCODING = 0x100
JXL_COLOR_PROFILE_TARGET_DATA = 1


def has_signature(data: bytes) -> bool:
    """Return whether `data` starts like a JPEG XL codestream or container."""
    return data.startswith((CODESTREAM_SIGNATURE, CONTAINER_SIGNATURE))


def read_size(stream: BinaryIO) -> ImageSize:
    """Return the size in the codestream header of the JPEG XL file `stream`."""
    codestream = stream.read(MAX_HEADER_BYTES)
    if codestream.startswith(CONTAINER_SIGNATURE):
        codestream = (
            read_box(stream, b"jxlc", MAX_HEADER_BYTES)
            or read_box(stream, b"jxlp", MAX_HEADER_BYTES)[PART_INDEX_BYTES:]
        )
    return ImageSize(*parse_size(codestream))


def _read_embedded_profile(data: bytes) -> bytes:
    """Return the ICC profile of the decoded pixels. It is entropy-coded, so this calls libjxl."""
    from imagecodecs import _jpegxl

    library = ctypes.CDLL(_jpegxl.__file__)
    if not hasattr(library, "JxlDecoderCreate"):  # libjxl is statically linked, as on Windows
        raise MediaError("the ICC profile cannot be read on this system: export the image as TIFF")
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    decoder = ctypes.c_void_p(library.JxlDecoderCreate(None))
    try:
        library.JxlDecoderSubscribeEvents(decoder, JXL_DEC_COLOR_ENCODING)
        library.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data)))
        if library.JxlDecoderProcessInput(decoder) != JXL_DEC_COLOR_ENCODING:
            raise MediaError("cut short or damaged: the ICC profile cannot be read")
        target, size = JXL_COLOR_PROFILE_TARGET_DATA, ctypes.c_size_t()
        library.JxlDecoderGetICCProfileSize(decoder, target, ctypes.byref(size))
        profile = ctypes.create_string_buffer(size.value)
        library.JxlDecoderGetColorAsICCProfile(decoder, target, profile, size)
    finally:
        library.JxlDecoderDestroy(decoder)
    return profile.raw


def _read_boxes(data: bytes) -> dict[bytes, bytes]:
    """Return the start of the first box of each type, decompressed. A bare codestream has none."""
    bodies: dict[bytes, bytes] = {}
    if not data.startswith(CONTAINER_SIGNATURE):
        return bodies
    for box in iter_boxes(data):
        box_type = box.box_type
        body = data[box.body_start : min(box.end, box.body_start + MAX_BOX_BYTES)]
        if box_type == b"brob":  # another box, compressed with Brotli
            box_type, body = body[:4], bytes(imagecodecs.brotli_decode(body[4:]))
        bodies.setdefault(box_type, body)
    return bodies


def decode_jxl(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the JPEG XL file `data` to uint8, uint16 or float32, after calling `check_size`."""
    boxes = _read_boxes(data)
    if b"jbrd" in boxes:  # a losslessly recompressed JPEG
        jpeg_data = bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
        return jpeg.decode_jpeg(jpeg_data, check_size)
    header = parse_header(boxes.get(b"jxlc") or boxes.get(b"jxlp", b"")[PART_INDEX_BYTES:] or data)
    check_size(header.width, header.height)
    icc = _read_embedded_profile(data) if header.has_embedded_profile else header.icc
    samples = imagecodecs.jpegxl_decode(data, keeporientation=True)
    exif_box = boxes.get(b"Exif", b"")
    exif_block = exif_box[4 + int.from_bytes(exif_box[:4]) :]  # after an offset field
    return create_image(
        rescale_bit_depth(samples, header.bit_depth),
        icc=icc,
        exif=exif.with_orientation(exif_block, header.orientation) or None,
        xmp=boxes.get(b"xml "),
        orientation=header.orientation,
        notes=[note for box_type, note in NOTES_BY_BOX.items() if box_type in boxes],
    )
