"""Decoding of each format's variants, and rejection of invalid files."""

import struct
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers.images import compute_max_abs_error, psnr, read_pixels, save_image
from media.image_files import (
    SCENE,
    SCENE_16_BIT,
    encode_two_frames,
    encode_with_pillow,
    encode_with_tifffile,
    pack_png_chunk,
    replace_tiff_tags,
    scale_to_255,
)
from PIL import Image

from uie_cli.errors import MediaError
from uie_cli.media.codecs import decode_image, read_image

IMAGE = Image.fromarray(SCENE)
JPEG = encode_with_pillow("JPEG", quality=95)
PNG = encode_with_pillow("PNG")
TIFF = encode_with_tifffile()
WEBP = encode_with_pillow("WEBP", quality=95)
JPEG_SIZE_OFFSET = JPEG.index(b"\xff\xc0") + 5
OVERSIZED = struct.pack(">II", 60000, 60000)

VALID_FILES = {
    "progressive.jpg": encode_with_pillow("JPEG", progressive=True, quality=95),
    "cmyk.jpg": encode_with_pillow("JPEG", IMAGE.convert("CMYK"), quality=95),
    "mpo.jpg": encode_two_frames("MPO", quality=95),
    "trailer.jpg": JPEG + b"\xff\xd8 a trailer",
    "stray_bytes.jpg": JPEG[:20] + b"junk" + JPEG[20:-2] + bytes(100) + JPEG[-2:],
    "palette.png": encode_with_pillow("PNG", IMAGE.quantize()),
    "lossy.webp": WEBP,
    "lzw.tif": encode_with_tifffile(SCENE_16_BIT, compression="lzw"),
    "planar.tif": encode_with_tifffile(
        SCENE_16_BIT.transpose(2, 0, 1), planarconfig="separate", tile=(32, 32), byteorder=">"
    ),
    "float.tif": encode_with_tifffile(SCENE / np.float32(255)),
    "bigtiff.tif": encode_with_tifffile(bigtiff=True),
    "jpeg.tif": encode_with_tifffile(compression="jpeg"),
    "palette.tif": encode_with_pillow("TIFF", IMAGE.quantize()),
    "cmyk.tif": encode_with_pillow("TIFF", IMAGE.convert("CMYK")),
}
# name: (contents, expected part of the error message)
INVALID_FILES = {
    "empty.jpg": (b"", "empty"),
    "text.jpg": (b"hello", "not a JPEG"),
    "truncated.jpg": (JPEG[:3000], "cut short"),
    "gap.jpg": (JPEG[:2000] + JPEG[3500:], "damaged"),
    "truncated.png": (PNG[:3000], "cut short"),
    "overwritten.png": (PNG[:3000] + b"oops" + PNG[3004:], "damaged"),
    "truncated.tif": (TIFF[:9000], "cut short"),
    "truncated.webp": (WEBP[:900], "cut short"),
    "oversized.jpg": (
        JPEG[:JPEG_SIZE_OFFSET] + struct.pack(">HH", 60000, 60000) + JPEG[JPEG_SIZE_OFFSET + 4 :],
        "over the limit",
    ),
    "oversized.png": (
        PNG[:8] + pack_png_chunk(b"IHDR", OVERSIZED + PNG[24:29]) + PNG[33:],
        "over the limit",
    ),
    "oversized.tif": (replace_tiff_tags(TIFF, {256: 60000, 257: 60000}), "over the limit"),
    "pages.tif": (encode_two_frames("TIFF"), "multi-page"),
    "animated.png": (encode_two_frames("PNG"), "animated"),
    "animated.webp": (encode_two_frames("WEBP"), "animated"),
    "unscaled.tif": (encode_with_tifffile(SCENE.astype(np.float32)), "range 0 to 1"),
    "gopro.gpr": (TIFF, "GPR is not supported"),
    "truncated.nef": (TIFF[:300], "RAW"),
}

SMALL_8_BIT = np.ascontiguousarray(SCENE[:48, :64])
SMALL_16_BIT = np.ascontiguousarray(SCENE_16_BIT[:48, :64])


def encode_ppm(samples, max_value, *, is_ascii=False):
    header = f"P{3 if is_ascii else 6}\n# a comment\n64 48\n{max_value}\n".encode()
    if is_ascii:
        return header + " ".join(map(str, samples.ravel())).encode() + b"\n"
    return header + samples.astype("u1" if max_value < 256 else ">u2").tobytes()


def encode_avif(samples, **options):
    return imagecodecs.avif_encode(samples, 100, speed=10, **options)


def encode_jxl(samples, **options):
    return imagecodecs.jpegxl_encode(samples, lossless=True, effort=1, **options)


# name: (function that returns the contents, expected pixels, tolerance in their code values)
READ_ONLY_FILES = {
    "8.bmp": (lambda: encode_with_pillow("BMP", Image.fromarray(SMALL_8_BIT)), SMALL_8_BIT, 0),
    "8.ppm": (lambda: encode_with_pillow("PPM", Image.fromarray(SMALL_8_BIT)), SMALL_8_BIT, 0),
    "7_ascii.ppm": (lambda: encode_ppm(SMALL_8_BIT // 2, 127, is_ascii=True), SMALL_8_BIT, 2),
    "7.ppm": (lambda: encode_ppm(SMALL_8_BIT // 2, 127), SMALL_8_BIT, 2),
    "16.ppm": (lambda: encode_ppm(SMALL_16_BIT, 65535), SMALL_16_BIT, 0),
    "12.ppm": (lambda: encode_ppm(SMALL_16_BIT >> 4, 4095), SMALL_16_BIT, 16),
    "8.avif": (lambda: encode_avif(SMALL_8_BIT), SMALL_8_BIT, 2),
    "10.avif": (lambda: encode_avif(SMALL_16_BIT >> 6, bitspersample=10), SMALL_16_BIT, 200),
    "12.avif": (lambda: encode_avif(SMALL_16_BIT >> 4, bitspersample=12), SMALL_16_BIT, 50),
    "8.jxl": (lambda: encode_jxl(SMALL_8_BIT), SMALL_8_BIT, 0),
    "16.jxl": (lambda: encode_jxl(SMALL_16_BIT, usecontainer=True), SMALL_16_BIT, 0),
    "12.jxl": (lambda: encode_jxl(SMALL_16_BIT >> 4, bitspersample=12), SMALL_16_BIT, 16),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_decode_image_reads_format_variant(name):
    assert psnr(scale_to_255(decode_image(VALID_FILES[name]).pixels), SCENE) > 33


@pytest.mark.parametrize("name", INVALID_FILES)
def test_decode_image_rejects_invalid_file(name):
    data, expected_message = INVALID_FILES[name]
    with pytest.raises(MediaError, match=expected_message):
        decode_image(data, Path(name).suffix)


@pytest.mark.slow
def test_enhance_processes_valid_files_beside_invalid_ones(run_enhance):
    Path("card").mkdir()
    for name, data in VALID_FILES.items():
        Path("card", name).write_bytes(data)
    for name, (data, _) in INVALID_FILES.items():
        Path("card", name).write_bytes(data)

    records = run_enhance("card", save_image(Path("reference.png"), SCENE), status=1)

    expected = read_pixels(records.pop("reference.png")["outputs"]["result"])
    for name, (_, expected_message) in INVALID_FILES.items():
        assert expected_message in records.pop(f"card/{name}")["cause"]
    assert len(records) == len(VALID_FILES)
    written_names = {path.name for path in Path("enhanced").glob("*.*")}
    assert written_names == {*VALID_FILES, "reference.png", ".uie"}
    for record in records.values():
        result = read_image(Path(record["outputs"]["result"]))
        assert psnr(scale_to_255(result.pixels), expected) > 25, record


@pytest.mark.slow
def test_enhance_writes_read_only_formats_as_png_of_same_depth(run_enhance):
    Path("in").mkdir()
    for name, (encode, _, _) in READ_ONLY_FILES.items():
        Path("in", name.replace(".", "_") + Path(name).suffix).write_bytes(encode())

    run_enhance("in", "--strength", 0)

    for name, (_, expected, tolerance) in READ_ONLY_FILES.items():
        result = read_image(Path("enhanced", name.replace(".", "_") + ".png")).pixels
        assert result.dtype == expected.dtype, name
        assert compute_max_abs_error(result, expected) <= tolerance, name


@pytest.mark.parametrize("name", READ_ONLY_FILES)
def test_decode_image_rejects_truncated_read_only_format(name):
    data = READ_ONLY_FILES[name][0]()
    with pytest.raises(MediaError, match="cut short"):
        decode_image(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("module", "data", "suffix", "extra"),
    [("rawpy", b"II*\0", ".nef", "raw"), ("pillow_heif", b"\0\0\0\x18ftypheic", ".heic", "heif")],
)
def test_decode_image_names_missing_extra(monkeypatch, module, data, suffix, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MediaError, match=rf'pip install ".\[{extra}\]"'):
        decode_image(data, suffix)
