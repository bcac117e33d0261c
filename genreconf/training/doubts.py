"""The labelled records whose label is most probably wrong."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import excerpts
from genreconf.reliability.answers import Answers

MOST_DOUBTS = 1000

_COLUMNS = ("id", "text", "label", "predicted", "confidence", "doubt")
_TIES = ("text", "label", "id")  # The id comes last, because it may be just a row's number.


def doubt_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The part of some records that a list of doubts shows."""
    return pa.record_batch({"id": batch["id"], "text": excerpts(batch), "label": batch["label"]})


def doubt_of(labels: pa.Array, answers: Answers, classes: pa.Array) -> Array:
    """By how much each record's answer is likelier than its label. Zero for a strange text."""
    own = np.asarray(pc.index_in(labels, classes).fill_null(len(classes)))
    of_label = (answers.probabilities * (answers.classes == own[:, None])).sum(axis=1)
    lead = (answers.probabilities[:, 0] - of_label).astype(np.float64)
    return lead.round(6) * answers.is_familiar


class Doubts:
    """Records ranked by how much likelier the held-out answer is than their own label."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, rows: pa.RecordBatch, answers: Answers, classes: pa.Array) -> None:
        """Consider `doubt_rows` with their answers."""
        best = answers.classes[:, 0]
        table = pa.table(rows)
        table = table.append_column("predicted", classes.take(pa.array(best, mask=best < 0)))
        table = table.append_column("confidence", [answers.confidence])
        self.add_scored(table.append_column("doubt", [doubt_of(rows["label"], answers, classes)]))

    def add_scored(self, table: pa.Table) -> None:
        """Consider records that have their `predicted`, `confidence` and `doubt` already."""
        table = table.select([name for name in _COLUMNS if name in table.column_names])
        self._tables.append(table.filter(pc.greater(table["doubt"], 0)))
        if sum(map(len, self._tables)) > 4 * MOST_DOUBTS:
            self._tables = [self.table()]

    def merge(self, other: Self) -> Self:
        """Consider another list."""
        for table in other._tables:
            self.add_scored(table)
        return self

    def table(self) -> pa.Table | None:
        """The `MOST_DOUBTS` most doubtful records, the worst first."""
        if not self._tables:
            return None
        table = pa.concat_tables(self._tables)
        ties = [(name, "ascending") for name in _TIES if name in table.column_names]
        return table.take(pc.sort_indices(table, [("doubt", "descending"), *ties])[:MOST_DOUBTS])
