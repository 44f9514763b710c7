"""Describe the damage in a video stream: lost, missing and corrupt frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from uie_cli.media.video.demuxer import Demuxer

MAX_REPORTED_RANGES = 3
RANGE_MERGE_SECONDS = 0.5  # time ranges that are closer than this are reported as one
# Evidence of damage explains a gap within this distance. Streams are interleaved loosely.
MAX_EVIDENCE_DISTANCE_SECONDS = 1.0


class FrameRanges:
    """A count of frames, and the first few time ranges that contain them."""

    def __init__(self) -> None:
        self.frame_count = 0.0  # a field counts as half
        self.ranges: list[list[float]] = []

    def add_range(self, start: float, end: float, frame_count: float = 1) -> None:
        """Add frames from `start` to `end` seconds. Ranges must be added in order of time."""
        self.frame_count += frame_count
        if self.ranges and start < self.ranges[-1][1] + RANGE_MERGE_SECONDS:
            self.ranges[-1][1] = max(end, self.ranges[-1][1])
        elif len(self.ranges) <= MAX_REPORTED_RANGES:
            self.ranges.append([max(start, 0), end])

    def format_times(self) -> str:
        """Return the ranges as text, such as "0.00 to 0.04 s, 1.20 to 1.60 s"."""
        times = ", ".join(
            f"{start:.2f} to {max(end, start):.2f} s"
            for start, end in self.ranges[:MAX_REPORTED_RANGES]
        )
        return f"{times} and later" if len(self.ranges) > MAX_REPORTED_RANGES else times

    def format_note(self, description: str) -> str:
        """Return "N frames `description`, from TIMES"."""
        count = max(round(self.frame_count), 1)
        noun = "frame" if count == 1 else "frames"
        return f"{count} {noun} {description}, from {self.format_times()}"


def _count_in_range(sorted_times: Sequence[float], start: float, end: float) -> int:
    return bisect_right(sorted_times, end) - bisect_left(sorted_times, start)


def _is_near_evidence(evidence_times: Sequence[float], start: float, end: float) -> bool:
    margin = MAX_EVIDENCE_DISTANCE_SECONDS
    return _count_in_range(evidence_times, start - margin, end + margin) > 0


class DecodeErrorTracker:
    """Collects what a decoder observes. Times and the nominal `frame_duration` are in seconds.

    Intact videos also have packets that give no frame, and gaps between frames. Either is reported
    only if the decoder or the demuxer has evidence of damage.
    """

    def __init__(self, frame_duration: float) -> None:
        self.frame_duration = frame_duration
        self.corrupt = FrameRanges()
        self.error_times: list[float] = []
        self.undecoded_times: list[float] = []  # of packets that gave no frame
        self.gaps: list[tuple[float, float]] = []  # the times of the frames before and after
        self.previous_time: float | None = None

    def record_frame(self, time: float, *, is_corrupt: bool) -> None:
        """Record the next frame in presentation order."""
        if is_corrupt:
            self.corrupt.add_range(time, time + self.frame_duration)
            self.error_times.append(time)
        if self.previous_time is not None and time - self.previous_time > 1.5 * self.frame_duration:
            self.gaps.append((self.previous_time, time))
        self.previous_time = time

    def _find_missing_frames(
        self, evidence_times: list[float], join_times: list[float], frames_per_packet: float
    ) -> FrameRanges:
        """Return the frames for which the demuxer gave no packet, in gaps near the evidence."""
        missing = FrameRanges()
        for before, after in self.gaps:
            has_evidence = _is_near_evidence(evidence_times, before, after)
            if has_evidence and not _count_in_range(join_times, before, after):
                undecoded_count = _count_in_range(self.undecoded_times, before, after)
                gap_count = round((after - before) / self.frame_duration) - 1
                if (count := gap_count - undecoded_count * frames_per_packet) >= 1:
                    missing.add_range(before + self.frame_duration, after, count)
        return missing

    def collect_notes(self, demuxer: Demuxer, *, is_field_coded: bool) -> list[str]:
        """Return one note for each type of damage, once `demuxer` has reached the end."""
        frames_per_packet = 0.5 if is_field_coded else 1
        evidence_times = sorted(self.error_times + demuxer.error_times + demuxer.suspect_times)
        self.undecoded_times.sort()
        lost = FrameRanges()
        has_errors = bool(self.error_times or demuxer.error_times)
        for time in self.undecoded_times:
            if has_errors or _is_near_evidence(evidence_times, time, time):
                lost.add_range(time, time + self.frame_duration, frames_per_packet)
        missing = self._find_missing_frames(evidence_times, demuxer.join_times, frames_per_packet)
        descriptions = (
            (lost, "could not be decoded"),
            (missing, "missing from the recording"),
            (self.corrupt, "damaged, with errors concealed by the decoder"),
        )
        notes = [ranges.format_note(text) for ranges, text in descriptions if ranges.frame_count]
        if demuxer.truncation_note:
            notes.append(demuxer.truncation_note)
        elif demuxer.error_times:
            notes.append(f"cut short or damaged: unreadable data at {demuxer.error_times[0]:.2f} s")
        return notes
