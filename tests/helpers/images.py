"""Synthetic test images, and measurements on them."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import torch
from PIL import Image

from uie_cli.training.data.underwater_synthesis import simulate_underwater


@cache
def load_clean_image(name="coffee", width=160, height=120):
    photo = getattr(skimage.data, name)()
    return cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)


def make_underwater_image(seed=0, width=160, height=120):
    """Return a photo under simulated water. `seed` selects the photo and the water."""
    clean = load_clean_image(("chelsea", "astronaut", "coffee")[seed % 3], width, height)
    rng = np.random.default_rng(seed)
    degraded = simulate_underwater(clean.transpose(2, 0, 1).astype(np.float32) / 255, rng)
    return np.ascontiguousarray(to_uint8(255 * degraded.transpose(1, 2, 0)))


def to_uint8(x):
    return np.clip(x, 0, 255).round().astype(np.uint8)


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_underwater_image() if pixels is None else pixels).save(path, **options)
    return path


def read_pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def psnr(a, b):
    error = np.mean((np.asarray(a, float) - b) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-10))


def compute_max_abs_error(a, b):
    return np.abs(np.asarray(a, float) - b).max()


def make_seabed(width=320, height=240, seed=0):
    """Return sand with stones on it, in white light, as floats from 0 to 255."""
    rng = np.random.default_rng(seed)
    grain = sum(
        cv2.resize(rng.normal(0, 0.05, (height // n + 2, width // n + 2)), (width, height))
        for n in (3, 12, 50)
    )
    scene = (1 + grain[..., None]) * (170, 160, 135)
    for _ in range(width * height // 1000):
        box = (
            (rng.random(2) * (width, height)).tolist(),
            rng.uniform(6, 30, 2).tolist(),
            180 * rng.random(),
        )
        cv2.ellipse(scene, box, (rng.uniform(30, 170) * rng.uniform(0.8, 1.2, 3)).tolist(), -1)
    return cv2.GaussianBlur(scene, (0, 0), 0.7)


def make_green_seabed(width=320, height=240, seed=0):
    return to_uint8(make_seabed(width, height, seed) * (0.25, 0.6, 0.6) + (15, 55, 50))


def make_open_water(fish_length=0):
    """Return plain blue water, with a dark fish of `fish_length` pixels in the center."""
    scene = np.linspace((10, 108, 170), (5, 76, 122), 180)[:, None].repeat(320, 1)
    if fish_length:
        cv2.ellipse(scene, ((160, 90), (fish_length, fish_length / 2), 0), (6, 58, 96), -1)
    return to_uint8(scene)


def compute_mean_color(pixels):
    return pixels.reshape(-1, 3).mean(0)


def to_tensor_batch(*images):
    return torch.tensor(np.array(images)).permute(0, 3, 1, 2) / 255


def load_sample_photo(name, width, height):
    """Return one of the real dive photos in examples/, resized."""
    photo = read_pixels(Path(__file__).parents[2] / "examples" / f"{name}.jpg")
    return cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
