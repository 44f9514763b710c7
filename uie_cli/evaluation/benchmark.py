"""Scoring a checkpoint as the papers do: on images that are resized to 256x256."""

from pathlib import Path

import numpy as np

from uie_cli.enhance.enhancer import load
from uie_cli.errors import MediaError
from uie_cli.evaluation.scoring import ImageScores, prepare_for_scoring, score_images
from uie_cli.media.codecs import encode_image, read_image
from uie_cli.media.image import DecodedImage
from uie_cli.options import ANALYSIS_SIZE, DeviceName
from uie_cli.storage.atomic import write_atomic
from uie_cli.storage.pairing import PairingResult


def score_checkpoint(
    weights: Path, test: PairingResult, output_directory: Path, device: DeviceName
) -> list[ImageScores]:
    """Enhance the inputs of the `test` pairs into `output_directory`, and score the results.

    The checkpoint at `weights` runs with its default settings.
    """
    enhancer = load(weights=weights, device=device)
    items = [ImageScores(path, error_message=message) for path, message in test.problems]
    output_directory.mkdir(exist_ok=True)
    for input_path, reference_path in test.pairs:
        try:
            pixels = prepare_for_scoring(read_image(input_path), ANALYSIS_SIZE)
            result = enhancer.enhance(pixels.astype(np.uint8))
        except MediaError as error:
            items.append(ImageScores(input_path, error_message=str(error)))
            continue
        result_path = output_directory / f"{input_path.stem}.png"
        write_atomic(result_path, encode_image(DecodedImage(result), "png", 100))
        items.append(ImageScores(result_path, reference_path))
    return score_images(items, ANALYSIS_SIZE)
