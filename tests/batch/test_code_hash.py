"""Only a code change that can alter an output makes it stale."""

import ast
import io
import shutil
import tokenize
from pathlib import Path

import pytest

from uie_cli import code_hash
from uie_cli.batch.staleness import NON_OUTPUT_CODE, VIDEO_ONLY_CODE, compute_output_code_hash
from uie_cli.code_hash import PACKAGE_DIRECTORY, strip_comments

SOURCE = 'def f(x):\n    return g(\n        "a # b"\n    ) + """\n\nc"""\n'


@pytest.mark.parametrize(
    "variant",
    [
        f'"""Module."""\n\n# It\'s a comment (.\n{SOURCE}',
        SOURCE.replace(
            "):\n", '):  # Comment.\n    r"""Doc "string" \\.\n\n    # More.\n    """\n\n'
        ),
        SOURCE.replace("g(\n", "g(\n        # Comment.\n"),
    ],
)
def test_strip_comments_removes_comments_and_docstrings(variant):
    assert strip_comments(variant) == strip_comments(SOURCE) == SOURCE.strip()


def list_tokens(source, excluded_lines=()):
    ignored_types = tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [
        token.string
        for token in tokens
        if token.type not in ignored_types and token.string and token.start[0] not in excluded_lines
    ]


@pytest.mark.slow
def test_strip_comments_keeps_every_other_token_of_package():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        source = path.read_text("utf-8")
        docstring_lines = {
            line
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
            for line in range(node.lineno, node.end_lineno + 1)
        }
        actual = list_tokens(strip_comments(source) + "\n")
        assert actual == list_tokens(source, docstring_lines), path


def test_excluded_code_paths_exist():
    assert [
        name
        for name in NON_OUTPUT_CODE + VIDEO_ONLY_CODE
        if not (PACKAGE_DIRECTORY / name).exists()
    ] == []


@pytest.fixture
def compute_hashes(monkeypatch):
    """Return a function that hashes the copy of the package in package/, for (image, video)."""
    shutil.copytree(
        PACKAGE_DIRECTORY, "package", ignore=shutil.ignore_patterns("__pycache__", "weights")
    )
    monkeypatch.setattr(code_hash, "PACKAGE_DIRECTORY", Path("package").absolute())

    def compute_uncached_hashes():
        code_hash._read_code.cache_clear()
        code_hash.compute_code_hash.cache_clear()
        return [compute_output_code_hash(is_video=is_video) for is_video in (False, True)]

    yield compute_uncached_hashes
    code_hash.compute_code_hash.cache_clear()


@pytest.mark.parametrize(
    ("name", "text", "expected_changes"),
    [
        ("enhance/render.py", '# Comment.\n"""Docstring."""\n', [False, False]),
        ("training/losses.py", "VALUE = 1\n", [False, False]),
        ("cli/enhance.py", "VALUE = 1\n", [False, False]),
        ("media/video/writer.py", "VALUE = 1\n", [False, True]),
        ("enhance/render.py", "VALUE = 1\n", [True, True]),
        ("new_module.py", "VALUE = 1\n", [True, True]),
    ],
)
def test_output_code_hash_depends_only_on_output_code(compute_hashes, name, text, expected_changes):
    before = compute_hashes()
    with Path("package", name).open("a") as file:
        file.write(text)
    assert [a != b for a, b in zip(before, compute_hashes(), strict=True)] == expected_changes
