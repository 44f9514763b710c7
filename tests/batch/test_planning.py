"""Input discovery and output paths. No input, and no other input's result, may be overwritten."""

import ntpath
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.batch import INPUT_PATH, get_statuses, posix_only, read_results
from helpers.images import make_underwater_image, save_image

from uie_cli import Batch, Outputs
from uie_cli.batch import planning
from uie_cli.batch.discovery import InputFile
from uie_cli.batch.naming import compute_relative_paths
from uie_cli.batch.planning import Planner


@pytest.mark.parametrize(
    "arguments", [".", "dive1 dive2", "dive1/G.JPG dive2/G.JPG", "dive*/*.JPG", "**/G.JPG dive1"]
)
@pytest.mark.slow
def test_equal_filenames_in_two_directories_get_separate_results(run_enhance, arguments):
    save_image(Path("dive1/G.JPG"), make_underwater_image(1))
    save_image(Path("dive2/G.JPG"), make_underwater_image(2))
    assert get_statuses(run_enhance(*arguments.split())) == ["done"] * 2
    assert set(read_results()) == {"dive1/G.JPG", "dive2/G.JPG"}
    # The results of the first run are not inputs of the second.
    assert get_statuses(run_enhance(*arguments.split())) == ["skipped"] * 2


@posix_only
@pytest.mark.parametrize("seed", range(20))
def test_planner_allocates_unique_paths_regardless_of_input_order(seed):
    rng, inputs = np.random.default_rng(seed), []
    directories, suffixes = ["x", "X", "x/y"], [".jpg", ".JPG", ".png"]
    stems = ["a", "A", "a.edges", "é", "e\u0301", "n" * 250]
    paths = {
        f"{rng.choice(directories)}/{rng.choice(stems)}{rng.choice(suffixes)}" for _ in range(15)
    }
    for path in sorted(paths):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(bytes([rng.integers(2)]))
        is_from_directory = seed % 2 == 0
        root = "." if is_from_directory else os.path.dirname(path)
        inputs.append(InputFile(path, root, is_from_directory))

    def plan_output_paths(inputs):
        batch = Batch(outputs=Outputs(format="png" if seed % 3 else None))
        jobs = Planner(batch, {"result": "", "edges": ""}, pytest.fail).plan_jobs(inputs)
        return [path for job in jobs for path in job.outputs.values()]

    outputs = plan_output_paths(inputs)
    assert len({path.casefold().replace("e\u0301", "é") for path in outputs}) == 2 * len(inputs)
    assert max(len(os.fsencode(Path(path).name)) for path in outputs) <= 255
    assert plan_output_paths(inputs[::-1]) == outputs


@posix_only
@pytest.mark.slow
def test_unusual_filenames_are_processed_and_printed_escaped(run_uie):
    names = ["潜水 é #1 [red].JPG", os.fsdecode(b"caf\xe9.jpg"), "a[1].jpg"]
    for name in names:
        save_image(Path("Red Sea [2026]", name))
    for name in "bad [bold]\x1b[2J.jpg", "bad " + names[0], "bad " + names[1]:
        Path("Red Sea [2026]", name).touch()
    stderr = run_uie("enhance", "Red Sea [2026]/*", "--report", status=1).stderr
    assert set(read_results()) == {*names, "report.html"}
    assert all(name in stderr for name in ("bad [bold]\\x1b[2J.jpg", names[0], "caf\\xe9.jpg"))


@posix_only
@pytest.mark.slow
def test_discovery_counts_other_files_and_ends_on_symlink_loop(run_uie, run_enhance):
    save_image(INPUT_PATH)
    for name in "._a.JPG", "Thumbs.db", "other.xmp", "a.THM", "a.LRV":
        Path("in", name).write_text("x")
    Path("in/loop").symlink_to(".")
    assert list(run_enhance("in")) == ["in/a.png"]
    assert "videos: 1 .db, 1 .lrv, 1 .thm, 1 .xmp." in run_uie("enhance", "in").stderr


@posix_only
@pytest.mark.parametrize(
    "route", ["same directory", "directory symlink", "file symlink", "hard link", "subdirectory"]
)
def test_input_is_never_overwritten(run_enhance, route):
    original = save_image(INPUT_PATH).read_bytes()
    output_directory = Path({"same directory": "in", "subdirectory": "in/sub"}.get(route, "out"))
    output_path = output_directory / INPUT_PATH.name
    if route == "directory symlink":
        output_directory.symlink_to("in")
    elif route != "same directory":
        output_directory.mkdir()
        creators = {"file symlink": os.symlink, "hard link": os.link, "subdirectory": shutil.copy}
        creators[route](INPUT_PATH.resolve(), output_path)
    records = run_enhance("in", "-o", output_directory, "--overwrite", status=1)
    assert "never overwritten" in records["in/a.png"]["cause"]
    assert INPUT_PATH.read_bytes() == output_path.read_bytes() == original


def test_unsupported_raw_file_does_not_take_name_of_its_jpeg(run_enhance):
    save_image(Path("in/GOPR1.JPG"))
    Path("in/GOPR1.GPR").write_bytes(b"II*\0" + bytes(99))
    assert "DNG Converter" in run_enhance("in", status=1)["in/GOPR1.GPR"]["cause"]
    assert list(read_results()) == ["GOPR1.JPG"]


@pytest.mark.slow
def test_new_original_at_path_of_old_result_is_input(run_enhance):
    run_enhance(save_image(INPUT_PATH), "-o", "trip/day")
    save_image(Path("trip/day/a.png"), make_underwater_image(4))
    assert get_statuses(run_enhance("trip")) == ["done"]


@pytest.mark.slow
def test_output_option_names_single_result(run_enhance):
    assert get_statuses(run_enhance(save_image(INPUT_PATH), "-o", "fixed.jpg")) == ["done"]
    assert Path("fixed.jpg").read_bytes().startswith(b"\xff\xd8")
    assert get_statuses(run_enhance(INPUT_PATH, "-o", "fixed.jpg")) == ["skipped"]

    other_path = save_image(Path("b.png"), make_underwater_image(1))
    assert "another input" in run_enhance(other_path, "-o", "fixed.jpg", status=1)["b.png"]["cause"]
    assert get_statuses(run_enhance(other_path, "-o", "fixed.jpg", "--overwrite")) == ["done"]

    records = run_enhance(other_path, "-o", other_path, "--overwrite", status=1)
    assert "never overwritten" in records["b.png"]["cause"]
    assert [path.name for path in Path().glob("*.jpg")] == ["fixed.jpg"]


@pytest.mark.slow
def test_inputs_are_identified_without_inode_numbers(run_enhance, monkeypatch):
    get_file_id, zero_inode = planning._get_file_id, SimpleNamespace(st_dev=1, st_ino=0)
    monkeypatch.setattr(planning, "_get_file_id", lambda path, _: get_file_id(path, zero_inode))
    run_enhance(save_image(INPUT_PATH))
    assert get_statuses(run_enhance(INPUT_PATH, "--strength", 0.5)) == ["done"]
    records = run_enhance(INPUT_PATH, "-o", "in", "--overwrite", status=1)
    assert "never overwritten" in records["in/a.png"]["cause"]


def test_relative_paths_distinguish_windows_drives_and_network_shares(monkeypatch):
    monkeypatch.setattr("uie_cli.batch.naming.os", SimpleNamespace(path=ntpath, sep="\\"))
    directories = "C:\\dive", "D:\\", "\\\\nas\\share\\dive"
    inputs = [InputFile(ntpath.join(root, "G.JPG"), root, False) for root in directories]
    expected = ["C\\dive\\G.JPG", "D\\G.JPG", "nas\\share\\dive\\G.JPG"]
    assert compute_relative_paths(inputs) == expected
