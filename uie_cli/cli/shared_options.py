"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uie_cli.options import DEFAULT_MODEL, DeviceName, ModelName

MODEL_HELP = "Network architecture: LF-Net or WE-Net."
PRESET_HELP = (
    "compact is fast and suits any photo or video. paper runs the published network on every "
    "pixel, in tiles, for comparison with the papers."
)
WEIGHTS_HELP = (
    "Checkpoint to use instead of the default: a name from `uie models list`, a file, a training "
    "directory, or hf://OWNER/REPO[@REVISION]/FILE on the Hugging Face Hub."
)
DEVICE_HELP = "Where the network runs. auto selects CUDA if it works, and otherwise the CPU."
OVERWRITE_HELP = "Also replace output files that you modified or that uie did not write."
JSON_HELP = "Print the outcome for each file as JSON on stdout."

InputsArgument = Annotated[
    list[str], Argument(metavar="INPUT...", help="Files, directories or glob patterns.")
]
OutputDirectoryOption = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="Output directory.")
]
ModelOption = Annotated[ModelName | None, Option(help=MODEL_HELP, show_default=DEFAULT_MODEL)]
WeightsOption = Annotated[str | None, Option(metavar="SOURCE", help=WEIGHTS_HELP)]
DeviceOption = Annotated[DeviceName, Option(help=DEVICE_HELP)]
OverwriteOption = Annotated[bool, Option("--overwrite", help=OVERWRITE_HELP)]
JsonOption = Annotated[bool, Option("--json", help=JSON_HELP)]
