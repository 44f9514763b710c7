"""Mutated files and metadata must be processed, or rejected on purpose."""

import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.images import make_underwater_image
from media.image_files import OUTPUT_FORMATS, encode_with_pillow, make_camera_exif
from PIL import Image

import uie_cli
from uie_cli.errors import MediaError
from uie_cli.media.codecs import decode_image, encode_image
from uie_cli.media.metadata import exif

ROUND_COUNT = 400
PACKAGE_DIRECTORY = Path(uie_cli.__file__).parent


def make_tagged_image():
    data = encode_with_pillow(
        "JPEG",
        Image.fromarray(make_underwater_image(0, 16, 12)),
        exif=make_camera_exif(),
        xmp=b'<x tiff:Orientation="6"/>',
        dpi=(300, 300),
    )
    return replace(decode_image(data), iptc=b"\x1c\x02\x19\x00\x03eel")


def replace_random_bytes(data, seed):
    rng, mutated = np.random.default_rng(seed), bytearray(data)
    for offset in rng.integers(0, len(data), rng.integers(1, 4)):
        mutated[offset] = rng.choice([0, 1, 255, rng.integers(256)])
    return bytes(mutated)


def check_rejection_is_deliberate(error):
    """Fail if `error` wraps an exception from this package, as opposed to a codec library.

    `decode_image` and `encode_image` convert such exceptions to `MediaError`, which hides bugs.
    """
    if cause := error.__cause__:
        origin = Path(traceback.extract_tb(cause.__traceback__)[-1].filename)
        if origin.is_relative_to(PACKAGE_DIRECTORY):
            raise cause


@pytest.mark.slow
@pytest.mark.parametrize("source_format", OUTPUT_FORMATS)
def test_mutated_file_is_converted_or_deliberately_rejected(source_format):
    original = bytes(encode_image(make_tagged_image(), source_format, 95))
    converted_count = 0
    for seed in range(ROUND_COUNT):
        try:
            image = decode_image(replace_random_bytes(original, seed))
            exif.read_capture_time(image.exif)
            for target in OUTPUT_FORMATS:
                encode_image(image, target, 95)
            converted_count += 1
        except MediaError as error:
            check_rejection_is_deliberate(error)
    if source_format != "png":  # PNG's checksums detect nearly every mutation
        assert converted_count > ROUND_COUNT / 4


@pytest.mark.slow
@pytest.mark.parametrize("target", OUTPUT_FORMATS)
def test_mutated_exif_never_prevents_conversion(target):
    original = make_tagged_image()
    for seed in range(ROUND_COUNT):
        image = replace(original, exif=replace_random_bytes(original.exif, seed))
        data = bytes(encode_image(image, target, 95))
        assert decode_image(data).pixels.size == original.pixels.size
