"""AVIF decoding: metadata through Pillow, and pixels through imagecodecs, which keeps 12 bits."""

import io
import re

import imagecodecs

from uie_cli.color.icc import create_cicp_profile
from uie_cli.errors import MediaError
from uie_cli.media.image import DecodedImage, SizeCheck, create_image, rescale_bit_depth
from uie_cli.media.metadata import exif, heif_items

TWELVE_BIT_FLAG = 0x20  # in the third byte of the av1C box


def has_signature(data: bytes) -> bool:
    """Return whether the file `data` lists an AVIF brand in its `ftyp` box."""
    if data[4:8] != b"ftyp":
        return False
    brands = data[8 : int.from_bytes(data[:4])]
    return re.search(b"avi[fs]", brands) is not None


def decode_avif(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the AVIF file `data` to uint8 or uint16, after calling `check_size`."""
    from PIL.AvifImagePlugin import AvifImageFile

    with AvifImageFile(io.BytesIO(data)) as file:
        check_size(*file.size)
        if file.n_frames > 1:
            raise MediaError("animated AVIF is not supported: export its frames")
        icc = file.info.get("icc_profile")
        exif_block = file.info.get("exif", b"").removeprefix(exif.PREFIX) or None
        xmp_packet = file.info.get("xmp")
    header = data.partition(b"mdat")[0]
    if nclx := header.partition(b"colrnclx")[2]:
        cicp_profile = create_cicp_profile(primaries=nclx[1], transfer=nclx[3])  # rejects HDR
        icc = icc or cicp_profile
    av1_config = header.partition(b"av1C")[2]
    high_bit_depth = 12 if av1_config[2] & TWELVE_BIT_FLAG else 10
    return create_image(
        rescale_bit_depth(imagecodecs.avif_decode(data), high_bit_depth),
        icc=icc,
        exif=exif_block,
        xmp=xmp_packet,
        orientation=exif.read_orientation(exif_block),
        notes=heif_items.list_notes(data),
    )
