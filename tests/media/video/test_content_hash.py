from pathlib import Path

import pytest

from uie_cli.media.content_hash import hash_file_content


@pytest.mark.slow
def test_content_hash_covers_a_joined_recording_with_another_pid(run_external_tool):
    def record_stream(pattern, pid, duration):
        source = f"{pattern}=size=64x48:duration={duration}"
        options = "-c:v", "libx264", "-muxrate", "5M", "-mpegts_start_pid", pid, "-f", "mpegts", "-"
        return run_external_tool("ffmpeg", "-f", "lavfi", "-i", source, *options)

    first = record_stream("testsrc", 256, duration=12)  # longer than the demuxer's probe
    hashes = set()
    for pattern in "smptebars", "rgbtestsrc":
        Path("joined.ts").write_bytes(first + record_stream(pattern, 512, duration=1) + first)
        hashes.add(hash_file_content(Path("joined.ts")))
    assert len(hashes) == 2
