"""Downloads from a mock of the Hugging Face Hub on the loopback interface."""

import os
import subprocess
import sys
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from helpers.images import save_image

from uie_cli.models.weights import get_bundled_path

pytestmark = pytest.mark.slow
FILES = {
    "/me/reef/resolve/main/look.safetensors": ("lfnet", "a" * 40),
    "/me/reef/resolve/refs%2Fpr%2F1/look.safetensors": ("wenet", "b" * 40),
}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        data = b""
        if self.path in FILES:
            name, commit = FILES[self.path]
            data = get_bundled_path(name).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", sha256(data).hexdigest())
        elif self.path.startswith("/me/gated/"):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
        else:
            self.send_response(404)
            is_main = "/resolve/main/" in self.path
            self.send_header("X-Error-Code", "EntryNotFound" if is_main else "RevisionNotFound")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_uie_process(hub_server, tmp_path):
    """Run `uie` in a new process, because the Hub client reads its endpoint at import."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
    environment["HF_ENDPOINT"] = f"http://127.0.0.1:{hub_server.server_port}"
    environment["HF_HOME"] = str(tmp_path / "hub")

    def run_command(*arguments, status=0):
        command = [sys.executable, "-m", "uie_cli", *arguments]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == status, process.stderr
        return process.stdout + process.stderr

    return run_command


def test_pulled_weights_work_offline(hub_server, run_uie_process):
    source = "hf://me/reef/look.safetensors"
    assert "ready to use offline" in run_uie_process("models", "pull", source)
    hub_server.shutdown()
    hub_server.server_close()
    assert f"{source}: downloaded, lfnet compact" in run_uie_process("models")
    image_path = str(save_image(Path("a.png")))
    assert "1 done" in run_uie_process("enhance", image_path, "--weights", source)


def test_revision_may_contain_slashes(run_uie_process):
    source = "hf://me/reef@refs/pr/1/look.safetensors"
    assert "wenet compact" in run_uie_process("models", "pull", source)
    assert f"{source}: downloaded, wenet" in run_uie_process("models")


@pytest.mark.parametrize(
    ("source", "reason"), [("hf://me/reef/none", "Not Found"), ("hf://me/gated/w", "gated repo")]
)
def test_failed_download_gives_the_reason_in_one_line(run_uie_process, source, reason):
    (message,) = run_uie_process("models", "pull", source, status=2).splitlines()
    assert reason in message


def test_failed_perceptual_download_names_the_alternatives(run_uie_process):
    message = run_uie_process("train", ".", ".", "-o", "run", "--model", "lfnet", status=2)
    assert "--no-perceptual" in message
    assert "uie models pull perceptual" in message
