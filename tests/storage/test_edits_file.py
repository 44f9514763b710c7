"""Reading the file of `--edits`."""

from pathlib import Path

import pytest
from helpers.batch import write_edits

from uie_cli.errors import CheckpointError
from uie_cli.storage.edits_file import EditEntry, load_edits


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"kind": "uie edits", "format": 1, "photos": {"a.jpg": {"tint": 1}}}',
            {"a.jpg": EditEntry({"tint": 1}, "")},
        ),
        (
            '{"kind": "uie edits", "format": 2, "photos": {"a.jpg": {"tint": 1}, "b.jpg": {}}, "contents": {"a.jpg": "0123"}}',
            {"a.jpg": EditEntry({"tint": 1}, "0123"), "b.jpg": EditEntry({}, "")},
        ),
    ],
    ids=["format1", "format2"],
)
def test_load_edits_reads_each_format(text, expected):
    Path("edits.json").write_text(text)
    assert load_edits(Path("edits.json")) == expected


@pytest.mark.parametrize("contents", [["0123"], {"a.jpg": 123}, {"a.jpg": None}])
def test_load_edits_rejects_invalid_content_hashes(contents):
    with pytest.raises(CheckpointError, match='"contents" must'):
        load_edits(write_edits({"a.jpg": {}}, contents))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"kind": "uie correction", "format": 1}', "\"kind\" is 'uie correction'"),
        ('{"kind": "uie edits", "format": "2"}', '"format" must be a number'),
    ],
)
def test_load_edits_names_invalid_header_value(text, message):
    Path("edits.json").write_text(text)
    with pytest.raises(CheckpointError, match=message):
        load_edits(Path("edits.json"))
