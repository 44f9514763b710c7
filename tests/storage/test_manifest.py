"""Manifests protect the files that uie did not write, and survive an interrupted write."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers.batch import INPUT_PATH, RESULT_PATH, get_statuses, posix_only, read_results
from helpers.images import make_underwater_image, save_image

import uie_cli
from uie_cli.errors import MediaError
from uie_cli.storage.manifest import commit_output
from uie_cli.storage.schemas import Provenance


@pytest.mark.slow
def test_format_1_manifest_covers_its_result(run_enhance):
    run_enhance(save_image(INPUT_PATH))
    (manifest_path,) = Path("enhanced/.uie").glob("*.json")
    (entry,) = json.loads(manifest_path.read_text())["outputs"]
    del entry["remarks"]
    manifest_path.write_text(json.dumps({"format": 1, "outputs": [entry]}))
    assert get_statuses(run_enhance(INPUT_PATH)) == ["skipped"]
    assert get_statuses(run_enhance(INPUT_PATH, "--strength", 0.5)) == ["done"]


@pytest.mark.parametrize(
    ("has_manifest", "message"), [(True, "was edited"), (False, "not written by uie")]
)
@pytest.mark.slow
def test_foreign_or_edited_file_is_replaced_only_with_overwrite(run_enhance, has_manifest, message):
    save_image(INPUT_PATH)
    if has_manifest:
        run_enhance(INPUT_PATH)
    user_file = save_image(RESULT_PATH, make_underwater_image(5)).read_bytes()
    assert message in run_enhance(INPUT_PATH, "--strength", 0.5, status=1)["in/a.png"]["cause"]
    assert RESULT_PATH.read_bytes() == user_file
    assert get_statuses(run_enhance(INPUT_PATH, "--overwrite")) == ["done"]


@pytest.mark.slow
def test_copied_directories_stay_up_to_date(run_enhance):
    run_enhance(save_image(INPUT_PATH))
    for directory in "in", "enhanced":
        shutil.copytree(directory, f"copy/{directory}", copy_function=shutil.copy)
    assert get_statuses(run_enhance("copy/in", "-o", "copy/enhanced")) == ["skipped"]


@pytest.mark.slow
def test_manifest_covers_previous_result_when_rename_fails(run_enhance, monkeypatch):
    run_enhance(save_image(INPUT_PATH))
    previous_result, replace = RESULT_PATH.read_bytes(), Path.replace

    def replace_except_result(path, target):
        if target == RESULT_PATH:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_except_result)
        records = run_enhance(INPUT_PATH, "--strength", 0.5, status=1)
    assert "No space" in records["in/a.png"]["cause"]
    assert read_results() == {"a.png": previous_result}
    assert get_statuses(run_enhance(INPUT_PATH)) == ["skipped"]
    assert get_statuses(run_enhance(INPUT_PATH, "--strength", 0.5)) == ["done"]


def test_commit_output_keeps_output_of_another_input():
    def write_output(input_hash):
        with commit_output("out/a", Provenance("", input_hash, ""), overwrite=True) as path:
            path.write_text(input_hash)

    write_output("first")
    with pytest.raises(MediaError, match="another run"):
        write_output("second")
    assert Path("out/a").read_text() == "first"


@pytest.mark.slow
def test_result_has_mtime_of_input(run_enhance):
    os.utime(save_image(INPUT_PATH), (1e9, 1e9))
    run_enhance(INPUT_PATH)
    uie_cli.load().enhance_file(INPUT_PATH, "b.jpg")
    assert RESULT_PATH.stat().st_mtime == Path("b.jpg").stat().st_mtime == 1e9


@pytest.mark.slow
def test_refreshed_manifest_keeps_content_hash(run_enhance, run_external_tool):
    save_image(Path("in/a.jpg"))
    run_enhance("in", "--consistency", "smooth")
    # Another scene changes the group hash of a.jpg, but not its matrix.
    save_image(Path("in/z.jpg"), make_underwater_image(1)[..., ::-1])
    assert get_statuses(run_enhance("in", "--consistency", "smooth")) == ["skipped", "done"]
    run_external_tool("exiftool", "-overwrite_original", "-XMP:Subject+=reef", "in/a.jpg")
    run_enhance("in", "--consistency", "smooth")
    assert sorted(read_results()) == ["a.jpg", "z.jpg"]


def test_skipped_result_reports_stored_notes(run_enhance):
    save_image(Path("a.mpo"), format="JPEG")
    first, second = (run_enhance("a.mpo", "--report", "--warmth", 0.1)["a.mpo"] for _ in range(2))
    assert (second["status"], second["notes"]) == ("skipped", first["notes"])
    assert first["notes"][0] in Path("enhanced/report.html").read_text()


@posix_only
@pytest.mark.parametrize("error_number", [errno.ENOTSUP, errno.ENOLCK])
def test_output_is_written_on_file_system_without_locks(run_enhance, monkeypatch, error_number):
    def raise_unsupported(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr("fcntl.flock", raise_unsupported)
    assert get_statuses(run_enhance(save_image(INPUT_PATH))) == ["done"]
