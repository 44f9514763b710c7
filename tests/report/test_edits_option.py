"""`uie enhance --edits`, with files like those that the review page saves."""

import json
from pathlib import Path

import pytest
from helpers.images import save_image

pytestmark = pytest.mark.slow

EDITS_PATH = Path("edits.json")


def serialize_edits(edits, format_version=1):
    return json.dumps({"kind": "uie edits", "format": format_version, "photos": edits})


def list_written_names(records):
    return [Path(name).name for name, record in records.items() if record["status"] == "done"]


def test_edit_persists_until_empty_edit_undoes_it(run_enhance):
    for stem in "ab":
        save_image(Path(f"in/{stem}.png"))
    run_enhance("in")
    unedited_bytes = Path("enhanced/a.png").read_bytes()

    EDITS_PATH.write_text(serialize_edits({"a.png": {"exposure": 1}}))
    assert list_written_names(run_enhance("in", "--edits", EDITS_PATH)) == ["a.png"]
    records = run_enhance("in")
    assert list_written_names(records) == []
    assert records["in/a.png"]["edit"] == {"exposure": 1}

    EDITS_PATH.write_text(serialize_edits({"a.png": {}}))
    assert list_written_names(run_enhance("in", "--edits", EDITS_PATH)) == ["a.png"]
    assert Path("enhanced/a.png").read_bytes() == unedited_bytes


def test_edit_without_input_fails_and_others_apply(run_enhance):
    EDITS_PATH.write_text(serialize_edits({"a.png": {"tint": 1}, "gone.png": {"tint": 1}}))
    records = run_enhance(save_image(Path("a.png")), "--edits", EDITS_PATH, status=1)
    assert records["a.png"]["edit"] == {"tint": 1}
    assert "no input gives this result" in records["gone.png"]["cause"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (serialize_edits({"a.png": {"tint": 1}})[:-5], "cut short"),
        (serialize_edits({}, format_version=99), "update uie"),
        (serialize_edits([]), 'no "photos" object'),
        (serialize_edits({"a.png": {"warmht": 1}}), "a.png: its settings must be among"),
        (serialize_edits({"a.png": {"warmth": "0,5"}}), "must be numbers"),
        (serialize_edits({"a.png": {"warmth": float("nan")}}), "between -1 and 1"),
    ],
    ids=["truncated", "newer-format", "list", "unknown-slider", "string", "nan"],
)
def test_invalid_edits_file_prints_one_line_and_keeps_result(run_uie, contents, message):
    EDITS_PATH.write_text(serialize_edits({"a.png": {"tint": 1}}))
    run_uie("enhance", save_image(Path("a.png")), "--edits", EDITS_PATH)
    edited_bytes = Path("enhanced/a.png").read_bytes()
    EDITS_PATH.write_text(contents)
    (line,) = run_uie("enhance", "a.png", "--edits", EDITS_PATH, status=2).stderr.splitlines()
    assert message in line
    assert Path("enhanced/a.png").read_bytes() == edited_bytes
