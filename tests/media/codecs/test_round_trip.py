"""Bit depth, transparency and orientation, from an input file to its result."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers.images import compute_max_abs_error, psnr, read_pixels, save_image
from media.image_files import (
    ORIENTATION_TAG,
    SCENE,
    SCENE_16_BIT,
    encode_with_tifffile,
    make_exif,
)
from PIL import Image, ImageOps

from uie_cli.color.pixels import get_max_value
from uie_cli.media.codecs import decode_image, encode_image
from uie_cli.media.image import create_image, invert_orientation

CORNER_MASK = np.hypot(*np.ogrid[-60:60, -80:80]) > 70
INDEPENDENT_DECODERS = {"png": imagecodecs.png_decode, "tif": imagecodecs.tiff_decode}


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("target", INDEPENDENT_DECODERS)
def test_lossless_format_round_trips_samples(target, dtype, channel_count):
    rng = np.random.default_rng(0)
    for size in (1, 1), (1, 31), (31, 1), (2, 3), (3, 4), (4, 2), (31, 3):
        samples = rng.integers(0, np.iinfo(dtype).max, (*size, channel_count), dtype)
        data = bytes(encode_image(create_image(samples), target, 95))
        assert np.array_equal(decode_image(data).to_samples(), samples)
        assert np.array_equal(INDEPENDENT_DECODERS[target](data).ravel(), samples.ravel())


@pytest.mark.slow
def test_enhance_with_strength_0_keeps_pixels(run_enhance):
    Path("16_bit.png").write_bytes(imagecodecs.png_encode(SCENE_16_BIT))
    run_enhance(
        save_image(Path("8_bit.png"), SCENE), "16_bit.png", "--strength", 0, "--format", "tif"
    )
    assert np.array_equal(read_pixels("enhanced/8_bit.tif"), SCENE)
    assert np.array_equal(imagecodecs.imread("enhanced/16_bit.tif"), SCENE_16_BIT)


@pytest.mark.slow
def test_enhance_keeps_16_bit_precision(run_enhance):
    Path("a.tif").write_bytes(encode_with_tifffile(SCENE_16_BIT, compression="lzw"))
    run_enhance("a.tif")
    assert len(np.unique(tifffile.imread("enhanced/a.tif"))) > 10_000


@pytest.mark.slow
def test_enhance_keeps_and_ignores_transparent_pixels(run_enhance):
    alpha = np.where(CORNER_MASK, 0, 200).astype(np.uint8)
    for name, hidden_color in ("red", (255, 0, 0)), ("black", (0, 0, 0)):
        pixels = np.where(CORNER_MASK[..., None], np.uint8(hidden_color), SCENE)
        save_image(Path(f"in/{name}.png"), np.dstack((pixels, alpha)))
    save_image(Path("in/opaque.png"), SCENE)

    run_enhance("in")

    red, black, opaque = (
        read_pixels(f"enhanced/{name}.png") for name in ("red", "black", "opaque")
    )
    assert np.array_equal(red[CORNER_MASK], read_pixels("in/red.png")[CORNER_MASK])
    assert np.array_equal(red[..., 3], alpha)
    assert np.array_equal(red[~CORNER_MASK], black[~CORNER_MASK])
    assert psnr(red[~CORNER_MASK, :3], opaque[~CORNER_MASK]) > 25
    records = run_enhance("in/red.png", "--format", "jpg", status=1)
    assert "transparency" in records["in/red.png"]["cause"]


@pytest.mark.slow
def test_enhance_gives_same_colors_for_premultiplied_alpha(run_enhance):
    alpha = np.full((*CORNER_MASK.shape, 1), 32768, np.uint16)
    premultiplied = np.dstack((SCENE_16_BIT // 2, alpha))
    straight = np.dstack((SCENE_16_BIT, alpha))
    Path("a.tif").write_bytes(encode_with_tifffile(premultiplied, extrasamples=["assocalpha"]))
    Path("b.tif").write_bytes(encode_with_tifffile(straight, extrasamples=["unassalpha"]))
    run_enhance("a.tif", "b.tif")
    a, b = (tifffile.imread(f"enhanced/{name}.tif")[..., :3] for name in "ab")
    assert compute_max_abs_error(2.0 * a, b) < 257


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u1", 0), ("u1", 255), ("u2", 0), ("f4", -9999), ("f4", np.nan)]
)
def test_enhance_keeps_nodata_pixels_and_creates_none(run_enhance, dtype, nodata):
    pixels = SCENE.clip(1, 254).astype(np.float32)
    pixels[50:54, 70:74], pixels[60:64, 70:74] = 1, 254  # auto-levels clamps these patches
    pixels = (pixels * get_max_value(np.zeros(1, dtype)) / 255).astype(dtype)
    pixels[CORNER_MASK] = nodata
    nodata_tag, pixel_scale_tag, white_point_tag = 42113, 33550, 318
    tags = [
        (nodata_tag, "s", 0, str(nodata), True),
        (pixel_scale_tag, "d", 3, (0.5, 0.25, 0), True),
        (white_point_tag, "2I", 2, (1, 3, 2, 7), True),
    ]
    Path("a.tif").write_bytes(encode_with_tifffile(pixels, extratags=tags, byteorder=">"))

    run_enhance("a.tif")

    with tifffile.TiffFile("enhanced/a.tif") as file:
        result = file.asarray()
        assert file.pages.first.tags[pixel_scale_tag].value == (0.5, 0.25, 0)
        assert file.pages.first.tags[white_point_tag].value == (1, 3, 2, 7)
    np.testing.assert_array_equal(result[CORNER_MASK], pixels[CORNER_MASK])
    assert np.isfinite(result[~CORNER_MASK]).all()
    assert (result[~CORNER_MASK] != nodata).all()
    assert result[~CORNER_MASK, 0].mean() > 1.1 * pixels[~CORNER_MASK, 0].mean()


@pytest.mark.slow
@pytest.mark.parametrize("orientation", range(1, 9))
def test_enhance_outputs_display_upright(run_enhance, orientation):
    stored = invert_orientation(SCENE, orientation).copy()
    source = save_image(
        Path("a.jpg"), stored, exif=make_exif(orientation), quality=100, subsampling=0
    )
    assert psnr(ImageOps.exif_transpose(Image.open(source)), SCENE) > 45
    reference = save_image(Path("b.png"), SCENE)

    records = run_enhance(source, reference, "--edges", "--lightfield", "--compare")

    result = Image.open(records["a.jpg"]["outputs"]["result"])
    assert result.size == Image.open(source).size
    assert result.getexif()[ORIENTATION_TAG] == orientation
    for kind, path in records["a.jpg"]["outputs"].items():
        expected = read_pixels(records["b.png"]["outputs"][kind])
        assert psnr(ImageOps.exif_transpose(Image.open(path)), expected) > 33
    converted = Image.open(run_enhance(source, "--format", "png")["a.jpg"]["outputs"]["result"])
    assert converted.getexif()[ORIENTATION_TAG] == 1
    assert psnr(converted, read_pixels("enhanced/b.png")) > 33
