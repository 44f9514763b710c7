"""Truncated, corrupt and joined recordings."""

import re
import runpy
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import make_green_seabed
from helpers.videos import (
    decode_frames,
    make_video,
    read_audio_packets,
    read_rgb_frames,
    transcode_unchanged,
)

pytestmark = pytest.mark.slow

SEABED = make_green_seabed(400, 96)
PAN_FRAMES = [np.ascontiguousarray(SEABED[:, 4 * i : 4 * i + 128]) for i in range(60)]
TS_PACKET_SIZE = 188
SWEEP = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/damage_sweep.py"))


@pytest.fixture
def encode_pan(run_command):
    """Encode `PAN_FRAMES` with open GOPs of 15 frames, and return the path."""

    def encode_with_ffmpeg(name, options=""):
        make_video("source.mov", PAN_FRAMES)
        run_command(
            f"ffmpeg -i source.mov -c:v libx264 -g 15 -sc_threshold 0 -x264-params open-gop=1:slices=2 {options} {name}"
        )
        return Path(name)

    return encode_with_ffmpeg


@pytest.fixture
def enhance_and_count(run_enhance, run_command):
    """Enhance a video, and assert that the result has every frame that ffprobe decodes.

    Returns the notes, joined by semicolons, and the frame count.
    """

    def enhance_video(path):
        probe = run_command(
            f"ffprobe -select_streams v -count_frames -show_entries stream=nb_read_frames -of csv=p=0 {path}"
        )
        expected_count = int(re.findall(rb"\d+", probe)[0])
        record = run_enhance(path)[str(path)]
        times = [frame.time for frame in decode_frames(record["outputs"]["result"])]
        assert len(times) == expected_count
        assert np.diff(times).min() > 0.03
        return "; ".join(record["notes"]), expected_count

    return enhance_video


def find_packet_range(path, index):
    """Return the start and end offsets in the file of video packet `index`."""
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[index]
        start = path.read_bytes().index(bytes(packet))
        return start, start + packet.size


def fill_with_zeros(path, start, end):
    data = bytearray(path.read_bytes())
    data[start:end] = bytes(end - start)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-movflags +faststart"),
        ("a.mp4", "-movflags frag_keyframe+empty_moov"),
        ("a.mkv", ""),
    ],
)
def test_truncated_file_keeps_decodable_frames(encode_pan, enhance_and_count, name, options):
    path = encode_pan(name, options)
    path.write_bytes(path.read_bytes()[: find_packet_range(path, 35)[0] + 20])
    notes, frame_count = enhance_and_count(path)
    assert 30 <= frame_count < 40
    assert re.search(r"(ends at|from) 1\.\d\d", notes)


def test_file_without_decodable_frame_fails_without_output(encode_pan, run_enhance):
    path = encode_pan("a.mp4", "-movflags +faststart")
    path.write_bytes(path.read_bytes()[: find_packet_range(path, 0)[0] + 9])
    assert "cut short" in run_enhance(path, status=1)["a.mp4"]["cause"]
    assert not list(Path("enhanced").rglob("*.*"))


def test_concealed_slice_is_reported_with_its_time(encode_pan, enhance_and_count):
    path = encode_pan("a.mkv")
    start, end = find_packet_range(path, 0)
    fill_with_zeros(path, end - (end - start) // 4, end)
    expected_note = "1 frame damaged, with errors concealed by the decoder, from 0.00 to 0.04 s"
    assert enhance_and_count(path) == (expected_note, 60)


def test_frames_lost_with_their_keyframe_are_counted(encode_pan, enhance_and_count):
    path = encode_pan("a.mkv")
    fill_with_zeros(path, *find_packet_range(path, 0))
    notes, frame_count = enhance_and_count(path)
    assert frame_count < 60
    assert f"{60 - frame_count} frames could not be decoded, from 0.0" in notes


def test_trim_inside_open_gop_gets_no_note(encode_pan, enhance_and_count, run_command):
    run_command(f"ffmpeg -ss 0.8 -i {encode_pan('untrimmed.mp4')} -c copy a.mp4")
    assert enhance_and_count(Path("a.mp4")) == ("", 40)


def test_capture_that_starts_mid_stream_keeps_decodable_frames(encode_pan, enhance_and_count):
    path = encode_pan("a.mts")
    data = path.read_bytes()
    path.write_bytes(data[len(data) // TS_PACKET_SIZE // 3 * TS_PACKET_SIZE :])
    assert 15 <= enhance_and_count(path)[1] < 60


def test_joined_recordings_are_consecutive_with_audio(encode_pan, enhance_and_count):
    path = encode_pan("a.mts")
    path.write_bytes(2 * path.read_bytes())
    assert enhance_and_count(path) == ("", 120)
    assert decode_frames("enhanced/a.mp4")[-1].time == pytest.approx(4.8, abs=0.15)
    assert read_audio_packets("enhanced/a.mp4")[-1][0] == pytest.approx(4.8, abs=0.15)


def test_frame_size_change_is_scaled_to_first_size(encode_pan, enhance_and_count):
    path = encode_pan("a.ts")
    path.write_bytes(path.read_bytes() + encode_pan("b.ts", "-s 256x192").read_bytes())
    assert enhance_and_count(path) == ("its frame size changes, and all is scaled to 128x96", 120)
    frames = read_rgb_frames("enhanced/a.mp4").astype(float)
    assert np.abs(frames[90] - frames[30]).mean() < 12


def measure_combing(frames):
    """Return the mean vertical second difference of green, relative to its standard deviation."""
    green = frames[..., 1].astype(float)
    return np.abs(np.diff(green, 2, axis=1)).mean() / green.std()


def test_interlaced_frames_are_deinterlaced(encode_pan, enhance_and_count):
    path = encode_pan("a.mts", "-vf tinterlace=interleave_top -flags +ildct+ilme")
    assert enhance_and_count(path) == ("it was deinterlaced", 30)
    input_combing = measure_combing(read_rgb_frames(path))
    assert measure_combing(read_rgb_frames("enhanced/a.mp4")) < input_combing / 2
    assert not decode_frames("enhanced/a.mp4")[0].interlaced_frame


@pytest.mark.parametrize("name", SWEEP["FORMATS"])
def test_damage_sweep_keeps_every_decodable_frame(run_command, tmp_path, name):
    run_command("ffmpeg -version")  # skips the test if ffmpeg is not installed
    intact, *cases = SWEEP["run_sweep"](name, tmp_path, position_count=2, seed=1)
    assert intact.actual_count == SWEEP["FRAME_COUNT"]
    assert all("re-encoded as AAC" in message for message in intact.messages)
    assert any(0 < case.expected_count < SWEEP["FRAME_COUNT"] for case in cases)
    assert [case for case in cases if not case.has_passed] == []


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "aac"), ("a.mp4", "ac3")])
def test_invalid_audio_packet_costs_no_other_packet(encode_pan, name, codec):
    path = encode_pan(name, f"-c:a {codec}")
    packets = [data for _, data in read_audio_packets(path)]
    data = path.read_bytes()
    damaged = next(packet for packet in packets[len(packets) // 2 :] if packet[:32] in data)
    start = data.index(damaged[:32])
    fill_with_zeros(path, start, start + 32)
    result, notes = transcode_unchanged(path)
    assert len(decode_frames(result)) == 60
    intact_count = sum(data in packets for _, data in read_audio_packets(path))
    assert len(read_audio_packets(result)) == intact_count > 0.95 * len(packets)
    (note,) = notes
    assert note.startswith("audio track 1 is damaged, from 1.")


def test_error_in_last_packets_costs_no_later_frame(encode_pan):
    path = encode_pan("a.mkv", "-g 1")
    fill_with_zeros(path, *find_packet_range(path, 58))
    result, notes = transcode_unchanged(path)
    assert [round(25 * frame.time) for frame in decode_frames(result)] == [*range(58), 59]
    assert [note.partition(",")[0] for note in notes] == ["1 frame could not be decoded"]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_frames_that_demuxer_skips_are_reported_as_missing(encode_pan, name):
    path = encode_pan(name, "-g 1 -an")
    middle = path.stat().st_size // 2
    fill_with_zeros(path, middle, middle + 12_000)
    result, notes = transcode_unchanged(path)
    counts = re.findall(r"(\d+) frames? (?:could not|missing)", "; ".join(notes))
    assert any("missing from the recording" in note for note in notes)
    assert sum(map(int, counts)) == 60 - len(decode_frames(result))


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_truncation_near_end_is_reported(encode_pan, name):
    path = encode_pan(name, "-g 1 -an")
    with av.open(name) as container:
        position = list(container.demux(video=0))[56].pos
    path.write_bytes(path.read_bytes()[: position + 3])
    result, notes = transcode_unchanged(path)
    assert len(decode_frames(result)) == 56
    assert [note[:9] for note in notes] == ["cut short"]


def test_unreadable_fragment_is_reported(encode_pan):
    path = encode_pan("a.mp4", "-movflags frag_keyframe+empty_moov")
    start = path.read_bytes().rindex(b"moof") - 4
    fill_with_zeros(path, start, start + 64)
    result, notes = transcode_unchanged(path)
    assert len(decode_frames(result)) < 60
    assert [note[:9] for note in notes] == ["cut short"]
