"""An edit belongs to the content of an image."""

import json
from pathlib import Path

import pytest
from helpers.batch import INPUT_PATH, RESULT_PATH, get_statuses, write_edits
from helpers.images import make_underwater_image, save_image
from helpers.videos import make_video

from uie_cli.media.content_hash import hash_file_content

pytestmark = pytest.mark.slow

EDIT = {"exposure": 1}


@pytest.mark.parametrize("has_result", [False, True])
def test_edit_applies_only_to_input_with_its_content_hash(run_enhance, has_result):
    content_hash = hash_file_content(save_image(INPUT_PATH))
    save_image(Path("in/b.png"), make_underwater_image(1))
    if has_result:
        run_enhance("in")
    keys = "a.png", "b.png"
    edits_path = write_edits(dict.fromkeys(keys, EDIT), dict.fromkeys(keys, content_hash))
    matching, other = run_enhance("in", "--edits", edits_path).values()
    assert (matching["edit"], matching["notes"]) == (EDIT, [])
    assert other["edit"] == {}
    assert "made for another image" in other["notes"][0]
    assert run_enhance("in")["in/b.png"]["notes"] == []


def test_report_items_have_content_hash_when_done_and_when_skipped(run_enhance, monkeypatch):
    paths = save_image(INPUT_PATH), Path(make_video("in/b.mp4", [make_underwater_image()] * 2))
    content_hashes = []

    def record_hashes(path, inputs, batch, items, failures):
        content_hashes.append([item.content_hash for item in items])

    monkeypatch.setattr("uie_cli.batch.api.write_report", record_hashes)
    assert get_statuses(run_enhance("in", "--report")) == ["done"] * 2
    assert get_statuses(run_enhance("in", "--report")) == ["skipped"] * 2
    assert content_hashes == [[hash_file_content(path) for path in paths]] * 2


@pytest.mark.parametrize(
    ("name", "key"), [("caf\xe9.png", "cafe\u0301.png"), ("cafe\u0301.png", "caf\xe9.png")]
)
def test_edit_key_matches_in_any_unicode_normalization(run_enhance, name, key):
    records = run_enhance(save_image(Path(name)), "--edits", write_edits({key: EDIT}))
    assert records[name]["edit"] == EDIT


def test_unused_edit_key_does_not_cancel_input_with_same_path(run_uie):
    edits_path = write_edits({"a.jpg": EDIT})
    arguments = save_image(Path("a.jpg")), "--format", "png", "--edits", edits_path, "--json"
    files = json.loads(run_uie("enhance", *arguments, status=1).stdout)["files"]
    assert [file["status"] for file in files] == ["done", "failed"]
    assert RESULT_PATH.exists()


def test_edit_survives_overwrite_of_modified_result(run_enhance):
    run_enhance(save_image(INPUT_PATH), "--edits", write_edits({"a.png": EDIT}))
    expected = RESULT_PATH.read_bytes()
    assert get_statuses(run_enhance(INPUT_PATH, "--overwrite")) == ["skipped"]
    RESULT_PATH.write_bytes(b"modified")
    assert run_enhance(INPUT_PATH, "--overwrite")["in/a.png"]["edit"] == EDIT
    assert RESULT_PATH.read_bytes() == expected


def test_edit_does_not_pass_to_input_that_replaces_its_result(run_enhance):
    run_enhance(
        save_image(INPUT_PATH), "-o", "fixed.png", "--edits", write_edits({"fixed.png": EDIT})
    )
    save_image(INPUT_PATH, make_underwater_image(1))
    assert run_enhance(INPUT_PATH, "-o", "fixed.png", "--overwrite")["in/a.png"]["edit"] == {}
