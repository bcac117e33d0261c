"""What workflows ask of an engine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import pyarrow as pa

from genreconf.arrays import Array, run_starts

Step: TypeAlias = Callable[[pa.RecordBatch], pa.RecordBatch]
Route: TypeAlias = Callable[[pa.RecordBatch], Array]
"""Gives each record the number of a part."""
Assemble: TypeAlias = Callable[[pa.Table], Iterable[pa.RecordBatch]]
"""Makes at least one batch of all the records of a part, which come in no set order."""

_ROUTED_BYTES = 32 << 20  # Records are routed this many bytes at a time, to avoid tiny pieces.


class Split(Protocol):
    """A piece of the input that one worker can read by itself."""

    @property
    def cheap(self) -> bool:
        """Whether reading it again is as quick as keeping it."""

    @property
    def size(self) -> int:
        """About how many bytes of records it has."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Read the records in order. An empty split gives one empty batch."""


class Summary(Protocol):
    """What a pass keeps of the records. Neither batches nor their order may affect the total."""

    def merge(self, other: Self, /) -> Self:
        """Add a summary of other records to this one, and return the result."""


S = TypeVar("S", bound=Summary)
R = TypeVar("R")
Add: TypeAlias = Callable[[S, pa.RecordBatch], None]
Fold: TypeAlias = Callable[[int, Iterator[pa.RecordBatch]], S]
"""Makes a summary of a run of batches, given a number that orders the runs."""
R_co = TypeVar("R_co", covariant=True)


def add_to_itself(summary: Any, batch: pa.RecordBatch) -> None:
    """The default `Add`, which calls the `add` method of the summary."""
    summary.add(batch)


def unchanged(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The step that does nothing."""
    return batch


@dataclass(frozen=True)
class Task(Generic[R_co]):
    """Work that needs its records, those that `select` lets through, all on one worker."""

    run: Callable[[pa.Table], R_co]
    select: Step = unchanged


class Records(Protocol):
    """A collection of batches. Functions given to it must be picklable."""

    def map(self, step: Step) -> "Records":
        """The records after one more step, which runs at each pass."""

    def cache(self) -> "Records":
        """The same records, read and put through their steps once, however many passes follow."""

    def gather(self) -> "Records":
        """Like `cache`, if only light passes follow, and any heavy work is in tasks.

        A cluster sends a few megabytes of records to the driver, which then makes the passes.
        """

    def reduce(self, start: Callable[[], S], add: Add[S] = add_to_itself) -> S:
        """One pass: each worker starts a summary and adds its batches, and these are merged.

        Only summaries travel back, so a model or a plan belongs in `add`.
        """

    def fold_runs(self, fold: Fold[S]) -> S:
        """Like `reduce`, for work such as writing that needs the batches in input order.

        A worker may be given a run twice. Only one of its summaries then counts.
        """

    def run_tasks(self, tasks: Sequence[Task[R]]) -> list[R]:
        """Run the tasks side by side, each on a table of its records in no set order."""

    def regroup(self, route: Route, assemble: Assemble) -> "Records":
        """Shuffle the records into parts, and cache what `assemble` makes of each part."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Stream the batches to the caller, in input order."""


class Engine(Protocol):
    """Opens collections."""

    def read(self, splits: Sequence[Split]) -> Records:
        """The records of at least one split, in order."""

    def close(self) -> None:
        """Free what the collections hold."""


def summarise(start: Callable[[], S], add: Add[S], batches: Iterable[pa.RecordBatch]) -> S:
    """One worker's part of `reduce`."""
    summary = start()
    for batch in batches:
        add(summary, batch)
    return summary


def apply(steps: Sequence[Step], batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch after all the steps."""
    for step in steps:
        batch = step(batch)
    return batch


def routed(route: Route, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """One worker's records in pieces, each with its part. Empty batches give an empty part 0."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if size > _ROUTED_BYTES:
            yield from _pieces(route, pa.concat_batches(waiting))
            waiting, size = [], 0
        waiting.append(batch)
        size += batch.nbytes
    if waiting:
        yield from _pieces(route, pa.concat_batches(waiting))


def _pieces(route: Route, batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    if not len(batch):
        yield 0, batch
        return
    parts = route(batch)
    order = parts.argsort(kind="stable")
    for start, end in pairwise([*run_starts(parts[order]), len(batch)]):
        yield int(parts[order[start]]), batch.take(order[start:end])


def to_bytes(batch: pa.RecordBatch) -> pa.Buffer:
    """A batch with its schema, in Arrow's stream format."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def from_bytes(data: pa.Buffer | bytes) -> pa.RecordBatch:
    """The inverse of `to_bytes`, without a copy."""
    return pa.ipc.open_stream(data).read_next_batch()
