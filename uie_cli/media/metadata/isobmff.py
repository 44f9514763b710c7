"""Parse ISO base media file format boxes, as used by MP4, MOV, HEIF, AVIF and JPEG XL."""

import io
import mmap
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# Special values of a box's 32-bit size field.
SIZE_TO_END_OF_FILE = 0
SIZE_IS_64_BIT = 1


class Box(NamedTuple):
    """The four-character type of a box, and its byte offsets."""

    box_type: bytes
    start: int
    body_start: int
    end: int


def iter_boxes(data: bytes | mmap.mmap, offset: int = 0) -> Iterator[Box]:
    """Yield the sibling boxes in `data` from `offset`, stopping at the first truncated one."""
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        body_start = offset + 8
        if size == SIZE_IS_64_BIT:
            size = int.from_bytes(data[body_start : body_start + 8])
            body_start += 8
        end = len(data) if size == SIZE_TO_END_OF_FILE else offset + size
        if not body_start <= end <= len(data):
            return
        yield Box(box_type, offset, body_start, end)
        offset = end


def find_box(data: bytes, *path: bytes) -> bytes:
    """Return the body of the box reached through the nested box types `path`, or b""."""
    for box_type in path:
        box = next((box for box in iter_boxes(data) if box.box_type == box_type), None)
        if box is None:
            return b""
        data = data[box.body_start : box.end]
    return data


def read_box(stream: BinaryIO, box_type: bytes, max_bytes: int) -> bytes:
    """Return up to `max_bytes` of the body of the first top-level `box_type` box, or b"".

    The bodies of other boxes in `stream` are not read.
    """
    file_size, offset = stream.seek(0, io.SEEK_END), 0
    while offset + 8 <= file_size:
        stream.seek(offset)
        size, current_type = struct.unpack(">I4s", stream.read(8))
        if size == SIZE_IS_64_BIT:
            size = int.from_bytes(stream.read(8))
        elif size == SIZE_TO_END_OF_FILE:
            size = file_size - offset
        offset += size
        if offset < stream.tell():
            break
        if current_type == box_type:
            return stream.read(min(offset - stream.tell(), max_bytes))
    return b""
