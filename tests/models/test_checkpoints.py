import json
from pathlib import Path

import pytest
import torch
from helpers.images import save_image
from safetensors.torch import load_file, save_file

import uie_cli
from uie_cli.models.catalog import read_catalog
from uie_cli.models.checkpoint import load_checkpoint, save_checkpoint
from uie_cli.models.weights import (
    BUNDLED_NAMES,
    get_bundled_path,
    locate_weights,
    read_checkpoint_metadata,
)
from uie_cli.storage.checkpoint_schema import CHECKPOINT_FORMAT_VERSION

VALID_PATH = get_bundled_path("lfnet")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pair_count"), [("wenet", 3039), ("lfnet", 3039 + 758)])
def test_bundled_checkpoint_describes_itself_and_round_trips(name, pair_count):
    path = get_bundled_path(name)
    model = load_checkpoint(path)
    assert (model.config.model, model.default_levels, model.gate_enabled) == (name, 1, True)
    assert model.provenance["pairs"] == pair_count
    save_checkpoint(Path("copy"), model)
    assert Path("copy").read_bytes() == path.read_bytes()
    assert path.stat().st_size < 10e6


@pytest.mark.parametrize("name", BUNDLED_NAMES)
def test_catalog_describes_the_bundled_checkpoint(run_uie, name):
    path, entry = locate_weights(name), read_catalog()[name]
    assert entry["digest"] == read_checkpoint_metadata(path).digest
    assert path.stat().st_size < 25e6
    listing = " ".join(run_uie("models", "list").stdout.split())
    assert entry["data"] in listing
    assert entry["scores"]
    assert all(f"{test_set} {score}" in listing for test_set, score in entry["scores"].items())


def test_models_without_a_subcommand_lists_them(run_uie):
    assert run_uie("models").stdout == run_uie("models", "list").stdout


def test_preset_that_contradicts_the_checkpoint_is_rejected():
    with pytest.raises(uie_cli.UieError, match="holds the compact preset, not paper"):
        uie_cli.load(preset="paper", weights="lfnet")


def write_with_header(path, **changes):
    save_file(
        load_file(VALID_PATH),
        path,
        {"uie": json.dumps(read_checkpoint_metadata(VALID_PATH).header | changes)},
    )


@pytest.mark.parametrize(
    ("create_file", "message"),
    [
        (lambda p: None, "no such file"),
        (lambda p: p.write_bytes(VALID_PATH.read_bytes()[:-9]), "truncated"),
        (lambda p: p.write_bytes(VALID_PATH.read_bytes()[:-9] + b"flipped!!"), "checksum"),
        (lambda p: p.write_text("hello"), "not a safetensors file"),
        (lambda p: save_file({"x": torch.ones(1)}, p), "not a uie checkpoint"),
        (lambda p: write_with_header(p, format=CHECKPOINT_FORMAT_VERSION + 1), "newer uie"),
        (
            lambda p: write_with_header(
                p,
                architecture=read_checkpoint_metadata(VALID_PATH).header["architecture"]
                | {"width": 8},
            ),
            "do not fit",
        ),
        (lambda p: write_with_header(p, architecture=None), "header is invalid"),
        (lambda p: p.write_bytes(get_bundled_path("wenet").read_bytes()), "holds wenet, not lfnet"),
    ],
)
def test_invalid_checkpoint_gives_a_one_line_error(run_uie, create_file, message):
    create_file(Path("w"))
    result = run_uie(
        "enhance", save_image(Path("a.png")), "--model", "lfnet", "--weights", "w", status=2
    )
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
