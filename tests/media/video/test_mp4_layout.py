"""The position of the `moov` box, and the chunk offsets that depend on it."""

import struct

import pytest
from helpers.images import make_underwater_image, psnr
from helpers.videos import make_video, read_audio_packets, read_rgb_frames, transcode_unchanged
from hypothesis import given, settings
from hypothesis import strategies as st

from uie_cli.media.metadata.isobmff import iter_boxes
from uie_cli.media.video import mp4_layout
from uie_cli.media.video.mp4_layout import pack_box, shift_chunk_offsets


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_result_has_moov_before_media_data(monkeypatch, name):
    monkeypatch.setattr(mp4_layout, "COPY_BUFFER_SIZE", 1000)
    make_video(name, [make_underwater_image(seed, 64, 48) for seed in range(5)])
    result, _ = transcode_unchanged(name, crf=0)
    box_types = [box.box_type for box in iter_boxes(result.read_bytes())]
    assert box_types[:2] == [b"ftyp", b"moov"]
    assert box_types[-1] == b"mdat"
    assert psnr(read_rgb_frames(result), read_rgb_frames(name)) > 40
    assert read_audio_packets(result) == read_audio_packets(name)


def pack_track(offsets):
    """Return a `trak` box with the narrowest table that holds the chunk `offsets`."""
    box_type, code = (b"stco", "I") if max(offsets) < 2**32 else (b"co64", "Q")
    box = pack_box(box_type, struct.pack(f">II{len(offsets)}{code}", 0, len(offsets), *offsets))
    for parent_type in b"stbl", b"minf", b"mdia", b"trak":
        box = pack_box(parent_type, box + pack_box(b"free", b"stco"))
    return box


offset_strategy = st.integers(0, 1000) | st.integers(2**32 - 1000, 2**32 + 1000)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(offset_strategy, min_size=1, max_size=4), st.integers(0, 2000))
def test_shift_chunk_offsets_widens_tables_that_overflow(offsets, shift):
    expected = pack_track([offset + shift for offset in offsets])
    assert shift_chunk_offsets(pack_track(offsets), shift) == expected
