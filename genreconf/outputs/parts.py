"""A folder of Parquet parts, which the workers write.

Every attempt at a task writes into a hidden folder, under unique names, and its summary lists
them. Spark delivers one summary for each task, so the driver moves one copy of each part into
place, whatever speculation and lost executors have left beside it.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Generic, Self

import pyarrow as pa

from genreconf.engines.base import Records, S
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.outputs.rows import Rows
from genreconf.storage import drafts, tables
from genreconf.storage.ledger import SUCCESS, part_name

PART_BYTES = 1 << 30  # In memory. Stored, a part is smaller, and S3 can move it in one request.


@dataclass
class _Written(Generic[S]):
    """A summary, and the name and row count of each part, by its position in the input."""

    summary: S
    parts: dict[tuple[int, int], tuple[str, int]]

    def merge(self, other: Self) -> Self:
        self.summary = self.summary.merge(other.summary)
        self.parts |= other.parts
        return self


@contextmanager
def staged(
    near: Location, records: Records, rows: Rows[S]
) -> Iterator[tuple[S, dict[str, Location]]]:
    """The summary, and the finished files by their final names. They last as long as the block."""
    with drafts.shared_folder(near.resolved()) as stage:
        written = records.fold_runs(partial(_write_parts, stage, rows))
        parts = [written.parts[place] for place in sorted(written.parts)]
        filled = [name for name, size in parts if size] or [parts[0][0]]
        job = uuid.uuid4().hex[:8]  # A reader of the earlier parts must not get one of these.
        files = {part_name(at, job): stage / name for at, name in enumerate(filled)}
        (stage / SUCCESS).create().close()
        yield written.summary, files | {SUCCESS: stage / SUCCESS}


def _write_parts(
    stage: Location, rows: Rows[S], run: int, batches: Iterator[pa.RecordBatch]
) -> _Written[S]:
    if stage.can_rename and not stage.exists():
        raise UserError(
            f"An executor cannot reach {stage.parent}. Write to a URI, or to a mount that all "
            "machines share."
        )
    written = _Written(rows.start(), {})
    rest = rows.passing(written.summary, batches)
    for number, first in zip(count(), rest):
        name = f"{run}-{number}-{uuid.uuid4().hex}"
        with (stage / name).create() as file:
            size = tables.write_parquet(file, first, _up_to(PART_BYTES, chain([first], rest)))
        (stage / name).sync()
        written.parts[run, number] = name, size
    return written


def _up_to(size: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        if (size := size - batch.nbytes) <= 0:
            return
