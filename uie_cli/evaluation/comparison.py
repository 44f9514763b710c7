"""Compare methods on the images that all of them have, with a paired bootstrap."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uie_cli.errors import UsageError
from uie_cli.evaluation.registry import COMPARED_METRICS
from uie_cli.evaluation.scoring import ImageScores
from uie_cli.media.file_types import normalize_filename

RESAMPLE_COUNT = 4000


class MethodScores(NamedTuple):
    """One method's scores on the images that every compared method has."""

    name: str
    image_scores: list[ImageScores]  # in the same order for every method
    mean: dict[str, float]  # by metric key
    # This method minus the first, as (mean, lower bound, upper bound) of the paired 95% confidence
    # interval. Empty for the first method.
    difference: dict[str, tuple[float, float, float]]


def _estimate_confidence_interval(differences: NDArray[np.float64]) -> tuple[float, float, float]:
    """Return the mean of `differences` (N,) and its 95% interval, from a seeded bootstrap."""
    rng = np.random.default_rng(0)
    means = [rng.choice(differences, len(differences)).mean() for _ in range(RESAMPLE_COUNT)]
    lower_bound, upper_bound = np.quantile(means, (0.025, 0.975))
    return float(differences.mean()), float(lower_bound), float(upper_bound)


def _get_matching_key(directory: Path, item: ImageScores) -> str:
    """Return a key that is equal for all methods' results of one input image."""
    if item.reference_path:
        return normalize_filename(str(item.reference_path))
    relative_path = os.path.relpath(item.path, directory)
    return normalize_filename(os.path.splitext(relative_path)[0])


def _collect_scores(items: Sequence[ImageScores], metric_key: str) -> NDArray[np.float64]:
    return np.array([item.scores[metric_key] for item in items])


def compare_methods(items_by_method: Mapping[Path, Sequence[ImageScores]]) -> list[MethodScores]:
    """Compare each method with the first. `items_by_method` is keyed by the result directory."""
    indexes = [
        {_get_matching_key(directory, item): item for item in items if item.scores}
        for directory, items in items_by_method.items()
    ]
    common_keys = sorted(set.intersection(*map(set, indexes)))
    if not common_keys:
        directories = ", ".join(map(str, items_by_method))
        raise UsageError(f"no image was scored in every one of {directories}")

    names = [directory.resolve().name for directory in items_by_method]
    if len(set(names)) < len(names):
        names = [str(directory) for directory in items_by_method]
    baseline_items = [indexes[0][key] for key in common_keys]
    metric_keys = [key for key in COMPARED_METRICS if key in baseline_items[0].scores]

    methods: list[MethodScores] = []
    for name, index in zip(names, indexes, strict=True):
        items = [index[key] for key in common_keys]
        means = {}
        differences = {}
        for metric_key in metric_keys:
            scores = _collect_scores(items, metric_key)
            means[metric_key] = float(scores.mean())
            if methods:
                baseline_scores = _collect_scores(baseline_items, metric_key)
                differences[metric_key] = _estimate_confidence_interval(scores - baseline_scores)
        methods.append(MethodScores(name, items, means, differences))
    return methods
