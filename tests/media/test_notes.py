"""Every loss and every sign of damage gets a note, and an ordinary file gets none."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from media.image_files import (
    SCENE,
    SCENE_16_BIT,
    encode_heic,
    encode_two_frames,
    encode_with_pillow,
    encode_with_tifffile,
    insert_png_chunk,
    make_xmp,
    pack_box,
)
from PIL import Image

from uie_cli.media import notes
from uie_cli.media.codecs import decode_image, encode_image
from uie_cli.media.codecs.conversion import list_result_notes
from uie_cli.media.metadata import exif

NOISE = np.random.default_rng(0).integers(0, 256, SCENE.shape, np.uint8)
RGBA = np.dstack((SCENE, SCENE[..., 0]))
JPEG = encode_with_pillow("JPEG")
PNG = encode_with_pillow("PNG")
HEVC_ALPHA_URN = b"urn:mpeg:hevc:2015:auxid:1"
AVIF_ALPHA_URN = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha"


def insert_jpeg_segment(data, marker, body):
    return data[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + data[2:]


def append_mpf_image(type_code, packet=b""):
    """Return a JPEG file with a second image, which has the MPF `type_code` and XMP `packet`."""
    second_image = encode_with_pillow("JPEG", xmp=packet)
    index = b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 0xB002, 7, 32, 26, 0)
    second_offset = len(index) + 32 + len(JPEG) - 2
    index += struct.pack(">IIII", 0x030000, 0, 0, 0)
    index += struct.pack(">IIII", type_code, len(second_image), second_offset, 0)
    return insert_jpeg_segment(JPEG, 0xE2, b"MPF\0" + index) + second_image


def replace_alpha_urn(data, urn):
    """Turn the alpha plane of a HEIC or AVIF file into an auxiliary image of the type `urn`."""
    alpha_urn = HEVC_ALPHA_URN if HEVC_ALPHA_URN in data else AVIF_ALPHA_URN
    assert len(urn) <= len(alpha_urn)
    return data.replace(alpha_urn, urn.ljust(len(alpha_urn), b"\0"))


def encode_avif(pixels=SCENE, **options):
    return encode_with_pillow("AVIF", Image.fromarray(pixels), speed=10, **options)


def encode_webp(pixels=SCENE, **options):
    return encode_with_pillow("WEBP", Image.fromarray(pixels), **options)


def encode_tiff_with_overview():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        file.write(SCENE, tile=(32, 32))
        file.write(SCENE[::2, ::2], tile=(32, 32), subfiletype=1)
    return stream.getvalue()


def make_maker_note_exif(byte_count):
    tags = Image.Exif()
    tags[exif.EXIF_IFD] = {exif.MAKER_NOTE: bytes(byte_count)}
    return tags.tobytes()


# name: (function that returns the file, expected part of its only note)
FILES_WITH_DROPPED_DATA = {
    "mpo": (lambda: encode_two_frames("MPO"), "first image"),
    "mpf_stereo": (lambda: append_mpf_image(0x020002), "first image"),
    "mpf_iso_gain_map": (lambda: append_mpf_image(0x050000), "gain map"),
    "mpf_apple_gain_map": (lambda: append_mpf_image(0, b"2020:aux:hdrgainmap"), "gain map"),
    "mpf_depth": (lambda: append_mpf_image(0, b"<depthData:Accuracy/>"), "depth map"),
    "xmp_gain_map": (
        lambda: encode_with_pillow("JPEG", xmp=make_xmp('hdrgm:Version="1.0"')),
        "gain map",
    ),
    "xmp_depth": (lambda: encode_with_pillow("JPEG", xmp=make_xmp('GDepth:Data="AA"')), "depth"),
    "samsung_video": (lambda: JPEG + b"MotionPhoto_Data" + bytes(9000) + b"SEFT", "video"),
    "jpeg_c2pa": (lambda: insert_jpeg_segment(JPEG, 0xEB, b"JP\0\1jumdc2pa"), "C2PA"),
    "jpeg_cmyk": (lambda: encode_with_pillow("JPEG", Image.new("CMYK", (8, 8))), "CMYK"),
    "png_c2pa": (lambda: insert_png_chunk(PNG, b"caBX", b"c2pa"), "C2PA"),
    "tiff_overview": (encode_tiff_with_overview, "overviews"),
    "tiff_layers": (lambda: encode_with_tifffile(extratags=[(37724, 7, 5, b"layer")]), "layers"),
    "tiff_float64": (lambda: encode_with_tifffile(SCENE / 255), "64-bit"),
    "heic_depth": (
        lambda: replace_alpha_urn(encode_heic(RGBA, "RGBA"), b"urn:mpeg:hevc:2015:auxid:2"),
        "depth map",
    ),
    "heic_gain_map": (
        lambda: replace_alpha_urn(encode_heic(RGBA, "RGBA"), b"urn:2020:aux:hdrgainmap"),
        "gain map",
    ),
    "heic_video": (lambda: encode_heic() + pack_box(b"mpvd", b"video"), "video"),
    "avif_matte": (lambda: replace_alpha_urn(encode_avif(RGBA), b"urn:aux:matte"), "auxiliary"),
    "avif_gain_map": (
        lambda: encode_avif(exif=make_maker_note_exif(8)).replace(b"Exif", b"tmap", 1),
        "gain map",
    ),
    "jxl_gain_map": (
        lambda: (
            imagecodecs.jpegxl_encode(SCENE, effort=1, usecontainer=True)
            + pack_box(b"jhgm", bytes(8))
        ),
        "gain map",
    ),
}
LOSSY_ENCODERS = {"heic": encode_heic, "avif": encode_avif, "webp": encode_webp}
# name: (function that returns the file, output format, expected part of the only note)
LOSSY_CONVERSIONS = {
    "10_bit_heic": (lambda: encode_heic(SCENE_16_BIT, "RGB;16"), "jpg", "--format png or tif"),
    "float_to_png": (lambda: encode_with_tifffile(SCENE / np.float32(255)), "png", "floats"),
    "chroma": (lambda: PNG, "webp", "4:2:0"),
    "maker_note": (
        lambda: encode_with_pillow("PNG", exif=make_maker_note_exif(90_000)),
        "jpg",
        "maker note",
    ),
    "georeference": (
        lambda: encode_with_tifffile(extratags=[(33550, "d", 3, (1, 1, 0))]),
        "png",
        "(georeference): --format tif",
    ),
    "jpeg_segments": (
        lambda: insert_jpeg_segment(encode_with_pillow("JPEG", comment="a"), 0xE6, b"GoPro\0"),
        "tif",
        "(APP6 segment, comment): --format jpg",
    ),
    "iptc": (
        lambda: insert_jpeg_segment(JPEG, 0xED, b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\2\x1c\2"),
        "webp",
        "IPTC",
    ),
    "png_text": (lambda: insert_png_chunk(PNG, b"tEXt", b"Title\0Reef"), "jpg", "(text)"),
}


@pytest.mark.parametrize("name", FILES_WITH_DROPPED_DATA)
def test_decode_image_notes_dropped_data(name):
    encode, expected = FILES_WITH_DROPPED_DATA[name]
    image = decode_image(encode())
    (note,) = image.notes
    assert expected in note
    assert decode_image(encode_image(image, image.format or "png", 95)).notes == []


def test_decode_image_does_not_note_mpf_thumbnail():
    assert decode_image(append_mpf_image(0x010001)).notes == []


@pytest.mark.parametrize("format_name", LOSSY_ENCODERS)
@pytest.mark.parametrize("zeroed_fraction", [0.5, 0.1])
def test_decode_image_notes_zeroed_tail(format_name, zeroed_fraction):
    data = LOSSY_ENCODERS[format_name](NOISE)
    damaged = data[: -int(zeroed_fraction * len(data))].ljust(len(data), b"\0")
    assert decode_image(damaged).notes == [notes.ZEROED_DATA]


@pytest.mark.slow
@pytest.mark.parametrize("format_name", LOSSY_ENCODERS)
def test_decode_image_does_not_note_uniform_pixels_or_padded_exif(format_name):
    pixels = np.zeros((1800, 2400, 3) if format_name == "webp" else (480, 640, 3), np.uint8)
    pixels[:120, :160] = SCENE
    data = LOSSY_ENCODERS[format_name](pixels, quality=95, exif=make_maker_note_exif(4000))
    assert decode_image(data).notes == []


@pytest.mark.parametrize("name", LOSSY_CONVERSIONS)
def test_list_result_notes_names_conversion_loss(name):
    encode, target, expected = LOSSY_CONVERSIONS[name]
    image = decode_image(encode())
    (note,) = list_result_notes(image, target)
    assert expected in note
    assert list_result_notes(image, image.format or "tif") == []


@pytest.mark.parametrize("target", ["jpg", "png", "tif"])
def test_list_result_notes_is_empty_for_plain_files(target):
    for data in JPEG, PNG, encode_with_tifffile(), encode_webp(), encode_avif():
        assert list_result_notes(decode_image(data), target) == []


def test_float_jxl_stays_float_in_tiff():
    pixels = SCENE / np.float32(255)
    image = decode_image(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1))
    assert np.array_equal(decode_image(encode_image(image, "tif", 95)).pixels, pixels)


def test_encode_png_copies_only_safe_unknown_chunks():
    data = insert_png_chunk(insert_png_chunk(PNG, b"prVt", b"independent"), b"prVT", b"stale")
    result = encode_image(decode_image(data), "png", 95)
    assert b"prVtindependent" in result
    assert b"prVT" not in result
