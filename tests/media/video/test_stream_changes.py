"""Streams that appear or change in the middle of a file, and intact but unusual timing."""

from pathlib import Path

import av
import numpy as np
import pytest
from helpers.videos import (
    decode_frames,
    read_audio_packets,
    read_rgb_frames,
    transcode_unchanged,
)

from uie_cli.media.video import transport_stream

pytestmark = pytest.mark.slow


@pytest.fixture
def make_recording(run_command):
    """Encode a test pattern at 25 frames a second and a 440 Hz tone, and return the path."""

    def encode_pattern(name, options="", seconds=1):
        run_command(
            f"ffmpeg -y -f lavfi -i testsrc2=s=64x48:d={seconds} -f lavfi -i sine=r=48000:d={seconds} -pix_fmt yuv420p {options} {name}"
        )
        return Path(name)

    return encode_pattern


@pytest.fixture
def join_recordings(make_recording):
    """Concatenate one recording for each string of ffmpeg options, and return the path."""

    def concatenate_files(name, *option_strings, seconds=1):
        parts = [make_recording(name, options, seconds).read_bytes() for options in option_strings]
        Path(name).write_bytes(b"".join(parts))
        return Path(name)

    return concatenate_files


def assert_consecutive_frames(path, frame_count):
    times = [frame.time for frame in decode_frames(path)]
    assert len(times) == frame_count
    np.testing.assert_allclose(np.diff(times), 0.05, atol=0.025)


H264_AAC = "-c:v libx264 -c:a aac"


@pytest.mark.parametrize(
    ("name", "second_options"),
    [
        ("a.ts", f"{H264_AAC} -mpegts_start_pid 512"),
        ("a.ts", f"{H264_AAC} -mpegts_start_pid 512 -mpegts_service_id 7"),
        ("a.ts", "-c:v mpeg2video -c:a aac"),
    ],
    ids=["PID", "program", "codec"],
)
def test_replaced_video_stream_keeps_all_frames_and_audio(join_recordings, name, second_options):
    result, notes = transcode_unchanged(join_recordings(name, H264_AAC, second_options, H264_AAC))
    assert notes == []
    assert_consecutive_frames(result, 75)
    audio_times = [float(time) for time, _ in read_audio_packets(result)]
    assert audio_times[-1] == pytest.approx(3, abs=0.1)
    assert np.diff(audio_times).max() < 0.06


def test_program_table_is_found_across_chunk_boundary(join_recordings, monkeypatch):
    path = join_recordings("a.ts", H264_AAC, f"{H264_AAC} -mpegts_start_pid 512")
    _, expected = transport_stream.find_stream_layouts(path)
    pmt_offset = path.read_bytes().index(transport_stream.PMT_SIGNATURE, expected.start)
    for chunk_size in pmt_offset, pmt_offset + 1, pmt_offset + 8:
        monkeypatch.setattr(transport_stream, "CHUNK_SIZE", chunk_size)
        assert transport_stream.find_stream_layouts(path)[1:] == [expected]


@pytest.mark.parametrize(("name", "options"), [("a.ts", H264_AAC), ("a.vob", "")])
def test_audio_of_later_recording_starts_with_its_video(join_recordings, name, options):
    result, notes = transcode_unchanged(
        join_recordings(name, f"{options} -an", options, seconds=12)
    )
    assert notes == []
    assert_consecutive_frames(result, 600)
    packets = read_audio_packets(result)
    assert (packets[0][0], packets[-1][0]) == pytest.approx((12, 24), abs=0.1)


@pytest.mark.parametrize("name", ["a.ts", "a.flv"])
def test_audio_that_starts_late_is_copied(run_command, name):
    run_command(
        f"ffmpeg -f lavfi -i testsrc2=s=32x32:r=5:d=100 -itsoffset 97 -f lavfi -i sine=d=2 -pix_fmt yuv420p -max_interleave_delta 0 {H264_AAC} -bf 0 {name}"
    )
    result, notes = transcode_unchanged(name)
    assert notes == []
    assert len(decode_frames(result)) == 500
    packets = read_audio_packets(result)
    assert (packets[0][0], packets[-1][0]) == pytest.approx((97, 99), abs=0.1)


@pytest.mark.parametrize("audio_options", ["-c:a aac -ar 32000 -ac 2", "-c:a ac3"])
def test_audio_whose_format_changes_is_reencoded(join_recordings, run_command, audio_options):
    path = join_recordings("a.ts", H264_AAC, f"-c:v libx264 {audio_options}")
    result, (note,) = transcode_unchanged(path)
    assert "re-encoded as AAC, because its format changes" in note
    assert_consecutive_frames(result, 50)
    samples = np.frombuffer(run_command(f"ffmpeg -i {result} -f f32le -ac 1 -ar 8000 -"), "<f4")
    assert len(samples) == pytest.approx(16000, rel=0.05)
    for second in np.array_split(samples, 2):
        assert np.abs(np.fft.rfft(second, 8000)).argmax() == pytest.approx(440, abs=2)


@pytest.mark.parametrize(
    "second_options",
    [
        "-vf scale=in_color_matrix=bt601:out_color_matrix=bt709 -colorspace bt709",
        "-pix_fmt yuvj420p",
    ],
    ids=["matrix", "range"],
)
def test_color_encoding_change_keeps_colors(run_command, second_options):
    source = "-f lavfi -i color=0x10a080:s=64x48:d=0.2 -c:v libx264"
    run_command(f"ffmpeg {source} -colorspace smpte170m first.ts")
    run_command(f"ffmpeg {source} {second_options} second.ts")
    Path("a.ts").write_bytes(Path("first.ts").read_bytes() + Path("second.ts").read_bytes())
    colors = read_rgb_frames(transcode_unchanged("a.ts")[0]).mean((1, 2))
    np.testing.assert_allclose(colors[-1], colors[0], atol=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_frame_rate_gets_no_note(make_recording, name):
    options = "-c:v libx264 -an -vf \"select='lt(t,1)+not(mod(n,8))'\" -fps_mode vfr"
    path = make_recording(name, options, seconds=3)
    result, notes = transcode_unchanged(path)
    assert notes == []
    expected, actual = ([frame.time for frame in decode_frames(p)] for p in (path, result))
    assert np.diff(expected).max() > 0.3
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.avi", "-c:v libx264"),
        ("a.avi", "-c:v mpeg4 -bf 2"),
        ("a.asf", "-c:v libx264"),
        ("a.m2v", "-bf 2"),
    ],
)
def test_reordered_frames_without_pts_keep_their_timing(make_recording, name, options):
    result, notes = transcode_unchanged(make_recording(name, f"{options} -an"))
    assert notes == []
    times = [frame.time for frame in decode_frames(result)]
    np.testing.assert_allclose(times, np.arange(25) / 25, atol=1e-3)


def test_reordered_frames_with_pts_in_decoding_order_keep_their_timing(make_recording):
    path = make_recording("source.mp4", "-c:v libx264 -an")
    expected_times = [40 * index + 200 * (index >= 12) for index in range(25)]
    with av.open(str(path)) as source, av.open("a.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet, time in zip(source.demux(), expected_times, strict=False):
            packet.pts = packet.dts = round(time / 1000 / packet.time_base)
            packet.stream = stream
            output.mux(packet)
    result, notes = transcode_unchanged("a.mp4")
    assert notes == []
    assert [round(1000 * frame.time) for frame in decode_frames(result)] == expected_times
