"""Photoshop image resource blocks, which JPEG and TIFF files embed."""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

IPTC_RESOURCE_ID = 0x404
THUMBNAIL_RESOURCE_IDS = (0x409, 0x40C)


class Resource(NamedTuple):
    resource_id: int
    body: bytes
    serialized: bytes  # the header, the body and any padding


def iter_resources(block: bytes) -> Iterator[Resource]:
    """Yield each resource in `block`."""
    stream = io.BytesIO(block)
    # A header is a signature (4 bytes), an ID (2), a name padded to even length, and a size (4).
    while len(header := stream.read(7)) == 7:
        name_length = header[6]
        header += stream.read((name_length | 1) + 4)
        size = int.from_bytes(header[-4:])
        padded_body = stream.read(min(size + size % 2, len(block)))
        yield Resource(int.from_bytes(header[4:6]), padded_body[:size], header + padded_body)


def strip_thumbnail_resources(block: bytes) -> bytes:
    """Return `block` without its thumbnails."""
    return b"".join(
        resource.serialized
        for resource in iter_resources(block)
        if resource.resource_id not in THUMBNAIL_RESOURCE_IDS
    )


def read_iptc(block: bytes) -> bytes | None:
    """Return the IPTC records in `block`, or None if it has none."""
    for resource in iter_resources(block):
        if resource.resource_id == IPTC_RESOURCE_ID:
            return resource.body
    return None


def pack_iptc(iptc: bytes) -> bytes:
    """Return a resource block that contains only the IPTC records `iptc`."""
    header = struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE_ID, 0, len(iptc))
    return header + iptc + bytes(len(iptc) % 2)
