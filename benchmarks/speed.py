"""Time uie, floor.py and an optional peer program. Needs Linux and an otherwise idle machine.

Usage: python benchmarks/speed.py IMAGE_DIR [--clip FILE] [--peer 'CMD {input} {output}'] [PART...]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from PIL import Image

MODELS = ("lfnet", "wenet")
MIN_MEGAPIXELS = 11.5
THREAD_COUNT = len(os.sched_getaffinity(0))
UIE_COMMAND = [sys.executable, "-m", "uie_cli"]
FLOOR_COMMAND = [sys.executable, Path(__file__).with_name("floor.py")]
INPUTS_COMMAND = [sys.executable, Path(__file__).with_name("inputs.py")]
FEATURE_OPTIONS = (
    "--edges",
    "--lightfield",
    "--compare",
    "--report",
    "--size 256",
    "--format webp",
    "--consistency smooth",
    "--consistency lock",
)
PLANNING_SCRIPT = """
import collections, sys
from uie_cli import Batch
from uie_cli.batch.discovery import discover_inputs
from uie_cli.batch.planning import Planner
inputs = discover_inputs(sys.argv[1:], print, collections.Counter())
Planner(Batch(), {'result': ''}, print).plan_jobs(inputs)
"""


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_megabytes:.0f} MB"


def read_megapixels(path: Path) -> float:
    with Image.open(path) as image:
        return image.width * image.height / 1e6


class SpeedBenchmark:
    """Each `run_*_part` method prints the measurements of one part."""

    def __init__(self, options: argparse.Namespace, work_directory: Path) -> None:
        self.options = options
        self.work_directory = work_directory
        self.output_directory = work_directory / "output"
        paths = options.image_directory.resolve().iterdir()
        jpeg_paths = [path for path in paths if path.suffix.lower() == ".jpg"]
        self.image_paths = [path for path in jpeg_paths if read_megapixels(path) > MIN_MEGAPIXELS]
        self.image_paths.sort(key=read_megapixels)

    def measure_command(
        self, *command: object, repeat_count: int = 1, clear_output: bool = True
    ) -> Measurement:
        """Return the median wall time and the peak memory of `repeat_count` runs of `command`."""
        durations = []
        peak_megabytes = 0.0
        for _ in range(repeat_count):
            if clear_output:
                shutil.rmtree(self.output_directory, ignore_errors=True)
                self.output_directory.mkdir()
            start_time = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, resource_usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"failed with wait status {status}: {command}")
            durations.append(time.perf_counter() - start_time)
            peak_megabytes = max(peak_megabytes, resource_usage.ru_maxrss * 1024 / 1e6)
        return Measurement(median(durations), peak_megabytes)

    def measure_uie(
        self, *arguments: object, repeat_count: int = 1, clear_output: bool = True
    ) -> Measurement:
        command = [*UIE_COMMAND, *arguments, "-o", self.output_directory]
        return self.measure_command(*command, repeat_count=repeat_count, clear_output=clear_output)

    def measure_floor(self, directory: Path, thread_count: int = THREAD_COUNT) -> Measurement:
        command = [*FLOOR_COMMAND, directory, self.output_directory, thread_count]
        return self.measure_command(*command, repeat_count=3)

    def measure_peer(self, directory: Path) -> Measurement:
        placeholders = {"input": directory, "output": self.output_directory}
        command = [argument.format(**placeholders) for argument in self.options.peer]
        return self.measure_command(*command)

    def measure_per_file(
        self,
        measure_directory: Callable[[Path], Measurement],
        paths: Sequence[Path],
        small_count: int,
        large_count: int,
    ) -> Measurement:
        """Return the time per additional file between two directory sizes, without start-up."""
        small_run = measure_directory(self.create_input_directory(paths, small_count))
        large_run = measure_directory(self.create_input_directory(paths, large_count))
        seconds = (large_run.seconds - small_run.seconds) / (large_count - small_count)
        return Measurement(seconds, large_run.peak_megabytes)

    def create_input_directory(self, paths: Sequence[Path], file_count: int) -> Path:
        """Return a new directory of `file_count` symbolic links that cycle through `paths`."""
        directory = Path(tempfile.mkdtemp(dir=self.work_directory))
        for index in range(file_count):
            path = paths[index % len(paths)]
            (directory / f"{index}{path.suffix}").symlink_to(path.resolve())
        return directory

    def create_input_file(self, filename: str, *arguments: object) -> Path:
        """Run inputs.py. It is a subprocess, because children inherit our peak memory."""
        path = self.work_directory / filename
        self.measure_command(*INPUTS_COMMAND, path, *arguments)
        return path

    def run_directory_part(self) -> None:
        paths = self.image_paths
        counts = (2 * len(paths), 16 * len(paths))
        measurements = {"floor": self.measure_per_file(self.measure_floor, paths, *counts)}
        for model in MODELS:
            measure = partial(self.measure_uie, "enhance", "--model", model, repeat_count=3)
            measurements[model] = self.measure_per_file(measure, paths, *counts)
        if self.options.peer:
            counts = (len(paths), 4 * len(paths))
            measurements["peer"] = self.measure_per_file(self.measure_peer, paths, *counts)
        print("megapixels:", [round(read_megapixels(path)) for path in paths])
        for name, measurement in measurements.items():
            ratio = measurement.seconds / measurements["floor"].seconds
            print(f"{name}: {measurement} per file, {ratio:.2f}x the floor")

    def run_startup_part(self) -> None:
        measure = partial(self.measure_command, repeat_count=5)
        print("import torch:", measure(sys.executable, "-c", "import torch"))
        print("--help:", measure(*UIE_COMMAND, "--help"))
        for model in MODELS:
            for path in (self.image_paths[-1], self.image_paths[0]):
                arguments = ("enhance", path, "--model", model)
                measurement = self.measure_uie(*arguments, repeat_count=5)
                print(f"{model}, one image of {read_megapixels(path):.0f} MP:", measurement)
        print("up to date:", self.measure_uie(*arguments, repeat_count=5, clear_output=False))

    def run_small_images_part(self) -> None:
        paths = [
            self.create_input_file(f"{index}.jpg", path, 256, 256)
            for index, path in enumerate(self.image_paths)
        ]
        directory = self.create_input_directory(paths, 1000)
        for model in MODELS:
            measurement = self.measure_uie("enhance", directory, "--model", model)
            rate = 1000 / measurement.seconds
            print(f"{model}, 1000 images of 256 px: {measurement}, {rate:.0f} per second")
        command = [*UIE_COMMAND, "evaluate", self.output_directory, directory]
        print("evaluate them:", self.measure_command(*command, clear_output=False))

    def run_memory_part(self) -> None:
        largest = self.image_paths[-1]
        inputs = {
            "40 of the largest": self.create_input_directory([largest], 40),
            "90 MP JPEG": self.create_input_file("90.jpg", largest, 18000, 5000),
            "270 MP JPEG": self.create_input_file("270.jpg", largest, 18000, 15000),
        }
        for model in MODELS:
            for label, path in inputs.items():
                print(f"{model}, {label}:", self.measure_uie("enhance", path, "--model", model))
        tiff_path = self.create_input_file("270.tif", largest, 18000, 15000)
        print("270 MP TIFF:", self.measure_uie("enhance", tiff_path))

    def run_native_size_part(self) -> None:
        for model in MODELS:
            arguments = ("enhance", self.image_paths[-1], "--model", model, "--size", "native")
            print(f"{model}, native:", self.measure_uie(*arguments))

    def run_planning_part(self) -> None:
        for file_count in (25_000, 100_000):
            directory = self.create_input_directory(self.image_paths, file_count)
            measurement = self.measure_command(sys.executable, "-c", PLANNING_SCRIPT, directory)
            print(f"planning {file_count} files:", measurement)

    def run_features_part(self) -> None:
        def print_time_per_file(label: str, path: Path, *arguments: str) -> None:
            measure = partial(self.measure_uie, *arguments)
            print(f"{label}: {self.measure_per_file(measure, [path], 2, 14)} per file")

        jpeg_path = self.image_paths[0]
        print_time_per_file("JPEG", jpeg_path, "enhance")
        for option in FEATURE_OPTIONS:
            print_time_per_file(option, jpeg_path, "enhance", *option.split())
        for label, filename, flags in (
            ("PNG", "srgb.png", []),
            ("16-bit TIFF", "uint16.tif", ["--uint16"]),
            ("Display P3 JPEG", "p3.jpg", ["--display-p3"]),
        ):
            path = self.create_input_file(filename, jpeg_path, 4000, 3000, *flags)
            print_time_per_file(label, path, "enhance")
        print_time_per_file("uie lightfield", jpeg_path, "lightfield")

    def run_video_part(self) -> None:
        directory = self.create_input_directory([self.options.video_path], 1)
        print("floor:", self.measure_floor(directory, thread_count=1))
        for model in MODELS:
            arguments = ("enhance", directory, "--model", model)
            print(f"{model}:", self.measure_uie(*arguments, repeat_count=3))


PARTS = {
    "folder": SpeedBenchmark.run_directory_part,
    "start": SpeedBenchmark.run_startup_part,
    "small": SpeedBenchmark.run_small_images_part,
    "memory": SpeedBenchmark.run_memory_part,
    "native": SpeedBenchmark.run_native_size_part,
    "plan": SpeedBenchmark.run_planning_part,
    "features": SpeedBenchmark.run_features_part,
    "video": SpeedBenchmark.run_video_part,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image_directory", type=Path, help="camera JPEGs; those of 12 MP or more are used"
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--clip", dest="video_path", type=Path, help="an .mp4 for the video part")
    parser.add_argument(
        "--peer", type=shlex.split, help="a command that enhances directory {input} into {output}"
    )
    options = parser.parse_intermixed_args()
    default_parts = [name for name in PARTS if name != "video" or options.video_path]
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = SpeedBenchmark(options, Path(work_directory))
        for name in options.parts or default_parts:
            print(f"## {name}", flush=True)
            PARTS[name](benchmark)


if __name__ == "__main__":
    main()
