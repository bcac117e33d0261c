"""How batches and results travel through Spark: as cells of a key and some bytes.

The JVM shuffles and caches cells without looking at the records inside them.
"""

import gc
import pickle
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Protocol, TypeAlias

import pyarrow as pa

from genreconf.engines.shipping import ShippedValue
from genreconf.errors import UserError

Cell: TypeAlias = tuple[int, Any]
Work: TypeAlias = Callable[[Iterable[Any]], Iterator[Cell]]
"""Makes cells of a partition."""

FETCH_BYTES = 32 << 20  # What the driver's JVM is asked to hold at a time.

_FAILED = -1  # The key of a cell that holds the message of a `UserError`.
_PIECE_BYTES = 8 << 20
_PIECES = 1 << 16  # The most that a value has.


class Cells(Protocol):
    """Partitions of cells on the executors: in an RDD, or in a DataFrame."""

    def stage(self, work: Work) -> "Cells":
        """The cells that `work` makes of each partition."""

    def shuffle(self, work: Work, partitions: int, route: Callable[[int], int]) -> "Cells":
        """A stage whose cells each go to partition `route(key) % partitions`."""

    def store(self) -> tuple["Cells", dict[int, int]]:
        """Work the cells out, and keep them on the executors' disks. Gives each key's bytes."""

    def free(self) -> None:
        """Let go of stored cells."""

    def collect(self, streamed: bool) -> Iterable[Cell]:
        """Bring the cells to the driver, all at once or else partition by partition."""


def run_shipped(work: ShippedValue, partition: Iterable[Any]) -> Iterator[Cell]:
    """A `UserError` travels on as a cell, since Spark would retry it and bury it in tracebacks."""
    try:
        yield from work.open()(partition)
    except UserError as error:
        yield _FAILED, str(error).encode()
    _freeze_once()


@cache
def _freeze_once() -> None:
    """PySpark collects garbage after every task. Spare it Numba's objects: 0.1 s each time."""
    gc.freeze()


def checked(cells: Iterable[Cell]) -> Iterator[Cell]:
    """The cells, unless one holds an earlier stage's `UserError`."""
    for key, data in cells:
        if key == _FAILED:
            raise UserError(bytes(data).decode())
        yield key, data


def ranges(sizes: dict[int, int], count: int) -> tuple[int, Callable[[int], int]]:
    """Up to `count` ranges of keys, about equal in bytes: how many there are, and a key's range."""
    firsts: dict[int, int] = {}
    before, total = 0, sum(sizes.values())
    for key in sorted(sizes):
        firsts.setdefault((before + sizes[key] // 2) * count // (total + 1), key)
        before += sizes[key]
    return len(firsts), partial(bisect_right, list(firsts.values())[1:])


def in_order(stored: Cells, sizes: dict[int, int]) -> Iterator[Cell]:
    """Bring stored cells to the driver in order of key, about `FETCH_BYTES` at a time."""
    count, route = ranges(sizes, sum(sizes.values()) // FETCH_BYTES + 1)
    ordered = stored.shuffle(iter, count, route) if count > 1 else stored
    fetched = 0
    for _, some in groupby(ordered.collect(streamed=count > 1), lambda cell: route(cell[0])):
        for cell in checked(sorted(some, key=itemgetter(0))):
            fetched += 1
            yield cell
    if fetched != len(sizes):  # When its JVM runs out of memory, PySpark ends a fetch in silence.
        raise OSError(
            "Spark did not deliver all results. Raise spark.driver.memory, and run again."
        )


def pack(number: int, value: object) -> Iterator[Cell]:
    """A numbered value of any size, as small cells. A key is (number, pieces, piece)."""
    data = pa.py_buffer(pickle.dumps(value, protocol=5))
    starts = range(0, len(data), _PIECE_BYTES)
    for key, start in enumerate(starts, (number * _PIECES + len(starts)) * _PIECES):
        yield key, data[start : start + _PIECE_BYTES]


def number_of(key: int) -> int:
    """The number of the value that a packed cell belongs to."""
    return key // _PIECES**2


def unpack(cells: Iterable[Cell]) -> Iterator[tuple[int, Any]]:
    """The inverse of `pack`, for cells in any order. Each value comes as soon as it is whole."""
    files: dict[int, IO[bytes]] = defaultdict(partial(SpooledTemporaryFile, _PIECE_BYTES))
    arrived: Counter[int] = Counter()
    for key, data in checked(cells):
        number, (pieces, piece) = number_of(key), divmod(key % _PIECES**2, _PIECES)
        files[number].seek(piece * _PIECE_BYTES)
        files[number].write(data)
        arrived[number] += 1
        if arrived[number] == pieces:
            with files.pop(number) as file:  # So that a large value is never in memory twice.
                file.seek(0)
                yield number, pickle.load(file)
