"""The command that the review page shows, as each shell parses it."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from uie_cli import Batch, Look, Outputs
from uie_cli.report.command import find_download_directory
from uie_cli.report.page import ReportItem, write_report

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux paths and shells")

SPECIAL_NAMES = ["Turks&Caicos", "my dive (1), ^it's; #2", "100%PATH%", "$HOME `x` it’s"]  # noqa: RUF001
CMD_OPERATORS = "&|<>()"


@pytest.fixture
def run_in_shell(run_external_tool, tmp_path, monkeypatch):
    """Return a function that gives the arguments with which a shell command calls `uie`."""
    stub = tmp_path / "bin/uie"
    stub.parent.mkdir()
    stub.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))")
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(stub.parent), prepend=os.pathsep)
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    return lambda *command: json.loads(run_external_tool(*command))


def parse_as_cmd(command):
    """Return the arguments of `command` by the rules of cmd.exe and of the Microsoft C runtime."""
    assert "%PATH%" not in command, "cmd.exe expands a variable, also inside quotes"
    sections = command.split('"')
    for index in range(0, len(sections), 2):  # those outside quotes
        assert not set(re.sub(r"\^.", "", sections[index])) & set(CMD_OPERATORS)
        sections[index] = re.sub(r"\^(.)", r"\1", sections[index])
    arguments = []
    for token in re.findall(r'(?:"[^"]*"|[^\s"])+', '"'.join(sections)):
        assert not re.search(r'(?<!\\)(\\\\)*\\"', token), "a backslash escapes a quote"
        arguments.append(re.sub(r'(\\*)\1"', r"\1", token))
    return arguments[1:]


def save_edit(page, input_names):
    """Save an edit on a page for `input_names`. Return the expected arguments before `--edits`."""
    batch = Batch(Look(exposure=-0.5), outputs=Outputs(report=True))
    item = ReportItem([("result", "enhanced/a.png")], "missing", [], False, {})
    write_report(page.report_path, input_names, batch, [item], [])
    page.load_report()
    page.edit_item("a.png", tint=0.5)
    edits_path = page.save_edits()
    options = ["--exposure", "-0.5", "--report", "--output", os.path.abspath("enhanced")]
    return ["enhance", *map(os.path.abspath, input_names), *options], edits_path


@pytest.mark.slow
def test_posix_command_passes_special_names(page, run_in_shell):
    arguments, edits_path = save_edit(page, [*SPECIAL_NAMES, os.fsdecode(b'caf\xe9 "\xff'), "💀🐠"])
    actual = run_in_shell("bash", "-c", page.get_text(".command"))
    assert actual == [*arguments, "--edits", str(edits_path)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("input_names", "command_count"),
    [(SPECIAL_NAMES[:2], 1), (SPECIAL_NAMES, 2)],
    ids=["one", "two"],
)
def test_windows_command_runs_in_cmd_and_powershell(
    page, run_in_shell, monkeypatch, input_names, command_count
):
    monkeypatch.setattr("uie_cli.report.command.IS_WINDOWS", True)
    arguments, edits_path = save_edit(page, input_names)
    directory = r"D:\R&D files" if command_count == 1 else r"D:\R&D\%x"
    field = page.find_element("#download-directory")
    field.clear()
    field.send_keys(f'"{directory}"')
    page.reload_report()  # the directory is remembered
    expected = [*arguments, "--edits", rf"{directory}\{edits_path.name}"]
    commands = page.get_texts(".command")
    assert len(commands) == command_count
    assert parse_as_cmd(commands[0]) == expected
    assert run_in_shell("pwsh", "-NoProfile", "-Command", commands[-1]) == expected


def test_find_download_directory_reads_desktop_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert find_download_directory() == f"{tmp_path}/Downloads"
    Path(".config").mkdir()
    Path(".config/user-dirs.dirs").write_text('XDG_DOWNLOAD_DIR="$HOME/Téléchargements"\n', "utf-8")
    assert find_download_directory() == f"{tmp_path}/Téléchargements"
