"""Copy the MP4 and MOV boxes that FFmpeg drops: camera user data, XMP, 360 and stereo tags."""

import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path

from uie_cli.media.metadata.isobmff import Box, iter_boxes
from uie_cli.media.video.mp4_layout import pack_box

# Stands for the first child of `stsd`, whose real box type is the codec's four-character code.
SAMPLE_ENTRY = b"entry"
VIDEO_SAMPLE_ENTRY_PATH = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", SAMPLE_ENTRY)
METADATA_BOX_TYPES = (b"udta", b"meta", b"uuid")
PROJECTION_BOX_TYPES = (b"st3d", b"sv3d")
HDR_BOX_TYPES = (b"mdcv", b"clli", b"amve")
CHILD_OFFSETS = {b"stsd": 8, SAMPLE_ENTRY: 78}  # bytes of fixed fields before the first child
XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
MAX_BOX_SIZE = 1 << 28


def _parse_children(box_type: bytes, body: bytes) -> list[tuple[bytes, bytes]]:
    """Return `(box_type, body)` for each child of a box."""
    children = iter_boxes(body, CHILD_OFFSETS.get(box_type, 0))
    return [(child.box_type, body[child.body_start : child.end]) for child in children]


def _is_video_track(body: bytes) -> bool:
    # In `hdlr`, MP4 has zeros before the handler type, where QuickTime has "mhlr".
    return b"hdlr\0\0\0\0\0\0\0\0vide" in body or b"hdlr\0\0\0\0mhlrvide" in body


def _find_child_on_path(children: list[tuple[bytes, bytes]], path_type: bytes) -> int | None:
    """Return the index of the first child that matches this element of the path."""
    for index, (box_type, body) in enumerate(children):
        if path_type == SAMPLE_ENTRY:
            return index
        if box_type == path_type and (box_type != b"trak" or _is_video_track(body)):
            return index
    return None


def _merge_box(
    target_body: bytes,
    source_body: bytes,
    path: tuple[bytes, ...],
    copied_types: Mapping[bytes, tuple[bytes, ...]],
) -> bytes:
    """Merge two boxes of type `path[0]`, and then their descendants along `path`.

    `copied_types` maps a box type to the types of the children that are taken from the source.
    """
    parent_type = path[0]
    source_children = _parse_children(parent_type, source_body)
    target_children = _parse_children(parent_type, target_body)
    if len(path) > 1:
        source_index = _find_child_on_path(source_children, path[1])
        target_index = _find_child_on_path(target_children, path[1])
        if source_index is not None and target_index is not None:
            box_type, body = target_children[target_index]
            merged = _merge_box(body, source_children[source_index][1], path[1:], copied_types)
            target_children[target_index] = box_type, merged
    copied = [child for child in source_children if child[0] in copied_types.get(parent_type, ())]
    replaced_types = {box_type for box_type, _ in copied}
    retained = [child for child in target_children if child[0] not in replaced_types]
    fixed_fields = target_body[: CHILD_OFFSETS.get(parent_type, 0)]
    return fixed_fields + b"".join(pack_box(*child) for child in retained + copied)


def merge_movie_boxes(target_body: bytes, source_body: bytes, *, copy_hdr_boxes: bool) -> bytes:
    """Return the `moov` body `target_body`, with the metadata boxes of the `moov` `source_body`.

    The boxes of the movie, of its first video track and of that track's sample entry are copied.
    Each replaces the target's boxes of the same type.
    """
    sample_entry_types = PROJECTION_BOX_TYPES + (HDR_BOX_TYPES if copy_hdr_boxes else ())
    copied_types = {
        b"moov": METADATA_BOX_TYPES,
        b"trak": METADATA_BOX_TYPES,
        SAMPLE_ENTRY: sample_entry_types,
    }
    return _merge_box(target_body, source_body, VIDEO_SAMPLE_ENTRY_PATH, copied_types)


def _iter_top_level_metadata(path: Path) -> Iterator[tuple[Box, bytes]]:
    """Yield the top-level `moov`, `meta` and XMP boxes of a file, each with its body."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for box in iter_boxes(data):
            uuid = data[box.body_start : box.body_start + len(XMP_UUID)]
            is_xmp = box.box_type == b"uuid" and uuid == XMP_UUID
            is_metadata = is_xmp or box.box_type in (b"moov", b"meta")
            if is_metadata and box.end - box.body_start < MAX_BOX_SIZE:
                yield box, data[box.body_start : box.end]


def copy_mp4_boxes(source: Path, target: Path, *, copy_hdr_boxes: bool) -> None:
    """Copy the metadata boxes of the file `source` into the file `target`.

    The `moov` box of `target` must be its last, so that resizing it moves no media data.
    """
    ((movie_box, movie_body),) = _iter_top_level_metadata(target)
    trailing_boxes = []
    for box, body in _iter_top_level_metadata(source):
        if box.box_type == b"moov":
            movie_body = merge_movie_boxes(movie_body, body, copy_hdr_boxes=copy_hdr_boxes)
        else:
            trailing_boxes.append(pack_box(box.box_type, body))
    with target.open("rb+") as file:
        file.seek(movie_box.start)
        file.write(pack_box(b"moov", movie_body))
        file.writelines(trailing_boxes)
        file.truncate()
