"""Time the Python API, the models and each metric on one core.

Usage: python benchmarks/library.py IMAGE
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

import uie_cli
from uie_cli.evaluation import full_reference, no_reference
from uie_cli.media.codecs import read_image
from uie_cli.media.image import DecodedImage

BATCH_SIZE = 16


def print_timing(label: str, function: Callable[[], object], item_count: int = 1) -> None:
    """Print the fastest of three calls of `function`, divided by `item_count`."""
    seconds = min(timeit.repeat(function, number=1, repeat=3))
    print(f"{label}: {1000 * seconds / item_count:.1f} ms")


def main() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    full_size_pixels = read_image(Path(sys.argv[1])).pixels
    small_pixels = cv2.resize(full_size_pixels, (256, 256), interpolation=cv2.INTER_AREA)
    pixels_by_size = {"256 px": small_pixels, "full size": full_size_pixels}

    for model in ("lfnet", "wenet"):
        enhancer = uie_cli.load(model, device="cpu")
        thumbnails = [enhancer.make_thumbnail(DecodedImage(small_pixels))] * BATCH_SIZE
        label = f"{model}, one Correction in a batch of {BATCH_SIZE}"
        print_timing(label, partial(enhancer.predict_corrections, thumbnails), BATCH_SIZE)
        for size, pixels in pixels_by_size.items():
            print_timing(f"{model}, enhance() at {size}", partial(enhancer.enhance, pixels))

    for size, pixels in pixels_by_size.items():
        original = pixels.astype(np.float32)
        enhanced = enhancer.enhance(pixels).astype(np.float32)
        print_timing(f"psnr at {size}", partial(full_reference.psnr, original, enhanced))
        print_timing(f"ssim at {size}", partial(full_reference.ssim, original, enhanced))
        print_timing(f"pcqi at {size}", partial(full_reference.pcqi, original, enhanced))
        print_timing(f"uiqm at {size}", partial(no_reference.uiqm, original))
        print_timing(f"uciqe at {size}", partial(no_reference.uciqe, original))


if __name__ == "__main__":
    main()
