"""Apply a function to each of some files or documents, on the engine's workers."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from genreconf.engines.base import Engine

BYTES_PER_DOCUMENT = 8 << 20  # The bytes of a table that would be about as much work.

_LARGEST_PIECE = 16
_FEWEST_PIECES = 32  # A few scans are much work, which large pieces would share out unevenly.

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_pieces(items: Sequence[Item]) -> list[tuple[Item, ...]]:
    """The items in order, divided into tasks for the workers."""
    size = min(len(items) // _FEWEST_PIECES + 1, _LARGEST_PIECE)
    return [tuple(items[start : start + size]) for start in range(0, len(items), size)]


def map_on(
    engine: Engine, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """The function's results, in the order of the items."""
    if items:
        for batch in engine.read([_Calls(function, piece) for piece in in_pieces(items)]).batches():
            yield from map(pickle.loads, batch["result"].to_pylist())


@dataclass(frozen=True)
class _Calls:
    """A split with one row for each item, which holds the function's result."""

    function: Callable[[Any], Any]
    items: tuple[Any, ...]

    cheap: ClassVar[bool] = False

    @property
    def size(self) -> int:
        return len(self.items) * BYTES_PER_DOCUMENT

    def batches(self) -> Iterator[pa.RecordBatch]:
        results = [pickle.dumps(self.function(item)) for item in self.items]
        yield pa.record_batch({"result": pa.array(results, pa.binary())})
