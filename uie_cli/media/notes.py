"""Notes that several codecs add to `DecodedImage.notes`, and the checks behind them."""

ADDITIONAL_IMAGES = "only the first image in the file is kept"
AUXILIARY_IMAGE = "an auxiliary image, such as a portrait matte, is not kept"
C2PA = "the Content Credentials (C2PA) are not kept: they sign the input's pixels"
CMYK = "CMYK is converted to sRGB"
DEPTH_MAP = "the depth map is not kept"
EMBEDDED_VIDEO = "the embedded video is not kept"
GAIN_MAP = "the HDR gain map is not kept: the result is SDR"
ZEROED_DATA = "possibly damaged: part of the compressed pixel data is all zeros"

MIN_SUSPICIOUS_ZERO_BYTES = 256
_GAIN_MAP_KEYWORDS = (b"gainmap", b"gain-map", b"iso:ts:21496")
_DEPTH_MAP_KEYWORDS = (b"depth", b"disparity", b"auxid:2")


def get_auxiliary_image_note(description: bytes, default: str) -> str:
    """Return the note for an embedded image, given its type URN or metadata as `description`."""
    description = description.lower()
    if any(keyword in description for keyword in _GAIN_MAP_KEYWORDS):
        return GAIN_MAP
    if any(keyword in description for keyword in _DEPTH_MAP_KEYWORDS):
        return DEPTH_MAP
    return default


def has_zeroed_range(bitstream: bytes, allowed_zero_bytes: int = 0) -> bool:
    """Return whether entropy-coded `bitstream` has a run of zeros that suggests damage.

    An interrupted copy or a bad sector leaves zeros, which lossy decoders turn into pixels without
    an error. `allowed_zero_bytes` is the longest run that the format's encoders can produce.
    """
    return bytes(MIN_SUSPICIOUS_ZERO_BYTES + allowed_zero_bytes) in bitstream
