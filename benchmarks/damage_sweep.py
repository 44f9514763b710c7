"""Damage small videos at many positions, and check that no decodable frame is lost.

Usage: python benchmarks/damage_sweep.py [--positions N] [--seed N]

Each combination of container and audio codec is truncated at N positions, and has one 4 KB block
zeroed at N positions. A case passes if the result has at least as many frames as ffprobe decodes
from the damaged file, or if ffprobe decodes none. Needs ffmpeg and ffprobe. Exits 1 on a failure.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

import uie_cli

BLOCK_SIZE = 4096
FRAME_COUNT = 30
SOURCE_OPTIONS = (
    "-f lavfi -i testsrc2=s=96x64:r=20:d=1.5 -f lavfi -i anoisesrc=d=1.5:seed=1:r=48000 "
    "-vf noise=c0s=12:c0f=t -c:v libx264 -pix_fmt yuv420p -g 10 -crf 4 -threads 1 "
    "-ac 2 -fflags +bitexact"
)
FRAGMENTED = "-movflags frag_keyframe+empty_moov+delay_moov"
FORMATS = {  # file name: ffmpeg's options. PCM needs MOV in place of MP4, and M2TS in place of TS.
    "aac.mp4": "-c:a aac -movflags +faststart",
    "ac3.mp4": "-c:a ac3 -movflags +faststart",
    "pcm.mov": "-c:a pcm_s16le -ar 8000 -movflags +faststart",
    "fragmented-aac.mp4": f"-c:a aac {FRAGMENTED}",
    "fragmented-ac3.mp4": f"-c:a ac3 {FRAGMENTED}",
    "fragmented-pcm.mov": f"-c:a pcm_s16le -ar 8000 {FRAGMENTED}",
    "aac.mkv": "-c:a aac",
    "ac3.mkv": "-c:a ac3",
    "pcm.mkv": "-c:a pcm_s16le -ar 8000",
    "aac.ts": "-c:a aac",
    "ac3.ts": "-c:a ac3",
    "pcm.m2ts": "-c:a pcm_bluray",
}


class CaseResult(NamedTuple):
    name: str
    expected_count: int  # frames that ffprobe decodes from the damaged file
    actual_count: int
    messages: list[str]  # the notes, or the error

    @property
    def has_passed(self) -> bool:
        return self.actual_count >= self.expected_count


def iter_damaged_copies(data: bytes, position_count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """Yield a name and the data of each copy. Each gets a random position in its own stratum."""
    generator = random.Random(seed)
    for index in range(position_count):
        offset = int((index + generator.random()) / position_count * len(data))
        yield f"cut-{offset}", data[:offset]
        start = offset // BLOCK_SIZE * BLOCK_SIZE
        block = bytes(len(data[start : start + BLOCK_SIZE]))
        yield f"zeroed-{index}-{start}", data[:start] + block + data[start + BLOCK_SIZE :]


def count_ffprobe_frames(path: Path) -> int:
    options = "-v quiet -select_streams v -count_frames -show_entries stream=nb_read_frames"
    command = ["ffprobe", *options.split(), "-of", "json", str(path)]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    streams = json.loads(output or "{}").get("streams", [])
    return max((int(stream.get("nb_read_frames", 0)) for stream in streams), default=0)


def enhance_videos(paths: list[Path]) -> Iterator[tuple[int, list[str]]]:
    """Yield for each of `paths` the number of frames in its result, and its notes or error."""
    batch = uie_cli.Batch(outputs=uie_cli.Outputs(paths[0].parent / "enhanced"))
    outcomes = {Path(item.input): item for item in uie_cli.enhance_files(paths, batch).outcomes}
    for path in paths:
        outcome = outcomes[path]
        if outcome.status == "failed":
            yield 0, [outcome.cause]
            continue
        with av.open(str(outcome.outputs["result"])) as container:
            yield sum(1 for _ in container.decode(video=0)), list(outcome.notes)


def run_sweep(name: str, directory: Path, position_count: int, seed: int) -> list[CaseResult]:
    """Run the cases of the format `name` in `directory`. The first is the intact file."""
    source = directory / name
    options = f"-v error {SOURCE_OPTIONS} {FORMATS[name]}"
    subprocess.run(["ffmpeg", *options.split(), str(source)], check=True)
    paths = [source]
    for case_name, data in iter_damaged_copies(source.read_bytes(), position_count, seed):
        paths.append(directory / f"{case_name}-{name}")
        paths[-1].write_bytes(data)
    return [
        CaseResult(path.name, count_ffprobe_frames(path), *result)
        for path, result in zip(paths, enhance_videos(paths), strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failure_count = 0
    for name in FORMATS:
        with tempfile.TemporaryDirectory() as directory:
            _, *cases = run_sweep(name, Path(directory), arguments.positions, arguments.seed)
        failures = [case for case in cases if not case.has_passed]
        empty_count = sum(case.expected_count == 0 for case in cases)
        unreported = [c.name for c in cases if c.actual_count < FRAME_COUNT and not c.messages]
        print(
            f"{name}: {len(cases) - len(failures)} of {len(cases)} pass, {empty_count} have no "
            f"frame, {len(unreported)} are incomplete with no note",
            *unreported,
            flush=True,
        )
        for case in failures:
            print(f"  FAILED {case}", flush=True)
        failure_count += len(failures)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
