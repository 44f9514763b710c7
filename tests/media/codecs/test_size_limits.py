"""Size limits are checked from the header, before the file is read."""

import os
import struct
import tracemalloc
from pathlib import Path

import imagecodecs
import pytest
from media.image_files import (
    SCENE,
    encode_heic,
    encode_with_pillow,
    encode_with_tifffile,
    pack_box,
    replace_tiff_tags,
)

from uie_cli.errors import MediaError
from uie_cli.media.codecs import check_file_header, decode_image, read_image
from uie_cli.media.codecs.jxl import CONTAINER_SIGNATURE

FILE_SIZE = 64_000_000
WIDTH, HEIGHT = 30000, 20000


ENCODERS = {
    "a.jpg": lambda: encode_with_pillow("JPEG", icc_profile=bytes(200_000)),
    "a.png": lambda: encode_with_pillow("PNG"),
    "a.webp": lambda: encode_with_pillow("WEBP", xmp=b"<a/>"),
    "a.bmp": lambda: encode_with_pillow("BMP"),
    "a.ppm": lambda: encode_with_pillow("PPM"),
    "a.avif": lambda: encode_with_pillow("AVIF", speed=10),
    "a.heic": encode_heic,
    "a.tif": encode_with_tifffile,
    "a.dng": encode_with_tifffile,
    "a.jxl": lambda: imagecodecs.jpegxl_encode(SCENE, effort=1),
    "container.jxl": lambda: imagecodecs.jpegxl_encode(SCENE, effort=1, usecontainer=True),
}
SIZE_SERIALIZERS = {
    ".jpg": lambda width, height: struct.pack(">HH", height, width),
    ".png": struct.Struct(">II").pack,
    ".webp": lambda width, height: (width - 1 | height - 1 << 24).to_bytes(6, "little"),
    ".bmp": struct.Struct("<ii").pack,
    ".ppm": lambda width, height: f"{width} {height}".encode(),
    ".avif": struct.Struct(">II").pack,
    ".heic": struct.Struct(">II").pack,
}


def make_oversized_file(name):
    """Return a file whose header declares WIDTH x HEIGHT pixels."""
    suffix = Path(name).suffix
    if suffix == ".jxl":
        # Each edge length is the selector 2, then 18 bits. Zeros mean no small size or fixed ratio.
        size_bits = 2 << 1 | (HEIGHT - 1) << 3 | 2 << 24 | (WIDTH - 1) << 26
        codestream = b"\xff\x0a" + size_bits.to_bytes(6, "little")
        container = CONTAINER_SIGNATURE + pack_box(b"jxlp", bytes(4) + codestream)
        return container if name.startswith("container") else codestream
    data = ENCODERS[name]()
    if suffix in (".tif", ".dng"):
        return replace_tiff_tags(data, {256: WIDTH, 257: HEIGHT})
    serialize_size = SIZE_SERIALIZERS[suffix]
    return data.replace(serialize_size(160, 120), serialize_size(WIDTH, HEIGHT), 1)


def assert_rejected_without_reading(reader, name, data, expected_message):
    path = Path(name)
    path.write_bytes(data)
    os.truncate(path, FILE_SIZE)
    tracemalloc.start()
    try:
        with pytest.raises(MediaError, match=expected_message):
            reader(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < FILE_SIZE / 10


@pytest.mark.parametrize("name", ENCODERS)
def test_check_file_header_accepts_valid_file(name):
    Path(name).write_bytes(ENCODERS[name]())
    check_file_header(Path(name))


@pytest.mark.parametrize("name", ENCODERS)
def test_check_file_header_names_pixel_limit(name):
    message = f"{WIDTH}x{HEIGHT} pixels is over the limit of 500 megapixels"
    assert_rejected_without_reading(check_file_header, name, make_oversized_file(name), message)


def test_check_file_header_names_tiff_byte_limit():
    data = replace_tiff_tags(encode_with_tifffile(SCENE.astype("f4")), {256: 20480, 257: 20480})
    assert_rejected_without_reading(check_file_header, "a.tif", data, "5.0 GB .* limit of 4 GB")


def test_check_file_header_rejects_unsupported_format():
    assert_rejected_without_reading(check_file_header, "a.braw", b"", "BRAW is not supported")


def test_check_file_header_leaves_damaged_header_to_decoder():
    Path("a.png").write_bytes(encode_with_pillow("PNG")[:20])
    check_file_header(Path("a.png"))


def test_read_image_checks_header_before_reading():
    assert_rejected_without_reading(read_image, "a.tif", make_oversized_file("a.tif"), "500 mega")


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "a.dng"] + ["simple.webp"])
def test_decode_image_reserves_pixel_count_once(name):
    data = encode_with_pillow("WEBP") if name == "simple.webp" else ENCODERS[name]()
    pixel_counts = []
    decode_image(data, reserve_pixels=pixel_counts.append)
    assert pixel_counts == [160 * 120]
