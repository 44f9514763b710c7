"""Preview images, from which the review page renders a result for any slider values.

The sliders act before the soft clip, so the page needs the result before that clip, which can lie
outside [0, 1]. A preview has these layers, which preview.js combines:

- `input`: the uncorrected image.
- `result`: the result with neutral sliders and no temporal offset, clamped to [0, 1].
- `overflow`: the signed amount that this clamping removed.
- `temporalOffset`: the signed change from `--consistency smooth`. It is separate because its
  limit in highlights is not proportional to the strength.
- `parameters`: for each pixel its mode, and the shoulder and gate of its correction.

A page opened from file:// may not read the pixels of an image file, but it may run a script. The
layers are therefore data URLs inside a script.
"""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels
from uie_cli.enhance.correction import (
    CLIPPED_HIGHLIGHT_RANGE,
    CODE_VALUE_STEP,
    TEMPORAL_OFFSET_HEADROOM,
    Correction,
)
from uie_cli.enhance.levels import SOFT_CLIP_KNEE
from uie_cli.enhance.render import render_correction
from uie_cli.enhance.thumbnail import crop_to_corrected_region
from uie_cli.media.codecs import encode_image
from uie_cli.media.image import DecodedImage, apply_orientation
from uie_cli.media.resize import make_preview
from uie_cli.media.srgb import convert_image_to_srgb
from uie_cli.options import ImageFormat
from uie_cli.storage.atomic import open_atomic

PREVIEW_SIZE = 1200
THUMBNAIL_SIZE = 320
JPEG_QUALITY = 92
SIGNED_LAYER_JPEG_QUALITY = 98  # their errors are multiplied by their step
VIDEO_PREVIEW_FRAME_COUNT = 4
MAX_COLUMN_COUNT = 2

# The result is rendered as `RESULT_SCALE * result + RESULT_OFFSET`. This maps [-3, 5] to
# [0.1, 0.5], where the soft clip is the identity.
RESULT_SCALE = 0.05
RESULT_OFFSET = 0.25

# The first channel of the `parameters` layer. preview.js has the same values.
MODE_UNCORRECTED = 0.0  # a letterbox bar, or a transparent or no-data pixel
MODE_GRAYSCALE = 0.5  # the file stores only the green channel
MODE_COLOR = 1.0


def _sample_valid_mask(image: DecodedImage, width: int, height: int) -> Pixels | None:
    """Return `image.get_valid_mask()`, upright and resized to (`height`, `width`)."""
    sample = slice(None, None, max(max(image.pixels.shape[:2]) // max(width, height), 1))
    valid_mask = image.get_valid_mask(sample, sample)
    if valid_mask is None:
        return None
    upright_mask = np.array(apply_orientation(valid_mask, image.orientation), np.uint8, order="C")
    return cv2.resize(upright_mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0


def make_preview_pair(
    image: DecodedImage, correction: Correction, max_edge_length: int = PREVIEW_SIZE
) -> tuple[Pixels, Pixels]:
    """Return the preview of the uncorrected `image` under `correction`, for `write_preview`.

    `correction` must have neutral sliders. H and W are at most `max_edge_length`.

    Returns:
        The input as upright uint8 sRGB (H, W, 3), and float32 (H, W, 9) with white at 1: three
        channels each for the unclipped result, the temporal offset, and (mode, shoulder, gate).
    """
    resized = replace(make_preview(image, max_edge_length), hdr_transfer=image.hdr_transfer)
    input_pixels = convert_image_to_srgb(resized).pixels
    height, width = input_pixels.shape[:2]
    x = input_pixels * np.float32(CODE_VALUE_STEP)

    # The crop is a view, so writing to it updates `scaled_result` and `modes`.
    scaled_result = x.copy()
    modes = np.full((height, width, 1), MODE_UNCORRECTED, np.float32)
    region = crop_to_corrected_region(DecodedImage(scaled_result, modes), correction)
    assert region.extra_channels is not None
    region.extra_channels[:] = MODE_GRAYSCALE if image.is_grayscale else MODE_COLOR
    if (valid_mask := _sample_valid_mask(image, width, height)) is not None:
        modes[~valid_mask] = MODE_UNCORRECTED

    scaling_matrix = np.column_stack((RESULT_SCALE * np.eye(3), np.full(3, RESULT_OFFSET)))
    scaled_correction = replace(
        correction,
        temporal_offset_matrix=0 * correction.temporal_offset_matrix,
        adjustment_matrix=correction.adjustment_matrix.new_tensor(scaling_matrix)[None],
    )
    render_correction(region, scaled_correction)
    result = (scaled_result - RESULT_OFFSET) / RESULT_SCALE
    is_uncorrected = modes[..., 0] == MODE_UNCORRECTED
    result[is_uncorrected] = x[is_uncorrected]

    temporal_offset = cv2.transform(x, correction.temporal_offset_matrix[0].cpu().numpy())
    shoulders = np.full_like(modes, correction.shoulder.item())
    gates = np.full_like(modes, correction.gate.item())
    return input_pixels, cv2.merge([result, temporal_offset, modes, shoulders, gates])


def _join_frames(frames: Sequence[Pixels]) -> Pixels:
    """Arrange `frames` in a grid. The last one is repeated to complete its row."""
    if len(frames) == 1:
        return frames[0]
    cells = [*frames, *[frames[-1]] * (-len(frames) % MAX_COLUMN_COUNT)]
    row_starts = range(0, len(cells), MAX_COLUMN_COUNT)
    return np.vstack([np.hstack(cells[start : start + MAX_COLUMN_COUNT]) for start in row_starts])


def _quantize_values(values: Pixels, scale: float = 255, offset: float = 0) -> Pixels:
    """Return `scale * values + offset`, rounded and saturated to uint8."""
    return np.asarray(cv2.addWeighted(values, scale, values, 0, offset, dtype=cv2.CV_8U))


def _encode_data_url(pixels: Pixels, image_format: ImageFormat, quality: int = JPEG_QUALITY) -> str:
    data = encode_image(DecodedImage(np.ascontiguousarray(pixels)), image_format, quality)
    media_type = "image/jpeg" if image_format == "jpg" else f"image/{image_format}"
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def _encode_signed_layer(values: Pixels) -> dict[str, object]:
    """Encode `values` (H, W, 3) as a JPEG in which `step * (code - zero)` is `255 * value`."""
    minimum, maximum = min(float(values.min()), 0), max(float(values.max()), 0)
    if minimum == maximum:
        values = values[:1, :1]
    step = max((maximum - minimum) / 254, CODE_VALUE_STEP)
    zero = round(-minimum / step)  # an integer, so that 0 is encoded exactly
    codes = _quantize_values(values, 1 / step, zero)
    url = _encode_data_url(codes, "jpg", SIGNED_LAYER_JPEG_QUALITY)
    return {"url": url, "step": step / CODE_VALUE_STEP, "zero": zero}


def _encode_script(
    input_pixels: Pixels, result: Pixels, temporal_offset: Pixels, parameters: Pixels
) -> bytes:
    """Return the script that passes the layers to `onPreviewLoaded` in preview.js.

    A constant layer is stored as one pixel, which the page stretches to the size of the input.
    """
    if (parameters[1:] == parameters[:-1]).all() and (parameters[0] == parameters[0, 0]).all():
        parameters = parameters[:1, :1]
    preview = {
        "layers": {
            "input": {"url": _encode_data_url(input_pixels, "jpg")},
            "result": {"url": _encode_data_url(_quantize_values(result), "jpg")},
            "overflow": _encode_signed_layer(result - result.clip(0, 1)),
            "temporalOffset": _encode_signed_layer(temporal_offset),
            "parameters": {"url": _encode_data_url(parameters, "png")},
        },
        "constants": {
            "softClipKnee": SOFT_CLIP_KNEE,
            "clippedHighlightRange": CLIPPED_HIGHLIGHT_RANGE,
            "temporalOffsetHeadroom": TEMPORAL_OFFSET_HEADROOM,
        },
    }
    return f"onPreviewLoaded({json.dumps(preview)});".encode()


def _resize_to_thumbnail(pixels: Pixels, interpolation: int = cv2.INTER_AREA) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(THUMBNAIL_SIZE / max(height, width), 1)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    return cv2.resize(pixels, size, interpolation=interpolation)


def write_preview(preview_path: str, pairs: Sequence[tuple[Pixels, Pixels]]) -> None:
    """Write the files of one preview, whose names are `preview_path` plus a suffix.

    `pairs` holds the result of `make_preview_pair` for an image, or for a few frames of a video.
    """
    input_pixels = _join_frames([frame for frame, _ in pairs])
    channels = cv2.split(_join_frames([layers for _, layers in pairs]))
    result = cv2.merge(channels[:3])
    temporal_offset = cv2.merge(channels[3:6])
    parameters = _quantize_values(cv2.merge(channels[6:]))
    clamped_result = _quantize_values(result + temporal_offset)
    mean_change = cv2.norm(input_pixels, clamped_result, cv2.NORM_L1) / result.size
    contents_by_suffix = {
        ".js": _encode_script(input_pixels, result, temporal_offset, parameters),
        ".thumbnail.js": _encode_script(
            _resize_to_thumbnail(input_pixels),
            _resize_to_thumbnail(result),
            _resize_to_thumbnail(temporal_offset),
            _resize_to_thumbnail(parameters, cv2.INTER_NEAREST_EXACT),
        ),
        # Written last: its existence marks the preview as complete.
        ".json": json.dumps({"meanChange": round(mean_change, 1)}).encode(),
    }
    Path(preview_path).parent.mkdir(parents=True, exist_ok=True)
    for suffix, contents in contents_by_suffix.items():
        with open_atomic(Path(preview_path + suffix)) as temporary_path:
            temporary_path.write_bytes(contents)
