"""The events that a training run reports."""

from pathlib import Path

from uie_cli.progress import ProgressEvent
from uie_cli.training.records import ValidationRecord


class TrainingCallback:
    """Receives the events of a run. This base class ignores all of them."""

    def on_progress(self, event: ProgressEvent) -> None:
        """Called with the completed fraction of caching, color pretraining or training."""

    def on_file_skipped(self, path: Path, error_message: str) -> None:
        """Called for each file that cannot be used."""

    def on_pairs_excluded(self, dataset_name: str, pair_count: int) -> None:
        """Called if the project's split of a data set omits some of its pairs."""

    def on_pairs_loaded(self, pair_count: int, registered_count: int) -> None:
        """Called for each cached set of pairs, of which `registered_count` had to be aligned."""

    def on_validation(self, record: ValidationRecord) -> None:
        """Called after each validation."""
