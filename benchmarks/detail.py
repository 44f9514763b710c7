"""Measure the denoiser's PSNR gain on held-out sharp images, next to non-local means.

Usage: python benchmarks/detail.py CLEAN_DIR [WEIGHTS...]

All images here are uint8 RGB (H, W, 3).
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import uie_cli
from uie_cli.color.pixels import Pixels
from uie_cli.enhance.correction import Correction
from uie_cli.evaluation.full_reference import psnr
from uie_cli.media.codecs import read_image
from uie_cli.media.image import DecodedImage
from uie_cli.training.data.cache import load_patches
from uie_cli.training.data.degradation import degrade_image

FULL_WELL_PHOTON_COUNT = 250
GAMMA = 2.2


def to_uint8(values: Pixels) -> Pixels:
    return np.ascontiguousarray(values.clip(0, 255).round(), np.uint8)


def compress_image(image: Pixels, suffix: str, *encoder_options: int) -> Pixels:
    """Encode `image` in the lossy format of `suffix`, and decode it again."""
    _, encoded = cv2.imencode(suffix, image[..., ::-1], encoder_options)
    return to_uint8(cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1])


def degrade_as_in_training(image: Pixels, rng: np.random.Generator) -> Pixels:
    return to_uint8(255 * degrade_image(image / np.float32(255), rng))


def degrade_with_white_noise(image: Pixels, rng: np.random.Generator) -> Pixels:
    noisy = to_uint8(cv2.GaussianBlur(image, (0, 0), 0.6) + rng.normal(0, 8, image.shape))
    return compress_image(noisy, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 80)


def degrade_with_sensor_noise(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Add photon noise on a Bayer mosaic, demosaic, and encode as WebP. Training has none of it."""
    rows, columns = np.indices(image.shape[:2])
    bayer_channels = rows % 2 + columns % 2
    mosaic = np.take_along_axis(image, bayer_channels[..., None], 2)[..., 0]
    photon_counts = rng.poisson(FULL_WELL_PHOTON_COUNT * (mosaic / 255) ** GAMMA)
    noisy_mosaic = 255 * (photon_counts / FULL_WELL_PHOTON_COUNT) ** (1 / GAMMA)
    demosaiced = cv2.cvtColor(to_uint8(noisy_mosaic), cv2.COLOR_BayerRGGB2RGB)
    return compress_image(demosaiced, ".webp", cv2.IMWRITE_WEBP_QUALITY, 90)


DEGRADATIONS = {
    "as in training": degrade_as_in_training,
    "blur, white noise and JPEG": degrade_with_white_noise,
    "sensor noise and WebP": degrade_with_sensor_noise,
}


def compute_psnrs(results: list[Pixels], references: list[Pixels]) -> Pixels:
    pairs = zip(results, references, strict=True)
    return np.array(
        [psnr(np.float32(result), np.float32(reference)) for result, reference in pairs]
    )


def denoise_image(enhancer: uie_cli.Enhancer, pixels: Pixels) -> Pixels:
    """Run only the denoiser of `enhancer`, by giving it the identity as color correction."""
    image = DecodedImage(pixels.copy())
    enhancer.apply_correction(image, Correction.from_array(np.eye(3, 4)), enhancer.look)
    return image.pixels


def score_non_local_means(images: list[Pixels], references: list[Pixels]) -> float:
    """Return the mean PSNR of non-local means, at the best of eight filter strengths."""
    mean_psnrs = []
    for luma_strength in (1.5, 3, 5, 8):
        for color_strength in (3, 7):
            results = [
                cv2.fastNlMeansDenoisingColored(image, None, luma_strength, color_strength, 5, 11)
                for image in images
            ]
            mean_psnrs.append(compute_psnrs(results, references).mean())
    return max(mean_psnrs)


def main() -> None:
    references = [
        to_uint8(load_patches(read_image(path)).entries[-1].transpose(1, 2, 0))
        for path in sorted(Path(sys.argv[1]).iterdir())
    ]
    enhancers = {
        weights: uie_cli.load(weights=weights, look=uie_cli.Look(detail=True))
        for weights in sys.argv[2:] or ("lfnet", "wenet")
    }
    rng = np.random.default_rng(0)
    for name, degrade in DEGRADATIONS.items():
        images = [degrade(reference, rng) for reference in references]
        input_psnr = compute_psnrs(images, references).mean()
        psnr_by_method = {"non-local means": score_non_local_means(images, references)}
        for weights, enhancer in enhancers.items():
            results = [denoise_image(enhancer, image) for image in images]
            psnr_by_method[weights] = compute_psnrs(results, references).mean()
        gains = [f"{method} {value - input_psnr:+.2f}" for method, value in psnr_by_method.items()]
        print(f"{len(images)} images, {name}: {input_psnr:.2f} dB; {', '.join(gains)}", flush=True)

    for weights, enhancer in enhancers.items():
        results = [denoise_image(enhancer, reference) for reference in references]
        psnrs = compute_psnrs(results, references)
        color_shift = np.abs((np.float32(results) - references).mean((1, 2))).max()
        print(
            f"{weights}, clean inputs: median {np.median(psnrs):.1f} dB, "
            f"minimum {psnrs.min():.1f} dB; mean colour within {color_shift:.2f} code values"
        )


if __name__ == "__main__":
    main()
