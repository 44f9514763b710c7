import shlex

import pytest
from helpers.images import make_underwater_image
from helpers.videos import make_video


@pytest.fixture
def run_command(run_external_tool):
    """Run an external tool from one command line, and return its standard output."""

    def run_command_line(command):
        return run_external_tool(*shlex.split(command))

    return run_command_line


@pytest.fixture
def convert_video(run_command):
    """Create the video `name`, by passing a drawn MP4 with audio through ffmpeg's `options`."""

    def convert_with_ffmpeg(name, options="", frame_count=5):
        make_video("source.mp4", [make_underwater_image()] * frame_count)
        run_command(f"ffmpeg -i source.mp4 {options} {name}")
        return name

    return convert_with_ffmpeg
