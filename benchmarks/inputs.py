"""Write a resized copy of an image, as an input for speed.py."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from uie_cli.color.icc import create_cicp_profile
from uie_cli.media.codecs import encode_image, read_image
from uie_cli.media.file_types import FORMATS_BY_SUFFIX
from uie_cli.media.image import DecodedImage, convert_dtype

DISPLAY_P3_PRIMARIES = 12  # code points of ITU-T H.273
SRGB_TRANSFER = 13
QUALITY = 92


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("input_path", type=Path)
    parser.add_argument("width", type=int)
    parser.add_argument("height", type=int)
    parser.add_argument("--uint16", action="store_true", help="write 16 bits per channel")
    parser.add_argument("--display-p3", action="store_true", help="tag the copy as Display P3")
    options = parser.parse_args()

    pixels = read_image(options.input_path).pixels
    if options.uint16:
        pixels = convert_dtype(pixels, np.uint16)
    size = (options.width, options.height)
    image = DecodedImage(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    if options.display_p3:
        image.icc = create_cicp_profile(DISPLAY_P3_PRIMARIES, SRGB_TRANSFER)
    image_format = FORMATS_BY_SUFFIX[options.output_path.suffix]
    options.output_path.write_bytes(encode_image(image, image_format, QUALITY))


if __name__ == "__main__":
    main()
