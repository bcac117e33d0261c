"""Which of the waiting records go on the review sheet. Workers choose, and send only the choice.

A row stands for all waiting records with one deduplication key. Rows that settle most records come
first. Among equals, the sheet takes the closest call of each predicted class in turn. That is
margin sampling, spread so that it also teaches the rare classes. Only the closer calls take such
turns, since a later model will probably settle the others.

Audited records queue with the others, but take no room. One that would have been on the sheet
becomes the *twin* of the row beside it, and leaves the sample once that row has been filled in.
So the audits stay a random sample of the records that are left.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, run_starts
from genreconf.columns import Column, Declared, Numbers
from genreconf.engines.base import Records, Task

_RECORDS_PER_TASK = 20_000_000
_UNSURE_SHARE = 0.25  # Of the waiting rows: the closest calls, which take turns by class.
_CLASS_SIZE_POWER = 0.5  # A class's turns come in proportion to this power of its waiting rows.


class Candidate(Declared):
    """A waiting record or, once they are grouped, the first record of a possible row."""

    dedup_key = Numbers(pa.uint64())
    position = Numbers(pa.int64())
    class_key = Numbers(pa.uint64())  # A key of the predicted code.
    lead = Numbers(pa.float64())  # How much likelier that code is than the runner-up.
    audit_key = Numbers(pa.uint64())  # Its key if it has been drawn for an audit, or else 0.
    records = Numbers(pa.int64())  # Not counting audited ones.
    size = Numbers(pa.int64())  # Counting them.
    turn = Numbers(pa.float64())
    audit_twins = Column(pa.list_(pa.uint64()))


def choose_rows(
    waiting: Records, count: int, audited: Candidate, most: int, is_refuted: bool = False
) -> tuple[Candidate, int]:
    """The best rows for about `count` waiting records, in order, and how many there could be.

    Where a bound `is_refuted`, confident answers have been wrong too, so all rows take turns.
    """
    choose = partial(_choose, most, 1 if is_refuted else _UNSURE_SHARE)
    shares = count // _RECORDS_PER_TASK + 1
    tasks = [
        Task(partial(choose, _share(n, shares, audited.batch)), partial(_share, n, shares))
        for n in range(shares)
    ]
    chosen, sizes = zip(*waiting.run_tasks(tasks), strict=True)
    return _with_twins(_best(Candidate.concatenate(chosen), most), audited), sum(sizes)


def _share(number: int, shares: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(Candidate(batch).dedup_key % np.uint64(shares) == number)


def _choose(
    most: int, unsure_share: float, audited: pa.RecordBatch, table: pa.Table
) -> tuple[Candidate, int]:
    waiting = Candidate.concatenate([Candidate(table), Candidate(audited)])
    order = np.lexsort((waiting.position, waiting.audit_key, waiting.dedup_key))
    starts = run_starts(waiting.dedup_key[order])
    counts = {
        Candidate.size: np.diff(starts, append=len(order)),
        Candidate.records: np.add.reduceat(waiting.audit_key[order] == 0, starts, dtype=np.int64),
    }
    rows = waiting.take(order[starts]).with_columns(counts)

    unsure_count = max(most, int(unsure_share * len(rows)))
    rows = rows.with_columns({Candidate.turn: _turns(rows, unsure_count)})
    return _best(rows, most), int(np.count_nonzero(rows.records))


def _turns(rows: Candidate, unsure_count: int) -> Array:
    """When each row's turn comes. The surer rows come last, and then in order of their leads."""
    unsure = np.lexsort((rows.dedup_key, rows.lead))[:unsure_count]
    unsure = unsure[np.argsort(rows.class_key[unsure], kind="stable")]
    starts = run_starts(rows.class_key[unsure])
    sizes = np.diff(starts, append=len(unsure))
    ranks = np.arange(len(unsure)) - np.repeat(starts, sizes)
    turns = np.full(len(rows), np.inf)
    turns[unsure] = (ranks + 0.5) / np.repeat(sizes, sizes) ** _CLASS_SIZE_POWER
    return turns


def _best(rows: Candidate, most: int) -> Candidate:
    """The first rows, until `most` of them have a record that has not been audited."""
    rows = rows.take(np.lexsort((rows.dedup_key, rows.lead, rows.turn, -rows.size)))
    is_real = rows.records > 0
    return rows.take(np.flatnonzero(is_real.cumsum() - is_real < most))


def _with_twins(rows: Candidate, audited: Candidate) -> Candidate:
    """The rows that people will see, each with the audits that share it or stand just before it."""
    is_real = rows.records > 0
    places = pc.index_in(pa.array(audited.dedup_key), pa.array(rows.dedup_key))
    keys = audited.audit_key[np.asarray(places.is_valid())]
    twins = (is_real.cumsum() - is_real.astype(int))[np.asarray(places.drop_null())].clip(
        max=is_real.sum() - 1
    )
    order = np.lexsort((keys, twins))
    offsets = np.searchsorted(twins[order], np.arange(is_real.sum() + 1)).astype(np.int32)
    return rows.take(is_real).with_columns(
        {Candidate.audit_twins: pa.ListArray.from_arrays(offsets, keys[order])}
    )
