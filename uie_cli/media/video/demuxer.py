"""Read the packets of all segments of a file, and collect the demuxer's evidence of damage."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av

from uie_cli.media.video.container import Segment, open_segment
from uie_cli.media.video.matroska import find_media_end
from uie_cli.media.video.mp4_layout import has_unreadable_fragments
from uie_cli.media.video.timestamps import TimestampNormalizer
from uie_cli.media.video.transport_stream import is_last_packet_partial

# For other formats FFmpeg estimates the duration, so a shorter stream is no evidence of damage.
DECLARED_DURATION_FORMATS = ("mov", "matroska", "avi", "asf", "flv", "mxf")
DURATION_TOLERANCE_SECONDS = 0.5
# After invalid data these demuxers search for the next packet, and return no error.
RESYNCHRONIZING_FORMATS = ("matroska", "avi", "flv")
MAX_PACKET_OVERHEAD = 256  # bytes between two packets of those formats


class TrackId(NamedTuple):
    """Identifies a stream across segments, in which its index and PID can differ."""

    type: str
    ordinal: int  # among the streams of its type


MAIN_VIDEO = TrackId("video", 0)


def get_format_name(container: Any) -> str:
    """Return the first name of the container's demuxer, such as "mov" for MP4."""
    return str(container.format.name.partition(",")[0])


def assign_track_ids(container: Any) -> list[TrackId]:
    """Return the ID of each stream of `container`. FFmpeg's best video stream is `MAIN_VIDEO`."""
    main_video = container.streams.best("video")
    counts = Counter({MAIN_VIDEO.type: 1})
    track_ids = []
    for stream in container.streams:
        if main_video is not None and stream.index == main_video.index:
            track_ids.append(MAIN_VIDEO)
        else:
            track_ids.append(TrackId(stream.type, counts[stream.type]))
            counts[stream.type] += 1
    return track_ids


def _get_declared_duration(container: Any) -> float:
    """Return the duration in seconds that the file's header states, or else 0."""
    format_name = get_format_name(container)
    if format_name == "avi":  # FFmpeg scales the duration of a truncated AVI to its size
        stream = container.streams.best("video")
        return float(stream.frames * stream.time_base)
    is_declared = format_name in DECLARED_DURATION_FORMATS
    return (container.duration or 0) / av.time_base if is_declared else 0.0


def _has_broken_end(path: Path, format_name: str) -> bool:
    """Return whether a file that may declare no duration ends with an incomplete structure."""
    if format_name == "mov":
        return has_unreadable_fragments(path)
    return format_name == "mpegts" and is_last_packet_partial(path)


class Demuxer:
    """One pass over the packets of `segments`, on one timeline.

    Times are in seconds. `suspect_times` are where data may have been lost, `error_times` where
    it certainly was, and `join_times` where another recording starts. `truncation_note` is set
    at the end if the file is shorter than it declares.
    """

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.suspect_times: list[float] = []
        self.error_times: list[float] = []
        self.join_times: list[float] = []
        self.truncation_note: str | None = None

    def iter_packets(self) -> Iterator[tuple[TrackId, Any]]:
        """Yield each packet with its track. Its `stream` is valid until the next is requested."""
        normalizer = None
        for segment in self.segments:
            with open_segment(segment) as container:
                if normalizer is None:
                    normalizer = TimestampNormalizer(container)
                    self.error_times, self.join_times = (
                        normalizer.error_times,
                        normalizer.join_times,
                    )
                else:
                    normalizer.append_container(container)
                yield from self._iter_segment_packets(segment, normalizer)

    def _iter_segment_packets(
        self, segment: Segment, normalizer: TimestampNormalizer
    ) -> Iterator[tuple[TrackId, Any]]:
        container = normalizer.container
        track_ids, format_name = assign_track_ids(container), get_format_name(container)
        video_packet_count = 0
        next_position = None
        for packet in normalizer.iter_packets():
            has_skipped_data = False
            if format_name in RESYNCHRONIZING_FORMATS and packet.pos is not None:
                skipped_size = packet.pos - (next_position or packet.pos)
                has_skipped_data = skipped_size > MAX_PACKET_OVERHEAD
                next_position = max(packet.pos, next_position or 0) + packet.size
            if packet.is_corrupt or has_skipped_data:
                self.suspect_times.append(normalizer.end_time)
            track_id = track_ids[packet.stream.index]
            video_packet_count += track_id == MAIN_VIDEO
            yield track_id, packet
        end_time = normalizer.end_time
        declared_duration = _get_declared_duration(container)
        is_truncated = 0 < end_time < declared_duration - DURATION_TOLERANCE_SECONDS
        if format_name == "mov":
            is_truncated |= video_packet_count < len(container.streams.best("video").index_entries)
        elif format_name == "matroska" and end_time < declared_duration and next_position:
            unread_size = (find_media_end(segment.path) or 0) - next_position
            is_truncated |= unread_size > MAX_PACKET_OVERHEAD
        if is_truncated:
            self.truncation_note = (
                f"cut short: it ends at {end_time:.2f} s of {declared_duration:.2f} s"
            )
        elif segment == self.segments[-1] and _has_broken_end(segment.path, format_name):
            self.error_times.append(end_time)
