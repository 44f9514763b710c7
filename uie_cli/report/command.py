"""The `uie enhance` command that applies saved edits. command.js completes and quotes it."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uie_cli.models.weights import make_weights_path_absolute
from uie_cli.options import Batch

IS_WINDOWS = sys.platform == "win32"
DOWNLOADS_REGISTRY_KEY = r"Software\Microsoft\Windows\CurrentVersion\Explorer\User Shell Folders"
DOWNLOADS_GUID = "{374DE290-123F-4565-9164-39C4925E467B}"


def _list_options(batch: Batch) -> dict[str, object]:
    """Return the value in `batch` of each CLI flag that a rerun with `--edits` must repeat."""
    look, engine, outputs = batch.look, batch.engine, batch.outputs
    return {
        "--strength": look.strength,
        "--levels": look.levels,
        "--size": look.size,
        "--tile": look.tile,
        "--always": look.always,
        "--exposure": look.exposure,
        "--warmth": look.warmth,
        "--tint": look.tint,
        "--contrast": look.contrast,
        "--saturation": look.saturation,
        "--detail": look.detail,
        "--model": engine.model,
        "--weights": make_weights_path_absolute(engine).weights,
        "--device": engine.device,
        "--preset": engine.preset,
        "--batch-size": engine.batch_size,
        "--jobs": engine.jobs,
        "--format": outputs.format,
        "--quality": outputs.quality,
        "--edges": outputs.edges,
        "--lightfield": outputs.lightfield,
        "--compare": outputs.compare,
        "--report": outputs.report,
        "--codec": outputs.codec,
        "--crf": outputs.crf,
        "--sdr": outputs.sdr,
        "--sketch": outputs.sketch,
        "--consistency": "lock" if batch.save_correction or batch.lut else batch.consistency,
        "--correction": batch.correction.absolute() if batch.correction else None,
    }


def _list_arguments(inputs: Sequence[str | os.PathLike[str]], batch: Batch) -> list[str]:
    """Return the command that runs `batch` on `inputs` from any working directory."""
    arguments = ["uie", "enhance"]
    arguments += [os.path.abspath(os.path.expanduser(path)) for path in inputs]
    default_values = _list_options(Batch())
    for flag, value in _list_options(batch).items():
        if value != default_values[flag]:
            arguments += [flag] if value is True else [flag, str(value)]
    return [*arguments, "--output", str(batch.outputs.folder.absolute())]


def find_download_directory() -> str:
    """Return the directory that the desktop is configured to download to, or `~/Downloads`."""
    home_directory = os.path.expanduser("~")
    with suppress(OSError):
        if sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, DOWNLOADS_REGISTRY_KEY) as key:
                directory, _ = winreg.QueryValueEx(key, DOWNLOADS_GUID)
            return os.path.expandvars(str(directory))
        config_directory = os.environ.get("XDG_CONFIG_HOME") or Path(home_directory, ".config")
        config = os.fsdecode(Path(config_directory, "user-dirs.dirs").read_bytes())
        if match := re.search(r'^XDG_DOWNLOAD_DIR="(.+)"', config, re.MULTILINE):
            return match[1].replace("$HOME", home_directory, 1)
    return os.path.join(home_directory, "Downloads")


def serialize_command(inputs: Sequence[str | os.PathLike[str]], batch: Batch) -> dict[str, object]:
    """Return what command.js needs to repeat the run of `batch` on `inputs` with `--edits`."""
    return {
        "arguments": _list_arguments(inputs, batch),
        "downloadDirectory": find_download_directory(),
        "isWindows": IS_WINDOWS,
    }
