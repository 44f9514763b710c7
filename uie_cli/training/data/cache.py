"""The on-disk cache of training images, each decoded once and stored at ANALYSIS_SIZE."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uie_cli.color.pixels import Pixels
from uie_cli.concurrency import get_worker_count
from uie_cli.enhance.thumbnail import make_thumbnail, resize_to_square
from uie_cli.errors import MediaError, UsageError
from uie_cli.media.codecs import read_image
from uie_cli.media.content_hash import hash_image_content
from uie_cli.media.image import DecodedImage
from uie_cli.media.resize import scale_pixels
from uie_cli.options import ANALYSIS_SIZE
from uie_cli.progress import ProgressCallback, ProgressEvent, ignore_progress
from uie_cli.storage.atomic import open_atomic, write_atomic
from uie_cli.storage.listing import list_images
from uie_cli.storage.pairing import match_by_stem
from uie_cli.training.data.alignment import AlignedReference, align_reference, crop_reference

# (C, S, S): the input's RGB. A pair then has its reference's RGB, and the loss mask.
CachedPlanes = NDArray[np.uint8]
IMAGE_PLANE_COUNT = 3
PAIR_PLANE_COUNT = 7
MAX_HELD_OUT_COUNT = 200
MAX_PATCHES_PER_AXIS = 4
CHUNK_SIZE = 32  # items queued at a time, which bounds the delay after Ctrl-C

SkippedFile = tuple[Path, str]  # the path, and an error message
# The paths of each item (one image, or an input and its reference), and the files in no item.
FileListing = tuple[Sequence[Sequence[Path]], Sequence[SkippedFile]]


@dataclass(frozen=True)
class ImageCache:
    """A subset of the entries in a cache file. Entries are read on demand, to bound memory."""

    path: Path
    indices: Sequence[int]
    content_hash: str  # of the decoded source images of the entire file
    plane_count: int
    registered_count: int  # references that were cropped, rotated or mirrored

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> CachedPlanes:
        entry_bytes = self.plane_count * ANALYSIS_SIZE**2
        offset = self.indices[index] * entry_bytes
        values = np.fromfile(self.path, np.uint8, entry_bytes, offset=offset)
        return values.reshape(self.plane_count, ANALYSIS_SIZE, ANALYSIS_SIZE)

    def split_train_validation(self, seed: int) -> tuple[Self, Self]:
        """Return a random (training, validation) split. Validation gets a tenth, up to 200."""
        if len(self) < 2:
            raise UsageError(
                "training needs at least 2 usable pairs or images in each set, of which 1 is for "
                f"validation, but a set has {len(self)}"
            )
        order = np.random.default_rng(seed).permutation(self.indices).tolist()
        count = min(max(round(len(self) / 10), 1), MAX_HELD_OUT_COUNT)
        return replace(self, indices=order[count:]), replace(self, indices=order[:count])


class LoadedItem(NamedTuple):
    """The cache entries made from one image or one pair."""

    entries: list[CachedPlanes]
    is_registered: bool = False
    content_hash: str = ""  # of the decoded images, and so independent of the preprocessing


# Takes one DecodedImage per path of an item, with its orientation applied.
ItemLoader = Callable[..., LoadedItem]


def _pixels_to_planes(pixels: Pixels) -> CachedPlanes:
    return np.asarray((pixels.transpose(2, 0, 1) * np.float32(255)).round(), np.uint8)


def _make_thumbnail_pixels(image: DecodedImage) -> tuple[Pixels, Pixels]:
    pixels, valid_mask = make_thumbnail(image)
    return np.ascontiguousarray(pixels[0].permute(1, 2, 0).numpy()), valid_mask


def _stack_pair(thumbnail: Pixels, valid_mask: Pixels, reference: AlignedReference) -> LoadedItem:
    channels = np.dstack((thumbnail, reference.pixels, valid_mask & reference.valid_mask))
    return LoadedItem([_pixels_to_planes(channels)], reference.is_registered)


def load_image(image: DecodedImage) -> LoadedItem:
    """Return the thumbnail of an unpaired `image`."""
    thumbnail, _ = _make_thumbnail_pixels(image)
    return LoadedItem([_pixels_to_planes(thumbnail)])


def load_pair(degraded: DecodedImage, reference: DecodedImage) -> LoadedItem:
    """Return the thumbnail of `degraded`, with `reference` registered to it if necessary."""
    thumbnail, valid_mask = _make_thumbnail_pixels(degraded)
    return _stack_pair(thumbnail, valid_mask, align_reference(thumbnail, degraded, reference))


def load_aligned_pair(degraded: DecodedImage, reference: DecodedImage) -> LoadedItem:
    """Return the thumbnail of `degraded`, with a `reference` that shows the same frame."""
    thumbnail, valid_mask = _make_thumbnail_pixels(degraded)
    return _stack_pair(thumbnail, valid_mask, crop_reference(degraded, reference))


def load_resized_pair(degraded: DecodedImage, reference: DecodedImage) -> LoadedItem:
    """Return a pair as the papers load it: both images resized, with no crop and no mask."""
    resized = [
        resize_to_square(image).pixels[0].permute(1, 2, 0).numpy()
        for image in (degraded, reference)
    ]
    loss_mask = np.ones((ANALYSIS_SIZE, ANALYSIS_SIZE))
    return LoadedItem([_pixels_to_planes(np.dstack((*resized, loss_mask)))])


def _compute_patch_offsets(length: int) -> Pixels:
    patch_count = min(round(length / ANALYSIS_SIZE), MAX_PATCHES_PER_AXIS)
    return np.linspace(0, length - ANALYSIS_SIZE, patch_count, dtype=int)


def load_patches(image: DecodedImage) -> LoadedItem:
    """Return sharp patches of `image`. Downscaling removes its own noise and JPEG artifacts."""
    short_edge = min(image.pixels.shape[:2])
    if short_edge < ANALYSIS_SIZE:
        raise MediaError(
            f"its shorter edge has {short_edge} pixels; the minimum is {ANALYSIS_SIZE}"
        )
    scales = (0.5,) if image.format in ("jpg", "webp") else (0.5, 1)
    patches = []
    for scale in scales:
        scaled = scale_pixels(image.pixels, max(scale, ANALYSIS_SIZE / short_edge))
        for top in _compute_patch_offsets(scaled.shape[0]):
            for left in _compute_patch_offsets(scaled.shape[1]):
                patch = scaled[top : top + ANALYSIS_SIZE, left : left + ANALYSIS_SIZE]
                patches.append(_pixels_to_planes(patch))
    return LoadedItem(patches)


def _try_load_item(loader: ItemLoader, paths: Sequence[Path]) -> LoadedItem | SkippedFile:
    images = []
    for path in paths:
        try:
            images.append(read_image(path).with_orientation_applied())
        except MediaError as error:
            return path, str(error)
    try:
        return loader(*images)._replace(content_hash="".join(map(hash_image_content, images)))
    except MediaError as error:
        return paths[0], str(error)


def list_training_files(directories: Sequence[Path]) -> FileListing:
    """List the pairs of two `directories` (inputs, references), or the images of one."""
    for directory in directories:
        if not directory.is_dir():
            raise UsageError(f"{directory}: no such directory")
    if len(directories) == 2:
        return match_by_stem(*directories)
    skipped: list[SkippedFile] = []
    paths = list_images(directories[0], lambda path, message: skipped.append((Path(path), message)))
    return [[path] for path in paths], skipped


def _get_index_path(cache_path: Path, items: Sequence[Sequence[Path]], loader: ItemLoader) -> Path:
    """Return a path whose name changes with `loader`, and with any file's size or mtime."""
    stat_results = [(path, path.stat()) for paths in items for path in paths if path.exists()]
    signature = [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stat_results]
    key = hashlib.sha256(ascii((loader.__name__, signature)).encode()).hexdigest()[:16]
    return cache_path.with_name(f"{cache_path.stem}-{key}.json")


def _write_cache(
    items: Sequence[Sequence[Path]], loader: ItemLoader, path: Path, on_progress: ProgressCallback
) -> tuple[str, list[tuple[str, str]], int]:
    """Write the entries, and return `(content_hash, rejected_files, registered_count)`."""
    hasher, rejected_files, registered_count = hashlib.sha256(), [], 0
    with (
        open_atomic(path) as temporary_path,
        temporary_path.open("wb") as file,
        ThreadPoolExecutor(get_worker_count()) as pool,
    ):
        for start in range(0, len(items), CHUNK_SIZE):
            chunk = items[start : start + CHUNK_SIZE]
            for result in pool.map(partial(_try_load_item, loader), chunk):
                if isinstance(result, LoadedItem):
                    file.writelines(entry.tobytes() for entry in result.entries)
                    hasher.update(result.content_hash.encode())
                    registered_count += result.is_registered
                else:
                    rejected_path, error_message = result
                    rejected_files.append((str(rejected_path), error_message))
            on_progress(ProgressEvent("cache", (start + len(chunk)) / len(items)))
    return hasher.hexdigest(), rejected_files, registered_count


def build_image_cache(
    listing: FileListing,
    cache_path: Path,
    on_progress: ProgressCallback = ignore_progress,
    loader: ItemLoader | None = None,
) -> tuple[ImageCache, list[SkippedFile]]:
    """Cache the items of `listing` in `cache_path`, unless it is up to date.

    `loader` defaults to `load_pair` for pairs, and to `load_image` for single images. Return the
    cache, and every file that is not in it, with the reason.
    """
    items, unmatched_files = listing
    has_pairs = bool(items) and len(items[0]) == 2
    loader = loader or (load_pair if has_pairs else load_image)
    index_path = _get_index_path(cache_path, items, loader)
    if not (index_path.exists() and cache_path.exists()):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        for stale_path in cache_path.parent.glob(f"{cache_path.stem}-*.json"):
            stale_path.unlink()
        index = _write_cache(items, loader, cache_path, on_progress)
        write_atomic(index_path, json.dumps(index).encode())
    content_hash, rejected_files, registered_count = json.loads(index_path.read_bytes())
    plane_count = PAIR_PLANE_COUNT if has_pairs else IMAGE_PLANE_COUNT
    entry_count = cache_path.stat().st_size // (plane_count * ANALYSIS_SIZE**2)
    cache = ImageCache(cache_path, range(entry_count), content_hash, plane_count, registered_count)
    return cache, [*unmatched_files, *((Path(path), message) for path, message in rejected_files)]
