"""Reset the orientation tags of an image whose pixels have already been rotated."""

from uie_cli.media.image import DecodedImage
from uie_cli.media.metadata import exif, xmp


def reset_orientation_tags(image: DecodedImage) -> DecodedImage:
    """Set the EXIF and XMP orientation of `image` to 1 in place, and return `image`."""
    if image.exif:
        image.exif = exif.with_orientation(image.exif, 1)
    if image.xmp:
        image.xmp = xmp.reset_orientation(image.xmp)
    return image
