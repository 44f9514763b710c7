"""The passes that run a network on every pixel: the `paper` preset, and the denoiser.

Each yields the rows and the Correction of every strip of the image, from top to bottom.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from uie_cli.enhance.correction import Correction
from uie_cli.enhance.levels import AutoLevels
from uie_cli.enhance.tiled_network import TiledNetwork
from uie_cli.enhance.tiling import CropFunction, Region, TileConfig, blend_tiles
from uie_cli.models.model import EnhancementModel
from uie_cli.ops.color import make_identity_matrix
from uie_cli.ops.resample import apply_box_filter, resize_area, resize_bilinear_region

STRIP_HEIGHT = 32  # a strip's grid has 12 floats for every pixel
DENOISER_HIGH_PASS_RADIUS = 16  # broader changes are color, which the denoiser must not alter
# Noise is local, and small tiles fit the CPU's cache.
DENOISER_TILE_SIZE, DENOISER_OVERLAP = 256, 32

Strips = Iterator[tuple[slice, Correction]]


def _split_into_strips(bands: Iterator[tuple[slice, Tensor]]) -> Iterator[tuple[slice, Tensor]]:
    """Yield the rows and the residual (1, 3, row count, W) of each strip of each band."""
    for band_rows, maps in bands:
        for index, residual in enumerate(maps[None, :3].split(STRIP_HEIGHT, 2)):
            top = band_rows.start + index * STRIP_HEIGHT
            yield slice(top, top + residual.shape[2]), residual


def _make_pixelwise_correction(offset: Tensor, gain: Tensor | None = None) -> Correction:
    """Return the correction `gain * x + offset`, for maps (1, 3, H, W)."""
    grid = offset.new_zeros(1, 3, 4, *offset.shape[2:])
    for channel in range(3):
        grid[:, channel, channel] = 1 if gain is None else gain[:, channel]
    grid[:, :, 3] = offset
    return Correction.from_grid(grid.flatten(1, 2))


def make_denoiser_tile_config(tiles: TileConfig, device: torch.device) -> TileConfig:
    """Return the denoiser's tiling on `device`, within the limits that the user set in `tiles`."""
    batch_size = 1 if device.type == "cpu" else tiles.batch_size
    return TileConfig(min(tiles.tile_size, DENOISER_TILE_SIZE), batch_size, DENOISER_OVERLAP)


def run_denoiser_pass(
    model: EnhancementModel, crop: CropFunction, shape: tuple[int, int], tiles: TileConfig
) -> Strips:
    """Remove noise, JPEG blocks and slight blur from the image of `shape` that `crop` reads."""

    def compute_residuals(regions: Sequence[Region]) -> list[Tensor]:
        x = torch.cat([crop(region) for region in regions])
        residual = model(x, make_identity_matrix(x).expand(len(x), 3, 4), None).residual
        return list(residual - apply_box_filter(residual, DENOISER_HIGH_PASS_RADIUS))

    for rows, residual in _split_into_strips(blend_tiles(compute_residuals, *shape, tiles)):
        yield rows, _make_pixelwise_correction(residual)


def run_network_pass(
    model: EnhancementModel,
    thumbnail: Tensor,
    levels: AutoLevels | None,
    crop: CropFunction,
    shape: tuple[int, int],
    tiles: TileConfig,
) -> Strips:
    """Run an image-to-image `model` on the image of `shape` that `crop` reads, then `levels`.

    `thumbnail` (1, 3, S, S) is the whole image.
    """
    network = TiledNetwork(
        model,
        resize_area(thumbnail, model.config.size),
        make_identity_matrix(thumbnail)[None],
        model.compute_light_field(thumbnail),
    )
    for rows, residual in _split_into_strips(network.run_in_bands(crop, shape, tiles)):
        if levels is None:
            correction = _make_pixelwise_correction(residual)
        else:
            region = rows, slice(0, shape[1])
            offset = levels.gain * residual + resize_bilinear_region(levels.offset, region, shape)
            light_gain = resize_bilinear_region(levels.illumination_gain, region, shape)
            correction = _make_pixelwise_correction(light_gain * offset, light_gain * levels.gain)
            correction = replace(correction, tone_curve_gain=levels.tone_curve_gain)
        yield rows, replace(correction, shoulder=torch.zeros_like(correction.shoulder))
