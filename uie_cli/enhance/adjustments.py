"""The user's exposure, warmth, tint, contrast and saturation, as one color matrix."""

import numpy as np
from numpy.typing import NDArray

from uie_cli.options import Look

# The review page receives these constants, and builds the same matrix from them.
ADJUSTMENT_CONSTANTS = {
    "luma": (0.299, 0.587, 0.114),
    "pivot": 0.45,  # the gray value that contrast leaves unchanged
    # The logarithm of each channel's gain for one unit. Warmth and tint preserve the luma.
    "exposure": (0.315, 0.315, 0.315),  # one stop, for values with a gamma of 2.2
    "warmth": (0.13, 0.01, -0.39),
    "tint": (0.17, -0.12, 0.17),
}


def build_adjustment_matrix(look: Look) -> NDArray[np.float64]:
    """Return the matrix (3, 4) of the channel gains, then the saturation, then the contrast.

    For the default `look` it is exactly the identity.
    """
    constants = {name: np.array(value) for name, value in ADJUSTMENT_CONSTANTS.items()}
    log_gains = (
        look.exposure * constants["exposure"]
        + look.warmth * constants["warmth"]
        + look.tint * constants["tint"]
    )
    saturation = look.saturation * np.eye(3) + (1 - look.saturation) * constants["luma"]
    offset = np.full(3, constants["pivot"]) * (1 - look.contrast)
    return np.column_stack((look.contrast * saturation * np.exp(log_gains), offset))
