"""The command-line interface. Each command parses its options, calls the library and prints.

Commands import the library inside their functions, so that `--help` and shell completion load
neither torch nor numba.
"""

import gc
import io
import sys
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperGroup, TyperOption

from uie_cli import __version__
from uie_cli.cli import models
from uie_cli.cli.enhance import EXAMPLES, enhance
from uie_cli.cli.evaluate import evaluate
from uie_cli.cli.lightfield import lightfield
from uie_cli.cli.train import train
from uie_cli.options import ModelName

GC_ALLOCATION_THRESHOLD = 200_000


def _hide_flag_types(command: Any, context: Any) -> None:
    """Remove `<bool>` from the help of the flags of `command` and of its subcommands."""
    for parameter in command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _hide_flag_types(subcommand, context)


class RootGroup(TyperGroup):
    """The `uie` command. Typer's default help suggests that flags take a `<bool>` value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_flag_types(self, ctx)
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=RootGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("enhance", epilog=EXAMPLES)(enhance)
app.command("lightfield")(lightfield)
app.command("train")(train)
app.command("evaluate")(evaluate)
app.add_typer(models.app, name="models")


def _print_version(is_requested: bool) -> None:
    if not is_requested:
        return
    from uie_cli.models.weights import get_bundled_path, read_checkpoint_metadata

    print(f"uie {__version__}")
    for model_name in get_args(ModelName):
        metadata = read_checkpoint_metadata(get_bundled_path(model_name))
        print(f"{model_name} weights {metadata.digest[:12]}")
    raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            help="Print the version and the hashes of the bundled weights.",
        ),
    ] = False,
) -> None:
    """Restore the colour of underwater images and videos."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a redirected stdout has a legacy code page that cannot encode every file name.
        sys.stdout.reconfigure(encoding="utf-8")
    # Importing torch allocates many long-lived objects. Scanning them for garbage, during the
    # import and again at exit, takes longer than enhancing an image.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    try:
        # Typer's glob expansion on Windows would turn a[1].jpg into a1.jpg.
        app(prog_name="uie", windows_expand_args=False)
    finally:
        gc.freeze()
