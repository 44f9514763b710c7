"""The `uie models` commands."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from uie_cli.cli.console import escape_control_characters, get_console, handle_errors, print_message
from uie_cli.errors import CheckpointError
from uie_cli.options import DEFAULT_MODEL

app = typer.Typer(help="List the available checkpoints, or download one.")


def _format_cost(parameter_count: int, multiply_add_count: int, size: int) -> str:
    return (
        f"{parameter_count / 1e6:.2f} M parameters, "
        f"{multiply_add_count / 1e9:.3g} G multiply-adds at {size} px"
    )


def _describe_checkpoint(path: Path) -> str:
    from uie_cli.models.weights import read_checkpoint_metadata

    metadata = read_checkpoint_metadata(path)
    config = metadata.config
    cost = _format_cost(*metadata.cost, config.size) if metadata.cost else f"{config.size} px"
    megabytes = path.stat().st_size / 1e6
    return f"{config.model} {config.preset}, {cost}, levels {metadata.levels}, {megabytes:.1f} MB"


def _iter_listing_lines() -> Iterator[str]:
    from uie_cli.models.catalog import read_catalog
    from uie_cli.models.hub import find_cached_file, list_downloaded_weights
    from uie_cli.models.weights import BUNDLED_NAMES, PRETRAINED_SOURCES, get_bundled_path

    catalog = read_catalog()
    for name in BUNDLED_NAMES:
        label = f"{name} (default)" if name == DEFAULT_MODEL else name
        yield f"{label}: bundled, {_describe_checkpoint(get_bundled_path(name))}"
        yield f"  trained on: {catalog[name]['data']}"
        scores = (f"{test_set} {score}" for test_set, score in catalog[name]["scores"].items())
        yield f"  scores: {'; '.join(scores)}"
    for source, path in list_downloaded_weights():
        with suppress(CheckpointError):  # the cache also holds the models of other programs
            yield f"{source}: downloaded, {_describe_checkpoint(path)}"
    for name, source in PRETRAINED_SOURCES.items():
        is_cached = find_cached_file(source) is not None
        status = "downloaded" if is_cached else f"not downloaded: `uie models pull {name}`"
        yield f"{name} (only for training): {status}"


@app.command("list")
@handle_errors
def list_models() -> None:
    """List every checkpoint with its size, its training data and its scores."""
    for line in _iter_listing_lines():
        get_console(stderr=False).print(escape_control_characters(line))


@app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_models()


@app.command("presets")
@handle_errors
def list_presets() -> None:
    """Count the parameters and multiply-adds of each preset, at its default width."""
    from uie_cli.models.cost import count_model_cost
    from uie_cli.training.options import PRESETS

    for (model, preset), (config, _) in PRESETS.items():
        cost = _format_cost(*count_model_cost(config), config.size)
        get_console(stderr=False).print(f"{model} {preset}: {cost}")


@app.command("pull")
@handle_errors
def pull_weights(
    source: Annotated[
        str,
        typer.Argument(
            help="hf://OWNER/REPO[@REV]/FILE, or one of the pretrained networks that training "
            "uses: perceptual or scene."
        ),
    ],
) -> None:
    """Download weights now, for later use offline."""
    from uie_cli.models.weights import PRETRAINED_SOURCES, locate_weights

    path = locate_weights(source, refresh=True)
    is_pretrained = source in (*PRETRAINED_SOURCES, *PRETRAINED_SOURCES.values())
    description = "" if is_pretrained else f" ({_describe_checkpoint(path)})"
    print_message(f"{source} is ready to use offline{description}")
