"""The Multi-Picture Format index (CIPA DC-007) of the images appended to a JPEG file."""

import struct

from uie_cli.media import notes
from uie_cli.media.metadata import exif

PREFIX = b"MPF\0"
ENTRY_LIST_TAG = 0xB002
ENTRY_BYTES = 16
THUMBNAIL_CLASS, GAIN_MAP_CLASS = 0x01, 0x05  # the high byte of an entry's 24-bit type code
MAX_DESCRIPTION_BYTES = 4096  # how much of an appended image is searched for its metadata


def list_notes(data: bytes, index: bytes) -> list[str]:
    """Return a note for each appended image in the JPEG file `data`, except for thumbnails.

    `index` is the body of the file's MPF segment, without `PREFIX`.
    """
    entry_list = exif.read_ifd(index).get(ENTRY_LIST_TAG)
    if entry_list is None:
        return []
    index_offset = data.find(PREFIX + index) + len(PREFIX)  # image offsets are relative to this
    entry_format = exif.get_byte_order(index) + "III"
    image_notes = []
    for number in range(1, len(entry_list.value) // ENTRY_BYTES):
        attributes, size, offset = struct.unpack_from(
            entry_format, entry_list.value, number * ENTRY_BYTES
        )
        image_class = attributes >> 16 & 0xFF
        start = index_offset + offset
        description = data[start : start + min(size, MAX_DESCRIPTION_BYTES)]
        if image_class == GAIN_MAP_CLASS:
            image_notes.append(notes.GAIN_MAP)
        elif image_class != THUMBNAIL_CLASS and description:
            image_notes.append(notes.get_auxiliary_image_note(description, notes.ADDITIONAL_IMAGES))
    return image_notes
