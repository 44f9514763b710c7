"""Decode the main video stream past any damage, and give each frame its presentation time."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

import av

from uie_cli.media.video.container import Segment
from uie_cli.media.video.decode_errors import DecodeErrorTracker
from uie_cli.media.video.demuxer import MAIN_VIDEO, Demuxer, TrackId, get_format_name

PacketCallback = Callable[[TrackId, Any], None]

# These formats store no PTS. What FFmpeg generates for them is wrong if frames are reordered.
DTS_ONLY_FORMATS = ("avi", "asf", "h264", "hevc", "m4v", "mpegvideo")
MAX_REORDER_PACKETS = 17  # a frame and the 16 B-frames that can be presented before it
MAX_DELAY_PACKETS = 64  # in the decoder, from reordering, frame threads and field coding


class DecodedFrame(NamedTuple):
    """A frame whose `pts` and `duration` are in the stream's time base."""

    av_frame: av.VideoFrame
    pts: int
    duration: int


@dataclass
class _PendingPacket:
    """A packet whose frame has not come out of the decoder."""

    pts: int | None
    time: float  # in seconds, for notes


class VideoDecoder:
    """One pass over the main video stream of `segments`.

    `time_base` and the nominal `frame_rate` are the stream's. `notes` describes any damage, once
    `iter_frames` is exhausted.
    """

    def __init__(
        self, segments: Sequence[Segment], time_base: Fraction, frame_rate: Fraction
    ) -> None:
        self.segments, self.time_base = segments, time_base
        self.frame_duration = max(round(1 / frame_rate / time_base), 1)
        self.tracker = DecodeErrorTracker(float(1 / frame_rate))
        self.notes: list[str] = []
        self.context: Any = None
        # Packets go to the decoder with their index as PTS, which identifies each frame's packet.
        self.pending: dict[int, _PendingPacket] = {}
        self.packet_count = 0
        self.keyframe_indices = deque([0], maxlen=MAX_DELAY_PACKETS + 1)
        self.packet_time = 0.0
        self.previous_packet_pts: int | None = None
        self.previous_frame_pts: int | None = None
        self.has_reordered_pts = False
        self.is_field_coded = False

    def iter_frames(self, on_other_packet: PacketCallback | None = None) -> Generator[DecodedFrame]:
        """Yield frames with strictly increasing PTS. `on_other_packet` gets the other tracks."""
        demuxer = Demuxer(self.segments)
        for track_id, packet in demuxer.iter_packets():
            if track_id != MAIN_VIDEO:
                if on_other_packet:
                    on_other_packet(track_id, packet)
                continue
            context = packet.stream.codec_context
            if context and (self.context is None or context.name != self.context.name):
                yield from self._flush_decoder()
                self.context = context
                context.thread_type = "AUTO"
                self.keyframe_indices.extend([self.packet_count] * (MAX_DELAY_PACKETS + 1))
            self._register_packet(packet)
            if context:
                yield from map(self._assign_pts, self._decode_packet(self.context, packet))
            else:
                self.tracker.error_times.append(self.packet_time)
        yield from self._flush_decoder()
        self.notes = self.tracker.collect_notes(demuxer, is_field_coded=self.is_field_coded)

    def _register_packet(self, packet: Any) -> None:
        is_dts_only = get_format_name(packet.stream.container) in DTS_ONLY_FORMATS
        pts = packet.dts if is_dts_only else packet.pts
        if pts is None:
            self.packet_time += self.tracker.frame_duration if self.packet_count else 0
        else:
            self.packet_time = float(pts * self.time_base)
            if self.previous_packet_pts is not None and pts < self.previous_packet_pts:
                self.has_reordered_pts = True
            self.previous_packet_pts = pts
        if packet.is_keyframe:
            self.keyframe_indices.append(self.packet_count)
        elif self.packet_count == 0:  # the recording starts inside a GOP
            self.tracker.error_times.append(self.packet_time)
        if not packet.is_discard:  # outside an MP4 edit list
            self.pending[self.packet_count] = _PendingPacket(pts, self.packet_time)
        packet.pts = self.packet_count
        self.packet_count += 1

    def _decode_packet(self, context: Any, packet: Any) -> list[av.VideoFrame]:
        try:
            return list(context.decode(packet))
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self.tracker.error_times.append(self.packet_time)
            return []

    def _flush_decoder(self) -> Iterator[DecodedFrame]:
        if self.context is None:
            return
        yield from map(self._assign_pts, self._decode_packet(self.context, None))
        if any(index >= self.packet_count - MAX_DELAY_PACKETS for index in self.pending):
            for frame in self._decode_last_packets():
                if frame.pts in self.pending:
                    yield self._assign_pts(frame)
        self._expire_packets(self.packet_count)

    def _decode_last_packets(self) -> Iterator[av.VideoFrame]:
        """Decode the last packets again, without frame threads.

        With frame threads, an error in one of them is raised while the decoder is flushed. PyAV
        cannot resume a flush, so the intact frames behind the error would be lost.
        """
        first_delayed = self.packet_count - MAX_DELAY_PACKETS
        earlier_keyframes = [index for index in self.keyframe_indices if index <= first_delayed]
        start = max(earlier_keyframes, default=self.keyframe_indices[0])
        pairs = Demuxer(self.segments).iter_packets()
        packets = (packet for track_id, packet in pairs if track_id == MAIN_VIDEO)
        context = None
        for index, packet in islice(enumerate(packets), start, self.packet_count):
            if context is None:
                context = packet.stream.codec_context
                context.thread_type = "SLICE"
            packet.pts = index
            yield from self._decode_packet(context, packet)
        if context is not None:
            yield from self._decode_packet(context, None)

    def _expire_packets(self, before_index: int) -> None:
        """Record that the pending packets before `before_index` gave no frame."""
        for index in [index for index in self.pending if index < before_index]:
            self.tracker.undecoded_times.append(self.pending.pop(index).time)

    def _is_field_pair(self, frame: av.VideoFrame) -> bool:
        """Return whether `frame` came from two packets, each with the duration of one field."""
        frame_rate = self.context.framerate
        if not (frame.interlaced_frame and frame.duration and frame_rate):
            return False
        return bool(frame.duration * self.time_base * frame_rate < 0.75)

    def _pop_pts(self, index: int, *, is_keyframe: bool) -> int | None:
        """Return the PTS for the frame of packet `index`, which is the next to be presented."""
        packet = self.pending.pop(index, None)
        if packet is None or packet.pts is None:
            return None
        if self.has_reordered_pts or not self.context.has_b_frames:
            self._expire_packets(index - MAX_DELAY_PACKETS)
            return packet.pts
        # The decoder reorders frames, but the timestamps are in decoding order. So this frame takes
        # the earliest unused timestamp, and leaves its own to the packet that had that one.
        self._expire_packets(index if is_keyframe else index - MAX_REORDER_PACKETS)
        timed = [other for other in (packet, *self.pending.values()) if other.pts is not None]
        earliest = min(timed, key=lambda other: other.pts or 0)
        pts, earliest.pts = earliest.pts, packet.pts
        return pts

    def _assign_pts(self, frame: av.VideoFrame) -> DecodedFrame:
        duration = frame.duration or self.frame_duration
        if frame.pts is not None and self._is_field_pair(frame):
            self.is_field_coded = True
            self.pending.pop(frame.pts + 1, None)
            duration *= 2
            self.tracker.frame_duration = float(duration * self.time_base)
        pts = None if frame.pts is None else self._pop_pts(frame.pts, is_keyframe=frame.key_frame)
        previous_pts = self.previous_frame_pts
        if pts is None:
            pts = 0 if previous_pts is None else previous_pts + duration
        elif previous_pts is not None and pts <= previous_pts:
            # Half a step, so that later frames catch up with their timestamps and with the audio.
            pts = previous_pts + max(self.frame_duration // 2, 1)
        frame.pts = self.previous_frame_pts = pts
        self.tracker.record_frame(float(pts * self.time_base), is_corrupt=frame.is_corrupt)
        return DecodedFrame(frame, pts, duration)
