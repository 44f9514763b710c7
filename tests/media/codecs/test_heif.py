"""HEIC decoding."""

import numpy as np
import pillow_heif
import pytest
from helpers.images import psnr
from media.image_files import MAKE_TAG, ORIENTATION_TAG, SCENE, encode_heic, make_exif
from PIL import Image

from uie_cli.media.codecs import decode_image
from uie_cli.media.image import invert_orientation


@pytest.mark.slow
def test_enhance_writes_heic_as_upright_jpeg(run_enhance):
    stored = Image.fromarray(invert_orientation(SCENE, 6).copy())
    pillow_heif.from_pillow(stored).save("a.heic", quality=95, exif=make_exif(6).tobytes())

    run_enhance("a.heic", "--strength", 0)

    result = Image.open("enhanced/a.jpg")
    assert result.getexif()[MAKE_TAG] == "Maker"
    assert result.getexif()[ORIENTATION_TAG] == 1
    assert psnr(result, SCENE) > 33


def test_decode_heif_converts_premultiplied_alpha_to_straight():
    premultiplied = np.dstack((SCENE // 2, np.full(SCENE.shape[:2], 128, np.uint8)))
    image = decode_image(encode_heic(premultiplied, "RGBa", quality=95, chroma=444))
    assert psnr(image.pixels, SCENE) > 33
    assert image.notes == []
