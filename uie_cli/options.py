"""User-facing options, their defaults and their validation. Imports neither torch nor numpy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, cast, get_args

from uie_cli.errors import UsageError

ModelName = Literal["wenet", "lfnet"]
EnhancePreset = Literal["compact", "paper"]
DeviceName = Literal["auto", "cpu", "cuda", "mps"]
ImageFormat = Literal["jpg", "png", "tif", "webp"]
VideoCodec = Literal["h264", "hevc", "prores"]
Consistency = Literal["none", "smooth", "lock"]

DEFAULT_MODEL: ModelName = "lfnet"
ANALYSIS_SIZE = 256  # the height and width of the thumbnail that statistics and training use
MAX_WORKING_SIZE = 4096
# The options that the review page can change for one image: (minimum, maximum, default).
SLIDER_RANGES = {
    "strength": (0, 2, 1),
    "exposure": (-3, 3, 0),
    "warmth": (-1, 1, 0),
    "tint": (-1, 1, 0),
    "contrast": (0, 2, 1),
    "saturation": (0, 2, 1),
}


def check_range(option: str, value: float | None, low: float, high: float) -> None:
    """Raise UsageError, naming `option`, unless `value` is None or in [low, high]."""
    if value is not None and not low <= value <= high:
        raise UsageError(f"{option} must be between {low} and {high}, not {value}")


def check_choice(option: str, value: str | None, choices: object) -> None:
    """Raise UsageError, naming `option`, unless `value` is None or in the Literal `choices`."""
    if value is not None and value not in get_args(choices):
        raise UsageError(f"{option} must be one of {', '.join(get_args(choices))}, not {value}")


def parse_format(text: str) -> ImageFormat:
    """Parse the value of `--format`, such as "JPEG" or ".tif"."""
    name = text.lower().lstrip(".")
    name = {"jpeg": "jpg", "tiff": "tif"}.get(name, name)
    check_choice("--format", name, ImageFormat)
    return cast(ImageFormat, name)


def parse_size(text: str) -> int | Literal["native"]:
    """Parse the value of `--size`."""
    if text == "native":
        return "native"
    if not text.isdecimal():
        raise UsageError(f"--size takes a number or native, not {text}")
    check_range("--size", int(text), 16, MAX_WORKING_SIZE)
    return int(text)


@dataclass(frozen=True)
class Look:
    """The options that decide the pixels of a result, besides the weights."""

    strength: float = 1.0
    levels: float | None = None  # None: the checkpoint's own default
    size: int | Literal["native"] | None = None  # the working size; None: the preset's default
    tile: int = 512
    always: bool = False  # bypass the gate: also correct an image that looks finished
    exposure: float = 0.0  # in stops
    warmth: float = 0.0  # positive is yellower
    tint: float = 0.0  # positive is more magenta
    contrast: float = 1.0
    saturation: float = 1.0
    detail: bool = False  # also run the denoiser

    def __post_init__(self) -> None:
        for name, value in self.get_slider_values().items():
            minimum, maximum, _ = SLIDER_RANGES[name]
            check_range(f"--{name}", value, minimum, maximum)
        check_range("--levels", self.levels, 0, 2)
        check_range("--size", None if self.size == "native" else self.size, 16, MAX_WORKING_SIZE)
        check_range("--tile", self.tile, 64, 16384)

    def get_slider_values(self) -> dict[str, float]:
        """Return the value of each slider, by its key in `SLIDER_RANGES`."""
        return {
            "strength": self.strength,
            "exposure": self.exposure,
            "warmth": self.warmth,
            "tint": self.tint,
            "contrast": self.contrast,
            "saturation": self.saturation,
        }

    def with_edit(self, edit: Mapping[str, float]) -> "Look":
        """Return a copy with the slider values in `edit`, keyed as in `SLIDER_RANGES`."""
        return replace(
            self,
            strength=edit.get("strength", self.strength),
            exposure=edit.get("exposure", self.exposure),
            warmth=edit.get("warmth", self.warmth),
            tint=edit.get("tint", self.tint),
            contrast=edit.get("contrast", self.contrast),
            saturation=edit.get("saturation", self.saturation),
        )


@dataclass(frozen=True)
class Engine:
    """Which weights run, and where."""

    model: ModelName | None = None  # None: whichever `weights` holds, or DEFAULT_MODEL
    weights: str | None = None
    device: DeviceName = "auto"
    batch_size: int = 16
    jobs: int | None = None  # files at a time; None: as the cores and the free memory allow
    preset: EnhancePreset | None = None  # None: whichever `weights` holds, or compact

    def __post_init__(self) -> None:
        check_choice("--model", self.model, ModelName)
        check_choice("--preset", self.preset, EnhancePreset)
        check_choice("--device", self.device, DeviceName)
        check_range("--batch-size", self.batch_size, 1, 1024)
        check_range("--jobs", self.jobs, 1, 1024)


@dataclass(frozen=True)
class Outputs:
    """What is written for each input."""

    folder: Path = Path("enhanced")
    format: ImageFormat | None = None  # None: the input's own
    quality: int = 95
    edges: bool = False
    lightfield: bool = False
    compare: bool = False
    report: bool = False
    overwrite: bool = False
    codec: VideoCodec | None = None  # None: H.264 for 8 bits, and HEVC for more
    crf: int | None = None
    sdr: bool = False
    sketch: bool = False

    def __post_init__(self) -> None:
        check_choice("--codec", self.codec, VideoCodec)
        check_range("--crf", self.crf, 0, 51)
        if self.codec == "prores" and self.crf is not None:
            raise UsageError("ProRes has a fixed quality: leave out --crf")
        check_choice("--format", self.format, ImageFormat)
        check_range("--quality", self.quality, 1, 100)


@dataclass(frozen=True)
class Batch:
    """One run of `uie enhance`."""

    look: Look = field(default_factory=Look)
    engine: Engine = field(default_factory=Engine)
    outputs: Outputs = field(default_factory=Outputs)
    consistency: Consistency | None = None  # None: none for images, smooth for video
    correction: Path | None = None
    save_correction: Path | None = None
    lut: Path | None = None
    cluster: str | None = None
    edits: Path | None = None

    def __post_init__(self) -> None:
        check_choice("--consistency", self.consistency, Consistency)
        if self.correction and (self.consistency in ("none", "smooth") or self.look.levels):
            raise UsageError(
                "--correction is applied as saved: leave out --consistency and --levels"
            )
        if (self.save_correction or self.lut) and self.get_consistency(is_video=False) != "lock":
            raise UsageError("--save-correction and --lut need --consistency lock")

    def get_consistency(self, *, is_video: bool) -> Consistency:
        """Return the consistency mode that applies to an image, or to a video."""
        if self.consistency:
            return self.consistency
        if self.correction or self.save_correction or self.lut:
            return "lock"
        return "smooth" if is_video else "none"
