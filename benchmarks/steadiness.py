"""Measure the color stability of `--consistency smooth` in pans, transects and changing light.

Usage: python benchmarks/steadiness.py MODEL VIDEO_OR_IMAGE...

From an image it synthesizes a panning video and a transect of overlapping crops. In a video it
changes the lighting with ffmpeg filters. Differences are in 8-bit code values.
"""

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

import uie_cli
from uie_cli.media.codecs import encode_image, read_image
from uie_cli.media.file_types import is_video
from uie_cli.media.image import DecodedImage
from uie_cli.media.resize import make_preview
from uie_cli.media.video.reader import VideoReader

CROP_COUNT = 13
CROP_WIDTH, CROP_HEIGHT = 400, 600
CROP_STRIDE = 100
PAN_PIXELS_PER_FRAME = 6
WHITE_THRESHOLD = 245
DEPTH_EXPRESSION = "clip(T/6,0,1)"  # for ffmpeg: rises from 0 to 1 in six seconds
LIGHTING_FILTERS = {
    "fade in and out": "fade=in:d=1.5,fade=out:st=4.5:d=1.5",
    "lamp": "colorchannelmixer=rr=0.1:gg=0.25:bb=0.3:enable='lt(t,3)'",
    "descent": (
        f"format=gbrp,geq=r='r(X,Y)*0.7*pow(0.03,{DEPTH_EXPRESSION})'"
        f":g='g(X,Y)*pow(0.1,{DEPTH_EXPRESSION})'"
        f":b='b(X,Y)*pow(0.2,{DEPTH_EXPRESSION})'"
    ),
}


def run_ffmpeg(input_path: Path, filters: str, output_path: Path, *input_options: str) -> None:
    """Write the first six seconds of `input_path` through `filters`, without audio."""
    command = ["ffmpeg", "-v", "error", *input_options, "-i", input_path, "-t", "6", "-an"]
    command += ["-vf", filters, "-pix_fmt", "yuv420p", "-crf", "10", output_path]
    subprocess.run(command, check=True)


def enhance_input(input_path: Path, weights: str, consistency: str) -> Path:
    """Enhance a file or a directory, and return the output directory."""
    crf = None if input_path.is_dir() else 10
    outputs = uie_cli.Outputs(folder=input_path.parent / consistency, crf=crf)
    engine = uie_cli.Engine(weights=weights)
    batch = uie_cli.Batch(engine=engine, outputs=outputs, consistency=consistency)
    assert not uie_cli.enhance_files([input_path], batch).failures
    return outputs.folder


def enhance_video(video_path: Path, weights: str, consistency: str) -> np.ndarray:
    """Return the enhanced frames (N, H, W, 3)."""
    reader = VideoReader(enhance_input(video_path, weights, consistency) / video_path.name)
    return np.array([reader.frame_to_image(frame).pixels for frame in reader.iter_frames()])


def measure_pan_flicker(image_path: Path, weights: str, work_directory: Path) -> str:
    """Report the mean change in the mean color of the region that consecutive frames share."""
    shift = PAN_PIXELS_PER_FRAME
    video_path = work_directory / "pan.mp4"
    run_ffmpeg(image_path, f"scale=1600:-2,crop=640:360:{shift}*n:ih-360", video_path, "-loop", "1")
    reports = []
    for consistency in ("none", "smooth"):
        changes = [
            previous[:, shift:].mean((0, 1)) - current[:, :-shift].mean((0, 1))
            for previous, current in pairwise(enhance_video(video_path, weights, consistency))
        ]
        reports.append(f"{consistency} {np.abs(changes).mean():.3f}")
    return f"flicker {', '.join(reports)}"


def measure_overlap_error(image_path: Path, weights: str, work_directory: Path) -> str:
    """Report the mean absolute difference in the overlap of consecutive crops of the image."""
    transect_width = CROP_WIDTH + (CROP_COUNT - 1) * CROP_STRIDE
    pixels = make_preview(read_image(image_path), transect_width).pixels
    input_directory = work_directory / "transect"
    input_directory.mkdir()
    filenames = [f"{index}.png" for index in range(CROP_COUNT)]
    for index, filename in enumerate(filenames):
        left = index * CROP_STRIDE
        crop = DecodedImage(pixels[-CROP_HEIGHT:, left : left + CROP_WIDTH])
        (input_directory / filename).write_bytes(encode_image(crop, "png", 100))
    reports = []
    for consistency in ("none", "smooth", "lock"):
        directory = enhance_input(input_directory, weights, consistency)
        results = [read_image(directory / filename).pixels.astype(int) for filename in filenames]
        differences = [
            previous[:, CROP_STRIDE:] - current[:, :-CROP_STRIDE]
            for previous, current in pairwise(results)
        ]
        reports.append(f"{consistency} {np.abs(differences).mean():.2f}")
    return f"overlaps {', '.join(reports)}"


def compute_white_fractions(frames: np.ndarray) -> np.ndarray:
    return (frames.min(3) >= WHITE_THRESHOLD).mean((1, 2))


def compute_max_red_excess(frames: np.ndarray) -> float:
    """Return the largest mean of red minus green in any of `frames` (N, H, W, 3)."""
    return (frames[..., 0].mean((1, 2)) - frames[..., 1].mean((1, 2))).max()


def measure_overshoot(video_path: Path, lighting: str, weights: str, work_directory: Path) -> str:
    """Report how much whiter and redder any frame is under `smooth` than under `none`."""
    relit_path = work_directory / f"{lighting}.mp4"
    run_ffmpeg(video_path, f"scale=480:-2,{LIGHTING_FILTERS[lighting]}", relit_path)
    unsmoothed = enhance_video(relit_path, weights, "none")
    smoothed = enhance_video(relit_path, weights, "smooth")
    white_increase = (compute_white_fractions(smoothed) - compute_white_fractions(unsmoothed)).max()
    return (
        f"{lighting}: white {100 * white_increase:+.2f}%, "
        f"red over green at most {compute_max_red_excess(smoothed):.1f} "
        f"({compute_max_red_excess(unsmoothed):.1f} under none)"
    )


def main() -> None:
    weights = sys.argv[1]
    for path in map(Path, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as directory_name:
            work_directory = Path(directory_name)
            if is_video(path):
                reports = [
                    measure_overshoot(path, lighting, weights, work_directory)
                    for lighting in LIGHTING_FILTERS
                ]
            else:
                reports = [
                    measure_pan_flicker(path, weights, work_directory),
                    measure_overlap_error(path, weights, work_directory),
                ]
        print(f"{weights}, {path.name}, in code values: {'; '.join(reports)}", flush=True)


if __name__ == "__main__":
    main()
