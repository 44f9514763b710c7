"""The training data and the test scores of the bundled checkpoints. Does not import torch."""

import json
from importlib.resources import files
from typing import TypedDict, cast


class CatalogEntry(TypedDict):
    """One bundled checkpoint in weights/catalog.json, which benchmarks/quality.py updates."""

    digest: str  # of the checkpoint that `scores` were measured with
    data: str
    scores: dict[str, str]  # by the name of the test set


def read_catalog() -> dict[str, CatalogEntry]:
    """Return the entry of every bundled checkpoint, by its name."""
    data = (files("uie_cli.weights") / "catalog.json").read_bytes()
    return cast(dict[str, CatalogEntry], json.loads(data))
