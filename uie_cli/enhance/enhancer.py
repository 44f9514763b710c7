"""The public Enhancer: a pipeline on a device, for arrays, files and batches."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from uie_cli.color.pixels import Pixels
from uie_cli.concurrency import get_worker_count
from uie_cli.enhance.canvas import ArrayCanvas
from uie_cli.enhance.correction import Correction
from uie_cli.enhance.module import EnhancerModule
from uie_cli.enhance.pipeline import Pipeline, get_working_size
from uie_cli.enhance.tiling import run_in_batches
from uie_cli.errors import MediaError, UsageError, format_exception_message
from uie_cli.media.codecs import check_float_range, encode_image, read_image
from uie_cli.media.codecs.conversion import list_copy_notes, list_result_notes
from uie_cli.media.file_types import FORMATS_BY_SUFFIX
from uie_cli.media.image import DecodedImage, check_image_size, create_image
from uie_cli.models.checkpoint import load_checkpoint
from uie_cli.models.config import ModelConfig
from uie_cli.models.device import select_device
from uie_cli.models.model import EnhancementModel
from uie_cli.models.weights import ResolvedWeights, enable_selected_denoiser, resolve_weights
from uie_cli.options import (
    ANALYSIS_SIZE,
    DeviceName,
    Engine,
    EnhancePreset,
    Look,
    ModelName,
    Outputs,
)
from uie_cli.progress import ProgressCallback, ignore_progress
from uie_cli.storage.atomic import copy_mtime, write_atomic

# The largest sum of (size * width) ** 2 over a batch on the CPU. More only uses more memory.
MAX_CPU_BATCH_WORK = 2**25


def _resolve_size(look: Look, config: ModelConfig) -> Look:
    """Return `look` with the meaning that its `size` has for a model of `config`."""
    if not config.has_color_predictor:
        return replace(look, size=look.size or "native")
    if look.size == "native":  # a compact model has no pixels of its own, but the denoiser has
        return replace(look, size=None, detail=True)
    return look


def _load_for_inference(path: Path, device: torch.device) -> EnhancementModel:
    model = load_checkpoint(path)
    model.fold_batch_norm()
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def _check_array(pixels: object) -> None:
    """Raise UsageError unless `Enhancer.enhance` accepts `pixels`."""
    expected = "expected a NumPy array (H, W), (H, W, 3) or (H, W, 4) of uint8, uint16 or float"
    if not isinstance(pixels, np.ndarray):
        raise UsageError(
            f"{expected}, not {type(pixels).__name__}: use `enhance_file` for a path, "
            "`numpy.asarray` for a PIL image, or `.module` for a tensor"
        )
    has_valid_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    has_valid_dtype = pixels.dtype.kind == "f" or pixels.dtype in (np.uint8, np.uint16)
    if not (has_valid_shape and has_valid_dtype and pixels.size):
        raise UsageError(f"{expected}, not {pixels.shape} of {pixels.dtype}")


class Enhancer:
    """Enhances images with one model and one look. Threads may share it.

    Args:
        engine: The weights and the device.
        look: The options that decide the pixels.
        weights: `resolve_weights(engine)`, if the caller has it already.
    """

    def __init__(self, engine: Engine, look: Look, weights: ResolvedWeights | None = None) -> None:
        self.device, self.worker_count = select_device(engine.device), get_worker_count(engine.jobs)
        weights = weights or resolve_weights(engine)
        self.model = _load_for_inference(weights.color.path, self.device)
        self.look = look = _resolve_size(look, self.model.config)
        denoiser = _load_for_inference(weights.denoiser.path, self.device) if look.detail else None
        self.size = get_working_size(look, self.model)
        self.batch_size = engine.batch_size
        if self.device.type == "cpu":
            input_size = look.tile if look.size == "native" else min(self.size, look.tile)
            work = (input_size * self.model.config.width) ** 2
            self.batch_size = min(self.batch_size, max(MAX_CPU_BATCH_WORK // work, 1))
        self.pipeline = Pipeline(self.model, denoiser, look, self.batch_size)
        # MPS can crash when several threads use it.
        self.device_lock = Lock() if self.device.type == "mps" else nullcontext()
        # Large tiles keep every core busy, and use too much memory for several images at once.
        self.is_tiled = look.size == "native" or look.detail or self.size > ANALYSIS_SIZE

    @cached_property
    def module(self) -> torch.nn.Module:
        """The same pipeline as a differentiable module, on sRGB tensors (N, 3, H, W) in [0, 1]."""
        return EnhancerModule(self.pipeline)

    def enhance(self, pixels: Pixels) -> Pixels:
        """Return an enhanced copy of `pixels`, with the same shape and dtype.

        Args:
            pixels: An upright sRGB image (H, W), (H, W, 3) or (H, W, 4), as uint8, uint16, or
                floats in [0, 1].
        """
        _check_array(pixels)
        check_image_size(*pixels.shape[1::-1])
        dtype = np.float32 if pixels.dtype.kind == "f" else None
        image = create_image(np.array(pixels, dtype, order="C"))
        check_float_range(image)
        self.enhance_image(image)
        return image.to_samples().reshape(pixels.shape).astype(pixels.dtype, copy=False)

    def enhance_file(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        *,
        quality: int = Outputs.quality,
        overwrite: bool = False,
    ) -> list[str]:
        """Enhance the image file `source`, and write it with its metadata.

        Args:
            source: The input. It is never overwritten.
            target: The output, whose suffix selects the format.
            quality: For JPEG and WebP, from 1 to 100.
            overwrite: Whether to replace an existing `target`.

        Returns:
            Notes on damage in `source`, and on anything in it that `target` does not hold.
        """
        source, target = Path(source), Path(target)
        if target.suffix.lower() not in FORMATS_BY_SUFFIX:
            raise UsageError(f"{target}: the suffix must be .jpg, .png, .tif or .webp")
        outputs = Outputs(target.parent, FORMATS_BY_SUFFIX[target.suffix.lower()], quality)
        try:
            image = read_image(source)
            if target.exists() and target.samefile(source):
                raise MediaError("an input is never overwritten")
            if target.exists() and not overwrite:
                raise MediaError(f"{target} exists: pass overwrite=True to replace it")
            original_pixels, image_format = image.pixels.copy(), outputs.format or "jpg"
            self.enhance_image(image)
            data: bytes | memoryview
            if image.format == image_format and np.array_equal(image.pixels, original_pixels):
                data, notes = source.read_bytes(), list_copy_notes(image)
            else:
                notes = list_result_notes(image, image_format)
                data = encode_image(image, image_format, outputs.quality)
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(target, data)
            copy_mtime(source, target)
        except MediaError as error:
            raise MediaError(f"{source}: {error}") from error
        except OSError as error:
            raise MediaError(f"{target}: {format_exception_message(error)}") from error
        return notes

    @torch.inference_mode()
    def enhance_image(self, image: DecodedImage) -> None:
        """Enhance a decoded `image` in place."""
        with self.device_lock:
            self.pipeline.enhance_canvas(ArrayCanvas(image, self.device), self.look)

    def make_thumbnail(self, image: DecodedImage) -> Tensor:
        """Return the input (1, 3, S, S) that `predict_corrections` takes for `image`."""
        return self.pipeline.make_thumbnail(image)

    @torch.inference_mode()
    def predict_corrections(
        self, thumbnails: Sequence[Tensor], *, pad_batch: bool = False
    ) -> list[Correction]:
        """Return the correction of each of `thumbnails`, on the CPU.

        Rounding differs between batch sizes. With `pad_batch`, every batch has the same size, so
        that a result does not depend on the number of other inputs, even in its last bit.
        """

        def predict_batch(batch: Sequence[Tensor]) -> list[Correction]:
            prediction = self.pipeline.predict_corrections(torch.cat(list(batch)).to(self.device))
            correction = Correction(*(x.cpu() for x in prediction.correction.to_tensors()))
            return [correction[index] for index in range(len(batch))]

        batch_size = self.batch_size if self.size == self.model.config.size else 1
        with self.device_lock:
            return run_in_batches(predict_batch, thumbnails, batch_size, pad_batch=pad_batch)

    @torch.inference_mode()
    def apply_correction(
        self,
        image: DecodedImage,
        correction: Correction,
        look: Look,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        """Enhance `image` in place with a given `correction`; see `Pipeline.enhance_canvas`."""
        canvas = ArrayCanvas(image, self.device)
        with self.device_lock if self.is_tiled else nullcontext():
            self.pipeline.enhance_canvas(canvas, look, correction, on_progress)


def load(
    model: ModelName | None = None,
    *,
    weights: str | os.PathLike[str] | None = None,
    device: DeviceName = Engine.device,
    look: Look | None = None,
    preset: EnhancePreset | None = None,
) -> Enhancer:
    """Return an Enhancer.

    Args:
        model: "lfnet" or "wenet". The default is the model in `weights`, or "lfnet".
        weights: A checkpoint's name, path or `hf://` source. The default is the bundled one.
        device: "auto", "cpu", "cuda" or "mps".
        look: The options that decide the pixels. A denoiser in `weights` implies `look.detail`.
        preset: "compact" or "paper". The default is the preset in `weights`, or "compact".
    """
    engine = Engine(model, os.fspath(weights) if weights else None, device, preset=preset)
    return Enhancer(engine, enable_selected_denoiser(look or Look(), engine))
