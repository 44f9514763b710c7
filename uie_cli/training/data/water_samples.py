"""Sample generators that put a clean scene under simulated water."""

import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, lerp, luma, make_color, smooth_map
from uie_cli.training.data.augmentation import rotate_sample
from uie_cli.training.data.dataset import SampleContext
from uie_cli.training.data.paired_samples import generate_real_pair
from uie_cli.training.data.procedural import (
    generate_fish_mask,
    generate_sky,
    generate_spotlight,
    generate_value_noise,
    make_vertical_gradient,
)
from uie_cli.training.data.samples import TrainingSample
from uie_cli.training.data.underwater_synthesis import (
    apply_image_formation_model,
    clip_weakest_channel,
    generate_distance_map,
    sample_blue_water_color,
    sample_green_water_color,
    sample_illumination,
    sample_water_color,
    simulate_auto_levels,
    transfer_color_statistics,
)
from uie_cli.training.data.unpaired_samples import sample_clean_scene, sample_finished_image


def generate_submerged_sample(context: SampleContext) -> TrainingSample:
    """Return a clean scene under blue, cyan, green or yellow water."""
    clean, rng = sample_clean_scene(context, air_probability=0.15), context.rng
    if rng.random() < 0.17:
        degraded = simulate_auto_levels(clean, rng)
    elif rng.random() < 0.45:
        degraded = transfer_color_statistics(clean, context.sample_image("raw"), rng)
    else:
        transmission = np.exp(-rng.uniform(0.1, 1.2) * generate_distance_map(rng, clean))
        backscatter = sample_water_color(rng)
        illumination = sample_illumination(backscatter, rng)
        degraded = apply_image_formation_model(clean, backscatter, transmission, illumination)
        if rng.random() < 0.4:
            degraded = clip_weakest_channel(degraded, rng)
    return TrainingSample(degraded, clean)


def generate_faint_backscatter_sample(context: SampleContext) -> TrainingSample:
    """Return a clean image with the weakest backscatter for which the gate must open."""
    rng = context.rng
    clean = sample_finished_image(context) if rng.random() < 0.5 else context.sample_image("air")
    backscatter = lerp(make_color((0.15, 0.5, 0.52)), sample_water_color(rng), rng.random())
    return TrainingSample(lerp(clean, backscatter, rng.uniform(0.14, 0.35)), clean, weight=1.3)


def _generate_open_water(rng: Generator, image: Array, depth: Array) -> Array:
    """Return blue water of the shape of `image`, which darkens as `depth` (S, S) rises to 1."""
    water = sample_blue_water_color(rng) * (1.1 - rng.uniform(0, 0.6) * depth)
    if rng.random() < 0.4:  # the sun, or the surface
        glow = generate_spotlight(rng, image, rng.uniform(0.15, 0.5), max_offset=0.6)
        glow = glow * (1.2 - depth).clip(0, 1)
        water = water + make_color((0.7, 0.9, 0.7)) * glow ** make_color((3, 1.3, 1)) * rng.random()
    return np.asarray(water.clip(0, 1))


def generate_open_water_sample(context: SampleContext) -> TrainingSample:
    """Return open water, which must stay unchanged, with a reef, seabed or fish to correct."""
    clean, rng = sample_clean_scene(context), context.rng
    depth = make_vertical_gradient(clean) + 0.4 * generate_value_noise(rng, clean, 2) - 0.2
    water = foreground_water = _generate_open_water(rng, clean, depth)
    transmission = np.zeros_like(depth)
    if rng.random() < 0.2:  # a near reef with a sharp, jagged outline, in greener light
        outline = generate_value_noise(rng, clean, 3) + 0.15 * generate_value_noise(rng, clean, 14)
        reef_mask = (200 * (outline + 0.6 * depth - rng.uniform(0.6, 1.1))).clip(0, 1)
        transmission = reef_mask * rng.uniform(0.5, 0.9)
        tint = make_color((1, rng.uniform(0.8, 1.2), rng.uniform(0.5, 1)))
        foreground_water = (water * tint).clip(0, 1)
    elif rng.random() < 0.45:  # a seabed that fades towards its horizon
        relief = rng.uniform(0, 0.5) * (generate_value_noise(rng, clean, 7) - 0.5)
        proximity = depth + relief - rng.uniform(0.05, 0.8)
        transmission = (proximity * 40).clip(0, 1) * (0.25 + 1.2 * proximity).clip(0, 0.85)
    if rng.random() < (0.5 if transmission.any() else 0.9):
        fish_mask = generate_fish_mask(rng, clean)
        if rng.random() < 0.8:  # smooth and gray, as sharks and rays are
            skin_luma = smooth_map(luma(clean), 8) * rng.uniform(0.3, 1.5)
            clean = lerp(clean, skin_luma * make_color((0.88, 1, 1.06)), fish_mask)
        transmission = lerp(transmission, np.asarray(rng.uniform(0.3, 0.9), np.float32), fish_mask)
    foreground_mask = (4 * transmission).clip(0, 1)
    backscatter = lerp(water, foreground_water, foreground_mask)
    illumination = sample_illumination(backscatter, rng)
    degraded = apply_image_formation_model(clean, backscatter, transmission, illumination)
    if rng.random() < 0.4:
        degraded = lerp(degraded, clip_weakest_channel(degraded, rng), foreground_mask)
    reference = lerp(water, clean, transmission**0.8)
    sample = TrainingSample(degraded, reference, weight=1.3, color_confidence=1)
    return rotate_sample(sample, rng) if rng.random() < 0.3 else sample


def generate_turbid_water_sample(context: SampleContext) -> TrainingSample:
    """Return a lamp-lit scene in very turbid water. Its reference is only partly dehazed."""
    clean, rng = sample_clean_scene(context), context.rng
    clean = lerp(clean, luma(clean), rng.uniform(0.2, 0.9))
    water = sample_green_water_color(rng) * (0.85 + 0.3 * generate_value_noise(rng, clean, 3))
    spotlight = generate_spotlight(rng, clean, rng.uniform(0.2, 0.6), max_offset=0.6)
    fish_transmission = generate_fish_mask(rng, clean) * rng.uniform(0.1, 0.5)
    transmission = (spotlight * rng.uniform(0.05, 0.4) + fish_transmission).clip(0.02, 0.8)
    lamp_backscatter = water[1] * make_color((1, 1, 0.85))
    backscatter = lerp(water, lamp_backscatter, spotlight * rng.random())
    exposure_gain = (0.45 / luma(backscatter).mean()) ** 0.5
    neutral_backscatter = lerp(backscatter, luma(backscatter), 0.7) * exposure_gain
    return TrainingSample(
        degraded=lerp(backscatter, clean, transmission),
        reference=lerp(neutral_backscatter, clean, transmission**0.65),
        color_confidence=1,
    )


def generate_waterline_sample(context: SampleContext) -> TrainingSample:
    """Return a split shot: sky and shore, which must stay unchanged, above an underwater scene."""
    rng = context.rng
    generate_underwater = generate_submerged_sample if rng.integers(2) else generate_real_pair
    underwater = generate_underwater(context)
    air = context.sample_image("air")
    y = make_vertical_gradient(air)
    waterline_y = rng.uniform(0.15, 0.6)
    if rng.random() < 0.7:
        skyline_y = waterline_y * rng.uniform(0.4, 1.1)
        is_sky = y < skyline_y + 0.2 * (generate_value_noise(rng, air, 5) - 0.5)
        air = np.where(is_sky, generate_sky(rng, air), air)
    waves = rng.uniform(0, 0.2) * (generate_value_noise(rng, air, 4)[:1] - 0.5)
    is_air = y < waterline_y + waves
    return TrainingSample(
        degraded=np.where(is_air, air, underwater.degraded),
        reference=np.where(is_air, air, underwater.reference),
        loss_mask=np.maximum(is_air, underwater.loss_mask),
        weight=1.3,
        color_confidence=1,
    )
