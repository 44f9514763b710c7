"""Every option of `uie train` takes effect, or is rejected."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers.training import RUN_DIRECTORY, TINY_ARGUMENTS, TRAIN_COMMAND, write_pairs
from safetensors.torch import save_file
from torch import ones

from uie_cli.errors import CheckpointError
from uie_cli.models import weights
from uie_cli.models.scene_classifier import SceneClassifier
from uie_cli.training import startup
from uie_cli.training.options import PRESETS, TrainingOptions, resolve_hyperparameters
from uie_cli.training.startup import create_state
from uie_cli.training.state import load_state

TINY = " ".join(TINY_ARGUMENTS)
TINY_DETAIL = "--preset detail --model lfnet --from-scratch --width 2"


@pytest.fixture
def download_requests(monkeypatch):
    """The sources that were requested from an empty Hub cache without a network."""
    requests = []

    def raise_download_error(source):
        requests.append(source)
        raise CheckpointError("offline")

    monkeypatch.setattr(weights, "find_cached_file", lambda source: None)
    monkeypatch.setattr(weights, "download_file", raise_download_error)
    return requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either RAW_DIR or --data"),
        ("a b --data a", "either RAW_DIR or --data"),
        ("--data a=0", "the weight in --data"),
        ("--data a=-1", "the weight in --data"),
        (f"--data missing=2 {TINY}", "missing: no such directory"),
        (f"tested {TINY}", "none of its training pairs"),
        ("a b --stages 64,x", "--stages takes sizes"),
        ("a b --stages=", "--stages takes sizes"),
        ("a b --stages 64,512", "each size in --stages"),
        ("a b --width 4", "--width=4 requires --from-scratch"),
        ("a b --resume --overwrite", "only one of --resume and --overwrite"),
        ("a b --from-scratch --weights lfnet", "only one of --weights and --from-scratch"),
        ("a b --model lfnet --ablation no-sketch", "--ablation=no-sketch requires --from-scratch"),
        ("a --preset detail --weights lfnet", "holds the compact preset"),
        (f"a b {TINY} --colour-steps 5", "--colour-steps=5 requires the compact preset"),
        (f"a b {TINY} --unpaired a", "--unpaired=a requires --general"),
        ("a --weights lfnet-detail --general", "--general does not apply"),
        (f"a {TINY_DETAIL} --val a b", "the same directory twice"),
        (f"a {TINY_DETAIL} --size 256", "at most 248"),
        (f"--data a {TINY_DETAIL}", "takes one directory"),
    ],
)
def test_train_rejects_inapplicable_option(run_uie, arguments, message):
    write_pairs("tested/TEST/lrd", "tested/TEST/hr", [0])
    (line,) = run_uie("train", "-o", "run", *arguments.split(), status=2).stderr.splitlines()
    assert message in line
    assert not RUN_DIRECTORY.exists()


@pytest.mark.slow
def test_train_rejects_more_stages_than_steps(run_uie, pairs):
    result = run_uie(
        *TRAIN_COMMAND, *TINY_ARGUMENTS, "--stages", "32,48,64", "--steps", 2, status=2
    )
    assert "only 2 steps" in result.stderr


@pytest.mark.slow
def test_train_stores_research_options(run_uie, pairs):
    options = "--optimizer adam --learning-rate 0.003 --seed 4 --stages 32,48 --ablation no-sketch"
    run_uie(*TRAIN_COMMAND, *TINY_ARGUMENTS, *options.split(), "--steps", 2)
    state = load_state(RUN_DIRECTORY)
    config = state.model.config
    assert (config.width, config.size, config.ablation) == (2, 32, "no-sketch")
    assert (state.seed, state.options.stage_sizes) == (4, (32, 48))
    assert state.progress.history[1].learning_rate == 0.003
    assert not [name for name in state.optimizer_tensors if name.endswith("momentum")]


@pytest.mark.parametrize(
    ("model", "learning_rate", "l1_weight"), [("wenet", 1e-4, 1), ("lfnet", 2e-4, 0.6)]
)
def test_adam_selects_published_hyperparameters(model, learning_rate, l1_weight):
    config, defaults = PRESETS[model, "paper"]
    options = TrainingOptions(from_scratch=True)
    assert resolve_hyperparameters(options, config) == defaults
    adam = resolve_hyperparameters(replace(options, optimizer="adam"), config)
    assert (adam.use_muon, adam.weight_decay) == (False, 0)
    assert (adam.learning_rate, adam.losses.l1) == (learning_rate, l1_weight)


@pytest.mark.parametrize(
    ("options", "use_muon"),
    [
        (TrainingOptions(), False),
        (TrainingOptions(optimizer="muon"), True),
        (TrainingOptions(from_scratch=True), True),
        (TrainingOptions(from_scratch=True, optimizer="adam"), False),
        (TrainingOptions(dataset_weights=(1,)), True),
    ],
)
def test_resolve_hyperparameters_selects_optimizer(options, use_muon):
    assert resolve_hyperparameters(options, PRESETS["lfnet", "compact"][0]).use_muon == use_muon


@pytest.mark.slow
@pytest.mark.parametrize("initial", ["--from-scratch --width 2 --colour-steps 1", "--weights old"])
def test_no_perceptual_downloads_nothing(run_uie, pairs, format_1_run, download_requests, initial):
    options = (
        f"--model lfnet --general --no-perceptual --size 16 --batch-size 2 --steps 1 {initial}"
    )
    run_uie(*TRAIN_COMMAND, *options.split())
    model = load_state(RUN_DIRECTORY).model
    assert (download_requests, model.scene_classifier, model.gate_enabled) == ([], None, True)


@pytest.mark.parametrize(("option", "name"), [("--general", "scene"), ("--seed=0", "perceptual")])
def test_failed_download_names_weights_and_alternatives(run_uie, download_requests, option, name):
    arguments = "--model lfnet --from-scratch --width 2"
    (line,) = run_uie(*TRAIN_COMMAND, *arguments.split(), option, status=2).stderr.splitlines()
    assert download_requests == [weights.PRETRAINED_SOURCES[name]]
    assert f"`uie models pull {name}`" in line
    assert "--no-perceptual" in line


def test_general_run_loads_pretrained_scene_features(monkeypatch, format_1_run):
    save_file({"stem": ones(1)}, "scene.safetensors")
    loaded_names = []
    monkeypatch.setattr(startup, "locate_weights", lambda source: Path("scene.safetensors"))
    monkeypatch.setattr(
        SceneClassifier, "load_pretrained", lambda _, tensors: loaded_names.extend(tensors)
    )
    state = create_state(TrainingOptions(weights="old", is_general=True), RUN_DIRECTORY)
    assert (state.model.config.has_scene_classifier, loaded_names) == (True, ["stem"])
