"""Procedural maps and textures for synthetic samples.

Each function takes its size from `image` (3, S, S), and all its randomness from `rng`. A mask is a
float32 coverage map (S, S) in [0, 1].
"""

import string

import cv2
import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, lerp, luma, make_color, sample_log_uniform

TEXT_CANVAS_SIZE = 512
TEXT_CHARACTERS = list(string.ascii_letters + string.digits)


def _get_opencv_size(image: Array) -> tuple[int, int]:
    _, height, width = image.shape
    return width, height


def generate_value_noise(rng: Generator, image: Array, cell_count: int) -> Array:
    """Return smooth noise (S, S) in about [0, 1], with `cell_count` random values per axis."""
    lattice = rng.random((cell_count, cell_count), np.float32)
    return np.asarray(cv2.resize(lattice, _get_opencv_size(image), interpolation=cv2.INTER_CUBIC))


def make_vertical_gradient(image: Array) -> Array:
    """Return a column (S, 1) that rises from 0 in the top row to 1 in the bottom row."""
    return np.linspace(0, 1, image.shape[1], dtype=np.float32)[:, None]


def generate_spotlight(rng: Generator, image: Array, std: float, max_offset: float = 0.2) -> Array:
    """Return an elliptical Gaussian (S, S) whose maximum is 1.

    Its approximate `std`, and the `max_offset` of its center from the image's, are fractions of S.
    """

    def sample_coordinates(length: int) -> Array:
        offset = rng.uniform(-max_offset, max_offset)
        axis_std = std * rng.uniform(0.75, 1.3)
        return (np.linspace(-0.5, 0.5, length, dtype=np.float32) - offset) / axis_std

    y, x = sample_coordinates(image.shape[1]), sample_coordinates(image.shape[2])
    intensity = np.exp(-0.5 * y[:, None] ** 2) * np.exp(-0.5 * x**2)
    return np.asarray(intensity / intensity.max())


def generate_fish_mask(rng: Generator, image: Array) -> Array:
    """Return the mask of a few large fish or many small ones: ellipses for bodies and fins."""
    canvas = np.zeros(image.shape[1:], np.uint8)
    size = len(canvas)
    max_radius = sample_log_uniform(rng, 0.025, 0.4)
    fish_count = 1 + int(rng.random() ** 4 * 0.6 / max_radius)
    for _ in range(fish_count):
        center, heading = rng.uniform(0, 1, 2), rng.normal(0, 40)
        radius = max_radius * rng.uniform(0.6, 1)
        body_axis = radius * np.array([np.cos(np.radians(heading)), np.sin(np.radians(heading))])
        # (offset along the body, major axis, minor axis, angle), with lengths relative to `radius`
        ellipses = [(0.0, 1.0, rng.uniform(0.2, 0.7), 0.0)]
        for _ in range(rng.integers(4)):
            ellipses.append((rng.uniform(-1, 1), 0.5, 0.08, rng.uniform(50, 130)))
        for offset, major_axis, minor_axis, angle in ellipses:
            position = (center + offset * body_axis) * size
            diameters = 2 * size * (np.array([major_axis, minor_axis]) * radius)
            box = position.tolist(), diameters.tolist(), float(heading + angle)
            cv2.ellipse(canvas, box, (255,), -1, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255


def generate_survey_tape_mask(rng: Generator, image: Array) -> Array:
    """Return the mask of a survey tape or cable that crosses the image."""
    size = image.shape[1]
    canvas = np.zeros((size, size), np.uint8)
    top_x, bottom_x = rng.uniform(-0.1, 1.1, 2)
    middle_x = (top_x + bottom_x) / 2 + rng.normal(0, 0.06)
    points = (np.array([(top_x, 0), (middle_x, 0.5), (bottom_x, 1)]) * size).astype(np.int32)
    thickness = max(round(size * rng.uniform(0.008, 0.035)), 1)
    cv2.polylines(canvas, [points], False, (255,), thickness, cv2.LINE_AA)
    is_horizontal = rng.random() < 0.3
    return (canvas.T if is_horizontal else canvas).astype(np.float32) / 255


def generate_text_mask(rng: Generator, image: Array) -> Array:
    """Return the mask of up to six lines of overlay text near the top and bottom edges."""
    canvas = np.zeros((TEXT_CANVAS_SIZE, TEXT_CANVAS_SIZE), np.uint8)
    font_scale, thickness = rng.uniform(0.3, 0.9), int(rng.integers(1, 3))
    for _ in range(rng.integers(1, 7)):
        text = "".join(rng.choice(TEXT_CHARACTERS, 12))
        origin = int(rng.integers(0, 400)), int(rng.integers(-70, 70)) % TEXT_CANVAS_SIZE
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, (255,), thickness)
    resized = cv2.resize(canvas, _get_opencv_size(image), interpolation=cv2.INTER_AREA)
    return np.asarray(resized, np.float32) / 255


def generate_shell_mask(rng: Generator, image: Array) -> Array:
    """Return the mask of shell fragments: specks of one or two pixels, in irregular clusters."""
    cluster_noise = generate_value_noise(rng, image, int(rng.integers(4, 14)))
    clusters = (4 * (cluster_noise - rng.uniform(0.55, 0.9))).clip(0, 1)
    speck_noise = generate_value_noise(rng, image, int(rng.integers(60, 200)))
    specks = (3 * (speck_noise - rng.uniform(0.4, 0.8))).clip(0, 1)
    return np.asarray(clusters * specks)


def generate_sand(rng: Generator, image: Array) -> Array:
    """Return pale, rippled sand (3, S, S), with some of the luma of `image` as its fine texture."""
    lattice = rng.random((rng.integers(6, 40), rng.integers(3, 16)), np.float32)
    ripples = cv2.resize(lattice, _get_opencv_size(image), interpolation=cv2.INTER_CUBIC)
    shading = rng.uniform(0.05, 0.3) * ripples + rng.uniform(0.05, 0.4) * luma(image)
    warmth = rng.random()
    tint = make_color((1, 1 - 0.05 * warmth, 1 - 0.18 * warmth))
    return np.asarray(tint * (rng.uniform(0.45, 0.7) + shading))


def draw_rubble(rng: Generator, image: Array) -> Array:
    """Return `image` with scattered stones of muted colors, and their shadows, in [0, 1]."""
    canvas = np.ascontiguousarray(image.transpose(1, 2, 0), np.float32)
    size, scale = len(canvas), sample_log_uniform(rng, 0.03, 0.13)
    shadow_offset, chroma = rng.normal(0, 0.008 * size, 2), rng.uniform(0.08, 0.45)
    stone_count = int(rng.uniform(0.15, 1) / scale**2 / 2)
    for _ in range(stone_count):
        center = size * rng.random(2)
        axes = (size * scale * rng.uniform(0.3, 1.4, 2)).tolist()
        stone_color = rng.uniform(0.1, 0.65) * np.exp(chroma * rng.normal((0.15, 0, -0.2), 1))
        angle = rng.uniform(0, 180)
        cv2.ellipse(canvas, ((center + shadow_offset).tolist(), axes, angle), (0.1, 0.1, 0.09), -1)
        cv2.ellipse(canvas, (center.tolist(), axes, angle), stone_color.clip(0, 1).tolist(), -1)
    grain = 1 + rng.uniform(0, 0.3) * (generate_value_noise(rng, image, size // 3) - 0.5)
    return np.asarray(cv2.GaussianBlur(canvas, (0, 0), 0.6).transpose(2, 0, 1) * grain).clip(0, 1)


def generate_sky(rng: Generator, image: Array) -> Array:
    """Return a blue sky with clouds (3, S, S), which is paler towards the bottom row."""
    red = rng.uniform(0.25, 0.8)
    sky_color = make_color((red, red + (1 - red) * rng.uniform(0.35, 0.6), 1))
    clouds = (3 * (generate_value_noise(rng, image, 6) - rng.uniform(0.3, 1.2))).clip(0, 1)
    whiteness = (clouds + make_vertical_gradient(image) * rng.random()).clip(0, 1)
    return lerp(sky_color, make_color((1, 1, 1)), whiteness) * rng.uniform(0.7, 1)
