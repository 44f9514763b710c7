"""Data-parallel training under torchrun. Every function also works in a single process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

from uie_cli.errors import UsageError
from uie_cli.models.device import select_device
from uie_cli.options import DeviceName

# The other ranks wait while rank 0 caches or validates a data set, which can take hours. NCCL's
# default is 10 minutes. A long timeout hides no failure: torchrun stops all ranks if one exits.
COLLECTIVE_TIMEOUT = timedelta(days=1)


def get_rank() -> int:
    """Return the index of this process. Only rank 0 writes files and prints messages."""
    return int(os.environ.get("RANK", "0"))


def get_world_size() -> int:
    """Return the number of training processes."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def select_rank_device(name: DeviceName) -> torch.device:
    """Return this process's device. Under torchrun, that is the GPU of its local rank."""
    if get_world_size() == 1 or name not in ("auto", "cuda") or not torch.cuda.is_available():
        return select_device(name)
    local_rank, gpu_count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if local_rank >= gpu_count:
        raise UsageError(
            f"local rank {local_rank} has no GPU: set --nproc-per-node to at most {gpu_count}"
        )
    # `select_device` runs a kernel on the current GPU, which is GPU 0 until this call.
    torch.cuda.set_device(local_rank)
    device = select_device(name)
    return torch.device("cuda", local_rank) if device.type == "cuda" else device


@contextmanager
def join_process_group(device: torch.device) -> Iterator[None]:
    """Connect to torchrun's other processes, if there are any, from this process's `device`."""
    if get_world_size() == 1:
        yield
        return
    if device.type == "cuda":  # Without `device_id`, a barrier can allocate on GPU 0.
        distributed.init_process_group("nccl", timeout=COLLECTIVE_TIMEOUT, device_id=device)
    else:
        distributed.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def wait_for_all_ranks() -> None:
    """Block until every rank has called this function."""
    if distributed.is_initialized():
        distributed.barrier()


@contextmanager
def run_rank_zero_first() -> Iterator[None]:
    """Run the block on rank 0, and only then on the other ranks."""
    if get_rank() != 0:
        wait_for_all_ranks()
    yield
    if get_rank() == 0:
        wait_for_all_ranks()


def broadcast_value(value: float, device: torch.device) -> float:
    """Return rank 0's `value` on every rank, in float32 precision."""
    tensor = torch.tensor(value, device=device)
    if distributed.is_initialized():
        distributed.broadcast(tensor, 0)
    return float(tensor)
