"""The two kinds of image that the pipeline corrects in place: decoded arrays, and tensors."""

from collections.abc import Callable
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from uie_cli.enhance.correction import Correction
from uie_cli.enhance.render import image_to_tensor, render_correction
from uie_cli.enhance.tiling import Region
from uie_cli.media.image import DecodedImage
from uie_cli.media.letterbox import crop_letterbox, detect_letterbox

ThumbnailFunction = Callable[[DecodedImage], Tensor]


class Canvas(Protocol):
    """One image that is corrected in place. Coordinates refer to the upright image."""

    device: torch.device  # where `read_region` and `read_thumbnail` put their results

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""

    def crop_letterbox(self) -> Self:
        """Return a view of the part within any black bars."""

    def read_thumbnail(self, make_thumbnail: ThumbnailFunction) -> Tensor:
        """Return the thumbnail (1, 3, S, S) that `make_thumbnail` makes of the image."""

    def read_region(self, region: Region) -> Tensor:
        """Return a copy (1, 3, h, w) of `region`, as sRGB in [0, 1]."""

    def render_rows(self, correction: Correction, rows: slice | None = None) -> None:
        """Apply `correction` to `rows`, or to the whole image."""


class ArrayCanvas:
    """A decoded image of any bit depth and color space, rendered by the compiled kernel."""

    def __init__(self, image: DecodedImage, device: torch.device) -> None:
        self.image, self.device = image, device
        self.upright_image = image.with_orientation_applied()

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.upright_image.pixels.shape[:2]
        return height, width

    def crop_letterbox(self) -> Self:
        return type(self)(crop_letterbox(self.image), self.device)

    def read_thumbnail(self, make_thumbnail: ThumbnailFunction) -> Tensor:
        return make_thumbnail(self.image).to(self.device)

    def read_region(self, region: Region) -> Tensor:
        return image_to_tensor(self.upright_image.crop_region(*region)).to(self.device)

    def render_rows(self, correction: Correction, rows: slice | None = None) -> None:
        # A whole image is rendered in its stored orientation, in which its rows are contiguous.
        target = self.image if rows is None else self.upright_image.crop_region(rows)
        render_correction(target, correction)


class TensorCanvas:
    """An sRGB tensor (1, 3, H, W) in [0, 1], rendered by differentiable torch operations."""

    def __init__(self, pixels: Tensor) -> None:
        self.pixels, self.device = pixels, pixels.device

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[2], self.pixels.shape[3]

    def _to_image(self) -> DecodedImage:
        return DecodedImage(self.pixels[0].detach().permute(1, 2, 0).contiguous().cpu().numpy())

    def crop_letterbox(self) -> Self:
        rows, columns = detect_letterbox(self._to_image())
        return type(self)(self.pixels[..., rows, columns])

    def read_thumbnail(self, make_thumbnail: ThumbnailFunction) -> Tensor:
        # The values are those that an array would give, and the gradient is a plain resize's.
        thumbnail = make_thumbnail(self._to_image()).to(self.pixels)
        resized: Tensor = F.interpolate(self.pixels.clone(), thumbnail.shape[2:], mode="area")
        return thumbnail + (resized - resized.detach())

    def read_region(self, region: Region) -> Tensor:
        # Autograd needs a copy, because `render_rows` overwrites `pixels`.
        return self.pixels[..., region[0], region[1]].clone(memory_format=torch.contiguous_format)

    def render_rows(self, correction: Correction, rows: slice | None = None) -> None:
        rows = rows or slice(None)
        self.pixels[:, :, rows] = correction.apply_clipped(self.read_region((rows, slice(None))))
