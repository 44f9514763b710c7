"""Simulate the DNG file that a camera records of a scene, in air or under water."""

import numpy as np
from media.image_files import encode_with_tifffile

from uie_cli.color.icc import srgb_to_linear

DNG_VERSION = (50706, "B", 4, (1, 4, 0, 0), True)
RGGB_PATTERN = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, (0, 1, 1, 2), True)]
WHITE_LEVEL = (50717, "H", 1, 65535, True)
COLOR_MATRIX_TAG, AS_SHOT_NEUTRAL_TAG = 50721, 50728

DAYLIGHT_NEUTRAL = np.array([0.5, 1, 0.62])  # the sensor's response to white
CAMERA_TO_SRGB = np.array([[1.7, -0.55, -0.15], [-0.2, 1.55, -0.35], [0.03, -0.5, 1.47]])
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
SRGB_TO_SENSOR = DAYLIGHT_NEUTRAL[:, None] * np.linalg.inv(CAMERA_TO_SRGB)
# name: (transmission, backscatter), per camera channel
WATER_TYPES = {
    "green": ((0.13, 0.75, 0.7), (0.002, 0.02, 0.02)),
    "blue": ((0.2, 0.6, 0.8), (0.004, 0.03, 0.05)),
}


def simulate_sensor(scene, transmission=1, backscatter=0):
    """Return linear sensor RGB (H, W, 3) in [0, 1] for the uint8 sRGB `scene`."""
    reflected = srgb_to_linear(scene / 255) @ SRGB_TO_SENSOR.T
    return reflected * transmission + DAYLIGHT_NEUTRAL * backscatter


def make_rational_tag(code, field_type, values):
    pairs = [part for value in np.ravel(values) for part in (round(value * 10000), 10000)]
    return code, field_type, len(pairs) // 2, pairs, True


def encode_dng(sensor, neutral=DAYLIGHT_NEUTRAL, extra_tags=()):
    """Sample `sensor` (H, W, 3) through a Bayer filter. `neutral` is the white balance, if any."""
    rows, columns = np.indices(sensor.shape[:2])
    mosaic = sensor[rows, columns, rows % 2 + columns % 2]
    tags = [DNG_VERSION, *RGGB_PATTERN, WHITE_LEVEL, *extra_tags]
    tags.append(make_rational_tag(COLOR_MATRIX_TAG, "2i", SRGB_TO_SENSOR @ XYZ_TO_SRGB))
    if neutral is not None:
        tags.append(make_rational_tag(AS_SHOT_NEUTRAL_TAG, "2I", neutral / neutral[1]))
    samples = np.round(mosaic.clip(0, 1) * 65535).astype(np.uint16)
    return encode_with_tifffile(samples, photometric="cfa", extratags=tags)
