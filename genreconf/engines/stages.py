"""What Spark's workers do with a partition."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeAlias

import pyarrow as pa
from pyspark import TaskContext

from genreconf.engines.base import (
    Assemble,
    Fold,
    Route,
    Split,
    Step,
    Task,
    apply,
    from_bytes,
    routed,
    to_bytes,
)
from genreconf.engines.cells import Cell, Partition, cells_in, pack, unpack
from genreconf.engines.shipping import ShippedValue

Keyed: TypeAlias = Iterator[tuple[int, pa.RecordBatch]]
"""Batches, each with a key that gives its place in the input."""
Opener: TypeAlias = Callable[[Partition], Keyed]
"""Turns a partition into batches of records."""
Conversion: TypeAlias = Callable[[int, Partition], Iterator[pa.RecordBatch]]
"""Turns a DataFrame's partition, by its number and its rows, into at least one batch of records."""

_BATCH_BITS = 32  # A batch's key is its split or partition, and then its position in that.


def open_splits(splits: Sequence[Split], groups: Sequence[range], partition: Partition) -> Keyed:
    """Read the groups of splits whose numbers the partition holds."""
    for group in _numbers_in(partition):
        for number in groups[group]:
            yield from enumerate(splits[number].batches(), start=number << _BATCH_BITS)


def open_rows(convert: Conversion, partition: Partition) -> Keyed:
    """Convert the rows of a user's DataFrame."""
    number = _partition_number()
    return enumerate(convert(number, partition), start=number << _BATCH_BITS)


def open_cells(partition: Partition) -> Keyed:
    """The inverse of `to_cells`."""
    return ((key, from_bytes(data)) for key, data in cells_in(partition))


def after_steps(opener: Opener, steps: Sequence[Step], partition: Partition) -> Keyed:
    """Open a partition, and put its batches through the steps."""
    return ((key, apply(steps, batch)) for key, batch in opener(partition))


def to_cells(opener: Opener, partition: Partition) -> Iterator[Cell]:
    """A cell for each batch."""
    return ((key, to_bytes(batch)) for key, batch in opener(partition))


def rows(opener: ShippedValue, partition: Partition) -> Iterator[pa.RecordBatch]:
    """The batches themselves, for Spark to take as rows."""
    return (batch for _, batch in opener.open()(partition))


def fold(opener: Opener, summarise: Fold[Any], partition: Partition) -> Iterator[Cell]:
    """The packed summary of a partition, unless it has no batch."""
    batches, number = (batch for _, batch in opener(partition)), _partition_number()
    if (first := next(batches, None)) is not None:
        yield from pack(number, summarise(number, chain([first], batches)))


class Schema(NamedTuple):
    """A summary that is the same on every worker."""

    schema: pa.Schema

    def merge(self, other: Self) -> Self:
        """All workers have the same schema, so keep this one."""
        return self


def first_schema(_: int, batches: Iterator[pa.RecordBatch]) -> Schema:
    """A `Fold` that looks no further than the first batch."""
    return Schema(next(batches).schema)


def merge(partition: Partition) -> Iterator[Cell]:
    """One packed summary in place of several, unless there is none."""
    cells = cells_in(partition)
    if first := next(cells, None):
        yield from pack(_partition_number(), merged(chain([first], cells)))


def merged(packed: Iterable[Cell]) -> Any:
    """The total of some packed summaries."""
    return reduce(lambda total, part: total.merge(part), unpack(packed))


def send(opener: Opener, selects: Sequence[Step], partition: Partition) -> Iterator[Cell]:
    """What each task wants of each batch, with the task's number as its key."""
    for _, batch in opener(partition):
        yield from enumerate(to_bytes(select(batch)) for select in selects)


def run_tasks(tasks: Sequence[Task[Any]], partition: Partition) -> Iterator[Cell]:
    """The packed results of the tasks whose records were sent here: as a rule, one."""
    batches = defaultdict(list)
    for number, batch in open_cells(partition):
        batches[number].append(batch)
    for number in sorted(batches):
        yield from pack(number, tasks[number].run(pa.Table.from_batches(batches.pop(number))))


def run_on_shared(
    tasks: Sequence[Task[Any]], shared: ShippedValue, partition: Partition
) -> Iterator[Cell]:
    """The packed results of the partition's tasks, which select from batches that all share."""
    for number in _numbers_in(partition):
        batches = map(tasks[number].select, map(from_bytes, shared.open()))
        yield from pack(number, tasks[number].run(pa.Table.from_batches(batches)))


def open_shared(shared: ShippedValue, _: Partition) -> Keyed:
    """Batches that were shipped from the driver."""
    return enumerate(map(from_bytes, shared.open()))


def _numbers_in(partition: Partition) -> Iterator[int]:
    return chain.from_iterable(rows["id"].to_pylist() for rows in partition)


def send_to_parts(opener: Opener, route: Route, partition: Partition) -> Iterator[Cell]:
    """The records in pieces, each with its part as its key."""
    pieces = routed(route, (batch for _, batch in opener(partition)))
    return ((part, to_bytes(piece)) for part, piece in pieces)


def open_parts(assemble: Assemble, partition: Partition) -> Keyed:
    """Assemble each part of a partition that is sorted by key."""
    for part, pieces in groupby(open_cells(partition), itemgetter(0)):
        table = pa.Table.from_batches(piece for _, piece in pieces)
        yield from enumerate(assemble(table), start=part << _BATCH_BITS)


def _partition_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()
