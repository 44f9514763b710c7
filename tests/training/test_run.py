"""Entire runs of `uie train`."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers.images import load_clean_image, make_underwater_image, psnr, read_pixels, save_image
from helpers.training import (
    EDITED_DIRECTORY,
    FINE_TUNING_ARGUMENTS,
    PAIR_INPUTS,
    RAW_DIRECTORY,
    RUN_DIRECTORY,
    TINY_ARGUMENTS,
    TRAIN_COMMAND,
    apply_look,
    cache_directories,
    find_unchanged_modules,
    train_model,
    write_dataset,
    write_pairs,
)

import uie_cli
from uie_cli.enhance.predict import predict_correction
from uie_cli.models.checkpoint import load_checkpoint
from uie_cli.models.weights import get_bundled_path, read_checkpoint_metadata
from uie_cli.training.data.dataset import ImageSources, PairSet
from uie_cli.training.losses import TrainingLoss
from uie_cli.training.options import TrainingOptions
from uie_cli.training.startup import create_state
from uie_cli.training.state import load_state
from uie_cli.training.validation import ValidationSet, validate_model

pytestmark = pytest.mark.slow
BEST_PATH = RUN_DIRECTORY / "best.safetensors"


def test_fine_tuning_learns_look(run_uie):
    write_pairs(seeds=range(12))
    result = run_uie(*TRAIN_COMMAND, *FINE_TUNING_ARGUMENTS, "--steps", 60)
    assert "beats the initial weights" in result.stderr
    filenames = {path.name for path in RUN_DIRECTORY.iterdir()}
    assert filenames == {
        "best.safetensors",
        "state.safetensors",
        "log.csv",
        "curves.png",
        "preview.jpg",
    }
    unseen = make_underwater_image(50)
    before, after = (
        psnr(uie_cli.load(weights=weights).enhance(unseen), apply_look(unseen))
        for weights in ("lfnet", "run")
    )
    assert after > before + 3
    tuned, initial = load_checkpoint(BEST_PATH), load_checkpoint(get_bundled_path("lfnet"))
    assert (tuned.default_levels, tuned.gate_enabled) == (0, False)
    assert all(map(torch.equal, tuned.buffers(), initial.buffers()))  # BatchNorm was frozen.
    frozen = {name for name, _ in tuned.named_children()} - {"color_predictor", "network"}
    assert find_unchanged_modules(initial, tuned) == frozen
    assert "--overwrite" in run_uie(*TRAIN_COMMAND, *FINE_TUNING_ARGUMENTS, status=2).stderr


def test_general_training_adds_gate_to_format_1_weights(run_uie, format_1_run):
    write_pairs(seeds=range(12))
    for index, name in enumerate(["coffee", "chelsea", "astronaut", "rocket"]):
        save_image(Path(f"wild/raw/{index}.png"), make_underwater_image(index + 20))
        for category in "finished", "air":
            save_image(Path(f"wild/{category}/{index}.png"), load_clean_image(name))
    options = "--general --unpaired wild --size 16 --steps 50 --learning-rate 0.01 --no-perceptual"
    run_uie(*TRAIN_COMMAND, "--weights", format_1_run, *options.split())
    model, initial = load_checkpoint(BEST_PATH), load_checkpoint(format_1_run / "best.safetensors")
    assert (model.gate_enabled, model.default_levels, model.config.size) == (True, 1, 16)
    assert all(
        map(torch.equal, model.color_predictor.parameters(), initial.color_predictor.parameters())
    )
    images = make_underwater_image(40, 64, 64), load_clean_image("coffee", 64, 64)
    thumbnails = torch.stack([torch.tensor(image).permute(2, 0, 1) / 255 for image in images])
    prediction = predict_correction(load_state(RUN_DIRECTORY).model, thumbnails, 1)
    underwater_logit, in_air_logit = prediction.decisions.gate_logit.tolist()
    assert underwater_logit > in_air_logit + 2


@pytest.mark.parametrize("model_name", ["lfnet", "wenet"])
def test_from_scratch_gains_from_color_pretraining_and_from_network(model_name):
    write_pairs(seeds=range(12))
    options = TrainingOptions(
        model_name,
        from_scratch=True,
        steps=30,
        color_steps=60,
        batch_size=4,
        use_pretrained_features=False,
        size=16,
    )
    inputs = replace(PAIR_INPUTS, validation_directories=(RAW_DIRECTORY, EDITED_DIRECTORY))
    state = train_model(options, inputs=inputs)
    untrained = create_state(options, Path("other")).model
    cache, _ = cache_directories(RAW_DIRECTORY, EDITED_DIRECTORY)
    samples = ValidationSet.from_pairs(ImageSources([PairSet(cache)]))
    history = state.progress.history
    assert validate_model(untrained, samples).psnr + 3 < history[0].psnr < history[-1].psnr - 0.3
    assert find_unchanged_modules(untrained, state.model) == {"gate_head"}


def test_detail_preset_learns_from_clean_images(run_uie):
    for name in "coffee", "chelsea", "astronaut":
        save_image(Path(f"clean/{name}.png"), load_clean_image(name, 512, 400))
    options = "-o run --preset detail --from-scratch --model lfnet --size 24 --steps 80"
    run_uie("train", "clean", *options.split())
    progress = load_state(RUN_DIRECTORY).progress
    assert progress.best.psnr > progress.history[0].psnr
    enhancer = uie_cli.load(weights="run", look=uie_cli.Look(detail=True))
    assert (enhancer.model.config.preset, enhancer.pipeline.denoiser.config.size) == ("compact", 24)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
@pytest.mark.parametrize("model_name", ["wenet", "lfnet"])
def test_mixed_precision_reaches_cpu_score(model_name):
    write_pairs(seeds=range(12))
    options = TrainingOptions(model_name, steps=40, batch_size=4, use_pretrained_features=False)
    cpu, cuda = (train_model(options, device, device=device) for device in ("cpu", "cuda"))
    assert cuda.progress.best.psnr == pytest.approx(cpu.progress.best.psnr, abs=1.5)


DATASET_DIRECTORIES = {
    "UIEB": [("raw-890", "reference-890", range(10))],
    "EUVP": [
        ("Paired/underwater_dark/trainA", "Paired/underwater_dark/trainB", range(3)),
        ("Paired/underwater_scenes/trainA", "Paired/underwater_scenes/trainB", range(6)),
        ("test_samples/Inp", "test_samples/GTr", [20]),
    ],
    "UFO-120": [("train_val/lrd", "train_val/hr", range(9)), ("TEST/lrd", "TEST/hr", [20])],
}


@pytest.mark.parametrize("name", DATASET_DIRECTORIES)
def test_train_on_dataset_scores_its_test_pairs(run_uie, name):
    for input_name, reference_name, seeds in DATASET_DIRECTORIES[name]:
        for seed in seeds:
            reference = apply_look(make_underwater_image(seed, 320, 240))
            save_image(Path("set", input_name, f"{seed}.jpg"), make_underwater_image(seed))
            save_image(Path("set", reference_name, f"{seed}.jpg"), reference)
    result = run_uie("train", "set", "-o", "run", *TINY_ARGUMENTS, "--steps", 2)
    assert "9 pairs" in result.stderr
    assert name in result.stderr
    assert result.stdout.split()[0] == "1"
    assert "256x256" in result.stdout
    assert [read_pixels(path).shape for path in Path("run/test").iterdir()] == [(256, 256, 3)]


def test_checkpoint_names_datasets_without_paths(run_uie):
    write_dataset("first-root", range(3), validation_seeds=[3])
    write_pairs("second-root/train_val/lrd", "second-root/train_val/hr", range(5))
    data = "--data", "first-root=3", "--data", Path("second-root").absolute()
    run_uie("train", *data, "-o", "run", *TINY_ARGUMENTS, "--steps", 1)
    record = read_checkpoint_metadata(BEST_PATH).provenance
    assert record["datasets"] == [
        {"name": "train/val/test", "pairs": 3, "weight": 3},
        {"name": "UFO-120", "pairs": 4, "weight": 1},
    ]
    assert record["pairs"] == 7
    assert "-root" not in str(record)


def test_run_directory_takes_precedence_over_bundled_name(run_uie, pairs):
    run_uie("train", RAW_DIRECTORY, EDITED_DIRECTORY, "-o", "lfnet", *TINY_ARGUMENTS, "--steps", 1)
    assert uie_cli.load(weights="lfnet").model.config.width == 2
    assert uie_cli.load("lfnet").model.config.preset == "compact"


def test_locked_log_file_does_not_stop_run(run_uie, monkeypatch, pairs):
    replace_file = Path.replace

    def replace_as_on_windows(path, target):
        if target.name == "log.csv":
            raise PermissionError(13, "The process cannot access the file")
        return replace_file(path, target)

    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 2)
    assert load_state(RUN_DIRECTORY).progress.step == 2


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: bytearray(2**60),
        torch.OutOfMemoryError,
    ],
    ids=["torch", "python", "cuda"],
)
def test_out_of_memory_is_one_line_that_names_batch_size(run_uie, monkeypatch, pairs, allocate):
    def raise_allocation_error(module, batch):
        raise allocate()

    monkeypatch.setattr(TrainingLoss, "forward", raise_allocation_error)
    result = run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 1, status=1)
    assert result.stderr.splitlines()[-1].startswith("error: out of memory with --batch-size=2 ")


def test_other_runtime_error_is_not_reported_as_out_of_memory(run_uie, monkeypatch, pairs):
    monkeypatch.setattr(TrainingLoss, "forward", lambda *_: torch.ones(2) + torch.ones(3))
    with pytest.raises(RuntimeError, match="size of tensor"):
        run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, "--steps", 1)
