"""Run jobs in threads of this process.

Each thread reads, corrects and writes one file at a time. The codecs and torch release the GIL, so
one thread's I/O overlaps another's computation, and each thread holds at most one large image.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from threading import Event

import cv2
import torch

from uie_cli.batch.jobs import BatchStage, Job
from uie_cli.batch.worker import StageResult, Worker
from uie_cli.concurrency import get_cpu_count
from uie_cli.models.weights import ResolvedWeights
from uie_cli.options import Batch
from uie_cli.progress import ProgressCallback, ProgressEvent, make_message_callback

POLL_INTERVAL_SECONDS = 0.2  # On Windows, Ctrl-C does not interrupt a wait without a timeout.


class JobCancelled(BaseException):
    """Raised in a worker thread when the run is interrupted. `except Exception` lets it pass."""


@contextmanager
def _set_library_thread_count(thread_count: int) -> Iterator[None]:
    """Set the number of threads within torch and OpenCV for the duration of the block."""
    torch_thread_count, opencv_thread_count = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(thread_count)
    cv2.setNumThreads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(torch_thread_count)
        cv2.setNumThreads(opencv_thread_count)


class ThreadExecutor:
    """Runs the jobs of `batch` with `weights`. `on_progress` is called from worker threads."""

    def __init__(
        self, batch: Batch, weights: ResolvedWeights, on_progress: ProgressCallback
    ) -> None:
        self._cancelled = Event()
        self._on_progress = on_progress
        self._worker = Worker(batch, weights, self._report_or_cancel)
        self.device = str(self._worker.enhancer.device)
        if self._worker.enhancer.is_tiled and (batch.engine.jobs or 1) > 1:
            make_message_callback(on_progress)(
                "--jobs has no effect: --detail and a large --size process one file at a time"
            )

    def run_stage(self, stage: BatchStage, jobs: Sequence[Job]) -> Generator[StageResult]:
        """Run `stage` on each of `jobs`, and yield the results as they complete."""
        enhancer = self._worker.enhancer
        if enhancer.is_tiled:  # torch parallelizes within each tile.
            # torch's default thread count ignores CPU quotas.
            thread_count = min(torch.get_num_threads(), get_cpu_count())
            with _set_library_thread_count(thread_count):
                yield from self._run_threads(stage, jobs, 1)
            return
        # The worker threads occupy all CPUs. One library thread each also makes results bit-exact.
        with _set_library_thread_count(1):
            image_jobs = [job for job in jobs if not job.is_video]
            yield from self._run_threads(stage, image_jobs, enhancer.worker_count)
            # A video distributes its frames over a thread pool of its own.
            yield from self._run_threads(stage, [job for job in jobs if job.is_video], 1)

    def _report_or_cancel(self, event: ProgressEvent) -> None:
        if self._cancelled.is_set():
            raise JobCancelled
        self._on_progress(event)

    def _run_threads(
        self, stage: BatchStage, jobs: Sequence[Job], thread_count: int
    ) -> Iterator[StageResult]:
        queued_jobs = deque(jobs)
        # A thread's `Future` in this queue signals that the thread has finished.
        results = SimpleQueue[StageResult | Future[None]]()

        def iter_queued_jobs() -> Iterator[Job]:
            while not self._cancelled.is_set():
                try:
                    yield queued_jobs.popleft()
                except IndexError:
                    return

        def run_thread() -> None:
            for result in self._worker.run_stage(stage, iter_queued_jobs()):
                results.put(result)

        with ThreadPoolExecutor(thread_count) as pool:
            running_count = min(thread_count, len(jobs))
            try:
                for _ in range(running_count):
                    pool.submit(run_thread).add_done_callback(results.put)
                while running_count:
                    try:
                        result = results.get(timeout=POLL_INTERVAL_SECONDS)
                    except Empty:
                        continue
                    if isinstance(result, Future):
                        running_count -= 1
                        result.result()  # Raises the thread's exception, if any.
                    else:
                        yield result
            except BaseException:
                self._cancelled.set()
                raise
