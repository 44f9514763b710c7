"""Which results a rerun computes again, and which input an existing result belongs to."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers.batch import INPUT_PATH, RESULT_PATH, get_statuses, read_results
from helpers.images import make_underwater_image, save_image
from helpers.videos import decode_frames, make_video

from uie_cli import Engine, enhance_files
from uie_cli.models.weights import resolve_weights


@pytest.mark.slow
def test_changed_option_checkpoint_or_code_redoes_result(run_enhance, monkeypatch):
    save_image(INPUT_PATH)
    for options in "", "--model wenet", "--model lfnet --levels 0", "--size 96", "":
        assert get_statuses(run_enhance(INPUT_PATH, *options.split())) == ["done"]
        assert get_statuses(run_enhance(INPUT_PATH, *options.split())) == ["skipped"]
    monkeypatch.setattr("uie_cli.batch.staleness.compute_code_hash", lambda exclude: "next")
    assert get_statuses(run_enhance(INPUT_PATH)) == ["done"]
    assert list(read_results()) == ["a.png"]


@pytest.mark.slow
def test_reused_input_filename_gets_hash_suffix(run_uie, run_enhance):
    run_enhance(save_image(INPUT_PATH))
    first_result = RESULT_PATH.read_bytes()
    save_image(INPUT_PATH, make_underwater_image(1))
    assert "renamed" in run_uie("enhance", INPUT_PATH, "--overwrite").stderr
    record = run_enhance(INPUT_PATH)["in/a.png"]
    assert (record["status"], record["renamed"], len(read_results())) == ("skipped", True, 2)
    assert RESULT_PATH.read_bytes() == first_result


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
@pytest.mark.slow
def test_added_keyword_replaces_existing_result(run_enhance, run_external_tool, name):
    Path("in").mkdir()
    if name == "a.jpg":
        save_image(Path("in/a.jpg"))
    else:
        make_video("in/a.mp4", [make_underwater_image()] * 2)
    run_enhance("in")
    for keyword in "reef", "wreck":
        run_external_tool(
            "exiftool", "-overwrite_original", f"-XMP:Subject+={keyword}", f"in/{name}"
        )
        assert get_statuses(run_enhance("in")) == ["done"]
        assert list(read_results()) == [name]
        assert keyword.encode() in read_results()[name]
    assert get_statuses(run_enhance("in")) == ["skipped"]


@pytest.mark.slow
def test_up_to_date_rerun_imports_neither_torch_nor_numba(run_enhance):
    arguments = ["in", "--consistency", "smooth", "--edges"]
    save_image(INPUT_PATH)
    run_enhance(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "uie_cli", "enhance", *arguments]
    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "1 skipped" in stderr
    assert "uie_cli.batch.planning" in imported_modules
    assert not {"torch", "numba"} & imported_modules


@pytest.mark.slow
def test_option_redoes_only_outputs_that_it_can_change(run_enhance):
    save_image(Path("in/a.jpg"))
    save_image(Path("in/b.png"))
    make_video("in/c.mp4", [make_underwater_image()] * 2)
    run_enhance("in")
    levels = resolve_weights(Engine()).color.metadata.levels
    assert get_statuses(run_enhance("in", "--tile", 128, "--levels", levels)) == ["skipped"] * 3
    assert get_statuses(run_enhance("in", "--quality", 80)) == ["done", "skipped", "skipped"]
    records = run_enhance("in", "--quality", 80, "--crf", 30)
    assert get_statuses(records) == ["skipped", "skipped", "done"]


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.slow
def test_video_that_grew_replaces_its_partial_result(run_enhance, is_renamed):
    frames = [make_underwater_image(seed) for seed in range(12)]
    complete = Path(make_video("complete.mkv", frames)).read_bytes()
    if is_renamed:
        run_enhance(make_video("a.mkv", frames[5:7]))
    Path("a.mkv").write_bytes(complete[: len(complete) // 2])
    partial_record = run_enhance("a.mkv")["a.mkv"]
    result_path = partial_record["outputs"]["result"]
    assert len(decode_frames(result_path)) < len(frames)

    Path("a.mkv").write_bytes(complete)
    record = run_enhance("a.mkv")["a.mkv"]
    assert (record["outputs"]["result"], record["renamed"]) == (result_path, is_renamed)
    assert len(decode_frames(result_path)) == len(frames)
    assert get_statuses(run_enhance("a.mkv")) == ["skipped"]


@pytest.mark.slow
def test_video_that_grew_during_run_replaces_its_partial_result(run_enhance):
    frames = [make_underwater_image(seed) for seed in range(12)]
    complete = Path(make_video("complete.mkv", frames)).read_bytes()
    Path("a.mkv").write_bytes(complete[: len(complete) // 3])

    def append_to_input(stage, completed, total):  # The first call follows planning.
        if completed == 0:
            Path("a.mkv").write_bytes(complete[: len(complete) // 2])

    assert not enhance_files(["a.mkv"], progress=append_to_input).failures
    Path("a.mkv").write_bytes(complete)
    run_enhance("a.mkv")
    assert list(read_results()) == ["a.mkv"]
    assert len(decode_frames("enhanced/a.mkv")) == len(frames)
