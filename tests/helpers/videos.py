"""Create test videos, and read videos back with PyAV."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from uie_cli.media.file_types import get_result_suffix
from uie_cli.media.video.reader import VideoReader
from uie_cli.media.video.writer import FrameTransform, transcode_video
from uie_cli.options import Outputs

FRAME_RATE = 25
AUDIO_SAMPLE_RATE = 44100
TONE_SAMPLES_PER_RADIAN = 9
TONE_FREQUENCY = AUDIO_SAMPLE_RATE / TONE_SAMPLES_PER_RADIAN / (2 * np.pi)
MILLISECOND = Fraction(1, 1000)


def make_video(name, frames, pix_fmt="yuv420p", times=None, codec="libx264", **tags):
    """Encode RGB uint8 `frames` (H, W, 3) and an AAC tone to the file `name`, and return `name`.

    `times` are the frames' timestamps in milliseconds. `tags` are `rotation` in degrees, and
    attributes of the codec context such as `colorspace`.
    """
    options = {"movflags": "+faststart"} if name.endswith("mp4") else {}
    with av.open(name, "w", container_options=options) as container:
        container.metadata["creation_time"] = "2026-03-04T05:06:07.000000Z"
        video = container.add_stream(codec, FRAME_RATE, {"crf": "8"})
        context = video.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = pix_fmt
        context.time_base = MILLISECOND
        video.set_display_rotation(tags.pop("rotation", 0))
        for tag, value in tags.items():
            setattr(context, tag, value)
        audio = container.add_stream("aac", AUDIO_SAMPLE_RATE, layout="mono")
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format=pix_fmt,
                dst_colorspace=tags.get("colorspace"),
                dst_color_range=tags.get("color_range", 1),
            )
            frame.pts = times[index] if times else 1000 * index // FRAME_RATE
            frame.time_base = MILLISECOND
            container.mux(video.encode(frame))
        sample_count = len(frames) * AUDIO_SAMPLE_RATE // FRAME_RATE
        tone = np.sin(np.arange(sample_count, dtype=np.float32) / TONE_SAMPLES_PER_RADIAN)
        audio_frame = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
        audio_frame.sample_rate, audio_frame.pts = AUDIO_SAMPLE_RATE, 0
        container.mux([*audio.encode(audio_frame), *audio.encode(), *video.encode()])
    return name


def decode_frames(path):
    """Return the PyAV frames of the first video stream."""
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def read_rgb_frames(path):
    """Return the first video stream as uint8 (N, H, W, 3)."""
    return np.array([frame.to_ndarray(format="rgb24") for frame in decode_frames(path)])


def read_planes(frame):
    """Return the planes of a planar PyAV frame as arrays (height, width) of code values."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def read_audio_packets(path):
    """Return `(time in seconds, data)` for each packet of the first audio stream."""
    with av.open(str(path)) as container:
        packets = (packet for packet in container.demux(audio=0) if packet.size)
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in packets]


def transcode_unchanged(path, **output_options):
    """Pass a video through the reader and the writer with no correction, and no model.

    Returns the path of the result and the notes. `output_options` are fields of `Outputs`.
    """
    path, outputs = Path(path), Outputs(**output_options)
    suffix = get_result_suffix(path.suffix, outputs)
    result = path.with_name(f"{path.stem}-result{suffix}")
    reader = VideoReader(path, sdr=outputs.sdr)
    identity = FrameTransform(lambda image: None, is_pointwise=True)
    for _ in transcode_video(reader, result, suffix, outputs, lambda frame: identity, map):
        pass
    return result, list(reader.notes)
