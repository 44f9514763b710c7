"""The edge map, sketch, light fields and comparison image."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.images import (
    compute_max_abs_error,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
)

from uie_cli.ops.edges import compute_contours
from uie_cli.ops.lightfield import compute_light_field

pytestmark = pytest.mark.slow

WIDTH, HEIGHT = 700, 600


@pytest.fixture
def input_pixels():
    """The pixels of a.png."""
    return read_pixels(save_image(Path("a.png"), make_underwater_image(1, WIDTH, HEIGHT)))


def to_tensor(pixels):
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


def test_edge_map_and_sketch_follow_contours(run_uie, input_pixels):
    run_uie("enhance", "a.png", "--edges", "--sketch")
    contours = compute_contours(to_tensor(input_pixels))[0, 0].numpy() - 0.004
    expected_edge_map = 255 * (contours / np.quantile(contours, 0.99)).clip(0, 1) ** 0.7
    assert psnr(read_pixels("enhanced/a.edges.png"), expected_edge_map) > 40
    sketch = read_pixels("enhanced/a.sketch.png")
    assert np.corrcoef(sketch.ravel(), contours.ravel())[0, 1] > 0.5


def test_lightfield_writes_light_field_and_redder_restored_field(run_uie, input_pixels):
    run_uie("lightfield", "a.png", "--restored")
    expected = 255 * compute_light_field(to_tensor(input_pixels))[0].permute(1, 2, 0).numpy()
    light_field = read_pixels("enhanced/a.lightfield.png")
    assert compute_max_abs_error(light_field, expected) < 2
    restored = read_pixels("enhanced/a.lightfield-restored.png")
    assert restored[..., 0].mean() > light_field[..., 0].mean() + 10


def test_compare_writes_input_left_of_result(run_uie, input_pixels):
    run_uie("enhance", "a.png", "--compare")
    comparison = read_pixels("enhanced/a.compare.jpg")
    assert psnr(comparison[:, :WIDTH], input_pixels) > 35
    assert psnr(comparison[:, WIDTH:], read_pixels("enhanced/a.png")) > 35


def test_lightfield_excludes_letterbox(run_uie):
    padding = ((0, 0), (50, 50), (0, 0))
    save_image(Path("plain.png"), make_underwater_image())
    save_image(Path("letterboxed.png"), np.pad(make_underwater_image(), padding))
    run_uie("lightfield", "plain.png", "letterboxed.png")
    expected = np.pad(read_pixels("enhanced/plain.lightfield.png"), padding)
    assert np.array_equal(read_pixels("enhanced/letterboxed.lightfield.png"), expected)
