"""Running jobs in threads: batching, interruption, full disks and memory limits."""

import errno
import signal
import subprocess
import sys
from pathlib import Path
from threading import Condition, get_ident

import imagecodecs
import numpy as np
import pytest
from helpers.batch import INPUT_PATH, posix_only, read_results, save_images
from helpers.images import make_underwater_image, read_pixels, save_image

import uie_cli
from uie_cli.batch.process_image import process_image
from uie_cli.batch.worker import PEAK_BYTES_PER_PIXEL
from uie_cli.concurrency import MemoryLimiter

# Runs `uie enhance in`. The writer of the given result sends the given signal to its own process,
# after it has written the temporary file and before it has renamed it.
SIGNALING_SCRIPT = """
import os, signal, sys
from uie_cli.cli import main
from uie_cli.storage import manifest

signal_number, input_name = int(sys.argv[1]), sys.argv[2]
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit SIG_IGN.

def send_signal(source, target):
    if os.path.basename(source) == input_name:
        os.kill(os.getpid(), signal_number)

manifest.copy_mtime = send_signal
sys.argv[1:] = ["enhance", "in"]
main()
"""


@pytest.mark.parametrize("model", ["wenet", "lfnet"])
@pytest.mark.slow
def test_result_is_independent_of_network_batch(run_enhance, model):
    save_images(21)
    run_enhance("in", "--model", model)
    for name in "3.png", "20.png", "9.png":
        run_enhance(f"in/{name}", "--model", model, "-o", "single")
        assert np.array_equal(read_pixels(f"single/{name}"), read_pixels(f"enhanced/{name}"))


@posix_only
@pytest.mark.slow
def test_rerun_after_kill_and_interrupt_matches_uninterrupted_run(run_enhance):
    save_images(150, "jpg")
    run_enhance("in", "-o", "uninterrupted")
    expected = read_results("uninterrupted")
    for signal_number, input_name, exit_status in (
        (signal.SIGKILL, "100.jpg", -signal.SIGKILL),
        (signal.SIGINT, "130.jpg", 130),
    ):
        command = [sys.executable, "-c", SIGNALING_SCRIPT, str(int(signal_number)), input_name]
        assert subprocess.run(command, timeout=300).returncode == exit_status
        assert set() < read_results().items() < expected.items()
    run_enhance("in")
    assert read_results() == expected
    assert not list(Path("enhanced").rglob("*.part"))
    assert Path("enhanced/0.jpg").stat().st_mode == Path("in/0.jpg").stat().st_mode


@pytest.mark.slow
def test_full_disk_is_reported_for_result_and_report(run_uie, monkeypatch):
    def raise_disk_full(path, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", raise_disk_full)
    stderr = run_uie("enhance", save_image(INPUT_PATH), "--report", status=1).stderr
    assert "in/a.png: No space" in stderr
    assert "report.html: No space" in stderr


def test_enhance_file_wraps_os_errors_and_accepts_longest_filename():
    enhancer = uie_cli.load()
    with pytest.raises(uie_cli.UieError):
        enhancer.enhance_file(save_image(INPUT_PATH), INPUT_PATH / "b.png")
    long_name = "n" * 250 + ".png"
    enhancer.enhance_file(INPUT_PATH, long_name)
    assert read_pixels(long_name).shape == make_underwater_image().shape


@pytest.mark.parametrize(("image_capacity", "expected_count"), [(0.5, 1), (2.5, 2), (99, 3)])
@pytest.mark.slow
def test_available_memory_limits_concurrent_images(
    run_enhance, monkeypatch, image_capacity, expected_count
):
    thread_count, width, height = 3, 1200, 900
    for seed in range(thread_count):
        save_image(Path(f"in/{seed}.jpg"), make_underwater_image(seed, width, height))
    available_bytes = image_capacity * PEAK_BYTES_PER_PIXEL * width * height
    monkeypatch.setattr("uie_cli.concurrency.get_available_memory", lambda: available_bytes)
    has_capacity, condition = MemoryLimiter._has_capacity, Condition()
    admitted_by_thread = {}  # the limiter's first decision for each thread

    def record_decision(limiter, byte_count):
        is_admitted = has_capacity(limiter, byte_count)
        with condition:
            admitted_by_thread.setdefault(get_ident(), is_admitted)
            condition.notify_all()
        return is_admitted

    def process_after_all_decisions(*arguments):
        with condition:
            assert condition.wait_for(lambda: len(admitted_by_thread) == thread_count, timeout=60)
        return process_image(*arguments)

    monkeypatch.setattr(MemoryLimiter, "_has_capacity", record_decision)
    monkeypatch.setattr("uie_cli.batch.worker.process_image", process_after_all_decisions)
    run_enhance("in", "--jobs", thread_count)
    assert sum(admitted_by_thread.values()) == expected_count


def test_oversized_image_is_refused_before_file_is_read(run_enhance, monkeypatch):
    Path("a.ppm").write_bytes(b"P6 30000 30000 255\n" + bytes(1000))
    read_paths, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read_paths.append(path) or read_bytes(path)
    )
    assert "500 megapixels" in run_enhance("a.ppm", status=1)["a.ppm"]["cause"]
    assert Path("a.ppm") not in read_paths


@pytest.mark.slow
def test_format_conversion_loss_is_named_in_note(run_enhance):
    Path("a.png").write_bytes(
        imagecodecs.png_encode(make_underwater_image().astype(np.uint16) * 257)
    )
    (note,) = run_enhance("a.png", "--format", "jpg")["a.png"]["notes"]
    assert "bit depth" in note
