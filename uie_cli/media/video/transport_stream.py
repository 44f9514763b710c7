"""Find where the streams of an MPEG transport stream change, from its program map tables (PMTs).

PyAV exposes only the streams that FFmpeg finds when it opens a file, each with one fixed codec. A
file in which they are replaced has to be opened again from that point.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

# A zero pointer field, the table ID, and the flags of a section of under 256 bytes.
PAT_SIGNATURE = b"\x00\x00\xb0"
PMT_SIGNATURE = b"\x00\x02\xb0"
PAT_PACKET_HEADER = b"\x47\x40\x00"
MAX_SECTION_SIZE = 3 + 255
MAX_PAT_DISTANCE = 4096  # bytes from a PAT to the PMT that follows it
CRC_SIZE = 4
CRC_POLYNOMIAL = 0x104C11DB7
CHUNK_SIZE = 1 << 22
SYNC_BYTE = 0x47
PACKET_SIZE = 188
PACKET_STRIDES = (188, 192)  # M2TS has a timestamp of four bytes before each packet
MIN_SYNC_COUNT = 4  # consecutive packets that establish the alignment


class StreamLayout(NamedTuple):
    """A part of the file, from the byte offset `start`, in which no stream is replaced."""

    start: int
    has_late_streams: bool  # a later PMT adds a stream to those of the first


@lru_cache(maxsize=64)
def _is_valid_section(section: bytes) -> bool:
    """Check the CRC-32/MPEG-2 at the end of a table section."""
    crc = 0xFFFFFFFF
    for byte in section:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1) ^ CRC_POLYNOMIAL if crc >> 31 else crc << 1
    return crc == 0 and len(section) >= 12


def _iter_sections(path: Path, signature: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the byte offset and the data, without its CRC, of each intact section of a table.

    It searches the bytes, because damage and concatenation break the alignment of packets.
    """
    with path.open("rb") as file:
        for chunk_start in range(0, path.stat().st_size, CHUNK_SIZE):
            file.seek(chunk_start)
            chunk = file.read(CHUNK_SIZE + MAX_SECTION_SIZE)
            offset = -1
            while 0 <= (offset := chunk.find(signature, offset + 1, len(chunk) - 1)) < CHUNK_SIZE:
                section = chunk[offset + 1 : offset + 4 + chunk[offset + 3]]
                if _is_valid_section(section):
                    yield chunk_start + offset, section[:-CRC_SIZE]


def _count_programs(pat: bytes) -> int:
    """Count the entries of a program association table. Program number 0 is not a program."""
    return sum(pat[offset : offset + 2] != b"\0\0" for offset in range(8, len(pat), 4))


def _parse_streams(pmt: bytes) -> set[tuple[int, int]]:
    """Return `(PID, stream type)` for each elementary stream of a PMT."""
    streams = set()
    offset = 12 + (int.from_bytes(pmt[10:12]) & 0xFFF)
    while offset + 5 <= len(pmt):
        streams.add((int.from_bytes(pmt[offset + 1 : offset + 3]) & 0x1FFF, pmt[offset]))
        offset += 5 + (int.from_bytes(pmt[offset + 3 : offset + 5]) & 0xFFF)
    return streams


def _find_preceding_pat(path: Path, pmt_offset: int) -> int:
    """Return the offset of the PAT packet just before a PMT, or else `pmt_offset`."""
    start = max(pmt_offset - MAX_PAT_DISTANCE, 0)
    with path.open("rb") as file:
        file.seek(start)
        offset = file.read(pmt_offset - start).rfind(PAT_PACKET_HEADER)
    return pmt_offset if offset < 0 else start + offset


def is_last_packet_partial(path: Path) -> bool:
    """Return whether the transport stream at `path` ends in the middle of a packet."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - MIN_SYNC_COUNT * max(PACKET_STRIDES), 0))
        tail = file.read()
    expected = bytes([SYNC_BYTE]) * MIN_SYNC_COUNT

    def has_last_packet_size(size: int) -> bool:
        return any(tail[-size::-stride].startswith(expected) for stride in PACKET_STRIDES)

    is_complete = has_last_packet_size(PACKET_SIZE)
    return not is_complete and any(map(has_last_packet_size, range(1, PACKET_SIZE)))


def find_stream_layouts(path: Path) -> list[StreamLayout]:
    """Split the transport stream at `path` wherever a stream's PID or codec is replaced.

    Adding or removing streams does not split it. Nor is a broadcast with several programs split.
    """
    layouts = [StreamLayout(0, has_late_streams=False)]
    if _count_programs(next(_iter_sections(path, PAT_SIGNATURE), (0, b""))[1]) > 1:
        return layouts
    layout_streams: set[tuple[int, int]] = set()
    for offset, pmt in _iter_sections(path, PMT_SIGNATURE):
        streams = _parse_streams(pmt)
        if streams <= layout_streams:
            continue
        if not streams > layout_streams:
            layouts.append(StreamLayout(_find_preceding_pat(path, offset), has_late_streams=False))
        elif layout_streams:
            layouts[-1] = layouts[-1]._replace(has_late_streams=True)
        layout_streams = streams
    return layouts
