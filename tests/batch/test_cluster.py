"""`--cluster`, on Dask clusters that the tests start on loopback."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import pytest
from helpers.batch import (
    INPUT_PATH,
    get_statuses,
    lock_result,
    posix_only,
    read_results,
    save_images,
)
from helpers.images import save_image

import uie_cli

pytestmark = pytest.mark.slow


def start_cluster(worker_count):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


@posix_only
def test_cluster_matches_local_results_after_worker_is_killed_mid_job(run_enhance, tmp_path):
    save_images(24)
    marker_path = tmp_path / "interrupted-input.txt"

    def schedule_kill():
        """Make this worker record the input that it holds, and die before writing its result."""
        from uie_cli.batch import worker

        def record_and_kill(enhancer, outputs, on_progress, loaded, correction):
            marker_path.write_text(loaded.job.input_path)
            os.kill(os.getpid(), signal.SIGKILL)

        worker.process_image = record_and_kill

    with start_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        client.run(schedule_kill, workers=[cluster.workers[0].worker_address])
        arguments = "in", "--cluster", cluster.scheduler_address
        records = run_enhance(*arguments, "-o", "remote")
        run_enhance(*arguments, "--consistency", "lock", "-o", "remote-locked")
    run_enhance("in", "-o", "local")
    run_enhance("in", "--consistency", "lock", "-o", "local-locked")

    assert f"in/{Path(marker_path.read_text()).name}" in records
    assert get_statuses(records) == ["done"] * 24
    assert read_results("remote") == read_results("local")
    assert read_results("remote-locked") == read_results("local-locked")


def test_cluster_without_scheduler_reports_error(run_uie):
    with socket.socket() as reserved_socket:  # Bound, so the port is unused, but not listening.
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        result = run_uie("enhance", save_image(INPUT_PATH), "--cluster", address, status=1)
    assert "no Dask scheduler" in result.stderr


@posix_only
def test_cluster_wait_after_last_worker_dies_is_reported_and_times_out(run_uie, monkeypatch):
    monkeypatch.setattr("uie_cli.batch.dask_executor.WORKER_TIMEOUT_SECONDS", 0)

    def schedule_kill():
        from uie_cli.batch import worker

        worker.process_image = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)

    with start_cluster(0) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        address = cluster.scheduler_address
        # Without a nanny process, nothing restarts the worker.
        options = "--no-nanny --nthreads 1 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "dask", "worker", address, *options.split()]
        with subprocess.Popen(command) as process:
            try:
                client.wait_for_workers(1, timeout=120)
                client.run(schedule_kill)
                stderr = run_uie(
                    "enhance", save_image(INPUT_PATH), "--cluster", address, status=1
                ).stderr
                assert process.wait(timeout=60) == -signal.SIGKILL
            finally:
                process.kill()
    assert "for a Dask worker" in stderr
    assert "no worker joined" in stderr


def test_cluster_reports_lock_wait_of_worker():
    messages = []
    with start_cluster(1) as cluster, lock_result() as lock:

        def release_lock(message):
            messages.append(message)
            lock.release()

        batch = uie_cli.Batch(cluster=cluster.scheduler_address)
        result = uie_cli.enhance_files([save_image(INPUT_PATH)], batch, on_message=release_lock)
    assert [outcome.status for outcome in result.outcomes] == ["done"]
    assert messages[0].startswith("waiting to write")


def test_cluster_wait_ends_when_scheduler_stops():
    with start_cluster(0) as cluster:
        batch = uie_cli.Batch(cluster=cluster.scheduler_address)
        with pytest.raises(uie_cli.UieError, match="no longer answers"):
            uie_cli.enhance_files(
                [save_image(INPUT_PATH)], batch, on_message=lambda _: cluster.close()
            )
