"""Read and edit EXIF blocks. A block is a TIFF structure: a header and linked directories (IFDs).

Edits overwrite bytes in place, because serializing a block again moves its maker note and breaks
the offsets inside it. A block that cannot be parsed is passed through unchanged.
"""

import io
import re
import struct
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

PREFIX = b"Exif\0\0"  # precedes the block in JPEG, and sometimes in other formats

EXIF_IFD = 34665
GPS_IFD = 34853
INTEROP_IFD = 40965
ORIENTATION = 274
DATE_TIME_ORIGINAL = 36867
SUBSEC_TIME_ORIGINAL = 37521
MAKER_NOTE = 37500
COLOR_SPACE = 40961
INTEROP_INDEX = 1
# The tags of the first IFD that describe the image, as opposed to its encoding.
DESCRIPTIVE_TAGS = {
    *(Base.ImageDescription, Base.Make, Base.Model, Base.Orientation, Base.Software),
    *(Base.DateTime, Base.Artist, Base.HostComputer, Base.Copyright, Base.Rating),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
    *(Base.DocumentName, Base.PageName, Base.ProcessingSoftware, Base.RatingPercent),
}
_CHILD_IFDS = {None: (EXIF_IFD, GPS_IFD), EXIF_IFD: (INTEROP_IFD,)}

# TIFF field types.
BYTE, ASCII, SHORT, LONG, RATIONAL = 1, 2, 3, 4, 5
UNDEFINED, SIGNED_LONG, SIGNED_RATIONAL, IFD = 7, 9, 10, 13
_FIELD_TYPE_SIZES = {
    **dict.fromkeys((BYTE, ASCII, UNDEFINED), 1),
    SHORT: 2,
    **dict.fromkeys((LONG, SIGNED_LONG, IFD), 4),
    **dict.fromkeys((RATIONAL, SIGNED_RATIONAL), 8),
}
HEADER_BYTES = 8
IFD_ENTRY_BYTES = 12
MAX_KEPT_MAKER_NOTE_OFFSET = 8192  # keeping an offset costs that many bytes of padding
MAX_VALUE_BYTES = 1 << 16

# Pillow warns about each malformed tag that it skips.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


class IfdEntry(NamedTuple):
    field_type: int
    value_count: int
    offset: int  # of the value, from the start of the block
    value: bytes


def get_byte_order(block: bytes) -> Literal["<", ">"]:
    """Return the byte order of `block` as a `struct` prefix."""
    return "<" if block.startswith(b"II") else ">"


def _unpack_integer(block: bytes, offset: int, struct_code: str) -> int:
    return int(struct.unpack_from(get_byte_order(block) + struct_code, block, offset)[0])


def _get_entry_offsets(block: bytes, pointer_offset: int) -> range:
    """Return the offsets of the entries of the IFD whose address is stored at `pointer_offset`."""
    ifd_offset = _unpack_integer(block, pointer_offset, "I")
    entry_count = _unpack_integer(block, ifd_offset, "H")
    return range(ifd_offset + 2, ifd_offset + 2 + IFD_ENTRY_BYTES * entry_count, IFD_ENTRY_BYTES)


def read_ifd(block: bytes | None, *path: int) -> dict[int, IfdEntry]:
    """Return the readable entries, by tag, of the IFD reached through the pointer tags `path`.

    An empty `path` selects the first IFD.
    """
    entries: dict[int, IfdEntry] = {}
    if not block:
        return entries
    entry_format = get_byte_order(block) + "HHII"
    with suppress(struct.error, KeyError):
        pointer_offset = read_ifd(block, *path[:-1])[path[-1]].offset if path else 4
        for entry_offset in _get_entry_offsets(block, pointer_offset):
            tag, field_type, count, offset = struct.unpack_from(entry_format, block, entry_offset)
            size = _FIELD_TYPE_SIZES.get(field_type, 0) * count
            if size <= 4:  # the value is stored in the entry itself
                offset = entry_offset + 8
            if 0 < size <= min(len(block) - offset, MAX_VALUE_BYTES):
                entries[tag] = IfdEntry(field_type, count, offset, block[offset : offset + size])
    return entries


def read_integer(block: bytes | None, *path: int) -> int | None:
    """Return the integer value of the last tag in `path`, or None. Earlier tags are pointers."""
    entry = read_ifd(block, *path[:-1]).get(path[-1])
    if block is None or entry is None or entry.field_type not in (SHORT, LONG, IFD):
        return None
    return _unpack_integer(block, entry.offset, "H" if entry.field_type == SHORT else "I")


def _read_text(block: bytes | None, *path: int) -> str:
    entry = read_ifd(block, *path[:-1]).get(path[-1])
    return entry.value.strip(b"\0 ").decode("latin-1") if entry else ""


def read_orientation(block: bytes | None) -> int:
    """Return the orientation in `block`, from 1 to 8. A missing or invalid tag gives 1."""
    orientation = read_integer(block, ORIENTATION) or 1
    return orientation if orientation <= 8 else 1


def is_adobe_rgb(block: bytes | None) -> bool:
    """Return whether `block` declares Adobe RGB, for which cameras embed no ICC profile."""
    srgb, adobe_rgb = 1, 2
    color_space = read_integer(block, EXIF_IFD, COLOR_SPACE)
    if color_space in (srgb, adobe_rgb):
        return color_space == adobe_rgb
    return _read_text(block, EXIF_IFD, INTEROP_IFD, INTEROP_INDEX) == "R03"


def read_capture_time(block: bytes | None) -> float | None:
    """Return the capture time in seconds since 1970, reading the camera's clock as UTC, or None."""
    date_time = _read_text(block, EXIF_IFD, DATE_TIME_ORIGINAL)
    fraction = _read_text(block, EXIF_IFD, SUBSEC_TIME_ORIGINAL)[:6] or "0"
    try:
        capture_time = datetime.strptime(f"{date_time}.{fraction}", "%Y:%m:%d %H:%M:%S.%f")
    except ValueError:
        return None
    return capture_time.replace(tzinfo=UTC).timestamp()


def _replace_bytes(block: bytes, offset: int, replacement: bytes) -> bytes:
    end = offset + len(replacement)
    return block[:offset] + replacement + block[end:] if end <= len(block) else block


def strip_thumbnail(block: bytes) -> bytes:
    """Return `block` with the link to its second IFD, which has the thumbnail, set to zero."""
    try:
        next_ifd_pointer_offset = _get_entry_offsets(block, 4).stop
    except struct.error:
        return block
    return _replace_bytes(block, next_ifd_pointer_offset, bytes(4))


def with_orientation(block: bytes, orientation: int) -> bytes:
    """Return `block` with its orientation tag, if it has one, set to `orientation`."""
    entry = read_ifd(block).get(ORIENTATION)
    if entry is None or entry.field_type not in (SHORT, LONG):
        return block
    value_format = get_byte_order(block) + ("H" if entry.field_type == SHORT else "I")
    return _replace_bytes(block, entry.offset, struct.pack(value_format, orientation))


def _load_tags(data: bytes, group: int | None = None, offset: int | None = None) -> dict[int, Any]:
    """Load the IFD at `offset` in the TIFF structure `data`, with its children, through Pillow.

    `group` is the IFD's pointer tag. None means the first IFD, which gives `DESCRIPTIVE_TAGS` only.
    """
    # Olympus and Panasonic replace TIFF's magic number, and Pillow recognizes BigTIFF only by its
    # little-endian header. So pass a standard header, and the byte order separately.
    is_bigtiff = b"+" in data[2:4]
    header = b"II+\0" + data[4:16] if is_bigtiff else b"II*\0" + data[4:8]
    ifd = TiffImagePlugin.ImageFileDirectory_v2(header, prefix=data[:2], group=group)
    stream = io.BytesIO(data)
    stream.seek(offset or ifd.next)
    ifd.load(stream)
    tags = {tag: ifd[tag] for tag in ifd if group or tag in DESCRIPTIVE_TAGS}
    for pointer_tag in _CHILD_IFDS.get(group, ()):
        if pointer_tag in ifd:
            tags[pointer_tag] = _load_tags(data, pointer_tag, ifd[pointer_tag])
    return tags


def _serialize_tags(
    tags: dict[int, Any], byte_order: str, ifd_offset: int = HEADER_BYTES
) -> bytes | None:
    """Return a block whose first IFD is at `ifd_offset`, with zeros between the header and it."""
    if not tags:
        return None
    block = Image.Exif()
    block.endian = byte_order
    block.update(tags)
    serialized = block.tobytes(ifd_offset).removeprefix(PREFIX)
    header = serialized[:4] + struct.pack(byte_order + "I", ifd_offset)
    return header.ljust(ifd_offset, b"\0") + serialized[HEADER_BYTES:]


def _serialize_around_maker_note(
    tags: dict[int, Any], byte_order: str, maker_note: IfdEntry
) -> bytes | None:
    """Serialize `tags` with `maker_note` at its original offset, so its inner offsets hold."""
    tags[EXIF_IFD][MAKER_NOTE] = bytes(4)  # a placeholder, which is stored in its IFD entry
    end = maker_note.offset + len(maker_note.value)
    block = _serialize_tags(tags, byte_order, ifd_offset=end + end % 2)
    assert block is not None
    count_offset = read_ifd(block, EXIF_IFD)[MAKER_NOTE].offset - 4
    count_and_offset = struct.pack(byte_order + "II", len(maker_note.value), maker_note.offset)
    block = _replace_bytes(block, count_offset, count_and_offset)
    return _replace_bytes(block, maker_note.offset, maker_note.value)


def from_tiff(
    data: bytes, *, page_offset: int | None = None, keep_maker_note: bool = True
) -> bytes | None:
    """Build an EXIF block, or return None if there are no tags for one.

    Args:
        data: A TIFF file, a TIFF-based RAW file or another block.
        page_offset: The offset of an IFD whose tags override those of the first IFD.
        keep_maker_note: Whether to include the maker note.
    """
    tags = _load_tags(data)
    if page_offset is not None:
        tags |= _load_tags(data, offset=page_offset)
    maker_note = read_ifd(data, EXIF_IFD).get(MAKER_NOTE)
    if not keep_maker_note:
        tags.get(EXIF_IFD, {}).pop(MAKER_NOTE, None)
    elif (
        maker_note
        and HEADER_BYTES <= maker_note.offset <= MAX_KEPT_MAKER_NOTE_OFFSET
        and maker_note.value == tags.get(EXIF_IFD, {}).get(MAKER_NOTE)
    ):
        return _serialize_around_maker_note(tags, get_byte_order(data), maker_note)
    return _serialize_tags(tags, get_byte_order(data))


def _from_cr3(header: bytes) -> bytes | None:
    """Build an EXIF block from a Canon CR3 file, which stores each IFD in a separate box."""
    tags: dict[int, Any] = {}
    for box_type, group in (b"CMT1", None), (b"CMT2", EXIF_IFD), (b"CMT4", GPS_IFD):
        if body := header.partition(box_type)[2]:
            tags |= {group: _load_tags(body, group)} if group else _load_tags(body)
    return _serialize_tags(tags, "<")


def from_raw(data: bytes) -> bytes | None:
    """Build an EXIF block from the camera RAW file `data`, or return None if it has no tags."""
    is_canon_crw = data[6:10] == b"HEAP"
    if data[:2] in (b"II", b"MM") and not is_canon_crw:
        return from_tiff(data)
    header = data[: 1 << 20]
    if data[8:12] == b"crx ":
        return _from_cr3(header)
    # Other formats, such as Fujifilm's RAF, have their EXIF in an embedded JPEG preview.
    segment = re.search(rb"\xff\xe1(..)" + PREFIX, header, re.DOTALL)
    if segment is None:
        return None
    return header[segment.end() : segment.start(1) + int.from_bytes(segment[1])]
