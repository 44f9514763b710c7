"""Sample generators that start from the scheduled pair of a `SampleContext`."""

from uie_cli.training.data.array_ops import Array, lerp, make_color, sample_log_uniform, smooth_map
from uie_cli.training.data.augmentation import compress_jpeg, jitter_photometry, rotate_sample
from uie_cli.training.data.dataset import SampleContext
from uie_cli.training.data.procedural import generate_spotlight, generate_text_mask
from uie_cli.training.data.samples import TrainingSample
from uie_cli.training.data.underwater_synthesis import jitter_water_color, simulate_underwater


def measure_green_cast(image: Array) -> float:
    """Return how far green dominates the mean color of `image` (3, S, S), in [0, 1]."""
    red, green, blue = image[:, ::4, ::4].mean((1, 2)).tolist()
    return float(min(max(8 * (green / (max(red, blue) + 0.01) - 1), 0), 1))


def generate_plain_pair(context: SampleContext) -> TrainingSample:
    """Return the pair, cropped and mirrored, with its colors unchanged."""
    return context.sample_pair()


def generate_sharp_pair(context: SampleContext) -> TrainingSample:
    """Return the pair for fine-tuning an image-to-image network, with its colors unchanged."""
    return context.sample_sharp_pair()


def generate_augmented_sharp_pair(context: SampleContext) -> TrainingSample:
    """Return the pair for an image-to-image network. Real pairs are few, so they are augmented."""
    sample, rng = context.sample_sharp_pair(min_crop_fraction=0.65), context.rng
    if context.pair_set.traits.is_synthetic:
        return sample
    if rng.random() < 0.3:
        sample = rotate_sample(sample, rng)
    if rng.random() < 0.5:
        sample = sample._replace(degraded=jitter_photometry(sample.degraded, rng))
    if rng.random() < 0.25:  # Otherwise JPEG artifacts would identify the synthetic pairs.
        sample = sample._replace(degraded=compress_jpeg(sample.degraded, rng, min_scale=1))
    return sample


def generate_real_pair(context: SampleContext) -> TrainingSample:
    """Return the pair, without the magenta sand that references of green water often have."""
    sample = context.sample_pair()._replace(weight=1.5)
    green_cast = measure_green_cast(sample.degraded)
    if not green_cast:
        return sample
    red, green, blue = sample.reference
    magenta = smooth_map(0.85 * red + 0.15 * blue - green - 0.01, 8).clip(0)
    reference = sample.reference + green_cast * make_color((-0.55, 0.25, 0.1)) * magenta
    return sample._replace(
        reference=reference.clip(0, 1),
        color_confidence=0.6 * green_cast,
        magenta_penalty_weight=0.6 * green_cast,
    )


def generate_augmented_pair(context: SampleContext) -> TrainingSample:
    """Return a real pair, often with a slightly changed input, so that it is not memorized."""
    sample, rng = generate_real_pair(context), context.rng
    if rng.random() < 0.25:
        sample = rotate_sample(sample, rng)
    if rng.random() < 0.45:
        sample = sample._replace(degraded=jitter_photometry(sample.degraded, rng))
    # Unpaired images are often compressed, so sharpness would otherwise reveal `gate_target`.
    if rng.random() < 0.25:
        sample = sample._replace(degraded=compress_jpeg(sample.degraded, rng, min_scale=0.6))
    return sample


def generate_water_jittered_pair(context: SampleContext) -> TrainingSample:
    """Return a real pair whose input has another water color, or rarely a black surround."""
    sample, rng = generate_real_pair(context)._replace(weight=1), context.rng
    if rng.random() < 0.5:
        sample = rotate_sample(sample, rng)
    if rng.random() < 0.08:
        spotlight = generate_spotlight(rng, sample.degraded, 0.3)
        lit_mask = (8 * (spotlight - rng.uniform(0.2, 0.6))).clip(0, 1)
        return sample._replace(
            degraded=sample.degraded * lit_mask, reference=sample.reference * lit_mask
        )
    return sample._replace(degraded=jitter_water_color(sample.degraded, rng))


def generate_color_pretraining_sample(context: SampleContext) -> TrainingSample:
    """Return a mildly augmented pair: the general mixture makes the color predictor worse."""
    sample, rng = context.sample_pair(), context.rng
    degraded, reference = sample.degraded, sample.reference
    selector = rng.random()
    if selector < 0.08:
        degraded = simulate_underwater(reference, rng)
    elif selector < 0.13:
        degraded = degraded ** rng.uniform(1, 1.4) * generate_spotlight(rng, degraded, 1)
        degraded = degraded * sample_log_uniform(rng, 0.12, 0.55)
    elif selector < 0.2:
        degraded = reference
    elif selector > 0.65:
        degraded = jitter_photometry(degraded, rng)
    if rng.random() < 0.15:
        text_mask = generate_text_mask(rng, degraded)
        text_color = make_color((1, 1, 1) if rng.random() < 0.75 else (1, 1, 0))
        degraded = lerp(degraded, text_color, text_mask)
        reference = lerp(reference, text_color, text_mask)
    return TrainingSample(degraded, reference)
