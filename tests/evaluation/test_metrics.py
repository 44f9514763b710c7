"""Each metric against scikit-image, published programs, or a closed-form value."""

import math

import numpy as np
import pytest
from helpers.images import load_clean_image, make_underwater_image
from scipy import ndimage
from skimage import color, metrics

from uie_cli.evaluation import full_reference, no_reference


@pytest.fixture
def reference():
    """Taller than `full_reference.BAND_ROW_COUNT`, so that it is scored in two bands."""
    return load_clean_image("chelsea", 90, 300).astype(np.float32)


def test_mse_psnr_and_ssim_match_scikit_image(reference):
    result = make_underwater_image(0, 90, 300).astype(np.float32)
    pair = result.astype(float), reference.astype(float)
    expected_psnr = metrics.peak_signal_noise_ratio(*pair, data_range=255)
    expected_ssim = metrics.structural_similarity(
        *pair, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert full_reference.mse(result, reference) == pytest.approx(metrics.mean_squared_error(*pair))
    assert full_reference.psnr(result, reference) == pytest.approx(expected_psnr)
    assert full_reference.ssim(result, reference) == pytest.approx(expected_ssim, abs=1e-5)


def test_pcqi_matches_closed_form_for_brightness_offset():
    noise = np.random.default_rng(0).normal(0, 25, (200, 200, 1))
    gray = 120 + noise.repeat(3, 2).astype(np.float32)
    assert full_reference.pcqi(gray, gray) == pytest.approx(1, abs=1e-4)
    assert full_reference.pcqi(gray + 32, gray) == pytest.approx(math.exp(-32 / 256), abs=1e-4)


def test_pcqi_matches_closed_form_for_doubled_contrast():
    stripes = np.zeros((40, 40, 3), np.float32) + np.array([-40, 40] * 20, np.float32)[:, None]
    variance, covariance = 40 * 40, 40 * 80
    expected = 4 / math.pi * math.atan((covariance + 3) / (variance + 3))
    actual = full_reference.pcqi(120 + 2 * stripes, 120 + stripes)
    assert actual == pytest.approx(expected, abs=1e-3)


def test_uicm_trims_means_but_not_variances():
    image = np.full((10, 10, 3), (50, 80, 25), np.float32)  # opponent channels -30 and 40
    assert no_reference.uicm(image) == pytest.approx(-0.0268 * 50)
    image[0, :, 2] += 100  # a tenth of the pixels
    assert no_reference.uicm(image) == pytest.approx(-0.0268 * 50 + 0.1586 * math.sqrt(1000))


def test_uiconm_panetta_matches_closed_form():
    image = np.full((16, 16, 3), 50, np.float32)
    image[0, 0] = 150  # only one of the four blocks has contrast
    plip_difference = 1026 * (150 - 50) / (1026 - 50)
    plip_sum = 150 + 50 - 150 * 50 / 1026
    contrast = plip_difference / plip_sum
    expected = -contrast * math.log(contrast) / 4
    assert no_reference.compute_uiconm_panetta(image) == pytest.approx(expected, rel=1e-5)


def test_uiqm_panetta_matches_loop_over_blocks(reference):
    sharpness = 0
    channels = reference.astype(float).transpose(2, 0, 1)
    for weight, channel in zip((0.299, 0.587, 0.114), channels, strict=True):
        gradients = [ndimage.sobel(channel, axis, mode="nearest") for axis in (0, 1)]
        edges = channel * np.hypot(*gradients)
        blocks = [edges[y : y + 8, x : x + 8] for y in range(0, 296, 8) for x in range(0, 88, 8)]
        log_ratios = [math.log(block.max() / block.min()) for block in blocks if block.min()]
        sharpness += weight * 2 * sum(log_ratios) / len(blocks)
    expected = (
        0.0282 * no_reference.uicm(reference)
        + 0.2953 * sharpness
        + 3.5753 * no_reference.compute_uiconm_panetta(reference)
    )
    assert no_reference.uiqm(reference)["uiqm_panetta"] == pytest.approx(expected, rel=1e-5)


def test_uciqe_yang_matches_closed_form_for_white_and_blue():
    image = np.full((20, 20, 3), 255, np.float32)
    image[10:] = (0, 0, 255)
    lightness, a, b = color.rgb2lab(np.array([0, 0, 1.0])) / 100
    chroma = math.hypot(a, b)
    expected = (
        0.468 * chroma / 2
        + 0.2745 * (1 - lightness)
        + 0.2576 * chroma / math.hypot(chroma, lightness) / 2
    )
    assert no_reference.compute_uciqe_yang(image) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("image_name", "expected_uiqm", "expected_uciqe"),
    [("coffee", 2.7236, 0.6637), ("astronaut", 2.7303, 0.6858), ("rocket", 2.086, 0.5512)],
)
def test_uiqm_and_uciqe_match_published_programs(image_name, expected_uiqm, expected_uciqe):
    """The expected values are from FUnIE-GAN's uqim_utils.py and JOU-UIP's UCIQE.py."""
    image = load_clean_image(image_name, 256, 256).astype(np.float32)
    assert no_reference.uiqm(image)["uiqm"] == pytest.approx(expected_uiqm, rel=2e-3)
    assert no_reference.uciqe(image) == pytest.approx(expected_uciqe, rel=2e-3)
