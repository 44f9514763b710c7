import pytest
import torch

from uie_cli.enhance.levels import MAX_SHOULDER, SOFT_CLIP_KNEE, estimate_levels
from uie_cli.ops.color import luma

LIT_MASK = torch.ones(1, 1, 80, 80)


def make_ramps(*channel_ranges):
    return torch.stack([torch.linspace(*r, 80).expand(80, -1) for r in channel_ranges])[None]


def test_stretch_is_limited_and_splits_the_unused_range():
    levels = estimate_levels(make_ramps((0.1, 0.9), (0.2, 0.4), (0.5, 0.5)), 1, LIT_MASK)
    assert levels.gain.flatten().tolist() == pytest.approx([1.25, 1.8, 1.8], abs=1e-3)
    # Green leaves a range of 0.64 unused, a quarter of which lay below it. A flat channel stays.
    minima = levels.gain.flatten() * torch.tensor([0.1, 0.2, 0.5]) + levels.offset.flatten()
    assert minima.tolist() == pytest.approx([0, 0.16, 0.5], abs=1e-3)


@pytest.mark.parametrize(
    ("gray", "expected"), [(0.45, 0.45), (0.8, 0.713), (0.15, 0.33), (0.01, 0.102)]
)
def test_exposure_moves_the_mean_part_way_and_limits_brightening(gray, expected):
    y = torch.full((1, 3, 80, 80), gray)
    result = estimate_levels(y, 1, LIT_MASK).apply(y)
    assert result.mean().item() == pytest.approx(expected, abs=0.003)
    assert torch.equal(estimate_levels(y, 0, LIT_MASK).apply(y), y)


def test_stretch_changes_only_luma_outside_the_blend_mask():
    y = make_ramps((0, 0.2), (0.2, 0.6), (0.3, 0.9))
    levels = estimate_levels(y, 1, LIT_MASK)._replace(
        illumination_gain=LIT_MASK, tone_curve_gain=torch.ones(1, 1, 1, 1)
    )
    outside, inside = (levels.with_blend_mask(y, value * LIT_MASK).apply(y) for value in (0, 1))
    torch.testing.assert_close(outside - luma(outside), y - luma(y))
    torch.testing.assert_close(luma(outside), luma(inside))
    torch.testing.assert_close(inside, levels.apply(y))


def test_illumination_gain_removes_part_of_the_uneven_light():
    y = make_ramps(*[(0, 1)] * 3)
    gains = estimate_levels(y, 1, LIT_MASK).illumination_gain[0, 0, 0]
    light = luma(y)[0, 0, 0, [22, 58]] + 0.05
    expected = (light[1] / light[0]).item() ** 0.15
    assert (gains[5] / gains[14]).item() == pytest.approx(expected, 0.01)


def test_logits_weight_each_step_and_set_the_shoulder():
    y = make_ramps((0, 0.2), (0.1, 0.3), (0.1, 0.4))
    default = estimate_levels(y, 1, LIT_MASK)
    neutral = estimate_levels(y, 1, LIT_MASK, torch.tensor([[0, 0, 0, -30.0]]))
    torch.testing.assert_close(neutral, default)
    disabled = estimate_levels(y, 1, LIT_MASK, torch.tensor([[-30, -30, -30, 30.0]]))
    torch.testing.assert_close(disabled.apply(y), y)
    assert disabled.shoulder.item() == pytest.approx(MAX_SHOULDER)
    without_levels = estimate_levels(y, 0, LIT_MASK, torch.full((1, 4), 30.0))
    assert without_levels.shoulder.item() == pytest.approx(SOFT_CLIP_KNEE)
