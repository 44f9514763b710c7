"""Run jobs on a Dask cluster whose workers share this file system. Only paths are sent."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from queue import Empty, SimpleQueue
from threading import Lock
from typing import TYPE_CHECKING, Any

from uie_cli.batch.jobs import BatchStage, FileResult, Job
from uie_cli.code_hash import compute_code_hash
from uie_cli.errors import (
    UieError,
    UsageError,
    format_exception_message,
    format_missing_extra_message,
)
from uie_cli.models.weights import ResolvedWeights, make_weights_path_absolute, resolve_weights
from uie_cli.options import Batch
from uie_cli.progress import WAIT_POLL_SECONDS, MessageCallback, ProgressEvent
from uie_cli.storage.manifest import hash_values

try:
    import distributed
except ImportError:
    raise UsageError(format_missing_extra_message("--cluster", "cluster")) from None

if TYPE_CHECKING:
    from uie_cli.batch.worker import StageResult, Worker

CONNECT_TIMEOUT_SECONDS = 4
SCHEDULER_TIMEOUT_SECONDS = 60
WORKER_TIMEOUT_SECONDS = 600
MESSAGE_TOPIC = "uie"  # of the Dask events that carry a worker's messages to the client
MAX_CHUNK_SIZE = 16  # images per Dask task
MIN_CHUNKS_PER_THREAD = 4  # for load balancing
_worker_lock = Lock()  # The threads of one Dask worker share one model.


def _compute_fingerprint(weights: ResolvedWeights) -> str:
    """Return a hash of all code and of `weights`."""
    color, denoiser = weights.color.metadata, weights.denoiser.metadata
    return hash_values(
        compute_code_hash(), color.digest, color.levels, color.gate_enabled, denoiser.digest
    )


def _send_message(event: ProgressEvent) -> None:
    if event.unit == "message":
        distributed.get_worker().log_event(MESSAGE_TOPIC, event.message)


@lru_cache(maxsize=1)
def _load_worker(batch: Batch, expected_fingerprint: str) -> "Worker":
    import cv2
    import torch

    from uie_cli.batch.worker import Worker

    weights = resolve_weights(batch.engine)
    if _compute_fingerprint(weights) != expected_fingerprint:
        raise UieError("a Dask worker has another version of uie, or of the weights")
    torch.set_num_threads(1)  # Dask's threads occupy all CPUs.
    cv2.setNumThreads(1)
    return Worker(batch, weights, _send_message)


def _run_chunk(
    batch: Batch, expected_fingerprint: str, stage: BatchStage, jobs: list[Job]
) -> tuple[str, list["StageResult"]]:
    """Run on a Dask worker. Return the name of its device, and one result per job."""
    with _worker_lock:
        worker = _load_worker(batch, expected_fingerprint)
    return str(worker.enhancer.device), list(worker.run_stage(stage, jobs))


def _with_absolute_paths(job: Job) -> Job:
    return job._replace(
        input_path=os.path.abspath(job.input_path),
        outputs={kind: os.path.abspath(path) for kind, path in job.outputs.items()},
        preview_path=os.path.abspath(job.preview_path),
    )


def _with_job_paths(result: "StageResult", job: Job) -> "StageResult":
    """Undo `_with_absolute_paths` in `result`, so that it has the paths that the user typed."""
    if isinstance(result, FileResult) and result.outputs:
        return replace(result, input=job.input_path, outputs=dict(job.outputs))
    return replace(result, input=job.input_path)


def _split_into_chunks(jobs: Sequence[Job], thread_count: int) -> list[list[Job]]:
    """Return one chunk for each video, followed by chunks of images."""
    size = len(jobs) // (MIN_CHUNKS_PER_THREAD * max(thread_count, 1))
    size = max(min(size, MAX_CHUNK_SIZE), 1)
    image_jobs = [job for job in jobs if not job.is_video]
    image_chunks = [image_jobs[start : start + size] for start in range(0, len(image_jobs), size)]
    return [[job] for job in jobs if job.is_video] + image_chunks


class DaskExecutor:
    """Runs the jobs of `batch` on the cluster at `batch.cluster`, which must have `weights`.

    `on_wait` receives a message when the client or a worker is waiting.
    """

    def __init__(self, batch: Batch, weights: ResolvedWeights, on_wait: MessageCallback) -> None:
        self._on_wait = on_wait
        self._batch = replace(batch, engine=make_weights_path_absolute(batch.engine))
        self._fingerprint = _compute_fingerprint(weights)
        self._devices: set[str] = set()
        try:
            self._client = distributed.Client(
                batch.cluster, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UieError(
                f"no Dask scheduler answers at {batch.cluster}: start one with `dask scheduler`"
            ) from error
        self._client.subscribe_topic(MESSAGE_TOPIC, lambda event: on_wait(event[1]))

    @property
    def device(self) -> str:
        return f"{', '.join(sorted(self._devices))} workers of {self._batch.cluster}"

    def run_stage(self, stage: BatchStage, jobs: Sequence[Job]) -> Generator["StageResult"]:
        """Run `stage` on each of `jobs`, and yield the results as they complete."""
        thread_count = self._wait_for_workers(len(jobs))
        chunks_by_future, completed_futures = {}, SimpleQueue[Any]()
        for chunk in _split_into_chunks(jobs, thread_count):
            remote_jobs = [_with_absolute_paths(job) for job in chunk]
            future = self._client.submit(
                _run_chunk, self._batch, self._fingerprint, stage, remote_jobs, pure=False
            )
            chunks_by_future[future] = chunk
            future.add_done_callback(completed_futures.put)
        while chunks_by_future:
            try:
                future = completed_futures.get(timeout=WAIT_POLL_SECONDS)
            except Empty:
                self._wait_for_workers(sum(map(len, chunks_by_future.values())))
                continue
            yield from self._collect_results(future, chunks_by_future.pop(future))

    def close(self) -> None:
        """Disconnect from the scheduler, which cancels the tasks that have not started."""
        self._client.close()

    def _count_threads(self) -> int:
        """Return the total thread count of the cluster's workers."""
        client = self._client
        try:
            if client.scheduler is None:
                raise ConnectionError("the connection is closed")
            counts = client.sync(
                client.scheduler.ncores, callback_timeout=SCHEDULER_TIMEOUT_SECONDS
            )
        except (OSError, RuntimeError) as error:
            raise UieError(
                f"the Dask scheduler at {self._batch.cluster} no longer answers: "
                "restart it, then run this command again"
            ) from error
        return int(sum(counts.values()))

    def _wait_for_workers(self, remaining_count: int) -> int:
        """Block until the cluster has a worker, and return its total thread count."""
        address, deadline = self._batch.cluster, time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not (thread_count := self._count_threads()):
            self._on_wait(
                f"waiting up to {WORKER_TIMEOUT_SECONDS} s for a Dask worker to join {address} "
                f"(files left: {remaining_count})"
            )
            if time.monotonic() >= deadline:
                raise UieError(
                    f"no worker joined {address} in {WORKER_TIMEOUT_SECONDS} s: start one with "
                    "`dask worker`, then run this command again"
                )
            time.sleep(WAIT_POLL_SECONDS)
        return thread_count

    def _collect_results(self, future: Any, chunk: list[Job]) -> Iterator["StageResult"]:
        try:
            device, results = future.result()
        except UieError:
            raise
        except Exception as error:  # The task killed its workers, or the scheduler stopped.
            message = f"the cluster task failed: {format_exception_message(error)}"
            yield from (FileResult(job.input_path, "failed", cause=message) for job in chunk)
            return
        self._devices.add(device)
        jobs_by_path = {os.path.abspath(job.input_path): job for job in chunk}
        for result in results:
            yield _with_job_paths(result, jobs_by_path[result.input])
