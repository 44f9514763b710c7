"""Counting a model's parameters and arithmetic."""

from functools import cache
from typing import NamedTuple

import torch

from uie_cli.models.config import ModelConfig
from uie_cli.models.model import EnhancementModel


class ModelCost(NamedTuple):
    parameters: int  # of the whole model
    multiply_adds: int  # of the network's convolutions and matrix products, at the working size


@cache
@torch.no_grad()
def count_model_cost(config: ModelConfig) -> ModelCost:
    """Count on the meta device, which computes shapes and no values."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model, x = EnhancementModel(config).eval(), torch.empty(1, 3, config.size, config.size)
        model.network(x, x, x)
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    return ModelCost(parameter_count, counter.get_total_flops() // 2)
