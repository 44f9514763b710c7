import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from uie_cli.enhance.tiling import (
    TILE_ALIGNMENT,
    TileConfig,
    blend_tiles,
    run_in_batches,
    split_axis,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 3000), st.integers(64, 700), st.integers(16, 128))
def test_split_axis_weights_sum_to_one_within_the_tile_size(length, tile_size, overlap):
    total = torch.zeros(length)
    for span, weights in split_axis(length, TileConfig(tile_size, overlap=overlap)):
        assert span.start % TILE_ALIGNMENT == 0
        assert 0 < len(weights) <= tile_size
        assert weights.min() >= 0
        total[span] += weights
    torch.testing.assert_close(total, torch.ones(length))


@pytest.mark.parametrize(
    ("shape", "tile_size"), [((300, 217), 128), ((64, 500), 64), ((90, 131), 100), ((5, 5), 64)]
)
def test_blend_tiles_is_exact_for_a_local_network(shape, tile_size):
    x, weights = torch.rand(1, 3, *shape), torch.randn(3, 3, 5, 5)

    def run_network(x):
        return F.conv2d(F.conv2d(x, weights, padding=2).tanh(), weights, padding=2)

    def compute_maps(regions):
        return list(run_network(torch.cat([x[..., rows, columns] for rows, columns in regions])))

    bands = [band for _, band in blend_tiles(compute_maps, *shape, TileConfig(tile_size, 3))]
    torch.testing.assert_close(torch.cat(bands, 1), run_network(x)[0], atol=1e-4, rtol=0)


def test_run_in_batches_halves_the_batch_when_out_of_memory():
    def negate_batch(batch, capacity=3):
        if len(batch) > capacity:
            raise torch.OutOfMemoryError
        return [-item for item in batch]

    assert run_in_batches(negate_batch, range(7), 16, pad_batch=True) == [0, -1, -2, -3, -4, -5, -6]
    with pytest.raises(torch.OutOfMemoryError):
        run_in_batches(lambda batch: negate_batch(batch, 0), range(7), 16)
