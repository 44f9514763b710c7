"""Properties of `merge_movie_boxes`, on generated box trees."""

import struct
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uie_cli.media.video.mp4_metadata import merge_movie_boxes

METADATA_TYPES = (b"udta", b"meta", b"uuid")
PROJECTION_TYPES = (b"st3d", b"sv3d")
HDR_TYPES = (b"mdcv", b"clli")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)


class Movie(NamedTuple):
    """A `moov` box with a video and an audio track. Each list holds `(box_type, body)`."""

    movie_boxes: list
    track_boxes: list
    sample_entry_boxes: list
    audio_track_boxes: list
    codec: bytes
    component_type: bytes  # "mhlr" in QuickTime, and zeros in MP4
    is_audio_first: bool


def make_boxes_strategy(*box_types):
    return st.lists(st.tuples(st.sampled_from(box_types), st.binary(max_size=12)), max_size=3)


movie_strategy = st.builds(
    Movie,
    movie_boxes=make_boxes_strategy(b"mvhd", *METADATA_TYPES),
    track_boxes=make_boxes_strategy(b"tkhd", *METADATA_TYPES),
    sample_entry_boxes=make_boxes_strategy(b"avcC", *PROJECTION_TYPES, *HDR_TYPES),
    audio_track_boxes=make_boxes_strategy(b"tkhd", *METADATA_TYPES),
    codec=st.sampled_from([b"avc1", b"hvc1"]),
    component_type=st.sampled_from([b"mhlr", bytes(4)]),
    is_audio_first=st.booleans(),
)


def pack_boxes(*boxes):
    return b"".join(struct.pack(">I4s", 8 + len(body), box_type) + body for box_type, body in boxes)


def serialize_movie(movie):
    """Return the body of the `moov` box."""
    sample_entry = bytes(range(78)) + pack_boxes(*movie.sample_entry_boxes)
    sample_table = pack_boxes((b"stsd", bytes(8) + pack_boxes((movie.codec, sample_entry))))
    handler_prefix = bytes(4) + movie.component_type
    video_media = pack_boxes(
        (b"hdlr", handler_prefix + b"vide"), (b"minf", pack_boxes((b"stbl", sample_table)))
    )
    audio_media = pack_boxes((b"hdlr", handler_prefix + b"soun"))
    tracks = [
        (b"trak", pack_boxes((b"mdia", video_media), *movie.track_boxes)),
        (b"trak", pack_boxes((b"mdia", audio_media), *movie.audio_track_boxes)),
    ]
    if movie.is_audio_first:
        tracks.reverse()
    return pack_boxes(*tracks, *movie.movie_boxes)


def replace_boxes(target_boxes, source_boxes, box_types):
    copied = [box for box in source_boxes if box[0] in box_types]
    return [box for box in target_boxes if box[0] not in dict(copied)] + copied


@pytest.mark.slow
@seeded
@given(movie_strategy, movie_strategy, st.booleans())
def test_merge_replaces_metadata_boxes_and_keeps_all_others(target, source, copy_hdr_boxes):
    entry_types = PROJECTION_TYPES + HDR_TYPES if copy_hdr_boxes else PROJECTION_TYPES
    expected = target._replace(
        movie_boxes=replace_boxes(target.movie_boxes, source.movie_boxes, METADATA_TYPES),
        track_boxes=replace_boxes(target.track_boxes, source.track_boxes, METADATA_TYPES),
        sample_entry_boxes=replace_boxes(
            target.sample_entry_boxes, source.sample_entry_boxes, entry_types
        ),
    )
    merged = merge_movie_boxes(
        serialize_movie(target), serialize_movie(source), copy_hdr_boxes=copy_hdr_boxes
    )
    assert merged == serialize_movie(expected)


@seeded
@given(movie_strategy, movie_strategy, st.data())
def test_merge_copies_only_complete_boxes_of_truncated_source(target, source, data):
    metadata = pack_boxes(*[box for box in source.movie_boxes if box[0] in METADATA_TYPES])
    last_box = pack_boxes((b"udta", b"truncated"))
    length = data.draw(st.integers(0, len(last_box) - 1))
    target_body = serialize_movie(target)
    actual = merge_movie_boxes(target_body, metadata + last_box[:length], copy_hdr_boxes=True)
    assert actual == merge_movie_boxes(target_body, metadata, copy_hdr_boxes=True)
