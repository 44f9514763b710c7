"""Which options affect a run. Each option is used, refused, or named in a warning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uie_cli.batch.jobs import Job
from uie_cli.errors import UsageError
from uie_cli.media.file_types import FORMATS_BY_SUFFIX, get_suffix
from uie_cli.models.weights import ResolvedWeights
from uie_cli.options import SLIDER_RANGES, Batch, Look, Outputs

LOSSY_FORMATS = ("jpg", "webp")
NEUTRAL_EDIT = {name: float(default) for name, (_, _, default) in SLIDER_RANGES.items()}


def has_neutral_adjustments(look: Look) -> bool:
    """Return whether each slider of `look`, except for the strength, has its default value."""
    return look.get_slider_values() | {"strength": NEUTRAL_EDIT["strength"]} == NEUTRAL_EDIT


def is_denoiser_used(look: Look, weights: ResolvedWeights) -> bool:
    """Return whether `look` runs the detail pass, which `--size native` can imply."""
    return look.detail or (
        look.size == "native" and weights.color.metadata.config.has_color_predictor
    )


def is_tile_size_used(look: Look, weights: ResolvedWeights) -> bool:
    """Return whether `look.tile` can affect a result."""
    config = weights.color.metadata.config
    size = look.size or (config.size if config.has_color_predictor else "native")
    return look.detail or size == "native" or size > look.tile


def is_quality_used(output_path: str) -> bool:
    """Return whether `--quality` applies to the format of `output_path`."""
    return FORMATS_BY_SUFFIX.get(get_suffix(output_path)) in LOSSY_FORMATS


def resolve_working_size(batch: Batch, weights: ResolvedWeights) -> Batch:
    """Return `batch` with the working size that its consistency mode needs.

    An image-to-image model runs on every pixel by default, which leaves no correction to smooth or
    lock. Those modes therefore default to the size that the model was trained at.
    """
    config = weights.color.metadata.config
    needs_correction = batch.get_consistency(is_video=False) != "none"
    if needs_correction and batch.look.size is None and not config.has_color_predictor:
        return replace(batch, look=replace(batch.look, size=config.size))
    return batch


def _check_weights(batch: Batch, weights: ResolvedWeights) -> None:
    path, config = weights.color.path, weights.color.metadata.config
    if batch.outputs.sketch and (config.model != "lfnet" or config.ablation == "no-sketch"):
        raise UsageError(f"--sketch requires LF-Net's sketch branch, which {path.name} lacks")
    writes_network_pixels = batch.look.size == "native" and not config.has_color_predictor
    if writes_network_pixels and batch.get_consistency(is_video=False) != "none":
        raise UsageError(
            f"with {path.name}, --size native writes the network's pixels directly, so there is "
            "no correction to smooth, lock, save or reuse"
        )


def check_options(batch: Batch, weights: ResolvedWeights, result_name: str | None) -> None:
    """Raise `UsageError` if the options in `batch` contradict each other or `weights`.

    `result_name` is the file name passed to `-o`, if any.
    """
    _check_weights(batch, weights)
    look, image_format = batch.look, batch.outputs.format
    prediction_options = {
        "--levels": look.levels is not None,
        "--always": look.always,
        "--size": isinstance(look.size, int),
    }
    if batch.correction and (flags := _list_set_flags(prediction_options)):
        raise UsageError(f"--correction is applied as saved: leave out {', '.join(flags)}")
    named_format = FORMATS_BY_SUFFIX.get(get_suffix(result_name or ""))
    if image_format and named_format and image_format != named_format:
        raise UsageError(
            f"--format {image_format} contradicts -o {result_name}: leave out --format"
        )
    if (
        batch.lut
        and batch.save_correction
        and batch.lut.resolve() == batch.save_correction.resolve()
    ):
        raise UsageError(f"--save-correction and --lut are both {batch.lut}: use two paths")


def _list_set_flags(is_set: dict[str, bool]) -> list[str]:
    return [flag for flag in is_set if is_set[flag]]


def _iter_ineffective_options(
    batch: Batch, weights: ResolvedWeights, jobs: Sequence[Job]
) -> Iterator[tuple[dict[str, bool], str]]:
    """Yield options that cannot affect `jobs`: whether each flag is set, and the reason."""
    look, engine, outputs = batch.look, batch.engine, batch.outputs
    if all(job.is_video for job in jobs):
        image_options = {
            "--format": outputs.format is not None,
            "--compare": outputs.compare,
            "--edges": outputs.edges,
            "--lightfield": outputs.lightfield,
            "--sketch": outputs.sketch,
        }
        yield image_options, "no input is an image"
    if not any(job.is_video for job in jobs):
        video_options = {
            "--codec": outputs.codec is not None,
            "--crf": outputs.crf is not None,
            "--sdr": outputs.sdr,
        }
        yield video_options, "no input is a video"
        if batch.cluster:
            yield {"--jobs": engine.jobs is not None}, "`dask worker --nthreads` sets the count"
    if not any(is_quality_used(path) for job in jobs for path in job.outputs.values()):
        yield {"--quality": outputs.quality != Outputs.quality}, "no output is JPEG or WebP"
    if not is_tile_size_used(look, weights):
        yield (
            {"--tile": look.tile != Look.tile},
            "it needs --detail, or a --size larger than the tile",
        )
    if not weights.color.metadata.gate_enabled:
        yield {"--always": look.always}, "these weights already correct every image"
    if batch.correction and not is_denoiser_used(look, weights) and not outputs.sketch:
        model_options = {
            "--model": bool(engine.model),
            "--preset": bool(engine.preset),
            "--weights": bool(engine.weights),
        }
        yield model_options, "--correction runs no network"
    if not any(job.edit.get("strength", look.strength) for job in jobs):
        correction_options = {
            "--levels": look.levels is not None,
            "--always": look.always,
            "--size": look.size is not None,
            "--detail": look.detail,
        }
        yield correction_options, "the strength is 0"


def list_option_warnings(batch: Batch, weights: ResolvedWeights, jobs: Sequence[Job]) -> list[str]:
    """Return a message for each option in `batch` that has no effect on any of `jobs`."""
    if not jobs:
        return []
    return [
        f"{flag} has no effect: {reason}"
        for options, reason in _iter_ineffective_options(batch, weights, jobs)
        for flag in _list_set_flags(options)
    ]
