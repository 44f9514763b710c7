"""Fixtures for the contract tests, which use only the public CLI and Python API."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from typer.testing import CliRunner

from uie_cli.cli import app


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frozen_directory():
    return Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def sample_path(frozen_directory):
    return frozen_directory / "pairs/raw/0.png"


@pytest.fixture
def pair_directories(frozen_directory):
    return frozen_directory / "pairs/raw", frozen_directory / "pairs/reference"


@pytest.fixture
def extract_archive(frozen_directory):
    def extract(format_name, archive_name, prefix=""):
        """Extract the members below `archive_name/prefix`, and return that relative path."""
        root = f"{archive_name}/{prefix}"
        with zipfile.ZipFile(frozen_directory / format_name / f"{archive_name}.zip") as archive:
            archive.extractall(
                members=[name for name in archive.namelist() if name.startswith(root)]
            )
        return Path(root)

    return extract


@pytest.fixture
def invoke_cli():
    def invoke(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


@pytest.fixture
def invoke_enhance(invoke_cli):
    def invoke(*arguments, exit_code=0):
        """Run `uie enhance --json`, and return each file's result by the stem of its input."""
        result = invoke_cli("enhance", *arguments, "--device", "cpu", "--json", exit_code=exit_code)
        return {Path(file["input"]).stem: file for file in json.loads(result.stdout)["files"]}

    return invoke


@pytest.fixture
def read_header():
    def read(path):
        with safe_open(path, "np") as file:
            return json.loads(file.metadata()["uie"])

    return read


@pytest.fixture
def read_pixels():
    def read(path):
        """Return an image as float32 RGB in [0, 1]."""
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"), np.float32) / 255

    return read


@pytest.fixture
def compute_psnr():
    def compute(actual, expected):
        return -10 * np.log10(np.mean((actual - expected) ** 2) + 1e-14)

    return compute
