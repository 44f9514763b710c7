"""`uie evaluate`: pairing, output formats and the comparison of methods."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from helpers.images import read_pixels, save_image


def save_flat_image(path, value, width=40, height=40):
    return save_image(Path(path), np.full((height, width, 3), value, np.uint8))


@pytest.fixture
def _result_directory():
    """Write results to "=out", whose name looks like a spreadsheet formula, and references."""
    save_flat_image("=out/a.png", 100, width=60)
    save_flat_image("ref/A.tif", 110, width=60, height=20)
    save_flat_image("=out/b.png", 0)
    save_flat_image("ref/b.png", 0)
    save_flat_image("=out/unpaired.png", 100)
    save_flat_image("=out/a.edges.png", 100)


@pytest.mark.usefixtures("_result_directory")
def test_evaluate_scores_pairs_and_reports_unpaired_file(run_uie):
    result = run_uie("evaluate", "=out", "ref", "--size", 32, "--json", status=1)
    different, equal, unpaired = json.loads(result.stdout, parse_constant=pytest.fail)["files"]
    assert different["scores"]["mse"] == pytest.approx(100)
    assert equal["scores"]["psnr"] == pytest.approx(100)
    assert "of this name" in unpaired["cause"]


@pytest.mark.usefixtures("_result_directory")
def test_evaluate_suggests_size_for_unequal_pair(run_uie):
    assert "give --size" in run_uie("evaluate", "=out", "ref", status=1).stderr


@pytest.mark.usefixtures("_result_directory")
def test_evaluate_csv_escapes_formulas_and_omits_edge_maps(run_uie):
    rows = csv.DictReader(run_uie("evaluate", "=out", "--csv").stdout.splitlines())
    assert [row["file"][:5] for row in rows] == ["'=out"] * 3


@pytest.mark.usefixtures("_result_directory")
def test_evaluate_prints_no_reference_metrics_without_references(run_uie):
    assert "UCIQE" in run_uie("evaluate", "ref").stdout


def test_evaluate_scores_two_files_with_different_names(run_uie):
    paths = save_flat_image("a.png", 100), save_flat_image("b.tif", 110)
    (record,) = json.loads(run_uie("evaluate", *paths, "--json").stdout)["files"]
    assert (record["file"], record["reference"]) == ("a.png", "b.tif")
    assert record["scores"]["mse"] == pytest.approx(100)


def test_evaluate_exports_table_for_one_file_without_reference(run_uie):
    assert "UIQM" in run_uie("evaluate", save_flat_image("a.png", 100), "-o", "scores").stdout
    assert "| a.png |" in Path("scores/table.md").read_text()


@pytest.mark.slow
def test_versus_compares_methods_on_common_images(run_uie):
    for index in range(12):
        error = index + 1
        save_flat_image(f"ref/{index}.png", 100)
        save_flat_image(f"ours/{index}.png", 100 + error)
        if index > 0:  # twice the error is 6.02 dB less on every image
            save_flat_image(f"a_b|%<i>/{index}.png", 100 + 2 * error)
    command = "evaluate", "ours", "ref", "--versus", "a_b|%<i>"

    baseline, other = json.loads(run_uie(*command, "--json", status=1).stdout)["methods"]

    squared_errors = np.arange(2, 13) ** 2
    assert baseline["mean"]["mse"] == pytest.approx(squared_errors.mean())
    assert other["difference"]["psnr"] == pytest.approx([-6.02] * 3, abs=0.01)
    mse_differences = 3 * squared_errors
    margin = 1.96 * mse_differences.std() / len(mse_differences) ** 0.5
    expected_interval = mse_differences.mean() + np.array([0, -margin, margin])
    assert other["difference"]["mse"] == pytest.approx(expected_interval, rel=0.05)

    markdown = Path("scores/table.md").read_text()
    assert r"| a\_b\|\%\<i\> less ours | -6.02 [-6.02, -6.02] |" in markdown
    assert r"a\_b$|$\%$<$i$>$ & " in Path("scores/table.tex").read_text()
    cell_values = read_pixels("scores/figure.png")[100::296, 100::260, 0]
    assert cell_values.tolist() == [[102, 104, 100], [107, 114, 100], [112, 124, 100]]


def test_evaluate_keeps_modified_table(run_uie):
    save_flat_image("results/a.png", 100)
    run_uie("evaluate", "results", "-o", "scores")
    Path("scores/table.tex").write_text("modified")
    assert "was edited" in run_uie("evaluate", "results", "-o", "scores", status=1).stderr
    assert Path("scores/table.tex").read_text() == "modified"
