"""TIFF decoding and encoding, through tifffile. Tags that do not describe the encoding are copied.

Every stream is closed after use, because tifffile's reference cycles would keep it in memory.
"""

import io
import logging
import math
from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from uie_cli.color.icc import cmyk_to_srgb
from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.errors import MediaError
from uie_cli.media import notes
from uie_cli.media.image import (
    DecodedImage,
    ImageSize,
    SizeCheck,
    check_sample_bytes,
    create_image,
    scale_by_alpha,
)
from uie_cli.media.metadata import exif
from uie_cli.media.metadata.tiff_tags import (
    C2PA_TAG,
    DNG_TAG,
    EXCLUDED_TAGS,
    FILE_LEVEL_TAGS,
    IPTC_TAG,
    NODATA_TAG,
    PHOTOSHOP_LAYERS_TAG,
    X_RESOLUTION_TAG,
    XMP_TAG,
    TiffMetadata,
    build_tags,
    copy_tag,
    list_tiff_only_metadata,
    restore_ifd_pointers,
)

MAX_BAND_COUNT = 8
MAX_INSPECTED_PAGES = 64
STRIP_BYTES = 1 << 20
SUPPORTED_DTYPES = ("bool", "uint8", "uint16", "float16", "float32", "float64")
KEPT_COMPRESSIONS: dict[int, str | None] = {COMPRESSION.NONE: None, COMPRESSION.LZW: "lzw"}
DEFAULT_METADATA = TiffMetadata(
    tags=[], byte_order="<", compression=COMPRESSION.ADOBE_DEFLATE, tile=None, extra_samples=()
)

# tifffile logs warnings about unused tags. Damage to the pixels raises an exception.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def is_raw(data: bytes) -> bool:
    """Return whether the TIFF structure `data` is a camera RAW file."""
    with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as file:
        if not file.pages:
            raise MediaError("cut short or damaged: the TIFF has no pages")
        first_page = file.pages.first
        pages = (first_page, *(first_page.pages or ()))
        has_mosaic = any(page.aspage().photometric == PHOTOMETRIC.CFA for page in pages)
        is_canon_cr2 = data[8:10] == b"CR"
        return has_mosaic or DNG_TAG in first_page.tags or is_canon_cr2


def _list_pages(file: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """Return the first top-level pages, followed by the SubIFDs of the first page."""
    pages = file.pages[:MAX_INSPECTED_PAGES]
    if sub_pages := file.pages.first.pages:
        pages += sub_pages[:MAX_INSPECTED_PAGES]
    return [page.aspage() for page in pages]


def _select_page(file: tifffile.TiffFile) -> tifffile.TiffPage:
    """Return the full-resolution page, which may follow its thumbnail or be a SubIFD of it."""
    pages = _list_pages(file)
    full_pages = [page for page in pages if not page.is_reduced]
    if not file.pages.first.is_reduced:  # pyramids do not always mark their SubIFDs as reduced
        full_pages = [page for page in full_pages if not page.is_subifd]
    for page in full_pages or pages:
        _check_layout_fields(page)
    page = max(full_pages or pages, key=lambda page: page.imagewidth * page.imagelength)
    if len(full_pages) > 1 or page.imagedepth > 1:
        raise MediaError("multi-page TIFF is not supported: split it into single pages")
    return page


def _list_notes(file: tifffile.TiffFile, page: tifffile.TiffPage) -> list[str]:
    """Return notes on what a result lacks of `file`, of which `page` is decoded."""
    other_pages = [other for other in _list_pages(file) if other.offset != page.offset]
    conditions = {
        notes.ADDITIONAL_IMAGES: any(not other.is_reduced for other in other_pages),
        "the overviews are not kept: gdaladdo builds new ones": any(
            other.is_reduced and other.is_tiled for other in other_pages
        ),
        "the Photoshop layers are not kept": PHOTOSHOP_LAYERS_TAG in page.tags,
        "64-bit floats are reduced to 32 bits": page.dtype == np.float64,
        notes.CMYK: page.photometric == PHOTOMETRIC.SEPARATED,
        notes.C2PA: C2PA_TAG in page.tags,
    }
    return [note for note, applies in conditions.items() if applies]


def _check_layout_fields(page: tifffile.TiffPage) -> None:
    """Raise `MediaError` if a damaged tag has given a layout field anything but one integer."""
    fields = {
        "ImageWidth": page.imagewidth,
        "ImageLength": page.imagelength,
        "ImageDepth": page.imagedepth,
        "SamplesPerPixel": page.samplesperpixel,
        "PhotometricInterpretation": page.photometric,
        "Compression": page.compression,
    }
    for name, value in fields.items():
        if not isinstance(value, int):
            raise MediaError(f"damaged: the {name} tag is not a single integer")


def _check_page(page: tifffile.TiffPage, file_size: int) -> None:
    """Raise `MediaError` if `page` has an unsupported layout or lies beyond `file_size`."""
    band_count, photometric = page.samplesperpixel, page.photometric
    if band_count > MAX_BAND_COUNT:
        raise MediaError(f"{band_count} bands is over the limit of {MAX_BAND_COUNT}")
    if photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and band_count < 3:
        raise MediaError(f"damaged: a colour TIFF needs 3 samples per pixel, not {band_count}")
    if page.compression == COMPRESSION.OJPEG:
        raise MediaError("old-style JPEG in TIFF is not supported: export it as RGB")
    is_cmyk = photometric == PHOTOMETRIC.SEPARATED and page.bitspersample == 8 and band_count == 4
    is_jpeg = photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if photometric > PHOTOMETRIC.PALETTE and not (is_cmyk or is_jpeg):
        name = getattr(photometric, "name", photometric)  # an unknown code is a plain int
        raise MediaError(f"this {name} TIFF is not supported: export it as RGB")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise MediaError(f"TIFF compression {name} is not supported: export it with LZW or Deflate")
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    is_truncated = any(offset + size > file_size for offset, size in segments)
    if is_truncated or len(segments) < np.prod(page.chunked):
        raise MediaError("cut short or damaged: pixel data is missing")
    if page.dtype is None or page.dtype.name not in SUPPORTED_DTYPES:
        raise MediaError(f"{page.dtype} samples are not supported: use 8-bit, 16-bit or float")


def _get_page_size(page: tifffile.TiffPage) -> ImageSize:
    sample_bytes = min(page.dtype.itemsize, 4) if page.dtype else 1  # float64 becomes float32
    return ImageSize(page.imagewidth, page.imagelength, page.samplesperpixel * sample_bytes)


def read_size(stream: BinaryIO) -> ImageSize:
    """Return the size of the page that would be decoded from the TIFF file `stream`."""
    with tifffile.TiffFile(stream) as file:
        return _get_page_size(_select_page(file))


def _decode_samples(page: tifffile.TiffPage) -> Pixels:
    """Return (H, W, C) samples with black at 0 and white at the dtype's maximum value."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, interleaved)
    samples = planes[0] if len(planes) == 1 else np.dstack(tuple(planes))
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # The specification requires 16-bit entries, but some writers store 8-bit values.
        shift = 8 if page.colormap.max() > 255 else 0
        palette = (page.colormap.T >> shift).astype(np.uint8)
        return np.dstack((palette[samples[..., 0]], samples[..., 1:]))
    if samples.dtype.kind == "f":
        samples = samples.astype(np.float32, copy=False)
    elif page.bitspersample not in (8, 16):
        dtype = np.uint8 if page.bitspersample < 8 else np.uint16
        scale = np.float32(np.iinfo(dtype).max / (2**page.bitspersample - 1))
        samples = np.round(samples * scale).astype(dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples[..., 0] = get_max_value(samples) - samples[..., 0]
    return samples


def _read_dpi(page: tifffile.TiffPage) -> tuple[float, float] | None:
    has_unit = page.resolutionunit in (RESUNIT.INCH, RESUNIT.CENTIMETER)
    return page.get_resolution(RESUNIT.INCH) if has_unit and X_RESOLUTION_TAG in page.tags else None


def decode_tiff(data: bytes, check_size: SizeCheck) -> DecodedImage:
    """Decode the TIFF file `data` to uint8, uint16 or float32, after calling `check_size`."""
    with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as file:
        page = _select_page(file)
        check_size(page.imagewidth, page.imagelength)
        _check_page(page, len(data))
        check_sample_bytes(math.prod(_get_page_size(page)))
        samples, icc = _decode_samples(page), page.iccprofile or file.pages.first.iccprofile
        if page.photometric == PHOTOMETRIC.SEPARATED:
            samples, icc = cmyk_to_srgb(samples, icc), None
        # A thumbnail on the first page can carry the metadata for the whole file.
        file_tags = [tag for tag in file.pages.first.tags.values() if tag.code in FILE_LEVEL_TAGS]
        tags = {tag.code: copy_tag(tag) for tag in (*file_tags, *page.tags.values())}
        exif_block = exif.from_tiff(data, page_offset=page.offset)
        metadata = TiffMetadata(
            tags=[tag for code, tag in tags.items() if code not in EXCLUDED_TAGS],
            byte_order=file.byteorder,
            compression=page.compression,
            tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
            extra_samples=tuple(page.extrasamples),
        )
        image = create_image(
            samples,
            is_grayscale=page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK),
            icc=icc,
            exif=exif_block,
            xmp=tags[XMP_TAG].value if XMP_TAG in tags else None,
            iptc=tags[IPTC_TAG].value if IPTC_TAG in tags else None,
            nodata=float(page.tags[NODATA_TAG].value) if NODATA_TAG in tags else None,
            orientation=exif.read_orientation(exif_block),
            dpi=_read_dpi(page),
            format="tif",
            notes=_list_notes(file, page),
            format_metadata=metadata,
            format_metadata_names=list_tiff_only_metadata(metadata.tags),
        )
    if metadata.extra_samples[:1] == (EXTRASAMPLE.UNSPECIFIED,):
        image.has_alpha = False
    elif metadata.extra_samples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        image.pixels = scale_by_alpha(image, exponent=-1)
    return image


def _get_samples_to_write(image: DecodedImage, metadata: TiffMetadata) -> Pixels:
    if metadata.extra_samples[:1] != (EXTRASAMPLE.ASSOCALPHA,):
        return image.to_samples()
    samples = np.dstack((scale_by_alpha(image, exponent=1), np.asarray(image.extra_channels)))
    return samples[..., 2:] if image.is_grayscale else samples


def encode_tiff(image: DecodedImage, quality: int) -> bytes:
    """Encode `image` with its source's tiling and compression, or else with Deflate.

    The output is lossless, so `quality` is unused. An EXIF block is itself a TIFF structure, so
    the image is appended to it. That keeps every offset in the block valid, in maker notes too.
    """
    metadata: TiffMetadata = image.format_metadata or DEFAULT_METADATA
    samples = _get_samples_to_write(image, metadata)
    check_sample_bytes(samples.nbytes)
    exif_block = image.exif or b""
    byte_order = exif.get_byte_order(exif_block) if exif_block else metadata.byte_order
    stream = io.BytesIO()
    stream.write((b"II*\0" if byte_order == "<" else b"MM\0*") + bytes(4) + exif_block[8:])
    stream.write(bytes(-stream.tell() % 16))
    stream.seek(0)

    compression = KEPT_COMPRESSIONS.get(metadata.compression, "zlib")
    is_valid_tile = metadata.tile and all(size % 16 == 0 for size in metadata.tile)
    default_extra_samples = (EXTRASAMPLE.UNASSALPHA,) if image.has_alpha else ()
    with tifffile.TiffWriter(stream, append="force") as writer:
        writer.write(
            samples[..., 0] if samples.shape[2] == 1 else samples,
            photometric="minisblack" if image.is_grayscale else "rgb",
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=metadata.extra_samples or default_extra_samples,
            compression=compression,
            compressionargs={"level": 1} if compression == "zlib" else None,
            predictor=compression is not None,
            tile=metadata.tile if is_valid_tile else None,
            rowsperstrip=max(STRIP_BYTES // samples[0].nbytes, 1),
            resolution=image.dpi if image.dpi and min(image.dpi) > 0 else None,
            extratags=list(build_tags(image).values()),
            metadata=None,
            software=False,
            maxworkers=1,
        )
    with stream:
        with stream.getbuffer() as data:
            restore_ifd_pointers(data, byte_order)
        return stream.getvalue()
