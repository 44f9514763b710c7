"""Each option of `uie enhance` is used, refused, or named in a warning."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.images import make_underwater_image, read_pixels, save_image
from helpers.videos import make_video

import uie_cli
from uie_cli import Batch, Look, Outputs
from uie_cli.batch.jobs import Job
from uie_cli.batch.option_checks import list_option_warnings
from uie_cli.batch.runner import BatchRunner
from uie_cli.models.weights import get_bundled_path, resolve_weights
from uie_cli.storage.correction_file import encode_correction

DETAIL_PATH = get_bundled_path("lfnet-detail")


@pytest.fixture(autouse=True)
def _write_inputs():
    save_image(Path("a.png"))
    Path("c.json").write_bytes(encode_correction(np.eye(3, 4)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--correction", "c.json", "--levels", 0], "--levels"),
        (["--correction", "c.json", "--always", "--size", 128], "leave out --always, --size"),
        (["--format", "png", "-o", "enhanced/b.jpg"], "contradicts -o b.jpg"),
        (["--save-correction", "x", "--lut", "./x"], "use two paths"),
    ],
)
def test_contradictory_options_are_refused(run_uie, options, message):
    (line,) = run_uie("enhance", "a.png", *options, status=2).stderr.splitlines()
    assert message in line
    assert not Path("enhanced").exists()


@pytest.fixture
def list_warned_flags(run_uie, monkeypatch):
    """Return a function that plans a run without computing, and lists the flags with no effect."""
    run_jobs = BatchRunner.run_jobs
    monkeypatch.setattr(BatchRunner, "run_jobs", lambda runner, jobs: run_jobs(runner, []))
    make_video("a.mp4", [make_underwater_image()])

    def plan_run(*arguments):
        lines = run_uie("enhance", *arguments).stderr.splitlines()
        return [line.split()[0] for line in lines if "has no effect" in line]

    return plan_run


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("a.png --codec hevc --crf 20 --sdr", "--codec --crf --sdr"),
        (
            "a.mp4 --format png --compare --edges --lightfield --sketch",
            "--format --compare --edges --lightfield --sketch",
        ),
        ("a.png a.mp4 --format jpg --quality 80 --edges --codec hevc --crf 20 --sdr", ""),
        ("a.png a.mp4 --quality 80", "--quality"),
        ("a.png --quality 80 --compare", ""),
        ("a.png --tile 128", "--tile"),
        ("a.png --tile 128 --size 256", ""),
        ("a.png --tile 128 --detail", ""),
        ("a.png --cluster unused --jobs 2", "--jobs"),
        ("a.png --correction c.json --model wenet", "--model"),
        ("a.png --correction c.json --model wenet --detail", ""),
        ("a.png --strength 0 --levels 1 --size 128 --detail", "--levels --size --detail"),
    ],
)
def test_option_without_effect_is_named_in_warning(list_warned_flags, arguments, expected):
    assert list_warned_flags(*arguments.split()) == expected.split()


@pytest.mark.slow
def test_detail_checkpoint_enables_detail_pass(run_enhance):
    run_enhance("a.png", "--weights", DETAIL_PATH, "-o", "implicit.png")
    run_enhance("a.png", "--detail", "-o", "explicit.png")
    run_enhance("a.png", "-o", "plain.png")
    assert np.array_equal(read_pixels("implicit.png"), read_pixels("explicit.png"))
    assert not np.array_equal(read_pixels("implicit.png"), read_pixels("plain.png"))


def test_always_without_gate_is_named_in_warning():
    batch = Batch(Look(always=True))
    weights = resolve_weights(batch.engine)
    metadata = replace(weights.color.metadata, gate_enabled=False)
    weights = weights._replace(color=weights.color._replace(metadata=metadata))
    (warning,) = list_option_warnings(batch, weights, [Job("a.png", "", False, "none")])
    assert warning.startswith("--always has no effect")


@pytest.mark.slow
def test_jobs_with_tiling_is_named_in_warning(run_uie):
    assert "--jobs has no effect" in run_uie("enhance", "a.png", "--detail", "--jobs", 2).stderr


@pytest.mark.slow
def test_enhance_files_logs_warning_by_default(caplog):
    uie_cli.enhance_files(["a.png"], Batch(outputs=Outputs(crf=20)))
    assert caplog.messages == ["--crf has no effect: no input is a video"]
