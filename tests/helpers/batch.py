"""Paths and result queries that the batch and storage tests share."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from helpers.images import make_underwater_image, save_image
from uie_cli.storage.manifest import get_manifest_filename

posix_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's file names and signals"
)
INPUT_PATH, RESULT_PATH = Path("in/a.png"), Path("enhanced/a.png")
MANIFEST_PATH = Path("enhanced/.uie", get_manifest_filename(RESULT_PATH.name))


def read_results(directory="enhanced"):
    """Return the bytes of each file below `directory` by relative path, except for manifests."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in paths
        if ".uie" not in path.parts
    }


def get_statuses(records):
    """Return the status of each input in the result of the `run_enhance` fixture."""
    return [record["status"] for record in records.values()]


def save_images(count, suffix="png"):
    """Save `count` different images as in/0.png, in/1.png and so on."""
    for seed in range(count):
        save_image(Path(f"in/{seed}.{suffix}"), make_underwater_image(seed))


def write_edits(edits, content_hashes=None):
    """Write an edits file of format 2, and return its path."""
    document = {"kind": "uie edits", "format": 2, "photos": edits, "contents": content_hashes or {}}
    Path("edits.json").write_text(json.dumps(document))
    return Path("edits.json")


@contextmanager
def lock_result():
    """Hold the lock of `RESULT_PATH`, as another run would."""
    MANIFEST_PATH.parent.mkdir(parents=True)
    with FileLock(
        MANIFEST_PATH.with_name(f"{MANIFEST_PATH.name[:2]}.lock"), thread_local=False
    ) as lock:
        yield lock
