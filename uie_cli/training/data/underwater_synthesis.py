"""Simulated water.

Images are (3, S, S) and colors are (3, 1, 1), nominally in [0, 1]. Results are not clamped unless
the docstring says so. All randomness comes from `rng`.
"""

import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, lerp, make_color, sample_log_uniform
from uie_cli.training.data.procedural import (
    generate_spotlight,
    generate_value_noise,
    make_vertical_gradient,
)


def sample_blue_water_color(rng: Generator) -> Array:
    """Return a color of clear water, from deep blue to bright cyan."""
    red = rng.uniform(0, 0.4)
    if rng.random() >= 0.4:
        red = 0.0
    green = red + (1 - red) * rng.uniform(0.08, 0.92)
    return make_color((red, green, 1)) * rng.uniform(0.35, 1)


def sample_green_water_color(rng: Generator) -> Array:
    """Return a color of turbid water, from sea green to yellow."""
    red = rng.uniform(0.05, 1.02)
    blue = rng.uniform(0.6 - 0.55 * red, 0.95 - 0.15 * red)
    return make_color((red, 1, blue)) * rng.uniform(0.3, 0.8)


def sample_water_color(rng: Generator) -> Array:
    """Return the color of any type of water."""
    if rng.random() < 0.15:  # sunlit shallows
        return make_color((rng.uniform(0, 0.2), *rng.uniform(0.75, 1, 2)))
    if rng.random() < 0.22:  # peat and algae, which absorb almost all blue
        return make_color((rng.uniform(0.75, 1.05), 1, rng.uniform(0, 0.3))) * rng.uniform(0.3, 0.7)
    return sample_blue_water_color(rng) if rng.random() < 0.5 else sample_green_water_color(rng)


def sample_illumination(backscatter: Array, rng: Generator) -> Array:
    """Return the color of the light in water whose color, or image, is `backscatter`."""
    water_color = backscatter.mean((1, 2), keepdims=True)
    # Direct light loses more red than the backscatter does, and less green.
    exponents = rng.uniform(0.2, 1) * make_color((rng.uniform(1, 2), rng.uniform(0.3, 1), 1))
    attenuation = (0.04 + 0.96 * water_color / water_color.max()) ** exponents
    return np.asarray(attenuation * rng.uniform(0.7, 1.5))


def apply_image_formation_model(
    clean: Array, backscatter: Array, transmission: Array, illumination: Array
) -> Array:
    """Return `clean` as seen through water, by LF-Net's Eq. 2.

    `backscatter` is the water's color, or an image of it, and `illumination` the light's color.
    `transmission` (S, S) in [0, 1] is the fraction of the scene's light that reaches the camera.
    """
    return np.asarray(clean * illumination * transmission + backscatter * (1 - transmission))


def clip_weakest_channel(image: Array, rng: Generator) -> Array:
    """Lower the weakest channel of `image`, so that it clips at 0 in irregular blotches."""
    is_weakest = np.arange(3) == image[:, ::8, ::8].mean((1, 2)).argmin()
    offset = rng.uniform(0, 0.35) * image[1] + 0.03 * (generate_value_noise(rng, image, 16) - 0.5)
    return np.asarray(image - make_color(is_weakest) * offset)


def generate_distance_map(rng: Generator, image: Array) -> Array:
    """Return relative distances of about 1, as (S, S) or (S, 1).

    They are constant, as for a downward survey camera, or they mostly grow towards the top row.
    """
    gradient = make_vertical_gradient(image)
    if rng.random() < 0.4:
        return np.ones_like(gradient)
    slope = rng.uniform(-0.2, 1)
    return np.asarray(0.6 + slope * (1 - gradient) + 0.3 * generate_value_noise(rng, image, 3))


def simulate_underwater(clean: Array, rng: Generator) -> Array:
    """Return `clean` under moderate blue or green water, clamped to [0, 1]."""
    if rng.random() < 0.4:  # green water
        absorption = make_color((1.0, 0.25, rng.uniform(0.4, 0.9)))
        blue, red = rng.uniform(0.15, 0.45), rng.uniform(0, 0.3)
    else:
        absorption = make_color((1.0, rng.uniform(0.15, 0.5), 0.1))
        blue, red = rng.uniform(0.55, 0.95), 0.0
    backscatter = make_color((red, rng.uniform(0.2, 0.65), blue))
    row_distances = np.linspace(rng.uniform(0.5, 1.5), 0.5, clean.shape[1], dtype=np.float32)
    scale = rng.uniform(0.15, 1.6)
    distance = scale * (row_distances[:, None] + 0.3 * generate_value_noise(rng, clean, 3))
    transmission = np.exp(-distance)
    illumination = np.exp(-absorption * rng.uniform(0.2, 1.8))
    degraded = apply_image_formation_model(clean, backscatter, transmission, illumination)
    degraded[0] += 0.03 * generate_value_noise(rng, clean, 16) - rng.uniform(0, 0.2)
    return np.asarray(degraded.clip(0, 1))


def jitter_water_color(image: Array, rng: Generator) -> Array:
    """Change the backscatter, vignetting, white balance and exposure of an underwater `image`."""
    if rng.random() < 0.5:
        mean_color = image.mean((1, 2), keepdims=True)
        backscatter = lerp(mean_color, sample_water_color(rng), rng.uniform(0, 0.6))
        transmission = np.exp(-rng.uniform(0, 0.5) * generate_distance_map(rng, image))
        image = lerp(backscatter, image, transmission)
    if rng.random() < 0.2:
        image = image * (1 - rng.uniform(0, 0.5) * (1 - generate_spotlight(rng, image, 0.4)))
    white_balance = make_color(np.exp(rng.normal(0, 0.12, 3)))
    image = image * white_balance * sample_log_uniform(rng, 0.65, 1.3)
    return clip_weakest_channel(image, rng) if rng.random() < 0.3 else image


def _compute_mean_and_std(image: Array) -> tuple[Array, Array]:
    pixels = image[:, ::4, ::4]
    return pixels.mean((1, 2), keepdims=True), pixels.std((1, 2), keepdims=True) + 0.004


def transfer_color_statistics(clean: Array, underwater: Array, rng: Generator) -> Array:
    """Return `clean` with the channel means and standard deviations of the photo `underwater`."""
    transmission = np.exp(-rng.uniform(0, 0.5) * generate_distance_map(rng, clean))
    hazy = lerp(make_color((0.3, 0.6, 0.7)), clean, transmission)
    mean, std = _compute_mean_and_std(hazy)
    target_mean, target_std = _compute_mean_and_std(underwater)
    return np.asarray((hazy - mean) * (target_std / std) + target_mean)


def simulate_auto_levels(clean: Array, rng: Generator) -> Array:
    """Return `clean` in shallow water after auto levels: full range in [0, 1], cyan midtones."""
    white_point = np.quantile(clean[:, ::4, ::4], 0.97) + 0.01
    stretched = (clean * rng.uniform(1, 1.35) / white_point).clip(0, 1)
    gamma = make_color((sample_log_uniform(rng, 2.2, 9), *rng.uniform(0.6, 1.2, 2)))
    return np.asarray(stretched**gamma)
