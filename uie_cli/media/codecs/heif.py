"""HEIC decoding, through the `heif` extra."""

import io

import numpy as np

from uie_cli.color.icc import create_cicp_profile
from uie_cli.errors import MediaError, format_missing_extra_message
from uie_cli.media.image import DecodedImage, SizeCheck, create_image, scale_by_alpha
from uie_cli.media.metadata import exif, heif_items
from uie_cli.media.metadata.orientation import reset_orientation_tags

BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")


def has_signature(data: bytes) -> bool:
    """Return whether the major brand of the file `data` is one of HEIF's."""
    return data[4:8] == b"ftyp" and data[8:12] in BRANDS


def decode_heif(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the HEIC file `data` to upright uint8 or uint16, after calling `check_size`."""
    try:
        import pillow_heif
    except ImportError:
        raise MediaError(format_missing_extra_message("HEIC", "heif")) from None
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    if len(file) > 1:
        raise MediaError(f"HEIC with {len(file)} images is not supported: export each separately")
    check_size(*file.size)
    icc = file.info.get("icc_profile")
    if nclx := file.info.get("nclx_profile"):
        primaries, transfer = nclx["color_primaries"], nclx["transfer_characteristics"]
        cicp_profile = create_cicp_profile(primaries, transfer)  # rejects HDR
        icc = icc or cicp_profile
    exif_block = (file.info.get("exif") or b"").removeprefix(exif.PREFIX) or None
    image = create_image(np.array(file), icc=icc, exif=exif_block, xmp=file.info.get("xmp"))
    if file.premultiplied_alpha:
        image.pixels = scale_by_alpha(image, exponent=-1)
    image.notes = heif_items.list_notes(data)
    return reset_orientation_tags(image)  # libheif has rotated the pixels
