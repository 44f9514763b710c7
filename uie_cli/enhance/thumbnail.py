"""The thumbnail: a small sRGB copy of an image, without what must not affect its correction."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.render import image_to_tensor
from uie_cli.media.image import DecodedImage, apply_orientation
from uie_cli.media.letterbox import crop_letterbox
from uie_cli.media.resize import resize_pixels
from uie_cli.options import ANALYSIS_SIZE

MIN_TEXT_CONTRAST = 0.15
WHITE_THRESHOLD = 0.98


class Thumbnail(NamedTuple):
    pixels: Tensor  # (1, 3, S, S), upright sRGB in [0, 1]
    valid_mask: Pixels  # (S, S): False where `pixels` were filled in from their surroundings


def excludes_letterbox(correction: Correction) -> bool:
    """Return whether one image's `correction` applies only within its black bars.

    A single matrix must treat equal pixels equally, and an image-to-image network sees the bars.
    """
    return correction.grid.shape[-1] > 1 and bool(correction.shoulder.item())


def crop_to_corrected_region(image: DecodedImage, correction: Correction) -> DecodedImage:
    """Return a view of the part of `image` that `correction` applies to."""
    return crop_letterbox(image) if excludes_letterbox(correction) else image


def _detect_white_surround(pixels: Pixels) -> Pixels | None:
    """Return the mask of a mosaic's white surround, or None. Unlike the sun, it has a hard edge."""
    max_value = get_max_value(pixels)
    border = np.concatenate((pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))
    if (border.min(1) >= WHITE_THRESHOLD * max_value).mean() < 0.1:
        return None
    whiteness = pixels.min(2) / max_value
    white_mask = (whiteness >= WHITE_THRESHOLD).astype(np.uint8)
    surround_mask = cv2.dilate(white_mask, np.ones((5, 5))) > 0
    rim_mask = (cv2.dilate(white_mask, np.ones((9, 9))) > 0) & ~surround_mask
    has_hard_edge = rim_mask.any() and np.median(whiteness[rim_mask]) < 0.8
    return surround_mask if has_hard_edge else None


def _fill_invalid_pixels(pixels: Pixels, valid_mask: Pixels) -> Pixels:
    """Return a copy of square `pixels` whose invalid parts mirror the nearest valid parts."""
    _, nearest_labels = cv2.distanceTransformWithLabels(
        (~valid_mask).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    valid_coordinates = np.argwhere(valid_mask)
    coordinates = np.moveaxis(np.indices(valid_mask.shape), 0, 2)
    nearest = valid_coordinates[np.asarray(nearest_labels, np.intp) - 1]
    mirrored = (2 * nearest - coordinates).clip(0, len(pixels) - 1)
    # Where the mirrored pixel is invalid too, a random valid pixel preserves the statistics.
    random_indices = np.random.default_rng(0).integers(
        len(valid_coordinates), size=valid_mask.shape
    )
    is_mirror_valid = valid_mask[mirrored[..., 0], mirrored[..., 1], None]
    sources = np.where(is_mirror_valid, mirrored, valid_coordinates[random_indices])
    return pixels[sources[..., 0], sources[..., 1]]


def _resize_valid_pixels(image: DecodedImage, size: int) -> tuple[Pixels, Pixels]:
    """Return `image` as floats (size, size, 3) from valid pixels alone, and the valid mask."""
    step = max(min(image.pixels.shape[:2]) // size // 4, 1)
    stride = slice(None, None, step)
    valid_mask = image.get_valid_mask(stride, stride)
    surround_mask = _detect_white_surround(image.pixels[stride, stride])
    if surround_mask is not None:
        valid_mask = ~surround_mask if valid_mask is None else valid_mask & ~surround_mask
    if valid_mask is None or valid_mask.all():
        return resize_pixels(image.pixels, size, size), np.ones((size, size), bool)
    masked_pixels = np.where(valid_mask[..., None], image.pixels[stride, stride], 0)
    pixels = resize_pixels(masked_pixels, size, size)
    coverage = cv2.resize(valid_mask.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
    valid_mask = coverage > 0.25 * coverage.max()
    if not valid_mask.any():
        return pixels, valid_mask
    pixels /= np.maximum(coverage, 1e-6)[..., None]
    return _fill_invalid_pixels(pixels, valid_mask), valid_mask


def _inpaint_overlay_text(pixels: Pixels) -> Pixels:
    """Inpaint burned-in text in square `pixels` (S, S, 3) in place, and return its mask (S, S).

    Text is thin, and has far more contrast than the scene's texture. It is detected at one size,
    so that every working size gets the same mask.
    """
    size = pixels.shape[:2]
    small = cv2.resize(pixels, (ANALYSIS_SIZE, ANALYSIS_SIZE), interpolation=cv2.INTER_AREA)
    brightness = (small[..., 0] + small[..., 1]) / 2  # equal for white and for yellow text
    top_hat = cv2.morphologyEx(brightness, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8))
    texture_level = float(np.quantile(top_hat[::2, ::2], 0.85))
    stroke_mask = (top_hat > max(MIN_TEXT_CONTRAST, 4 * texture_level)).astype(np.uint8)
    # Letters form horizontal lines, which specks and glints do not.
    line_mask = cv2.morphologyEx(stroke_mask, cv2.MORPH_CLOSE, np.ones((1, 7), np.uint8))
    line_mask = cv2.morphologyEx(line_mask, cv2.MORPH_OPEN, np.ones((1, 13), np.uint8))
    if not line_mask.any():
        return np.zeros(size, bool)
    letter_mask = stroke_mask * cv2.dilate(line_mask, np.ones((9, 25), np.uint8))
    scene_mask = 1 - cv2.dilate(letter_mask, np.ones((3, 3), np.uint8)).astype(np.float32)
    local_sum = cv2.resize(cv2.blur(small * cv2.merge([scene_mask] * 3), (15, 15)), size)
    local_weight = cv2.resize(cv2.blur(scene_mask, (15, 15)), size)
    text_mask = cv2.resize(scene_mask, size) < 1
    mean_color = small[::8, ::8].mean((0, 1))  # for pixels that have no scene nearby
    fill = (local_sum[text_mask] + 1e-3 * mean_color) / (local_weight[text_mask, None] + 1e-3)
    pixels[text_mask] = fill
    return np.asarray(text_mask)


def resize_to_square(image: DecodedImage, size: int = ANALYSIS_SIZE) -> Thumbnail:
    """Resize the whole `image` to (size, size), with any black bars and text still in it."""
    pixels, valid_mask = _resize_valid_pixels(image, size)
    pixels = apply_orientation(pixels, image.orientation)
    valid_mask = apply_orientation(valid_mask, image.orientation)
    return Thumbnail(image_to_tensor(replace(image, pixels=pixels)), valid_mask)


def make_thumbnail(image: DecodedImage, size: int = ANALYSIS_SIZE) -> Thumbnail:
    """Return the input of a compact model: `image` without black bars and burned-in text.

    Its height and width are `size`, but at least ANALYSIS_SIZE.
    """
    pixels, valid_mask = resize_to_square(crop_letterbox(image), max(size, ANALYSIS_SIZE))
    text_mask = _inpaint_overlay_text(pixels[0].permute(1, 2, 0).numpy())
    return Thumbnail(pixels.contiguous(), valid_mask & ~text_mask)
