"""Files from the Hugging Face Hub, named as `hf://OWNER/REPO[@REVISION]/FILE`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from uie_cli.errors import CheckpointError, UsageError, format_exception_message

HUB_PREFIX = "hf://"
MAX_MESSAGE_LINES = 4
_SOURCE_PATTERN = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(?P<separator>[@/])(?P<rest>.+)")


class HubFile(NamedTuple):
    repository: str
    filename: str
    revision: str | None


def _import_client() -> Any:
    """Return `huggingface_hub`, set to send no telemetry and to log only errors."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub

    return huggingface_hub


def _parse_source(source: str) -> list[HubFile]:
    """Return every reading of `source`, shortest revision first: a revision may contain slashes."""
    match = _SOURCE_PATTERN.fullmatch(source)
    if match and match["separator"] == "/":
        return [HubFile(match["repository"], match["rest"], None)]
    parts = match["rest"].split("/") if match else []
    if not match or len(parts) < 2 or not all(parts):
        raise UsageError(f"{source}: a Hub source looks like hf://OWNER/REPO[@REVISION]/FILE")
    return [
        HubFile(match["repository"], "/".join(parts[index:]), unquote("/".join(parts[:index])))
        for index in range(1, len(parts))
    ]


def _create_download_error(source: str, error: Exception) -> CheckpointError:
    """Describe `error`. The client puts the server's reason after the first line of its message."""
    http_errors = (
        e for e in (error, error.__cause__) if isinstance(e, _import_client().errors.HfHubHTTPError)
    )
    reasons = [format_exception_message(error)]
    for http_error in http_errors:
        lines = [line.strip() for line in str(http_error).splitlines() if line.strip()]
        reasons = lines[:MAX_MESSAGE_LINES]
    return CheckpointError(f"{source}: could not be downloaded: {' '.join(reasons)}")


def find_cached_file(source: str) -> Path | None:
    """Return the cached copy of `source`, or None. This makes no request."""
    for repository, filename, revision in _parse_source(source):
        try:
            path = _import_client().try_to_load_from_cache(repository, filename, revision=revision)
        except (OSError, ValueError) as error:
            raise _create_download_error(source, error) from error
        if isinstance(path, str):
            return Path(path)
    return None


def download_file(source: str) -> Path:
    """Download `source` unless the cached copy is current, and return its path."""
    client, errors = _import_client(), []
    for repository, filename, revision in _parse_source(source):
        try:
            return Path(client.hf_hub_download(repository, filename, revision=revision))
        except Exception as error:  # the errors of the client and its HTTP library share no base
            errors.append(error)
            # The Hub reads a truncated revision either as unknown, or as holding no such file.
            if not isinstance(
                error, client.errors.RevisionNotFoundError | client.errors.RemoteEntryNotFoundError
            ):
                break
    raise _create_download_error(source, errors[0]) from errors[0]


def list_downloaded_weights() -> Iterator[tuple[str, Path]]:
    """Yield the source and the path of every safetensors file in the Hub's cache."""
    client = _import_client()
    try:
        repositories = client.scan_cache_dir().repos
    except client.CacheNotFound:
        return
    for repository in sorted(repositories, key=lambda repository: repository.repo_id):
        for revision in repository.revisions:
            root = f"{HUB_PREFIX}{repository.repo_id}"
            if "main" not in revision.refs:
                root += f"@{min(revision.refs, default=revision.commit_hash)}"
            for path in sorted(revision.snapshot_path.rglob("*.safetensors")):
                yield f"{root}/{path.relative_to(revision.snapshot_path).as_posix()}", path
