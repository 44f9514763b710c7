"""The training loop's stages, and what it does differently on a GPU."""

from dataclasses import replace

import pytest
import torch
from helpers.training import RUN_DIRECTORY, TINY_OPTIONS, make_training_batch, train_model

from uie_cli.models.lfnet import LFNet
from uie_cli.models.model import EnhancementModel
from uie_cli.training import trainer
from uie_cli.training.data.dataset import MixtureDataset
from uie_cli.training.gradients import GradientStep
from uie_cli.training.losses import TrainingLoss
from uie_cli.training.optimizer import MuonAdamW
from uie_cli.training.options import PRESETS, TrainingOptions
from uie_cli.training.records import LossScale
from uie_cli.training.state import load_state

COMPACT_OPTIONS = replace(TINY_OPTIONS, preset="compact", color_steps=5)


@pytest.fixture
def network_calls(monkeypatch):
    """The input size and the training mode of LF-Net in each training step."""
    calls, forward = [], LFNet.forward

    def record_call(network, images, *arguments):
        if torch.is_grad_enabled() and len(images) == TINY_OPTIONS.batch_size:
            calls.append((images.shape[-1], network.training))
        return forward(network, images, *arguments)

    monkeypatch.setattr(LFNet, "forward", record_call)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("options", [TINY_OPTIONS, COMPACT_OPTIONS], ids=["paper", "compact"])
def test_stages_change_working_size(pairs, network_calls, options):
    state = train_model(replace(options, stage_sizes=(48, 64), steps=4))
    assert [size for size, _ in network_calls] == [48, 48, 64, 64]
    assert state.model.config.size == 32


@pytest.mark.slow
def test_batch_norm_is_frozen_at_end_of_run(pairs, network_calls):
    train_model(replace(TINY_OPTIONS, steps=8))
    assert [is_training for _, is_training in network_calls] == [True] * 7 + [False]


@pytest.mark.parametrize(("device", "expected"), [("cpu", 0), ("cuda", 5)])
def test_loader_workers_use_idle_cores_of_gpu_machine(monkeypatch, device, expected):
    monkeypatch.setattr(trainer, "get_worker_count", lambda: 6)
    assert trainer.get_loader_worker_count(torch.device(device)) == expected


@pytest.mark.slow
def test_color_pretraining_uses_loader_workers(pairs, monkeypatch):
    worker_counts, iter_batches = {}, MixtureDataset.iter_batches

    def record_worker_count(dataset, indices, device, worker_count):
        worker_counts[dataset.size] = worker_count
        return iter_batches(dataset, indices, device, 0)

    monkeypatch.setattr(trainer, "get_loader_worker_count", lambda device: 3)
    monkeypatch.setattr(MixtureDataset, "iter_batches", record_worker_count)
    train_model(replace(COMPACT_OPTIONS, size=48, steps=1))
    assert worker_counts == {128: 3, 256: 3}  # by sample size: pretraining, then training


@pytest.mark.slow
def test_resume_continues_gradient_scaler(pairs, monkeypatch):
    scaler_type = torch.GradScaler

    def create_cpu_scaler(device, enabled):
        return scaler_type("cpu", init_scale=4, growth_interval=2)

    monkeypatch.setattr(torch, "GradScaler", create_cpu_scaler)
    train_model(replace(TINY_OPTIONS, steps=3))
    assert load_state(RUN_DIRECTORY).progress.loss_scale == LossScale(scale=8, growth_tracker=1)
    train_model(TrainingOptions(steps=4), resume=True)
    assert load_state(RUN_DIRECTORY).progress.loss_scale == LossScale(scale=16, growth_tracker=0)


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
@pytest.mark.parametrize("preset", PRESETS, ids="-".join)
def test_cuda_graph_step_matches_eager_step(preset):
    config, hyperparameters = PRESETS[preset]
    device = torch.device("cuda")
    # Evaluation mode, because dropout and BatchNorm's statistics would differ between the passes.
    model = EnhancementModel(replace(config, size=32, width=8)).to(device).eval()
    model.gate_enabled, model.default_levels = config.has_gate, float(config.has_gate)
    torch.nn.init.normal_(model.network.head.weight, std=0.1)
    loss_module = TrainingLoss(model, hyperparameters.losses, None)
    optimizer = MuonAdamW(model, hyperparameters)
    scaler = torch.GradScaler("cuda", init_scale=64)
    graph_step = GradientStep(loss_module, scaler)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for _ in range(3):
        batch = make_training_batch(*torch.rand(2, 2, 3, 64, 64)).to(device)
        expected_loss = loss_module(batch)
        gradients = torch.autograd.grad(64 * expected_loss, parameters, materialize_grads=True)
        expected = torch.cat([gradient.flatten() for gradient in gradients])
        expected_loss = expected_loss.item()  # Free the eager autograd graph before the capture.
        assert graph_step.compute_gradients(batch).item() == pytest.approx(expected_loss, rel=1e-2)
        actual = torch.cat([parameter.grad.flatten() for parameter in parameters])
        assert (actual - expected).norm() < 0.02 * expected.norm()
        optimizer.step()
    assert graph_step.graph is not None
