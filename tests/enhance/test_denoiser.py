"""The denoiser, with the bundled weights."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.images import (
    compute_max_abs_error,
    compute_mean_color,
    load_clean_image,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
    to_uint8,
)
from helpers.videos import make_video, read_rgb_frames

import uie_cli
from uie_cli import Look
from uie_cli.color.icc import create_primaries_profile
from uie_cli.enhance.correction import Correction
from uie_cli.media.codecs import encode_image, read_image
from uie_cli.media.image import DecodedImage

pytestmark = pytest.mark.slow

CLEAN = load_clean_image("astronaut", 320, 320)
NOISY = to_uint8(CLEAN + np.random.default_rng(0).normal(0, 9, CLEAN.shape))


@pytest.fixture(scope="module", params=["wenet", "lfnet"])
def denoising_enhancer(request):
    return uie_cli.load(request.param, device="cpu", look=Look(detail=True))


def run_denoiser(denoising_enhancer, pixels):
    """Run the denoiser alone, after an identity correction."""
    image = DecodedImage(pixels.copy())
    denoising_enhancer.apply_correction(
        image, Correction.from_array(np.eye(3, 4)), denoising_enhancer.look
    )
    return image.pixels


def test_denoiser_removes_noise_and_blocks_and_preserves_color(denoising_enhancer):
    degraded = to_uint8(cv2.GaussianBlur(CLEAN, (0, 0), 0.6) + (NOISY - CLEAN.astype(float)))
    degraded = cv2.imdecode(cv2.imencode(".jpg", degraded, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], 1)
    result = run_denoiser(denoising_enhancer, degraded)
    assert psnr(result, CLEAN) > psnr(degraded, CLEAN) + 1.5
    assert (
        compute_max_abs_error(*(cv2.blur(x.astype(float), (65, 65)) for x in (result, degraded)))
        < 1
    )


def test_denoiser_preserves_a_clean_photo_and_its_specks(denoising_enhancer):
    photo = load_clean_image("coffee", 300, 200).copy()
    background = photo[20:23, 30:33].astype(float)
    photo[20:23, 30:33] = background + 50
    result = run_denoiser(denoising_enhancer, photo)
    assert psnr(result, photo) >= 36
    assert compute_max_abs_error(compute_mean_color(result), compute_mean_color(photo)) < 1
    assert (result[20:23, 30:33] - background).mean() > 40


def test_denoiser_handles_16_bit_wide_gamut_images_and_video(run_enhance):
    wide_image = DecodedImage(NOISY.astype(np.uint16) * 257, icc=create_primaries_profile(12))
    Path("a.png").write_bytes(encode_image(wide_image, "png", 100))
    make_video("b.mp4", [NOISY] * 2)
    for directory, options in ("plain", []), ("clean", ["--detail"]):
        run_enhance("a.png", "b.mp4", "--crf", 4, "-o", directory, *options)
    result = read_image(Path("clean/a.png"))
    assert (result.icc, len(np.unique(result.pixels)) > 5000) == (wide_image.icc, True)
    for read in (
        (lambda f: read_image(Path(f, "a.png")).pixels / 257),
        (lambda f: read_rgb_frames(f"{f}/b.mp4")[0]),
    ):
        plain, clean = (np.abs(np.diff(read(f).astype(float), axis=1)) for f in ("plain", "clean"))
        assert np.median(clean) < 0.7 * np.median(plain)


def test_native_size_with_compact_weights_runs_the_denoiser_and_reports_tiles(run_enhance):
    progress_calls, batch = [], uie_cli.Batch(Look(size="native"))
    uie_cli.enhance_files(
        [save_image(Path("a.png"), make_underwater_image(0, 300, 300))],
        batch,
        within=lambda *arguments: progress_calls.append(arguments),
    )
    assert progress_calls[-1] == ("a.png", 4, 4, "tiles")
    run_enhance("a.png", "--detail", "-o", "detail")
    assert np.array_equal(read_pixels("enhanced/a.png"), read_pixels("detail/a.png"))
    run_enhance("a.png", "--detail", "--strength", 0, "-o", "same")
    assert np.array_equal(read_pixels("same/a.png"), read_pixels("a.png"))
