"""CPU and memory limits, a memory limiter and a bounded parallel map."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Condition
from typing import TypeVar

import psutil

T = TypeVar("T")
R = TypeVar("R")
BYTES_PER_WORKER = 250_000_000  # peak memory of one thread on a typical camera image
CGROUP_ROOT = Path("/sys/fs/cgroup")
PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
CGROUP_MEMORY_FILES = (  # (limit, usage)
    ("memory.max", "memory.current"),
    ("memory.high", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),  # v1
)


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the cgroups (v1 and v2) of this process for `controller`, with their ancestors."""
    directories = []
    with suppress(OSError, ValueError):
        for line in PROCESS_CGROUP_FILE.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # A container may mount its own cgroup as the root, which is the last ancestor.
                mount, group = CGROUP_ROOT / (controller if controllers else ""), Path(name[1:])
                directories += [mount / path for path in (group, *group.parents)]
    return directories


def _read_integers(*paths: Path) -> list[int]:
    """Return the integers in `paths`, or none if a file is missing or has no limit ("max")."""
    try:
        return [int(word) for path in paths for word in path.read_text().split()]
    except (OSError, ValueError):
        return []


def _read_environment_integer(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def _get_slurm_cpu_count() -> int:
    """Return the number of CPUs of this Slurm task, or 0 outside Slurm."""
    return _read_environment_integer("SLURM_CPUS_PER_TASK") or _read_environment_integer(
        "SLURM_CPUS_ON_NODE"
    )


def _read_reclaimable_bytes(directory: Path) -> int:
    """Return the size of the page cache that the cgroup `directory` can evict."""
    try:
        counters = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
        prefix = "total_" if "total_inactive_file" in counters else ""  # v1 or v2
        return int(counters[f"{prefix}inactive_file"]) + int(counters[f"{prefix}active_file"])
    except (OSError, ValueError, KeyError):
        return 0


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask, cgroup quotas and Slurm allow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu"):
        quota_and_period = _read_integers(directory / "cpu.max") or _read_integers(
            directory / "cpu.cfs_quota_us", directory / "cpu.cfs_period_us"
        )
        if len(quota_and_period) == 2 and min(quota_and_period) > 0:  # In v1, -1 is no limit.
            limits.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    if slurm_cpu_count := _get_slurm_cpu_count():
        limits.append(slurm_cpu_count)
    return min(limits)


def get_available_memory() -> int:
    """Return the bytes that this process can allocate within the host, cgroup and Slurm limits."""
    limits = [int(psutil.virtual_memory().available)]
    for directory in _list_cgroup_directories("memory"):
        for limit_name, usage_name in CGROUP_MEMORY_FILES:
            values = _read_integers(directory / limit_name, directory / usage_name)
            if len(values) == 2:
                limit, usage = values
                limits.append(limit - usage + _read_reclaimable_bytes(directory))
    # Some Slurm sites enforce the limit by polling, with no cgroup.
    slurm_mebibytes = _read_environment_integer("SLURM_MEM_PER_NODE") or (
        _read_environment_integer("SLURM_MEM_PER_CPU") * max(_get_slurm_cpu_count(), 1)
    )
    if slurm_mebibytes:
        limits.append(slurm_mebibytes * 2**20 - psutil.Process().memory_info().rss)
    return max(min(limits), 0)


def get_worker_count(requested_count: int | None = None) -> int:
    """Return `requested_count`, or else as many threads as the CPUs and the memory allow."""
    if requested_count:
        return requested_count
    return max(min(get_cpu_count(), get_available_memory() // BYTES_PER_WORKER), 1)


class MemoryLimiter:
    """A semaphore over the bytes that were available when it was created.

    A reservation that exceeds the capacity is granted when no other is held.
    """

    def __init__(self) -> None:
        self._capacity = get_available_memory()
        self._reserved_bytes = 0
        self._condition = Condition()

    def _has_capacity(self, byte_count: int) -> bool:
        return not self._reserved_bytes or self._reserved_bytes + byte_count <= self._capacity

    @contextmanager
    def reserve_memory(
        self, on_wait: Callable[[str], None], poll_seconds: float
    ) -> Iterator[Callable[[int], None]]:
        """Yield a function that blocks until its `byte_count` is reserved. Release it on exit.

        While it blocks, `on_wait` receives a message every `poll_seconds`, and may raise.
        """
        held_bytes = 0

        def acquire_bytes(byte_count: int) -> None:
            nonlocal held_bytes
            if held_bytes:  # Waiting while holding a reservation could deadlock.
                return
            with self._condition:
                while not self._condition.wait_for(
                    lambda: self._has_capacity(byte_count), poll_seconds
                ):
                    on_wait(
                        f"waiting for memory: {self._capacity // 10**6} MB are available, "
                        "so fewer images are processed at a time"
                    )
                self._reserved_bytes += byte_count
                held_bytes = byte_count

        try:
            yield acquire_bytes
        finally:
            with self._condition:
                self._reserved_bytes -= held_bytes
                self._condition.notify_all()


def map_with_prefetch(
    pool: Executor, function: Callable[[T], R], items: Iterable[T], max_pending: int
) -> Iterator[R]:
    """Like `pool.map(function, items)`, with at most `max_pending` results not yet yielded."""
    futures = deque[Future[R]]()
    for item in items:
        futures.append(pool.submit(function, item))
        if len(futures) >= max_pending:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()
