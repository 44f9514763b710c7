"""Find the extent of a Matroska file's media data. FFmpeg skips unreadable data with no error."""

from pathlib import Path
from typing import BinaryIO

SEGMENT_ID, CLUSTER_ID = 0x18538067, 0x1F43B675


def _read_variable_integer(file: BinaryIO) -> tuple[int, int]:
    """Return an EBML integer and its length marker, which is its highest bit and is included."""
    first_byte = file.read(1)
    if first_byte in (b"", b"\0"):
        raise ValueError(f"invalid EBML integer before offset {file.tell()}")
    length = 9 - first_byte[0].bit_length()
    return int.from_bytes(first_byte + file.read(length - 1)), 1 << 7 * length


def find_media_end(path: Path) -> int | None:
    """Return the byte offset up to which the file at `path` declares packets.

    That is the end of its last cluster, or of its segment if the elements break off earlier.
    Returns None if their sizes are not stored, as in a live recording.
    """
    segment_end = media_end = None
    with path.open("rb") as file:
        while segment_end is None or file.tell() < segment_end:
            try:
                element_id, _ = _read_variable_integer(file)
                marked_size, marker = _read_variable_integer(file)
            except ValueError:
                return segment_end
            size = marked_size - marker
            if not 0 <= size < marker - 1:  # all bits set means "unknown"
                return None
            if element_id == SEGMENT_ID:
                segment_end = file.tell() + size
                continue
            file.seek(size, 1)
            if element_id == CLUSTER_ID:
                media_end = file.tell()
    return media_end
