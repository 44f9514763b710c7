"""Print the model card's tables for the bundled checkpoints, or for others.

DATA holds these directories, which the model card describes:

    UIEB/  EUVP/  UFO-120/  LSUI/   paired data sets; only their test splits are read
    wild/{raw,finished,air}/        unpaired photos; only those whose number ends in 0 are read
    sharp-air/                      sharp in-air photos from a source that is never trained on
    transect/                       consecutive dark ROV frames
    photos/                         full-size dive photos
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

import uie_cli
from uie_cli.color.pixels import Pixels
from uie_cli.evaluation.full_reference import psnr, ssim
from uie_cli.evaluation.scoring import prepare_for_scoring
from uie_cli.media.codecs import read_image
from uie_cli.models.catalog import read_catalog
from uie_cli.models.weights import get_bundled_path, locate_weights, read_checkpoint_metadata
from uie_cli.options import ANALYSIS_SIZE
from uie_cli.training.data.layouts import detect_dataset

MAX_PSNR = 99  # stands for an unchanged image
UNCHANGED_THRESHOLD = 3  # mean absolute change, in 8-bit code values
Rows = Iterator[tuple[str, str]]  # each is a label and a formatted figure


def read_images(paths: Iterable[Path]) -> Iterator[Pixels]:
    return (read_image(path).with_orientation_applied().pixels for path in sorted(paths))


def compute_psnr(result: Pixels, reference: Pixels) -> float:
    return min(psnr(np.float32(result), np.float32(reference)), MAX_PSNR)


@cache
def load_test_sets(root: Path) -> dict[str, list[list[Pixels]]]:
    """Return the uint8 test pairs of the data set in `root`, area-resized to 256x256."""
    return {
        name: [
            [np.uint8(prepare_for_scoring(read_image(path), ANALYSIS_SIZE)) for path in pair]
            for pair in test_set.pairs
        ]
        for name, test_set in detect_dataset(root).test_sets.items()
    }


def score_test_sets(enhancer: uie_cli.Enhancer, root: Path, suffix: str = "") -> Rows:
    """Yield the mean RGB PSNR and the mean Gaussian SSIM on each test set in `root`."""
    for name, pairs in load_test_sets(root).items():
        results = (np.float32((enhancer.enhance(image), reference)) for image, reference in pairs)
        mean_psnr, mean_ssim = np.mean([(psnr(*pair), ssim(*pair)) for pair in results], 0)
        yield f"{name} ({len(pairs)} pairs{suffix})", f"{mean_psnr:.2f} dB / {mean_ssim:.3f}"


def measure_tiling(weights: str, data: Path) -> Rows:
    """Compare 256 px tiles, and the local fit, with one pass over a whole 1024x768 photo."""
    looks = uie_cli.Look(tile=1024), uie_cli.Look(tile=256), uie_cli.Look(size=256)
    untiled, tiled, fitted = (uie_cli.load(weights=weights, look=look) for look in looks)
    tiled_scores, fitted_scores = [], []
    for photo in read_images(sorted((data / "photos").iterdir())[::3]):
        image = cv2.resize(photo, (1024, 768), interpolation=cv2.INTER_AREA)
        expected = untiled.enhance(image)
        tiled_scores.append(compute_psnr(tiled.enhance(image), expected))
        fitted_scores.append(compute_psnr(fitted.enhance(image), expected))
    label = f"against untiled, worst of {len(tiled_scores)} photos at 1024x768"
    yield f"256 px tiles {label}", f"{min(tiled_scores):.1f} dB"
    yield f"`--size 256` {label}", f"{min(fitted_scores):.1f} dB"


def measure_unpaired(enhancer: uie_cli.Enhancer, data: Path) -> Rows:
    """Measure what is corrected and what is preserved among photos without a reference."""
    changes = [
        np.abs(enhancer.enhance(image) - image.astype(float)).mean()
        for image in read_images((data / "wild/raw").glob("*0.jpg"))
    ]
    unchanged_count = sum(change < UNCHANGED_THRESHOLD for change in changes)
    yield "`wild/raw` changed by under 3 code values", f"{unchanged_count} of {len(changes)}"
    for name, pattern in ("wild/finished", "*0.jpg"), ("wild/air", "*0.jpg"), ("sharp-air", "*"):
        images = read_images((data / name).glob(pattern))
        scores = [compute_psnr(enhancer.enhance(image), image) for image in images]
        label = f"`{name}` ({len(scores)}) against its input, tenth percentile"
        yield label, f"{np.percentile(scores, 10):.1f} dB"

    frames = list(read_images((data / "transect").iterdir()))
    means = np.array([enhancer.enhance(frame).mean() for frame in frames])
    yield "`transect`, mean code values", f"{means.min():.0f} to {means.max():.0f}"
    yield "`transect`, largest step between frames", f"{np.abs(np.diff(means)).max():.1f}"
    burnout = max(
        ((image.max(2) < 240) & (enhancer.enhance(image).min(2) >= 252)).mean()
        for image in (*frames, *read_images((data / "photos").iterdir()))
    )
    yield "Pixels that go from under 240 to 252 or more, worst photo", f"{burnout:.3%}"


def measure_checkpoint(weights: str, data: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the test scores of `weights`, and its other figures."""
    enhancer = uie_cli.load(weights=weights)
    scores = dict(score_test_sets(enhancer, data / "UIEB"))
    if enhancer.model.config.preset == "paper":
        for name in "UFO-120", "EUVP":
            scores.update(score_test_sets(enhancer, data / name))
        return scores, dict(measure_tiling(weights, data))
    without_levels = uie_cli.load(weights=weights, look=uie_cli.Look(levels=0))
    scores.update(score_test_sets(without_levels, data / "LSUI", ", --levels 0"))
    return scores, dict(measure_unpaired(enhancer, data))


def print_table(columns: dict[str, dict[str, str]]) -> None:
    print(f"\n| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for label in next(iter(columns.values())):
        print(f"| {label} | {' | '.join(column[label] for column in columns.values())} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    default_weights = ["lfnet", "wenet", "lfnet-paper", "wenet-paper"]
    parser.add_argument("weights", nargs="*", default=default_weights)
    parser.add_argument(
        "--update-catalog", action="store_true", help="store the scores for `uie models list`"
    )
    arguments = parser.parse_args()

    tables: dict[str, dict[str, dict[str, str]]] = {}
    for weights in arguments.weights:
        metadata = read_checkpoint_metadata(locate_weights(weights))
        scores, other_figures = measure_checkpoint(weights, arguments.data)
        tables.setdefault(metadata.config.preset, {})[weights] = scores | other_figures
        if arguments.update_catalog and weights in (catalog := read_catalog()):
            catalog[weights].update(digest=metadata.digest, scores=scores)
            catalog_path = get_bundled_path(weights).with_name("catalog.json")
            catalog_path.write_text(json.dumps(catalog, indent=2) + "\n")
    for columns in tables.values():
        print_table(columns)


if __name__ == "__main__":
    main()
