"""Count how often each text was given each code. The same pass collects the texts' denials."""

from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, run_starts
from genreconf.coding.rules import text_keys
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.records import Record
from genreconf.training.denials import Denials, no_denials
from genreconf.training.examples import group_keys
from genreconf.training.plan import Plan
from genreconf.training.rows import TextCount
from genreconf.training.statistics import record_keys, split_numbers

MAX_ROWS = 1 << 21  # Past this many, half the texts are kept, or a quarter, or an eighth...
ONE_RECORD = 720_720  # In `copies`. It divides by all numbers up to 16, so that sums stay exact.

_KEYS = [
    TextCount.text_key,
    TextCount.class_number,
    TextCount.group_key,
    TextCount.rule_key,
    TextCount.is_left_to_model,
    TextCount.split_number,
    TextCount.cell,
]
_PENDING_ROWS = 1 << 18  # The number of rows that may wait to be added up.


def count_texts(records: Records, plan: Plan) -> tuple[TextCount, int, Denials]:
    """The counts, sorted by text; how many rows they would have without sampling; the denials."""
    # Starting with the sample that will probably be left saves time and memory. If it proves
    # smaller than need be, because many texts differ only in their case, the pass is repeated.
    expected_halvings = (plan.stats.repeats.distinct // MAX_ROWS).bit_length()
    for halvings in expected_halvings, 0:
        totals = records.reduce(partial(_TextPass, no_denials(plan), halvings), partial(_add, plan))
        rows = totals.counter.sorted_rows()
        if not halvings or 2 * len(rows) > MAX_ROWS or totals.counter.halvings > halvings:
            break
    return rows, len(rows) << totals.counter.halvings, totals.denials


def pair_keys(texts: Array, classes: Array) -> Array:
    """One key for each pair of a text's key and a class number."""
    return combine_keys([texts, classes.view(np.uint64)])


class _TextPass:
    def __init__(self, empty: Denials, halvings: int) -> None:
        self.counter, self.denials = _Counter(halvings), Denials(empty.columns, empty.cues)

    def merge(self, other: Self) -> Self:
        self.counter.merge(other.counter)
        self.denials.merge(other.denials)
        return self


def _add(plan: Plan, totals: _TextPass, batch: pa.RecordBatch) -> None:
    fields = Fields(batch)
    totals.denials.add(fields)
    texts = fields.dedup_keys()
    if totals.counter.halvings:
        is_sampled = totals.counter.is_sampled(texts)
        batch, texts = batch.filter(is_sampled), texts[is_sampled]
    totals.counter.add(_rows_of(plan, batch, texts))


class _Counter:
    """Adds up rows of `TextCount`, for a sample of the texts that was halved `halvings` times.

    It can hold millions of rows, so they are copied a column at a time, and never all at once.
    """

    def __init__(self, halvings: int = 0) -> None:
        self.halvings = halvings
        self._pieces: dict[str, list[Array]] = {name: [] for name in TextCount.schema().names}
        self._added_up = self._pending = 0

    def add(self, rows: pa.RecordBatch) -> None:
        for name, pieces in self._pieces.items():
            pieces.append(np.asarray(rows[name]))
        self._pending += len(rows)
        if self._pending > max(min(2 * self._added_up, MAX_ROWS // 2), _PENDING_ROWS):
            self._add_up()

    def merge(self, other: Self) -> Self:
        self.halvings = max(self.halvings, other.halvings)
        for name, pieces in self._pieces.items():
            pieces += other._pieces.pop(name)
        self._pending += other._added_up + other._pending
        if self._pending > MAX_ROWS:
            self._add_up()
        return self

    def sorted_rows(self) -> TextCount:
        """End the counting, and return the rows in the order of `_KEYS`."""
        self._add_up()
        keys = [self._pieces[column.name][0] for column in _KEYS]
        order = np.argsort(keys[0])
        # Sorting by all keys is slow, and only the texts with several rows need it.
        lengths = np.diff(run_starts(keys[0][order]), append=len(order))
        is_tied = np.repeat(lengths > 1, lengths)
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort([column[tied] for column in reversed(keys)])]
        del keys
        columns = {name: self._pieces.pop(name)[0][order] for name in list(self._pieces)}
        return TextCount(pa.record_batch(columns))

    def _add_up(self) -> None:
        """Leave one piece of each column, without repeated keys."""
        pieces = zip(*(self._pieces[column.name] for column in _KEYS), strict=True)
        row_keys = np.concatenate(
            [combine_keys(column.astype(np.uint64) for column in piece) for piece in pieces]
        )
        order = np.argsort(row_keys)
        firsts = run_starts(row_keys[order])
        texts = np.concatenate(self._pieces[TextCount.text_key.name])[order[firsts]]
        while np.count_nonzero(self.is_sampled(texts)) > MAX_ROWS:
            self.halvings += 1
        kept = np.flatnonzero(self.is_sampled(texts))
        kept_rows = order[firsts[kept]]
        del row_keys, texts
        for name in self._pieces:
            values = np.concatenate(self._pieces[name])
            is_summed = name in (TextCount.copies.name, TextCount.total_weight.name)
            summed = (
                np.add.reduceat(values[order], firsts)[kept] if is_summed else values[kept_rows]
            )
            self._pieces[name] = [summed]
        self._added_up, self._pending = len(kept), 0

    def is_sampled(self, texts: Array) -> Array:
        return texts <= np.uint64(2**64 - 1 >> self.halvings)


def _rows_of(plan: Plan, batch: pa.RecordBatch, texts: Array) -> pa.RecordBatch:
    """A row for each record. Copies of a record with the same id share the count of one record."""
    stats = plan.stats
    times_given = np.full(len(batch), stats.repeats.copies)
    if len(stats.repeats.keys):
        times_given = stats.repeats.copies_of(record_keys(batch, stats.numbered, stats.seed))
    shares = (ONE_RECORD // times_given).clip(1)
    columns = {
        TextCount.text_key: texts,
        TextCount.class_number: plan.class_numbers(batch),
        TextCount.group_key: group_keys(batch),
        TextCount.rule_key: text_keys(Record(batch).text),
        TextCount.is_left_to_model: plan.left_to_model(batch),
        TextCount.split_number: split_numbers(batch),
        TextCount.cell: plan.subgroups.cells(batch),
        TextCount.copies: shares,
        TextCount.total_weight: plan.weights(batch) * shares,
    }
    return TextCount.of(columns).batch
