"""Camcorder recordings: field coding, and tags inside the video stream."""

import json
import re
from fractions import Fraction

import av
import pytest
from helpers.videos import decode_frames, transcode_unchanged
from hypothesis import given, settings
from hypothesis import strategies as st

from uie_cli.media.video.camera_tags import parse_avchd_tags, parse_dv_tags

SEI, SPS, PPS, IDR_SLICE, SLICE = 0x06, 0x67, 0x68, 0x65, 0x61  # NAL unit headers
I_PCM = 25  # the macroblock type that stores raw samples


def encode_golomb(*values):
    """Return the Exp-Golomb codes of `values`, as a string of bits."""
    return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)


def pad_to_byte(bits):
    return bits + "0" * (-len(bits) % 8)


def pack_nal_unit(header, bits):
    bits = pad_to_byte(bits + "1")
    payload = int(bits, 2).to_bytes(len(bits) // 8)
    return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def pack_parameter_sets():
    """Return the SPS and PPS of a field-coded video of 32x32, at 50 fields a second."""
    timing = f"00001{1:032b}{50:032b}10000"
    sps = f"{77:08b}{0:08b}{30:08b}{encode_golomb(0, 0, 2, 1)}0{encode_golomb(1, 0)}00101{timing}"
    pps = f"{encode_golomb(0, 0)}00{encode_golomb(0, 0, 0)}000{encode_golomb(0, 0, 0)}000"
    return pack_nal_unit(SPS, sps) + pack_nal_unit(PPS, pps)


def pack_field(frame_index, is_bottom):
    """Return one gray field of two macroblocks. Each top field is an IDR picture."""
    bits = f"{encode_golomb(0, 7, 0)}00001{is_bottom:b}"
    bits += "0" if is_bottom else f"{encode_golomb(frame_index)}00"
    bits += encode_golomb(0)
    for _ in range(2):
        bits = pad_to_byte(bits + encode_golomb(I_PCM)) + f"{128:08b}" * 384
    return pack_nal_unit(SLICE if is_bottom else IDR_SLICE, bits)


def pack_camera_sei(packs):
    message = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM" + bytes([len(packs)])
    message += b"".join(bytes([pack_id]) + data for pack_id, data in sorted(packs.items()))
    return pack_nal_unit(SEI, "".join(f"{byte:08b}" for byte in (5, len(message), *message)))


def make_avchd_video(name, packs):
    """Write ten frames to a transport stream, with one packet for each field."""
    with av.open(name, "w", "mpegts") as container:
        stream = container.add_mux_stream("h264", 25, width=32, height=32)
        for field_index in range(20):
            frame_index, is_bottom = divmod(field_index, 2)
            headers = b"" if is_bottom else pack_parameter_sets() + pack_camera_sei(packs)
            packet = av.Packet(headers + pack_field(frame_index, is_bottom))
            packet.stream, packet.time_base = stream, Fraction(1, 50)
            packet.pts = packet.dts = field_index
            container.mux(packet)
    return name


def test_field_coded_video_gets_no_damage_note():
    result, notes = transcode_unchanged(make_avchd_video("a.mts", {}))
    assert notes == ["it was deinterlaced"]
    frames = decode_frames(result)
    assert [frame.time for frame in frames] == pytest.approx([index / 25 for index in range(10)])
    assert frames[-1].duration * frames[-1].time_base == Fraction(1, 25)


@pytest.mark.slow
def test_avchd_capture_time_make_model_and_position_are_kept(run_command):
    hex_packs = {
        0x18: "33202106",  # UTC-9:30
        0x19: "05102030",
        0xA0: "00010032",
        0xB1: "53000000",
        0xB2: "00100001",
        0xB3: "001e0001",
        0xB4: "00000001",
        0xB5: "45000000",
        0xB6: "00910001",
        0xB7: "002d0001",
        0xB8: "00240001",
        0xE0: "01083001",
    }
    packs = {pack_id: bytes.fromhex(data) for pack_id, data in hex_packs.items()}
    packs |= {0xE4: b"HDR-", 0xE5: b"CX7\0"}
    result, notes = transcode_unchanged(make_avchd_video("a.mts", packs))
    assert "its per-frame AVCHD camera settings could not be kept" in notes
    source_tags, result_tags = json.loads(run_command(f"exiftool -j -c %+.4f a.mts {result}"))
    assert source_tags["DateTimeOriginal"] == "2021:06:05 10:20:30-09:30"
    assert result_tags["CreationDate"] == source_tags["DateTimeOriginal"]
    assert result_tags["CreateDate"] == "2021:06:05 19:50:30"
    assert (result_tags["Make"], result_tags["Model"]) == ("Sony", "HDR-CX7")
    assert result_tags["GPSPosition"] == source_tags["GPSPosition"] == "-16.5000, +145.7600"


@pytest.mark.slow
def test_dv_capture_time_is_kept(run_command):
    run_command(
        "ffmpeg -f lavfi -i testsrc2=s=720x576:d=0.08 -metadata creation_time=1999-12-31T23:59:58Z a.dv"
    )
    with av.open(str(transcode_unchanged("a.dv")[0])) as container:
        assert container.metadata["creation_time"].startswith("1999-12-31T23:59:58")


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.binary(min_size=4, max_size=4).filter(lambda data: data[3] >> 4 > 9))
def test_invalid_date_gives_no_tag(data):
    assert parse_avchd_tags({0x18: data, 0x19: data}) == {}
    assert parse_dv_tags((bytes(3) + b"\x62" + data + b"\x63" + data).ljust(80, b"\0") * 6) == {}
