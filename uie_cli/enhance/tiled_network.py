"""Running a network in tiles, so that color does not depend on the tile."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from uie_cli.enhance.tiling import CropFunction, Region, TileConfig, blend_tiles
from uie_cli.models.attention import copy_with_fixed_attention
from uie_cli.models.model import EnhancementModel
from uie_cli.models.network import NetworkOutput
from uie_cli.ops.resample import apply_box_filter, resize_bilinear, resize_bilinear_region

LOW_PASS_DIVISOR = 128  # the shorter side over this is the radius that separates color from detail


class TiledNetwork:
    """Runs a network on one image, at another size than it was trained at.

    A tile cannot show the whole scene. So everything that decides color comes from one pass over
    the whole image at the trained size: the channel attention, the light field, and the low
    frequencies of the output. The tiles add the high frequencies.

    Args:
        model: The model.
        network_input: The whole image (1, 3, S, S) at the trained size.
        matrix: Its global color matrix (1, 3, 4).
        light_field: Its light field, if the network takes one.
    """

    def __init__(
        self,
        model: EnhancementModel,
        network_input: Tensor,
        matrix: Tensor,
        light_field: Tensor | None,
    ) -> None:
        self.model = copy_with_fixed_attention(model)
        self.matrix, self.light_field = matrix, light_field
        self.whole_output: NetworkOutput = self.model(network_input, matrix, light_field)

    def run_in_bands(
        self, crop: CropFunction, shape: tuple[int, int], tiles: TileConfig
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yield bands (4, row count, W) of the residual and the contrast, as `blend_tiles` does.

        `crop` returns regions of the image, whose height and width are `shape`.
        """
        whole_maps = torch.cat((self.whole_output.residual, self.whole_output.contrast), 1)
        radius = max(min(shape) // LOW_PASS_DIVISOR, 1)

        def compute_maps(regions: Sequence[Region]) -> list[Tensor]:
            def resize_regions(x: Tensor) -> Tensor:
                return torch.cat([resize_bilinear_region(x, region, shape) for region in regions])

            images = torch.cat([crop(region) for region in regions])
            light_field = None if self.light_field is None else resize_regions(self.light_field)
            output = self.model(images, self.matrix.expand(len(regions), 3, 4), light_field)
            maps = torch.cat((output.residual, output.contrast), 1)
            return list(maps + apply_box_filter(resize_regions(whole_maps) - maps, radius))

        return blend_tiles(compute_maps, *shape, tiles)

    def run_on_image(self, image: Tensor, tiles: TileConfig) -> NetworkOutput:
        """Return the network's output for `image` (1, 3, H, W)."""
        shape = image.shape[2], image.shape[3]
        bands = self.run_in_bands(lambda region: image[..., region[0], region[1]], shape, tiles)
        maps = torch.cat([band for _, band in bands], 1)[None]
        blend_mask = resize_bilinear(self.whole_output.blend_mask, shape)
        return NetworkOutput(maps[:, :3], maps[:, 3:], blend_mask)
