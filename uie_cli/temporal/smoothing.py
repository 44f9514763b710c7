"""`--consistency smooth`: average each correction with those of neighboring frames or images.

The average is a Gaussian over a distance that grows with time and with changes of content, so it
does not cross a scene cut. Changes of illumination are compensated before averaging, and short
flashes in a video are left out of their neighbors' averages.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uie_cli.temporal.statistics import (
    FRAME_STATISTICS_DTYPE,
    Array,
    fit_affine_matrix,
    fit_linear_matrix,
)

VIDEO_SIGMA_SECONDS = 5.0
IMAGE_SIGMA_FRAMES = 8.0
WINDOW_RADIUS_SIGMAS = 3.0
# The color difference between consecutive frames, in [0, 1], that counts as a scene cut.
VIDEO_CUT_THRESHOLD = 0.045
IMAGE_CUT_THRESHOLD = 0.16
LOG_GAIN_PER_SIGMA = 0.7  # a change of illumination adds to the distance at this rate
# Changes up to these sizes are measurement noise of the thumbnails.
LOG_GAIN_NOISE = 0.003
COLOR_DIFFERENCE_NOISE = 0.006
# A gap between images ends a sequence if it exceeds both this time and this many median gaps.
MIN_PAUSE_SECONDS = 60.0
MIN_PAUSE_MEDIAN_GAPS = 10
MAX_LOG_GAIN_PER_SECOND = 0.25  # on encoded values; a faster fade remains visible in the result
MAX_FADE_SECONDS = 4.5
MAX_FADE_STEP = 0.25  # a larger relative change between two frames is a switched light, not a fade
# A frame is a flash or a dropout if its mean color differs by this fraction from the median over
# this time before and after it. A fade, a cut and a switched light all equal their median.
MIN_FLASH_CONTRAST = 0.03
MAX_FLASH_SECONDS = 0.5
MIN_FLASH_SLOPE = 1.5  # relative change per second; a passing subject is slower


class TemporalAdjustment(NamedTuple):
    """A frame's smoothed result is `fade_gain * (result + offset_matrix @ input)`."""

    offset_matrix: Array  # (3, 4)
    fade_gain: float = 1.0


class _Transition(NamedTuple):
    """The change between two frames. Log gains are natural logarithms of brightness ratios."""

    compensated_log_gain: float  # the part of `log_gain` that the corrections undo
    distance_in_sigmas: float
    log_gain: float


class _WindowFrame(NamedTuple):
    """A video frame in the smoothing window."""

    statistics: Array  # one record of FRAME_STATISTICS_DTYPE
    position: Array  # (3,): the cumulative sum of the transitions up to it
    steady_position: Array | None  # the same without flashes and dropouts; None if it is one
    is_flash: bool

    @property
    def time(self) -> float:
        return float(self.statistics["time"])


def _compute_log_detail(thumbnail: Array) -> Array:
    """Return the high-pass filtered log brightness (H, W), which does not depend on exposure."""
    log_brightness = np.log(thumbnail.sum(2) + 0.03)
    return np.asarray(log_brightness - cv2.blur(log_brightness, (7, 7)))


def _find_overlapping_pixels(first: Array, second: Array) -> tuple[Array, Array]:
    """Register two thumbnails by translation, and return the pixels (P, 3) that both show.

    If the registration fails, return all their pixels.
    """
    first_detail, second_detail = _compute_log_detail(first), _compute_log_detail(second)
    (dx, dy), _ = cv2.phaseCorrelate(first_detail.copy(), second_detail.copy())
    translation = np.array([[1, 0, -dx], [0, 1, -dy]])
    aligned = cv2.warpAffine(
        np.dstack((second, second_detail)), translation, first.shape[:2], borderValue=(np.nan,) * 4
    )
    overlap = ~np.isnan(aligned[..., 3])
    a, b = first_detail[overlap], aligned[overlap, 3]
    is_correlated = a @ b > 0.6 * np.linalg.norm(a) * np.linalg.norm(b)
    if overlap.mean() > 0.3 and is_correlated:
        return first[overlap], aligned[overlap, :3]
    return first.reshape(-1, 3), second.reshape(-1, 3)


def _compute_deciles(pixels: Array) -> Array:
    """Return each channel's quantiles at about 5%, 15%, ... 95% of `pixels` (P, 3)."""
    return np.sort(pixels, 0)[len(pixels) // 20 :: len(pixels) // 10]


def _measure_transition(previous: Array, current: Array, cut_threshold: float) -> _Transition:
    """Measure the change between the statistics of two consecutive frames.

    A color difference of `cut_threshold`, after equalizing brightness, gives a distance of
    `WINDOW_RADIUS_SIGMAS`, at which the frames no longer affect each other.
    """
    before, after = _find_overlapping_pixels(
        previous["thumbnail"] / np.float32(255), current["thumbnail"] / np.float32(255)
    )
    log_gain = float(np.log((after.mean() + 0.004) / (before.mean() + 0.004)))
    log_gain -= np.clip(log_gain, -LOG_GAIN_NOISE, LOG_GAIN_NOISE)
    before = _compute_deciles(before) * np.exp(log_gain / 2)
    after = _compute_deciles(after) * np.exp(-log_gain / 2)
    color_difference = max(np.abs(before - after).mean(0).max() - COLOR_DIFFERENCE_NOISE, 0)
    distance = WINDOW_RADIUS_SIGMAS * (color_difference / cut_threshold) ** 2
    distance += abs(log_gain) / LOG_GAIN_PER_SIGMA
    gate = min(previous["need"], current["need"])
    return _Transition(log_gain * gate, distance, log_gain)


def _compute_offset_matrix(frames: Array, positions: Array, index: int) -> Array:
    """Return the matrix (3, 4) that moves the result of frame `index` to its neighbors' average.

    `positions` (N, 3) holds the cumulative sum of the transitions up to each of `frames` (N,).
    The neighbors' inputs are first scaled to the illumination of frame `index`.
    """
    log_gains, distances, _ = (positions - positions[index]).T
    weights = np.exp(-0.5 * distances**2) - np.exp(-0.5 * WINDOW_RADIUS_SIGMAS**2)
    in_window = weights > 0
    is_input_channel = np.arange(6) < 3
    scales = np.where(is_input_channel, np.exp(-log_gains[in_window, None]), 1)
    means = frames["mean"][in_window] * scales
    covariances = frames["covariance"][in_window] * scales[:, None] * scales[..., None]
    frame_mean, frame_covariance = frames["mean"][index], frames["covariance"][index]
    prior = fit_linear_matrix(frame_covariance, np.eye(3))
    window_matrix = fit_affine_matrix(means, covariances, weights[in_window], prior)
    frame_matrix = fit_affine_matrix(frame_mean[None], frame_covariance[None], np.ones(1), prior)
    return window_matrix - frame_matrix


def _compute_fade_gain(frames: Array, log_illumination: Array, index: int) -> float:
    """Return the gain in (0, 1] for frame `index` that keeps a fade from being corrected away.

    It limits how far the frame's correction gain exceeds that of any brighter frame nearby.
    `log_illumination` (N,) is the cumulative log gain up to each of `frames` (N,).
    """
    input_brightness = frames["mean"][:, :3].mean(1) + 1e-3
    output_brightness = frames["mean"][:, 3:].mean(1) + 1e-3
    log_gains = np.log(output_brightness / input_brightness)
    seconds = np.abs(frames["time"] - frames["time"][index])
    # The limit diverges at MAX_FADE_SECONDS, so that frames enter the window gradually.
    taper = np.maximum(1 - (seconds / MAX_FADE_SECONDS) ** 4, 1e-9)
    allowed_difference = MAX_LOG_GAIN_PER_SECOND * seconds / taper
    excess = np.minimum(
        log_gains[index] - log_gains - allowed_difference,
        log_illumination - log_illumination[index],
    )
    # Later frames count only in a fade from black. The video must not dim before a lamp comes on.
    darkest_ratio = input_brightness[: index + 1].min() / input_brightness[index:]
    excess[index:] *= np.interp(darkest_ratio, (0.04, 0.12), (1, 0))

    steps = np.abs(np.diff(frames["mean"][:, :3], axis=0)).max(1)
    max_steps_before = np.maximum.accumulate(steps[:index][::-1])[::-1]
    max_steps_after = np.maximum.accumulate(steps[index:])
    max_steps = np.concatenate((max_steps_before, [0], max_steps_after))
    is_gradual = max_steps <= MAX_FADE_STEP * input_brightness
    return float(np.exp(-excess[is_gradual].max()))


def _measure_flash(frames: Sequence[Array], frame: Array) -> float:
    """Return the largest signed difference of a channel of `frame` from its temporal median.

    It is relative to the median brightness, and 0 if no change in the surrounding `frames` is fast.
    """
    times = np.array([other["time"] for other in frames])
    channels = np.array([other["mean"][:3] for other in frames]).T
    # Keyframes are denser where the light changes, so resample them at a constant rate.
    grid = frame["time"] + np.linspace(-MAX_FLASH_SECONDS, MAX_FLASH_SECONDS, 61)
    median = np.median([np.interp(grid, times, channel) for channel in channels], axis=1)
    brightness = median.mean() + 0.02
    if not (np.abs(np.diff(channels)) > MIN_FLASH_SLOPE * brightness * np.diff(times)).any():
        return 0.0
    return float(max((frame["mean"][:3] - median) / brightness, key=abs))


def _iter_flash_contrasts(samples: Iterable[Array]) -> Iterator[tuple[Array, float]]:
    """Yield the record of each of `samples` with its `_measure_flash`."""
    window: deque[Array] = deque()
    pending: deque[Array] = deque()
    for (frame,) in samples:
        window.append(frame)
        pending.append(frame)
        while pending[0]["time"] + MAX_FLASH_SECONDS <= frame["time"]:
            current = pending.popleft()
            while window[1]["time"] <= current["time"] - MAX_FLASH_SECONDS:
                window.popleft()
            yield current, _measure_flash(window, current)
    for current in pending:
        yield current, _measure_flash(window, current)


def _measure_step(previous: Array | None, current: Array) -> Array:
    """Return the transition (3,) between two video frames, with their distance in time added."""
    if previous is None:
        return np.zeros(3)
    elapsed_sigmas = (current["time"] - previous["time"]) / VIDEO_SIGMA_SECONDS
    transition = _measure_transition(previous, current, VIDEO_CUT_THRESHOLD)
    return np.add(transition, (0, elapsed_sigmas, 0))


def _iter_window_frames(samples: Iterable[Array]) -> Iterator[_WindowFrame]:
    """Yield the record of each of `samples` with its positions."""
    previous = previous_steady = None
    position = steady_position = np.zeros(3)
    skipped_distance = 0.0  # along the frames since `previous_steady`
    for frame, flash_contrast in _iter_flash_contrasts(samples):
        step = _measure_step(previous, frame)
        position, skipped_distance = position + step, skipped_distance + step[1]
        is_steady = abs(flash_contrast) <= MIN_FLASH_CONTRAST
        if is_steady:
            if previous_steady is not previous:  # skipping a flash must not add distance
                step = _measure_step(previous_steady, frame)
                step[1] = min(step[1], skipped_distance)
            steady_position = steady_position + step
            previous_steady, skipped_distance = frame, 0.0
        previous = frame
        is_flash = flash_contrast > MIN_FLASH_CONTRAST
        yield _WindowFrame(frame, position, steady_position if is_steady else None, is_flash)


def _stack_statistics(frames: list[_WindowFrame], current: _WindowFrame) -> tuple[Array, int]:
    """Return the statistics (N,) of `frames`, and the index of `current` among them."""
    statistics = np.array([frame.statistics for frame in frames], FRAME_STATISTICS_DTYPE)
    return statistics, [frame is current for frame in frames].index(True)


def _compute_adjustment(window: list[_WindowFrame], current: _WindowFrame) -> TemporalAdjustment:
    """Return the adjustment of `current`, which is one of the frames in `window`."""
    if current.steady_position is None:
        frames, positions = window, [frame.position for frame in window]
    else:
        frames = [frame for frame in window if frame.steady_position is not None]
        positions = [frame.steady_position for frame in window if frame.steady_position is not None]
    statistics, index = _stack_statistics(frames, current)
    offset_matrix = _compute_offset_matrix(statistics, np.array(positions), index)
    # Dropouts count toward a fade, since the darkest part of a fade to black is one.
    frames = [frame for frame in window if not frame.is_flash or frame is current]
    statistics, index = _stack_statistics(frames, current)
    fade_gain = _compute_fade_gain(statistics, np.array([f.position[2] for f in frames]), index)
    return TemporalAdjustment(offset_matrix, fade_gain)


def smooth_video_corrections(samples: Iterable[Array]) -> Iterator[TemporalAdjustment]:
    """Yield one adjustment for each of a video's `samples`, smoothing forward and backward.

    Each sample is an array (1,) of `FRAME_STATISTICS_DTYPE`, in order of time. The lookahead is
    about 16 seconds, so memory does not grow with the video's length.
    """
    radius_seconds = WINDOW_RADIUS_SIGMAS * VIDEO_SIGMA_SECONDS
    window: deque[_WindowFrame] = deque()
    pending: deque[_WindowFrame] = deque()
    for frame in _iter_window_frames(samples):
        window.append(frame)
        pending.append(frame)
        while pending[0].time < frame.time - radius_seconds:
            yield _compute_adjustment(list(window), pending.popleft())
            while window[0].time < pending[0].time - radius_seconds:
                window.popleft()
    for frame in pending:
        yield _compute_adjustment(list(window), frame)


def smooth_image_corrections(frames: Array) -> Array:
    """Return an offset matrix (N, 3, 4) for each image, as in `TemporalAdjustment`.

    `frames` (N,) has `FRAME_STATISTICS_DTYPE`, in order of file name. If every image has a capture
    time, neighbors are chosen by time. Smoothing does not cross a pause or a change of scene.
    """
    has_times = not np.isnan(frames["time"]).any()
    order = np.argsort(frames["time"], kind="stable") if has_times else np.arange(len(frames))
    frames = frames[order]
    gaps = np.nan_to_num(np.diff(frames["time"]))
    median_gap = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else 0
    pauses = gaps > max(MIN_PAUSE_SECONDS, MIN_PAUSE_MEDIAN_GAPS * median_gap)
    positions = np.zeros((len(frames), 3))
    for index, is_pause in enumerate(pauses):
        transition = _measure_transition(frames[index], frames[index + 1], IMAGE_CUT_THRESHOLD)
        elapsed_sigmas = WINDOW_RADIUS_SIGMAS if is_pause else 1 / IMAGE_SIGMA_FRAMES
        positions[index + 1] = positions[index] + transition + (0, elapsed_sigmas, 0)
    offset_matrices = np.empty((len(frames), 3, 4))
    radius = int(WINDOW_RADIUS_SIGMAS * IMAGE_SIGMA_FRAMES)
    for index, input_index in enumerate(order):
        window = slice(max(index - radius, 0), index + radius + 1)
        offset_matrices[input_index] = _compute_offset_matrix(
            frames[window], positions[window], index - window.start
        )
    return offset_matrices
