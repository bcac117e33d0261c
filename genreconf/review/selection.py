"""Which of the waiting records go on the review sheet. Workers choose, and send only the choice.

A row stands for all waiting records with one deduplication key. Rows that settle most records come
first. Among equals, the sheet takes the least confident answer of each predicted class in turn.
That is uncertainty sampling, spread so that it also teaches the rare classes.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from genreconf.arrays import run_starts
from genreconf.columns import Declared, Numbers
from genreconf.engines.base import Records, Task

_RECORDS_PER_TASK = 20_000_000
_CLASS_SIZE_POWER = 0.5  # A class's turns come in proportion to this power of its waiting rows.


class Candidate(Declared):
    """A waiting record or, once they are grouped, the first record of a possible row."""

    dedup_key = Numbers(pa.uint64())
    position = Numbers(pa.int64())
    class_key = Numbers(pa.uint64())  # A key of the predicted code.
    confidence = Numbers(pa.float64())
    records = Numbers(pa.int64())
    turn = Numbers(pa.float64())


def choose_rows(candidates: Records, count: int, most: int) -> tuple[Candidate, int]:
    """The best rows for about `count` candidates, in order, and how many rows there could be."""
    shares = count // _RECORDS_PER_TASK + 1
    tasks = [Task(partial(_choose, most), partial(_share, n, shares)) for n in range(shares)]
    chosen, sizes = zip(*candidates.run_tasks(tasks), strict=True)
    return _best(Candidate.concatenate(chosen), most), sum(sizes)


def _share(number: int, shares: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(Candidate(batch).dedup_key % np.uint64(shares) == number)


def _choose(most: int, table: pa.Table) -> tuple[Candidate, int]:
    waiting = Candidate(table)
    order = np.lexsort((waiting.position, waiting.dedup_key))
    starts = run_starts(waiting.dedup_key[order])
    rows = waiting.take(order[starts]).having(
        {Candidate.records: np.diff(starts, append=len(order))}
    )

    rows = rows.take(np.lexsort((rows.dedup_key, rows.confidence, rows.class_key)))
    starts = run_starts(rows.class_key)
    sizes = np.diff(starts, append=len(rows))
    ranks = np.arange(len(rows)) - np.repeat(starts, sizes)
    turns = (ranks + 0.5) / np.repeat(sizes, sizes) ** _CLASS_SIZE_POWER
    return _best(rows.having({Candidate.turn: turns}), most), len(rows)


def _best(rows: Candidate, most: int) -> Candidate:
    return rows.take(np.lexsort((rows.dedup_key, rows.confidence, rows.turn, -rows.records))[:most])
