"""EXIF and IPTC, from an input file to its result."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.images import make_underwater_image, save_image
from media.image_files import (
    MAKE_TAG,
    OUTPUT_FORMATS,
    encode_with_pillow,
    make_camera_exif,
)
from PIL import Image, JpegImagePlugin

from uie_cli.color.icc import create_adobe_rgb_profile
from uie_cli.media.codecs import decode_image, encode_image
from uie_cli.media.metadata import exif

STRIP_BYTE_COUNTS_TAG = 279
EXIFTOOL_TAGS = {
    "EXIF:Make": "Maker",
    "EXIF:DateTimeOriginal": "2026:03:04 05:06:07",
    "EXIF:LensModel": "Fisheye",
    "EXIF:GPSLatitude": 12.5,
    "XMP:Title": "Reef é",
}
CAPTURE_TIME_TAGS = {
    exif.DATE_TIME_ORIGINAL: "1970:01:01 00:01:00",
    exif.SUBSEC_TIME_ORIGINAL: "25",
}


@pytest.mark.slow
@pytest.mark.parametrize("source_format", OUTPUT_FORMATS)
def test_enhance_keeps_tags_in_every_format(run_enhance, run_external_tool, source_format):
    path = save_image(Path(f"a.{source_format}"))
    iptc_tags = {"IPTC:Keywords": "turtle"} if source_format in ("jpg", "tif") else {}
    assignments = [f"-{tag}={value}" for tag, value in (EXIFTOOL_TAGS | iptc_tags).items()]
    run_external_tool("exiftool", *assignments, path)
    for target in OUTPUT_FORMATS:
        run_enhance(path, "--format", target, "-o", "out")
        (actual,) = json.loads(run_external_tool("exiftool", "-j", "-n", "-G", f"out/a.{target}"))
        expected = EXIFTOOL_TAGS | (iptc_tags if target != "webp" else {})
        assert {tag: actual.get(tag) for tag in expected} == expected, target


@pytest.mark.slow
def test_enhance_removes_exif_thumbnail(run_enhance, run_external_tool):
    path = save_image(Path("a.jpg"))
    thumbnail = save_image(Path("thumbnail.jpg"), make_underwater_image(0, 16, 12))
    run_external_tool("exiftool", "-Make=Maker", f"-ThumbnailImage<={thumbnail}", path)
    assert run_external_tool("exiftool", "-b", "-ThumbnailImage", path)
    run_enhance(path)
    assert not run_external_tool("exiftool", "-b", "-ThumbnailImage", "enhanced/a.jpg")


@pytest.mark.slow
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_enhance_keeps_jpeg_exif_bytes_comment_and_subsampling(run_enhance, subsampling):
    path = save_image(
        Path("a.jpg"), exif=make_camera_exif(), comment="hello", subsampling=subsampling
    )
    run_enhance(path)
    result = Image.open("enhanced/a.jpg")
    assert (result.info["exif"], result.info["comment"]) == (make_camera_exif(), b"hello")
    assert JpegImagePlugin.get_sampling(result) == subsampling
    assert result.info["icc_profile"] == create_adobe_rgb_profile()  # declared by the EXIF block


def test_read_capture_time_includes_fraction():
    assert exif.read_capture_time(make_camera_exif().removeprefix(exif.PREFIX)) == 60.25


def test_from_raw_reads_cr3_and_raf():
    def pack_cr3_box(box_type, tags):
        block = Image.Exif()
        block.update(tags)
        return bytes(4) + box_type + block.tobytes().removeprefix(exif.PREFIX)

    cr3 = b"\0\0\0\x18ftypcrx " + pack_cr3_box(b"CMT1", {MAKE_TAG: "Maker"})
    cr3 += pack_cr3_box(b"CMT2", CAPTURE_TIME_TAGS)
    raf = b"FUJIFILMCCD-RAW " + encode_with_pillow("JPEG", exif=make_camera_exif())
    for block in map(exif.from_raw, (cr3, raf)):
        assert exif.read_capture_time(block) == 60.25
        assert b"Maker" in block


def test_encode_jpeg_keeps_exif_without_oversized_maker_note():
    tags = Image.Exif()
    tags[exif.EXIF_IFD] = CAPTURE_TIME_TAGS | {exif.MAKER_NOTE: bytes(90_000)}
    image = decode_image(encode_with_pillow("PNG", exif=tags))
    assert exif.read_capture_time(decode_image(encode_image(image, "jpg", 95)).exif) == 60.25


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_from_tiff_keeps_maker_note_at_its_offset(byte_order):
    tags = Image.Exif()
    tags.endian = byte_order
    tags[STRIP_BYTE_COUNTS_TAG] = tuple(range(100))  # not copied, so later values would move
    tags[exif.EXIF_IFD] = CAPTURE_TIME_TAGS | {exif.MAKER_NOTE: b"a maker note."}
    source = tags.tobytes().removeprefix(exif.PREFIX)

    block = exif.from_tiff(source)

    assert block.index(b"a maker note.") == source.index(b"a maker note.")
    actual = Image.Exif()
    actual.load(block)
    assert actual.get_ifd(exif.EXIF_IFD) == CAPTURE_TIME_TAGS | {exif.MAKER_NOTE: b"a maker note."}


@pytest.mark.parametrize("target", ["jpg", "png", "tif"])
def test_iptc_is_kept_from_png(target):
    image = replace(decode_image(encode_with_pillow("PNG")), iptc=b"\x1c\x02\x19\x00\x03eel")
    from_png = decode_image(encode_image(image, "png", 95))
    assert decode_image(encode_image(from_png, target, 95)).iptc == image.iptc
