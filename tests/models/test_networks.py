from dataclasses import replace
from itertools import product

import pytest
import torch
from helpers.images import load_clean_image, make_underwater_image
from helpers.training import make_training_batch

from uie_cli.models.config import ABLATIONS
from uie_cli.models.cost import count_model_cost
from uie_cli.models.model import EnhancementModel
from uie_cli.models.swin import WindowAttention
from uie_cli.ops.resample import resize_bilinear
from uie_cli.training.losses import TrainingLoss
from uie_cli.training.options import PRESETS
from uie_cli.training.perceptual import PerceptualFeatureExtractor


def compute_attention_by_brute_force(attention, x):
    """Each pixel attends to the pixels of its own shifted window, one pair at a time."""
    window_size, shift, heads = attention.window, attention.shift, attention.heads
    query, key, value = attention.qkv(x).unflatten(-1, (3, heads, -1)).unbind(2)
    bias = attention.position_bias.view(heads, 2 * window_size - 1, 2 * window_size - 1)
    coordinates, out = list(product(*map(range, x.shape[:2]))), torch.zeros_like(x)
    for p in coordinates:
        scores = torch.full((heads, len(coordinates)), -torch.inf)
        for i, q in enumerate(coordinates):
            if all(
                (a + shift) // window_size == (b + shift) // window_size
                for a, b in zip(p, q, strict=True)
            ):
                scores[:, i] = (query[p] * key[q]).sum(1) / query.shape[-1] ** 0.5
                scores[:, i] += bias[
                    :, p[0] - q[0] + window_size - 1, p[1] - q[1] + window_size - 1
                ]
        out[p] = torch.einsum("hi,ihd->hd", scores.softmax(1), value.flatten(0, 1)).flatten()
    return attention.project(out)


@pytest.mark.parametrize(("shape", "shift"), [((8, 8), 0), ((8, 8), 2), ((5, 7), 2), ((1, 1), 2)])
@torch.no_grad()
def test_window_attention_matches_brute_force(shape, shift):
    attention, x = WindowAttention(64, 4, shift), torch.randn(*shape, 64)
    attention.position_bias.normal_()
    torch.testing.assert_close(
        attention(x[None])[0], compute_attention_by_brute_force(attention, x)
    )


def run_network(model, x):
    return model(x, torch.eye(3, 4).expand(len(x), 3, 4), model.compute_light_field(x))


def make_image_pair(size):
    raw = torch.stack([torch.tensor(make_underwater_image(seed, size, size)) for seed in (0, 1)])
    clean = torch.stack(
        [torch.tensor(load_clean_image(n, size, size)) for n in ("chelsea", "astronaut")]
    )
    return [x.permute(0, 3, 1, 2).contiguous() / 255 for x in (raw, clean)]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "preset"), PRESETS)
@torch.no_grad()
def test_network_accepts_any_size_from_one_pixel(name, preset):
    model = EnhancementModel(PRESETS[name, preset][0]).eval()
    for shape in (1, 1), (2, 19), (33, 8):
        x = torch.rand(1, 3, *shape)
        residual = run_network(model, x).residual
        assert torch.equal(residual, torch.zeros_like(x))  # the head starts at zero


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ablation"), [(n, a) for n, kinds in ABLATIONS.items() for a in ("none", *kinds)]
)
def test_every_parameter_gets_a_gradient(name, ablation):
    config, recipe = PRESETS[name, "compact"]
    model = EnhancementModel(replace(config, ablation=ablation))
    torch.nn.init.normal_(model.network.head.weight, std=0.1)
    TrainingLoss(model, recipe.losses, PerceptualFeatureExtractor())(
        make_training_batch(*make_image_pair(64))
    ).backward()
    names_without_gradient = [
        n for n, p in model.network.named_parameters() if p.grad is None or not p.grad.any()
    ]
    assert names_without_gradient == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ABLATIONS)
def test_each_ablation_changes_the_network(name):
    config = PRESETS[name, "compact"][0]
    models = [EnhancementModel(replace(config, ablation=a)) for a in ("none", *ABLATIONS[name])]
    assert len({sum(p.numel() for p in model.parameters()) for model in models}) == len(models)


def test_lfnet_at_width_60_has_the_papers_cost():
    assert count_model_cost(replace(PRESETS["lfnet", "paper"][0], width=60)) == pytest.approx(
        (35.84e6, 53.74e9), rel=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ABLATIONS)
def test_paper_preset_overfits_a_small_batch(name):
    config, recipe = PRESETS[name, "paper"]
    model, (raw, clean) = (
        EnhancementModel(replace(config, size=16, width={"wenet": 32, "lfnet": 60}[name])),
        [resize_bilinear(x, (16, 16)) for x in make_image_pair(4)],
    )
    objective = TrainingLoss(model, recipe.losses, None)
    optimizer = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
    for _ in range(40):
        optimizer.zero_grad()
        objective(make_training_batch(raw, clean)).backward()
        optimizer.step()
    result = raw + run_network(model, raw).residual
    assert (result - clean).abs().mean() < 0.2 * (raw - clean).abs().mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ABLATIONS)
@torch.no_grad()
def test_fold_batch_norm_preserves_the_output(name):
    model, (x, _) = EnhancementModel(PRESETS[name, "compact"][0]), make_image_pair(32)
    torch.nn.init.normal_(model.network.head.weight, std=0.1)
    run_network(model, x)  # moves the running statistics
    before = run_network(model.eval(), x).residual
    model.fold_batch_norm()
    assert not any(isinstance(m, torch.nn.BatchNorm2d) for m in model.modules())
    torch.testing.assert_close(run_network(model, x).residual, before, atol=1e-4, rtol=0)
