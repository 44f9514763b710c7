"""The `meta` box that describes the image items of a HEIC or AVIF file (ISO 23008-12)."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from uie_cli.media import notes
from uie_cli.media.image import ImageSize
from uie_cli.media.metadata.isobmff import find_box, iter_boxes, read_box

MAX_META_BYTES = 1 << 24
VERSION_AND_FLAGS_BYTES = 4  # at the start of the body of a "full box"
CODED_ITEM_TYPES = (b"hvc1", b"av01")
GAIN_MAP_ITEM_TYPE = b"tmap"
ALPHA_URN_ENDINGS = (b":alpha", b":auxid:1")
C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")


def read_meta(stream: BinaryIO) -> bytes:
    """Return the child boxes of the `meta` box of the file `stream`."""
    return read_box(stream, b"meta", MAX_META_BYTES)[VERSION_AND_FLAGS_BYTES:]


def list_properties(meta: bytes, property_type: bytes) -> list[bytes]:
    """Return the body of each item property in `meta` that has the box type `property_type`."""
    properties = find_box(meta, b"iprp", b"ipco")
    return [
        properties[box.body_start : box.end]
        for box in iter_boxes(properties)
        if box.box_type == property_type
    ]


def read_size(stream: BinaryIO) -> ImageSize | None:
    """Return the size of the largest image item in the file `stream`."""
    sizes = [
        ImageSize(*struct.unpack_from(">II", body, VERSION_AND_FLAGS_BYTES))
        for body in list_properties(read_meta(stream), b"ispe")
    ]
    return max(sizes, key=lambda size: size.width * size.height, default=None)


def _read_item_types(meta: bytes) -> dict[int, bytes]:
    """Return the four-character type of each item in `meta`, by item ID."""
    item_info = find_box(meta, b"iinf")
    entry_count_bytes = 2 if item_info[:1] == b"\0" else 4
    item_types = {}
    for box in iter_boxes(item_info, VERSION_AND_FLAGS_BYTES + entry_count_bytes):
        entry = io.BytesIO(item_info[box.body_start : box.end])
        version = entry.read(VERSION_AND_FLAGS_BYTES)[:1]
        item_id = int.from_bytes(entry.read(4 if version == b"\3" else 2))
        entry.read(2)  # protection index
        item_types[item_id] = entry.read(4)
    return item_types


def _iter_item_extents(meta: bytes) -> Iterator[tuple[int, slice]]:
    """Yield the item ID and the byte range in the file of each extent in the `iloc` box."""
    locations = find_box(meta, b"iloc")
    stream = io.BytesIO(locations)

    def read_integer(byte_count: int) -> int:
        return int.from_bytes(stream.read(byte_count))

    version = read_integer(VERSION_AND_FLAGS_BYTES) >> 24
    offset_bytes, length_bytes = divmod(read_integer(1), 16)
    base_offset_bytes, index_bytes = divmod(read_integer(1), 16)
    id_bytes = 4 if version == 2 else 2
    for _ in range(min(read_integer(id_bytes), len(locations))):
        item_id = read_integer(id_bytes)
        construction_method = read_integer(2) if version else 0  # 0: offsets are into the file
        read_integer(2)  # data reference index
        base_offset = read_integer(base_offset_bytes)
        for _ in range(min(read_integer(2), len(locations) - stream.tell())):
            read_integer(index_bytes if version else 0)
            start = base_offset + read_integer(offset_bytes)
            end = start + read_integer(length_bytes)
            if construction_method == 0:
                yield item_id, slice(start, end)


def list_notes(data: bytes) -> list[str]:
    """Return notes on the data in the file `data` that a result lacks, and on signs of damage."""
    meta = read_meta(io.BytesIO(data))
    item_types = _read_item_types(meta)
    file_notes = []
    for body in list_properties(meta, b"auxC"):
        urn = body[VERSION_AND_FLAGS_BYTES:].partition(b"\0")[0]
        if not urn.endswith(ALPHA_URN_ENDINGS):
            file_notes.append(notes.get_auxiliary_image_note(urn, notes.AUXILIARY_IMAGE))
    if GAIN_MAP_ITEM_TYPE in item_types.values():
        file_notes.append(notes.GAIN_MAP)
    for box in iter_boxes(data):
        if box.box_type == b"mpvd":
            file_notes.append(notes.EMBEDDED_VIDEO)
        elif box.box_type == b"uuid" and data.startswith(C2PA_UUID, box.body_start):
            file_notes.append(notes.C2PA)
    if any(
        item_types.get(item_id) in CODED_ITEM_TYPES and notes.has_zeroed_range(data[extent])
        for item_id, extent in _iter_item_extents(meta)
    ):
        file_notes.append(notes.ZEROED_DATA)
    return file_notes
