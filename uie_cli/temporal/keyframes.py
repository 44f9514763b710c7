"""Keyframes: the frames of a video that the model sees, and the interpolation between them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from uie_cli.color.pixels import Pixels
from uie_cli.enhance.correction import Correction
from uie_cli.media.video.reader import Frame, VideoReader

MAX_KEYFRAME_INTERVAL = 0.5  # in seconds
MAX_COLOR_CHANGE = 0.05  # between keyframes, of luma or chroma, relative to the mean luma
LUMA_THUMBNAIL_SIZE = 128
OCCLUSION_THRESHOLD = 0.04  # the luma difference at which a cell counts as half occluded
MAX_STATIC_DIFFERENCE = 2  # in code values: keyframes that differ by no more show no motion


class Keyframe(NamedTuple):
    time: float
    correction: Correction
    content_region: tuple[slice, ...]  # the stored rows and columns that `correction` covers
    luma_thumbnail: Pixels  # uint8 (LUMA_THUMBNAIL_SIZE, LUMA_THUMBNAIL_SIZE), of that region


class _MeasuredFrame(NamedTuple):
    frame: Frame
    mean_color: Pixels  # luma first


def _needs_keyframe(keyframe: _MeasuredFrame, current: _MeasuredFrame) -> bool:
    mean_luma = min(keyframe.mean_color[0], current.mean_color[0])
    change = np.abs(keyframe.mean_color - current.mean_color).max() / (mean_luma + 0.02)
    interval = current.frame.time - keyframe.frame.time
    return bool(change > MAX_COLOR_CHANGE or interval > MAX_KEYFRAME_INTERVAL + 0.01)


def select_keyframes(video: VideoReader, frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield enough of `frames` that the light changes little between two of them.

    The first and the last frame are keyframes, and so are both frames at a cut.
    """
    keyframe = previous = None
    for frame in frames:
        current = _MeasuredFrame(frame, video.compute_mean_color(frame))
        if (
            keyframe
            and previous
            and previous is not keyframe
            and _needs_keyframe(keyframe, current)
        ):
            keyframe = previous
            yield keyframe.frame
        if not keyframe or _needs_keyframe(keyframe, current):
            keyframe = current
            yield keyframe.frame
        previous = current
    if previous and previous is not keyframe:
        yield previous.frame


def _warp_grid_by_flow(keyframe: Keyframe, luma_thumbnail: Pixels) -> tuple[Tensor, Tensor]:
    """Warp the grid of `keyframe` to the frame that has `luma_thumbnail`.

    Returns the grid (1, 12, S, S), and each cell's visibility (S, S) in the keyframe, in (0, 1].
    """
    grid = keyframe.correction.grid
    grid_size = grid.shape[-1], grid.shape[-1]
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    flow = estimator.calc(luma_thumbnail, keyframe.luma_thumbnail, None)  # type: ignore[call-overload]
    coordinates = np.indices(luma_thumbnail.shape, np.float32)[::-1].transpose(1, 2, 0) + flow
    x, y = cv2.split(coordinates)
    warped = cv2.remap(
        keyframe.luma_thumbnail, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    difference = cv2.absdiff(warped, luma_thumbnail)
    # The water beside a fish was corrected with it, so an occluded patch is dilated. The thin lines
    # that every edge leaves during a pan are eroded first: dilating those would cause flicker.
    patches = cv2.erode(difference, np.ones((5, 5)))
    difference = cv2.max(difference, cv2.dilate(patches, np.ones((13, 13))))
    error = cv2.resize(cv2.blur(difference / np.float32(255), (5, 5)), grid_size)
    normalized = (cv2.resize(coordinates, grid_size) + 0.5) * 2 / LUMA_THUMBNAIL_SIZE - 1
    grid = F.grid_sample(grid, torch.from_numpy(normalized)[None], "bicubic", "border", False)
    return grid, torch.from_numpy(1 / (1 + (error / OCCLUSION_THRESHOLD) ** 4))


@torch.inference_mode()
def interpolate_correction(
    video: VideoReader, frame: Frame, before: Keyframe, after: Keyframe
) -> Correction:
    """Return the correction of `frame`, which lies between the keyframes `before` and `after`.

    The grids follow the optical flow, and each cell favors the keyframe in which it is visible.
    """
    if frame.time >= after.time:
        return after.correction
    fraction = (frame.time - before.time) / (after.time - before.time)
    fields = zip(before.correction.to_tensors(), after.correction.to_tensors(), strict=True)
    interpolated = Correction(*(start.lerp(end, fraction) for start, end in fields))
    if cv2.norm(before.luma_thumbnail, after.luma_thumbnail, cv2.NORM_INF) <= MAX_STATIC_DIFFERENCE:
        return interpolated
    luma_thumbnail = video.make_luma_thumbnail(frame, before.content_region, LUMA_THUMBNAIL_SIZE)
    before_grid, before_visibility = _warp_grid_by_flow(before, luma_thumbnail)
    after_grid, after_visibility = _warp_grid_by_flow(after, luma_thumbnail)
    after_weight = fraction * after_visibility
    after_weight = after_weight / (after_weight + (1 - fraction) * before_visibility)
    return replace(interpolated, grid=before_grid.lerp(after_grid, after_weight))
