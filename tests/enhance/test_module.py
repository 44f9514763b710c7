import numpy as np
import pytest
from helpers.images import compute_max_abs_error, make_underwater_image, to_tensor_batch

import uie_cli
from uie_cli import Look


@pytest.mark.slow
@pytest.mark.parametrize("model", ["wenet", "lfnet"])
@pytest.mark.parametrize("look", [Look(), Look(0.7, size=100, warmth=0.3), Look(detail=True)])
def test_module_matches_enhance_and_passes_gradients(model, look):
    enhancer = uie_cli.load(model, look=look, device="cpu")
    letterboxed = np.pad(make_underwater_image(2, 110, 111), ((0, 0), (20, 20), (0, 0)))
    images = make_underwater_image(0, 150, 111), letterboxed
    x = to_tensor_batch(*images).requires_grad_()
    y = enhancer.module.train()(x)
    tolerance = 1.5 if look.detail else 1  # the denoiser's input is rounded too
    for image, result in zip(images, 255 * y.detach().permute(0, 2, 3, 1).numpy(), strict=True):
        assert compute_max_abs_error(result, enhancer.enhance(image)) <= tolerance
    y[..., 50:60, 70:80].square().sum().backward()
    assert x.grad.isfinite().all()
    assert x.grad[..., 50:60, 70:80].abs().mean() > 0.1
    assert x.grad[..., :20, 30:50].any()  # distant pixels count through the prediction
