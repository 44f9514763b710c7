"""`uie train`"""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from uie_cli.cli import shared_options
from uie_cli.cli.console import create_progress_bar, handle_errors, print_message
from uie_cli.errors import UsageError
from uie_cli.models.config import Ablation, Preset
from uie_cli.options import ANALYSIS_SIZE, DeviceName
from uie_cli.progress import ProgressEvent
from uie_cli.training.callbacks import TrainingCallback
from uie_cli.training.options import OptimizerName, TrainingOptions
from uie_cli.training.records import TrainingProgress, ValidationRecord

if TYPE_CHECKING:
    from rich.progress import Progress

    from uie_cli.training.data.layouts import PairedDataset

STAGE_LABELS = {
    "cache": "Caching images",
    "color_pretraining": "Colour pretraining",
    "training": "Training",
}


def _make_length_option(description: str) -> Any:
    return Option(help=description, rich_help_panel="Length")


def _make_research_option(description: str, *flags: str, metavar: str | None = None) -> Any:
    return Option(*flags, metavar=metavar, help=description, rich_help_panel="Research")


class TrainingProgressDisplay(TrainingCallback):
    """Prints the events of a run, and shows its progress in `progress_bar`."""

    def __init__(self, progress_bar: "Progress") -> None:
        self.progress_bar = progress_bar
        self.task_id = progress_bar.add_task("Starting", total=1)
        self.stage = ""
        self.skipped_file_count = 0

    def on_progress(self, event: ProgressEvent) -> None:
        if event.stage != self.stage:
            self.progress_bar.reset(self.task_id, description=STAGE_LABELS[event.stage])
            self.stage = event.stage
        self.progress_bar.update(self.task_id, completed=event.completed)

    def on_file_skipped(self, path: Path, error_message: str) -> None:
        self.skipped_file_count += 1
        print_message(f"skipped: {path}: {error_message}", "yellow")

    def on_pairs_excluded(self, dataset_name: str, pair_count: int) -> None:
        print_message(f"{dataset_name}: {pair_count} pairs are in none of its splits, and unused.")

    def on_pairs_loaded(self, pair_count: int, registered_count: int) -> None:
        print_message(f"{pair_count} pairs; {registered_count} references had to be aligned.")

    def on_validation(self, record: ValidationRecord) -> None:
        loss = "" if record.training_loss is None else f", loss {record.training_loss:.4f}"
        scores = f"{record.psnr:.2f} dB, SSIM {record.ssim:.4f}{loss}"
        print_message(f"step {record.step}: {scores} ({record.elapsed_seconds:.0f} s)")


def _print_summary(progress: TrainingProgress, checkpoint_path: Path) -> None:
    initial, *trained = progress.history
    best = progress.best
    assert best is not None
    psnr = best.psnr if best.step else max(record.psnr for record in trained)
    gain = psnr - initial.psnr
    scores = f"{psnr:.2f} dB against {initial.psnr:.2f} dB ({gain:+.2f})"
    if gain > best.noise_margin:
        print_message(f"In validation, the result beats the initial weights: {scores}.", "green")
        print_message(f"Use it with: uie enhance --weights {checkpoint_path} INPUT...")
        return
    if gain > 0:
        verdict = f"is within the noise ({best.noise_margin:.2f} dB) of"
    else:
        verdict = "does not beat"
    print_message(f"In validation, the result {verdict} the initial weights: {scores}.", "yellow")
    if best.step == 0:
        print_message(f"{checkpoint_path} therefore holds the initial weights.")
    print_message("Try a longer run, more pairs, more consistent edits or a lower --learning-rate.")


def _score_test_sets(dataset: "PairedDataset", checkpoint_path: Path, device: DeviceName) -> None:
    from uie_cli.cli.evaluate import exit_on_failures, print_mean_scores
    from uie_cli.evaluation.benchmark import score_checkpoint

    output_directory = checkpoint_path.with_name("test")
    all_scores = []
    for name, test_set in dataset.test_sets.items():
        print_message(f"Scoring on the test pairs of {name}; the results go to {output_directory}.")
        scores = score_checkpoint(checkpoint_path, test_set, output_directory, device)
        print_mean_scores(scores, ANALYSIS_SIZE)
        all_scores += scores
    exit_on_failures(all_scores)


def _parse_data_option(text: str) -> tuple[Path, float]:
    """Split `DIR[=WEIGHT]` into the directory and its weight, which defaults to 1."""
    match = re.fullmatch(r"(.+)=(-?\d*\.?\d+(?:e-?\d+)?)", text)
    directory, weight = (match[1], float(match[2])) if match else (text, 1.0)
    return Path(os.path.expanduser(directory)), weight


def _parse_stages(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(,\d+)*", text):
        raise UsageError(f"--stages takes sizes such as 128,256,256, not {text!r}")
    return tuple(map(int, text.split(",")))


@handle_errors
def train(
    raw_directory: Annotated[
        Path | None, Argument(metavar="RAW_DIR", help="The unedited images.")
    ] = None,
    reference_directory: Annotated[
        Path | None,
        Argument(
            metavar="REFERENCE_DIR",
            help="The edited images, with the same file stems. Without it, RAW_DIR is a data set "
            "(UIEB, LSUI, EUVP, UFO-120), or sharp photos for --preset detail.",
        ),
    ] = None,
    *,
    run_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The run's directory.")
    ],
    model: shared_options.ModelOption = None,
    weights: shared_options.WeightsOption = None,
    epochs: Annotated[int | None, _make_length_option("Passes over the pairs.")] = None,
    minutes: Annotated[float | None, _make_length_option("Training time.")] = None,
    steps: Annotated[int | None, _make_length_option("Optimiser steps.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in DIR.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in DIR.")] = False,
    no_perceptual: Annotated[
        bool,
        Option(
            "--no-perceptual",
            help="Download no pretrained network: omit the perceptual loss, and add no scene "
            "classifier for --general.",
        ),
    ] = False,
    device: shared_options.DeviceOption = "auto",
    from_scratch: Annotated[
        bool, _make_research_option("Start from random weights.", "--from-scratch")
    ] = False,
    preset: Annotated[
        Preset | None,
        _make_research_option("The default model (compact), a paper's network, or the denoiser."),
    ] = None,
    ablation: Annotated[
        Ablation | None,
        _make_research_option(
            "A part to omit: no-swin, no-edge, no-dwt, no-rdam, one-rdam, no-lightfield or "
            "no-sketch.",
            metavar="NAME",
        ),
    ] = None,
    general: Annotated[
        bool,
        _make_research_option("Train for any photo, on simulated samples too.", "--general"),
    ] = False,
    unpaired: Annotated[
        Path | None,
        _make_research_option(
            "For --general: images in DIR/raw, DIR/finished and DIR/air.", metavar="DIR"
        ),
    ] = None,
    data: Annotated[
        list[str] | None,
        _make_research_option(
            "A data set and its sampling weight, in place of RAW_DIR. It may be repeated. The "
            "network is trained with the preset's hyperparameters, not those for fine-tuning.",
            metavar="DIR[=WEIGHT]",
        ),
    ] = None,
    size: Annotated[
        int | None, _make_research_option("The network's working size in pixels.")
    ] = None,
    stages: Annotated[
        str | None,
        _make_research_option(
            "Working sizes for equal parts of the run, such as 128,256.", metavar="N,N,..."
        ),
    ] = None,
    width: Annotated[
        int | None, _make_research_option("For --from-scratch: channels at full resolution.")
    ] = None,
    val: Annotated[
        tuple[Path, Path] | None,
        _make_research_option("Validate on these pairs, not on a split.", metavar="RAW REF"),
    ] = None,
    batch_size: Annotated[
        int | None, _make_research_option("Samples per step and process.")
    ] = None,
    learning_rate: Annotated[float | None, _make_research_option("The schedule's peak.")] = None,
    optimizer: Annotated[
        OptimizerName | None,
        _make_research_option(
            "The default is muon, or adam for fine-tuning. With --preset paper, adam also selects "
            "the paper's learning rate, schedule and loss weights, except for fine-tuning."
        ),
    ] = None,
    color_steps: Annotated[
        int | None,
        _make_research_option("Steps that train the colour predictor first.", "--colour-steps"),
    ] = None,
    seed: Annotated[
        int | None,
        _make_research_option("Seeds the split, the samples and new weights. The default is 0."),
    ] = None,
) -> None:
    """Fine-tune a model on pairs of unedited and edited images, or train one from scratch."""
    if (raw_directory is None) == (not data):
        raise UsageError("give either RAW_DIR or --data")
    weighted_roots = [_parse_data_option(text) for text in data or ()]
    options = TrainingOptions(
        model=model,
        weights=weights,
        from_scratch=from_scratch,
        preset=preset,
        ablation=ablation,
        epochs=epochs,
        steps=steps,
        minutes=minutes,
        color_steps=color_steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        optimizer=optimizer,
        use_pretrained_features=not no_perceptual,
        is_general=general,
        seed=seed,
        size=size,
        width=width,
        stage_sizes=() if stages is None else _parse_stages(stages),
        dataset_weights=tuple(weight for _, weight in weighted_roots),
    )
    from uie_cli.models.weights import BEST_CHECKPOINT_FILENAME
    from uie_cli.training.distributed import get_rank
    from uie_cli.training.inputs import TrainingInputs
    from uie_cli.training.run import run_training

    inputs = TrainingInputs(
        directories=[path for path in (raw_directory, reference_directory) if path],
        dataset_roots=[root for root, _ in weighted_roots],
        validation_directories=val,
        unpaired_directory=unpaired,
    )
    flags = {"resume": resume, "overwrite": overwrite}
    if get_rank() != 0:
        run_training(inputs, run_directory, options, None, device=device, **flags)
        return
    display = TrainingProgressDisplay(create_progress_bar())
    try:
        with display.progress_bar:
            result = run_training(inputs, run_directory, options, display, device=device, **flags)
    except KeyboardInterrupt:
        print_message("To continue, run the same command with --resume.")
        raise
    if display.skipped_file_count:
        print_message(f"Skipped files: {display.skipped_file_count}, listed above.", "yellow")
    checkpoint_path = run_directory / BEST_CHECKPOINT_FILENAME
    _print_summary(result.state.progress, checkpoint_path)
    if raw_directory and result.datasets:
        _score_test_sets(result.datasets[0], checkpoint_path, device)
