"""Classify files by suffix, and choose the suffix of a result. Imports no codec library."""

import os
import unicodedata

from uie_cli.options import ImageFormat, Outputs

FORMATS_BY_SUFFIX: dict[str, ImageFormat] = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "jpg"),
    **dict.fromkeys((".tif", ".tiff"), "tif"),
    ".png": "png",
    ".webp": "webp",
}
HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
# Read-only formats whose results are PNG, which stores their bit depth and alpha.
PNG_RESULT_SUFFIXES = {".avif", ".bmp", ".jxl", ".pgm", ".pnm", ".ppm"}
RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
}
WRITABLE_VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv"}
VIDEO_SUFFIXES = {
    *WRITABLE_VIDEO_SUFFIXES,
    *(".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv"),
    *(".h264", ".h265", ".hevc", ".m2t", ".m2ts", ".m2v", ".mjpeg", ".mjpg", ".mod", ".mpe"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".tod"),
    *(".ts", ".vob", ".webm", ".wmv", ".y4m"),
}
# These containers often have PCM audio, which MOV can store.
MOV_RESULT_SUFFIXES = {".avi", ".dv", ".mxf"}
# Media that cannot be decoded. Such a file fails with its hint, instead of being ignored.
UNSUPPORTED_SUFFIX_HINTS = {
    ".gpr": "convert it to DNG with Adobe DNG Converter, or with GoPro's gpr_tools",
    **dict.fromkeys((".x3f", ".gif", ".jp2", ".psd"), "convert it to TIFF"),
    **dict.fromkeys(
        (".360", ".insp", ".insv", ".osv"), "stitch its lenses in the camera's app first"
    ),
    **dict.fromkeys(
        (".braw", ".crm", ".nev", ".r3d"), "export it as ProRes from the maker's program"
    ),
}
MEDIA_SUFFIXES = {
    *FORMATS_BY_SUFFIX,
    *HEIF_SUFFIXES,
    *PNG_RESULT_SUFFIXES,
    *RAW_SUFFIXES,
    *VIDEO_SUFFIXES,
    *UNSUPPORTED_SUFFIX_HINTS,
}


def normalize_filename(name: str) -> str:
    """Return a key that is equal for names that a case-insensitive file system treats as one."""
    return unicodedata.normalize("NFC", name).casefold()


def get_suffix(path: str | os.PathLike[str]) -> str:
    """Return the suffix of `path` in lower case, with its dot."""
    return os.path.splitext(path)[1].lower()


def is_video(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` has the suffix of a video."""
    return get_suffix(path) in VIDEO_SUFFIXES


def _get_video_result_suffix(suffix: str, codec: str | None) -> str:
    lowercase_suffix = suffix.lower()
    if codec == "prores" and lowercase_suffix != ".mov":
        return ".mov"
    if lowercase_suffix in WRITABLE_VIDEO_SUFFIXES:
        return suffix
    return ".mov" if lowercase_suffix in MOV_RESULT_SUFFIXES else ".mp4"


def _get_image_result_suffix(suffix: str, requested_format: ImageFormat | None) -> str:
    lowercase_suffix = suffix.lower()
    input_format = FORMATS_BY_SUFFIX.get(lowercase_suffix)
    keeps_format = input_format is not None and requested_format in (None, input_format)
    # Only the first image of an MPO is written, so its result is a plain JPEG.
    if keeps_format and lowercase_suffix != ".mpo":
        return suffix
    if requested_format:
        return f".{requested_format}"
    if lowercase_suffix in RAW_SUFFIXES:
        return ".tif"
    return ".png" if lowercase_suffix in PNG_RESULT_SUFFIXES else ".jpg"


def get_result_suffix(suffix: str, outputs: Outputs) -> str:
    """Return the suffix of the result for an input with `suffix`, given the options `outputs`.

    A result in the input's format keeps the input's spelling, such as ".JPEG".
    """
    if suffix.lower() in VIDEO_SUFFIXES:
        return _get_video_result_suffix(suffix, outputs.codec)
    return _get_image_result_suffix(suffix, outputs.format)
