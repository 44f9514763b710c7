"""Read the tags that AVCHD and DV camcorders store in the video stream, not in the container.

Both formats use packs of five bytes: an ID and four bytes of data. The pack IDs of AVCHD are those
of ExifTool's H264 MDPM table.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

PACK_SIZE = 5
# An H.264 user data SEI message: a UUID and "MDPM", then the pack count and the packs.
MDPM_PREFIX = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"
MDPM_DATE, MDPM_TIME, MDPM_MAKE = 0x18, 0x19, 0xE0
MDPM_LATITUDE, MDPM_LONGITUDE = 0xB1, 0xB5  # the hemisphere; the next three packs hold the angle
MDPM_SONY_MODEL = range(0xE4, 0xE7)
MDPM_CAMERA_SETTINGS = range(0x70, 0xB0)
MAKES = {0x0103: "Panasonic", 0x0108: "Sony", 0x1011: "Canon", 0x1104: "JVC"}
DV_BLOCK_SIZE, DV_BLOCK_HEADER_SIZE = 80, 3
DV_VAUX_BLOCKS = range(3, 6)
DV_DATE, DV_TIME = 0x62, 0x63


def _parse_packs(data: bytes) -> dict[int, bytes]:
    offsets = range(0, len(data) - PACK_SIZE + 1, PACK_SIZE)
    return {data[offset]: data[offset + 1 : offset + PACK_SIZE] for offset in offsets}


def _format_time_tags(time: datetime) -> dict[str, str]:
    """Return the tags for a capture time. One without a time zone is stored as if it were UTC."""
    if time.tzinfo is None:
        return {"creation_time": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
    return {
        "creation_time": f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z",
        "com.apple.quicktime.creationdate": f"{time:%Y-%m-%dT%H:%M:%S%z}",
    }


def _parse_avchd_time(packs: dict[int, bytes]) -> datetime:
    zone, digits = packs[MDPM_DATE][0], packs[MDPM_DATE][1:] + packs[MDPM_TIME]
    time = datetime.strptime(digits.hex(), "%Y%m%d%H%M%S")  # binary-coded decimal
    if zone == 0xFF:  # not set
        return time
    offset = timedelta(minutes=30 * (zone & 0x1F))
    return time.replace(tzinfo=timezone(-offset if zone & 0x20 else offset))


def _parse_avchd_angle(packs: dict[int, bytes], first_id: int) -> float:
    """Return a GPS coordinate in degrees. Degrees, minutes and seconds are 16-bit rationals."""
    rationals = [packs[first_id + index] for index in (1, 2, 3)]
    degrees, minutes, seconds = (int.from_bytes(r[:2]) / int.from_bytes(r[2:]) for r in rationals)
    angle = degrees + minutes / 60 + seconds / 3600
    return -angle if packs[first_id][:1] in (b"S", b"W") else angle


def find_avchd_packs(sei_messages: list[bytes]) -> dict[int, bytes]:
    """Return the data of each pack by its ID, from a frame's unregistered SEI messages."""
    for message in sei_messages:
        if message.startswith(MDPM_PREFIX) and (payload := message[len(MDPM_PREFIX) :]):
            return _parse_packs(payload[1 : 1 + payload[0] * PACK_SIZE])
    return {}


def parse_avchd_tags(packs: dict[int, bytes]) -> dict[str, str]:
    """Return the valid ones of capture time, make, model and position, as FFmpeg metadata."""
    tags: dict[str, str] = {}
    with suppress(KeyError, ValueError, OverflowError):
        tags |= _format_time_tags(_parse_avchd_time(packs))
    if make := MAKES.get(int.from_bytes(packs.get(MDPM_MAKE, b"")[:2])):
        tags["make"] = make
    model = b"".join(packs.get(pack_id, b"") for pack_id in MDPM_SONY_MODEL).partition(b"\0")[0]
    if make == "Sony" and model:
        tags["model"] = model.decode("ascii", "replace")
    with suppress(KeyError, ZeroDivisionError):
        latitude = _parse_avchd_angle(packs, MDPM_LATITUDE)
        longitude = _parse_avchd_angle(packs, MDPM_LONGITUDE)
        tags["com.apple.quicktime.location.ISO6709"] = f"{latitude:+09.5f}{longitude:+010.5f}/"
    return tags


def has_avchd_camera_settings(packs: dict[int, bytes]) -> bool:
    """Return whether `packs` has per-frame settings, such as exposure, that no tag can hold."""
    return any(pack_id in MDPM_CAMERA_SETTINGS for pack_id in packs)


def parse_dv_tags(frame_data: bytes) -> dict[str, str]:
    """Return the capture time of an encoded DV frame as FFmpeg metadata, if it has one."""
    packs: dict[int, bytes] = {}
    for index in DV_VAUX_BLOCKS:
        block = frame_data[index * DV_BLOCK_SIZE : (index + 1) * DV_BLOCK_SIZE]
        packs |= _parse_packs(block[DV_BLOCK_HEADER_SIZE:])
    with suppress(KeyError, ValueError):
        (_, day, month, year), (_, second, minute, hour) = packs[DV_DATE], packs[DV_TIME]
        digits = bytes([year, month & 0x1F, day & 0x3F, hour & 0x3F, minute & 0x7F, second & 0x7F])
        return _format_time_tags(datetime.strptime(digits.hex(), "%y%m%d%H%M%S"))
    return {}
