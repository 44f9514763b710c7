"""Documented CLI options and Python names keep their spelling. Additions are allowed."""

import dataclasses
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from typer.main import get_command

import uie_cli
from uie_cli.cli import app

COMMAND_OPTIONS = {
    "enhance": """-o --output --report --edits --strength --exposure --warmth --tint --contrast
        --saturation --levels --always --detail --format --quality --compare --edges --lightfield
        --sketch --overwrite --json --codec --crf --sdr --consistency --save-correction --correction
        --lut --model --weights --device --size --tile --batch-size --jobs --cluster""",
    "lightfield": "-o --output --restored --weights --device --overwrite --json",
    "train": """-o --output --model --weights --epochs --minutes --steps --resume --overwrite
        --no-perceptual --device --from-scratch --preset --ablation --general --unpaired --size
        --val --batch-size --learning-rate --colour-steps --seed""",
    "evaluate": "--size --versus -o --output --overwrite --json --csv",
}
OPTION_VALUES = [
    ("enhance", "--model", "wenet lfnet"),
    ("enhance", "--consistency", "none smooth lock"),
    ("enhance", "--codec", "h264 hevc prores"),
    ("enhance", "--device", "auto cpu cuda mps"),
    ("lightfield", "--device", "auto cpu cuda mps"),
    ("train", "--device", "auto cpu cuda mps"),
    ("train", "--model", "wenet lfnet"),
    ("train", "--preset", "compact paper detail"),
    ("train", "--ablation", "no-swin no-edge no-dwt no-rdam one-rdam no-lightfield no-sketch"),
]
DATACLASS_FIELDS = {
    "Look": "strength levels size tile always exposure warmth tint contrast saturation detail",
    "Engine": "model weights device batch_size jobs",
    "Outputs": "folder format quality edges lightfield compare report overwrite codec crf sdr sketch",
    "Batch": "look engine outputs consistency correction save_correction lut cluster edits",
}
RESULT_FIELDS = ["input", "status", "outputs", "cause", "renamed", "notes", "left_alone", "edit"]


def get_options(command_name):
    parameters = get_command(app).commands[command_name].params
    return {flag: parameter for parameter in parameters for flag in parameter.opts}


@pytest.mark.parametrize("command_name", COMMAND_OPTIONS)
def test_command_keeps_options(command_name):
    assert get_options(command_name).keys() >= set(COMMAND_OPTIONS[command_name].split())


@pytest.mark.parametrize(("command_name", "flag", "values"), OPTION_VALUES)
def test_option_keeps_values(command_name, flag, values, invoke_cli):
    """The error for an invalid value lists the valid ones."""
    output = invoke_cli(command_name, flag, "invalid", exit_code=2).output
    plain_output = re.sub(r"\x1b\[[\d;]*m", "", output)
    assert set(re.findall(r"[\w-]+", plain_output)) >= set(values.split())


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp"])
def test_enhance_writes_format_to_default_directory(extension, invoke_enhance, sample_path):
    invoke_enhance(sample_path, "--format", extension)
    assert Path(f"enhanced/0.{extension}").is_file()


def test_enhance_writes_report_and_previews(invoke_enhance, sample_path):
    invoke_enhance(sample_path, "--report", "--size", "native")
    assert Path("enhanced/report.html").is_file()
    assert any(Path("enhanced/.uie/previews").iterdir())


def test_usage_error_exits_with_status_2(invoke_cli, sample_path):
    invoke_cli("enhance", sample_path, "--strength", 3, exit_code=2)


def test_models_command_keeps_subcommands(invoke_cli):
    assert get_command(app).commands["models"].commands.keys() >= {"presets", "pull"}
    assert {"lfnet", "wenet"} <= set(invoke_cli("models").stdout.replace(":", " ").split())


def test_module_entry_point_prints_version():
    command = [sys.executable, "-m", "uie_cli", "--version"]
    package_parent = Path(uie_cli.__file__).parents[1]
    output = subprocess.check_output(command, cwd=package_parent, text=True, timeout=60)
    assert output.startswith(f"uie {uie_cli.__version__}")


def test_package_keeps_exports():
    names = {*DATACLASS_FIELDS, "Enhancer", "UieError", "enhance_files", "load"}
    assert set(uie_cli.__all__) >= names


@pytest.mark.parametrize("class_name", DATACLASS_FIELDS)
def test_settings_class_keeps_positional_fields(class_name):
    expected = DATACLASS_FIELDS[class_name].split()
    actual = [field.name for field in dataclasses.fields(getattr(uie_cli, class_name))]
    assert actual[: len(expected)] == expected


@pytest.mark.parametrize(
    ("function", "parameter_names"),
    [
        (uie_cli.load, "model weights device look"),
        (uie_cli.enhance_files, "inputs batch progress within"),
        (uie_cli.Enhancer.enhance, "self pixels"),
        (uie_cli.Enhancer.enhance_file, "self source target quality overwrite"),
    ],
)
def test_function_keeps_parameters(function, parameter_names):
    expected = parameter_names.split()
    assert list(inspect.signature(function).parameters)[: len(expected)] == expected


def test_enhancer_keeps_module_and_file_methods(sample_path):
    enhancer = uie_cli.load("lfnet", device="cpu")
    assert isinstance(enhancer.module, torch.nn.Module)
    enhancer.enhance_file(sample_path, "result.jpg", quality=90)
    with pytest.raises(uie_cli.UieError):
        enhancer.enhance_file(sample_path, "result.jpg")


def test_enhance_files_keeps_result_fields_and_callback_values(extract_archive, sample_path):
    pytest.importorskip("av")
    inputs = extract_archive("format2", "batch", "video/")
    shutil.copy(sample_path, inputs)
    (inputs / "truncated.jpg").write_bytes(b"\xff\xd8\xff")
    stages, units = set(), set()
    batch = uie_cli.Batch(
        uie_cli.Look(detail=True), uie_cli.Engine(device="cpu"), consistency="lock"
    )

    result = uie_cli.enhance_files(
        [inputs],
        batch=batch,
        progress=lambda stage, completed, total: stages.add(stage),
        within=lambda path, completed, total, unit: units.add(unit),
    )

    assert stages >= {"survey", "enhance"}
    assert units >= {"frames", "tiles"}
    assert [outcome.status for outcome in result.outcomes] == ["done", "done", "failed"]
    assert [Path(outcome.input).name for outcome in result.failures] == ["truncated.jpg"]
    assert all(hasattr(result.outcomes[0], name) for name in RESULT_FIELDS)
