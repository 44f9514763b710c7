"""AVIF headers: size, bit depth, color and metadata."""

import imagecodecs
import numpy as np
import pytest
from helpers.images import compute_max_abs_error, psnr
from hypothesis import given
from hypothesis import strategies as st
from media.image_files import P3_PROFILE, SCENE, encode_with_pillow, make_exif, make_xmp, seeded

from uie_cli.color.icc import create_primaries_profile
from uie_cli.errors import MediaError
from uie_cli.media.codecs import decode_image, encode_image


def test_avif_converts_upright_with_profile_and_metadata():
    packet = make_xmp('dc:source="reef"')
    metadata = {"icc_profile": P3_PROFILE, "exif": make_exif(6), "xmp": packet}
    data = encode_with_pillow("AVIF", quality=100, subsampling="4:4:4", speed=10, **metadata)

    result = decode_image(encode_image(decode_image(data), "png", 95))

    assert (result.icc, result.xmp, result.orientation) == (P3_PROFILE, packet, 1)
    assert b"Maker" in result.exif
    assert psnr(result.pixels, np.rot90(SCENE, -1)) > 40


@pytest.mark.slow
@seeded
@given(
    width=st.integers(1, 40),
    height=st.integers(1, 40),
    bit_depth=st.sampled_from([8, 10, 12]),
    channel_count=st.sampled_from([3, 4]),
    primaries=st.sampled_from([1, 9, 12]),
)
def test_decode_avif_reads_header_fields(width, height, bit_depth, channel_count, primaries):
    max_value, dtype = 2**bit_depth - 1, np.uint8 if bit_depth == 8 else np.uint16
    samples = np.random.default_rng(0).integers(0, max_value, (height, width, channel_count), dtype)
    data = imagecodecs.avif_encode(
        samples, 100, speed=10, bitspersample=bit_depth, primaries=primaries, transfer=13
    )
    pixel_counts = []

    image = decode_image(data, reserve_pixels=pixel_counts.append)

    assert pixel_counts == [width * height]
    assert image.icc == create_primaries_profile(primaries)
    decoded = image.to_samples() / np.iinfo(dtype).max * max_value
    assert compute_max_abs_error(decoded, samples) < 0.5


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_decode_avif_rejects_hdr(transfer, name):
    samples = np.zeros((8, 8, 3), np.uint16)
    data = imagecodecs.avif_encode(samples, 100, bitspersample=10, primaries=9, transfer=transfer)
    with pytest.raises(MediaError, match=name):
        decode_image(data)
