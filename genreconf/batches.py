"""Helpers for Arrow batches of records."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

MAX_ROWS = 65_536

_SLICE_BYTES = 1 << 20


def sliced(
    batches: Iterable[pa.RecordBatch], first_rows: int = MAX_ROWS
) -> Iterator[pa.RecordBatch]:
    """Cut batches into slices that fit the processor's cache.

    Slices start at `first_rows` rows and grow, so that a low value spreads even a small input over
    the workers.
    """
    seen = 0
    for batch in batches:
        most = min(len(batch) * _SLICE_BYTES // (batch.nbytes + 1) + 1, MAX_ROWS)
        start = 0
        while start < len(batch) or start == seen == 0:
            rows = min(max(seen // 2, first_rows), most)
            yield batch.slice(start, rows)
            start, seen = start + rows, seen + min(rows, len(batch) - start)


def whole(table: pa.Table) -> pa.RecordBatch:
    """A table as one batch."""
    return pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)


def with_columns(batch: pa.RecordBatch, /, **columns: object) -> pa.RecordBatch:
    """A batch with these columns, in place of those of the same name or else at its end."""
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | columns)
