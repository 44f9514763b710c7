"""JPEG XL headers, color and metadata."""

from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers.images import psnr, save_image
from hypothesis import example, given, settings
from hypothesis import strategies as st
from media.image_files import (
    P3_PROFILE,
    SCENE,
    encode_with_pillow,
    make_exif,
    make_xmp,
    pack_box,
    seeded,
)

from uie_cli.color.icc import create_adobe_rgb_profile
from uie_cli.errors import MediaError
from uie_cli.media.codecs import decode_image, read_image
from uie_cli.media.codecs.jxl_header import parse_header
from uie_cli.media.srgb import convert_image_to_srgb

EXIF_BLOCK = make_exif().tobytes()[6:]
# Multiples of 8 and common aspect ratios have shorter encodings in the header.
EDGE_LENGTHS = st.integers(1, 600) | st.sampled_from([8, 16, 24, 32, 40, 48, 72, 128, 256])


@pytest.fixture
def encode_with_cjxl(run_external_tool):
    def encode_file(path, *options):
        run_external_tool("cjxl", path, "encoded.jxl", "--effort=1", *options)
        return Path("encoded.jxl").read_bytes()

    return encode_file


@pytest.mark.slow
@seeded
@given(
    width=EDGE_LENGTHS,
    height=EDGE_LENGTHS,
    bit_depth=st.integers(8, 16),
    channel_count=st.integers(1, 4),
)
@example(width=48, height=40, bit_depth=8, channel_count=3)
@example(width=128, height=72, bit_depth=10, channel_count=4)
@example(width=40, height=32, bit_depth=12, channel_count=2)
def test_parse_header_reads_what_libjxl_wrote(width, height, bit_depth, channel_count):
    samples = np.zeros((height, width, channel_count), np.uint8 if bit_depth == 8 else np.uint16)
    codestream = imagecodecs.jpegxl_encode(
        samples, lossless=True, effort=1, bitspersample=bit_depth, planar=False
    )
    codestream = codestream[codestream.index(b"\xff\x0a") :]  # libjxl may add a container
    header = parse_header(codestream)
    assert (header.width, header.height, header.bit_depth) == (width, height, bit_depth)
    assert (header.orientation, header.has_embedded_profile) == (1, False)


@pytest.mark.slow
@settings(seeded, max_examples=300)
@given(st.binary(max_size=64))
def test_parse_header_raises_only_media_error_on_arbitrary_bytes(data):
    with suppress(MediaError):
        assert 1 <= parse_header(b"\xff\x0a" + data).orientation <= 8


def test_decode_jxl_reads_color_encoding_and_metadata_boxes(encode_with_cjxl):
    source, packet = save_image(Path("a.ppm"), SCENE), make_xmp('dc:source="reef"')
    data = encode_with_cjxl(
        source, "--container=1", "-d", 0.1, "-x", "color_space=RGB_D65_DCI_Rel_SRG"
    )
    data += pack_box(b"Exif", bytes(4) + EXIF_BLOCK)
    data += pack_box(b"brob", b"xml " + imagecodecs.brotli_encode(packet))

    image = decode_image(data)

    assert (image.icc, image.xmp, image.exif) == (P3_PROFILE, packet, EXIF_BLOCK)
    assert psnr(image.pixels, SCENE) > 40


@pytest.mark.parametrize("distance", [0, 0.1])
def test_decode_jxl_keeps_colors_of_embedded_profile(encode_with_cjxl, distance):
    source = save_image(Path("a.png"), SCENE, icc_profile=create_adobe_rgb_profile())
    image = decode_image(encode_with_cjxl(source, "-d", distance))
    expected = convert_image_to_srgb(read_image(source))
    assert psnr(convert_image_to_srgb(image).pixels, expected.pixels) > 35


def test_decode_jxl_reads_metadata_of_recompressed_jpeg():
    jpeg = encode_with_pillow("JPEG", icc_profile=P3_PROFILE, exif=make_exif())
    image = decode_image(imagecodecs.jpegxl_encode_jpeg(jpeg))
    assert (image.icc, image.exif) == (P3_PROFILE, EXIF_BLOCK)


def test_decode_jxl_rejects_hdr(encode_with_cjxl):
    source = save_image(Path("a.ppm"), SCENE)
    with pytest.raises(MediaError, match="HDR"):
        decode_image(encode_with_cjxl(source, "-d", 0, "-x", "color_space=RGB_D65_202_Rel_PeQ"))
