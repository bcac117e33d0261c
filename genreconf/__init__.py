"""Classify large collections, and say how far each answer can be trusted."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genreconf.dataframes import confusion_tables

__all__ = ["__version__", "confusion_tables"]
__version__ = "0.4.0"


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without pandas."""
    if name != "confusion_tables":
        raise AttributeError(f"module 'genreconf' has no attribute {name!r}")
    from genreconf.dataframes import confusion_tables

    return confusion_tables
