"""Applying a Correction to a decoded image, at full size and in place."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.kernel import KernelParameters, render_rows
from uie_cli.media.color_profile import get_image_color_space
from uie_cli.media.image import DecodedImage, invert_orientation
from uie_cli.media.srgb import convert_image_to_srgb

BAND_PIXEL_COUNT = 1_000_000  # limits the size of the copies that masks and crops need


def iter_row_bands(image: DecodedImage) -> Iterator[slice]:
    """Yield the rows of `image` in bands of about BAND_PIXEL_COUNT pixels."""
    height, width = image.pixels.shape[:2]
    row_count = max(BAND_PIXEL_COUNT // width, 1)
    return (slice(top, min(top + row_count, height)) for top in range(0, height, row_count))


def image_to_tensor(image: DecodedImage) -> Tensor:
    """Return a copy (1, 3, H, W) of the stored pixels of `image`, as sRGB in [0, 1]."""
    x = np.divide(image.pixels, get_max_value(image.pixels), dtype=np.float32, order="C")
    if image.pixels.dtype.kind == "f":
        x = np.nan_to_num(x).clip(0, 1)
    x = convert_image_to_srgb(replace(image, pixels=x)).pixels
    return torch.from_numpy(x).permute(2, 0, 1)[None]


def _restore_invalid_pixels(
    image: DecodedImage, rows: slice, original: Pixels, valid_mask: Pixels
) -> None:
    """Restore transparent and no-data pixels, and move valid pixels off the no-data value."""
    result, nodata = image.pixels[rows], image.nodata
    if nodata is not None:
        # Some readers test each channel separately, so no channel may newly equal `nodata`.
        is_black = ~result.any(2, keepdims=True)
        collisions = (result == nodata) & ((original != nodata) | is_black)
        if collisions.any():
            step = 1e-6 if result.dtype.kind == "f" else 1
            result[collisions] = nodata + (step if nodata < get_max_value(result) else -step)
    np.copyto(result, original, where=~valid_mask[..., None])


def _make_kernel_parameters(correction: Correction, orientation: int) -> KernelParameters:
    """Convert one image's `correction`, with its grid turned to the stored `orientation`."""
    grid = correction.grid[0].cpu().numpy().transpose(1, 2, 0)
    offset_matrix = correction.temporal_offset_matrix[0].cpu().numpy().copy()
    adjustment_matrix = correction.adjustment_matrix[0].cpu().numpy().copy()
    has_adjustments = (adjustment_matrix != np.eye(3, 4)).any()
    return KernelParameters(
        grid=invert_orientation(grid, orientation).transpose(0, 2, 1).copy(),
        tone_curve_gain=np.float32(correction.tone_curve_gain.item()),
        shoulder=np.float32(correction.get_effective_shoulder().item()),
        gate=np.float32(correction.gate.item()),
        temporal_offset_matrix=offset_matrix if offset_matrix.any() else offset_matrix[:0],
        adjustment_matrix=adjustment_matrix if has_adjustments else adjustment_matrix[:0],
    )


def render_correction(image: DecodedImage, correction: Correction) -> None:
    """Apply `correction` to `image` in place. It keeps its bit depth and its color space."""
    parameters = _make_kernel_parameters(correction.check_finite(), image.orientation)
    if not (
        parameters.gate
        or parameters.temporal_offset_matrix.size
        or parameters.adjustment_matrix.size
    ):
        return
    color_space, pixels = get_image_color_space(image), image.pixels
    max_value = np.float32(get_max_value(pixels))
    for rows in iter_row_bands(image):
        valid_mask = image.get_valid_mask(rows)
        is_masked = valid_mask is not None and (image.nodata is not None or not valid_mask.all())
        original = pixels[rows].copy() if is_masked else None
        band = np.ascontiguousarray(np.nan_to_num(pixels[rows]) if is_masked else pixels[rows])
        interleaved = band.reshape(len(band), -1)
        render_rows(interleaved, rows.start, len(pixels), max_value, parameters, color_space)
        if not np.may_share_memory(band, pixels):
            pixels[rows] = band
        if original is not None and valid_mask is not None:
            _restore_invalid_pixels(image, rows, original, valid_mask)
