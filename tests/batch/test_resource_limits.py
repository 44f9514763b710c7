"""CPU and memory limits of cgroups and Slurm, on a cgroup tree that the tests write."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers.batch import INPUT_PATH
from helpers.images import save_image

from uie_cli import concurrency
from uie_cli.batch.process_image import process_image
from uie_cli.concurrency import get_available_memory, get_cpu_count, get_worker_count

GB = 10**9
HOST_CPU_COUNT, HOST_BYTES, PROCESS_BYTES = 64, 500 * GB, 2**28
V2, V1 = "0::/job/step\n", "5:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/\n"


@pytest.fixture(autouse=True)
def _simulate_large_host(monkeypatch):
    monkeypatch.setattr(concurrency, "CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(concurrency, "PROCESS_CGROUP_FILE", Path("membership"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(HOST_CPU_COUNT), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=HOST_BYTES))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=PROCESS_BYTES))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write_cgroups(membership, files):
    Path("membership").write_text(membership)
    for name, value in files.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (V2, {"job/step/cpu.max": "max 100000"}, HOST_CPU_COUNT),
        (V2, {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        (V2, {"cpu.max": "50000 100000"}, 1),
        (V1, {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 1000}, HOST_CPU_COUNT),
        (V1, {"cpu/cpu.cfs_quota_us": 2000, "cpu/cpu.cfs_period_us": 1000}, 2),
        ("unparsable", {}, HOST_CPU_COUNT),
    ],
)
def test_cpu_count_respects_cgroup_quota(membership, files, expected):
    write_cgroups(membership, files)
    assert get_cpu_count() == get_worker_count() == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (V2, {"job/memory.max": "max", "job/memory.current": GB}, HOST_BYTES),
        (V2, {"job/memory.max": 3 * GB, "job/memory.current": GB}, 2 * GB),
        (V2, {"memory.max": "max", "memory.high": GB, "memory.current": 2 * GB}, 0),
        (
            V2,
            {
                "memory.max": 3 * GB,
                "memory.current": 3 * GB,
                "memory.stat": f"anon 1\ninactive_file {GB}\nactive_file {GB}",
            },
            2 * GB,
        ),
        (
            V1,
            {"memory/job/memory.limit_in_bytes": 2 * GB, "memory/job/memory.usage_in_bytes": GB},
            GB,
        ),
    ],
)
def test_available_memory_respects_cgroup_limit(membership, files, expected):
    write_cgroups(membership, files)
    assert get_available_memory() == expected
    assert get_worker_count() <= max(expected // concurrency.BYTES_PER_WORKER, 1)


@pytest.mark.parametrize(
    "environment",
    [
        {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "32", "SLURM_MEM_PER_CPU": "512"},
        {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "2048"},
    ],
)
def test_limits_respect_slurm_allocation(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert (get_cpu_count(), get_available_memory()) == (4, 2**31 - PROCESS_BYTES)


@pytest.mark.slow
def test_tiled_run_limits_torch_threads_to_cpu_quota(run_enhance, monkeypatch, request):
    write_cgroups(V2, {"cpu.max": "100000 100000"})
    original_count, thread_counts = torch.get_num_threads(), []
    request.addfinalizer(lambda: torch.set_num_threads(original_count))
    torch.set_num_threads(3)

    def record_thread_count(*arguments):
        thread_counts.append(torch.get_num_threads())
        return process_image(*arguments)

    monkeypatch.setattr("uie_cli.batch.worker.process_image", record_thread_count)
    run_enhance(save_image(INPUT_PATH), "--detail")
    assert thread_counts == [1]
