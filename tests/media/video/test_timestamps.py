"""Properties of `TimestampNormalizer`, on generated sequences of joined recordings."""

from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

import av
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from uie_cli.media.video.timestamps import TimestampNormalizer

TICKS_PER_SECOND = 90_000
FRAME_TICKS = 3600
VIDEO = SimpleNamespace(index=0, type="video")
AUDIO = SimpleNamespace(index=1, type="audio")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


class Recording(NamedTuple):
    clock_jump: int  # from the start of the previous recording, in ticks
    frame_count: int
    audio_delay: int  # in ticks


recordings_strategy = st.lists(
    st.builds(
        Recording,
        clock_jump=st.integers(-(2**31), -TICKS_PER_SECOND)
        | st.integers(15 * TICKS_PER_SECOND, 2**31),
        frame_count=st.integers(1, 12),
        audio_delay=st.integers(0, FRAME_TICKS - 1),
    ),
    min_size=1,
    max_size=4,
)


def make_container(recordings, format_name):
    """Return a mock container, with one video and one audio packet for each frame."""
    packets, start = [], 0
    for recording in recordings:
        start += recording.clock_jump
        for index in range(recording.frame_count):
            for stream, delay in (VIDEO, 0), (AUDIO, recording.audio_delay):
                time = start + index * FRAME_TICKS + delay
                packet = SimpleNamespace(stream=stream, pts=time, dts=time, duration=FRAME_TICKS)
                packet.size, packet.time_base = 1, Fraction(1, TICKS_PER_SECOND)
                packets.append(packet)
    return SimpleNamespace(
        format=SimpleNamespace(name=format_name),
        start_time=round(packets[0].pts * av.time_base / TICKS_PER_SECOND),
        demux=lambda: iter(packets),
    )


def normalize_timestamps(container):
    """Return the PTS of the video packets and of the audio packets."""
    packets = list(TimestampNormalizer(container).iter_packets())
    return [
        np.array([packet.pts for packet in packets if packet.stream is stream])
        for stream in (VIDEO, AUDIO)
    ]


@seeded
@given(recordings_strategy)
def test_joined_recordings_start_at_zero_without_gap_or_overlap(recordings):
    video_pts, _ = normalize_timestamps(make_container(recordings, "mpegts"))
    expected, start = [], 0
    for recording in recordings:
        expected += [start + index * FRAME_TICKS for index in range(recording.frame_count)]
        start += recording.frame_count * FRAME_TICKS + recording.audio_delay
    assert video_pts.tolist() == expected


@seeded
@given(recordings_strategy)
def test_joined_recordings_keep_audio_synchronized(recordings):
    video_pts, audio_pts = normalize_timestamps(make_container(recordings, "mpegts"))
    expected = [item.audio_delay for item in recordings for _ in range(item.frame_count)]
    assert (audio_pts - video_pts).tolist() == expected


@seeded
@given(recordings_strategy)
def test_timestamps_of_indexed_container_are_unchanged(recordings):
    container = make_container(recordings, "matroska,webm")
    expected = [packet.pts for packet in container.demux() if packet.stream is VIDEO]
    assert normalize_timestamps(container)[0].tolist() == expected


@seeded
@given(st.integers(1, 10), st.integers(15 * TICKS_PER_SECOND, 2**32), st.sampled_from([-1, 1]))
def test_one_corrupt_timestamp_does_not_shift_later_packets(index, error, sign):
    container = make_container([Recording(0, 12, 1000)], "mpegts")
    corrupt_packet = list(container.demux())[2 * index]
    corrupt_packet.pts = corrupt_packet.dts = corrupt_packet.pts + sign * error
    video_pts, audio_pts = normalize_timestamps(container)
    expected = FRAME_TICKS * np.arange(12)
    assert np.delete(video_pts, index).tolist() == np.delete(expected, index).tolist()
    assert audio_pts.tolist() == (expected + 1000).tolist()


def test_demuxing_continues_after_invalid_data():
    container = make_container([Recording(0, 4, 0)], "matroska,webm")
    packets = container.demux()

    def demux_with_error():
        for packet in packets:
            if packet.stream is AUDIO and packet.pts == FRAME_TICKS:
                raise av.InvalidDataError(1094995529, "Invalid data found when processing input")
            yield packet

    container.demux = demux_with_error
    video_pts, audio_pts = normalize_timestamps(container)
    assert (len(video_pts), len(audio_pts)) == (4, 3)
