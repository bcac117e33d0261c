"""Which of a night's records go on its sheets. The workers choose, and send only the choice.

Everything here takes the working columns of coded records.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, run_starts
from genreconf.engines.base import Records, Task

_LOOKS_PER_TASK = 20_000_000


def waiting(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The records that need a person for the first time."""
    needs_a_person = pc.is_in(batch["status"], pa.array(["review", "partial"]))
    return batch.filter(pc.and_not(needs_a_person, batch["is_reopened"]))


class AuditSample:
    """Of the records that the model is sure of, those with the lowest draws."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: list[pa.Table] = []

    @property
    def records(self) -> pa.Table:
        """In the order of their draws."""
        return self._held[0]

    def add(self, batch: pa.RecordBatch) -> None:
        """Draw from a batch."""
        lowest = np.sort(batch["draw"].filter(batch["is_sure"]))[: self._size]
        is_drawn = pc.and_(batch["is_sure"], pc.is_in(batch["draw"], pa.array(lowest)))
        self._keep([pa.table(batch.filter(is_drawn))])

    def merge(self, other: Self) -> Self:
        """Draw from another sample too."""
        self._keep(other._held)
        return self

    def _keep(self, more: list[pa.Table]) -> None:
        pool = pa.concat_tables([*self._held, *more])
        order = pc.sort_indices(pool, [("draw", "ascending"), ("look", "ascending")])
        self._held = [pool.take(order[: self._size])]


class Looks(NamedTuple):
    """Some looks, the commonest first, with their counts. `distinct` is how many there were."""

    keys: Array
    counts: Array
    distinct: int

    @classmethod
    def commonest(cls, keys: Array, counts: Array, distinct: int, most: int) -> Self:
        """Ties go to the lower key."""
        order = np.lexsort((keys, -counts))[:most]
        return cls(keys[order], counts[order], distinct)

    @classmethod
    def among(cls, looks: Array, most: int) -> Self:
        """The commonest of some records' looks."""
        keys, counts = np.unique(looks, return_counts=True)
        return cls.commonest(keys, counts, len(keys), most)


def commonest_looks(waiting: Records, records: int, most: int) -> Looks:
    """The commonest looks among so many records. Each task counts a share of all possible ones."""
    shares = records // _LOOKS_PER_TASK + 1
    tasks = [Task(partial(_count_looks, most), partial(_share, at, shares)) for at in range(shares)]
    keys, counts, distinct = zip(*waiting.run_tasks(tasks), strict=True)
    return Looks.commonest(np.concatenate(keys), np.concatenate(counts), sum(distinct), most)


def _share(number: int, shares: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(["look"]).filter(batch["look"].to_numpy() % np.uint64(shares) == number)


def _count_looks(most: int, table: pa.Table) -> Looks:
    return Looks.among(table["look"].to_numpy(), most)


@dataclass(frozen=True)
class OnRows:
    """The step that keeps the records behind a sheet's rows, and adds their `row` and `ref`."""

    looks: pa.Array
    refs: pa.Array

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records with one of the looks."""
        rows = pc.index_in(batch["look"], self.looks)
        batch = batch.append_column("row", rows).filter(rows.is_valid())
        return batch.append_column("ref", self.refs.take(batch["row"]))


class FirstOfEachRow:
    """For each row of the sheet, the record with the lowest id, which the sheet shows."""

    def __init__(self) -> None:
        self._pieces: list[pa.Table] = []

    @property
    def records(self) -> pa.Table:
        """In the order of the rows."""
        pool = pa.concat_tables(self._pieces)
        order = pc.sort_indices(pool, [(name, "ascending") for name in ("row", "id", "key")])
        return pool.take(order.take(run_starts(pool["row"].take(order).to_numpy())))

    def add(self, batch: pa.RecordBatch) -> None:
        """Take in what `OnRows` gives."""
        self._extend([pa.table(batch)])

    def merge(self, other: Self) -> Self:
        """Take in other records."""
        self._extend([other.records])
        return self

    def _extend(self, pieces: list[pa.Table]) -> None:
        self._pieces += pieces
        if sum(map(len, self._pieces[1:])) > len(self._pieces[0]):
            self._pieces = [self.records]
