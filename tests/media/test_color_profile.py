"""Color profiles, from an input file to its result."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers.images import compute_max_abs_error, psnr, read_pixels, save_image
from media.image_files import (
    P3_PROFILE,
    SCENE_16_BIT,
    encode_with_pillow,
    encode_with_tifffile,
    insert_png_chunk,
)

from uie_cli.color.icc import create_adobe_rgb_profile, create_srgb_profile, transform_icc_to_srgb
from uie_cli.media.codecs import decode_image, read_image


@pytest.mark.slow
@pytest.mark.parametrize("icc", [create_adobe_rgb_profile(), P3_PROFILE], ids=["adobe", "p3"])
def test_wide_gamut_result_matches_srgb_result_and_keeps_profile(run_enhance, icc):
    wide_gamut = imagecodecs.cms_transform(
        SCENE_16_BIT, create_srgb_profile(), icc, colorspace="rgb", intent=1
    )
    assert compute_max_abs_error(wide_gamut, SCENE_16_BIT) > 2000
    Path("wide.tif").write_bytes(encode_with_tifffile(wide_gamut, iccprofile=icc))
    Path("srgb.tif").write_bytes(encode_with_tifffile(SCENE_16_BIT))

    run_enhance("wide.tif", "srgb.tif")

    result = read_image(Path("enhanced/wide.tif"))
    assert result.icc == icc
    expected = tifffile.imread("enhanced/srgb.tif")
    assert psnr(transform_icc_to_srgb(result.pixels, icc) / 257, expected / 257) > 42


@pytest.mark.slow
def test_unchanged_color_outside_srgb_is_kept(run_enhance):
    saturated = np.full((20, 20, 3), (10, 250, 30), np.uint8)
    run_enhance(save_image(Path("a.png"), saturated, icc_profile=P3_PROFILE), "--format", "tif")
    assert compute_max_abs_error(read_pixels("enhanced/a.tif"), saturated) <= 1


def test_png_cicp_takes_precedence_over_iccp():
    data = encode_with_pillow("PNG", icc_profile=create_adobe_rgb_profile())
    data = insert_png_chunk(data, b"cICP", bytes((12, 13, 0, 1)))
    assert decode_image(data).icc == P3_PROFILE
