"""HLG and PQ videos. FFmpeg's zscale filter is the reference for conversion to and from SDR."""

from pathlib import Path

import numpy as np
import pytest
from helpers.images import make_green_seabed, psnr
from helpers.videos import decode_frames, make_video, read_planes, read_rgb_frames

from uie_cli.media.video.reader import VideoReader

pytestmark = pytest.mark.slow

HLG, PQ = 18, 16  # H.273 transfer characteristics
TRANSFERS_BY_NAME = {"arib-std-b67": HLG, "smpte2084": PQ}
REFERENCE_WHITE_LUMA = {HLG: 721, PQ: 573}  # 203 nits, as a 10-bit code value
BT709_TAGS = {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1}


@pytest.fixture(params=TRANSFERS_BY_NAME)
def make_hdr_video(request, run_command):
    """Write sdr.mp4, and hdr.mov with its white at `white_nits`. Returns the transfer's code."""

    def convert_to_hdr(white_nits=203, x265_parameters=()):
        make_video("sdr.mp4", [make_green_seabed()] * 3, **BT709_TAGS)
        filters = f"zscale=t=linear,format=gbrpf32le,zscale=p=2020:t={request.param}:m=2020_ncl:npl={white_nits},format=yuv420p10le"
        parameters = ":".join(["crf=4", "bframes=0", *x265_parameters])
        run_command(
            f"ffmpeg -i sdr.mp4 -vf {filters} -c:v libx265 -x265-params {parameters} hdr.mov"
        )
        return TRANSFERS_BY_NAME[request.param]

    return convert_to_hdr


def read_first_luma(path):
    return read_planes(decode_frames(path)[0])[0].astype(float)


def test_hdr_result_and_sdr_option_match_sdr_result(run_enhance, run_command, make_hdr_video):
    transfer = make_hdr_video()
    run_enhance("hdr.mov", "sdr.mp4", "--crf", 6)
    expected = read_rgb_frames("enhanced/sdr.mp4")
    frame = decode_frames("enhanced/hdr.mov")[0]
    tags = frame.format.name, frame.color_trc, frame.color_primaries, frame.colorspace
    assert tags == ("yuv420p10le", transfer, 9, 9)
    to_sdr = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=709:t=709:m=709,format=yuv420p"
    run_command(f"ffmpeg -i enhanced/hdr.mov -vf {to_sdr} -crf 4 converted.mp4")
    assert psnr(read_rgb_frames("converted.mp4"), expected) >= 30

    run_enhance("hdr.mov", "--sdr", "--crf", 6, "-o", "tone-mapped")
    frame = decode_frames("tone-mapped/hdr.mov")[0]
    assert {tag: getattr(frame, tag) for tag in BT709_TAGS} == BT709_TAGS
    assert frame.format.name == "yuv420p"
    assert psnr(read_rgb_frames("tone-mapped/hdr.mov"), expected) >= 30


def test_hdr_highlights_keep_their_luma(run_enhance, make_hdr_video):
    transfer = make_hdr_video(white_nits=1000)
    run_enhance("hdr.mov", "--crf", 6)
    run_enhance("hdr.mov", "--crf", 0, "--strength", 0, "-o", "unchanged")
    input_luma = read_first_luma("hdr.mov")
    highlights = input_luma >= np.quantile(input_luma, 0.95)
    highlight_luma = input_luma[highlights].mean()
    assert highlight_luma > REFERENCE_WHITE_LUMA[transfer]
    assert read_first_luma("enhanced/hdr.mov")[highlights].mean() > highlight_luma - 25
    assert np.abs(read_first_luma("unchanged/hdr.mov") - input_luma).mean() < 1


def test_static_hdr_metadata_is_kept_and_dynamic_gets_note(
    run_enhance, make_hdr_video, monkeypatch
):
    display = "G(8500,39850)B(6550,2300)R(35400,14600)WP(15635,16450)L(10000000,1)"
    make_hdr_video(x265_parameters=[f"master-display={display}", "max-cll=900,300"])
    original_init = VideoReader.__init__

    def init_with_dolby_vision(reader, *arguments, **options):
        original_init(reader, *arguments, **options)
        reader.side_data["DOVI_RPU_BUFFER"] = b""

    monkeypatch.setattr(VideoReader, "__init__", init_with_dolby_vision)
    (note,) = run_enhance("hdr.mov")["hdr.mov"]["notes"]
    assert "Dolby Vision" in note
    expected = VideoReader(Path("hdr.mov")).side_data
    actual = VideoReader(Path("enhanced/hdr.mov")).side_data
    for key in "MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL":
        assert actual[key] == expected[key]
