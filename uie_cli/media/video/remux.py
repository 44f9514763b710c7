"""Copy a video's other tracks to the output: audio, subtitles, telemetry and chapters."""

from dataclasses import dataclass, field
from typing import Any

import av

from uie_cli.media.video.audio import AacEncoder, AudioFormat, decode_audio_packet
from uie_cli.media.video.container import has_codec_parameters
from uie_cli.media.video.decode_errors import FrameRanges
from uie_cli.media.video.demuxer import TrackId

# The MP4 muxer parses these, and one invalid packet fails the file.
MUXER_PARSED_CODECS = ("ac3", "eac3", "truehd")


@dataclass
class _OutputTrack:
    label: str  # for notes, such as "audio track 1"
    stream: Any
    encoder: AacEncoder | None = None
    # If set, each packet is decoded first, and is copied only if it has this format.
    required_format: AudioFormat | None = None
    previous_dts: int | None = None
    previous_time: float = 0.0
    dropped: FrameRanges = field(default_factory=FrameRanges)


class StreamRemuxer:
    """Adds tracks to the container `output`, and muxes their packets.

    `chapters` are those of the source. `audio_formats` is the result of `scan_audio_formats`, or
    None if the source's header fixes each track's format. A damaged packet is dropped, and affects
    no other packet or track.
    """

    def __init__(
        self,
        output: Any,
        chapters: list[Any],
        audio_formats: dict[TrackId, list[AudioFormat]] | None,
    ) -> None:
        self.output, self.chapters, self.audio_formats = output, chapters, audio_formats
        self.is_matroska: bool = output.format.name == "matroska"
        self.notes: list[str] = []
        self.tracks: dict[TrackId, _OutputTrack] = {}
        self.video_tags: dict[str, str] = {}  # FFmpeg builds a timecode track from "timecode"
        output.set_chapters(chapters)

    def add_passthrough_stream(self, track_id: TrackId, stream: Any) -> None:
        """Add the source's `stream` to the output: as a copy if possible, or else as AAC."""
        context, label = stream.codec_context, f"{stream.type} track {stream.index}"
        codec_name = context.codec.canonical_name if context else None
        track = None
        if stream.type == "audio" and context:
            track = self._add_audio_track(track_id, stream, label)
        elif self._is_copyable(stream, codec_name):
            track = _OutputTrack(label, self.output.add_stream_from_template(stream, opaque=True))
        if track is None:
            self._drop_stream(stream, label, codec_name)
            return
        track.stream.metadata.update(stream.metadata)
        track.stream.disposition = stream.disposition
        self.tracks[track_id] = track

    def _add_audio_track(self, track_id: TrackId, stream: Any, label: str) -> _OutputTrack | None:
        probed_format = AudioFormat.from_stream(stream)
        if self.audio_formats is not None:
            formats = self.audio_formats.get(track_id, [])
        else:
            formats = [probed_format] if has_codec_parameters(stream) else []
        if not formats:
            return None
        if formats == [probed_format] and self._is_copyable(stream, probed_format.codec_name):
            track = _OutputTrack(label, self.output.add_stream_from_template(stream, opaque=True))
            is_parsed = probed_format.codec_name in MUXER_PARSED_CODECS and not self.is_matroska
            if is_parsed or self.audio_formats is not None:
                track.required_format = probed_format
            return track
        codec_names = ", ".join(dict.fromkeys(item.codec_name for item in formats))
        reason = ", because its format changes" if len(formats) > 1 else ""
        self.notes.append(f"{label} ({codec_names}) was re-encoded as AAC{reason}")
        encoder = AacEncoder(self.output, formats)
        return _OutputTrack(label, encoder.stream, encoder)

    def _drop_stream(self, stream: Any, label: str, codec_name: str | None) -> None:
        """Note the loss of `stream`, unless the muxer rebuilds it as timecode or chapters."""
        is_data = stream.type == "data"
        is_chapter_track = is_data and self.chapters and stream.frames == len(self.chapters)
        if is_data and "timecode" in stream.metadata:
            self.video_tags["timecode"] = stream.metadata["timecode"]
        elif not is_chapter_track:
            name = stream.metadata.get("handler_name", "").strip() or codec_name or "unnamed"
            self.notes.append(f"{label} ({name}) could not be kept")

    def _is_copyable(self, stream: Any, codec_name: str | None) -> bool:
        if stream.type == "data":
            # GoPro telemetry is the only data track for which FFmpeg writes a valid sample entry.
            is_telemetry = "GoPro MET" in stream.metadata.get("handler_name", "")
            return is_telemetry and not self.is_matroska
        if stream.type == "attachment":
            return self.is_matroska
        if stream.type == "video" or codec_name not in self.output.supported_codecs:
            return False
        # The MP4 and MOV muxers accept ADPCM and WMA, but players of those formats do not.
        return self.is_matroska or not str(codec_name).startswith(("adpcm", "wma"))

    def remux_packet(self, track_id: TrackId, packet: Any) -> None:
        """Write a `packet` of the source to the output, if its track was added."""
        if (track := self.tracks.get(track_id)) is None:
            return
        if packet.pts is not None:
            track.previous_time = float(packet.pts * packet.time_base)
        if track.encoder or track.required_format:
            frames = decode_audio_packet(packet)
            if frames is not None and track.encoder:
                for frame in frames:
                    self._mux_packets(track, track.encoder.encode_frame(frame))
                return
            if frames is None or AudioFormat.from_stream(packet.stream) != track.required_format:
                self._drop_packet(track, packet)
                return
        packet.stream = track.stream
        self._mux_packets(track, [packet])

    def _drop_packet(self, track: _OutputTrack, packet: Any) -> None:
        duration = float((packet.duration or 0) * packet.time_base)
        track.dropped.add_range(track.previous_time, track.previous_time + duration)

    def _mux_packets(self, track: _OutputTrack, packets: list[Any]) -> None:
        for packet in packets:
            # The audio of joined recordings can overlap, and muxers require an increasing DTS.
            if packet.dts is not None and track.stream.type == "audio":
                if track.previous_dts is not None and packet.dts <= track.previous_dts:
                    continue
                track.previous_dts = packet.dts
            self.output.start_encoding()  # an error in the header is not this packet's
            try:
                self.output.mux(packet)
            except av.FFmpegError as error:
                if isinstance(error, OSError | MemoryError):
                    raise
                self._drop_packet(track, packet)

    def flush_tracks(self) -> None:
        """Write what the audio encoders have buffered, and complete `notes`."""
        for track in self.tracks.values():
            if track.encoder:
                self._mux_packets(track, track.encoder.flush_packets())
            if track.dropped.frame_count:
                self.notes.append(f"{track.label} is damaged, from {track.dropped.format_times()}")
