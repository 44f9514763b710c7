"""Read a video: every frame that FFmpeg can decode, progressive, in order and at one size."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from uie_cli.color.icc import HDR_TRANSFERS, create_primaries_profile
from uie_cli.color.pixels import Pixels
from uie_cli.errors import MediaError
from uie_cli.media.image import DecodedImage, apply_orientation, check_image_size
from uie_cli.media.srgb import convert_image_to_srgb
from uie_cli.media.video import camera_tags, chroma_blocks, yuv
from uie_cli.media.video.container import find_segments, open_segment
from uie_cli.media.video.decoder import DecodedFrame, PacketCallback, VideoDecoder
from uie_cli.media.video.deinterlace import Deinterlacer
from uie_cli.media.video.demuxer import get_format_name

EXIF_ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}  # by counterclockwise rotation in degrees
DEFAULT_FRAME_RATE = Fraction(25)
MIN_HD_LINES = 720


class Frame(NamedTuple):
    """A decoded frame. `pts` and `duration` are in its stream's time base, `time` in seconds.

    The matrix and range are the frame's own, since they can differ between joined recordings.
    """

    av_frame: av.VideoFrame
    pts: int
    duration: int
    time: float
    matrix_coefficients: int
    is_full_range: bool


def _convert_to_planar_yuv(frame: av.VideoFrame) -> av.VideoFrame:
    if yuv.is_planar_yuv(frame):
        return frame
    return VideoReformatter().reformat(frame, format="yuv420p")


def _get_hdr_transfer(frame: av.VideoFrame) -> int | None:
    return frame.color_trc if frame.color_trc in HDR_TRANSFERS else None


def _is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == yuv.FULL_RANGE or "yuvj" in frame.format.name


def _infer_matrix_coefficients(frame: av.VideoFrame) -> int:
    """Return the tagged H.273 matrix coefficients, or else those that players assume."""
    if frame.colorspace not in (yuv.RGB, yuv.UNSPECIFIED):
        return frame.colorspace
    if _get_hdr_transfer(frame):
        return yuv.BT2020
    return yuv.BT709 if min(frame.width, frame.height) >= MIN_HD_LINES else yuv.BT601


class VideoReader:
    """The video at `path`. Its size, pixel format and color tags are those of its first frame.

    With `sdr`, `frame_to_image` tone-maps HDR. `frame_count` is an estimate, and 0 if unknown.
    The keys of `notes` are messages about damage and conversions, added as frames are read.
    `camera_tags` is the metadata from inside the video stream, with FFmpeg's tag names.
    """

    def __init__(self, path: Path, *, sdr: bool = False) -> None:
        self.path = path
        self.notes: dict[str, None] = {}
        self.segments = find_segments(path)
        self.camera_tags: dict[str, str] = {}
        self._read_stream_properties()
        with closing(
            VideoDecoder(self.segments, self.time_base, self.frame_rate).iter_frames()
        ) as frames:
            frame = next(frames, None)
        if frame is None:
            raise MediaError("cut short or damaged: none of its frames can be decoded")
        self.first_frame = first = frame.av_frame
        self._read_avchd_tags()
        self.side_data = {key.name: bytes(data) for key, data in first.side_data.items()}
        if "DOVI_METADATA" in self.side_data and first.color_trc == yuv.UNSPECIFIED:
            raise MediaError(
                "its Dolby Vision has no HLG or HDR10 base layer: export it as one of those"
            )
        self.hdr_transfer = _get_hdr_transfer(first)
        self.orientation = EXIF_ORIENTATIONS.get(first.rotation % 360, 1)
        self.is_tone_mapped = sdr and self.hdr_transfer is not None
        self.is_high_bit_depth = yuv.get_bit_depth(first) > 8 or self.hdr_transfer is not None
        self.is_full_range = _is_full_range(first)
        self.matrix_coefficients = _infer_matrix_coefficients(first)

    def _read_stream_properties(self) -> None:
        """Read the properties of the first video stream, and the duration of all segments."""
        self.duration_seconds = 0.0
        has_video = False
        for segment in self.segments:
            with open_segment(segment) as container:
                self.duration_seconds += (container.duration or 0) / av.time_base
                if (stream := container.streams.best("video")) is None:
                    continue
                if (context := stream.codec_context) is not None:
                    check_image_size(context.width or 1, context.height or 1)
                if has_video:
                    continue
                if context is None:
                    raise MediaError("its video codec is not supported")
                has_video = True
                self.container_name = get_format_name(container)
                self.time_base: Fraction = stream.time_base
                self.frame_rate: Fraction = stream.guessed_rate or DEFAULT_FRAME_RATE
                declared_frame_count = stream.frames
                if context.name == "dvvideo":
                    with suppress(av.FFmpegError):
                        first_packet = bytes(next(container.demux(stream)))
                        self.camera_tags = camera_tags.parse_dv_tags(first_packet)
        if not has_video:
            raise MediaError("it has no video track")
        estimated_frame_count = round(self.duration_seconds * float(self.frame_rate))
        self.frame_count: int = declared_frame_count or estimated_frame_count

    def _read_avchd_tags(self) -> None:
        side_data: Any = self.first_frame.side_data
        # By index, because a frame can have several entries of one type.
        entries = [side_data[index] for index in range(len(side_data))]
        messages = [bytes(entry) for entry in entries if entry.type.name == "SEI_UNREGISTERED"]
        packs = camera_tags.find_avchd_packs(messages)
        self.camera_tags |= camera_tags.parse_avchd_tags(packs)
        if camera_tags.has_avchd_camera_settings(packs):
            self.notes["its per-frame AVCHD camera settings could not be kept"] = None

    def frame_to_image(
        self, frame: Frame, *, is_high_bit_depth: bool = False, use_block_extrema: bool = False
    ) -> DecodedImage:
        """Convert `frame` to an RGB image (H, W, 3).

        The image is uint16 if the video has more than 8 bits or `is_high_bit_depth` is set, and
        uint8 otherwise. With `use_block_extrema` it holds only `chroma_blocks.extract_extrema`.
        """
        source = frame.av_frame
        dtype = np.uint16 if is_high_bit_depth or self.is_high_bit_depth else np.uint8
        if yuv.is_planar_yuv(source):
            matrix = yuv.build_matrix(
                frame.matrix_coefficients,
                yuv.get_bit_depth(source),
                is_full_range=frame.is_full_range,
            )
            convert = chroma_blocks.extract_extrema if use_block_extrema else yuv.to_rgb
            pixels = convert(source, matrix, dtype)
        else:  # copied, because the array of an RGB frame is a view of the decoder's buffer
            pixels = source.to_ndarray(format="rgb24" if dtype is np.uint8 else "rgb48le").copy()
        icc = create_primaries_profile(self.first_frame.color_primaries)
        image = DecodedImage(
            pixels, orientation=self.orientation, icc=icc, hdr_transfer=self.hdr_transfer
        )
        return convert_image_to_srgb(image) if self.is_tone_mapped else image

    def compute_mean_color(self, frame: Frame) -> Pixels:
        """Estimate the mean Y'CbCr (3,) of `frame` from 32 rows, in [0, 1] with black at Y' = 0."""
        planar = _convert_to_planar_yuv(frame.av_frame)
        max_value = yuv.get_max_code_value(planar)
        samples = (plane[:: len(plane) // 32 + 1] for plane in yuv.get_planes(planar))
        means = [sample.mean(dtype=np.float32) / max_value for sample in samples]
        black_level = 0 if frame.is_full_range else 16 / 256
        return np.subtract(means, (black_level, 0, 0)).clip(0)

    def make_luma_thumbnail(self, frame: Frame, region: tuple[slice, ...], size: int) -> Pixels:
        """Return the luma in `region` (stored rows, columns) as upright uint8 (size, size)."""
        planar = _convert_to_planar_yuv(frame.av_frame)
        luma = yuv.get_planes(planar)[0][region]
        subsampled = cv2.resize(luma, (4 * size, 4 * size), interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(subsampled, (size, size), interpolation=cv2.INTER_AREA)
        thumbnail = cv2.convertScaleAbs(thumbnail, alpha=2 ** (8 - yuv.get_bit_depth(planar)))
        return np.ascontiguousarray(apply_orientation(thumbnail, self.orientation))

    def _match_first_frame(self, decoded: DecodedFrame, pixel_format: str) -> Frame:
        """Convert a frame to the size of the first frame, and to `pixel_format`."""
        source, first = yuv.unpack_to_planar(decoded.av_frame), self.first_frame
        matrix_coefficients = _infer_matrix_coefficients(source)
        is_resized = (source.width, source.height) != (first.width, first.height)
        if is_resized:
            note = f"its frame size changes, and all is scaled to {first.width}x{first.height}"
            self.notes[note] = None
        if yuv.get_bit_depth(source) > yuv.get_bit_depth(first):
            self.notes[f"its bit depth changes, and all is {yuv.get_bit_depth(first)}-bit"] = None
        if _get_hdr_transfer(source) != self.hdr_transfer:
            self.notes["its HDR transfer function changes, and all is read with the first"] = None
        is_full_range = _is_full_range(source)
        if is_resized or source.format.name != pixel_format:
            is_full_range = self.is_full_range
            source = source.reformat(
                first.width,
                first.height,
                pixel_format,
                interpolation="BICUBIC",
                src_color_range=yuv.FULL_RANGE if _is_full_range(source) else yuv.LIMITED_RANGE,
                dst_color_range=yuv.FULL_RANGE if is_full_range else yuv.LIMITED_RANGE,
            )
        time = decoded.pts * float(self.time_base)
        return Frame(
            source, decoded.pts, decoded.duration, time, matrix_coefficients, is_full_range
        )

    def _deinterlace_frames(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        deinterlacer = None
        pending: deque[Frame] = deque()
        for frame in frames:
            if deinterlacer is None and frame.av_frame.interlaced_frame:
                self.notes["it was deinterlaced"] = None
                deinterlacer = Deinterlacer(frame.av_frame)
            if deinterlacer is None:
                yield frame
                continue
            pending.append(frame)
            for progressive in deinterlacer.filter_frame(frame.av_frame):
                yield pending.popleft()._replace(av_frame=progressive)
        if deinterlacer is not None:
            for progressive in deinterlacer.filter_frame(None):
                yield pending.popleft()._replace(av_frame=progressive)

    def iter_frames(self, on_other_packet: PacketCallback | None = None) -> Iterator[Frame]:
        """Yield every frame in presentation order.

        `on_other_packet` receives the track ID and the packet for each packet of other tracks.
        """
        decoder = VideoDecoder(self.segments, self.time_base, self.frame_rate)
        pixel_format = yuv.unpack_to_planar(self.first_frame).format.name
        frames = decoder.iter_frames(on_other_packet)
        yield from self._deinterlace_frames(
            self._match_first_frame(frame, pixel_format) for frame in frames
        )
        self.notes |= dict.fromkeys(decoder.notes)

    def sample_frames(self, interval_seconds: float) -> Iterator[Frame]:
        """Yield the first frame, and then frames that are at least `interval_seconds` apart."""
        next_time = -math.inf
        for frame in self.iter_frames():
            if frame.time >= next_time:
                next_time = frame.time + interval_seconds
                yield frame
