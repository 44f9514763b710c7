"""Hashes of uie's source code. An install from git can change without a new version number."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
# A regular expression is about 10 times faster than `ast`, and every run hashes the code. It also
# gives the same hash under every Python version.
_COMMENT_OR_STRING_PATTERN = re.compile(
    "|".join(
        (
            r"#[^\n]*",
            r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""',
            r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
            r'"[^"\\]*(?:\\.[^"\\]*)*"',
            r"'[^'\\]*(?:\\.[^'\\]*)*'",
        )
    ),
    re.DOTALL,
)
_DOCSTRING_PREFIX_PATTERN = re.compile(r"(?<!\\)\n *r?\Z")
_LINE_END_PATTERN = re.compile(r" *[#\n]")
_BLANK_LINES_PATTERN = re.compile(r"\n(?: *\n)+")


def strip_comments(source: str) -> str:
    """Return the Python `source` without comments, docstrings and blank lines."""
    source = f"\n{source}\n"
    code_parts, literals = [], []
    bracket_depth = offset = 0
    for match in _COMMENT_OR_STRING_PATTERN.finditer(source):
        code, token, offset = source[offset : match.start()], match[0], match.end()
        bracket_depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        if token.startswith("#"):
            code_parts.append(code.rstrip(" "))
        elif (
            bracket_depth == 0
            and token.startswith(('"""', "'''"))
            and (prefix := _DOCSTRING_PREFIX_PATTERN.search(code))
            and _LINE_END_PATTERN.match(source, offset)
        ):  # The string is a statement of its own.
            code_parts.append(code[: prefix.start()])
        else:
            # A placeholder protects the blank lines inside the literal.
            code_parts.append(f"{code}\0")
            literals.append(token)
    code = _BLANK_LINES_PATTERN.sub("\n", "".join(code_parts) + source[offset:])
    fragments = code.split("\0")
    return "".join(map(str.__add__, fragments, [*literals, ""])).strip()


@cache
def _read_code(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return strip_comments(file.read())


def _iter_python_files(path: str, excluded_paths: set[str]) -> Iterator[str]:
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if entry.path in excluded_paths or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from _iter_python_files(entry.path, excluded_paths)
        elif entry.name.endswith(".py"):
            yield entry.path


@cache
def compute_code_hash(*packages: str, exclude: tuple[str, ...] = ()) -> str:
    """Return a hash of Python code. Comments, docstrings and blank lines do not affect it.

    Args:
        packages: The subpackages to hash. The default is all of uie.
        exclude: Files and directories to omit, as POSIX paths relative to `uie_cli`.
    """
    excluded_paths = {str(PACKAGE_DIRECTORY / name) for name in exclude}
    digest = hashlib.sha256()
    for package in packages or (".",):
        for path in _iter_python_files(str(PACKAGE_DIRECTORY / package), excluded_paths):
            digest.update(_read_code(path).encode())
    return digest.hexdigest()[:32]
