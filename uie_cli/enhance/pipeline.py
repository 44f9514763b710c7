"""The pipeline: every stage from a decoded image to its result, in `Pipeline.enhance_canvas`."""

from torch import Tensor, nn

from uie_cli.enhance.canvas import Canvas
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.full_resolution import (
    Strips,
    make_denoiser_tile_config,
    run_denoiser_pass,
    run_network_pass,
)
from uie_cli.enhance.predict import Prediction, predict_correction
from uie_cli.enhance.thumbnail import excludes_letterbox, make_thumbnail, resize_to_square
from uie_cli.enhance.tiling import TileConfig
from uie_cli.media.image import DecodedImage
from uie_cli.models.model import EnhancementModel
from uie_cli.options import ANALYSIS_SIZE, Look
from uie_cli.progress import ProgressCallback, ProgressEvent, ignore_progress


def get_working_size(look: Look, model: EnhancementModel) -> int:
    """Return the size at which `model` sees the whole image."""
    return look.size if isinstance(look.size, int) else model.config.size


def _render_strips(
    canvas: Canvas, strips: Strips, look: Look, tiles: TileConfig, on_progress: ProgressCallback
) -> None:
    """Render each of `strips` with the strength and adjustments of `look`."""
    height, width = canvas.shape
    tile_count = tiles.count_tiles(height, width)
    on_progress(ProgressEvent("enhance", 0, tile_count, "tiles"))
    for rows, correction in strips:
        canvas.render_rows(correction.with_options(look), rows)
        completed = round(tile_count * rows.stop / height)
        on_progress(ProgressEvent("enhance", completed, tile_count, "tiles"))


class Pipeline(nn.Module):
    """The models, and the options that decide how they run.

    Args:
        model: The color model.
        denoiser: The denoiser, or None to skip it.
        look: The options. `look.size` is "native" only for an image-to-image `model`.
        batch_size: The number of tiles in one pass through a network.
    """

    def __init__(
        self,
        model: EnhancementModel,
        denoiser: EnhancementModel | None,
        look: Look,
        batch_size: int,
    ) -> None:
        super().__init__()
        self.model, self.denoiser, self.look = model, denoiser, look
        self.levels = model.default_levels if look.levels is None else look.levels
        self.size = get_working_size(look, model)
        self.tile_config = TileConfig(look.tile, batch_size)

    def make_thumbnail(self, image: DecodedImage) -> Tensor:
        """Return the model's input (1, 3, S, S) for `image`, on the CPU."""
        if self.model.config.has_color_predictor:
            return make_thumbnail(image, self.size).pixels
        # As in the papers, an image-to-image network sees the image with its bars and its text.
        return resize_to_square(image, max(self.size, ANALYSIS_SIZE)).pixels.contiguous()

    def predict_corrections(self, thumbnails: Tensor) -> Prediction:
        """Run `predict_correction` on `thumbnails` (N, 3, S, S)."""
        return predict_correction(
            self.model,
            thumbnails,
            self.levels,
            always=self.look.always,
            size=self.size,
            tiles=self.tile_config,
        )

    def enhance_canvas(
        self,
        canvas: Canvas,
        look: Look,
        correction: Correction | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        """Enhance `canvas` in place.

        Args:
            canvas: The image.
            look: The strength and the adjustments for this image.
            correction: Its correction, if a batch has already predicted, smoothed or locked it.
            on_progress: Receives the count of completed tiles.
        """
        # 1. Leave out black bars.
        if correction is None:
            should_crop = self.model.config.has_color_predictor
        else:
            should_crop = excludes_letterbox(correction)
        if should_crop:
            canvas = canvas.crop_letterbox()

        # 2. Correct the color. At the working size, the local fit equals the network's own pixels.
        if self.look.size == "native" and canvas.shape != (self.size, self.size):
            thumbnail = canvas.read_thumbnail(self.make_thumbnail)
            levels = self.predict_corrections(thumbnail).levels if self.levels else None
            strips = run_network_pass(
                self.model, thumbnail, levels, canvas.read_region, canvas.shape, self.tile_config
            )
            _render_strips(canvas, strips, look, self.tile_config, on_progress)
        else:
            if correction is None:
                thumbnail = canvas.read_thumbnail(self.make_thumbnail)
                correction = self.predict_corrections(thumbnail).correction
            canvas.render_rows(correction.with_options(look))

        # 3. Denoise.
        if self.denoiser is not None and look.strength:
            tiles = make_denoiser_tile_config(self.tile_config, canvas.device)
            strips = run_denoiser_pass(self.denoiser, canvas.read_region, canvas.shape, tiles)
            _render_strips(canvas, strips, Look(strength=min(look.strength, 1)), tiles, on_progress)
