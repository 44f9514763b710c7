"""Images of what the networks see: edges, sketches and light fields, upright and at full size."""

import cv2
import numpy as np
import torch
from torch import Tensor

from uie_cli.color.pixels import Pixels
from uie_cli.enhance.render import image_to_tensor, iter_row_bands
from uie_cli.enhance.thumbnail import make_thumbnail
from uie_cli.media.image import DecodedImage, apply_orientation
from uie_cli.media.letterbox import detect_letterbox
from uie_cli.media.resize import make_preview
from uie_cli.models.model import EnhancementModel
from uie_cli.ops.edges import sobel
from uie_cli.ops.lightfield import compute_light_field
from uie_cli.ops.resample import resize_area

SOBEL_FLOOR = 1e-3  # what `sobel` returns for a flat image
MIN_WHITE_POINT = 0.01  # keeps an image with nothing but noise dark
SKETCH_SIZE = 512


def _normalize_for_display(values: Pixels) -> DecodedImage:
    """Map uint16 `values` (H, W) to gray, with white at the 99th percentile and a gamma of 0.7."""
    sample = values[:: len(values) // 512 + 1, :: values.shape[1] // 512 + 1]
    white_point = max(float(np.quantile(sample, 0.99)), MIN_WHITE_POINT * 65535)
    gray = (
        (255 * (np.arange(65536) / white_point).clip(0, 1) ** 0.7).round().astype(np.uint8)[values]
    )
    return DecodedImage(np.broadcast_to(gray[..., None], (*gray.shape, 3)), is_grayscale=True)


def render_edge_map(image: DecodedImage) -> DecodedImage:
    """Return the Sobel gradient magnitude of `image`."""
    edges = np.empty(image.pixels.shape[:2], np.uint16)
    for rows in iter_row_bands(image):
        top = max(rows.start - 1, 0)  # one extra row on each side avoids seams between bands
        padded_band = image.crop_region(slice(top, rows.stop + 1))
        red, green, blue = image_to_tensor(padded_band).split(1, 1)
        band = sobel((red + green + blue) / 3)[0, 0, rows.start - top : rows.stop - top]
        edges[rows] = band.sub_(SOBEL_FLOOR).clamp_(min=0).mul_(65535).numpy()
    return _normalize_for_display(apply_orientation(edges, image.orientation))


@torch.no_grad()
def render_sketch_map(image: DecodedImage, model: EnhancementModel) -> DecodedImage:
    """Return LF-Net's sketch of `image`, computed at SKETCH_SIZE and then enlarged."""
    device = next(model.parameters()).device
    matrix, _ = model.predict_color_matrix(make_thumbnail(image).pixels.to(device))
    x = image_to_tensor(make_preview(image, SKETCH_SIZE)).contiguous().to(device)
    sketch = model(x, matrix, model.compute_light_field(x)).sketch[0, 0].cpu().numpy()
    sketch = (65535 * (sketch - np.quantile(sketch, 0.05)).clip(0)).astype(np.uint16)
    size = image.with_orientation_applied().pixels.shape[1::-1]
    return _normalize_for_display(cv2.resize(sketch, size, interpolation=cv2.INTER_CUBIC))


def _resize_light_field(field: Tensor, image: DecodedImage) -> DecodedImage:
    """Resize `field` (1, 3, S, S) to cover `image`, except for any black bars."""
    upright_image = image.with_orientation_applied()
    full = np.zeros(upright_image.pixels.shape, np.uint8)
    content = full[detect_letterbox(upright_image)]
    small = field[0].clamp(0, 1).mul(255).round().byte().permute(1, 2, 0).contiguous().cpu()
    content[:] = cv2.resize(small.numpy(), content.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return DecodedImage(full)


def render_light_field_map(image: DecodedImage) -> DecodedImage:
    """Return the light field of `image` (LF-Net's Eq. 3)."""
    return _resize_light_field(compute_light_field(make_thumbnail(image).pixels), image)


@torch.no_grad()
def render_restored_light_field_map(image: DecodedImage, model: EnhancementModel) -> DecodedImage:
    """Return the light field of `image` after LF-Net's colorization network."""
    thumbnail = make_thumbnail(image).pixels.to(next(model.parameters()).device)
    small = resize_area(thumbnail, model.config.size)
    matrix, _ = model.predict_color_matrix(thumbnail)
    output = model(small, matrix, model.compute_light_field(thumbnail))
    return _resize_light_field(output.light_field, image)
