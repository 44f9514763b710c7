"""Open a video file with PyAV, restricted to local files and real container formats."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av

from uie_cli.errors import MediaError, format_exception_message
from uie_cli.media.video.transport_stream import StreamLayout, find_stream_layouts

# Playlist formats are excluded: one named like a video would make FFmpeg read other files.
ALLOWED_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,dv,nut,rm,"
    "h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe,yuv4mpegpipe"
)
INPUT_OPTIONS = {"format_whitelist": ALLOWED_DEMUXERS, "protocol_whitelist": "file,subfile"}
# These formats have no header that lists every stream, so streams can appear or change later.
STREAMING_FORMATS = ("mpegts", "mpeg", "flv")
# FFmpeg normally looks for streams in the first five seconds. With these options it reads to the
# end, and does not keep the packets in memory.
FULL_PROBE_OPTIONS = {
    "probesize": str(1 << 60),
    "analyzeduration": str(1 << 60),
    "scan_all_pmts": "1",
    "fflags": "+nobuffer",
}
# Preserve tags that are not UTF-8. PyAV 19 does so by default, and has no such option.
METADATA_DECODING_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}
)


class Segment(NamedTuple):
    """A part of a file that FFmpeg can read as one container. Most files are one segment."""

    path: Path
    byte_range: tuple[int, int] | None = None  # None for the entire file
    needs_full_probe: bool = False


def open_segment(segment: Segment) -> Any:
    """Return a PyAV container for `segment`. Raises `MediaError` if FFmpeg cannot parse it."""
    url, format_name = f"file:{segment.path}", None
    if segment.byte_range:
        start, end = segment.byte_range
        url, format_name = f"subfile,,start,{start},end,{end},,:{url}", "mpegts"
    options = INPUT_OPTIONS | FULL_PROBE_OPTIONS if segment.needs_full_probe else INPUT_OPTIONS
    try:
        container = av.open(url, "r", format_name, options, **METADATA_DECODING_OPTIONS)
        if segment.needs_full_probe:
            is_flv = container.format.name == "flv"  # which can seek only by time
            container.seek(0, backward=False, unsupported_byte_offset=not is_flv)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise MediaError(
            f"cut short, damaged or not a video: {format_exception_message(error)}"
        ) from error
    return container


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Open `path` as one container. Raises `MediaError` if it is unreadable or has no video."""
    with open_segment(Segment(path)) as container:
        if not container.streams.video:
            raise MediaError("it has no video track")
        yield container


def has_codec_parameters(stream: Any) -> bool:
    """Return False for an audio stream of which FFmpeg has not parsed any packet."""
    context = stream.codec_context
    return stream.type != "audio" or not context or bool(context.channels and context.sample_rate)


def _describe_streams(container: Any) -> list[object]:
    return [
        (stream.channels, stream.sample_rate)
        if stream.type == "audio" and stream.codec_context
        else stream.type
        for stream in container.streams
    ]


def _select_probe(segment: Segment, *, may_have_late_streams: bool) -> Segment:
    """Return `segment` with `needs_full_probe` set, if a full probe finds out more."""
    with open_segment(segment) as container:
        if all(map(has_codec_parameters, container.streams)) and not may_have_late_streams:
            return segment
        description = _describe_streams(container)
    fully_probed = segment._replace(needs_full_probe=True)
    # A seek that fails returns -1, which PyAV reports as EPERM.
    with suppress(MediaError, av.PermissionError), open_segment(fully_probed) as container:
        if _describe_streams(container) != description:
            return fully_probed
    return segment


def find_segments(path: Path) -> list[Segment]:
    """Return the segments of the video at `path`, which together expose all of its streams."""
    with open_segment(Segment(path)) as container:
        format_name = container.format.name
    if format_name not in STREAMING_FORMATS:
        return [Segment(path)]
    if format_name == "mpegts":
        layouts = find_stream_layouts(path)
    else:
        layouts = [StreamLayout(0, has_late_streams=True)]
    ends = [layout.start for layout in layouts[1:]] + [path.stat().st_size]
    segments = []
    for layout, end in zip(layouts, ends, strict=True):
        segment = Segment(path, (layout.start, end) if len(layouts) > 1 else None)
        with suppress(MediaError):  # the segment is too short to hold a packet
            segments.append(_select_probe(segment, may_have_late_streams=layout.has_late_streams))
    return segments
