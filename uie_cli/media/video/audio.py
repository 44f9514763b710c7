"""Check audio tracks by decoding them, and re-encode those that cannot be copied."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import av

from uie_cli.media.video.container import Segment
from uie_cli.media.video.demuxer import Demuxer, TrackId

AAC_SAMPLE_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
AAC_BIT_RATE_PER_CHANNEL = 128_000
AAC_MAX_CHANNELS = 8
MIN_FORMAT_FRAMES = 5  # a format that fewer frames have is attributed to corrupt headers


class AudioFormat(NamedTuple):
    """The parameters that must be constant in a track of MP4, MOV or Matroska."""

    codec_name: str
    sample_rate: int
    channel_count: int

    @classmethod
    def from_stream(cls, stream: Any) -> "AudioFormat":
        """Return the format of the frame that `stream` decoded last, or else its probed format."""
        context = stream.codec_context
        return cls(context.codec.canonical_name, context.sample_rate, context.channels)


def decode_audio_packet(packet: Any) -> list[av.AudioFrame] | None:
    """Return the frames of `packet`, or None if it is invalid."""
    try:
        return list(packet.decode()) if packet.stream.codec_context else None
    except av.FFmpegError:
        return None


def scan_audio_formats(segments: Sequence[Segment]) -> dict[TrackId, list[AudioFormat]]:
    """Decode every audio track, and return its formats. Tracks with no valid frame are omitted."""
    counts: dict[TrackId, Counter[AudioFormat]] = defaultdict(Counter)
    for track_id, packet in Demuxer(segments).iter_packets():
        if track_id.type == "audio" and decode_audio_packet(packet):
            counts[track_id][AudioFormat.from_stream(packet.stream)] += 1
    formats = {}
    for track_id, counter in counts.items():
        (main_format, _), *others = counter.most_common()
        formats[track_id] = [main_format, *(key for key, n in others if n >= MIN_FORMAT_FRAMES)]
    return formats


class AacEncoder:
    """Adds an AAC stream to `output`, with the highest rate and channel count of `formats`."""

    def __init__(self, output: Any, formats: Sequence[AudioFormat]) -> None:
        sample_rate = max(item.sample_rate for item in formats)
        self.sample_rate = sample_rate if sample_rate in AAC_SAMPLE_RATES else 48000
        channel_count = min(max(item.channel_count for item in formats), AAC_MAX_CHANNELS)
        self.layout = av.AudioLayout(f"{channel_count}c")
        bit_rate = min(AAC_BIT_RATE_PER_CHANNEL, 4 * self.sample_rate) * channel_count
        self.stream = output.add_stream(
            "aac", self.sample_rate, layout=self.layout, bit_rate=bit_rate
        )
        self.resampler: av.AudioResampler | None = None
        self.input_parameters: tuple[str, str, int] | None = None

    def _encode_resampled(self, frames: Iterable[av.AudioFrame]) -> list[Any]:
        packets = []
        for frame in frames:
            if frame.time is not None:
                frame.pts = round(frame.time * self.sample_rate)
            frame.time_base = Fraction(1, self.sample_rate)
            packets += self.stream.encode(frame)
        return packets

    def _flush_resampler(self) -> list[Any]:
        return self._encode_resampled(self.resampler.resample(None)) if self.resampler else []

    def encode_frame(self, frame: av.AudioFrame) -> list[Any]:
        """Return the packets that are ready after `frame`, which may have any format."""
        packets = []
        parameters = frame.format.name, frame.layout.name, frame.sample_rate
        if self.resampler is None or parameters != self.input_parameters:
            packets = self._flush_resampler()
            self.resampler = av.AudioResampler("fltp", self.layout, self.sample_rate)
            self.input_parameters = parameters
        return packets + self._encode_resampled(self.resampler.resample(frame))

    def flush_packets(self) -> list[Any]:
        """Return the remaining packets."""
        return self._flush_resampler() + list(self.stream.encode())
