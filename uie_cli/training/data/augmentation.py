"""Generic augmentations of samples, and of images (3, S, S) in [0, 1]."""

import cv2
import numpy as np
from numpy.random import Generator

from uie_cli.training.data.array_ops import Array, lerp, make_color
from uie_cli.training.data.samples import TrainingSample


def rotate_sample(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Rotate by 90, 180 or 270 degrees, so that a model cannot infer distance from the row."""
    rotation_count = int(rng.integers(1, 4))
    loss_mask = sample.loss_mask
    if isinstance(loss_mask, np.ndarray):
        loss_mask = np.rot90(loss_mask, rotation_count, (1, 2))
    return sample._replace(
        degraded=np.rot90(sample.degraded, rotation_count, (1, 2)),
        reference=np.rot90(sample.reference, rotation_count, (1, 2)),
        loss_mask=loss_mask,
    )


def compress_jpeg(image: Array, rng: Generator, min_scale: float) -> Array:
    """Return `image` after a JPEG round trip at `min_scale` to 1.25 times its size."""
    size = image.shape[1]
    stored_size = size if rng.random() < 0.3 else round(size * rng.uniform(min_scale, 1.25))
    bgr = cv2.merge(list((255 * image[::-1].clip(0, 1) + 0.5).astype(np.uint8)))
    bgr = cv2.resize(bgr, (stored_size, stored_size), interpolation=cv2.INTER_AREA)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 96))])
    bgr = cv2.resize(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), (size, size))
    return np.stack(cv2.split(bgr)[::-1]) * np.float32(1 / 255)


def jitter_photometry(image: Array, rng: Generator) -> Array:
    """Return `image` with slightly different contrast, white balance and exposure, not clamped."""
    mean_color = image[:, ::8, ::8].mean((1, 2), keepdims=True)
    image = lerp(image, mean_color, rng.uniform(-0.1, 0.2))
    gains = np.exp(rng.normal(0, 0.04, 3)) * rng.uniform(0.88, 1.1)
    return np.asarray(image * make_color(gains))
