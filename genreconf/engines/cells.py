"""How Arrow batches and results travel through Spark: as rows of a key and a binary cell.

The JVM shuffles and caches such cells without looking at the records inside them.
"""

import gc
import pickle
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F  # noqa: N812

from genreconf.engines.shipping import Parcel
from genreconf.errors import UserError

Cells: TypeAlias = Iterator[tuple[int, Any]]

SCHEMA = "key long, data binary"
FETCH_BYTES = 32 << 20  # What the driver's JVM is asked to hold at a time.

_FAILED = -1  # The key of a cell that holds the message of a `UserError`.
_PIECE_BYTES = 8 << 20
_PIECE_BITS = 16


def run_stage(work: Parcel, partition: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A `UserError` travels on as a cell, since Spark would retry it and bury it in tracebacks."""
    try:
        for key, data in work.open()(partition):
            yield _row(key, data)
    except UserError as error:
        yield _row(_FAILED, str(error).encode())
    _freeze_once()


@cache
def _freeze_once() -> None:
    """PySpark collects garbage after every task. Spare it Numba's objects: 0.1 s each time."""
    gc.collect()
    gc.freeze()


def cells_of(partition: Iterable[pa.RecordBatch]) -> Cells:
    """The cells of a partition, on a worker."""
    rows = (row for batch in partition for row in zip(batch["key"], batch["data"], strict=True))
    return _checked((key.as_py(), data.as_buffer()) for key, data in rows)


def pack(number: int, value: object) -> Cells:
    """A numbered value of any size, as small cells."""
    data = pa.py_buffer(pickle.dumps(value, protocol=5))
    for key, start in enumerate(range(0, len(data), _PIECE_BYTES), start=number << _PIECE_BITS):
        yield key, data[start : start + _PIECE_BYTES]


def unpack(cells: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """The inverse of `pack`, for cells in order of key."""
    for number, pieces in groupby(cells, key=lambda cell: cell[0] >> _PIECE_BITS):
        yield number, pickle.loads(b"".join(data for _, data in pieces))


def number_of_value() -> Column:
    """What keeps a packed value's cells together in a shuffle."""
    return F.shiftright("key", _PIECE_BITS)


def fetch(cached: DataFrame, inline_bytes: int) -> Cells:
    """Bring cached cells to the driver in order of key, a few at a time.

    One job works them all out and lists them, with those of at most `inline_bytes`. The listing
    also serves as a check: when its JVM runs out of memory, PySpark ends a fetch early in silence.
    """
    size = F.length("data")
    listing = F.collect_list(F.struct("key", F.when(size <= inline_bytes, F.col("data")), size))
    listed = cached.agg(listing).collect()[0][0]
    rows: Iterable[Any] = sorted(listed, key=lambda row: row[0])
    if any(row[1] is None for row in listed):
        partitions = sum(row[2] for row in listed) // FETCH_BYTES + 1
        if partitions == 1:
            rows = sorted(cached.collect(), key=lambda row: row[0])
        else:
            ranges = cached.repartitionByRange(partitions, "key").sortWithinPartitions("key")
            rows = ranges.toLocalIterator()
    fetched = 0
    for cell in _checked((row[0], row[1]) for row in rows):
        fetched += 1
        yield cell
    if fetched != len(listed):
        raise OSError(
            "Spark did not deliver all results. Raise spark.driver.memory, and run again."
        )


def _row(key: int, data: bytes | pa.Buffer) -> pa.RecordBatch:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pa.record_batch({"key": pa.array([key], pa.int64()), "data": column})


def _checked(cells: Iterable[tuple[int, Any]]) -> Cells:
    for key, data in cells:
        if key == _FAILED:
            raise UserError(bytes(data).decode())
        yield key, data
