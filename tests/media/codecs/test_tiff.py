"""TIFF layouts and tags."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from media.image_files import (
    MAKE_TAG,
    ORIENTATION_TAG,
    P3_PROFILE,
    SCENE,
    SCENE_16_BIT,
    encode_with_tifffile,
    make_xmp,
    replace_tiff_tags,
)

from uie_cli.errors import MediaError
from uie_cli.media.codecs import decode_image, encode_image, read_image

COMPRESSION_TAG, PHOTOMETRIC_TAG, SAMPLES_PER_PIXEL_TAG, GDAL_METADATA_TAG = 259, 262, 277, 42112
XMP_TAG, PIXEL_SCALE_TAG = 700, 33550


def test_big_endian_bigtiff_converts_with_its_tags():
    data = encode_with_tifffile(
        SCENE_16_BIT, bigtiff=True, byteorder=">", extratags=[(MAKE_TAG, "s", 0, "Maker", True)]
    )
    result = decode_image(encode_image(decode_image(data), "png", 95))
    assert np.array_equal(result.pixels, SCENE_16_BIT)
    assert b"Maker" in result.exif


@pytest.mark.parametrize(
    ("tag", "value", "expected_message"),
    [
        (PHOTOMETRIC_TAG, 6, "YCBCR"),
        (COMPRESSION_TAG, 6, "old-style JPEG"),
        (COMPRESSION_TAG, 32909, "PIXARLOG"),
        (SAMPLES_PER_PIXEL_TAG, 1, "needs 3 samples per pixel"),
    ],
)
def test_decode_tiff_names_unsupported_layout(tag, value, expected_message):
    with pytest.raises(MediaError, match=expected_message):
        decode_image(replace_tiff_tags(encode_with_tifffile(), {tag: value}))


def test_encode_tiff_removes_gdal_statistics():
    statistics = '\n  <Item name="STATISTICS_MEAN" sample="0">31</Item>'
    template = '<GDALMetadata>{}\n  <Item name="SITE">Reef</Item>\n</GDALMetadata>'
    data = encode_with_tifffile(
        extratags=[(GDAL_METADATA_TAG, "s", 0, template.format(statistics), True)]
    )
    Path("result.tif").write_bytes(encode_image(decode_image(data), "tif", 95))
    with tifffile.TiffFile("result.tif") as file:
        assert file.pages.first.tags[GDAL_METADATA_TAG].value == template.format("")
        assert np.array_equal(file.asarray(), SCENE)


@pytest.mark.parametrize("subifd_count", [0, 1], ids=["second_page", "subifd"])
def test_decode_tiff_selects_full_image_after_thumbnail(subifd_count):
    packet = make_xmp('dc:source="reef"')
    thumbnail_tags = [
        (MAKE_TAG, "s", 0, "Maker", True),
        (XMP_TAG, "B", len(packet), packet, True),
        (PIXEL_SCALE_TAG, "d", 3, (4, 4, 0), True),
    ]
    with tifffile.TiffWriter("a.tif") as file:
        file.write(
            SCENE[::4, ::4],
            subfiletype=1,
            subifds=subifd_count,
            extratags=thumbnail_tags,
            iccprofile=P3_PROFILE,
        )
        file.write(SCENE, extratags=[(ORIENTATION_TAG, "H", 1, 6, True)])

    Path("result.tif").write_bytes(encode_image(read_image(Path("a.tif")), "tif", 95))

    result = read_image(Path("result.tif"))
    assert np.array_equal(result.pixels, SCENE)
    assert (result.xmp, result.icc, result.orientation) == (packet, P3_PROFILE, 6)
    assert b"Maker" in result.exif
    with tifffile.TiffFile("result.tif") as file:
        assert PIXEL_SCALE_TAG not in file.pages.first.tags  # it applies to the thumbnail only


def test_decode_tiff_rejects_two_full_images_after_thumbnail():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(SCENE[::4, ::4], subfiletype=1, subifds=2)
        file.write(SCENE)
        file.write(SCENE)
    with pytest.raises(MediaError, match="multi-page"):
        read_image(Path("a.tif"))
