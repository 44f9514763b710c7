"""Build image files in memory, with libraries other than the code under test."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import tifffile
from helpers.images import make_underwater_image
from hypothesis import settings
from PIL import Image

from uie_cli.color.icc import create_primaries_profile
from uie_cli.color.pixels import get_max_value
from uie_cli.media.metadata import exif

SCENE = make_underwater_image(1)  # (120, 160, 3)
_LOW_BYTES = np.random.default_rng(0).integers(0, 256, SCENE.shape, np.uint16)
SCENE_16_BIT = SCENE.astype(np.uint16) * 256 + _LOW_BYTES
P3_PROFILE = create_primaries_profile(12)
OUTPUT_FORMATS = ("jpg", "png", "tif", "webp")
MAKE_TAG, ORIENTATION_TAG = 271, 274

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)


def encode_with_pillow(format_name, image=None, **options):
    stream = io.BytesIO()
    (image or Image.fromarray(SCENE)).save(stream, format_name, **options)
    return stream.getvalue()


def encode_two_frames(format_name, **options):
    second_frame = Image.fromarray(SCENE).rotate(90)
    return encode_with_pillow(format_name, save_all=True, append_images=[second_frame], **options)


def encode_heic(pixels=SCENE, mode="RGB", **options):
    stream = io.BytesIO()
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(stream, **options)
    return stream.getvalue()


def encode_with_tifffile(pixels=SCENE, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **{"photometric": "rgb"} | options)
    return stream.getvalue()


def replace_tiff_tags(data, values_by_code):
    stream = io.BytesIO(data)
    with tifffile.TiffFile(stream, mode="r+") as file:
        for code, value in values_by_code.items():
            file.pages.first.tags[code].overwrite(value)
    return stream.getvalue()


def make_exif(orientation=1):
    tags = Image.Exif()
    tags.update({MAKE_TAG: "Maker", ORIENTATION_TAG: orientation})
    return tags


def make_camera_exif():
    """Return a prefixed EXIF block with a capture time of 60.25 s, Adobe RGB and a maker note."""
    tags = make_exif(orientation=6)
    tags[exif.EXIF_IFD] = {
        exif.DATE_TIME_ORIGINAL: "1970:01:01 00:01:00",
        exif.SUBSEC_TIME_ORIGINAL: "25",
        exif.COLOR_SPACE: 65535,
        exif.INTEROP_IFD: {exif.INTEROP_INDEX: "R03"},
        exif.MAKER_NOTE: b"a maker note",
    }
    return tags.tobytes()


def make_xmp(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" {attributes}>'
        f"{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def pack_box(box_type, body):
    return struct.pack(">I4s", len(body) + 8, box_type) + body


def pack_png_chunk(chunk_type, body):
    return len(body).to_bytes(4) + chunk_type + body + zlib.crc32(chunk_type + body).to_bytes(4)


def insert_png_chunk(data, chunk_type, body):
    """Insert a chunk after IHDR."""
    return data[:33] + pack_png_chunk(chunk_type, body) + data[33:]


def scale_to_255(pixels):
    return pixels * (255 / get_max_value(pixels))
