"""Selecting the device and the precision that models run with."""

from functools import cache

import torch

from uie_cli.errors import UsageError, format_exception_message
from uie_cli.options import DeviceName

# Some older GPUs, such as the GTX 16 series, give NaN in float16 convolutions.
MIN_HALF_PRECISION_CAPABILITY = (8, 0)


def _find_cuda_error() -> str | None:
    """Return why CUDA is unusable, or None. torch also lists GPUs that it has no kernels for."""
    if not torch.cuda.is_available():
        return "this machine, or this build of torch, has no CUDA"
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return f"this build of torch cannot run on this GPU ({format_exception_message(error)})"
    return None


def select_device(name: DeviceName) -> torch.device:
    """Return the device `name`, or raise UsageError. "auto" is CUDA if it works, else the CPU."""
    error_message = _find_cuda_error() if name in ("auto", "cuda") else None
    if name == "auto":
        return torch.device("cpu" if error_message else "cuda")
    if name == "mps" and not torch.mps.is_available():
        error_message = "this machine, or this build of torch, has no MPS"
    if error_message:
        raise UsageError(f"--device {name}: {error_message}; use --device cpu")
    return torch.device(name)


@cache
def supports_half_precision(device: torch.device) -> bool:
    """Return whether networks run in float16 on `device`."""
    if device.type != "cuda":
        return False
    return torch.cuda.get_device_capability(device) >= MIN_HALF_PRECISION_CAPABILITY
