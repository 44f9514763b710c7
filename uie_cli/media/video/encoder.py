"""Encode corrected frames with the timestamps and color tags of the source."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import av
import numpy as np

from uie_cli.media.image import DecodedImage
from uie_cli.media.video import chroma_blocks, yuv
from uie_cli.media.video.reader import Frame, VideoReader
from uie_cli.options import Outputs

ENCODER_NAMES = {"h264": "libx264", "hevc": "libx265", "prores": "prores"}
DYNAMIC_HDR_NAMES = {  # by FFmpeg's side data type
    "DOVI_METADATA": "Dolby Vision",
    "DOVI_RPU_BUFFER": "Dolby Vision",
    "DYNAMIC_HDR_PLUS": "HDR10+",
    "DYNAMIC_HDR_VIVID": "HDR Vivid",
}
DEFAULT_CRF = 18
PRORES_422_HQ_PROFILE, PRORES_4444_PROFILE = "3", "4"
# The limits of H.264 level 5.1, in macroblocks of 16x16. Windows decodes no higher level.
MAX_H264_MACROBLOCKS = 36_864
MAX_H264_MACROBLOCKS_PER_SECOND = 983_040
MAX_H264_EDGE_MACROBLOCKS = 543
SUBSAMPLING_NAMES = {(1, 1): "4:4:4", (2, 1): "4:2:2", (1, 2): "4:4:0", (4, 1): "4:1:1"}


class ColorTags(NamedTuple):
    """A stream's color description, as FFmpeg's enumerations."""

    color_range: int
    colorspace: int
    color_primaries: int
    color_trc: int

    def apply_to(self, target: Any) -> None:
        """Set the tags on a codec context or a frame."""
        target.color_range = self.color_range
        target.colorspace = self.colorspace
        target.color_primaries = self.color_primaries
        target.color_trc = self.color_trc


def _format_hdr10_parameters(side_data: dict[str, bytes]) -> list[str]:
    """Return the x265 parameters for the static HDR metadata in a frame's `side_data`."""
    parameters = []
    if data := side_data.get("MASTERING_DISPLAY_METADATA"):
        # AVMasteringDisplayMetadata starts with ten rationals. x265 takes chromaticities in units
        # of 1/50000 and luminances in units of 1/10000 nit.
        numerators, denominators = np.frombuffer(data, np.int32, 20).reshape(10, 2).T
        values = numerators / np.maximum(denominators, 1) * ([50000] * 8 + [10000] * 2)
        red, green, blue, white, luminance = values.round().astype(int).reshape(5, 2)
        fields = {"G": green, "B": blue, "R": red, "WP": white, "L": luminance[::-1]}
        display = "".join(f"{name}({a},{b})" for name, (a, b) in fields.items())
        parameters.append(f"master-display={display}")
    if data := side_data.get("CONTENT_LIGHT_LEVEL"):
        max_content_level, max_frame_average = np.frombuffer(data, np.uint32, 2)
        parameters.append(f"max-cll={max_content_level},{max_frame_average}")
    return parameters


def is_within_h264_level(width: int, height: int, frame_rate: float) -> bool:
    """Return whether a video of this size in pixels and `frame_rate` fits H.264 level 5.1."""
    columns, rows = math.ceil(width / 16), math.ceil(height / 16)
    return (
        max(columns, rows) <= MAX_H264_EDGE_MACROBLOCKS
        and columns * rows <= MAX_H264_MACROBLOCKS
        and columns * rows * frame_rate <= MAX_H264_MACROBLOCKS_PER_SECOND
    )


def _get_color_subsampling(frame: av.VideoFrame) -> str | None:
    """Return a name such as "4:2:2" if `frame` has color detail that 4:2:0 cannot hold."""
    is_grayscale = len(frame.format.components) < 3 and not frame.format.has_palette
    return None if is_grayscale else SUBSAMPLING_NAMES.get(yuv.get_chroma_subsampling(frame))


def _select_pixel_format(codec: str, bit_depth: int, source: av.VideoFrame) -> str:
    if codec != "prores":  # hardware decoders of H.264 and HEVC support only 4:2:0
        return "yuv420p10le" if bit_depth > 8 else "yuv420p"
    if yuv.has_alpha(source):
        return "yuva444p10le"
    has_full_width_chroma = _get_color_subsampling(source) in ("4:4:4", "4:4:0")
    return "yuv444p10le" if has_full_width_chroma else "yuv422p10le"


class VideoEncoder:
    """Adds a video stream to the container `output`, to replace `source_stream` of `reader`.

    `outputs` selects the codec and CRF. `notes` has a message for each property that is lost.
    """

    def __init__(
        self, reader: VideoReader, source_stream: Any, output: Any, outputs: Outputs
    ) -> None:
        self.reader, self.output = reader, output
        is_high_bit_depth = reader.is_high_bit_depth and not reader.is_tone_mapped
        first = reader.first_frame
        fits_h264 = is_within_h264_level(first.width, first.height, float(reader.frame_rate))
        # Phones decode 10-bit video only as HEVC.
        self.codec = outputs.codec or ("h264" if fits_h264 and not is_high_bit_depth else "hevc")
        self.bit_depth = 10 if is_high_bit_depth or self.codec == "prores" else 8
        self.pixel_format = _select_pixel_format(self.codec, self.bit_depth, first)
        # By PTS. Encoders drop frame durations, and the last one sets the video's length.
        self.frame_durations: dict[int, int] = {}
        self.frame_count = 0
        self.notes = self._list_format_losses()
        if self.codec == "h264" and not fits_h264:
            self.notes.append("it exceeds H.264 level 5.1, so some players need --codec hevc")
        options = self._build_codec_options(outputs.crf)
        self.stream = self._add_stream(source_stream)
        self.color_tags, self.matrix = self._select_color_encoding()
        self._configure_stream(source_stream, options)

    def _list_format_losses(self) -> list[str]:
        """Return a note for each property of the source frames that the output does not keep."""
        first, side_data = self.reader.first_frame, self.reader.side_data
        dynamic_hdr = {name for key, name in DYNAMIC_HDR_NAMES.items() if key in side_data}
        notes = [
            f"its {name} metadata describes the old pixels, and is dropped"
            for name in sorted(dynamic_hdr)
        ]
        if first.width % 2 or first.height % 2:
            notes.append("an odd width or height was padded by one pixel, as the encoder requires")
        if self.codec != "prores":
            if subsampling := _get_color_subsampling(first):
                notes.append(f"its {subsampling} chroma became 4:2:0; --codec prores keeps it")
            if yuv.has_alpha(first):
                notes.append("its alpha channel was dropped; --codec prores keeps it")
        source_depth = yuv.get_bit_depth(first)
        if source_depth > self.bit_depth and not self.reader.is_tone_mapped:
            notes.append(f"its {source_depth}-bit samples became {self.bit_depth}-bit")
        if "A53_CC" in side_data:
            notes.append("its closed captions could not be kept")
        return notes

    def _build_codec_options(self, crf: int | None) -> dict[str, str]:
        reader = self.reader
        is_hdr = reader.hdr_transfer and not reader.is_tone_mapped
        hdr10_parameters = _format_hdr10_parameters(reader.side_data) if is_hdr else []
        if hdr10_parameters and self.codec != "hevc":
            self.notes.append(
                "its mastering display and light levels are kept by --codec hevc only"
            )
        if self.codec == "prores":
            is_444 = "444" in self.pixel_format
            return {"profile": PRORES_4444_PROFILE if is_444 else PRORES_422_HQ_PROFILE}
        options = {"preset": "veryfast", "crf": str(DEFAULT_CRF if crf is None else crf)}
        if self.codec == "hevc":
            options["x265-params"] = ":".join(["log-level=none", *hdr10_parameters])
        return options

    def _add_stream(self, source_stream: Any) -> Any:
        # `mp4_metadata` copies the 360 tags of MP4 and MOV. For other containers, PyAV can copy
        # them only by using the source stream as a template, which also fixes the codec.
        if "SPHERICAL" in self.reader.side_data and self.reader.container_name != "mov":
            if source_stream.codec_context.name == self.codec:
                stream = self.output.add_stream_from_template(source_stream, opaque=False)
                context = stream.codec_context
                context.bit_rate = 0
                context.extradata = None
                context.framerate = self.reader.frame_rate
                context.flags = av.codec.context.Flags.global_header
                return stream
            self.notes.append("its 360 tag could not be kept with another codec")
        return self.output.add_stream(ENCODER_NAMES[self.codec], self.reader.frame_rate)

    def _select_color_encoding(self) -> tuple[ColorTags, Any]:
        """Return the output's color tags, and its matrix (3, 4) from RGB to code values."""
        reader, first = self.reader, self.reader.first_frame
        is_full_range = (
            reader.is_full_range and self.codec != "prores" and not reader.is_tone_mapped
        )
        if is_full_range:
            color_range = yuv.FULL_RANGE
        else:
            color_range = yuv.LIMITED_RANGE if first.color_range else yuv.UNSPECIFIED_RANGE
        if reader.is_tone_mapped:
            coefficients = yuv.BT709
            tags = ColorTags(color_range, yuv.BT709, yuv.BT709, yuv.BT709)
        else:
            coefficients = reader.matrix_coefficients
            colorspace = coefficients if first.format.is_rgb else first.colorspace
            tags = ColorTags(color_range, colorspace, first.color_primaries, first.color_trc)
        return tags, yuv.build_matrix(coefficients, self.bit_depth, is_full_range=is_full_range)

    def _configure_stream(self, source_stream: Any, options: dict[str, str]) -> None:
        stream, context, first = self.stream, self.stream.codec_context, self.reader.first_frame
        context.options = options
        context.width = first.width + first.width % 2
        context.height = first.height + first.height % 2
        context.pix_fmt = self.pixel_format
        context.time_base = stream.time_base = source_stream.time_base
        context.thread_type = "AUTO"
        if source_stream.sample_aspect_ratio:
            context.sample_aspect_ratio = source_stream.sample_aspect_ratio
        if self.codec == "hevc" and self.output.format.name != "matroska":
            context.codec_tag = "hvc1"  # Apple's players reject the default, hev1
        if display_matrix := self.reader.side_data.get("DISPLAYMATRIX"):
            stream.set_display_matrix(np.frombuffer(display_matrix, np.int32).tolist())
        stream.metadata.update(source_stream.metadata)
        stream.metadata.pop("encoder", None)
        stream.disposition = source_stream.disposition
        self.color_tags.apply_to(context)
        context.open()

    def transform_frame(
        self, frame: Frame, apply: Callable[[DecodedImage], None], *, is_pointwise: bool
    ) -> av.VideoFrame:
        """Return `frame` in the output's pixel format, after `apply` has changed its RGB in place.

        If `is_pointwise`, `apply` may receive only the extrema of the chroma blocks. Thread-safe.
        """
        context, source = self.stream.codec_context, frame.av_frame
        result = av.VideoFrame(context.width, context.height, context.pix_fmt)
        use_block_extrema = (
            is_pointwise
            and chroma_blocks.is_supported(source)
            and chroma_blocks.is_supported(result)
        )
        image = self.reader.frame_to_image(
            frame, is_high_bit_depth=self.bit_depth > 8, use_block_extrema=use_block_extrema
        )
        apply(image)
        if use_block_extrema:
            chroma_blocks.fill_frame(result, source, image.pixels, self.matrix)
        else:
            yuv.fill_frame(result, image.pixels, self.matrix)
        if yuv.has_alpha(result):
            yuv.copy_alpha(result, source)
        self.color_tags.apply_to(result)  # the ProRes encoder reads them from each frame
        result.pts, result.time_base = frame.pts, context.time_base
        self.frame_durations[frame.pts] = frame.duration
        return result

    def encode_frame(self, frame: av.VideoFrame | None) -> None:
        """Encode and mux a result of `transform_frame`. None flushes the encoder."""
        self.frame_count += frame is not None
        for packet in self.stream.encode(frame):
            if frame is None and self.codec == "hevc" and self.frame_count <= 2:
                packet.dts = packet.pts  # x265 computes the DTS from its third frame
            packet.duration = self.frame_durations.pop(packet.pts, 0)
            self.output.mux(packet)
