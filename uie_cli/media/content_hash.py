"""Hash what a file shows, so that a metadata edit is distinguished from a different image."""

import hashlib
from pathlib import Path

from uie_cli.errors import MediaError
from uie_cli.media.codecs import read_image
from uie_cli.media.file_types import is_video
from uie_cli.media.image import DecodedImage
from uie_cli.media.metadata import exif

HASH_LENGTH = 32  # hexadecimal digits
MAX_HASHED_ROWS = 256


def hash_image_content(image: DecodedImage) -> str:
    """Return a hash of the shape, the capture time and evenly spaced rows of `image`.

    For a RAW file, the rows are those of the sensor, so the white balance has no effect.
    """
    header = ascii((image.pixels.shape, exif.read_capture_time(image.exif)))
    digest = hashlib.sha256(header.encode())
    row_step = len(image.pixels) // MAX_HASHED_ROWS + 1
    digest.update(image.sensor_hash or image.pixels[::row_step].tobytes())
    return digest.hexdigest()[:HASH_LENGTH]


def _hash_video_packets(path: Path) -> str:
    # These modules need the video extra.
    from uie_cli.media.video.container import find_segments
    from uie_cli.media.video.demuxer import Demuxer

    digest = hashlib.sha256()
    for track, packet in Demuxer(find_segments(path)).iter_packets():
        if track.type == "video":
            digest.update(packet)
    return digest.hexdigest()[:HASH_LENGTH]


def hash_file_content(path: Path) -> str:
    """Return the content hash of the image or video at `path`, or "" if it cannot be decoded."""
    try:
        return _hash_video_packets(path) if is_video(path) else hash_image_content(read_image(path))
    except MediaError:
        return ""
