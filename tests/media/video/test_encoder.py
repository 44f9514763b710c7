"""The choice of codec and pixel format, and the notes about what they cannot hold."""

from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import make_underwater_image
from helpers.videos import decode_frames, make_video, read_planes, transcode_unchanged

from uie_cli.media.video.encoder import is_within_h264_level


@pytest.mark.parametrize(
    ("width", "height", "frame_rate", "expected"),
    [
        (3840, 2160, 30, True),
        (1920, 1080, 120, True),
        (3840, 2160, 50, False),
        (5312, 2988, 1, False),
        (8704, 16, 25, False),
    ],
)
def test_h264_level_limits_size_and_rate(width, height, frame_rate, expected):
    assert is_within_h264_level(width, height, frame_rate) == expected


@pytest.mark.slow
def test_video_beyond_h264_level_becomes_hevc_or_gets_note(run_command):
    run_command("ffmpeg -f lavfi -i color=teal:s=640x480:r=1000 -frames:v 4 a.mp4")
    result, notes = transcode_unchanged("a.mp4")
    with av.open(str(result)) as container:
        assert (container.streams.video[0].codec_context.name, notes) == ("hevc", [])
    result, notes = transcode_unchanged("a.mp4", codec="h264")
    with av.open(str(result)) as container:
        assert container.streams.video[0].codec_context.level > 51
    assert notes == ["it exceeds H.264 level 5.1, so some players need --codec hevc"]


@pytest.mark.parametrize("frame_count", [1, 2, 3])
def test_hevc_result_of_very_short_video_has_valid_timestamps(frame_count):
    make_video("a.mp4", [make_underwater_image(0, 64, 48)] * frame_count)
    result, _ = transcode_unchanged("a.mp4", codec="hevc")
    times = [frame.time for frame in decode_frames(result)]
    assert times == pytest.approx([index / 25 for index in range(frame_count)])
    with av.open(str(result)) as container:
        stream = container.streams.video[0]
        assert float(stream.duration * stream.time_base) == pytest.approx(frame_count / 25)


@pytest.mark.slow
@pytest.mark.parametrize("pix_fmt", ["yuyv422", "uyvy422", "nv12", "yuv411p"])
def test_untagged_hd_in_any_yuv_layout_keeps_its_code_values(run_command, pix_fmt):
    source = "-f lavfi -i color=0x10a080:s=1280x720:d=0.04"
    run_command(f"ffmpeg {source} -c:v rawvideo -pix_fmt {pix_fmt} a.nut")
    run_command(f"ffmpeg {source} -pix_fmt yuv420p expected.y4m")
    expected, actual = (
        [plane.mean() for plane in read_planes(decode_frames(path)[0])]
        for path in ("expected.y4m", transcode_unchanged("a.nut")[0])
    )
    np.testing.assert_allclose(actual, expected, atol=1)


@pytest.mark.slow
@pytest.mark.parametrize(("pix_fmt", "name"), [("yuv422p10le", "4:2:2"), ("yuv444p10le", "4:4:4")])
def test_chroma_is_kept_by_prores_and_otherwise_gets_note(run_command, pix_fmt, name):
    stripes = "geq=lum=512:cb=512+100*mod(Y\\,2):cr=512+100*mod(X\\,2)"
    run_command(
        f"ffmpeg -f lavfi -i color=s=64x48:d=0.08 -vf 'format={pix_fmt},{stripes}' -c:v ffv1 a.mkv"
    )
    assert transcode_unchanged("a.mkv")[1] == [
        f"its {name} chroma became 4:2:0; --codec prores keeps it"
    ]
    result, notes = transcode_unchanged("a.mkv", codec="prores")
    assert notes == []
    _, blue, red = read_planes(decode_frames(result)[0].reformat(format=pix_fmt))
    _, expected_blue, expected_red = read_planes(decode_frames("a.mkv")[0])
    np.testing.assert_allclose(blue, expected_blue, atol=8)
    if name == "4:4:4":
        np.testing.assert_allclose(red, expected_red, atol=8)


def test_alpha_is_kept_by_prores_and_otherwise_gets_note():
    alpha = np.tile(np.arange(0, 252, 4, dtype=np.uint8), (48, 1))
    pixels = np.dstack((make_underwater_image(0, 63, 48), alpha))
    with av.open("a.mov", "w") as container:
        stream = container.add_stream("png", 25, width=63, height=48, pix_fmt="rgba")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgba")) + stream.encode())
    assert (
        "its alpha channel was dropped; --codec prores keeps it" in transcode_unchanged("a.mov")[1]
    )
    result, notes = transcode_unchanged("a.mov", codec="prores")
    assert ["padded" in note for note in notes] == [True]
    result_alpha = decode_frames(result)[0].to_ndarray(format="rgba")[:, :63, 3]
    np.testing.assert_allclose(result_alpha.astype(int), alpha, atol=1)


@pytest.mark.slow
def test_depth_above_10_bits_gets_note(convert_video):
    convert_video("a.mkv", "-c:v ffv1 -pix_fmt yuv420p12le", frame_count=2)
    assert transcode_unchanged("a.mkv")[1] == ["its 12-bit samples became 10-bit"]


@pytest.mark.slow
def test_closed_captions_get_note(convert_video):
    path = Path(convert_video("a.h264", "-an", frame_count=2))
    caption = b"\xb5\x00\x31GA94\x03\x41\xff\xfc\xc8\xe9\xff"  # ATSC A/53 user data
    sei = b"\0\0\1\x06\x04" + bytes([len(caption)]) + caption + b"\x80"
    path.write_bytes(path.read_bytes().replace(b"\0\0\1\x65", sei + b"\0\0\1\x65", 1))
    assert transcode_unchanged(path)[1] == ["its closed captions could not be kept"]
