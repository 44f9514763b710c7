import torch

from uie_cli.enhance.correction import Correction
from uie_cli.enhance.local_fit import LocalFit, build_prior
from uie_cli.ops.resample import resize_area


def fit_correction(network_input, result, contrast=0.0):
    ones = torch.ones_like(result[:, :1])
    prior = build_prior(torch.eye(3, 4)[None], contrast * ones, ones)
    return Correction.from_grid(LocalFit(network_input).fit_grid(result, prior))


def test_local_fit_is_exact_at_the_working_size():
    x, result = 0.9 * torch.rand(2, 1, 3, 20, 20)
    torch.testing.assert_close(fit_correction(x, result).apply(x), result)


def test_local_fit_leaves_no_halo_at_an_edge_between_cells():
    water, reef, restored_reef = torch.tensor([[0, 0.6, 0.9], [0, 0.4, 0.3], [0.5, 0.4, 0.3]])
    is_reef = (torch.arange(128) >= 61).expand(1, 1, 128, -1)
    x = torch.where(is_reef, reef.view(3, 1, 1), water.view(3, 1, 1))
    expected = torch.where(is_reef, restored_reef.view(3, 1, 1), x)
    result = fit_correction(resize_area(x, 16), resize_area(expected, 16)).apply(x)
    # The input has no red, so a fit of each channel to itself would be wrong by about 0.25.
    assert (result - expected).abs().max() < 0.03


def test_local_fit_scales_fine_texture_by_the_contrast_map():
    texture = 0.01 * (torch.arange(64) % 2 * 2 - 1).expand(1, 3, 64, -1)
    small = torch.full((1, 3, 16, 16), 0.5)
    result = fit_correction(small, small, contrast=1).apply(0.5 + texture)
    torch.testing.assert_close(result, 0.5 + 2 * texture)
