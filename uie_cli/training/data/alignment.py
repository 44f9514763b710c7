"""Registration of a reference that was cropped, rotated, mirrored or watermarked."""

from typing import NamedTuple

import cv2
import numpy as np

from uie_cli.color.pixels import Pixels
from uie_cli.enhance.render import image_to_tensor
from uie_cli.enhance.thumbnail import resize_to_square
from uie_cli.errors import MediaError
from uie_cli.media.image import DecodedImage
from uie_cli.media.letterbox import detect_letterbox
from uie_cli.media.resize import resize_pixels, scale_pixels
from uie_cli.options import ANALYSIS_SIZE

MATCHING_EDGE_LENGTH = 900
MIN_INLIER_COUNT = 10
MIN_OVERLAP = 0.05
# Aligned pairs in LSUI have a correlation of 0.84 or more. An uncorrected 5% crop has about 0.4.
ALIGNED_CORRELATION = 0.84
MIN_CORRELATION = 0.65
MIN_TEXTURE_STD = 2e-4


class AlignedReference(NamedTuple):
    """A reference on the pixel grid of its input's thumbnail, where S is ANALYSIS_SIZE."""

    pixels: Pixels  # (S, S, 3) in [0, 1]
    valid_mask: Pixels  # (S, S), boolean: where the reference covers the thumbnail
    is_registered: bool = False  # whether it was warped


def _apply_band_pass(pixels: Pixels) -> Pixels:
    """Return the fine structure, which a color edit preserves and a crop displaces."""
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1.8) - cv2.GaussianBlur(pixels, (0, 0), 4.0))


def _compute_correlation(thumbnail: Pixels, reference: AlignedReference) -> float:
    """Return the highest band-pass correlation between any two channels of the two images."""
    mask = reference.valid_mask.astype(np.uint8)
    is_interior = cv2.erode(mask, np.ones((15, 15)), borderValue=(0,)) > 0
    input_texture = _apply_band_pass(thumbnail)[is_interior]
    reference_texture = _apply_band_pass(reference.pixels)[is_interior]
    # Water can remove one channel, and an edit can reconstruct it from the others.
    norms = np.outer(
        np.linalg.norm(input_texture, axis=0), np.linalg.norm(reference_texture, axis=0)
    )
    return float((input_texture.T @ reference_texture / (norms + 1e-9)).max())


def _resize_for_matching(image: DecodedImage) -> Pixels:
    return scale_pixels(image.pixels, min(MATCHING_EDGE_LENGTH / max(image.pixels.shape[:2]), 2))


def _detect_keypoints(pixels: Pixels) -> tuple[Pixels, Pixels | None]:
    """Return SIFT keypoints (N, 2) as (x, y) in [0, 1], and their descriptors, if there are any."""
    gray = cv2.normalize(pixels[..., 1], np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    equalized = cv2.createCLAHE(3, (4, 4)).apply(gray)
    # The contrast threshold is a quarter of OpenCV's default, because inputs have little contrast.
    detector = cv2.SIFT.create(nfeatures=2500, nOctaveLayers=3, contrastThreshold=0.01)
    keypoints, descriptors = detector.detectAndCompute(equalized, None)
    coordinates = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
    return (coordinates + 0.25) / pixels.shape[1::-1], descriptors


def _warp_reference(reference: DecodedImage, matrix: Pixels) -> AlignedReference:
    """Warp `reference` by the affine `matrix` (2, 3), which acts on coordinates in [0, 1]."""
    size = 4 * ANALYSIS_SIZE  # supersampled, to avoid aliasing
    linear = size * matrix[:, :2] / reference.pixels.shape[1::-1]
    pixel_matrix = np.column_stack((linear, size * matrix[:, 2] + linear.sum(1) / 2 - 0.5))
    pixels = image_to_tensor(reference)[0].permute(1, 2, 0).numpy()
    warped = cv2.warpAffine(pixels, pixel_matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpAffine(np.ones(pixels.shape[:2], np.float32), pixel_matrix, (size, size))
    coverage = cv2.resize(coverage, (ANALYSIS_SIZE, ANALYSIS_SIZE), interpolation=cv2.INTER_AREA)
    return AlignedReference(
        resize_pixels(warped, ANALYSIS_SIZE, ANALYSIS_SIZE), coverage > 0.99, is_registered=True
    )


def _register_reference(
    degraded: DecodedImage, reference: DecodedImage
) -> tuple[int, AlignedReference | None]:
    """Return RANSAC's inlier count, and the warped `reference` if the count is sufficient."""
    input_points, input_descriptors = _detect_keypoints(_resize_for_matching(degraded))
    resized = _resize_for_matching(reference)
    inlier_count, best_fit = 0, None
    for candidate in resized, np.ascontiguousarray(resized[:, ::-1]):
        points, descriptors = _detect_keypoints(candidate)
        if input_descriptors is None or descriptors is None or len(input_points) < MIN_INLIER_COUNT:
            break
        # Keep one match per input keypoint, or a transform that collapses the reference could win.
        matches = {
            first.trainIdx: first.queryIdx
            for first, second in cv2.BFMatcher().knnMatch(descriptors, input_descriptors, 2)
            if first.distance < 0.8 * second.distance
        }
        if len(matches) < MIN_INLIER_COUNT:
            continue
        matrix, inliers = cv2.estimateAffine2D(
            points[list(matches.values())], input_points[list(matches)], ransacReprojThreshold=0.003
        )
        if matrix is not None and inliers.sum() > inlier_count:
            inlier_count, best_fit = int(inliers.sum()), (candidate, matrix)
    if best_fit is None or inlier_count < MIN_INLIER_COUNT:
        return inlier_count, None
    pixels, matrix = best_fit
    return inlier_count, _warp_reference(DecodedImage(pixels, icc=reference.icc), matrix)


def _mask_watermarks(thumbnail: Pixels, reference: AlignedReference) -> AlignedReference:
    """Exclude the pixels that a quadratic color transform of `thumbnail` cannot explain."""
    standardized = (thumbnail - thumbnail.mean((0, 1))) / (thumbnail.std((0, 1)) + 0.01)
    terms = np.dstack((np.ones_like(standardized[..., 0]), standardized, standardized**2))
    is_sampled = reference.valid_mask & (np.indices(thumbnail.shape[:2]).sum(0) % 7 == 0)
    coefficients = np.linalg.lstsq(terms[is_sampled], reference.pixels[is_sampled])[0]
    residual = reference.pixels - terms @ coefficients
    error = np.abs(residual - cv2.blur(residual, (31, 31))).mean(2)
    threshold = max(0.08, 10 * float(np.median(error[reference.valid_mask])))
    watermark_mask = cv2.dilate((error > threshold).astype(np.uint8), np.ones((5, 5)))
    return reference._replace(valid_mask=reference.valid_mask & (watermark_mask == 0))


def crop_reference(degraded: DecodedImage, reference: DecodedImage) -> AlignedReference:
    """Return a `reference` of the same frame as `degraded`, without the latter's letterbox."""
    scales = np.divide(reference.pixels.shape[:2], degraded.pixels.shape[:2])
    rows, columns = (
        slice(round(span.start * scale), int(np.ceil(span.stop * scale)))
        for span, scale in zip(detect_letterbox(degraded), scales, strict=True)
    )
    pixels, valid_mask = resize_to_square(reference.crop_region(rows, columns))
    return AlignedReference(np.ascontiguousarray(pixels[0].permute(1, 2, 0).numpy()), valid_mask)


def align_reference(
    thumbnail: Pixels, degraded: DecodedImage, reference: DecodedImage
) -> AlignedReference:
    """Return `reference` aligned with `thumbnail` (S, S, 3) in [0, 1], that of `degraded`.

    Both images must have their orientation applied. Raise MediaError if they cannot be aligned.
    """
    aligned = crop_reference(degraded, reference)
    if min(_apply_band_pass(x).std() for x in (thumbnail, aligned.pixels)) < MIN_TEXTURE_STD:
        raise MediaError("the image or its reference is blank")
    correlation = _compute_correlation(thumbnail, aligned)
    if correlation >= ALIGNED_CORRELATION:
        return _mask_watermarks(thumbnail, aligned)

    content = degraded.crop_region(*detect_letterbox(degraded))
    inlier_count, registered = _register_reference(content, reference)
    if registered is not None:
        if registered.valid_mask.mean() < MIN_OVERLAP:
            raise MediaError(f"the reference covers under {MIN_OVERLAP:.0%} of the image")
        registered_correlation = _compute_correlation(thumbnail, registered)
        if registered_correlation > correlation + 0.02:
            aligned, correlation = registered, registered_correlation
    if correlation >= MIN_CORRELATION:
        return _mask_watermarks(thumbnail, aligned)
    if registered is None:
        raise MediaError(
            f"the reference cannot be aligned: only {inlier_count} keypoints match, so it shows "
            "another scene or has too little texture"
        )
    raise MediaError(
        "the reference cannot be aligned: it is warped or retouched too much "
        f"(correlation {correlation:.2f}, minimum {MIN_CORRELATION})"
    )
