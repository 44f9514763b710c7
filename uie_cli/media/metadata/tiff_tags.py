"""Select the TIFF tags that are copied to a result, and convert them for tifffile."""

import re
import struct
from typing import Any, NamedTuple

import tifffile

from uie_cli.media.image import DecodedImage
from uie_cli.media.metadata import exif
from uie_cli.media.metadata.photoshop import strip_thumbnail_resources

DESCRIPTION_TAG = 270
X_RESOLUTION_TAG = 282
XMP_TAG = 700
IPTC_TAG = 33723
PHOTOSHOP_TAG = 34377
ICC_TAG = 34675
PHOTOSHOP_LAYERS_TAG = 37724
GDAL_METADATA_TAG = 42112
NODATA_TAG = 42113
DNG_TAG = 50706
C2PA_TAG = 52545

_ENCODING_TAGS = {
    *(254, 255, 256, 257, 258, 259, 262, 263, 266),  # subfile type, size, depth, compression
    *(273, 277, 278, 279, 284, 288, 289),  # strips, planes and free space
    *(280, 281, 317, 320, 332, 338, 339, 340, 341),  # sample range, predictor, palette, format
    *(322, 323, 324, 325, 32997, 32998),  # tiles and volumes
    *(347, *range(512, 533)),  # JPEG and YCbCr parameters
}
_POINTER_TAGS = {330, 400, exif.EXIF_IFD, exif.GPS_IFD, exif.INTEROP_IFD}
_IMAGE_FIELD_TAGS = {X_RESOLUTION_TAG, 283, 296, XMP_TAG, ICC_TAG}  # fields of `DecodedImage`
EXCLUDED_TAGS = {
    *_ENCODING_TAGS,
    *_POINTER_TAGS,
    *_IMAGE_FIELD_TAGS,
    *(PHOTOSHOP_LAYERS_TAG, C2PA_TAG),
}
FILE_LEVEL_TAGS = {XMP_TAG, IPTC_TAG, PHOTOSHOP_TAG}
GEOTIFF_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 50844}
# Tags whose values reach other formats too, in EXIF, in IPTC or as transparency.
_PORTABLE_TAGS = {*exif.DESCRIPTIVE_TAGS, IPTC_TAG, PHOTOSHOP_TAG, NODATA_TAG}


class Tag(NamedTuple):
    """An item of tifffile's `extratags`."""

    code: int
    field_type: int
    value_count: int
    value: Any
    write_once: bool = True


class TiffMetadata(NamedTuple):
    """The `format_metadata` of an image that was decoded from TIFF."""

    tags: list[Tag]
    byte_order: str
    compression: int
    tile: tuple[int, int] | None  # (height, width)
    extra_samples: tuple[int, ...]  # the ExtraSamples tag


def copy_tag(tag: tifffile.TiffTag) -> Tag:
    """Read the value of `tag`, so that it can be written after its file is closed."""
    # Given rationals as bytes, tifffile would write twice as many as there are.
    is_rational = tag.dtype in (exif.RATIONAL, exif.SIGNED_RATIONAL)
    return Tag(tag.code, tag.dtype, tag.count, tag.value if is_rational else tag.astuple()[3])


def list_tiff_only_metadata(tags: list[Tag]) -> list[str]:
    """Return a name for each of `tags` that no other output format can store."""
    return [
        "georeference"
        if tag.code in GEOTIFF_TAGS
        else tifffile.TIFF.TAGS.get(tag.code, f"tag {tag.code}")
        for tag in tags
        if tag.code not in _PORTABLE_TAGS
    ]


def _create_bytes_tag(code: int, field_type: int, value: bytes) -> Tag:
    return Tag(code, field_type, len(value), value)


def _remove_stale_values(tags: dict[int, Tag]) -> None:
    """Remove from `tags` the values that describe the input's pixels."""
    if DESCRIPTION_TAG in tags and tags[DESCRIPTION_TAG].value.startswith(b'{"shape"'):
        del tags[DESCRIPTION_TAG]  # tifffile's record of the input's array shape
    if GDAL_METADATA_TAG in tags:
        xml = re.sub(rb'\s*<Item name="STATISTICS_.*?</Item>', b"", tags[GDAL_METADATA_TAG].value)
        tags[GDAL_METADATA_TAG] = _create_bytes_tag(GDAL_METADATA_TAG, exif.ASCII, xml)
    if PHOTOSHOP_TAG in tags:
        resources = strip_thumbnail_resources(tags.pop(PHOTOSHOP_TAG).value)
        if resources:
            tags[PHOTOSHOP_TAG] = _create_bytes_tag(PHOTOSHOP_TAG, exif.BYTE, resources)


def build_tags(image: DecodedImage) -> dict[int, Tag]:
    """Return the metadata of `image` as tags by code. Call `restore_ifd_pointers` after writing."""
    tags = {
        code: Tag(code, entry.field_type, entry.value_count, entry.value)
        for code, entry in exif.read_ifd(image.exif).items()
        if code in exif.DESCRIPTIVE_TAGS
    }
    for code, field_type, value in (
        (XMP_TAG, exif.BYTE, image.xmp),
        (IPTC_TAG, exif.UNDEFINED, image.iptc),
        (ICC_TAG, exif.UNDEFINED, image.icc),
    ):
        if value:
            tags[code] = _create_bytes_tag(code, field_type, value)
    if image.format_metadata:
        tags |= {tag.code: tag for tag in image.format_metadata.tags}
    _remove_stale_values(tags)
    # tifffile refuses to write IFD pointers, so each is written under the unused preceding code.
    for code in (exif.EXIF_IFD, exif.GPS_IFD):
        if offset := exif.read_integer(image.exif, code):
            tags[code - 1] = Tag(code - 1, exif.LONG, 1, offset)
    return tags


def restore_ifd_pointers(data: memoryview, byte_order: str) -> None:
    """Give the pointers from `build_tags` their real codes, in place in the TIFF file `data`."""
    (ifd_offset,) = struct.unpack_from(byte_order + "I", data, 4)
    (entry_count,) = struct.unpack_from(byte_order + "H", data, ifd_offset)
    for index in range(entry_count):
        entry_offset = ifd_offset + 2 + index * exif.IFD_ENTRY_BYTES
        (code,) = struct.unpack_from(byte_order + "H", data, entry_offset)
        if code + 1 in (exif.EXIF_IFD, exif.GPS_IFD):
            struct.pack_into(byte_order + "H", data, entry_offset, code + 1)
