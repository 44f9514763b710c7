"""The decoded image type, and operations on its size, bit depth and orientation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from uie_cli.color.pixels import Pixels, get_max_value
from uie_cli.errors import MediaError
from uie_cli.options import ImageFormat

MAX_PIXEL_COUNT = 500_000_000
MAX_SAMPLE_BYTES = 2**32 - 2**25  # classic TIFF has 32-bit offsets; the margin is for metadata
CONVERSION_ROW_COUNT = 16  # rows converted at a time, which bounds the float32 temporaries
# Decoders call this with (width, height) before they allocate pixels. It may raise or block.
SizeCheck = Callable[[int, int], None]


class ImageSize(NamedTuple):
    """The size that a file's header declares."""

    width: int
    height: int
    bytes_per_pixel: int = 1  # after decoding; given only by TIFF, which has a limit in bytes


@dataclass
class DecodedImage:
    """RGB pixels in their stored orientation, and the metadata of their file."""

    pixels: Pixels  # (H, W, 3)
    extra_channels: Pixels | None = None  # (H, W, K): alpha or other bands; never corrected
    has_alpha: bool = False  # whether the first extra channel is alpha
    is_grayscale: bool = False  # whether the file has one color channel, repeated in `pixels`
    nodata: float | None = None  # GDAL's no-data value
    orientation: int = 1  # the EXIF orientation, 1 to 8
    icc: bytes | None = None
    hdr_transfer: int | None = None  # the H.273 code point; `icc` then gives only the primaries
    exif: bytes | None = None  # a TIFF structure, without the prefix that JPEG adds
    xmp: bytes | None = None
    iptc: bytes | None = None
    dpi: tuple[float, float] | None = None
    sensor_hash: bytes | None = None  # identifies a RAW frame, however it was developed
    format: ImageFormat | None = None  # the file's format, if it is one that can be written
    notes: list[str] = field(default_factory=list)  # what the file has that a result will lack
    format_metadata: Any = field(default=None, repr=False)  # what only `format` can store
    format_metadata_names: list[str] = field(default_factory=list)  # for the note if it is dropped

    def crop_region(self, rows: slice, columns: slice = slice(None)) -> Self:
        """Return a view of `rows` and `columns` of the stored pixels."""
        return self._map_arrays(lambda array: array[rows, columns])

    def with_orientation_applied(self) -> Self:
        """Return a view of the pixels in display orientation."""
        upright = self._map_arrays(lambda array: apply_orientation(array, self.orientation))
        upright.orientation = 1
        return upright

    def _map_arrays(self, transform: Callable[[Pixels], Pixels]) -> Self:
        extra_channels = None if self.extra_channels is None else transform(self.extra_channels)
        return replace(self, pixels=transform(self.pixels), extra_channels=extra_channels)

    def get_valid_mask(
        self, rows: slice = slice(None), columns: slice = slice(None)
    ) -> Pixels | None:
        """Return a boolean (h, w) mask of a region: False where transparent, no-data or not finite.

        Returns None if the image cannot have such pixels.
        """
        pixels = self.pixels[rows, columns]
        masks = []
        if self.has_alpha and self.extra_channels is not None:
            masks.append(self.extra_channels[rows, columns, 0] > 0)
        if self.nodata is not None:
            red, green, blue = np.moveaxis(pixels != self.nodata, 2, 0)
            masks.append(red | green | blue)
        if pixels.dtype.kind == "f":
            red, green, blue = np.moveaxis(np.isfinite(pixels), 2, 0)
            masks.append(red & green & blue)
        return np.logical_and.reduce(masks) if masks else None

    def to_samples(self) -> Pixels:
        """Return contiguous (H, W, C) samples in file order: gray or RGB, then extra channels."""
        samples = self.pixels[..., 1:2] if self.is_grayscale else self.pixels
        if self.extra_channels is not None:
            samples = np.concatenate((samples, self.extra_channels), 2)
        # Codecs also check the stride of an axis of length 1, which `ascontiguousarray` ignores.
        return samples.ravel().reshape(samples.shape)


def create_image(samples: Pixels, is_grayscale: bool | None = None, **fields: Any) -> DecodedImage:
    """Create an image from `samples` (H, W) or (H, W, C) in file order.

    Args:
        samples: Gray or RGB, then any extra channels. The first extra channel is alpha.
        is_grayscale: Whether there is one color channel. By default, whether C is under 3.
        **fields: Other fields of `DecodedImage`.
    """
    samples = np.atleast_3d(samples)
    if is_grayscale is None:
        is_grayscale = samples.shape[2] < 3
    color_channel_count = 1 if is_grayscale else 3
    pixels = samples[..., :1].repeat(3, 2) if is_grayscale else samples[..., :3]
    has_extra_channels = samples.shape[2] > color_channel_count
    extra_channels = samples[..., color_channel_count:] if has_extra_channels else None
    fields.setdefault("has_alpha", has_extra_channels)
    return DecodedImage(pixels, extra_channels, is_grayscale=is_grayscale, **fields)


def check_image_size(width: int, height: int) -> None:
    """Raise `MediaError` unless `width` x `height` is from 1 to `MAX_PIXEL_COUNT` pixels."""
    if width * height > MAX_PIXEL_COUNT:
        megapixels = MAX_PIXEL_COUNT // 10**6
        raise MediaError(f"{width}x{height} pixels is over the limit of {megapixels} megapixels")
    if width * height == 0:
        raise MediaError(f"damaged: the header gives a size of {width}x{height} pixels")


def check_sample_bytes(byte_count: int) -> None:
    """Raise `MediaError` if `byte_count` bytes of uncompressed samples do not fit in a TIFF."""
    if byte_count > MAX_SAMPLE_BYTES:
        raise MediaError(
            f"{byte_count / 1e9:.1f} GB of pixel data is over the TIFF limit of 4 GB: "
            "split the image"
        )


def convert_dtype(pixels: Pixels, dtype: type[np.uint8] | type[np.uint16]) -> Pixels:
    """Rescale `pixels` (H, ...) to the range of `dtype`, with rounding. NaN becomes 0."""
    if pixels.dtype == dtype:
        return pixels
    output = np.empty(pixels.shape, dtype)
    max_value = np.float32(get_max_value(output))
    scale = np.float32(max_value / get_max_value(pixels))
    for start in range(0, len(output), CONVERSION_ROW_COUNT):
        rows = slice(start, start + CONVERSION_ROW_COUNT)
        output[rows] = np.nan_to_num(pixels[rows] * scale, copy=False).clip(0, max_value) + 0.5
    return output


def rescale_bit_depth(samples: Pixels, bit_depth: int) -> Pixels:
    """Rescale integer `samples` of `bit_depth` bits to their dtype's range; floats to float32."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    if samples.dtype == np.uint8 and bit_depth >= 8:
        return samples
    return convert_dtype(samples / np.float32(2**bit_depth - 1), samples.dtype.type)


def scale_by_alpha(image: DecodedImage, exponent: int) -> Pixels:
    """Return `image.pixels` times alpha to the `exponent`: 1 premultiplies, -1 undoes that."""
    assert image.extra_channels is not None
    max_value = get_max_value(image.pixels)
    output = image.pixels.copy()
    for row, alpha in zip(output, image.extra_channels[..., :1], strict=True):
        scaled = row * np.where(alpha > 0, alpha / np.float32(max_value), 1) ** exponent
        row[:] = scaled if output.dtype.kind == "f" else scaled.clip(0, max_value).round()
    return output


def apply_orientation(pixels: Pixels, orientation: int) -> Pixels:
    """Return a view of stored `pixels` (H, W, ...) as the EXIF `orientation` displays them."""
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels


def invert_orientation(pixels: Pixels, orientation: int) -> Pixels:
    """Return a view of displayed `pixels` (H, W, ...) as stored: `apply_orientation` inverted."""
    return apply_orientation(pixels, {6: 8, 8: 6}.get(orientation, orientation))
