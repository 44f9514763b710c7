"""Format 3 of the training state. Every value is distinct, so that swapped keys are detected."""

import json
from dataclasses import fields
from pathlib import Path

import pytest

from uie_cli.training import schema
from uie_cli.training.history import write_history
from uie_cli.training.options import PRESETS, Hyperparameters, LossWeights, TrainingOptions
from uie_cli.training.records import BestCheckpoint, LossScale, TrainingProgress, ValidationRecord

# Users have files with these keys. If a test fails, fix the schema and not this document.
FORMAT_3_HEADER = json.loads("""{
  "settings": {
    "model": "wenet", "weights": "start", "from_scratch": false, "preset": "paper",
    "ablation": "no-swin", "epochs": null, "steps": 9, "minutes": null, "colour_steps": 10,
    "batch_size": 11, "learning_rate": 0.5, "optimizer": "adam", "perceptual": false,
    "general": true, "seed": 12, "size": 33, "width": 14, "stages": [16, 32], "data_weights": [2.5]
  },
  "recipe": {
    "epochs": 1, "batch_size": 2, "learning_rate": 0.3, "schedule": "linear", "warm_up": 0.4,
    "weight_decay": 0.5, "colour_steps": 6, "muon": true, "frozen_norm_fraction": 0.7,
    "losses": {
      "l1": 1, "dark_channel": 2, "light_field": 3, "perceptual": 4, "colorization": 5, "sketch": 6,
      "squared": 7, "rendered": 8, "pink": 9, "halo": 10, "burnout": 11, "need": 12
    }
  },
  "run": {
    "data": "abc", "split_lists": false, "step": 3, "seconds": 4.5,
    "history": [[1, 2.0, 0.3, 0.4, 25.0, 0.6]], "initial_psnrs": [20.5],
    "best": {"step": 1, "psnr": 25.0, "noise_margin": 0.2},
    "scaler": {"scale": 1024.0, "growth_tracker": 7}
  }
}""")
OPTIONS = TrainingOptions(
    model="wenet", weights="start", preset="paper", ablation="no-swin", steps=9, color_steps=10,
    batch_size=11, learning_rate=0.5, optimizer="adam", use_pretrained_features=False,
    is_general=True, seed=12, size=33, width=14, stage_sizes=(16, 32), dataset_weights=(2.5,),
)  # fmt: skip
LOSS_WEIGHTS = LossWeights(
    l1=1, dark_channel=2, light_field=3, perceptual=4, colorization=5, sketch=6, rmse=7,
    rendered_rmse=8, magenta=9, halo=10, highlight_clipping=11, gate=12,
)  # fmt: skip
HYPERPARAMETERS = Hyperparameters(
    epochs=1, batch_size=2, learning_rate=0.3, losses=LOSS_WEIGHTS, schedule="linear",
    warmup_fraction=0.4, weight_decay=0.5, color_steps=6, use_muon=True, frozen_norm_fraction=0.7,
)  # fmt: skip
RECORD = ValidationRecord(
    step=1, elapsed_seconds=2.0, learning_rate=0.3, training_loss=0.4, psnr=25.0, ssim=0.6
)
PROGRESS = TrainingProgress(
    data_hash="abc",
    use_split_lists=False,
    step=3,
    elapsed_seconds=4.5,
    history=[RECORD],
    initial_psnrs=[20.5],
    best=BestCheckpoint(step=1, psnr=25.0, noise_margin=0.2),
    loss_scale=LossScale(scale=1024.0, growth_tracker=7),
)


def test_parse_state_reads_format_3():
    config, _ = PRESETS["wenet", "paper"]
    assert schema.parse_state(FORMAT_3_HEADER, 3, config) == (OPTIONS, HYPERPARAMETERS, PROGRESS)


def test_serialize_state_writes_format_3():
    document = schema.serialize_state(OPTIONS, HYPERPARAMETERS, PROGRESS)
    assert json.loads(json.dumps(document)) == FORMAT_3_HEADER


@pytest.mark.parametrize(
    ("stored_type", "table"),
    [
        (TrainingOptions, schema.OPTION_FIELDS),
        (Hyperparameters, schema.HYPERPARAMETER_FIELDS),
        (LossWeights, schema.LOSS_WEIGHT_FIELDS),
    ],
)
def test_schema_covers_every_field(stored_type, table):
    assert sorted(table.values()) == sorted(field.name for field in fields(stored_type))


def test_training_record_omits_weights_path():
    record = schema.serialize_training_record(
        OPTIONS, HYPERPARAMETERS, RECORD, datasets=[], pair_count=8, validation_count=2
    )
    assert "weights" not in record["settings"]
    assert record["recipe"] == FORMAT_3_HEADER["recipe"]
    assert record["validation"] == {"pairs": 2, "psnr": 25.0, "ssim": 0.6}


def test_write_history_uses_stored_column_names():
    write_history(Path(), [RECORD])
    lines = Path("log.csv").read_text().splitlines()
    assert lines == ["step,seconds,learning_rate,loss,psnr,ssim", "1,2.0,0.3,0.4,25.0,0.6"]
