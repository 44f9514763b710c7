import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from uie_cli.ops.color import apply_matrix, compose_matrices, compute_quantiles
from uie_cli.ops.edges import sobel
from uie_cli.ops.guided import GuidedFit
from uie_cli.ops.lightfield import compute_light_field
from uie_cli.ops.resample import apply_box_filter, resize_bilinear, resize_bilinear_region
from uie_cli.ops.wavelet import dwt, idwt

EQUATION_1 = [[[1, 1], [1, 1]], [[-1, -1], [1, 1]], [[-1, 1], [-1, 1]], [[1, -1], [-1, 1]]]


def test_dwt_matches_equation_1_halved():
    x = torch.rand(2, 1, 6, 8)
    filters = torch.tensor(EQUATION_1).float()[:, None] / 2
    torch.testing.assert_close(dwt(x), F.conv2d(x, filters, stride=2))


def test_idwt_inverts_dwt():
    x = torch.rand(2, 5, 6, 8)
    torch.testing.assert_close(idwt(dwt(x)), x)


def test_sobel_matches_equations_2_and_3_over_8():
    x = torch.rand(1, 1, 9, 7)
    gradients = [ndimage.sobel(x[0, 0].numpy(), axis, mode="nearest") for axis in (0, 1)]
    np.testing.assert_allclose(sobel(x)[0, 0], np.hypot(*gradients) / 8, atol=1e-3)


@pytest.mark.parametrize("shape", [(256, 256), (40, 90)])
def test_light_field_matches_plain_gaussian_blurs(shape):
    x = resize_bilinear(torch.rand(1, 3, 5, 5), shape) * torch.tensor([0.2, 0.7, 1]).view(3, 1, 1)
    blurs = [
        ndimage.gaussian_filter(x[0].numpy(), (0, *(s * n / 256 for n in shape)), mode="mirror")
        for s in (20, 60, 90)
    ]
    field = np.log(np.mean(blurs, 0) + 1 / 255)
    np.testing.assert_allclose(
        compute_light_field(x)[0], (field - field.min()) / np.ptp(field), atol=1e-4
    )


@pytest.mark.parametrize("value", [0.0, 0.5, -3.0])
def test_light_field_of_a_flat_image_has_a_finite_gradient(value):
    x = torch.full((1, 3, 8, 8), value, requires_grad=True)
    compute_light_field(x).sum().backward()
    assert x.grad.isfinite().all()


def test_quantiles_match_numpy():
    x, quantile_levels = torch.rand(2, 3, 5000) ** 2, (0.01, 0.5, 0.99)
    expected = np.quantile(x, quantile_levels, axis=2).transpose(1, 2, 0)
    np.testing.assert_allclose(compute_quantiles(x, quantile_levels), expected, atol=2e-3)


def test_composed_matrices_apply_in_order():
    a, b, x = torch.randn(2, 3, 4), torch.randn(2, 3, 4), torch.rand(2, 3, 4, 5)
    torch.testing.assert_close(
        apply_matrix(compose_matrices(b, a), x), apply_matrix(b, apply_matrix(a, x))
    )


def test_guided_fit_recovers_a_linear_color_map():
    guide, matrix = torch.rand(1, 3, 16, 16), torch.randn(1, 3, 4)
    prior = matrix[..., :3, None, None].expand(1, 3, 3, 16, 16)
    fit, target = GuidedFit(guide), apply_matrix(matrix, guide)
    torch.testing.assert_close(fit.fit_matrices(target, prior), prior, atol=1e-4, rtol=0)
    relative_errors = (fit.fit_matrices(target, 0 * prior) - prior).abs() / prior.abs().max()
    assert relative_errors[..., 1:-1, 1:-1].mean() < 0.02


def test_guided_fit_uses_the_prior_in_flat_windows():
    guide, prior = torch.full((1, 3, 8, 8), 0.4), torch.randn(1, 3, 3, 8, 8)
    torch.testing.assert_close(GuidedFit(guide).fit_matrices(torch.rand_like(guide), prior), prior)


def test_box_filter_and_region_resize_match_torch():
    x = torch.rand(1, 2, 7, 9)
    torch.testing.assert_close(
        apply_box_filter(x, 2), F.avg_pool2d(F.pad(x, (2,) * 4, "replicate"), 5, 1)
    )
    part = resize_bilinear_region(x, (slice(3, 40), slice(20, 50)), (40, 50))
    torch.testing.assert_close(part, resize_bilinear(x, (40, 50))[..., 3:, 20:])


def test_wide_box_filter_is_accurate_without_pooling(monkeypatch):
    monkeypatch.delattr(F, "avg_pool2d")  # its cost grows with the window's area
    x = torch.rand(1, 1, 2048, 2048)
    expected = ndimage.uniform_filter(x[0, 0].numpy(), 65, mode="nearest")
    np.testing.assert_allclose(apply_box_filter(x, 32)[0, 0], expected, atol=1e-5)
