"""Detection of published data sets by the directory layouts of their authors."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from uie_cli.errors import UsageError
from uie_cli.storage.pairing import PairingResult, match_by_stem
from uie_cli.training.data.split_lists import find_splits

RANDOM_TEST_FRACTION = 90 / 890  # as in UIEB's paper


class PairTraits(NamedTuple):
    """The properties of a set of pairs that determine how it is loaded and augmented."""

    is_synthetic: bool = False  # its degradation is in single pixels, so it is not resampled
    has_final_references: bool = False  # auto levels are not applied to its references
    is_aligned: bool = False  # its references need no registration


class PairDirectories(NamedTuple):
    """Directories of pairs below a data set's root."""

    input_pattern: str  # a glob that matches the directories of inputs
    reference_name: str  # the sibling directory that holds the references of each


@dataclass(frozen=True)
class Layout:
    """The directory structure of one data set."""

    name: str
    pairs: PairDirectories
    traits: PairTraits
    # The list in `splits/` that divides `pairs`: one for all, or one per parent directory's name.
    split_list: str | None = None
    subset_split_lists: Mapping[str, str] = field(default_factory=dict)
    validation: PairDirectories | None = None
    test: PairDirectories | None = None
    test_name: str | None = None  # of `test`, if the split lists also define a test set
    root_name: str | None = None  # the name that the root directory must have


SYNTHETIC_TRAITS = PairTraits(is_synthetic=True, is_aligned=True)
EUVP_SUBSETS = ("dark", "imagenet", "scenes")
LAYOUTS = (
    Layout(
        "UIEB",
        PairDirectories("raw-890", "reference-890"),
        PairTraits(has_final_references=True, is_aligned=True),
        split_list="uieb",
    ),
    Layout("LSUI", PairDirectories("input", "GT"), PairTraits(is_aligned=True), split_list="lsui"),
    Layout(
        "EUVP",
        PairDirectories("Paired/*/trainA", "trainB"),
        SYNTHETIC_TRAITS,
        subset_split_lists={f"underwater_{subset}": f"euvp_{subset}" for subset in EUVP_SUBSETS},
        test=PairDirectories("test_samples/Inp", "GTr"),
        test_name="EUVP test_samples",
    ),
    *(
        Layout(
            f"EUVP {subset}",
            PairDirectories("trainA", "trainB"),
            SYNTHETIC_TRAITS,
            split_list=f"euvp_{subset}",
            root_name=f"underwater_{subset}",
        )
        for subset in EUVP_SUBSETS
    ),
    Layout(
        "UFO-120",
        PairDirectories("train_val/lrd", "hr"),
        SYNTHETIC_TRAITS,
        test=PairDirectories("TEST/lrd", "hr"),
    ),
    Layout(
        "train/val/test",
        PairDirectories("train/raw", "reference"),
        PairTraits(),
        validation=PairDirectories("val/raw", "reference"),
        test=PairDirectories("test/raw", "reference"),
    ),
)


class PairedDataset(NamedTuple):
    """The pairs of one data set. Any split may be empty."""

    name: str
    traits: PairTraits
    train: PairingResult
    validation: PairingResult
    test_sets: dict[str, PairingResult]  # by name; EUVP has two, and none is empty
    excluded_count: int  # pairs in no split, because they may repeat a test image


def _match_subsets(root: Path, directories: PairDirectories | None) -> dict[Path, PairingResult]:
    """Return the pairs of each input directory that `directories` matches below `root`."""
    if directories is None:
        return {}
    return {
        directory: match_by_stem(directory, directory.with_name(directories.reference_name))
        for directory in sorted(root.glob(directories.input_pattern))
    }


def _match_pairs(root: Path, directories: PairDirectories | None) -> PairingResult:
    subsets = _match_subsets(root, directories).values()
    return PairingResult(
        [pair for subset in subsets for pair in subset.pairs],
        [problem for subset in subsets for problem in subset.problems],
    )


def _read_dataset(root: Path, layout: Layout, use_split_lists: bool) -> PairedDataset:
    train, test = PairingResult([], []), PairingResult([], [])
    validation = _match_pairs(root, layout.validation)
    pairs_by_split = {"train": train.pairs, "val": validation.pairs, "test": test.pairs}
    excluded_count = 0
    for directory, (pairs, problems) in _match_subsets(root, layout.pairs).items():
        train.problems.extend(problems)
        split_list = layout.subset_split_lists.get(directory.parent.name, layout.split_list)
        splits = []
        if split_list and use_split_lists:
            splits = find_splits(split_list, [input_path for input_path, _ in pairs])
        if any(splits):
            for pair, split in zip(pairs, splits, strict=True):
                if split in pairs_by_split:
                    pairs_by_split[split].append(pair)
                else:
                    excluded_count += 1
        elif layout.test:
            train.pairs.extend(pairs)
        elif pairs:  # other images in the layout of a data set that has no test directory
            shuffled = random.Random(0).sample(pairs, len(pairs))
            test_count = max(round(RANDOM_TEST_FRACTION * len(pairs)), 1)
            test.pairs.extend(shuffled[:test_count])
            train.pairs.extend(shuffled[test_count:])
    test_sets = {layout.name: test}
    if layout.test:
        test_sets[layout.test_name or layout.name] = _match_pairs(root, layout.test)
    test_sets = {name: test_set for name, test_set in test_sets.items() if test_set.pairs}
    return PairedDataset(layout.name, layout.traits, train, validation, test_sets, excluded_count)


def detect_dataset(root: Path, *, use_split_lists: bool = True) -> PairedDataset:
    """Return the data set in the directory `root`, even if only its test pairs are present.

    Without `use_split_lists`, a data set that has no test directory is split at random. Raise
    UsageError if `root` has none of LAYOUTS.
    """
    if not root.is_dir():
        raise UsageError(f"{root}: no such directory")
    for layout in LAYOUTS:
        if layout.root_name in (None, root.resolve().name):
            dataset = _read_dataset(root, layout, use_split_lists)
            if dataset.train.pairs or dataset.validation.pairs or dataset.test_sets:
                return dataset
    raise UsageError(
        f"{root} is not laid out as UIEB, LSUI, EUVP, a subset of EUVP, UFO-120 or "
        "train/{raw,reference}: give RAW_DIR and REFERENCE_DIR instead"
    )
