"""Records, corrections and edits written by released versions still take effect.

Tests pass `--quality 90` where a frozen result must be out of date.
"""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

pytestmark = pytest.mark.slow

for_each_format = pytest.mark.parametrize("format_name", ["format1", "format2"])
CORAL_PATH = Path("batch/inputs/coral.png")
RESULT_PATH = Path("batch/results/coral.png")


@contextmanager
def edit_record_entry(result_path):
    """Yield the newest entry of the record for `result_path`, and save any change to it."""
    for record_path in (result_path.parent / ".uie").glob("*.json"):
        record = json.loads(record_path.read_text())
        if record["outputs"][0]["name"] == result_path.name:
            yield record["outputs"][0]
            record_path.write_text(json.dumps(record))
            return
    raise AssertionError(f"no record for {result_path}")


def copy_origin_fields(source_directory, target_directory, *keys):
    """Copy digests from fresh records into frozen ones.

    `origin.settings` covers the source code, so no frozen result is up to date without this.
    """
    for source_path in Path(source_directory).glob("[!.]*"):
        with (
            edit_record_entry(source_path) as source_entry,
            edit_record_entry(Path(target_directory, source_path.name)) as target_entry,
        ):
            target_entry["origin"] |= {key: source_entry["origin"][key] for key in keys}


@for_each_format
def test_recorded_results_are_replaced_without_overwrite(
    format_name, extract_archive, invoke_enhance
):
    extract_archive(format_name, "batch")
    results = invoke_enhance("batch/inputs", "-o", "batch/results", "--report", "--quality", 90)
    assert [(file["status"], file["renamed"]) for file in results.values()] == [("done", False)] * 3


@for_each_format
def test_record_covers_previous_output(format_name, extract_archive, invoke_enhance):
    """This is the state after a kill between writing the record and replacing the output."""
    extract_archive(format_name, "batch")
    shutil.copy("batch/previous-coral.png", RESULT_PATH)
    results = invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent, "--quality", 90)
    assert results["coral"]["status"] == "done"


@for_each_format
def test_record_protects_modified_result(format_name, extract_archive, invoke_enhance):
    extract_archive(format_name, "batch")
    modified_bytes = RESULT_PATH.read_bytes()[:-1] + b"\0"
    RESULT_PATH.write_bytes(modified_bytes)
    invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent, exit_code=1)
    assert RESULT_PATH.read_bytes() == modified_bytes


@for_each_format
def test_record_matches_by_size_and_mtime_without_digest(
    format_name, extract_archive, invoke_enhance
):
    extract_archive(format_name, "batch")
    with edit_record_entry(RESULT_PATH) as entry:
        os.utime(RESULT_PATH, ns=(entry["modified"],) * 2)
        entry["modified"] = RESULT_PATH.stat().st_mtime_ns  # File systems round timestamps.
        entry["digest"] = "0" * 64
    results = invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent, "--quality", 90)
    assert results["coral"]["status"] == "done"


@for_each_format
def test_record_protects_result_from_other_input(
    format_name, extract_archive, invoke_enhance, pair_directories
):
    extract_archive(format_name, "batch")
    original_bytes = RESULT_PATH.read_bytes()
    shutil.copy(pair_directories[0] / "1.png", CORAL_PATH)
    assert invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent)["coral"]["renamed"]
    assert RESULT_PATH.read_bytes() == original_bytes


def test_record_matches_image_with_changed_metadata(extract_archive, invoke_enhance, sample_path):
    extract_archive("format2", "batch")
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Title", "Coral")
    with Image.open(sample_path) as image:
        image.save(CORAL_PATH, pnginfo=metadata)
    result = invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent)["coral"]
    assert (result["status"], result["renamed"]) == ("done", False)


@pytest.mark.parametrize(
    ("format_name", "appended_box"),
    [("format1", b""), ("format2", b"\0\0\0\x08free")],
    ids=["format1", "format2-changed-container"],
)
def test_record_matches_video(format_name, appended_box, extract_archive, invoke_enhance):
    pytest.importorskip("av")
    extract_archive(format_name, "batch")
    with Path("batch/video/ray.mp4").open("ab") as file:
        file.write(appended_box)
    result = invoke_enhance("batch/video", "-o", "batch/video-results")["ray"]
    assert (result["status"], result["renamed"]) == ("done", False)


def test_record_reapplies_stored_edit(
    extract_archive, invoke_enhance, frozen_directory, read_pixels
):
    extract_archive("format2", "batch")
    results = invoke_enhance(CORAL_PATH, "-o", RESULT_PATH.parent, "--quality", 90)
    assert results["coral"]["status"] == "done"
    invoke_enhance(CORAL_PATH, "-o", "fresh", "--edits", frozen_directory / "format2/edits.json")
    np.testing.assert_array_equal(read_pixels(RESULT_PATH), read_pixels("fresh/coral.png"))


def test_skipped_results_report_stored_remarks(extract_archive, invoke_enhance, frozen_directory):
    extract_archive("format2", "batch")
    edits_path = frozen_directory / "format2/edits.json"
    invoke_enhance("batch/inputs", "-o", "fresh", "--edits", edits_path)
    copy_origin_fields("fresh", "batch/results", "settings")

    results = invoke_enhance("batch/inputs", "-o", "batch/results")

    assert [file["status"] for file in results.values()] == ["skipped"] * 3
    assert results["coral"]["edit"] == json.loads(edits_path.read_text())["photos"]["coral.png"]
    assert results["flat"]["left_alone"]
    assert results["stereo"]["notes"] == ["only its first picture is written"]


@for_each_format
def test_record_matches_input_by_stat_signature(format_name, extract_archive, invoke_enhance):
    extract_archive(format_name, "batch")
    invoke_enhance(CORAL_PATH, "-o", "fresh")
    copy_origin_fields("fresh", "batch/locked", "stamp", "settings", "neighbours")
    with edit_record_entry(Path("batch/locked/coral.png")) as entry:
        entry["origin"] |= dict.fromkeys(entry["origin"].keys() & {"source", "scene"}, "0" * 32)
    assert invoke_enhance(CORAL_PATH, "-o", "batch/locked")["coral"]["status"] == "skipped"


@for_each_format
@pytest.mark.parametrize("matching_key", ["neighbours", "matrix"])
def test_locked_result_is_skipped_if_group_or_matrix_matches(
    format_name, matching_key, extract_archive, invoke_enhance
):
    extract_archive(format_name, "batch")
    invoke_enhance(CORAL_PATH, "-o", "fresh", "--consistency", "lock")
    copy_origin_fields("fresh", "batch/locked", "settings", matching_key)
    results = invoke_enhance(CORAL_PATH, "-o", "batch/locked", "--consistency", "lock")
    assert results["coral"]["status"] == "skipped"


@for_each_format
def test_saved_correction_is_applied(
    format_name, frozen_directory, extract_archive, invoke_enhance, read_pixels, compute_psnr
):
    extract_archive(format_name, "batch")
    correction_path = frozen_directory / format_name / "correction.json"
    invoke_enhance(CORAL_PATH, "--correction", correction_path)
    matrix = np.array(json.loads(correction_path.read_text())["matrix"])
    source, actual = read_pixels(CORAL_PATH), read_pixels("enhanced/coral.png")
    expected = source @ matrix[:, :3].T + matrix[:, 3]
    unclipped = ((expected > 0.1) & (expected < 0.9)).all(axis=2)
    assert compute_psnr(actual[unclipped], expected[unclipped]) > 45
    assert compute_psnr(source[unclipped], expected[unclipped]) < 35


def test_edits_file_equals_command_line_options(
    frozen_directory, extract_archive, invoke_enhance, read_pixels
):
    extract_archive("format2", "batch")
    edits_path = frozen_directory / "format2/edits.json"
    edit = json.loads(edits_path.read_text())["photos"]["coral.png"]
    assert edit.keys() == {"strength", "exposure", "warmth", "tint", "contrast", "saturation"}
    invoke_enhance(CORAL_PATH, "-o", "edited", "--edits", edits_path)
    invoke_enhance(
        CORAL_PATH, "-o", "options", *(f"--{key}={value}" for key, value in edit.items())
    )
    np.testing.assert_array_equal(read_pixels("edited/coral.png"), read_pixels("options/coral.png"))
