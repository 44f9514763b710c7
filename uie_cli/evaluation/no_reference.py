"""No-reference metrics: UIQM with its components, and UCIQE. Higher is better.

Each takes `image` of shape (H, W, 3), as float32 sRGB in [0, 255].

`uiqm` and `uciqe` reproduce the programs behind published tables, including their deviations from
the defining papers. The `panetta` and `yang` variants follow those papers. docs/evaluation.md
lists the differences.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels
from uie_cli.evaluation.full_reference import LUMA_COEFFICIENTS

UIQM_WEIGHTS = (0.0282, 0.2953, 3.5753)  # of UICM, UISM and UIConM
UICM_TRIM_FRACTION = 0.1
PUBLISHED_BLOCK_SIZE = 10
PUBLISHED_CHANNEL_WEIGHTS = (0.299, 0.587, 0.144)  # FUnIE-GAN's code has 0.144 for BT.601's 0.114
PANETTA_BLOCK_SIZE = 8
PLIP_GAMMA = 1026.0  # both gamma and k of the parameterized logarithmic image processing model


def _compute_block_extrema(channel: Pixels, block_size: int) -> tuple[Pixels, Pixels]:
    """Return the minimum and the maximum of each complete block of `channel` (H, W)."""
    kernel = np.ones((block_size, block_size), np.uint8)
    height, width = channel.shape
    rows = slice(0, height - height % block_size, block_size)
    columns = slice(0, width - width % block_size, block_size)
    minima = cv2.erode(channel, kernel, anchor=(0, 0))[rows, columns]
    maxima = cv2.dilate(channel, kernel, anchor=(0, 0))[rows, columns]
    return minima.astype(float), maxima.astype(float)


def uicm(image: Pixels) -> float:
    """Return UIQM's colorfulness, from alpha-trimmed means of the two opponent channels."""
    red, green, blue = cv2.split(image)
    means = []
    variances = []
    for opponent_channel in (red - green, (red + green) / 2 - blue):
        values = np.sort(opponent_channel, axis=None)
        start = int(np.ceil(UICM_TRIM_FRACTION * len(values)))
        stop = len(values) - int(UICM_TRIM_FRACTION * len(values))
        trimmed_mean = values[start:stop].mean(dtype=float)
        means.append(trimmed_mean)
        variances.append(np.square(values - np.float32(trimmed_mean)).mean(dtype=float))
    return float(-0.0268 * np.hypot(*means) + 0.1586 * np.sqrt(sum(variances)))


def uism(image: Pixels, block_size: int, channel_weights: Iterable[float]) -> float:
    """Return UIQM's sharpness: the enhancement measure (EME) of each channel's edge map.

    The EME is taken over square blocks of `block_size` pixels, and summed with `channel_weights`.
    """
    sharpness = 0.0
    for weight, channel in zip(channel_weights, cv2.split(image), strict=True):
        dx = cv2.Sobel(channel, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
        dy = cv2.Sobel(channel, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
        magnitude = cv2.magnitude(dx, dy)
        edge_map = channel * magnitude / max(float(magnitude.max()), 1e-6)
        minima, maxima = _compute_block_extrema(edge_map, block_size)
        # A block whose minimum is 0 has no finite ratio, and contributes log(1) = 0.
        ratios = np.divide(maxima, minima, out=np.ones_like(maxima), where=minima > 1e-6)
        sharpness += float(weight * 2 * np.log(ratios).mean())
    return sharpness


def _compute_contrast_entropy(differences: Pixels, sums: Pixels) -> float:
    """Return `-mean(c * log(c))` for the block contrasts `c = differences / sums`."""
    contrasts = np.divide(differences, sums, out=np.ones_like(sums), where=differences > 1e-4)
    return float(-(contrasts * np.log(contrasts)).mean()) + 0.0  # adding 0.0 turns -0.0 into 0.0


def uiconm(image: Pixels) -> float:
    """Return UIQM's contrast, from the Michelson contrast over all channels of each block."""
    extrema = [
        _compute_block_extrema(channel, PUBLISHED_BLOCK_SIZE) for channel in cv2.split(image)
    ]
    minima = np.min([channel_minima for channel_minima, _ in extrema], axis=0)
    maxima = np.max([channel_maxima for _, channel_maxima in extrema], axis=0)
    return _compute_contrast_entropy(maxima - minima, maxima + minima)


def compute_uiconm_panetta(image: Pixels) -> float:
    """Return UIQM's contrast as its paper defines it: the logAMEE of the luma."""
    minima, maxima = _compute_block_extrema(image @ LUMA_COEFFICIENTS, PANETTA_BLOCK_SIZE)
    plip_differences = PLIP_GAMMA * (maxima - minima) / (PLIP_GAMMA - minima)
    plip_sums = maxima + minima - maxima * minima / PLIP_GAMMA
    return _compute_contrast_entropy(plip_differences, plip_sums)


def uiqm(image: Pixels) -> dict[str, float]:
    """Return the published UIQM, its three components, and the UIQM of Panetta et al. (2016).

    The keys are those of `registry.METRICS`.
    """
    colorfulness = uicm(image)
    sharpness = uism(image, PUBLISHED_BLOCK_SIZE, PUBLISHED_CHANNEL_WEIGHTS)
    contrast = uiconm(image)
    panetta_sharpness = uism(image, PANETTA_BLOCK_SIZE, LUMA_COEFFICIENTS)
    components = [
        (colorfulness, sharpness, contrast),
        (colorfulness, panetta_sharpness, compute_uiconm_panetta(image)),
    ]
    published_score, panetta_score = np.dot(components, UIQM_WEIGHTS).tolist()
    return {
        "uiqm": published_score,
        "uicm": colorfulness,
        "uism": sharpness,
        "uiconm": contrast,
        "uiqm_panetta": panetta_score,
    }


def _combine_uciqe_terms(chroma_std: float, contrast: float, saturation: Pixels) -> float:
    return float(0.4680 * chroma_std + 0.2745 * contrast + 0.2576 * saturation.mean(dtype=float))


def uciqe(image: Pixels) -> float:
    """Return the published UCIQE, which uses OpenCV's 8-bit Lab with a and b offset by 128."""
    lab = cv2.cvtColor(image.astype(np.uint8), cv2.COLOR_RGB2Lab)
    lightness, a, b = cv2.split(lab.astype(np.float32))
    chroma = cv2.magnitude(a, b)
    mean_chroma = cv2.mean(chroma)[0]
    relative_chroma_std = np.sqrt(np.abs(1 - np.square(mean_chroma / chroma)).mean(dtype=float))
    lightness_cdf = np.bincount(lab[..., 0].ravel()).cumsum() / lightness.size
    low_quantile = np.searchsorted(lightness_cdf, 0.01, "right")
    high_quantile = np.searchsorted(lightness_cdf, 0.99)
    contrast = float((high_quantile - low_quantile) / max(np.ptp(lightness), 1))
    saturation = chroma / cv2.magnitude(chroma, lightness)
    return _combine_uciqe_terms(relative_chroma_std, contrast, saturation)


def compute_uciqe_yang(image: Pixels) -> float:
    """Return UCIQE as Yang and Sowmya (2015) define it, on CIELab divided by 100."""
    lightness, a, b = cv2.split(cv2.cvtColor(image / 255, cv2.COLOR_RGB2Lab) / 100)
    chroma = cv2.magnitude(a, b)
    sorted_lightness = np.sort(lightness, axis=None)
    tail_count = max(lightness.size // 100, 1)
    highlight_mean = sorted_lightness[-tail_count:].mean(dtype=float)
    shadow_mean = sorted_lightness[:tail_count].mean(dtype=float)
    # The paper's chroma / lightness is unbounded near black, where a few pixels would dominate.
    saturation = chroma / np.maximum(cv2.magnitude(chroma, lightness), 1e-6)
    chroma_std = cv2.meanStdDev(chroma)[1].item()
    return _combine_uciqe_terms(chroma_std, highlight_mean - shadow_mean, saturation)
