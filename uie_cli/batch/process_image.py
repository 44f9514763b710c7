"""Read one image, and write its pending outputs."""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from uie_cli.batch.jobs import FileResult, Job, OutputKind
from uie_cli.batch.option_checks import has_neutral_adjustments, is_quality_used
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.enhancer import Enhancer
from uie_cli.enhance.visualization import (
    render_edge_map,
    render_light_field_map,
    render_restored_light_field_map,
    render_sketch_map,
)
from uie_cli.media.codecs import check_file_header, decode_image, encode_image
from uie_cli.media.codecs.conversion import list_copy_notes, list_result_notes
from uie_cli.media.content_hash import hash_image_content
from uie_cli.media.file_types import FORMATS_BY_SUFFIX, get_suffix
from uie_cli.media.image import DecodedImage
from uie_cli.media.resize import join_side_by_side, make_preview
from uie_cli.options import ImageFormat, Look, Outputs
from uie_cli.progress import ProgressCallback, ProgressEvent
from uie_cli.report.previews import make_preview_pair, write_preview
from uie_cli.storage.schemas import ResultMetadata
from uie_cli.temporal.statistics import compute_frame_statistics, is_frame_unchanged

COMPARISON_SIZE = 2048  # the maximum edge length of each half of a `--compare` image
MAX_DISCARDED_CHANGE = 3 / 255  # An image that is left alone is copied if no region changes more.


class LoadedImage(NamedTuple):
    """A job with its decoded input."""

    job: Job
    image: DecodedImage
    input_hash: str
    thumbnail: Tensor | None  # None if no correction is to be predicted


def load_job_image(
    job: Job, enhancer: Enhancer, reserve_pixels: Callable[[int], None], *, needs_thumbnail: bool
) -> LoadedImage:
    """Decode the input of `job`, and make the thumbnail for `enhancer` if `needs_thumbnail`.

    `reserve_pixels` receives the pixel count before decoding, and may block.
    """
    path = Path(job.input_path)
    check_file_header(path)
    data = path.read_bytes()
    # A balance for each image would give equal sensor values different colors within a group.
    is_independent = job.consistency == "none"
    image = decode_image(data, path.suffix, reserve_pixels, adapt_white_balance=is_independent)
    thumbnail = enhancer.make_thumbnail(image) if needs_thumbnail else None
    input_hash = hashlib.sha256(memoryview(data)[: job.input_size]).hexdigest()
    return LoadedImage(job, image, input_hash, thumbnail)


def _get_output_format(job: Job, kind: OutputKind) -> ImageFormat:
    return FORMATS_BY_SUFFIX[get_suffix(job.outputs[kind])]


def _resolve_correction(
    loaded: LoadedImage, predicted: Correction | None
) -> tuple[Correction, bool]:
    """Return the correction to apply, and whether it leaves the image almost unchanged."""
    job = loaded.job
    if predicted is None or loaded.thumbnail is None:
        return Correction.from_array(job.locked_matrix or ()), False
    correction = predicted
    if job.temporal_offset_matrix:
        correction = predicted.with_temporal_offset(job.temporal_offset_matrix)
    return correction, is_frame_unchanged(compute_frame_statistics(loaded.thumbnail, correction))


def _should_copy_input(
    loaded: LoadedImage, correction: Correction, look: Look, *, is_unchanged: bool
) -> bool:
    """Return whether the result would equal the input, which encoding could only degrade."""
    result_format = _get_output_format(loaded.job, "result")
    if loaded.image.format != result_format or not has_neutral_adjustments(look):
        return False
    if look.strength == 0:
        return True
    if not is_unchanged or loaded.thumbnail is None or look.detail or look.size == "native":
        return False
    # `is_unchanged` is a mean, which can hide the correction of a small subject.
    change = correction.with_options(look).apply(loaded.thumbnail) - loaded.thumbnail
    return bool(change.abs().max() < MAX_DISCARDED_CHANGE)


def process_image(
    enhancer: Enhancer,
    outputs: Outputs,
    on_progress: ProgressCallback,
    loaded: LoadedImage,
    predicted: Correction | None,
) -> FileResult:
    """Write the pending outputs and the preview of one image.

    Args:
        enhancer: The model and the look.
        outputs: The encoding options.
        on_progress: Receives tile counts and messages.
        loaded: The job and its image, whose pixels are corrected in place.
        predicted: The correction for `loaded.thumbnail`, or None if there is no thumbnail.
    """
    job, image = loaded.job, loaded.image
    content_hash, metadata = hash_image_content(image), job.stored_metadata

    def report_progress(event: ProgressEvent) -> None:
        on_progress(event._replace(path=job.input_path))

    def commit_output(kind: OutputKind) -> AbstractContextManager[Path]:
        return job.commit_output(
            kind,
            loaded.input_hash,
            content_hash,
            lambda: metadata,
            on_progress,
            overwrite=outputs.overwrite,
        )

    def write_if_pending(kind: OutputKind, render: Callable[[], DecodedImage]) -> None:
        if kind not in job.pending_outputs:
            return
        data = encode_image(render(), _get_output_format(job, kind), outputs.quality)
        with commit_output(kind) as temporary_path:
            temporary_path.write_bytes(data)

    write_if_pending("edges", lambda: render_edge_map(image))
    write_if_pending("lightfield", lambda: render_light_field_map(image))
    write_if_pending("restored", lambda: render_restored_light_field_map(image, enhancer.model))
    write_if_pending("sketch", lambda: render_sketch_map(image, enhancer.model))
    if not job.needs_preview and not job.has_pending_corrected_output:
        return job.make_result(metadata, content_hash)

    correction, is_unchanged = _resolve_correction(loaded, predicted)
    preview_pair = make_preview_pair(image, correction) if job.needs_preview else None
    if job.has_pending_corrected_output:
        before = make_preview(image, COMPARISON_SIZE) if "compare" in job.pending_outputs else image
        look = enhancer.look.with_edit(job.edit)
        if _should_copy_input(loaded, correction, look, is_unchanged=is_unchanged):
            notes = list_copy_notes(image)
            if outputs.quality != Outputs.quality and is_quality_used(job.outputs["result"]):
                notes.append("it is unchanged, so it was copied and --quality was not applied")
            metadata = ResultMetadata(notes, is_unchanged, job.edit)
            if "result" in job.pending_outputs:
                with commit_output("result") as temporary_path:
                    shutil.copyfile(job.input_path, temporary_path)
        else:
            notes = list_result_notes(image, _get_output_format(job, "result"))
            metadata = ResultMetadata(notes, is_unchanged, job.edit)
            enhancer.apply_correction(image, correction, look, report_progress)
            write_if_pending("result", lambda: image)
        write_if_pending(
            "compare", lambda: join_side_by_side(before, make_preview(image, COMPARISON_SIZE))
        )
    if preview_pair:
        write_preview(job.preview_path, [preview_pair])
    return job.make_result(metadata, content_hash)
