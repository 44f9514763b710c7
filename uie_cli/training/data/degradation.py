"""Samples for the denoiser: sharp crops, with the noise and blur of a color-corrected photo."""

import cv2
import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, sample_log_uniform
from uie_cli.training.data.dataset import SampleContext
from uie_cli.training.data.samples import TrainingSample

CROP_MARGIN = 8  # one JPEG block, so that the block grid can have any offset in a sample


def _generate_noise_component(rng: Generator, height: int, width: int, channel_count: int) -> Array:
    noise: Array = rng.standard_normal((height, width, channel_count), np.float32)
    if rng.random() < 0.65:
        noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.3, 0.6 + 0.25 * channel_count))
    if rng.random() < 0.2:  # The strength of in-camera denoising varies over the image.
        modulation = cv2.resize(rng.random((8, 8), np.float32), (width, height))
        noise = np.atleast_3d(noise) * (0.1 + modulation[..., None] ** 3)
    return np.asarray(np.atleast_3d(noise) / noise.std())


def _generate_sensor_noise(rng: Generator, height: int, width: int) -> Array:
    """Return unit-variance noise (H, W, 3), correlated over pixels and channels by demosaicing."""
    common = _generate_noise_component(rng, height, width, 1)
    independent = _generate_noise_component(rng, height, width, 3)
    common_weight = rng.uniform(0, 0.9)
    return np.asarray(common_weight * common + (1 - common_weight**2) ** 0.5 * independent)


def _compress_pixels(pixels: Array, rng: Generator) -> Array:
    """Return uint8 RGB `pixels` (H, W, 3) after a JPEG round trip at a quality of 20 to 97."""
    subsampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422
    if rng.random() < 0.7:
        subsampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
    quality = int(100 - sample_log_uniform(rng, 3, 80))
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, subsampling]
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], options)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1]


def degrade_image(clean: Array, rng: Generator) -> Array:
    """Return `clean` (H, W, 3) in [0, 1] with blur, noise and JPEG artifacts, not clamped.

    They are added after an attenuation by water, which is then inverted, and so amplifies them.
    """
    gain = rng.uniform((0.15, 0.35, 0.3), 1).astype(np.float32)
    if rng.random() >= 0.7:
        gain = np.ones_like(gain)
    backscatter = (1 - gain) * rng.uniform(0.1, (0.4, 0.8, 0.8)).astype(np.float32)
    image: Array = clean * gain + backscatter
    if rng.random() < 0.7:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.0))
    shot_fraction = rng.random()  # of the noise variance; it is proportional to the signal
    relative_std = np.sqrt(1 - shot_fraction + 2 * shot_fraction * image)
    noise_std = sample_log_uniform(rng, 2, 18) / 255 * gain.mean() * relative_std
    if rng.random() < 0.15:  # a video frame, which has compression artifacts and little noise
        noise_std *= 0.1
    image = image + noise_std * _generate_sensor_noise(rng, *image.shape[:2])
    pixels = (255 * image).clip(0, 255).round().astype(np.uint8)
    if rng.random() < 0.85:
        pixels = _compress_pixels(pixels, rng)
    return np.asarray((pixels / np.float32(255) - backscatter) / gain)


def generate_denoiser_sample(context: SampleContext) -> TrainingSample:
    """Return a clean crop as the reference, and in four of five samples a degraded input.

    Some crops get specks, which the denoiser must preserve, because they may be animals.
    """
    rng, size = context.rng, context.size
    patch = context.pair_set.cache[context.pair_index]
    crop_size = size + CROP_MARGIN
    top, left = rng.integers(patch.shape[1] - crop_size + 1, size=2)
    crop = patch[:, top : top + crop_size, left : left + crop_size].transpose(1, 2, 0)
    clean: Array = np.ascontiguousarray(np.rot90(crop, int(rng.integers(4))), np.float32) / 255
    if rng.random() < 0.15:  # Most cameras resolve more detail than water transmits.
        clean = cv2.resize(clean[: size // 2, : size // 2], clean.shape[:2])
    if rng.random() < 0.3:  # a residual color cast
        clean = clean * rng.uniform((0.3, 0.7, 0.7), 1).astype(np.float32)
    specks = rng.integers((0, 0, 2), (size, size, 5), (rng.integers(4), 3))
    if rng.random() < 0.4:
        for y, x, speck_size in specks:
            speck = clean[y : y + speck_size, x : x + speck_size]
            speck[:] = (speck + rng.choice((-1, 1)) * rng.uniform(0.15, 0.5)).clip(0, 1)
    degraded = clean if rng.random() < 0.2 else degrade_image(clean, rng)
    top, left = rng.integers(CROP_MARGIN + 1, size=2)
    window = slice(top, top + size), slice(left, left + size)
    return TrainingSample(degraded[window].transpose(2, 0, 1), clean[window].transpose(2, 0, 1))
