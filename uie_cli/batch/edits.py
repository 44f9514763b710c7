"""Match the entries of an `--edits` file to the results of a run."""

from collections.abc import Mapping

from uie_cli.batch.identity import InputIdentity
from uie_cli.media.file_types import normalize_filename
from uie_cli.storage.edits_file import EditEntry
from uie_cli.storage.schemas import Edit, ManifestEntry


class EditSelector:
    """Selects the edit of each result. `entries` is the result of `load_edits`."""

    def __init__(self, entries: Mapping[str, EditEntry]) -> None:
        self.unused_entries = dict(entries)
        # macOS and some archivers change the Unicode normalization of file names. No two results
        # have the same normalized path, so the match is still unique.
        self._keys_by_normalized_key = {normalize_filename(key): key for key in entries}

    def select_edit(
        self, key: str, identity: InputIdentity, stored: ManifestEntry | None
    ) -> tuple[Edit, list[str]]:
        """Return the edit in the file, or else the stored one, and any notes for the user.

        Args:
            key: The path of the result, relative to the output directory.
            identity: The input.
            stored: The manifest entry of the input's existing result, if any.
        """
        stored_edit = stored.metadata.edit if stored else {}
        if self.unused_entries and key not in self.unused_entries:
            key = self._keys_by_normalized_key.get(normalize_filename(key), key)
        entry = self.unused_entries.pop(key, None)
        if entry is None:
            return stored_edit, []
        # The stored hash avoids decoding, and still matches after a video has grown.
        stored_hash = stored.provenance.content_hash if stored else ""
        if entry.content_hash in ("", stored_hash) or entry.content_hash == identity.content_hash:
            return entry.edit, []
        return stored_edit, [f"the edit for {key} was made for another image, and is not applied"]
