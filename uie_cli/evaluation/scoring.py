"""Score image files with every metric."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from uie_cli.batch.jobs import OUTPUT_SUFFIXES
from uie_cli.color.icc import get_color_space, transform_icc_to_srgb
from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.concurrency import get_worker_count
from uie_cli.errors import MediaError, UsageError
from uie_cli.evaluation import full_reference, no_reference
from uie_cli.media.codecs import read_image
from uie_cli.media.image import DecodedImage, apply_orientation
from uie_cli.progress import ProgressCallback, ProgressEvent, ignore_progress
from uie_cli.storage.listing import list_images
from uie_cli.storage.pairing import match_by_stem


@dataclass(frozen=True)
class ImageScores:
    """One image file with its scores by metric key, or with the error that prevented scoring."""

    path: Path
    reference_path: Path | None = None
    scores: dict[str, float] = field(default_factory=dict)
    error_message: str | None = None


def prepare_for_scoring(image: DecodedImage, size: int | None) -> Pixels:
    """Return `image` as upright float32 sRGB (H, W, 3), rounded to integers in [0, 255].

    Unless `size` is None, the image is first area-resized to `size` x `size`.
    """
    height, width = (size, size) if size else image.pixels.shape[:2]
    pixels: Pixels = image.pixels.astype(np.float32)
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    pixels = np.nan_to_num(pixels / np.float32(get_max_value(image.pixels)), copy=False)
    if image.icc and get_color_space(image.icc):
        pixels = transform_icc_to_srgb(pixels, image.icc)
    pixels = apply_orientation(pixels, image.orientation)
    return np.ascontiguousarray(pixels.clip(0, 1) * 255).round()


def _format_size(pixels: Pixels) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]}"


def _compute_scores(result: Pixels, reference: Pixels | None) -> dict[str, float]:
    if min(result.shape[:2]) < full_reference.WINDOW_SIZE:
        raise MediaError(
            f"{_format_size(result)} is smaller than the metrics' window "
            f"of {full_reference.WINDOW_SIZE} pixels"
        )
    scores = {}
    if reference is not None:
        if reference.shape != result.shape:
            raise MediaError(
                f"the image is {_format_size(result)} and its reference is "
                f"{_format_size(reference)}: give --size to resize both"
            )
        scores["psnr"] = full_reference.psnr(result, reference)
        scores["ssim"] = full_reference.ssim(result, reference)
        scores["mse"] = full_reference.mse(result, reference)
        scores["pcqi"] = full_reference.pcqi(result, reference)
    scores |= no_reference.uiqm(result)
    scores["uciqe"] = no_reference.uciqe(result)
    scores["uciqe_yang"] = no_reference.compute_uciqe_yang(result)
    return scores


def _read_reference(path: Path, size: int | None) -> Pixels:
    try:
        return prepare_for_scoring(read_image(path), size)
    except MediaError as error:
        raise MediaError(f"its reference {path}: {error}") from error


def _score_image(item: ImageScores, size: int | None) -> ImageScores:
    try:
        result = prepare_for_scoring(read_image(item.path), size)
        reference = _read_reference(item.reference_path, size) if item.reference_path else None
        return replace(item, scores=_compute_scores(result, reference))
    except MediaError as error:
        return replace(item, error_message=str(error))


def score_images(
    items: list[ImageScores], size: int | None, on_progress: ProgressCallback = ignore_progress
) -> list[ImageScores]:
    """Return `items` sorted by path, each with its `scores` or its `error_message`.

    An item that already has an `error_message` is not read. `size` is as in `prepare_for_scoring`.
    """
    failed_items = [item for item in items if item.error_message]
    pending_items = [item for item in items if not item.error_message]
    scored_items = []
    with ThreadPoolExecutor(get_worker_count()) as pool:
        for item in pool.map(partial(_score_image, size=size), pending_items):
            scored_items.append(item)
            on_progress(ProgressEvent("score", len(scored_items), len(pending_items), "files"))
    return sorted(scored_items + failed_items, key=lambda item: item.path)


def _list_items(result_directory: Path, reference_directory: Path | None) -> list[ImageScores]:
    """Return an unscored item for each image, and a failed one for each listing error."""
    if reference_directory:
        pairs, errors = match_by_stem(result_directory, reference_directory)
        items = [ImageScores(path, reference_path) for path, reference_path in pairs]
    else:
        errors = []
        paths = list_images(
            result_directory, lambda path, message: errors.append((Path(path), message))
        )
        items = [ImageScores(path) for path in paths]
    items += [ImageScores(path, error_message=message) for path, message in errors]
    auxiliary_suffixes = tuple(OUTPUT_SUFFIXES.values())  # such as ".edges.png"
    return [item for item in items if not item.path.name.endswith(auxiliary_suffixes)]


def score_results(
    result_path: Path,
    reference_path: Path | None,
    size: int | None,
    on_progress: ProgressCallback = ignore_progress,
) -> list[ImageScores]:
    """Score the image `result_path`, or the images under that directory, as `score_images` does.

    `reference_path` is None, or of the same kind as `result_path`. The images of two directories
    are paired by file stem.
    """
    for path in (result_path, reference_path):
        if path and not path.exists():
            raise UsageError(f"{path}: no such file or directory")
    if reference_path and reference_path.is_dir() != result_path.is_dir():
        raise UsageError(
            f"only one of {result_path} and {reference_path} is a directory: "
            "give two images or two directories"
        )
    if not result_path.is_dir():
        return score_images([ImageScores(result_path, reference_path)], size, on_progress)
    items = _list_items(result_path, reference_path)
    if not items:
        raise UsageError(f"no images in {result_path}")
    return score_images(items, size, on_progress)


def compute_mean_scores(items: list[ImageScores]) -> dict[str, float]:
    """Return the mean of each metric over the `items` that were scored."""
    rows = [item.scores for item in items if item.scores]
    if not rows:
        return {}
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
