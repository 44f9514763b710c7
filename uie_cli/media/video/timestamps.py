"""Map the packet timestamps of joined or restarted recordings onto one timeline."""

import errno
from collections.abc import Iterator
from typing import Any, NamedTuple

import av

# These formats store the recorder's clock, which starts at any value and can be reset.
RUNNING_CLOCK_FORMATS = ("mpegts", "mpeg")
# A step in a stream's DTS outside these bounds, in seconds, starts a new recording.
MAX_BACKWARD_STEP = 0.1
MAX_FORWARD_STEP = 10.0
MAX_CONSECUTIVE_ERRORS = 100  # then the demuxer is assumed to be stuck
# An audio stream that starts or resumes this far from the timeline's end may belong to a recording
# whose video has not been demuxed yet. Its packets are deferred for this many video packets.
MAX_INTERLEAVE_SECONDS = 1.0
DEFERRAL_VIDEO_PACKETS = 4
MAX_DEFERRED_PACKETS = 256


class _StreamClock(NamedTuple):
    recording_index: int
    time: float  # the stream's last DTS in seconds, as stored

    def is_continued_by(self, time: float) -> bool:
        return self.time - MAX_BACKWARD_STEP <= time < self.time + MAX_FORWARD_STEP


class TimestampNormalizer:
    """Demuxes `container` onto one timeline. A running clock is shifted to start at zero.

    Times are in seconds on that timeline. `end_time` is the latest end of any packet so far.
    `join_times` has the start of each recording but the first, and `error_times` the position of
    each demuxer error.
    """

    def __init__(self, container: Any) -> None:
        self.container = container
        self.end_time = 0.0
        self.join_times: list[float] = []
        self.error_times: list[float] = []
        self.has_running_clock = container.format.name in RUNNING_CLOCK_FORMATS
        # One offset in seconds for each recording in the file. All streams use the same offsets,
        # which keeps them synchronized.
        self.offsets = [-(container.start_time or 0) / av.time_base]
        # By stream index: the clock after the last packet, and before it if that packet jumped.
        self.clocks: dict[int, _StreamClock] = {}
        self.clocks_before_jump: dict[int, _StreamClock] = {}
        self.video_clock: _StreamClock | None = None

    def append_container(self, container: Any) -> None:
        """Continue the timeline with `container`, which is the next segment of the same file."""
        self.container = container
        self.clocks.clear()
        self.clocks_before_jump.clear()
        video, clock = container.streams.best("video"), self.video_clock
        if clock and video and video.start_time is not None:
            video_start = float(video.start_time * video.time_base)
            if clock.time < video_start and clock.is_continued_by(video_start):
                return
        self._start_recording((container.start_time or 0) / av.time_base)

    def _start_recording(self, stored_start_time: float) -> int:
        self.offsets.append(self.end_time - stored_start_time)
        self.join_times.append(self.end_time)
        return len(self.offsets) - 1

    def _select_recording(self, packet: Any) -> int:
        """Return the index of the recording that `packet` belongs to, which may be a new one."""
        index, time_base = packet.stream.index, float(packet.time_base)
        time, latest = packet.dts * time_base, len(self.offsets) - 1
        clock = self.clocks.get(index)
        clock_before_jump = self.clocks_before_jump.pop(index, None)
        # Gaps in a sparse stream, such as subtitles, do not indicate a reset.
        if clock is None or packet.stream.type not in ("video", "audio"):
            return latest
        if clock.is_continued_by(time):
            return clock.recording_index
        if clock_before_jump and clock_before_jump.is_continued_by(time):
            return clock_before_jump.recording_index  # the jump was one corrupt timestamp
        self.clocks_before_jump[index] = clock
        is_near_end = abs(time + self.offsets[latest] - self.end_time) < MAX_FORWARD_STEP
        if clock.recording_index < latest and is_near_end:
            return latest  # another stream has already started this recording
        return self._start_recording(packet.pts * time_base)

    def _shift_packet(self, packet: Any) -> None:
        if packet.pts is None:
            packet.dts = None  # it would remain on the stored clock
            return
        if packet.dts is None:
            packet.dts = packet.pts
        time_base = float(packet.time_base)
        clock = _StreamClock(self._select_recording(packet), packet.dts * time_base)
        self.clocks[packet.stream.index] = clock
        if packet.stream.type == "video":
            self.video_clock = clock
        offset = round(self.offsets[clock.recording_index] / time_base)
        packet.pts += offset
        packet.dts += offset

    def _demux_past_errors(self) -> Iterator[Any]:
        error_count = 0
        while error_count < MAX_CONSECUTIVE_ERRORS:
            try:
                for packet in self.container.demux():
                    error_count = 0
                    yield packet
            except IndexError:  # PyAV's end of file, if a stream appeared after it was opened
                return
            except av.FFmpegError as error:
                # Demuxers also return -1 for invalid data, which PyAV reports as EPERM.
                if isinstance(error, OSError | MemoryError) and error.errno != errno.EPERM:
                    raise
                if error_count == 0:
                    self.error_times.append(self.end_time)
                error_count += 1
            else:
                return

    def _is_resuming_audio(self, packet: Any) -> bool:
        if packet.stream.type != "audio" or packet.dts is None:
            return False
        time = float(packet.dts * packet.time_base)
        clock = self.clocks.get(packet.stream.index)
        if clock is None:
            clock = _StreamClock(len(self.offsets) - 1, time)
        elif clock.is_continued_by(time):
            return False
        shifted_time = clock.time + self.offsets[clock.recording_index]
        return abs(shifted_time - self.end_time) > MAX_INTERLEAVE_SECONDS

    def _defer_resuming_audio(self, packets: Iterator[Any]) -> Iterator[Any]:
        """Reorder `packets` so that the video starts a recording before such audio joins it."""
        deferred: list[Any] = []
        video_count = 0
        for packet in packets:
            if packet.stream.type == "audio" and (deferred or self._is_resuming_audio(packet)):
                deferred.append(packet)
            else:
                yield packet
            if deferred and packet.stream.type == "video":
                video_count += 1
            if video_count == DEFERRAL_VIDEO_PACKETS or len(deferred) == MAX_DEFERRED_PACKETS:
                yield from deferred
                deferred, video_count = [], 0
        yield from deferred

    def iter_packets(self) -> Iterator[Any]:
        """Yield the non-empty packets of all streams, in file order."""
        packets = self._demux_past_errors()
        if self.has_running_clock:
            packets = self._defer_resuming_audio(packets)
        for packet in packets:
            if self.has_running_clock:
                self._shift_packet(packet)
            if packet.pts is not None:
                packet_end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self.end_time = max(self.end_time, packet_end)
            if packet.size:
                yield packet
