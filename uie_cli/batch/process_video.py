"""Read one video, and write its result and its preview."""

import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path

from uie_cli.batch.jobs import FileResult, Job
from uie_cli.batch.option_checks import has_neutral_adjustments
from uie_cli.color.pixels import Pixels
from uie_cli.concurrency import map_with_prefetch
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.enhancer import Enhancer
from uie_cli.media.content_hash import hash_file_content
from uie_cli.media.file_types import get_suffix
from uie_cli.media.image import DecodedImage
from uie_cli.media.letterbox import detect_letterbox
from uie_cli.media.video.reader import Frame, VideoReader
from uie_cli.media.video.writer import FrameTransform, transcode_video
from uie_cli.options import Look, Outputs
from uie_cli.progress import ProgressCallback, ProgressEvent
from uie_cli.report.previews import (
    PREVIEW_SIZE,
    VIDEO_PREVIEW_FRAME_COUNT,
    make_preview_pair,
    write_preview,
)
from uie_cli.storage.manifest import hash_file
from uie_cli.storage.schemas import ResultMetadata
from uie_cli.temporal.keyframes import (
    LUMA_THUMBNAIL_SIZE,
    Keyframe,
    interpolate_correction,
    select_keyframes,
)
from uie_cli.temporal.smoothing import smooth_video_corrections
from uie_cli.temporal.statistics import Array, compute_frame_statistics, is_frame_unchanged

MAX_THREAD_COUNT = 8  # Each thread holds frames, and the codecs have threads of their own.
KEYFRAME_BATCH_SIZE = 2
ASSUMED_FRAME_COUNT = 100  # spaces the preview frames if the container states no count


def _get_thread_count(enhancer: Enhancer) -> int:
    return 1 if enhancer.is_tiled else min(enhancer.worker_count, MAX_THREAD_COUNT)


def _predict_keyframes(
    reader: VideoReader, enhancer: Enhancer, frames: list[Frame]
) -> list[tuple[Keyframe, Array]]:
    """Return the keyframe and the statistics of each of `frames`, from one network batch."""
    excludes_letterbox = enhancer.model.config.has_color_predictor
    thumbnails, regions = [], []
    for frame in frames:
        image = reader.frame_to_image(frame)
        thumbnails.append(enhancer.make_thumbnail(image))
        regions.append(detect_letterbox(image) if excludes_letterbox else (slice(None),) * 2)
    corrections = enhancer.predict_corrections(thumbnails)
    predictions = []
    for frame, thumbnail, region, correction in zip(
        frames, thumbnails, regions, corrections, strict=True
    ):
        luma_thumbnail = reader.make_luma_thumbnail(frame, region, LUMA_THUMBNAIL_SIZE)
        keyframe = Keyframe(frame.time, correction, region, luma_thumbnail)
        predictions.append((keyframe, compute_frame_statistics(thumbnail, correction, frame.time)))
    return predictions


def _iter_keyframes(
    job: Job, reader: VideoReader, enhancer: Enhancer, pool: Executor
) -> Iterator[tuple[Keyframe, Array]]:
    """Yield each keyframe with its statistics. Without `smooth`, every frame is a keyframe.

    This decodes the video separately and ahead of the encoder, so no frames are buffered.
    """
    frames: Iterator[Frame] = reader.iter_frames()
    if job.consistency == "smooth":
        frames = select_keyframes(reader, frames)
    batches = iter(lambda: list(islice(frames, KEYFRAME_BATCH_SIZE)), [])
    predict_batch = partial(_predict_keyframes, reader, enhancer)
    predictions: Iterator[tuple[Keyframe, Array]] = chain.from_iterable(
        map_with_prefetch(pool, predict_batch, batches, _get_thread_count(enhancer))
    )
    if job.consistency != "smooth":
        yield from predictions
        return
    predictions, lookahead = tee(predictions)
    adjustments = smooth_video_corrections(statistics for _, statistics in lookahead)
    for (keyframe, statistics), adjustment in zip(predictions, adjustments, strict=True):
        correction = keyframe.correction.with_temporal_offset(*adjustment)
        yield keyframe._replace(correction=correction), statistics


def _select_preview_indices(frame_count: int) -> set[int]:
    """Return evenly spaced frame indices, and 0 in case the video is truncated."""
    step = max((frame_count or ASSUMED_FRAME_COUNT) // VIDEO_PREVIEW_FRAME_COUNT, 1)
    start = step // 2 if frame_count else 0
    return {0, *range(start, step * VIDEO_PREVIEW_FRAME_COUNT, step)}


class FrameProcessor:
    """Corrects the frames of one video, and collects those for its preview."""

    def __init__(
        self,
        job: Job,
        reader: VideoReader,
        enhancer: Enhancer,
        pool: Executor,
        on_progress: ProgressCallback,
    ) -> None:
        self._job = job
        self._reader = reader
        self._enhancer = enhancer
        self._on_progress = on_progress
        self._look = enhancer.look.with_edit(job.edit)
        is_locked = job.consistency == "lock"
        self._keyframes = iter(()) if is_locked else _iter_keyframes(job, reader, enhancer, pool)
        self._is_unchanged = not is_locked
        self._enclosing_keyframes = deque[Keyframe](maxlen=2)
        self._frame_index = -1
        self._preview_indices = (
            _select_preview_indices(reader.frame_count) if job.needs_preview else set()
        )
        self._preview_pairs: dict[int, tuple[Pixels, Pixels]] = {}

    def _prepare_correction(self, frame: Frame) -> Callable[[], Correction]:
        """Advance to the next `frame`. The returned function may be called on any thread."""
        self._frame_index += 1
        keyframes = self._enclosing_keyframes
        while not keyframes or keyframes[-1].time < frame.time:
            prediction = next(self._keyframes, None)
            if prediction is None:
                break
            keyframe, statistics = prediction
            keyframes.append(keyframe)
            self._is_unchanged &= is_frame_unchanged(statistics)
        return partial(self._compute_correction, self._frame_index, frame, tuple(keyframes))

    def _compute_correction(
        self, index: int, frame: Frame, keyframes: tuple[Keyframe, ...]
    ) -> Correction:
        """Return the correction of `frame`, and keep its preview if `index` is selected."""
        if keyframes:
            correction = interpolate_correction(self._reader, frame, keyframes[0], keyframes[-1])
        else:
            correction = Correction.from_array(self._job.locked_matrix or ())
        if index in self._preview_indices:
            image = self._reader.frame_to_image(frame)
            self._preview_pairs[index] = make_preview_pair(image, correction, PREVIEW_SIZE // 2)
        return correction

    def _report_progress(self, completed: int) -> None:
        total, path = self._reader.frame_count, self._job.input_path
        self._on_progress(ProgressEvent("enhance", completed, total, "frames", path))

    def make_transform(self, frame: Frame) -> FrameTransform:
        """Return the transform that corrects `frame`. Call this for each frame, in order."""
        compute_correction = self._prepare_correction(frame)
        index = self._frame_index

        def correct_image(image: DecodedImage) -> None:
            self._enhancer.apply_correction(
                image, compute_correction(), self._look, lambda _: self._report_progress(index)
            )

        is_pointwise = not self._look.detail and self._look.size != "native"
        return FrameTransform(correct_image, is_pointwise=is_pointwise)

    def run_steps(self, steps: Generator[None]) -> None:
        """Exhaust `steps`, which yields once for each frame, and report the progress."""
        with closing(steps):
            for completed, _ in enumerate(steps, 1):
                self._report_progress(completed)

    def collect_preview_frames(self) -> Generator[None]:
        """Compute the preview without encoding a result. Yield once for each frame."""
        for frame in self._reader.iter_frames():
            compute_correction = self._prepare_correction(frame)
            if self._frame_index in self._preview_indices:
                compute_correction()
            yield

    def get_metadata(self) -> ResultMetadata:
        """Return the metadata of the result, once all frames are processed."""
        return ResultMetadata(list(self._reader.notes), self._is_unchanged, self._job.edit)

    def write_preview(self) -> None:
        """Write the preview, if any frames were collected."""
        if indices := sorted(self._preview_pairs)[-VIDEO_PREVIEW_FRAME_COUNT:]:
            write_preview(self._job.preview_path, [self._preview_pairs[index] for index in indices])


def _should_copy_input(job: Job, look: Look, outputs: Outputs) -> bool:
    """Return whether the edit of `job` is "Keep the original", and no conversion is requested."""
    is_converted = outputs.codec is not None or outputs.crf is not None or outputs.sdr
    return (
        job.edit.get("strength") == 0
        and has_neutral_adjustments(look.with_edit(job.edit))
        and get_suffix(job.input_path) == get_suffix(job.outputs["result"])
        and not is_converted
    )


def process_video(
    enhancer: Enhancer, outputs: Outputs, on_progress: ProgressCallback, job: Job
) -> FileResult:
    """Write the pending result and the preview of one video.

    Args:
        enhancer: The model and the look.
        outputs: The encoding options.
        on_progress: Receives frame counts and messages.
        job: The video's job.
    """
    path, thread_count = Path(job.input_path), _get_thread_count(enhancer)
    reader = VideoReader(path, sdr=outputs.sdr)
    content_hash = hash_file_content(path) if job.pending_outputs else job.stored_content_hash

    def commit_result(get_metadata: Callable[[], ResultMetadata]) -> AbstractContextManager[Path]:
        input_hash = hash_file(path, job.input_size)
        return job.commit_output(
            "result",
            input_hash,
            content_hash,
            get_metadata,
            on_progress,
            overwrite=outputs.overwrite,
        )

    with ThreadPoolExecutor(thread_count) as pool:
        processor = FrameProcessor(job, reader, enhancer, pool, on_progress)
        if job.pending_outputs and not _should_copy_input(job, enhancer.look, outputs):
            suffix = get_suffix(job.outputs["result"])
            parallel_map = partial(map_with_prefetch, pool, max_pending=2 * thread_count)
            with commit_result(processor.get_metadata) as target:
                steps = transcode_video(
                    reader, target, suffix, outputs, processor.make_transform, parallel_map
                )
                processor.run_steps(steps)
            metadata = processor.get_metadata()
        else:
            metadata = job.stored_metadata
            if job.pending_outputs:
                metadata = ResultMetadata(edit=job.edit)
                with commit_result(lambda: metadata) as target:
                    shutil.copyfile(path, target)
            if job.needs_preview:
                processor.run_steps(processor.collect_preview_frames())
    processor.write_preview()
    return job.make_result(metadata, content_hash)
