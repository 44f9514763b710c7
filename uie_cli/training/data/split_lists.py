"""The project's splits of published data sets, which the CSV files in `splits/` list.

A file's header is `stem,split` or `fingerprint,split`. A split is train, val, test or excluded.
"""

import csv
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np

from uie_cli.concurrency import get_worker_count
from uie_cli.errors import MediaError
from uie_cli.media.codecs import read_image
from uie_cli.media.resize import resize_pixels

FINGERPRINT_SIZE = 16
MAX_FINGERPRINT_DISTANCE = 20  # differing bits, of 256


def compute_fingerprint(path: Path) -> int:
    """Return the 256-bit difference hash of an image, which survives resizing and compression."""
    pixels = read_image(path).with_orientation_applied().pixels
    gray = resize_pixels(pixels, FINGERPRINT_SIZE + 1, FINGERPRINT_SIZE).mean(2)
    return int.from_bytes(np.packbits(gray[:, 1:] > gray[:, :-1]).tobytes())


def read_split_list(name: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the key column's name, and the `(key, split)` rows, of `splits/{name}.csv`."""
    text = (files("uie_cli.training.data") / "splits" / f"{name}.csv").read_text("utf-8")
    (key_column, _), *rows = csv.reader(text.splitlines())
    return key_column, [(key, split) for key, split in rows]


def find_splits(name: str, paths: Sequence[Path]) -> list[str | None]:
    """Return the split of each image in `paths` by the list `name`, or None if it is not listed."""
    key_column, rows = read_split_list(name)
    if key_column == "stem":
        splits_by_stem = dict(rows)
        return [splits_by_stem.get(path.stem) for path in paths]

    # Copies of this data set differ in their file names, so images are identified by content.
    fingerprints = [(int(key, 16), split) for key, split in rows]

    def find_split(path: Path) -> str | None:
        try:
            fingerprint = compute_fingerprint(path)
        except MediaError:
            return None
        # An image can be listed twice. Alphabetical order then prefers test to train.
        distance, split = min(
            ((fingerprint ^ listed).bit_count(), split) for listed, split in fingerprints
        )
        return split if distance <= MAX_FINGERPRINT_DISTANCE else None

    with ThreadPoolExecutor(get_worker_count()) as pool:
        return list(pool.map(find_split, paths))
