import shutil
from pathlib import Path

import pytest
from helpers.training import write_pairs


@pytest.fixture
def pairs(_isolate_test):
    """Four pairs in RAW_DIRECTORY and EDITED_DIRECTORY."""
    write_pairs()


@pytest.fixture
def format_1_run(_isolate_test):
    """A fine-tuning run of the first release, with an input and its result."""
    shutil.unpack_archive(Path(__file__).with_name("format1.run.zip"), "old")
    return Path("old")
