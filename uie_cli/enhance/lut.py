"""Export a color matrix as a .cube 3D LUT."""

import numpy as np
from numpy.typing import NDArray

from uie_cli.options import Look

Array = NDArray[np.float64]
LUT_SIZE = 65


def encode_cube_lut(matrix: Array, look: Look) -> bytes:
    """Return `matrix` (3, 4), with the strength and adjustments of `look`, as an sRGB 3D LUT."""
    # Imported here, so that a rerun with `--correction` and no pending output imports no torch.
    from uie_cli.enhance.correction import Correction
    from uie_cli.enhance.render import render_correction
    from uie_cli.media.image import DecodedImage

    colors = np.indices((LUT_SIZE,) * 3).reshape(3, -1)[::-1].T / (
        LUT_SIZE - 1
    )  # red varies fastest
    table = colors.astype(np.float32, order="C")
    render_correction(
        DecodedImage(table.reshape(LUT_SIZE, -1, 3)),
        Correction.from_array(matrix).with_options(look),
    )
    rows = "%.5f %.5f %.5f\n" * len(table) % tuple(table.ravel().tolist())
    return f'TITLE "uie"\nLUT_3D_SIZE {LUT_SIZE}\n{rows}'.encode()
