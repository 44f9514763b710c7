"""Training runs saved by released versions resume with their weights, moments and history.

New files may name and order their tensors differently, so tensors are matched by shape and value.
"""

import csv
import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
from safetensors.numpy import load_file

RUNS = [
    ("format1", "lfnet-scratch"),
    ("format1", "wenet-finetuned"),
    ("format2", "lfnet-finetuned"),
    ("format2", "lfnet-adamw"),
    ("format2", "lfnet-scratch"),
    ("format2", "wenet-general"),
]
RUN_WITH_REAL_MOMENTS = "lfnet-finetuned"
# `--general` validates on samples of the current mixture, which the released versions did not have.
# These replace the frozen scores of such runs, and change when the mixture changes.
CURRENT_MIXTURE_PSNRS = {("format1", "lfnet-scratch"): 18.55, ("format2", "wenet-general"): 19.18}
BETA1, BETA2 = 0.9, 0.999
BATCH_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")


def read_log(run_directory):
    with (run_directory / "log.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def stack_by_shape(tensors):
    groups = defaultdict(list)
    for tensor in tensors.values():
        groups[tensor.shape].append(tensor.ravel())
    return {shape: np.stack(group) for shape, group in groups.items()}


def find_nearest_tensor(stacks, target):
    candidates = stacks[target.shape]
    distances = np.abs(candidates - target.ravel()).max(axis=1)
    return candidates[distances.argmin()].reshape(target.shape)


def assert_update_follows_moments(original, stacks, parameter_names, step, learning_rate):
    """Check that each parameter took the step that its own stored optimizer state implies."""
    for index, name in enumerate(parameter_names):
        weight, prefix = original[name], f"optimiser.{index}"
        if (momentum := original.get(f"{prefix}.momentum")) is not None:
            # Muon orthogonalizes the momentum, which keeps its direction only approximately.
            update = weight - find_nearest_tensor(stacks, weight)
            norms = np.linalg.norm(update) * np.linalg.norm(momentum)
            assert np.vdot(update, momentum) > 0.5 * norms, name
            continue
        first_moment = BETA1 * original[f"{prefix}.exp_avg"] / (1 - BETA1**step)
        second_moment = BETA2 * original[f"{prefix}.exp_avg_sq"] / (1 - BETA2**step)
        expected = weight - learning_rate * first_moment / np.sqrt(second_moment)
        error = np.abs(find_nearest_tensor(stacks, expected) - expected)
        # The tolerance covers the new gradient and a weight decay of up to 0.05.
        assert (error <= learning_rate * (0.02 + 0.06 * np.abs(weight))).all(), name


@pytest.mark.slow
@pytest.mark.parametrize(("format_name", "run_name"), RUNS)
def test_resume_restores_training_state(
    format_name,
    run_name,
    frozen_directory,
    extract_archive,
    pair_directories,
    read_header,
    invoke_cli,
):
    run_directory = extract_archive(format_name, "training", f"{run_name}/")
    state_path = run_directory / "state.safetensors"
    original_path = shutil.copy(state_path, "original.safetensors")
    original_header, original_log = read_header(original_path), read_log(run_directory)
    step = original_header["run"]["step"] + 1
    (run_directory / "log.csv").unlink()  # It must be rebuilt from the stored history.

    invoke_cli(
        "train",
        *pair_directories,
        "-o",
        run_directory,
        "--resume",
        "--steps",
        step,
        "--device",
        "cpu",
    )

    *previous_rows, last_row = read_log(run_directory)
    for row, original_row in zip(previous_rows, original_log, strict=True):
        assert row.items() >= original_row.items()
    expected_rows = json.loads(
        (frozen_directory / format_name / "expected_resume.json").read_text()
    )
    learning_rate = expected_rows[run_name]["learning_rate"]
    assert int(last_row["step"]) == step
    assert float(last_row["learning_rate"]) == pytest.approx(learning_rate)
    psnr = CURRENT_MIXTURE_PSNRS.get((format_name, run_name), expected_rows[run_name]["psnr"])
    assert float(last_row["psnr"]) == pytest.approx(psnr, abs=1)

    header = read_header(state_path)
    expected_settings = original_header["settings"] | {
        "steps": step,
        "epochs": None,
        "minutes": None,
    }
    if format_name == "format1":  # Its default batch size was 16.
        expected_settings["batch_size"] = expected_settings["batch_size"] or 16
    assert header["settings"].items() >= expected_settings.items()
    assert header["architecture"].items() >= original_header["architecture"].items()
    for key in "kind", "levels", "gated":
        assert header[key] == original_header[key]
    assert header["training"].get("started_from") == original_header["training"].get("started_from")
    assert header["run"]["seconds"] > original_header["run"]["seconds"]

    original, stacks = load_file(original_path), stack_by_shape(load_file(state_path))
    parameter_names = json.loads((run_directory / "parameter_order.json").read_text())
    if run_name == RUN_WITH_REAL_MOMENTS:
        for name in parameter_names:
            error = np.abs(find_nearest_tensor(stacks, original[name]) - original[name])
            assert error.max() < 3 * learning_rate, name
    else:
        assert_update_follows_moments(original, stacks, parameter_names, step, learning_rate)
    for name in original.keys() - set(parameter_names):
        is_discarded = name.startswith("colour.gate.")  # Format 1's gate has no successor.
        if not (is_discarded or name.startswith("optimiser.") or name.endswith(BATCH_NORM_BUFFERS)):
            actual = find_nearest_tensor(stacks, original[name])
            np.testing.assert_array_equal(actual, original[name], err_msg=name)


@pytest.mark.parametrize(
    "run_name",
    ["lfnet-finetuned", "lfnet-adamw", "lfnet-scratch"],
    ids=["epochs", "steps", "minutes"],
)
def test_resume_keeps_stored_run_length(run_name, extract_archive, pair_directories, invoke_cli):
    run_directory = extract_archive("format2", "training", f"{run_name}/")
    original_steps = [row["step"] for row in read_log(run_directory)]
    invoke_cli("train", *pair_directories, "-o", run_directory, "--resume", "--device", "cpu")
    assert [row["step"] for row in read_log(run_directory)] == original_steps


def test_resume_rejects_changed_pairs(extract_archive, pair_directories, invoke_cli):
    run_directory = extract_archive("format2", "training", "lfnet-finetuned/")
    raw_directory, _ = pair_directories
    invoke_cli(
        "train",
        raw_directory,
        raw_directory,
        "-o",
        run_directory,
        "--resume",
        "--device",
        "cpu",
        exit_code=2,
    )
