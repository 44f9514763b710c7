"""Color restoration for underwater images and videos. docs/api.md describes this API."""

from typing import TYPE_CHECKING

from uie_cli.errors import UieError
from uie_cli.options import Batch, Engine, Look, Outputs

if TYPE_CHECKING:
    from uie_cli.batch.api import enhance_files
    from uie_cli.enhance.enhancer import Enhancer, load

__version__ = "0.2.0"
__all__ = ["Batch", "Engine", "Enhancer", "Look", "Outputs", "UieError", "enhance_files", "load"]


def __getattr__(name: str) -> object:
    """Import the slow exports on first use (PEP 562), so that `uie --help` loads no torch."""
    if name == "enhance_files":
        from uie_cli.batch.api import enhance_files

        return enhance_files
    if name == "Enhancer":
        from uie_cli.enhance.enhancer import Enhancer

        return Enhancer
    if name == "load":
        from uie_cli.enhance.enhancer import load

        return load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
