"""Computing maps for a large image in overlapping, feathered tiles."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from uie_cli.options import Look

T = TypeVar("T")
R = TypeVar("R")
Region = tuple[slice, slice]  # rows and columns
CropFunction = Callable[[Region], Tensor]  # returns that region (1, 3, h, w) of an image
TILE_ALIGNMENT = 16  # tiles start at multiples of the networks' total stride


class TileConfig(NamedTuple):
    tile_size: int = Look.tile
    batch_size: int = 1
    overlap: int = 96

    def count_tiles(self, height: int, width: int) -> int:
        return len(list(split_axis(height, self))) * len(list(split_axis(width, self)))


def split_axis(length: int, tiles: TileConfig) -> Iterator[tuple[slice, Tensor]]:
    """Yield the span and the blending weights of each tile along an axis of `length`.

    The weights sum to 1 at every pixel. They are 0 in the outer quarter of an overlap, which the
    tile's border affects most.
    """
    overlap = min(tiles.tile_size // 2, tiles.overlap) // TILE_ALIGNMENT * TILE_ALIGNMENT
    stride = (tiles.tile_size - overlap) // TILE_ALIGNMENT * TILE_ALIGNMENT
    fade_in = ((torch.arange(overlap) + 0.5) / overlap * 2 - 0.5).clamp(0, 1)
    starts = range(0, length - overlap, stride) if length > tiles.tile_size else range(1)
    for start in starts:
        is_last = start == starts[-1]
        weights = torch.ones(length - start if is_last else stride + overlap)
        if start:
            weights[:overlap] = fade_in
        if not is_last:
            weights[-overlap:] *= 1 - fade_in
        yield slice(start, start + len(weights)), weights


def run_in_batches(
    run_batch: Callable[[Sequence[T]], list[R]],
    items: Sequence[T],
    batch_size: int,
    *,
    pad_batch: bool = False,
) -> list[R]:
    """Call `run_batch` on `items`, and halve `batch_size` whenever the GPU runs out of memory.

    With `pad_batch`, a short batch is padded to `batch_size` with copies of its first item.
    """
    results: list[R] = []
    while len(results) < len(items):
        batch = list(items[len(results) : len(results) + batch_size])
        item_count = len(batch)
        if pad_batch:
            batch += batch[:1] * (batch_size - item_count)
        try:
            results += run_batch(batch)[:item_count]
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            batch_size = len(batch) // 2
    return results


def blend_tiles(
    compute_maps: Callable[[Sequence[Region]], list[Tensor]],
    height: int,
    width: int,
    tiles: TileConfig,
) -> Iterator[tuple[slice, Tensor]]:
    """Yield the rows and the blended maps (C, row count, width) of each band, top to bottom.

    `compute_maps` takes regions of equal size, and returns the maps (C, h, w) of each. A band is
    yielded only when no later tile reads its rows, so the caller may overwrite them.
    """
    row_spans, column_spans = list(split_axis(height, tiles)), list(split_axis(width, tiles))
    overlap_maps = None
    for index, (rows, row_weights) in enumerate(row_spans):
        regions = [(rows, columns) for columns, _ in column_spans]
        # The last tile of a row may be narrower than the others.
        tile_maps = run_in_batches(compute_maps, regions[:-1], tiles.batch_size)
        tile_maps += run_in_batches(compute_maps, regions[-1:], 1)
        band = tile_maps[0].new_zeros(len(tile_maps[0]), len(row_weights), width)
        for maps, (columns, column_weights) in zip(tile_maps, column_spans, strict=True):
            band[..., columns] += maps * (row_weights[:, None] * column_weights).to(band)
        if overlap_maps is not None:
            band[:, : overlap_maps.shape[1]] += overlap_maps
        end = row_spans[index + 1][0].start if index + 1 < len(row_spans) else height
        overlap_maps = band[:, end - rows.start :]
        yield slice(rows.start, end), band[:, : end - rows.start]
