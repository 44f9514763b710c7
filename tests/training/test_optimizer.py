from dataclasses import replace

import pytest
import torch

from uie_cli.training.optimizer import MuonAdamW
from uie_cli.training.options import PRESETS, PUBLISHED_HYPERPARAMETERS

_, COMPACT_HYPERPARAMETERS = PRESETS["lfnet", "compact"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [("wenet", [1e-4, 8.536e-5, 2.5e-5 * 1.235, 0]), ("lfnet", [2e-4, 2e-4, 1e-4, 0])],
)
def test_learning_rate_follows_published_schedule(model, expected):
    optimizer = MuonAdamW(torch.nn.Linear(2, 2), PUBLISHED_HYPERPARAMETERS[model])
    actual = [optimizer.update_learning_rate(fraction) for fraction in (0, 0.25, 0.625, 1)]
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("use_muon", [True, False])
def test_step_reduces_loss(use_muon):
    layer = torch.nn.Linear(16, 16, bias=not use_muon)
    inputs, target_matrix = torch.randn(64, 16), torch.randn(16, 16) / 4
    optimizer = MuonAdamW(
        layer, replace(COMPACT_HYPERPARAMETERS, use_muon=use_muon, learning_rate=0.03)
    )
    assert len(optimizer.param_groups[1]["params"]) == use_muon
    losses = []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append((layer(inputs) - inputs @ target_matrix).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.1 * losses[0]


def test_muon_step_keeps_gradient_tensors_for_cuda_graph():
    layer = torch.nn.Linear(16, 16)
    layer(torch.randn(4, 16)).sum().backward()
    gradient = layer.weight.grad
    MuonAdamW(layer, COMPACT_HYPERPARAMETERS).step()
    assert layer.weight.grad is gradient
