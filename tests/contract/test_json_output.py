"""`--json` and `--csv` keep every key that released versions printed. New keys are allowed."""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.parametrize("format_name", ["format1", "format2"])


def assert_contains_structure(actual, expected, location="$"):
    """Check that `actual` has every key of `expected`, recursively, with the same JSON type."""
    assert type(actual) is type(expected), location
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys(), location
        for key, value in expected.items():
            assert_contains_structure(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) >= len(expected), location
        for index, value in enumerate(expected):
            assert_contains_structure(actual[index], value, f"{location}[{index}]")


def assert_same_files(actual, expected):
    for file, expected_file in zip(actual["files"], expected["files"], strict=True):
        assert Path(file["input"]) == Path(expected_file["input"])
        assert file["status"] == expected_file["status"]
        for kind, path in expected_file["outputs"].items():
            assert Path(file["outputs"][kind]) == Path(path)
            assert Path(path).is_file()


@pytest.fixture
def read_frozen_json(frozen_directory, format_name):
    return lambda name: json.loads((frozen_directory / format_name / f"{name}.json").read_text())


def test_enhance_json_keeps_keys(
    format_name, frozen_directory, extract_archive, invoke_cli, read_frozen_json
):
    shutil.copytree(extract_archive(format_name, "batch", "inputs/"), "inputs")
    Path("inputs/truncated.jpg").write_bytes(b"\xff\xd8\xff")
    Path("inputs/log.txt").touch()
    options = ["--edges", "--lightfield", "--compare", "--sketch", "--json", "--device", "cpu"]
    options += ["--edits", frozen_directory / "format2/edits.json"]
    actual = json.loads(invoke_cli("enhance", "inputs", "-o", "out", *options, exit_code=1).stdout)
    assert_contains_structure(actual, read_frozen_json("enhance"))
    assert_same_files(actual, read_frozen_json("enhance"))


def test_lightfield_json_keeps_keys(format_name, extract_archive, invoke_cli, read_frozen_json):
    inputs = extract_archive(format_name, "batch", "inputs/")
    options = ["-o", "fields", "--restored", "--json", "--device", "cpu"]
    actual = json.loads(invoke_cli("lightfield", inputs, *options).stdout)
    assert_contains_structure(actual, read_frozen_json("lightfield"))
    assert_same_files(actual, read_frozen_json("lightfield"))


def test_evaluate_json_keeps_keys_and_scores(pair_directories, invoke_cli, read_frozen_json):
    options = ["--size", 32, "--json", "--versus", pair_directories[1]]
    actual = json.loads(invoke_cli("evaluate", *pair_directories, *options).stdout)
    expected = read_frozen_json("evaluate")
    assert_contains_structure(actual, expected)
    for name in "psnr", "ssim", "mse", "pcqi":
        assert actual["mean"][name] == pytest.approx(expected["mean"][name], rel=0.01)
    assert {path.name for path in Path("scores").iterdir()} >= {
        "table.md",
        "table.tex",
        "figure.png",
    }


def test_evaluate_csv_keeps_columns(pair_directories, invoke_cli, read_frozen_json):
    header = invoke_cli("evaluate", *pair_directories, "--csv").stdout.splitlines()[0]
    assert set(header.split(",")) >= {"file", "cause", *read_frozen_json("evaluate")["mean"]}
