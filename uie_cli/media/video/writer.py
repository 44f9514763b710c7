"""Write a video: corrected frames, with the other streams and the tags of the source."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av

from uie_cli.errors import MediaError, format_exception_message
from uie_cli.media.image import DecodedImage
from uie_cli.media.video.audio import scan_audio_formats
from uie_cli.media.video.container import METADATA_DECODING_OPTIONS, STREAMING_FORMATS, open_segment
from uie_cli.media.video.demuxer import MAIN_VIDEO, TrackId, assign_track_ids
from uie_cli.media.video.encoder import VideoEncoder
from uie_cli.media.video.mp4_layout import move_movie_box_to_front
from uie_cli.media.video.mp4_metadata import copy_mp4_boxes
from uie_cli.media.video.reader import Frame, VideoReader
from uie_cli.media.video.remux import StreamRemuxer
from uie_cli.options import Outputs

MUXERS_BY_SUFFIX = {".mov": "mov", ".mkv": "matroska"}  # any other suffix is MP4
# These describe how the source file was written, so they are not copied.
MUXER_TAGS = ("major_brand", "minor_version", "compatible_brands", "encoder")


class FrameTransform(NamedTuple):
    """The correction of one frame. `apply` changes the frame's RGB image in place."""

    apply: Callable[[DecodedImage], None]
    is_pointwise: bool  # no pixel's result depends on neighboring pixels


def _add_streams(
    reader: VideoReader, output: Any, outputs: Outputs, *, should_copy_boxes: bool
) -> tuple[VideoEncoder, StreamRemuxer]:
    """Give `output` the tags of the source, and a stream for each of its tracks, in order."""
    is_streaming = reader.container_name in STREAMING_FORMATS
    audio_formats = scan_audio_formats(reader.segments) if is_streaming else None
    with open_segment(reader.segments[0]) as source:
        tags = {key: value for key, value in source.metadata.items() if key not in MUXER_TAGS}
        if "creation_time" in tags:  # with PyAV 19, a time that is stored twice reads as "A;B"
            tags["creation_time"] = tags["creation_time"].partition(";")[0]
        output.metadata.update(reader.camera_tags | tags)
        remuxer = StreamRemuxer(output, source.chapters(), audio_formats)
    added_tracks: set[TrackId] = set()
    for segment in reader.segments:
        with open_segment(segment) as source:
            for track_id, stream in zip(assign_track_ids(source), source.streams, strict=True):
                is_cover_art = stream.disposition & av.stream.Disposition.attached_pic
                if track_id in added_tracks:
                    continue
                added_tracks.add(track_id)
                if track_id == MAIN_VIDEO:
                    encoder = VideoEncoder(reader, stream, output, outputs)
                elif not (is_cover_art and should_copy_boxes):  # MP4 has it in a metadata box
                    remuxer.add_passthrough_stream(track_id, stream)
    encoder.stream.metadata.update(remuxer.video_tags)
    return encoder, remuxer


def transcode_video(
    reader: VideoReader,
    target: Path,
    suffix: str,
    outputs: Outputs,
    get_transform: Callable[[Frame], FrameTransform],
    map_frames: Callable[..., Iterator[av.VideoFrame]],
) -> Generator[None]:
    """Write the corrected video to `target`, and yield after each frame.

    `suffix` selects the container, and `outputs` the codec and CRF. `get_transform` is called for
    each frame in order. `map_frames` is an order-preserving `map`, which may use threads.
    Anything that the output loses is added to `reader.notes`.
    """
    muxer = MUXERS_BY_SUFFIX.get(suffix.lower(), "mp4")
    should_copy_boxes = reader.container_name == "mov" and muxer != "matroska"
    options = {"strict": "unofficial"}  # otherwise the MP4 muxer omits 360 and stereo tags
    if muxer != "matroska" and not should_copy_boxes:
        options["movflags"] = "+use_metadata_tags"
    try:
        with av.open(
            f"file:{target}", "w", muxer, container_options=options, **METADATA_DECODING_OPTIONS
        ) as output:
            encoder, remuxer = _add_streams(
                reader, output, outputs, should_copy_boxes=should_copy_boxes
            )

            def transform_frame(task: tuple[Frame, FrameTransform]) -> av.VideoFrame:
                frame, (apply, is_pointwise) = task
                return encoder.transform_frame(frame, apply, is_pointwise=is_pointwise)

            frames = reader.iter_frames(remuxer.remux_packet)
            tasks = ((frame, get_transform(frame)) for frame in frames)
            for result in map_frames(transform_frame, tasks):
                encoder.encode_frame(result)
                yield
            encoder.encode_frame(None)
            remuxer.flush_tracks()
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise MediaError(f"FFmpeg could not write it: {format_exception_message(error)}") from error
    if should_copy_boxes:
        copy_mp4_boxes(reader.path, target, copy_hdr_boxes=not reader.is_tone_mapped)
    if muxer != "matroska":
        move_movie_box_to_front(target)
    reader.notes |= dict.fromkeys(encoder.notes + remuxer.notes)
