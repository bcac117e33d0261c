"""Read a night's inbox, and keep its records in the home."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

import pyarrow as pa

from genreconf.home.folder import Json, day_of
from genreconf.home.layout import KEPT
from genreconf.home.nights import Attempt
from genreconf.inputs.collection import Collection, open_collection, with_optional
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.nightly.job import Job
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.training.folds import in_memory

RECORDS = "records.parquet"


def store_inbox(job: Job, attempt: Attempt, is_empty: bool) -> Json:
    """Store the records, and return what the manifest says of them. With `out`, workers write."""
    settings = job.settings
    destination = Destination.internal(attempt.folder / RECORDS, as_parts=bool(settings.out))
    with _opened(job, is_empty) as inbox:
        step = partial(job.layout.stored, day_of(settings.day), inbox.numbered)
        counts = destination.write(inbox.records.map(step), Rows(_Counts))
    # An inbox may lack the survey weights.
    kept = [name for name in job.kept if name != settings.weight or KEPT + name in counts.filled]
    return {"rows_read": counts.rows, "keep": kept, "numbered": inbox.numbered}


@contextmanager
def _opened(job: Job, is_empty: bool) -> Iterator[Collection]:
    columns = job.layout.columns
    if is_empty:
        yield Collection(in_memory(columns.empty()), columns, numbered=True)
    else:
        reading = job.current.model.reading
        with open_collection(job.settings, with_optional(columns, PREVIEWS), reading) as inbox:
            yield inbox


class _Counts:
    """How many records there are, and which of their columns have any value."""

    def __init__(self) -> None:
        self.rows = 0
        self.filled: set[str] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        self.rows += len(batch)
        self.filled.update(
            name for name in batch.schema.names if batch[name].null_count < len(batch)
        )

    def merge(self, other: Self) -> Self:
        self.rows += other.rows
        self.filled |= other.filled
        return self
