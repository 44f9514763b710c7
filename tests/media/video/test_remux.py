"""The containers that are read, and the streams and tags that are copied to the result."""

import json
import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import make_underwater_image, save_image
from helpers.videos import (
    MILLISECOND,
    TONE_FREQUENCY,
    decode_frames,
    make_video,
    read_audio_packets,
    transcode_unchanged,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.avi", "-c:v mjpeg -c:a adpcm_ima_wav"),
        ("a.m2ts", "-c:v copy -c:a pcm_bluray -ar 48000 -ac 2"),
        ("a.wmv", "-c:v wmv2 -c:a wmav2"),
    ],
)
def test_unsupported_audio_is_reencoded_as_aac(
    run_enhance, run_command, convert_video, name, options
):
    record = run_enhance(convert_video(name, options, frame_count=25))[name]
    assert ["re-encoded as AAC" in note for note in record["notes"]] == [True]
    result = Path(record["outputs"]["result"]).as_posix()
    samples = np.frombuffer(run_command(f"ffmpeg -i {result} -f f32le -ac 1 -ar 8000 -"), "<f4")
    assert len(samples) == pytest.approx(8000, rel=0.15)
    assert np.abs(np.fft.rfft(samples, 8000)).argmax() == pytest.approx(TONE_FREQUENCY, abs=2)


def test_directory_input_accepts_every_container(run_enhance, run_command):
    Path("in").mkdir()
    make_video("source.mp4", [make_underwater_image(0, 176, 144)] * 5)
    options_by_suffix = {
        **dict.fromkeys(("ts", "vob", "mpeg", "asf", "h264", "flv", "mjpeg"), ""),
        "m2t": "-f mpegts",
        "mxf": "-ar 48000",
        "3gp": "-an",
    }
    for suffix, options in options_by_suffix.items():
        run_command(f"ffmpeg -i source.mp4 {options} in/{suffix}.{suffix}")
    shutil.copy("source.mp4", "in/lenses.360")
    records = run_enhance("in", status=1)
    assert "stitch" in records.pop("in/lenses.360")["cause"]
    assert len(records) == len(options_by_suffix)
    for record in records.values():
        assert len(decode_frames(record["outputs"]["result"])) == 5
        assert all("audio" in note for note in record["notes"])


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_remux_keeps_chapters_stream_order_and_disposition(
    run_enhance, run_command, convert_video, name
):
    chapter = "[CHAPTER]\nTIMEBASE=1/10\nSTART={}\nEND={}\ntitle={}\n"
    chapters = chapter.format(0, 2, "Reef") + chapter.format(2, 4, "Wreck")
    Path("chapters").write_text(f";FFMETADATA1\n{chapters}")
    options = "-i chapters -map_chapters 1 -map 0:a -map 0:v -map 0:a -c copy -disposition:a:0 0 -disposition:a:1 default"
    assert run_enhance(convert_video(name, options, frame_count=10))[name]["notes"] == []
    probe = "ffprobe -show_entries chapter=start_time:chapter_tags:stream=codec_type:stream_disposition=default"
    expected = run_command(f"{probe} {name}")
    assert b"Wreck" in expected
    assert run_command(f"{probe} enhanced/{name}") == expected


def make_video_with_telemetry(name):
    """Write an MP4 with a GoPro metadata track, which names the device HERO."""
    device_name = b"DVNMc\x01\x00\x04HERO"
    telemetry = av.Packet(b"DEVC\x00\x01" + len(device_name).to_bytes(2) + device_name)
    make_video("source.mp4", [make_underwater_image()] * 5)
    with av.open("source.mp4") as source, av.open(name, "w") as output:
        video_stream = output.add_stream_from_template(source.streams.video[0])
        data_stream = output.add_data_stream("bin_data")
        data_stream.metadata["handler_name"] = "GoPro MET"
        data_stream.time_base = MILLISECOND
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = video_stream
                output.mux(packet)
        telemetry.stream, telemetry.time_base = data_stream, MILLISECOND
        telemetry.pts = telemetry.dts = 0
        telemetry.duration = 200
        output.mux(telemetry)


def test_remux_keeps_telemetry_camera_tags_and_projection(run_enhance, run_command):
    make_video_with_telemetry("a.mp4")
    run_command(
        "exiftool -UserData:Make=GoPro -Keys:Model=Phone -XMP-dc:Subject=reef -XMP-GSpherical:Spherical=true -XMP-GSpherical:Stitched=true -XMP-GSpherical:StitchingSoftware=x -XMP-GSpherical:ProjectionType=equirectangular -XMP-GSpherical:StereoMode=top-bottom a.mp4"
    )
    assert run_enhance("a.mp4")["a.mp4"]["notes"] == []
    read_tags = "exiftool -ee -a -G1 -DeviceName -UserData:all -Keys:all -XMP:all"
    expected, actual = run_command(f"{read_tags} a.mp4"), run_command(f"{read_tags} enhanced/a.mp4")
    assert sorted(actual.splitlines()) == sorted(expected.splitlines())
    assert all(value in expected for value in (b"HERO", b"GoPro", b"Phone", b"reef", b"top-bottom"))

    run_command("ffmpeg -i a.mp4 -map 0:v -c copy b.mkv")
    run_enhance("b.mkv")
    for result in "enhanced/a.mp4", "enhanced/b.mkv":
        streams = run_command(f"ffprobe -show_streams {result}")
        assert b"equirectangular" in streams
        assert b"top and bottom" in streams


def test_remux_keeps_tags_that_are_not_utf_8(run_enhance, convert_video):
    title = os.fsdecode(b"caf\xe9")
    run_enhance(convert_video("a.mkv", f"-c copy -metadata title={title}", frame_count=2))
    assert b"caf\xe9" in Path("enhanced/a.mkv").read_bytes()


def test_remux_keeps_timecode(run_enhance, run_command, convert_video):
    convert_video("a.mov", "-c copy -timecode 01:02:03:04")
    assert run_enhance("a.mov")["a.mov"]["notes"] == []
    streams = json.loads(run_command("ffprobe -show_streams -of json enhanced/a.mov"))["streams"]
    assert streams[0]["tags"]["timecode"] == "01:02:03:04"


def test_second_video_stream_is_dropped_with_note(run_enhance, convert_video):
    record = run_enhance(convert_video("a.mp4", "-map 0:v -map 0:v -c copy"))["a.mp4"]
    assert record["notes"] == ["video track 1 (VideoHandler) could not be kept"]


def test_pcm_audio_of_avi_is_copied_to_mov(run_enhance, convert_video):
    convert_video("a.avi", "-c:v mjpeg -c:a pcm_s16le -ac 2")
    assert run_enhance("a.avi")["a.avi"]["notes"] == []
    expected = b"".join(data for _, data in read_audio_packets("a.avi"))
    assert b"".join(data for _, data in read_audio_packets("enhanced/a.mov")) == expected


def test_mpeg_ts_result_starts_at_zero(run_enhance, convert_video):
    run_enhance(convert_video("a.mts", "-c:v copy -an"))
    assert decode_frames("enhanced/a.mp4")[0].time < 0.1


def test_mp4_cover_art_is_kept_without_note(run_enhance, run_command, convert_video):
    save_image(Path("cover.jpg"))
    convert_video("a.mp4", "-i cover.jpg -map 0 -map 1 -c copy -disposition:v:1 attached_pic")
    assert run_enhance("a.mp4")["a.mp4"]["notes"] == []
    assert run_command("exiftool -b -CoverArt enhanced/a.mp4") == Path("cover.jpg").read_bytes()


def test_creation_time_stored_twice_is_kept(convert_video):
    time = "2021-06-05T10:20:30"
    convert_video("a.mp4", f"-c copy -movflags use_metadata_tags -metadata creation_time={time}Z")
    result, _ = transcode_unchanged("a.mp4")
    data = result.read_bytes()
    offset = data.index(b"mvhd") + 8
    creation_time = datetime(1904, 1, 1) + timedelta(
        seconds=int.from_bytes(data[offset : offset + 4])
    )
    assert creation_time.isoformat() == time
