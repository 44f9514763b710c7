"""The forward and backward pass of one training step: eager, under DDP, or as a CUDA graph."""

import torch
from torch import Tensor, distributed, nn

from uie_cli.training.data.samples import TrainingBatch
from uie_cli.training.records import LossScale

WARMUP_PASS_COUNT = 3


def create_scaler(device: torch.device, loss_scale: LossScale | None) -> torch.GradScaler:
    """Return a gradient scaler, enabled on CUDA only, that continues from `loss_scale`."""
    scaler = torch.GradScaler(device.type, enabled=device.type == "cuda")
    if loss_scale is not None:
        stored = {"scale": loss_scale.scale, "_growth_tracker": loss_scale.growth_tracker}
        scaler.load_state_dict(scaler.state_dict() | stored)
    return scaler


def get_loss_scale(scaler: torch.GradScaler) -> LossScale | None:
    """Return the state of `scaler`, or None if it is disabled."""
    values = scaler.state_dict()
    return LossScale(values["scale"], values["_growth_tracker"]) if values else None


class GradientStep:
    """Sets the `grad` of the parameters of `loss_module` to its gradient, scaled by `scaler`.

    On one GPU the first batch is captured as a CUDA graph, because thousands of small kernels take
    longer to launch than to run. Batch shapes and training modes must then stay the same.
    """

    def __init__(self, loss_module: nn.Module, scaler: torch.GradScaler) -> None:
        self.scaler = scaler
        self.loss_module = loss_module
        if distributed.is_initialized():
            self.loss_module = nn.parallel.DistributedDataParallel(loss_module)
        self.graph: torch.cuda.CUDAGraph | None = None

    def run_eagerly(self, batch: TrainingBatch) -> Tensor:
        """Do what `compute_gradients` does, without a CUDA graph."""
        self.loss_module.zero_grad()
        loss: Tensor = self.loss_module(batch)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def _capture_graph(self, batch: TrainingBatch) -> torch.cuda.CUDAGraph:
        self.static_batch = TrainingBatch(*(field.clone() for field in batch))
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARMUP_PASS_COUNT):
                self.run_eagerly(self.static_batch)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # The DataLoader's thread pins memory meanwhile, which the default error mode forbids.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self.static_loss = self.run_eagerly(self.static_batch)
        return graph

    def compute_gradients(self, batch: TrainingBatch) -> Tensor:
        """Run the forward and backward pass on `batch`, and return the unscaled scalar loss."""
        if not batch.degraded.is_cuda or distributed.is_initialized():
            return self.run_eagerly(batch)
        if self.graph is None:
            self.graph = self._capture_graph(batch)
        for static_field, field in zip(self.static_batch, batch, strict=True):
            static_field.copy_(field)
        self.graph.replay()
        return self.static_loss
