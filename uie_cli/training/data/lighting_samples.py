"""Sample generators that simulate dim, uneven or tinted lighting."""

import math

import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import (
    Array,
    lerp,
    luma,
    make_color,
    sample_log_uniform,
    smooth_map,
)
from uie_cli.training.data.dataset import SampleContext
from uie_cli.training.data.paired_samples import generate_real_pair
from uie_cli.training.data.procedural import (
    generate_fish_mask,
    generate_shell_mask,
    generate_spotlight,
    generate_survey_tape_mask,
    generate_value_noise,
)
from uie_cli.training.data.samples import TrainingSample
from uie_cli.training.data.underwater_synthesis import sample_blue_water_color
from uie_cli.training.data.unpaired_samples import sample_clean_scene, sample_finished_image

SEABED_TARGET_LUMA = 0.29


def _compute_exposure_gamma(mean_luma: Array) -> Array:
    """Return the exponent that maps `mean_luma` to SEABED_TARGET_LUMA."""
    return np.asarray(math.log(SEABED_TARGET_LUMA) / np.log(mean_luma.clip(0.05, 0.9)))


def _sample_pair_or_clean_scene(context: SampleContext, pair_probability: float) -> TrainingSample:
    if context.rng.random() < pair_probability:
        return generate_real_pair(context)
    clean = sample_clean_scene(context)
    return TrainingSample(clean, clean)


def generate_underexposed_sample(context: SampleContext) -> TrainingSample:
    """Return an underexposed image without a cast. Its reference is brighter, in the same hue."""
    rng = context.rng
    is_in_air = rng.random() < 0.25
    clean = context.sample_image("air") if is_in_air else sample_finished_image(context)
    clean = clean * make_color((1, 0.92, 0.8)) ** rng.uniform(0, 2)
    if is_in_air or rng.random() < 0.35:
        exposure = sample_log_uniform(rng, 0.08, 0.3 if is_in_air else 0.4)
        return TrainingSample(clean * exposure, clean, weight=1.5, color_confidence=1)
    # A survey camera exposes for the white tape, which leaves the seabed dark.
    clean = clean ** _compute_exposure_gamma(luma(clean).mean())
    degraded = clean * sample_log_uniform(rng, 0.25, 0.75)
    tape_mask = generate_survey_tape_mask(rng, clean)
    tape_color = make_color((1, 1, 0.95)) * rng.uniform(0.7, 1)
    return TrainingSample(
        degraded=lerp(degraded, tape_color, tape_mask),
        reference=lerp(clean, tape_color, tape_mask),
        color_confidence=1,
    )


def generate_spotlight_sample(context: SampleContext) -> TrainingSample:
    """Return a seabed under a weak lamp, often with shells or tape. The target is evenly lit."""
    sample, rng = _sample_pair_or_clean_scene(context, pair_probability=0.2), context.rng
    degraded, reference = sample.degraded, sample.reference
    for _ in range(2):  # One target exposure keeps the results of consecutive frames consistent.
        gamma = _compute_exposure_gamma(smooth_map(luma(reference), 2))
        degraded, reference = degraded**gamma, reference**gamma

    spotlight_std = sample_log_uniform(rng, 0.16, 0.6)
    spotlight = generate_spotlight(rng, reference, spotlight_std, max_offset=0.75)
    ambient_level = sample_log_uniform(rng, 0.08, 0.5)
    lamp_color = make_color((rng.uniform(0.8, 1.25), 1, rng.uniform(0.5, 1.05)))
    ambient_color = lerp(lamp_color, make_color((0.6, 1, rng.uniform(0.55, 1.1))), rng.random())
    illumination = lamp_color * spotlight + ambient_color * ambient_level * (1 - spotlight)
    degraded = degraded ** rng.uniform(0.8, 1.5) * illumination
    exposure_gain = sample_log_uniform(rng, 0.04, 0.24) / (degraded.mean() + 1e-4)
    degraded *= min(exposure_gain, 1.3 / (degraded.max() + 1e-4))
    degraded += ambient_color * rng.uniform(0, 0.1) * rng.random()  # backscatter

    # The reference keeps some of the lamp's warmth, so that sand does not become yellow-green.
    warm_tint = make_color((0.25, 0, -0.6)) * (1 - lamp_color[2] / lamp_color[0]).clip(0) + 1
    reference = reference * warm_tint / luma(warm_tint)
    if rng.random() < 0.5:  # Shells are far brighter than the seabed, and must not clip.
        shell_mask = generate_shell_mask(rng, reference)
        shell_color = (lamp_color / lamp_color.max()) ** 0.5 * rng.uniform(0.45, 0.9)
        degraded = lerp(degraded, shell_color * (0.6 + 0.4 * spotlight), shell_mask)
        reference = lerp(reference, make_color((0.9, 0.89, 0.85)), shell_mask)
    if rng.random() < 0.35:
        tape_mask = generate_survey_tape_mask(rng, reference)
        tape_color = make_color((1, 1, 0.92)) * rng.uniform(0.5, 1.1)
        degraded = lerp(degraded, tape_color * spotlight**0.25, tape_mask)
        reference = lerp(reference, make_color((0.95, 0.95, 0.93)), tape_mask)
    return TrainingSample(degraded, reference, sample.loss_mask, weight=1.5, color_confidence=0.7)


def _generate_subject_mask(rng: Generator, image: Array) -> Array:
    mask = generate_fish_mask(rng, image)
    if rng.random() < 0.5 or mask.mean() < 0.01:
        blob = generate_spotlight(rng, image, sample_log_uniform(rng, 0.07, 0.3))
        blob = blob * (0.7 + 0.6 * generate_value_noise(rng, image, 9))
        mask = (sample_log_uniform(rng, 3, 40) * (blob - 0.45)).clip(0, 1)
    return mask


def _generate_dark_background(rng: Generator, image: Array) -> Array:
    tint = lerp(make_color((1, 1, 1)), sample_blue_water_color(rng), rng.random())
    amplitude = rng.uniform(0, 0.7)
    mottling = 1 + amplitude * (generate_value_noise(rng, image, int(rng.integers(2, 14))) - 0.5)
    return np.asarray(tint / tint.max() * sample_log_uniform(rng, 0.01, 0.12) * mottling)


def generate_black_background_sample(context: SampleContext) -> TrainingSample:
    """Return a night macro. The background must stay black; half of the subjects have a cast."""
    subject, rng = sample_clean_scene(context), context.rng
    subject_mask = _generate_subject_mask(rng, subject)
    if rng.random() < 0.4:  # one warm body color, as many nudibranchs and shrimps have
        body_color = make_color((1, rng.uniform(0.45, 1), rng.uniform(0.25, 0.9)))
        subject = lerp(subject, body_color * (0.6 + 0.4 * luma(subject)), rng.uniform(0.4, 0.9))
    highlight = np.quantile(subject.max(0)[subject_mask > 0.5], 0.98) + 0.01
    subject = (subject * np.float32(rng.uniform(0.65, 1.05) / highlight)).clip(0, 1)
    background = _generate_dark_background(rng, subject)
    reference = lerp(background, subject, subject_mask)
    if rng.random() < 0.5:
        return TrainingSample(reference, reference, weight=0.5, gate_target=0)
    gains = make_color((rng.uniform(0.15, 0.55), rng.uniform(0.75, 1), rng.uniform(0.65, 1)))
    degraded = lerp(background, subject * gains, subject_mask)
    return TrainingSample(degraded, reference, weight=2, color_confidence=1, has_final_reference=1)


def generate_red_cast_sample(context: SampleContext) -> TrainingSample:
    """Return an image with the cast of a red filter in shallow water, or a white balance error."""
    sample, rng = _sample_pair_or_clean_scene(context, pair_probability=0.5), context.rng
    gains = make_color((rng.uniform(1, 1.45), rng.uniform(0.5, 0.8), rng.uniform(0.45, 0.95)))
    hazy = lerp(sample.reference, make_color((0.45, 0.45, 0.45)), rng.uniform(0, 0.3))
    return sample._replace(degraded=hazy * gains, weight=1, color_confidence=0.5)


def _sample_mildly_tinted_scene(context: SampleContext) -> TrainingSample:
    """Return a real pair, or a scene close to the camera in green or cyan light."""
    rng = context.rng
    if rng.random() < 0.35:
        return generate_real_pair(context)
    clean = sample_clean_scene(context)
    illumination = make_color((rng.uniform(0.2, 0.75), rng.uniform(0.8, 1), rng.uniform(0.65, 1)))
    backscatter = 0.45 * illumination**1.5
    return TrainingSample(lerp(backscatter, clean * illumination, rng.uniform(0.65, 0.95)), clean)


def generate_partial_strobe_sample(context: SampleContext) -> TrainingSample:
    """Return a scene in which a strobe restores the color of one region only."""
    sample, rng = _sample_mildly_tinted_scene(context), context.rng
    strobe_mask = generate_spotlight(rng, sample.degraded, rng.uniform(0.2, 0.55), max_offset=0.6)
    strobe_lit = sample.reference * rng.uniform(0.85, 1.2)
    ambient_lit = sample.degraded * rng.uniform(0.6, 1)
    return sample._replace(degraded=lerp(ambient_lit, strobe_lit, strobe_mask), weight=1.3)


def generate_lamp_cone_sample(context: SampleContext) -> TrainingSample:
    """Return a scene whose corners are outside a lamp's cone. Its reference is evenly lit."""
    sample, rng = _sample_mildly_tinted_scene(context), context.rng
    cone = generate_spotlight(rng, sample.degraded, rng.uniform(0.2, 0.42), max_offset=0.15)
    ambient_level = rng.uniform(0.08, 0.4)
    illumination = ambient_level + (1 - ambient_level) * cone
    degraded = sample.degraded * illumination * rng.uniform(0.6, 1.1)
    return sample._replace(degraded=degraded, weight=1.3)
