"""Usage errors, help, device selection and start-up of the command line."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers.images import save_image

from uie_cli.models.weights import get_bundled_path, read_checkpoint_metadata


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("enhance a.png --strength 3", "between 0 and 2"),
        ("enhance a.png --strength nan", "between 0 and 2"),
        ("enhance a.png --size big", "number or native"),
        ("enhance a.png --sketch --model wenet", "LF-Net's"),
        ("train empty -o run", "not laid out as UIEB"),
        ("train empty empty -o run --preset detail --model wenet", "takes one directory"),
        ("enhance a.png --consistency smooth --lut x", "need --consistency lock"),
        ("enhance a.png --correction a.png", "or not a saved correction"),
        ("enhance a.png --weights hf://nothing", "hf://OWNER/REPO"),
        ("enhance a.png -o notes.txt", "takes a directory"),
        ("enhance a.png -o b.mp4", "one input of that kind"),
        ("enhance a.png --warmth 2", "between -1 and 1"),
        ("enhance a.png --format gif", "one of jpg, png"),
        ("enhance empty", "no images"),
        ("evaluate nowhere", "no such file or directory"),
        ("evaluate a.png nowhere", "nowhere: no such file or directory"),
        ("evaluate a.png empty", "give two images or two directories"),
        ("evaluate a.png --overwrite", "--overwrite requires -o or --versus"),
        ("evaluate a.png --versus empty", "a.png is a file"),
        ("evaluate . --versus empty/..", "is already in the comparison"),
        ("lightfield a.png --weights lfnet", "--weights requires --restored"),
        ("lightfield a.png --device cuda", "--device cuda requires --restored"),
        ("lightfield a.png -o b.jpg", "-o takes a directory"),
        ("train empty empty -o run --epochs 1 --minutes 1", "only one"),
        ("train empty empty -o run --width 8", "requires --from-scratch"),
        ("train empty empty -o run --from-scratch --model lfnet --ablation no-swin", "no ablation"),
        ("train empty empty -o run --no-perceptual", "no usable images"),
        ("train empty empty -o run --unpaired empty", "requires --general"),
        ("enhance a.png --codec prores --crf 9", "leave out --crf"),
        ("train empty empty -o run --resume", "no run to resume"),
    ],
)
def test_usage_error_prints_one_line_and_exits_with_2(run_uie, arguments, message):
    save_image(Path("a.png"))
    Path("empty").mkdir()
    Path("notes.txt").touch()
    (line,) = run_uie(*arguments.split(), status=2).stderr.splitlines()
    assert message in line


@pytest.mark.slow
def test_missing_cuda_fails_if_requested_and_auto_uses_cpu(run_uie, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    save_image(Path("a.png"))
    assert "has no CUDA" in run_uie("enhance", "a.png", "--device", "cuda", status=2).stderr
    assert "on cpu" in run_uie("enhance", "a.png").stderr


@pytest.mark.slow
def test_unsupported_gpu_fails_if_requested_and_auto_uses_cpu(run_uie, monkeypatch):
    original_ones = torch.ones

    def create_ones_without_cuda(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError(
                "CUDA error: no kernel image is available for execution on the device"
            )
        return original_ones(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", create_ones_without_cuda)
    save_image(Path("a.png"))
    assert "no kernel image" in run_uie("enhance", "a.png", "--device", "cuda", status=2).stderr
    assert "on cpu" in run_uie("enhance", "a.png").stderr


def test_missing_input_fails_and_others_are_processed(run_enhance):
    records = run_enhance("gone.jpg", save_image(Path("a.png")), status=1)
    assert records["a.png"]["status"] == "done"
    assert records["gone.jpg"]["cause"] == "no such file or directory"


def test_allocation_failure_is_reported_as_out_of_memory(run_enhance, monkeypatch):
    monkeypatch.setattr(
        "uie_cli.enhance.pipeline.predict_correction", lambda *args, **kwargs: torch.empty(1 << 50)
    )
    records = run_enhance(save_image(Path("a.png")), status=1)
    assert "not enough memory" in records["a.png"]["cause"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", ["--help", "enhance --help", "enhance a.png --consistency lock", "models"]
)
def test_help_and_up_to_date_run_import_neither_torch_nor_numba(run_uie, arguments):
    run_uie("enhance", save_image(Path("a.png")), "--consistency", "lock")
    command = [sys.executable, "-X", "importtime", "-m", "uie_cli", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported_modules
    assert not {"torch", "numba"} & imported_modules


@pytest.mark.parametrize(
    ("format_name", "suffix"), [("jpeg", "jpg"), ("JPG", "jpg"), ("tiff", "tif"), (".webp", "webp")]
)
def test_enhance_accepts_format_alias_and_expands_home_directory(
    run_uie, monkeypatch, tmp_path, format_name, suffix
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    run_uie("enhance", save_image(Path("a.png")), "-o", "~/out", "--format", format_name)
    assert Path(f"home/out/a.{suffix}").exists()


def test_help_lists_common_options_first_and_examples_last(run_uie):
    help_text = run_uie("enhance", "--help").stdout
    offsets = [help_text.index(text) for text in ("--report", "--warmth", "--cluster", "Examples")]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    "command", ["", "enhance", "evaluate", "lightfield", "train", "models pull"]
)
def test_help_shows_no_value_type_for_flags(run_uie, command):
    assert "<bool>" not in run_uie(*command.split(), "--help").stdout


def test_version_prints_hash_of_bundled_weights(run_uie):
    digest = read_checkpoint_metadata(get_bundled_path("wenet")).digest
    assert digest[:12] in run_uie("--version").stdout
