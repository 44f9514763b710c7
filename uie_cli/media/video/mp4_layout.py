"""The order of the top-level boxes of MP4 and MOV files."""

import mmap
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from uie_cli.media.metadata.isobmff import Box, iter_boxes

CHUNK_OFFSET_ANCESTORS = (b"trak", b"mdia", b"minf", b"stbl")
CHUNK_OFFSET_DTYPES = {b"stco": ">u4", b"co64": ">u8"}
CHUNK_OFFSET_HEADER_SIZE = 8  # version, flags and entry count
COPY_BUFFER_SIZE = 1 << 22


def pack_box(box_type: bytes, body: bytes) -> bytes:
    """Return the box with this four-character type and `body`."""
    return struct.pack(">I4s", 8 + len(body), box_type) + body


def _list_top_level_boxes(path: Path) -> list[Box]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return list(iter_boxes(data))


def has_unreadable_fragments(path: Path) -> bool:
    """Return whether `path` is a fragmented MP4 whose sequence of boxes breaks before its end.

    Such a file declares no total duration, and FFmpeg reports a normal end at the break.
    """
    boxes = _list_top_level_boxes(path)
    box_types = [box.box_type for box in boxes]
    if b"moof" not in box_types or b"mfra" in box_types:  # `mfra` follows the last fragment
        return False
    return boxes[-1].end < path.stat().st_size or not box_types[-1].isalnum()


def shift_chunk_offsets(body: bytes, shift: int) -> bytes:
    """Return the `moov` `body` with `shift` added to every chunk offset.

    A table whose offsets no longer fit in 32 bits is widened, which makes the result longer.
    """
    children = []
    for box in iter_boxes(body):
        box_type, child = box.box_type, body[box.body_start : box.end]
        if box_type in CHUNK_OFFSET_ANCESTORS:
            child = shift_chunk_offsets(child, shift)
        elif box_type in CHUNK_OFFSET_DTYPES:
            header, table = child[:CHUNK_OFFSET_HEADER_SIZE], child[CHUNK_OFFSET_HEADER_SIZE:]
            offsets = np.frombuffer(table, CHUNK_OFFSET_DTYPES[box_type]).astype(np.int64) + shift
            if offsets.max(initial=0) >= 1 << 32:
                box_type = b"co64"
            child = header + offsets.astype(CHUNK_OFFSET_DTYPES[box_type]).tobytes()
        children.append(pack_box(box_type, child))
    return b"".join(children)


def _move_bytes(file: BinaryIO, start: int, end: int, shift: int) -> None:
    """Move the bytes from `start` to `end` of `file` toward its end, by `shift`."""
    while end > start:
        chunk_start = max(end - COPY_BUFFER_SIZE, start)
        file.seek(chunk_start)
        chunk = file.read(end - chunk_start)
        file.seek(chunk_start + shift)
        file.write(chunk)
        end = chunk_start


def move_movie_box_to_front(path: Path) -> None:
    """Move `moov` from after the media data to just after `ftyp`, so that the file can stream.

    FFmpeg's own `faststart` does not serve, because `copy_mp4_boxes` resizes `moov` afterward.
    """
    boxes = _list_top_level_boxes(path)
    insert_offset = boxes[0].end
    movie_box = next(box for box in boxes if box.box_type == b"moov")
    with path.open("rb+") as file:
        file.seek(movie_box.body_start)
        body = file.read(movie_box.end - movie_box.body_start)
        trailing_boxes = file.read()
        shift, movie = 0, pack_box(b"moov", body)
        while shift != len(movie):  # repeats if a table was widened
            shift = len(movie)
            movie = pack_box(b"moov", shift_chunk_offsets(body, shift))
        _move_bytes(file, insert_offset, movie_box.start, shift)
        file.seek(insert_offset)
        file.write(movie)
        file.seek(movie_box.start + shift)
        file.write(trailing_boxes)
        file.truncate()
