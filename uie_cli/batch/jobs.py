"""The immutable description of the work for one input, and its result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from uie_cli.options import Consistency
from uie_cli.progress import ProgressCallback, make_message_callback
from uie_cli.storage.manifest import commit_output, get_signature_size, hash_values
from uie_cli.storage.schemas import Edit, Provenance, ResultMetadata

OutputKind = Literal["result", "edges", "lightfield", "restored", "sketch", "compare"]
BatchStage = Literal["survey", "enhance"]  # "survey" is the public name of the analysis stage
Matrix = list[list[float]]  # an affine color transform (3, 4)

OUTPUT_SUFFIXES: dict[OutputKind, str] = {
    "edges": ".edges.png",
    "lightfield": ".lightfield.png",
    "restored": ".lightfield-restored.png",
    "sketch": ".sketch.png",
    "compare": ".compare.jpg",
}
# The outputs that depend on the color correction. The others visualize the input.
CORRECTED_OUTPUT_KINDS: tuple[OutputKind, ...] = ("result", "compare")


@dataclass(frozen=True, slots=True)
class FileResult:
    """The outcome for one input. The field names are public, and match the keys of `--json`."""

    input: str
    status: Literal["done", "skipped", "failed"]
    outputs: dict[OutputKind, str] = field(default_factory=dict)
    cause: str | None = None  # the error message of a failure
    renamed: bool = False  # its default output name belongs to another input
    notes: list[str] = field(default_factory=list)
    left_alone: bool = False  # the model changed it little or not at all
    edit: Edit = field(default_factory=dict)  # its slider values from the review page
    content_hash: str = ""  # of the input's pixels; not in `--json`


class PendingOutput(NamedTuple):
    """An output that is missing or stale."""

    settings_hash: str
    # The hash of the input that the existing file was computed from, if the bytes differ.
    replaced_input_hash: str = ""
    # The provenance of the existing file, if only the other inputs of its group have changed.
    reusable_provenance: Provenance | None = None


class Job(NamedTuple):
    """The work for one input. It is pickled for cluster workers, so it holds no pixels."""

    input_path: str
    stat_signature: str
    is_video: bool
    consistency: Consistency
    group_hash: str = ""  # of the inputs that it shares a correction with, if any
    outputs: Mapping[OutputKind, str] = {}  # every requested path
    pending_outputs: Mapping[OutputKind, PendingOutput] = {}
    is_renamed: bool = False
    replaces_other_input: bool = False  # `-o NAME --overwrite` on the result of another input
    conflict_message: str | None = None  # set if one of `outputs` must not be written
    locked_matrix: Matrix | None = None  # under `lock`, the entire correction
    temporal_offset_matrix: Matrix | None = None  # under `smooth`, added to the correction
    stored_metadata: ResultMetadata = ResultMetadata()  # of an existing result
    stored_content_hash: str = ""  # of the input of an existing result
    edit: Edit = {}  # noqa: RUF012 (never mutated)
    planning_notes: Sequence[str] = ()  # reported by this run only
    preview_path: str = ""  # for the review page, without a suffix
    needs_preview: bool = False

    @property
    def input_size(self) -> int:
        """The size at planning. Hash only these bytes, because the file may still be growing."""
        return get_signature_size(self.stat_signature)

    @property
    def is_pending(self) -> bool:
        return bool(self.pending_outputs) or self.needs_preview

    @property
    def has_pending_corrected_output(self) -> bool:
        return any(kind in self.pending_outputs for kind in CORRECTED_OUTPUT_KINDS)

    @property
    def matrix_hash(self) -> str:
        return hash_values(self.locked_matrix or self.temporal_offset_matrix)

    def commit_output(
        self,
        kind: OutputKind,
        input_hash: str,
        content_hash: str,
        get_metadata: Callable[[], ResultMetadata],
        on_progress: ProgressCallback,
        *,
        overwrite: bool,
    ) -> AbstractContextManager[Path]:
        """Call `manifest.commit_output` for the pending output `kind`.

        `input_hash` is of the input's bytes, and `content_hash` of its pixels. `on_progress`
        receives a message while another writer holds the lock.
        """
        pending, is_corrected = self.pending_outputs[kind], kind in CORRECTED_OUTPUT_KINDS
        provenance = Provenance(
            stat_signature=self.stat_signature,
            input_hash=input_hash,
            settings_hash=pending.settings_hash,
            group_hash=self.group_hash if is_corrected else "",
            matrix_hash=self.matrix_hash if is_corrected else "",
            content_hash=content_hash,
        )
        return commit_output(
            self.outputs[kind],
            provenance,
            get_metadata,
            overwrite=overwrite,
            replaced_input_hash=pending.replaced_input_hash,
            mtime_source=self.input_path,
            on_wait=make_message_callback(on_progress),
        )

    def make_result(self, metadata: ResultMetadata, content_hash: str) -> FileResult:
        """Return the outcome, with `metadata` and `content_hash`, once all outputs are written."""
        if self.conflict_message:
            return FileResult(self.input_path, "failed", cause=self.conflict_message)
        return FileResult(
            input=self.input_path,
            status="done" if self.pending_outputs else "skipped",
            outputs=dict(self.outputs),
            renamed=self.is_renamed,
            notes=[*metadata.notes, *self.planning_notes],
            left_alone=metadata.is_unchanged,
            edit=dict(self.edit),
            content_hash=content_hash,
        )
