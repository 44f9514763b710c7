"""The `uie enhance` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from uie_cli.cli import shared_options
from uie_cli.cli.batch_summary import run_and_summarize_batch
from uie_cli.cli.console import handle_errors
from uie_cli.options import (
    DEFAULT_MODEL,
    Batch,
    Consistency,
    DeviceName,
    Engine,
    EnhancePreset,
    Look,
    ModelName,
    Outputs,
    VideoCodec,
    parse_format,
    parse_size,
)

EXAMPLES = """Examples:

uie enhance dives/ --report

uie enhance reef.jpg -o fixed.jpg --warmth 0.2 --exposure 0.5

uie enhance transect/ --consistency lock"""

# The help shows its panels in the order of their first options.
common_option = partial(Option, rich_help_panel="Common options")
appearance_option = partial(Option, rich_help_panel="Appearance")
output_option = partial(Option, rich_help_panel="Output files")
video_option = partial(Option, rich_help_panel="Video")
consistency_option = partial(Option, rich_help_panel="Consistent colour across images")
engine_option = partial(Option, rich_help_panel="Model and performance")


@handle_errors
def enhance(
    inputs: shared_options.InputsArgument,
    output: Annotated[
        Path,
        common_option(
            "--output",
            "-o",
            metavar="PATH",
            help="Output directory, or a file name if there is one input.",
        ),
    ] = Outputs.folder,
    report: Annotated[
        bool,
        common_option(
            "--report",
            help="Also write report.html, a page for reviewing results and adjusting single "
            "images.",
        ),
    ] = False,
    edits: Annotated[
        Path | None,
        common_option(metavar="FILE", help="Apply the adjustments saved from report.html."),
    ] = None,
    strength: Annotated[
        float,
        common_option(
            metavar="0..2",
            help="Amount of correction: 0 keeps the input, 1 is normal, 2 doubles the change.",
        ),
    ] = Look.strength,
    exposure: Annotated[
        float, appearance_option(metavar="-3..3", help="Brighten or darken the result, in stops.")
    ] = Look.exposure,
    warmth: Annotated[
        float, appearance_option(metavar="-1..1", help="Negative is bluer, positive is yellower.")
    ] = Look.warmth,
    tint: Annotated[
        float,
        appearance_option(metavar="-1..1", help="Negative is greener, positive is more magenta."),
    ] = Look.tint,
    contrast: Annotated[
        float, appearance_option(metavar="0..2", help="Contrast factor; 1 changes nothing.")
    ] = Look.contrast,
    saturation: Annotated[
        float,
        appearance_option(
            metavar="0..2", help="Saturation factor; 0 is greyscale, 1 changes nothing."
        ),
    ] = Look.saturation,
    levels: Annotated[
        float | None,
        appearance_option(
            metavar="0..2",
            help="Amount of auto levels, which stretch contrast, set exposure and even out "
            "lighting after the network. 0 turns them off.",
            show_default="1 for the bundled weights",
        ),
    ] = None,
    always: Annotated[
        bool,
        appearance_option(
            "--always",
            help="Also correct images that look already edited or taken in air, which are "
            "otherwise left unchanged.",
        ),
    ] = False,
    detail: Annotated[
        bool,
        appearance_option(
            "--detail",
            help="Run a denoiser that removes noise and JPEG artefacts. It takes seconds per "
            "megapixel on a CPU.",
        ),
    ] = False,
    format: Annotated[
        str | None,
        output_option(
            metavar="jpg|png|tif|webp",
            help="File format of the resulting images.",
            show_default="same as the input",
        ),
    ] = None,
    quality: Annotated[
        int, output_option(metavar="1..100", help="JPEG and WebP quality.")
    ] = Outputs.quality,
    compare: Annotated[
        bool,
        output_option(
            "--compare", help="Also write NAME.compare.jpg, with input and result side by side."
        ),
    ] = False,
    edges: Annotated[
        bool,
        output_option("--edges", help="Also write NAME.edges.png, the input's Sobel edge map."),
    ] = False,
    lightfield: Annotated[
        bool,
        output_option(
            "--lightfield",
            help="Also write NAME.lightfield.png, the input's blurred background light.",
        ),
    ] = False,
    sketch: Annotated[
        bool,
        output_option(
            "--sketch", help="Also write NAME.sketch.png, the contours that LF-Net predicts."
        ),
    ] = False,
    overwrite: Annotated[
        bool, output_option("--overwrite", help=shared_options.OVERWRITE_HELP)
    ] = False,
    as_json: Annotated[bool, output_option("--json", help=shared_options.JSON_HELP)] = False,
    codec: Annotated[
        VideoCodec | None,
        video_option(
            help="Video codec. prores gives large files that suit editing.",
            show_default="h264, or hevc for 10-bit input",
        ),
    ] = None,
    crf: Annotated[
        int | None,
        video_option(
            metavar="0..51",
            help="Constant rate factor of h264 and hevc. Lower gives higher quality and larger "
            "files.",
            show_default="18",
        ),
    ] = None,
    sdr: Annotated[
        bool,
        video_option(
            "--sdr", help="Convert HDR video to standard range (BT.709), which any screen can show."
        ),
    ] = False,
    consistency: Annotated[
        Consistency | None,
        consistency_option(
            help="none corrects each image or frame separately. smooth evens out the correction "
            "between consecutive ones. lock applies one colour matrix to a whole "
            "directory.",
            show_default="none for images, smooth for videos",
        ),
    ] = None,
    save_correction: Annotated[
        Path | None,
        consistency_option(
            metavar="FILE", help="Use --consistency lock, and save its matrix as JSON."
        ),
    ] = None,
    correction: Annotated[
        Path | None,
        consistency_option(
            metavar="FILE", help="Apply a matrix from --save-correction to every input."
        ),
    ] = None,
    lut: Annotated[
        Path | None,
        consistency_option(
            metavar="FILE",
            help="Use --consistency lock, and export it as a .cube lookup table for video editors.",
        ),
    ] = None,
    model: Annotated[
        ModelName | None, engine_option(help=shared_options.MODEL_HELP, show_default=DEFAULT_MODEL)
    ] = None,
    preset: Annotated[
        EnhancePreset | None, engine_option(help=shared_options.PRESET_HELP, show_default="compact")
    ] = None,
    weights: Annotated[
        str | None, engine_option(metavar="SOURCE", help=shared_options.WEIGHTS_HELP)
    ] = None,
    device: Annotated[DeviceName, engine_option(help=shared_options.DEVICE_HELP)] = Engine.device,
    size: Annotated[
        str | None,
        engine_option(
            metavar="N|native",
            help="Size in pixels of the thumbnail that the network analyses. It does not resize "
            "the result. native runs a network on every pixel.",
            show_default="64; native for paper",
        ),
    ] = None,
    tile: Annotated[
        int,
        engine_option(
            metavar="N",
            help="Largest tile, in pixels, that the network processes at once. Reduce it to "
            "save memory.",
        ),
    ] = Look.tile,
    batch_size: Annotated[
        int, engine_option(metavar="N", help="Maximum number of images or tiles per network call.")
    ] = Engine.batch_size,
    jobs: Annotated[
        int | None,
        engine_option(
            metavar="N",
            help="Number of files to process in parallel.",
            show_default="as cores and memory allow",
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        engine_option(
            metavar="ADDRESS", help="Distribute the files over the workers of this Dask scheduler."
        ),
    ] = None,
) -> None:
    """Restore the colour of images and videos, at full size. Inputs are never modified."""
    batch = Batch(
        look=Look(
            strength=strength,
            levels=levels,
            size=parse_size(size) if size else None,
            tile=tile,
            always=always,
            exposure=exposure,
            warmth=warmth,
            tint=tint,
            contrast=contrast,
            saturation=saturation,
            detail=detail,
        ),
        engine=Engine(
            model=model,
            weights=weights,
            device=device,
            batch_size=batch_size,
            jobs=jobs,
            preset=preset,
        ),
        outputs=Outputs(
            folder=output,
            format=parse_format(format) if format else None,
            quality=quality,
            edges=edges,
            lightfield=lightfield,
            sketch=sketch,
            compare=compare,
            report=report,
            overwrite=overwrite,
            codec=codec,
            crf=crf,
            sdr=sdr,
        ),
        consistency=consistency,
        correction=correction,
        save_correction=save_correction,
        lut=lut,
        cluster=cluster,
        edits=edits,
    )
    from uie_cli.batch.api import enhance_files

    run_and_summarize_batch(partial(enhance_files, inputs, batch), output, as_json=as_json)
