"""Training under torchrun. The CUDA calls are replaced by stubs, so no test requires a GPU."""

import math
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
from helpers.training import FINE_TUNING_ARGUMENTS, RUN_DIRECTORY, TRAIN_COMMAND, write_pairs

from uie_cli.errors import UsageError
from uie_cli.models import device
from uie_cli.training.distributed import join_process_group, select_rank_device
from uie_cli.training.state import load_state


@pytest.fixture
def cuda_calls(monkeypatch):
    """What rank 1 of 2 does on a machine with two GPUs."""
    calls = []
    for name, value in ("WORLD_SIZE", "2"), ("RANK", "1"), ("LOCAL_RANK", "1"):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: calls.append(f"select GPU {index}"))
    monkeypatch.setattr(device, "_find_cuda_error", lambda: calls.append("run a kernel"))
    return calls


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_rank_selects_its_gpu_before_running_kernel(cuda_calls, name):
    assert select_rank_device(name) == torch.device("cuda", 1)
    assert cuda_calls == ["select GPU 1", "run a kernel"]


def test_rank_without_gpu_is_rejected(cuda_calls, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(UsageError, match="--nproc-per-node to at most 2"):
        select_rank_device("cuda")


def test_process_group_binds_gpu_and_outlasts_data_preparation(cuda_calls, monkeypatch):
    arguments = {}
    monkeypatch.setattr(
        torch.distributed, "init_process_group", lambda backend, **kwargs: arguments.update(kwargs)
    )
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    with join_process_group(torch.device("cuda", 1)):
        assert arguments["device_id"] == torch.device("cuda", 1)
        assert arguments["timeout"] >= timedelta(hours=12)


@pytest.mark.slow
def test_two_ranks_share_one_run():
    write_pairs(seeds=range(12))
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    arguments = [*TRAIN_COMMAND, *FINE_TUNING_ARGUMENTS, "--epochs", "3", "--device", "cpu"]
    command = [sys.executable, *launcher.split(), "-m", "uie_cli", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("In validation") == result.stderr.count("12 pairs") == 1
    progress = load_state(RUN_DIRECTORY).progress
    assert progress.step == math.ceil(3 * 11 / (2 * 4))
    assert progress.best.psnr > progress.history[0].psnr
