"""The pixels, timestamps and codec of an enhanced video."""

from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import (
    compute_max_abs_error,
    compute_mean_color,
    make_underwater_image,
    psnr,
    read_pixels,
    save_image,
)
from helpers.videos import (
    decode_frames,
    make_video,
    read_audio_packets,
    read_planes,
    read_rgb_frames,
)

import uie_cli
from uie_cli.media.video import chroma_blocks

pytestmark = pytest.mark.slow


def make_luma_ramp(bit_depth, is_full_range):
    """Return a raw 4:2:0 frame of 320x64 with every luma from black to white, and no chroma."""
    scale = 1 << (bit_depth - 8)
    black, white = (0, 2**bit_depth - 1) if is_full_range else (16 * scale, 235 * scale)
    planes = np.full((96, 320), 128 * scale, np.uint8 if bit_depth == 8 else np.uint16)
    planes[:64] = np.linspace(black - 30 * scale, white + 30 * scale, 320).clip(black, white)
    return planes


@pytest.mark.parametrize(
    ("name", "pix_fmt"), [("a.mp4", "yuv420p"), ("a.mov", "yuv420p10le"), ("a.mkv", "yuv420p")]
)
def test_transcode_keeps_timestamps_tags_and_audio(run_enhance, name, pix_fmt):
    tags = {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1, "rotation": 90}
    times = [0, 40, 80, 200, 240, 300, 340, 380]
    make_video(name, [make_underwater_image()] * 8, pix_fmt, times, **tags)
    assert len(run_enhance(name, save_image(Path("image.jpg")))) == 2
    before, after = decode_frames(name), decode_frames(f"enhanced/{name}")
    assert [frame.time for frame in after] == [frame.time for frame in before]
    assert {tag: getattr(after[0], tag) for tag in tags} == tags
    assert after[0].format.name == pix_fmt
    assert read_audio_packets(f"enhanced/{name}") == read_audio_packets(name)
    with av.open(name) as source, av.open(f"enhanced/{name}") as result:
        assert result.metadata["creation_time"] == source.metadata["creation_time"]
        assert result.duration == source.duration
    assert psnr(read_rgb_frames(name), read_rgb_frames(f"enhanced/{name}")) < 25


@pytest.mark.parametrize("is_full_range", [True, False])
@pytest.mark.parametrize(("pix_fmt", "bit_depth"), [("yuv420p", 8), ("yuv420p10le", 10)])
def test_strength_0_keeps_black_and_white_levels(
    run_enhance, run_command, is_full_range, pix_fmt, bit_depth
):
    ramp = make_luma_ramp(bit_depth, is_full_range)
    ramp.tofile("ramp.yuv")
    color_range = "pc" if is_full_range else "tv"
    run_command(
        f"ffmpeg -f rawvideo -s 320x64 -pix_fmt {pix_fmt} -color_range {color_range} -i ramp.yuv -c:v libx264 -qp 0 a.mp4"
    )
    run_enhance("a.mp4", "--strength", 0)
    (frame,) = decode_frames("enhanced/a.mp4")
    luma, *chroma = read_planes(frame)
    assert (frame.color_range == 2) == is_full_range
    assert (luma[0, 0], luma[0, -1]) == (ramp[0, 0], ramp[0, -1])
    assert compute_max_abs_error(luma, ramp[:64]) <= 2 << (bit_depth - 8)
    assert compute_max_abs_error(chroma, ramp[-1, 0]) == 0


def test_video_frame_matches_enhanced_image(run_enhance):
    make_video("a.mp4", [make_underwater_image(1, 320, 240)] * 2, colorspace=1)
    run_enhance("a.mp4", save_image(Path("a.png"), read_rgb_frames("a.mp4")[0]))
    frame_color = compute_mean_color(read_rgb_frames("enhanced/a.mp4")[0])
    image_color = compute_mean_color(read_pixels("enhanced/a.png"))
    assert compute_max_abs_error(frame_color, image_color) < 3


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_block_extrema_approximate_per_pixel_correction(run_enhance, monkeypatch, pix_fmt):
    scene = make_underwater_image(1, 640, 480)
    scene[40:44, 101:300:3] = 255  # thin bright lines, like overlay text
    make_video("a.mp4", [scene] * 2, pix_fmt)
    run_enhance("a.mp4", "--crf", 0)
    monkeypatch.setattr(chroma_blocks, "is_supported", lambda frame: False)
    run_enhance("a.mp4", "--crf", 0, "-o", "exact")
    approximate, exact = read_rgb_frames("enhanced/a.mp4"), read_rgb_frames("exact/a.mp4")
    assert 38 < psnr(approximate, exact) < 100
    assert compute_max_abs_error(compute_mean_color(approximate), compute_mean_color(exact)) < 0.5


def test_smoothing_does_not_cross_scene_cut(run_enhance):
    make_video("a.mp4", [make_underwater_image(0)] * 20 + [make_underwater_image(4)] * 6)
    run_enhance("a.mp4")
    run_enhance("a.mp4", "--consistency", "none", "-o", "none")
    smoothed_colors = read_rgb_frames("enhanced/a.mp4")[20:].mean((1, 2))
    independent_colors = read_rgb_frames("none/a.mp4")[20:].mean((1, 2))
    assert compute_max_abs_error(smoothed_colors, independent_colors) < 2


def test_odd_frame_size_is_padded_with_note(run_enhance):
    make_video("a.mp4", [make_underwater_image(0, 161, 121)] * 2, "yuv444p")
    assert "padded" in run_enhance("a.mp4")["a.mp4"]["notes"][0]
    assert read_rgb_frames("enhanced/a.mp4").shape == (2, 122, 162, 3)


@pytest.mark.parametrize(
    ("codec", "name", "pix_fmt"), [("hevc", "a.mp4", "yuv420p"), ("prores", "a.mov", "yuv422p10le")]
)
def test_codec_option_keeps_colors_and_audio(run_enhance, codec, name, pix_fmt):
    run_enhance(make_video("a.mp4", [make_underwater_image()] * 3, colorspace=1), "-o", "default")
    run_enhance("a.mp4", "--codec", codec)
    with av.open(f"enhanced/{name}") as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt) == (codec, pix_fmt)
    expected_color = compute_mean_color(read_rgb_frames("default/a.mp4"))
    actual_color = compute_mean_color(read_rgb_frames(f"enhanced/{name}"))
    assert compute_max_abs_error(actual_color, expected_color) < 2
    assert read_audio_packets(f"enhanced/{name}")[1:] == read_audio_packets("a.mp4")[1:]


def test_crf_change_redoes_videos_and_skips_images(run_enhance):
    make_video("a.mp4", [make_underwater_image(seed) for seed in range(5)])
    save_image(Path("b.png"))
    run_enhance("a.mp4", "b.png")
    default_size = Path("enhanced/a.mp4").stat().st_size
    records = run_enhance("a.mp4", "b.png", "--crf", 40)
    assert [record["status"] for record in records.values()] == ["done", "skipped"]
    assert Path("enhanced/a.mp4").stat().st_size < default_size / 2


def test_progress_callback_counts_frames():
    progress_calls = []
    make_video("a.mp4", [make_underwater_image()] * 3)
    uie_cli.enhance_files(["a.mp4"], within=lambda *arguments: progress_calls.append(arguments))
    assert progress_calls == [("a.mp4", done, 3, "frames") for done in (1, 2, 3)]
