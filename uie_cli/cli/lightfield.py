"""The `uie lightfield` command."""

from functools import partial
from typing import Annotated

from typer import Option

from uie_cli.cli import shared_options
from uie_cli.cli.batch_summary import run_and_summarize_batch
from uie_cli.cli.console import handle_errors
from uie_cli.errors import UsageError
from uie_cli.media.file_types import MEDIA_SUFFIXES, get_suffix
from uie_cli.options import Engine, Outputs


@handle_errors
def lightfield(
    inputs: shared_options.InputsArgument,
    output: shared_options.OutputDirectoryOption = Outputs.folder,
    restored: Annotated[
        bool,
        Option(
            "--restored",
            help="Also write NAME.lightfield-restored.png, the light field after LF-Net's "
            "colorization network.",
        ),
    ] = False,
    weights: shared_options.WeightsOption = None,
    device: shared_options.DeviceOption = Engine.device,
    overwrite: shared_options.OverwriteOption = False,
    as_json: shared_options.JsonOption = False,
) -> None:
    """Write each image's light field: the blurred background light that LF-Net takes as input.

    --weights and --device apply only to --restored.
    """
    if not restored and weights:
        raise UsageError("--weights requires --restored; otherwise no network runs")
    if not restored and device not in ("auto", "cpu"):
        raise UsageError(f"--device {device} requires --restored; otherwise no network runs")
    if get_suffix(output) in MEDIA_SUFFIXES and not output.is_dir():
        raise UsageError(f"-o takes a directory, but {output} is the name of an image or a video")
    from uie_cli.batch.api import write_light_fields

    outputs = Outputs(folder=output, overwrite=overwrite)
    engine = Engine(model="lfnet", weights=weights, device=device)
    run_batch = partial(write_light_fields, inputs, outputs, engine, include_restored=restored)
    run_and_summarize_batch(run_batch, output, as_json=as_json)
