"""Resuming a run, of this release or an older one."""

import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers.images import psnr, read_pixels
from helpers.training import (
    EDITED_DIRECTORY,
    RAW_DIRECTORY,
    RUN_DIRECTORY,
    TINY_ARGUMENTS,
    TINY_OPTIONS,
    TRAIN_COMMAND,
    InterruptingCallback,
    train_model,
    write_dataset,
    write_pairs,
)

import uie_cli
from uie_cli.errors import UsageError
from uie_cli.models.checkpoint import load_checkpoint
from uie_cli.training import model_selection, trainer
from uie_cli.training.inputs import TrainingInputs, detect_datasets
from uie_cli.training.options import PRESETS, Hyperparameters, LossWeights, TrainingOptions
from uie_cli.training.startup import create_state, resume_state
from uie_cli.training.state import load_state, save_state

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


def extract_format_2_run(name):
    with zipfile.ZipFile(FIXTURE_DIRECTORY / "format2/training.zip") as archive:
        prefix = f"training/{name}/"
        archive.extractall(members=[path for path in archive.namelist() if path.startswith(prefix)])
    return Path(prefix)


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        TrainingOptions("lfnet", from_scratch=True, is_general=True, color_steps=8, size=32),
        TrainingOptions("lfnet"),
        replace(TINY_OPTIONS, stage_sizes=(32, 48, 64)),
    ],
    ids=["general", "fine-tuning", "stages"],
)
def test_resumed_run_matches_uninterrupted_run(options, monkeypatch, pairs):
    monkeypatch.setattr(trainer, "SAVE_INTERVAL_SECONDS", 0)
    options = replace(options, steps=6, batch_size=2, use_pretrained_features=False)
    expected = train_model(options, "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        train_model(options, callback=InterruptingCallback(0.6))
    assert 0 < load_state(RUN_DIRECTORY).progress.step < 6
    resumed = train_model(TrainingOptions(), resume=True)
    assert_same_weights(resumed.model, expected.model)
    assert [row.psnr for row in resumed.progress.history] == [
        row.psnr for row in expected.progress.history
    ]
    assert resumed.progress.best == expected.progress.best


@pytest.mark.slow
def test_resume_without_saved_state_repeats_entire_run(run_uie, monkeypatch, pairs):
    def raise_interrupt(state, run_directory):
        raise KeyboardInterrupt

    command = *TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 2
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_state", raise_interrupt)
        run_uie(*command, status=130)
    assert (RUN_DIRECTORY / "best.safetensors").exists()
    run_uie(*command, "--resume")
    resumed = load_state(RUN_DIRECTORY)
    assert [record.step for record in resumed.progress.history] == [0, 1, 2]
    assert_same_weights(resumed.model, train_model(replace(TINY_OPTIONS, steps=2), "other").model)


@pytest.mark.slow
def test_resume_to_reached_length_validates_last_step(run_uie, pairs):
    with pytest.raises(KeyboardInterrupt):
        train_model(replace(TINY_OPTIONS, steps=100), callback=InterruptingCallback(0.015))
    run_uie(*TRAIN_COMMAND, "--resume", "--steps", 1)
    progress = load_state(RUN_DIRECTORY).progress
    assert [record.step for record in progress.history] == [0, 1]
    checkpoint = load_checkpoint(RUN_DIRECTORY / "best.safetensors")
    assert checkpoint.provenance["validation"]["psnr"] == max(row.psnr for row in progress.history)


@pytest.mark.slow
def test_resume_rejects_changed_pairs(run_uie, pairs):
    command = *TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 1
    run_uie(*command)
    (RAW_DIRECTORY / "3.png").unlink()
    assert "have changed" in run_uie(*command, "--resume", status=2).stderr


@pytest.mark.slow
def test_resume_rejects_other_datasets_or_sampling_weights(run_uie):
    for root, first_seed in ("a", 0), ("b", 2), ("c", 4):
        write_dataset(root, [first_seed, first_seed + 1])

    def run_command(data, *arguments, status=0):
        return run_uie("train", *data.split(), "-o", "run", *arguments, status=status).stderr

    run_command("--data a=2 --data b", *TINY_ARGUMENTS, "--steps", 1)
    for data in "--data a=2 --data c", "--data b=2 --data a":
        assert "have changed" in run_command(data, "--resume", status=2)
    for data in "--data a --data b", "--data a=2", "a":
        assert "the weights in --data" in run_command(data, "--resume", status=2)
    Path("a").rename("moved")
    run_command("--data moved=2 --data b", "--resume", "--steps", 2)
    assert load_state(RUN_DIRECTORY).progress.step == 2


@pytest.fixture
def saved_options():
    options = replace(TINY_OPTIONS, seed=5, ablation="no-sketch")
    RUN_DIRECTORY.mkdir()
    save_state(create_state(options, RUN_DIRECTORY), RUN_DIRECTORY)
    return options


@pytest.mark.parametrize(
    ("option", "changes"),
    [
        ("--model", {"model": "wenet"}),
        ("--weights", {"weights": "other"}),
        ("--preset", {"preset": "compact"}),
        ("--ablation", {"ablation": "none"}),
        ("--colour-steps", {"color_steps": 3}),
        ("--batch-size", {"batch_size": 3}),
        ("--learning-rate", {"learning_rate": 0.5}),
        ("--optimizer", {"optimizer": "adam"}),
        ("--general", {"is_general": True}),
        ("--seed", {"seed": 0}),
        ("--size", {"size": 64}),
        ("--width", {"width": 4}),
        ("--stages", {"stage_sizes": (32, 64)}),
    ],
)
def test_resume_state_rejects_changed_option(saved_options, option, changes):
    with pytest.raises(UsageError, match=f"cannot change {option} from"):
        resume_state(TrainingOptions(**changes), RUN_DIRECTORY)


def test_resume_state_accepts_same_options_and_new_length(saved_options):
    state = resume_state(replace(saved_options, optimizer="muon", epochs=7), RUN_DIRECTORY)
    assert (state.options.epochs, state.hyperparameters.epochs, state.seed) == (7, 7, 5)


def test_load_state_ignores_later_change_of_preset(saved_options, monkeypatch):
    config, hyperparameters = PRESETS["lfnet", "paper"]
    monkeypatch.setitem(
        PRESETS, ("lfnet", "paper"), (config, replace(hyperparameters, weight_decay=0.7))
    )
    assert load_state(RUN_DIRECTORY).hyperparameters.weight_decay == hyperparameters.weight_decay


def test_format_2_paper_run_keeps_adam_and_published_losses():
    run_directory = extract_format_2_run("lfnet-scratch")
    expected = Hyperparameters(
        epochs=400,
        batch_size=2,
        learning_rate=2e-4,
        losses=LossWeights(l1=0.6, dark_channel=0.5, light_field=0.5, colorization=0.1, sketch=0.1),
        schedule="linear",
        color_steps=4,
    )
    state = load_state(run_directory)
    assert state.hyperparameters == expected
    save_state(state, run_directory)
    assert load_state(run_directory).hyperparameters == expected


def test_format_2_run_keeps_random_split_of_dataset():
    write_pairs("set/input", "set/GT", range(4))  # LSUI's list has these stems in its train split.
    run_directory = extract_format_2_run("lfnet-scratch")
    save_state(load_state(run_directory), run_directory)
    inputs = TrainingInputs([Path("set")])
    (old,) = detect_datasets(inputs, load_state(run_directory))
    (new,) = detect_datasets(inputs, create_state(TINY_OPTIONS, RUN_DIRECTORY))
    assert (len(old.train.pairs), len(new.train.pairs)) == (3, 4)


@pytest.mark.slow
def test_format_2_general_run_rescores_best_checkpoint(monkeypatch):
    run_directory = extract_format_2_run("wenet-general")
    state = load_state(run_directory)
    model_selection.save_checkpoint(run_directory / "best.safetensors", state.model)
    original = (run_directory / "best.safetensors").read_bytes()
    psnrs = iter([30.0, 25.0])  # of the checkpoint, and of the next step; the stored best is 16.7
    validate_model = model_selection.validate_model
    monkeypatch.setattr(
        model_selection,
        "validate_model",
        lambda *args: validate_model(*args)._replace(psnr=next(psnrs)),
    )
    inputs = TrainingInputs(
        [FIXTURE_DIRECTORY / "pairs/raw", FIXTURE_DIRECTORY / "pairs/reference"]
    )
    resumed = train_model(TrainingOptions(steps=3), run_directory, inputs, resume=True)
    assert resumed.progress.best.psnr == 30
    assert (run_directory / "best.safetensors").read_bytes() == original


def test_format_1_state_loads_completely():
    RUN_DIRECTORY.mkdir()
    shutil.copy(Path(__file__).with_name("format1.state.safetensors"), "run/state.safetensors")
    state = load_state(RUN_DIRECTORY)
    assert (state.progress.step, state.options.steps, len(state.progress.history)) == (2, 2, 3)
    assert len(state.optimizer_tensors) == 3 * len(list(state.model.parameters()))


@pytest.mark.slow
def test_format_1_checkpoint_reproduces_its_result(format_1_run):
    result = uie_cli.load(weights=format_1_run).enhance(read_pixels(format_1_run / "before.png"))
    assert psnr(result, read_pixels(format_1_run / "after.png")) >= 40
    assert psnr(result, read_pixels(format_1_run / "before.png")) < 25


@pytest.mark.slow
def test_format_1_run_resumes_with_optimizer_state(run_uie, format_1_run, pairs):
    step_count = load_state(format_1_run).progress.step + 3
    run_uie(
        "train",
        RAW_DIRECTORY,
        EDITED_DIRECTORY,
        "-o",
        format_1_run,
        "--resume",
        "--steps",
        step_count,
    )
    state = load_state(format_1_run)
    assert (state.progress.step, state.hyperparameters.batch_size) == (step_count, 16)
    tensors = state.optimizer_tensors
    assert {tensors[name].item() for name in tensors if name.endswith("step")} == {step_count}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_load_state_leaves_file_unmapped(format_1_run):
    state = load_state(format_1_run)
    assert state.optimizer_tensors
    assert str(format_1_run.resolve()) not in Path("/proc/self/maps").read_text()
