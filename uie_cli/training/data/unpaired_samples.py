"""Sample generators that start from an unpaired image, which is also the reference."""

import cv2
import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, lerp, make_color, sample_log_uniform
from uie_cli.training.data.dataset import SampleContext
from uie_cli.training.data.paired_samples import measure_green_cast
from uie_cli.training.data.procedural import (
    draw_rubble,
    generate_fish_mask,
    generate_sand,
    generate_shell_mask,
    generate_sky,
    generate_spotlight,
    generate_survey_tape_mask,
    generate_value_noise,
    make_vertical_gradient,
)
from uie_cli.training.data.samples import TrainingSample


def sample_finished_image(context: SampleContext) -> Array:
    """Return a finished underwater image (3, S, S) in [0, 1].

    Images with little red are resampled: they would teach the gate to skip deep water.
    """
    for _ in range(8):
        image = context.sample_image("finished")
        red, green, blue = image[:, ::4, ::4].mean((1, 2))
        if red >= 0.6 * max(green, blue):
            break
    return image


def sample_clean_scene(context: SampleContext, air_probability: float = 0.0) -> Array:
    """Return a scene (3, S, S) in [0, 1] to degrade: finished, or in air with `air_probability`.

    Its exposure and color are partly normalized, because a degraded input does not reveal them.
    """
    rng = context.rng
    is_in_air = rng.random() < air_probability
    image = context.sample_image("air") if is_in_air else sample_finished_image(context)
    mean_color = image[:, ::4, ::4].mean((1, 2), keepdims=True).clip(0.05, 0.95)
    image = image ** np.sqrt(np.log(make_color((0.45, 0.44, 0.41))) / np.log(mean_color))
    if rng.random() < 0.25:  # Finished images are mostly close-ups, which seldom show sand.
        sand_mask = (12 * (generate_value_noise(rng, image, 5) - rng.uniform(0.1, 0.5))).clip(0, 1)
        sand_mask = sand_mask * (1 - generate_fish_mask(rng, image))
        image = lerp(image * rng.uniform(0.5, 1), generate_sand(rng, image), sand_mask).clip(0, 1)
    elif rng.random() < 0.16:
        image = draw_rubble(rng, generate_sand(rng, image) * rng.uniform(0.75, 1))
    return np.asarray(image)


def _sample_dark_survey_frame(context: SampleContext) -> Array:
    rng = context.rng
    candidates = [context.sample_image("raw", 0.5) for _ in range(16)]
    image = min(candidates, key=lambda candidate: candidate[:, ::8, ::8].mean())
    image = image * rng.uniform(1, 1.8)
    shell_mask = generate_shell_mask(rng, image) * rng.random()
    image = lerp(image, make_color((0.8, 0.78, 0.65)), shell_mask)
    tape_mask = generate_survey_tape_mask(rng, image)
    return lerp(image, make_color((1, 1, 0.95)), tape_mask) if rng.random() < 0.6 else image


def _detect_open_water(image: Array) -> Array:
    """Return the mask (1, S, S) of the textureless blue regions of `image` (3, S, S)."""
    red, green, blue = (
        cv2.resize(channel, (64, 64), interpolation=cv2.INTER_AREA) for channel in image
    )
    texture = abs(green - cv2.blur(green, (3, 3))) + abs(blue - cv2.blur(blue, (3, 3)))
    is_smooth = cv2.blur(texture, (3, 3)) < 0.018 * (green + blue)
    is_blue = (blue > 1.1 * green) & (blue > 2 * red)
    mask = cv2.erode((is_smooth & is_blue).astype(np.float32), np.ones((3, 3)))
    return np.asarray(cv2.resize(mask, image.shape[1:]))[None]


def generate_unedited_sample(context: SampleContext) -> TrainingSample:
    """Return an unedited underwater image, which has no reference.

    The gate must open, open blue water must stay unchanged, and green must not become magenta.
    """
    image, rng = context.sample_image("raw", 0.8), context.rng
    if rng.random() < 0.3:  # Dark survey frames are rare, and resemble finished close-ups.
        image = _sample_dark_survey_frame(context)
    elif rng.random() < 0.4:  # Results become magenta most often in turbid green water.
        image = max((context.sample_image("raw", 0.8) for _ in range(6)), key=measure_green_cast)
    return TrainingSample(
        degraded=image,
        reference=image,
        loss_mask=_detect_open_water(image),
        weight=0.5,
        color_confidence=1,
        magenta_penalty_weight=2 * measure_green_cast(image),
        underwater_label=1,
    )


def generate_finished_sample(context: SampleContext) -> TrainingSample:
    """Return a finished underwater image, which must stay unchanged."""
    image = sample_finished_image(context) ** sample_log_uniform(context.rng, 0.85, 1.15)
    return TrainingSample(image, image, weight=0.25, gate_target=0, underwater_label=1)


def _add_sky(image: Array, rng: Generator) -> Array:
    """Replace the top of `image` with a sky by day or at dusk, behind a skyline with masts."""
    gradient = make_vertical_gradient(image)
    is_ground = gradient > rng.uniform(0.2, 0.9) + 0.2 * generate_value_noise(rng, image, 5)
    masts = rng.random((rng.integers(6), 3)) * (1, 0.06, 0.7) * len(is_ground)
    for left, width, top in masts:
        is_ground[int(top) :, int(left) : int(left + width) + 1] = True
    sky = generate_sky(rng, image)
    if rng.random() < 0.55:  # dusk, with the ground in lamplight
        brightness = rng.uniform(0.25, 0.6) * (1 - rng.uniform(0, 0.6) * (1 - gradient))
        sky = sky * make_color((0.75, 0.85, 1)) * brightness
        image = image ** rng.uniform(1, 2.5) * make_color((1, 0.9, 0.7)) ** rng.random()
    return np.where(is_ground, image, sky)


def _apply_low_key_grade(image: Array, rng: Generator) -> Array:
    """Darken, tint and vignette `image`, and keep its highlights bright."""
    gamma = make_color(np.exp(rng.normal(0, 0.16, 3))) * sample_log_uniform(rng, 0.9, 2.6)
    vignette = lerp(
        generate_spotlight(rng, image, 0.35), np.ones(1, np.float32), rng.uniform(0.3, 1)
    )
    image = image**gamma * vignette
    gain = rng.uniform(0.7, 1) / (image[:, ::4, ::4].max() + 0.01)
    return np.asarray((image * gain).clip(0, 1))


def generate_in_air_sample(context: SampleContext) -> TrainingSample:
    """Return an image taken in air, which must stay unchanged.

    Crops are tight, because regions of sky or foliage are the most easily mistaken for water.
    """
    rng = context.rng
    image = context.sample_image("air", 0.35) ** sample_log_uniform(rng, 0.8, 1.25)
    if rng.random() < 0.35:
        image = _add_sky(image, rng)
    elif rng.random() < 0.45:
        image = _apply_low_key_grade(image, rng)
    if rng.random() < 0.25:  # haze, or lifted blacks
        haze_tint = make_color((rng.uniform(0.9, 1.1), 1, rng.uniform(0.85, 1.05)))
        image = lerp(image, haze_tint * rng.uniform(0.3, 0.7), rng.uniform(0.03, 0.25))
    if rng.random() < 0.3:  # an unsharp mask, because low-resolution training images are soft
        blurred = np.stack([cv2.GaussianBlur(channel, (0, 0), 1.5) for channel in image])
        image = lerp(image, blurred, -rng.uniform(0.3, 1.2)).clip(0, 1)
    return TrainingSample(image, image, weight=0.25, gate_target=0, underwater_label=0)
