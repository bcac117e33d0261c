"""Rows that are to be written, and summed up on the way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import pyarrow as pa

from genreconf.engines.base import Records, S, Step, add_to_itself, unchanged
from genreconf.storage import tables


@dataclass(frozen=True)
class Rows(Generic[S]):
    """How records become the rows of an output.

    Attributes:
        start: Makes an empty summary, to which each batch is added with all its columns.
        stored: Selects the columns that are written.
    """

    start: Callable[[], S]
    stored: Step = unchanged

    def passing(self, summary: S, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The batches as they are stored, each added to a summary."""
        for batch in batches:
            add_to_itself(summary, batch)
            yield self.stored(batch)


def write_file(draft: Path, records: Records, rows: Rows[S]) -> S:
    """Stream all rows through this process into one local file."""
    summary = rows.start()
    tables.write(draft, rows.passing(summary, records.batches()))
    return summary
