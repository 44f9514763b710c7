"""Data set layouts, and the project's split lists."""

from collections import Counter
from pathlib import Path

import pytest
from helpers.images import load_clean_image, save_image

from uie_cli.training.data import split_lists
from uie_cli.training.data.layouts import detect_dataset
from uie_cli.training.data.split_lists import compute_fingerprint, read_split_list


def create_empty_pairs(input_directory, reference_name, stems):
    for directory in Path(input_directory), Path(input_directory).with_name(reference_name):
        directory.mkdir(parents=True, exist_ok=True)
        for stem in stems:
            (directory / f"{stem}.jpg").touch()


def get_stems(pairing):
    return sorted(path.stem for path, _ in pairing.pairs)


def select_listed_stems(list_name):
    """Return one stem for each split of a list."""
    return {split: stem for stem, split in read_split_list(list_name)[1]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("uieb", {"train": 758, "val": 40, "test": 90, "excluded": 2}),
        ("lsui", {"train": 3039, "val": 200, "test": 400}),
        ("euvp_dark", {"train": 1300, "val": 40, "test": 653}),
        ("euvp_imagenet", {"train": 2400, "val": 40, "test": 435}),
        ("euvp_scenes", {"train": 1705, "val": 40, "test": 257}),
    ],
)
def test_split_list_has_documented_sizes(name, expected):
    assert Counter(split for _, split in read_split_list(name)[1]) == expected


def test_fingerprint_split_survives_renaming_resizing_and_compression(monkeypatch):
    rows = []
    for name, split in ("coffee", "train"), ("chelsea", "val"), ("astronaut", "test"):
        original_path = save_image(Path(f"original/{name}.png"), load_clean_image(name, 320, 240))
        rows.append((f"{compute_fingerprint(original_path):064x}", split))
    rows.insert(0, (rows[-1][0], "train"))  # A repeated test image must stay a test image.
    monkeypatch.setattr(split_lists, "read_split_list", lambda name: ("fingerprint", rows))
    for stem, name in enumerate(["astronaut", "rocket", "coffee", "chelsea"]):
        for directory in "raw-890", "reference-890":
            save_image(Path(f"set/{directory}/{stem}.jpg"), load_clean_image(name, 200, 130))
    dataset = detect_dataset(Path("set"))
    splits = dataset.train, dataset.validation, dataset.test_sets["UIEB"]
    assert [get_stems(split) for split in splits] == [["2"], ["3"], ["0"]]
    assert dataset.excluded_count == 1


def test_euvp_root_applies_split_list_of_each_subset():
    dark, scenes = select_listed_stems("euvp_dark"), select_listed_stems("euvp_scenes")
    create_empty_pairs("set/Paired/underwater_dark/trainA", "trainB", [*dark.values(), "unlisted"])
    create_empty_pairs("set/Paired/underwater_scenes/trainA", "trainB", scenes.values())
    create_empty_pairs("set/test_samples/Inp", "GTr", ["test_p0_"])
    dataset = detect_dataset(Path("set"))
    splits = {"train": dataset.train, "val": dataset.validation, "test": dataset.test_sets["EUVP"]}
    for name, split in splits.items():
        assert get_stems(split) == sorted([dark[name], scenes[name]])
    assert get_stems(dataset.test_sets["EUVP test_samples"]) == ["test_p0_"]
    assert dataset.excluded_count == 1
    subset = detect_dataset(Path("set/Paired/underwater_dark"))
    assert (subset.name, get_stems(subset.train)) == ("EUVP dark", [dark["train"]])


@pytest.mark.parametrize(
    ("input_directory", "reference_name", "expected_name"),
    [
        ("TEST/lrd", "hr", "UFO-120"),
        ("test_samples/Inp", "GTr", "EUVP test_samples"),
        ("test/raw", "reference", "train/val/test"),
        ("input", "GT", "LSUI"),
    ],
)
def test_detect_dataset_finds_test_pairs_without_training_pairs(
    input_directory, reference_name, expected_name
):
    stem = select_listed_stems("lsui")["test"]
    create_empty_pairs(f"set/{input_directory}", reference_name, [stem])
    dataset = detect_dataset(Path("set"))
    assert {name: get_stems(pairs) for name, pairs in dataset.test_sets.items()} == {
        expected_name: [stem]
    }
    assert not dataset.train.pairs


def test_listed_test_pairs_are_never_used_for_training():
    stems = [stem for stem, split in read_split_list("lsui")[1] if split == "test"][:5]
    create_empty_pairs("set/input", "GT", stems)
    assert not detect_dataset(Path("set")).train.pairs


def test_unlisted_dataset_is_split_at_random():
    create_empty_pairs("set/input", "GT", [f"dive{index}" for index in range(20)])
    dataset = detect_dataset(Path("set"))
    train_stems, test_stems = get_stems(dataset.train), get_stems(dataset.test_sets["LSUI"])
    assert (len(train_stems), len(test_stems), len({*train_stems, *test_stems})) == (18, 2, 20)
