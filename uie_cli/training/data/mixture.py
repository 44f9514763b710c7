"""The sample generators of `--general`, and their frequencies."""

from uie_cli.training.data import lighting_samples, paired_samples, unpaired_samples, water_samples
from uie_cli.training.data.dataset import SampleGenerator


def _interleave_generators(counts: dict[SampleGenerator, int]) -> list[SampleGenerator]:
    """Repeat each generator `counts` times, evenly spaced, so that any batch is representative."""
    slots = [
        ((index + 0.5) / count, generator)
        for generator, count in counts.items()
        for index in range(count)
    ]
    return [generator for _, generator in sorted(slots, key=lambda slot: slot[0])]


GENERAL_MIXTURE = _interleave_generators(
    {
        paired_samples.generate_augmented_pair: 25,
        paired_samples.generate_water_jittered_pair: 3,
        water_samples.generate_submerged_sample: 5,
        water_samples.generate_faint_backscatter_sample: 5,
        lighting_samples.generate_underexposed_sample: 4,
        lighting_samples.generate_spotlight_sample: 7,
        water_samples.generate_open_water_sample: 6,
        water_samples.generate_turbid_water_sample: 2,
        water_samples.generate_waterline_sample: 2,
        unpaired_samples.generate_unedited_sample: 5,
        unpaired_samples.generate_finished_sample: 7,
        unpaired_samples.generate_in_air_sample: 10,
        lighting_samples.generate_black_background_sample: 3,
        lighting_samples.generate_red_cast_sample: 2,
        lighting_samples.generate_partial_strobe_sample: 5,
        lighting_samples.generate_lamp_cone_sample: 3,
    }
)
VALIDATION_SAMPLE_COUNT = 6 * len(GENERAL_MIXTURE)
