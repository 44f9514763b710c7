"""The analysis stage of `smooth` and `lock`: per-input statistics, and each group's matrices."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uie_cli.batch.jobs import FileResult, Job
from uie_cli.batch.process_image import LoadedImage
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.enhancer import Enhancer
from uie_cli.media.metadata import exif
from uie_cli.progress import ProgressCallback, ProgressEvent
from uie_cli.storage.listing import get_natural_sort_key
from uie_cli.temporal.global_fit import fit_global_matrix
from uie_cli.temporal.smoothing import smooth_image_corrections
from uie_cli.temporal.statistics import FRAME_STATISTICS_DTYPE, compute_frame_statistics

MAX_LOCK_FILES = 1000  # `lock` is fitted to at most this many evenly spaced files of a group
MAX_LOCK_FRAMES = 200  # per video, approximately
MIN_LOCK_FRAME_INTERVAL_SECONDS = 0.5
MATRIX_DECIMALS = 6


@dataclass(frozen=True)
class AnalysisResult:
    """The statistics of one input."""

    input: str
    statistics: bytes  # one `FRAME_STATISTICS_DTYPE` record for each analyzed frame


def analyze_image(loaded: LoadedImage, correction: Correction | None) -> AnalysisResult:
    """Return the statistics of `loaded` under its predicted `correction`."""
    assert correction is not None
    assert loaded.thumbnail is not None
    capture_time = exif.read_capture_time(loaded.image.exif)
    statistics = compute_frame_statistics(loaded.thumbnail, correction, capture_time)
    return AnalysisResult(loaded.job.input_path, statistics.tobytes())


def analyze_video(enhancer: Enhancer, on_progress: ProgressCallback, job: Job) -> AnalysisResult:
    """Return the statistics of evenly spaced frames of the video of `job`."""
    from uie_cli.media.video.reader import VideoReader  # Requires the video extra.

    reader, statistics = VideoReader(Path(job.input_path)), bytearray()
    interval = max(reader.duration_seconds / MAX_LOCK_FRAMES, MIN_LOCK_FRAME_INTERVAL_SECONDS)
    for frame in reader.sample_frames(interval):
        thumbnail = enhancer.make_thumbnail(reader.frame_to_image(frame))
        (correction,) = enhancer.predict_corrections([thumbnail])
        statistics += compute_frame_statistics(thumbnail, correction, frame.time).tobytes()
        index = int(frame.time * float(reader.frame_rate))
        on_progress(ProgressEvent("survey", index, reader.frame_count, "frames", job.input_path))
    return AnalysisResult(job.input_path, bytes(statistics))


def _select_jobs_to_analyze(group: Sequence[Job]) -> Sequence[Job]:
    if group[0].consistency == "lock":
        return group[:: math.ceil(len(group) / MAX_LOCK_FILES)]
    return group


def assign_group_corrections(
    groups: Sequence[Sequence[Job]],
    run_analysis: Callable[[list[Job]], Iterable[AnalysisResult | FileResult]],
) -> tuple[list[Job], list[FileResult]]:
    """Compute the `locked_matrix` or the `temporal_offset_matrix` of each job in `groups`.

    Args:
        groups: The jobs of each directory.
        run_analysis: Runs the analysis stage, and yields one result per job in any order.

    Returns:
        Copies of the jobs with their matrices, and the results of the inputs that failed.
    """
    groups = [
        sorted(group, key=lambda job: get_natural_sort_key(job.input_path)) for group in groups
    ]
    selected_jobs = [job for group in groups for job in _select_jobs_to_analyze(group)]
    # Use one buffer: small long-lived arrays between large short-lived ones fragment the heap by
    # gigabytes.
    buffer, spans, failures = bytearray(), dict[str, slice](), list[FileResult]()
    for result in run_analysis(selected_jobs):
        if isinstance(result, FileResult):
            failures.append(result)
        else:
            spans[result.input] = slice(len(buffer), len(buffer) + len(result.statistics))
            buffer += result.statistics
    updated_jobs = []
    for group in groups:
        analyzed_jobs = [job for job in group if job.input_path in spans]
        if not analyzed_jobs:
            continue
        records = b"".join(buffer[spans[job.input_path]] for job in analyzed_jobs)
        statistics = np.frombuffer(records, FRAME_STATISTICS_DTYPE)
        if group[0].consistency == "lock":
            matrix = fit_global_matrix(statistics).round(MATRIX_DECIMALS).tolist()
            updated_jobs += [job._replace(locked_matrix=matrix) for job in group]
            continue
        for job, offset in zip(analyzed_jobs, smooth_image_corrections(statistics), strict=True):
            # Adding 0 turns -0.0 into 0.0, so that equal matrices have equal hashes.
            matrix = (offset.round(MATRIX_DECIMALS) + 0).tolist()
            updated_jobs.append(job._replace(temporal_offset_matrix=matrix))
    return updated_jobs, failures
