"""Create ICC profiles, and reduce them to the transfer curves and matrices that rendering uses."""

import io
from functools import lru_cache
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

from uie_cli.color.pixels import Pixels
from uie_cli.errors import MediaError

CURVE_LENGTH = 65536
RELATIVE_COLORIMETRIC_INTENT = 1

# Chromaticities are xyY triples. Primaries are those of red, green and blue, concatenated.
D65 = (0.3127, 0.3290, 1.0)
SRGB_PRIMARIES = (0.64, 0.33, 1.0, 0.30, 0.60, 1.0, 0.15, 0.06, 1.0)
# The keys of these two tables are ITU-T H.273 (CICP) code points.
PRIMARIES = {
    9: (0.708, 0.292, 1.0, 0.170, 0.797, 1.0, 0.131, 0.046, 1.0),  # BT.2020
    12: (0.680, 0.320, 1.0, 0.265, 0.690, 1.0, 0.150, 0.060, 1.0),  # Display P3
}
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
HDR_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
HDR_KNEE = 0.7  # as a fraction of reference white


class ColorSpace(NamedTuple):
    """An RGB color space other than sRGB.

    Each curve is a (2, CURVE_LENGTH) lookup table. Row 0 maps encoded values to linear light, and
    row 1 maps the square root of linear light to encoded values. An empty curve means sRGB's.
    """

    source_curve: Pixels  # the transfer function of the image
    working_curve: Pixels  # the transfer function under which the correction is applied
    matrices: Pixels  # (2, 3, 4), on linear light: to sRGB primaries, and back
    knee: float = 1.0  # the linear value above which highlights are compressed; 1 for SDR


def srgb_to_linear(encoded: Pixels) -> Pixels:
    """Convert sRGB values in [0, 1], of any shape, to linear light."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: Pixels) -> Pixels:
    """Convert linear light in [0, 1], of any shape, to sRGB values."""
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def is_rgb_profile(icc: bytes) -> bool:
    """Return whether the header of the profile `icc` declares RGB data."""
    return icc[16:20] == b"RGB "


def _with_fixed_date(profile: bytes) -> bytes:
    """Set the creation date to 2000-01-01, so that identical runs write identical files."""
    return profile[:24] + bytes.fromhex("07d000010001000000000000") + profile[36:]


def create_srgb_profile() -> bytes:
    """Return an ICC profile for sRGB."""
    return _with_fixed_date(imagecodecs.cms_profile("srgb"))


def create_adobe_rgb_profile() -> bytes:
    """Return an ICC profile for Adobe RGB (1998)."""
    return _with_fixed_date(imagecodecs.cms_profile("adobergb"))


def check_sdr(transfer: int) -> None:
    """Raise `MediaError` if the H.273 code point `transfer` is an HDR transfer function."""
    if transfer in HDR_TRANSFERS:
        raise MediaError(f"HDR ({HDR_TRANSFERS[transfer]}) is not supported: export it as SDR")


def create_cicp_profile(primaries: int, transfer: int) -> bytes | None:
    """Return the ICC profile for an image's H.273 code points, or None for sRGB.

    Raises `MediaError` if `transfer` is HDR.
    """
    check_sdr(transfer)
    return create_primaries_profile(primaries)


def create_primaries_profile(primaries: int) -> bytes | None:
    """Return a profile with the H.273 `primaries` and the sRGB curve, or None for sRGB."""
    if primaries not in PRIMARIES:
        return None
    return create_icc_profile(PRIMARIES[primaries], D65, gamma=0)


@lru_cache
def create_icc_profile(
    primaries: tuple[float, ...], white_point: tuple[float, ...], gamma: float
) -> bytes:
    """Return an RGB ICC profile.

    Args:
        primaries: Nine values: the xyY of red, green and blue.
        white_point: The xyY of white.
        gamma: The exponent from encoded values to linear light, or 0 for the sRGB curve.
    """
    encoded = np.linspace(0, 1, 1024)
    linear = encoded**gamma if gamma else srgb_to_linear(encoded)
    curve = np.round(linear * 65535).astype(np.uint16)
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=white_point, primaries=primaries, transferfunction=curve
    )
    return _with_fixed_date(profile)


def _convert_to_xyz(colors: Pixels, icc: bytes) -> Pixels:
    """Convert `colors` (N, 3) in [0, 1] from the profile `icc` to CIE XYZ."""
    xyz = imagecodecs.cms_transform(
        colors.astype(np.float32)[None],
        icc,
        imagecodecs.cms_profile("xyz"),
        colorspace="rgb",
        outcolorspace="xyz",
        intent=RELATIVE_COLORIMETRIC_INTENT,
    )
    return np.asarray(xyz[0], np.float64)


def _build_curve(linear: Pixels) -> Pixels:
    """Build a `ColorSpace` curve from the linear light (CURVE_LENGTH,) of each encoded value."""
    encoded = np.linspace(0, 1, CURVE_LENGTH)
    if np.abs(linear - srgb_to_linear(encoded)).max() < 1e-3:
        return np.empty((2, 0), np.float32)
    strictly_increasing = linear + 1e-12 * encoded
    inverse = np.interp(encoded**2, strictly_increasing, encoded)
    return np.array([linear, inverse], np.float32)


def _build_color_space(
    source_linear: Pixels, working_linear: Pixels, to_srgb: Pixels
) -> ColorSpace:
    matrices = np.pad([to_srgb, np.linalg.inv(to_srgb)], ((0, 0), (0, 0), (0, 1)))
    return ColorSpace(
        _build_curve(source_linear), _build_curve(working_linear), matrices.astype(np.float32)
    )


@lru_cache(maxsize=8)
def measure_profile(icc: bytes) -> ColorSpace | None:
    """Fit one transfer curve and one matrix to the RGB profile `icc`, by probing Little CMS.

    Returns None if they do not reproduce the profile, as for one that is a 3D lookup table.
    """
    encoded = np.linspace(0, 1, CURVE_LENGTH)
    gray_values = np.linspace(0, 1, 4096)
    to_xyz = _convert_to_xyz(np.eye(3), icc).T
    luminance = _convert_to_xyz(gray_values[:, None].repeat(3, 1), icc)[:, 1]
    linear = np.interp(encoded, gray_values, np.maximum.accumulate(luminance / luminance[-1]))

    test_colors = np.random.default_rng(0).random((256, 3))
    predicted_xyz = np.interp(test_colors, encoded, linear) @ to_xyz.T
    max_error = np.abs(predicted_xyz - _convert_to_xyz(test_colors, icc)).max()
    if np.isnan(max_error) or max_error >= 0.005:
        return None

    srgb_to_xyz = _convert_to_xyz(np.eye(3), create_srgb_profile()).T
    to_srgb = np.linalg.solve(srgb_to_xyz, to_xyz)
    to_srgb /= to_srgb.sum(1, keepdims=True)  # gray stays exactly gray
    return _build_color_space(linear, srgb_to_linear(encoded), to_srgb)


@lru_cache(maxsize=8)
def get_color_space(icc: bytes | None) -> ColorSpace | None:
    """Return the color space of the profile `icc`, or None if it needs no conversion to sRGB.

    Grayscale profiles give None. So do lookup-table profiles, which `decode_image` converts.
    """
    space = measure_profile(icc) if icc and is_rgb_profile(icc) else None
    if space is None:
        return None
    has_srgb_curve = space.source_curve.size == 0
    has_srgb_primaries = np.abs(space.matrices[0] - np.eye(3, 4)).max() < 5e-3
    return None if has_srgb_curve and has_srgb_primaries else space


@lru_cache(maxsize=4)
def get_hdr_color_space(icc: bytes | None, transfer: int) -> ColorSpace:
    """Return the conversion from ITU-R BT.2100 HDR to BT.709 on a BT.1886 display.

    `icc` gives the primaries, and `transfer` is a key of `HDR_TRANSFERS`. The HLG system gamma is
    applied per channel.
    """
    encoded = np.linspace(0, 1, CURVE_LENGTH)
    if HDR_TRANSFERS[transfer] == "PQ":
        peak_nits = 10000
        root = encoded ** (32 / 2523)
        linear = ((root - 107 / 128).clip(0) / ((2413 - 2392 * root) / 128)) ** (8192 / 1305)
    else:
        peak_nits = 1000
        log_segment = (np.exp((encoded - 0.55991073) / 0.17883277) + 0.28466892) / 12
        linear = np.where(encoded < 0.5, encoded**2 / 3, log_segment) ** 1.2
    sdr_space = get_color_space(icc)
    to_srgb = sdr_space.matrices[0, :, :3] if sdr_space else np.eye(3)
    to_srgb = to_srgb * peak_nits / HDR_REFERENCE_WHITE_NITS
    return _build_color_space(linear, encoded**2.4, to_srgb)._replace(knee=HDR_KNEE)


def transform_icc_to_srgb(pixels: Pixels, icc: bytes) -> Pixels:
    """Convert `pixels` (H, W, 3) from the profile `icc` to sRGB of the same dtype."""
    return imagecodecs.cms_transform(
        np.ascontiguousarray(pixels),
        icc,
        create_srgb_profile(),
        colorspace="rgb",
        intent=RELATIVE_COLORIMETRIC_INTENT,
    )


def cmyk_to_srgb(cmyk: Pixels, icc: bytes | None) -> Pixels:
    """Convert uint8 `cmyk` (H, W, 4), where 255 is full ink, to uint8 sRGB (H, W, 3).

    Uses `icc` if it is a CMYK profile, and the naive formula otherwise.
    """
    height, width = cmyk.shape[:2]
    image = Image.frombytes("CMYK", (width, height), cmyk.tobytes())
    if not icc or icc[16:20] != b"CMYK":
        return np.array(image.convert("RGB"))
    srgb = ImageCms.createProfile("sRGB")
    return np.array(ImageCms.profileToProfile(image, io.BytesIO(icc), srgb, outputMode="RGB"))
