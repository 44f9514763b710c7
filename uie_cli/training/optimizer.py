"""AdamW, optionally with Muon (Jordan et al., 2024) for weight matrices."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uie_cli.training.options import Hyperparameters
from uie_cli.training.schema import OPTIMIZER_TENSOR_PREFIX

MUON_MOMENTUM = 0.95
MIN_MUON_DIMENSION = 8
NEWTON_SCHULZ_STEPS = 5


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` (N, R, C) close to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


def _is_weight_matrix(parameter: Tensor) -> bool:
    return parameter.dim() > 1 and min(len(parameter), parameter[0].numel()) >= MIN_MUON_DIMENSION


class MuonAdamW(torch.optim.AdamW):
    """AdamW for the first parameter group, and Muon for the second, which may be empty.

    torch's own Muon rejects convolutions, and computes in bfloat16, which is slow on most CPUs.
    Stored state refers to a parameter by its index through both groups, so their order is fixed.
    """

    def __init__(self, model: nn.Module, hyperparameters: Hyperparameters) -> None:
        adamw_parameters: list[Tensor] = []
        muon_parameters: list[Tensor] = []
        for parameter in model.parameters():
            if not parameter.requires_grad:
                continue
            if hyperparameters.use_muon and _is_weight_matrix(parameter):
                muon_parameters.append(parameter)
            else:
                adamw_parameters.append(parameter)
        super().__init__(
            [{"params": adamw_parameters}, {"params": muon_parameters}],
            lr=hyperparameters.learning_rate,
            weight_decay=hyperparameters.weight_decay,
            foreach=True,
        )
        self.hyperparameters = hyperparameters

    def update_learning_rate(self, completed_fraction: float) -> float:
        """Set and return the learning rate at `completed_fraction` of the run, in [0, 1]."""
        hyperparameters = self.hyperparameters
        if hyperparameters.schedule == "linear":  # LF-Net's: constant for a quarter, then to 0
            factor = min(1, (1 - completed_fraction) / 0.75)
        else:
            factor = (1 + math.cos(math.pi * completed_fraction)) / 2
        if completed_fraction < hyperparameters.warmup_fraction:
            factor *= 0.05 + 0.95 * completed_fraction / hyperparameters.warmup_fraction
        learning_rate = hyperparameters.learning_rate * factor
        for group in self.param_groups:
            group["lr"] = learning_rate
        return learning_rate

    def _apply_muon_update(self, parameters: list[Tensor], gradients: list[Tensor]) -> None:
        """Update `parameters`, which have one shape, as a batch of matrices."""
        group = self.param_groups[1]
        for parameter in parameters:
            if not self.state[parameter]:  # `AdamW.load_state_dict` requires a "step".
                momentum = torch.zeros_like(parameter)
                self.state[parameter] = {"momentum": momentum, "step": torch.zeros(())}
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_mul_(momenta, MUON_MOMENTUM)
        torch._foreach_add_(momenta, gradients)
        directions = torch.stack(gradients).add(torch.stack(momenta), alpha=MUON_MOMENTUM)
        updates = _orthogonalize_matrices(directions.flatten(2))
        step_size = 0.2 * group["lr"] * max(updates.shape[1:]) ** 0.5  # matches AdamW's RMS
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(parameters, updates.reshape(directions.shape).unbind(), alpha=step_size)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        """Update all parameters from their gradients. `closure` is not supported."""
        gradients = {parameter: parameter.grad for parameter in self.param_groups[1]["params"]}
        parameters_by_shape = defaultdict(list)
        for parameter in gradients:
            parameters_by_shape[parameter.shape].append(parameter)
            parameter.grad = None  # AdamW skips a parameter that has no gradient.
        for parameters in parameters_by_shape.values():
            self._apply_muon_update(parameters, [gradients[parameter] for parameter in parameters])
        super().step()
        for parameter, gradient in gradients.items():
            parameter.grad = gradient  # A CUDA graph writes to the same tensors at every step.

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return the state of every parameter, by the names that the training state stores."""
        return {
            f"{OPTIMIZER_TENSOR_PREFIX}.{index}.{name}": tensor
            for index, parameter_state in self.state_dict()["state"].items()
            for name, tensor in parameter_state.items()
        }

    def load_state_tensors(self, tensors: dict[str, Tensor]) -> None:
        """Restore the result of `get_state_tensors`, in each parameter's memory format."""
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            _, index, name = key.split(".")
            if tensor.dim():
                tensor = torch.empty_like(parameters[int(index)]).copy_(tensor)
            state[int(index)][name] = tensor
        self.load_state_dict(self.state_dict() | {"state": dict(state)})
