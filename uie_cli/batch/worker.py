"""Run jobs with one loaded model. Local threads and cluster workers use the same code."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch

from uie_cli.batch.analysis import AnalysisResult, analyze_image, analyze_video
from uie_cli.batch.jobs import BatchStage, FileResult, Job
from uie_cli.batch.process_image import LoadedImage, load_job_image, process_image
from uie_cli.concurrency import MemoryLimiter
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.enhancer import Enhancer
from uie_cli.errors import UieError, format_exception_message
from uie_cli.models.weights import ResolvedWeights
from uie_cli.options import Batch
from uie_cli.progress import WAIT_POLL_SECONDS, ProgressCallback, make_message_callback

T = TypeVar("T")
StageResult = AnalysisResult | FileResult

# On the CPU, torch and OpenCV raise generic exception types when an allocation fails.
OUT_OF_MEMORY_PATTERN = re.compile(
    "allocate memory|not enough memory|insufficient memory|bad_?alloc", re.IGNORECASE
)
PEAK_BYTES_PER_PIXEL = 14  # at 16 bits: the input file, the pixels and the encoded result
MAX_BATCHED_PIXELS = 1_000_000  # Images up to this size share a network batch.


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return bool(OUT_OF_MEMORY_PATTERN.search(str(error)))


def _should_predict(stage: BatchStage, job: Job) -> bool:
    """Return whether `stage` runs the network on the image of `job`."""
    if stage == "survey":
        return True
    return job.consistency != "lock" and (job.needs_preview or job.has_pending_corrected_output)


class Worker:
    """Runs the jobs of `batch` with `weights`. Threads may share one instance.

    `on_progress` receives frame counts, tile counts and messages about waits. It may raise a
    `BaseException` to cancel a job.
    """

    def __init__(
        self, batch: Batch, weights: ResolvedWeights, on_progress: ProgressCallback
    ) -> None:
        self._batch = batch
        self._on_progress = on_progress
        self._memory_limiter = MemoryLimiter()
        self.enhancer = Enhancer(batch.engine, batch.look, weights)

    def run_stage(self, stage: BatchStage, jobs: Iterable[Job]) -> Iterator[StageResult]:
        """Run `stage` on each of `jobs`, and yield one result per job, in any order."""
        small_images: list[LoadedImage] = []
        on_wait = make_message_callback(self._on_progress)
        for job in jobs:
            if job.is_video:
                yield self._try_action(job, partial(self._run_video, stage, job))
                continue
            with self._memory_limiter.reserve_memory(on_wait, WAIT_POLL_SECONDS) as acquire_bytes:
                loaded = self._try_action(job, partial(self._load_image, stage, job, acquire_bytes))
                if isinstance(loaded, FileResult):
                    yield loaded
                elif loaded.thumbnail is None or loaded.image.pixels.size > 3 * MAX_BATCHED_PIXELS:
                    yield from self._run_images(stage, [loaded], pad_batch=False)
                else:
                    small_images.append(loaded)
                    if len(small_images) == self.enhancer.batch_size:
                        yield from self._run_images(stage, small_images, pad_batch=True)
                        small_images.clear()
                del loaded  # Free the pixels before the next file is decoded.
        if small_images:
            yield from self._run_images(stage, small_images, pad_batch=True)

    def _try_action(self, job: Job, action: Callable[[], T]) -> T | FileResult:
        """Return `action()`, or a failure for `job`, so that one file cannot stop the batch."""
        try:
            return action()
        except (UieError, OSError) as error:
            message = format_exception_message(error)
        except Exception as error:
            if _is_out_of_memory(error):
                look, engine = self._batch.look, self._batch.engine
                message = (
                    f"not enough memory with --size={look.size or self.enhancer.size}, "
                    f"--tile={look.tile}, --batch-size={engine.batch_size}: reduce one of them"
                )
            else:
                message = (
                    f"internal error: {type(error).__name__}: {format_exception_message(error)}"
                )
        return FileResult(job.input_path, "failed", cause=message)

    def _load_image(
        self, stage: BatchStage, job: Job, acquire_bytes: Callable[[int], None]
    ) -> LoadedImage:
        def reserve_pixels(pixel_count: int) -> None:
            acquire_bytes(PEAK_BYTES_PER_PIXEL * pixel_count)

        needs_thumbnail = _should_predict(stage, job)
        return load_job_image(job, self.enhancer, reserve_pixels, needs_thumbnail=needs_thumbnail)

    def _run_images(
        self, stage: BatchStage, images: list[LoadedImage], *, pad_batch: bool
    ) -> Iterator[StageResult]:
        """Run `stage` on `images`, of which either all or none have a thumbnail."""
        thumbnails = [loaded.thumbnail for loaded in images if loaded.thumbnail is not None]
        predict = partial(self.enhancer.predict_corrections, thumbnails, pad_batch=pad_batch)
        corrections = self._try_action(images[0].job, predict)
        for index, loaded in enumerate(images):
            if isinstance(corrections, FileResult):
                yield replace(corrections, input=loaded.job.input_path)
                continue
            correction = corrections[index] if corrections else None
            yield self._try_action(loaded.job, partial(self._run_image, stage, loaded, correction))

    def _run_image(
        self, stage: BatchStage, loaded: LoadedImage, correction: Correction | None
    ) -> StageResult:
        if stage == "survey":
            return analyze_image(loaded, correction)
        outputs = self._batch.outputs
        return process_image(self.enhancer, outputs, self._on_progress, loaded, correction)

    def _run_video(self, stage: BatchStage, job: Job) -> StageResult:
        if stage == "survey":
            return analyze_video(self.enhancer, self._on_progress, job)
        from uie_cli.batch.process_video import process_video  # Requires the video extra.

        return process_video(self.enhancer, self._batch.outputs, self._on_progress, job)
