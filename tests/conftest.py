import json
import shutil
import subprocess

import pytest
import torch
from typer.testing import CliRunner

import uie_cli
from uie_cli.cli import app


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def run_uie():
    """Return a function that runs a `uie` command line and checks its exit status."""

    def run_command(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command


@pytest.fixture
def run_enhance(run_uie):
    """Return a function that runs `uie enhance --json` and returns the records by input."""

    def run_command(*arguments, status=0):
        files = json.loads(run_uie("enhance", *arguments, "--json", status=status).stdout)["files"]
        return {record["input"].replace("\\", "/"): record for record in files}

    return run_command


@pytest.fixture(scope="session", params=["wenet", "lfnet"])
def enhancer(request):
    return uie_cli.load(request.param, device="cpu")


@pytest.fixture
def run_external_tool():
    """Return a function that runs another program, or skips the test if it is not installed."""

    def run_command(name, *arguments):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
        command = [name, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, timeout=120).stdout

    return run_command
