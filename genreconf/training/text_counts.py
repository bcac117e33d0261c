"""Count how often each text was given each code."""

from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.rules import text_keys
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.records import Record
from genreconf.training.examples import group_keys
from genreconf.training.plan import Plan
from genreconf.training.rows import TextCount, ascending, summed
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


def count_texts(records: Records, plan: Plan) -> tuple[TextCount, int]:
    """The counts, sorted by text, and how many rows they would have without sampling."""
    counter = records.map(partial(_rows_of, plan)).reduce(_Counter)
    rows = counter.add_up().sort_by(ascending(_KEYS))
    return TextCount(rows), len(rows) << counter.halvings


def pair_keys(texts: Array, classes: Array) -> Array:
    """One key for each pair of a text's key and a class number."""
    return combine_keys([texts, classes.view(np.uint64)])


class _Counter:
    """Adds up rows of `TextCount`, for a sample of the texts that has been halved so many times."""

    def __init__(self) -> None:
        self.halvings = 0
        self._pieces: list[pa.RecordBatch] = []

    def add(self, rows: pa.RecordBatch) -> None:
        self._pieces.append(self._sampled(rows))
        if sum(map(len, self._pieces[1:])) > max(len(self._pieces[0]), _PENDING_ROWS):
            self.add_up()

    def merge(self, other: Self) -> Self:
        self.halvings = max(self.halvings, other.halvings)
        self._pieces += other._pieces
        self.add_up()
        return self

    def add_up(self) -> pa.RecordBatch:
        table, sums = (
            pa.Table.from_batches(self._pieces),
            [TextCount.copies, TextCount.total_weight],
        )
        rows = self._sampled(summed(TextCount, table, _KEYS, sums).batch)
        while len(rows) > MAX_ROWS:
            self.halvings += 1
            rows = self._sampled(rows)
        self._pieces = [rows]
        return rows

    def _sampled(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.filter(TextCount(rows).text_key <= np.uint64(2**64 - 1 >> self.halvings))


def _rows_of(plan: Plan, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A row for each record. Copies of a record with the same id share the count of one record."""
    stats = plan.stats
    times_given = stats.repeats.copies_of(record_keys(batch, stats.numbered, stats.seed))
    shares = (ONE_RECORD // times_given).clip(1)
    columns = {
        TextCount.text_key: Fields(batch).dedup_keys(),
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
