"""Write before-after.jpg: the example images above their results at default settings."""

from pathlib import Path

import numpy as np
from PIL import Image

import uie_cli

ROW_HEIGHT = 260
GAP = 4
DOCS_DIRECTORY = Path(__file__).parent


def make_cell(pixels: np.ndarray) -> np.ndarray:
    """Resize `pixels` (H, W, 3) to `ROW_HEIGHT`, with a white gap below and to the right."""
    height, width = pixels.shape[:2]
    resized = Image.fromarray(pixels).resize((round(width * ROW_HEIGHT / height), ROW_HEIGHT))
    return np.pad(resized, ((0, GAP), (0, GAP), (0, 0)), constant_values=255)


def main() -> None:
    enhancer = uie_cli.load()
    columns = []
    for path in sorted((DOCS_DIRECTORY.parent / "examples").glob("*.jpg")):
        pixels = np.array(Image.open(path).convert("RGB"))
        columns.append(np.vstack([make_cell(pixels), make_cell(enhancer.enhance(pixels))]))
    figure = np.hstack(columns)[:-GAP, :-GAP]
    Image.fromarray(figure).save(DOCS_DIRECTORY / "before-after.jpg", quality=88)


if __name__ == "__main__":
    main()
