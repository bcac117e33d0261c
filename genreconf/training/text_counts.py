"""How often each text was given each code, in each group."""

from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.batches import whole
from genreconf.coding.rules import text_keys
from genreconf.features.fields import Fields
from genreconf.training.examples import group_keys
from genreconf.training.plan import Plan
from genreconf.training.statistics import record_keys, split_numbers

MOST_ROWS = 1 << 21  # Past this many, half the texts are kept, or a quarter, or an eighth...
ONE_RECORD = 720_720  # In `copies`. It divides by all numbers up to 16, so that sums stay exact.

_KEYS = ["text", "class", "group", "rule_key", "is_left", "split"]
_SUMS = ["copies", "units"]
_PENDING_ROWS = 1 << 18  # So many rows may wait to be added up.


class TextCounts:
    """The `copies` and the `units` of weight of each `text`, `class` and `group`."""

    def __init__(self) -> None:
        self.halvings = 0
        self._pieces: list[pa.RecordBatch] = []

    def add(self, rows: pa.RecordBatch) -> None:
        """Add the rows of `rows_of`."""
        self._pieces.append(self._sampled(rows))
        if sum(map(len, self._pieces[1:])) > max(len(self._pieces[0]), _PENDING_ROWS):
            self._add_up()

    def merge(self, other: Self) -> Self:
        """Add other counts."""
        self.halvings = max(self.halvings, other.halvings)
        self._pieces += other._pieces
        self._add_up()
        return self

    def rows(self) -> pa.RecordBatch:
        """One row for each combination, in rising order."""
        self._add_up()
        return self._pieces[0].sort_by([(name, "ascending") for name in _KEYS])

    def _add_up(self) -> None:
        grouped = pa.Table.from_batches(self._pieces).group_by(_KEYS, use_threads=False)
        summed = grouped.aggregate([(name, "sum") for name in _SUMS])
        rows = self._sampled(whole(summed.rename_columns(_KEYS + _SUMS)))
        while len(rows) > MOST_ROWS:
            self.halvings += 1
            rows = self._sampled(rows)
        self._pieces = [rows]

    def _sampled(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.filter(rows["text"].to_numpy() <= np.uint64(2**64 - 1 >> self.halvings))


def rows_of(plan: Plan, batch: pa.RecordBatch) -> pa.RecordBatch:
    """What is counted of a batch. A record that was given several times counts once in all."""
    stats = plan.stats
    given = stats.repeats.copies_of(record_keys(batch, stats.numbered, stats.seed))
    shares = (ONE_RECORD // given).clip(1)
    columns = {
        "text": Fields(batch).equality_keys(),
        "class": plan.class_numbers(batch),
        "group": group_keys(batch),
        "rule_key": text_keys(batch["text0"]),
        "is_left": plan.left_to_model(batch),
        "split": split_numbers(batch),
        "copies": shares,
        "units": plan.weights(batch) * shares,
    }
    return pa.record_batch(columns)
