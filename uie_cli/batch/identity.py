"""Decide whether an existing output was computed from a given input file."""

from functools import cached_property
from pathlib import Path

from uie_cli.storage.manifest import get_signature_size, hash_file
from uie_cli.storage.schemas import Provenance


class InputIdentity:
    """The hashes of the input at `path`. Each is computed only if a cheaper comparison fails."""

    def __init__(self, path: str, stat_signature: str) -> None:
        self.path = path
        self.stat_signature = stat_signature

    @cached_property
    def input_hash(self) -> str:
        return hash_file(self.path)

    @cached_property
    def content_hash(self) -> str:
        from uie_cli.media.content_hash import hash_file_content  # The codecs are slow to import.

        return hash_file_content(Path(self.path))

    def has_same_bytes(self, provenance: Provenance) -> bool:
        """Return whether the file is unmodified since the output with `provenance` was written."""
        return (
            provenance.stat_signature == self.stat_signature
            or provenance.input_hash == self.input_hash
        )

    def is_source_of(self, provenance: Provenance) -> bool:
        """Return whether `provenance` describes this input, or an earlier version of it.

        An earlier version is shorter, as during a copy, or has other metadata.
        """
        if self.has_same_bytes(provenance) or self._has_grown_from(provenance):
            return True
        return bool(provenance.content_hash) and provenance.content_hash == self.content_hash

    def _has_grown_from(self, provenance: Provenance) -> bool:
        previous_size = get_signature_size(provenance.stat_signature)
        if not 0 < previous_size < get_signature_size(self.stat_signature):
            return False
        return hash_file(self.path, previous_size) == provenance.input_hash
