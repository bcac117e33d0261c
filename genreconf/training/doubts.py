"""The labelled records whose label is most probably wrong."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import excerpts
from genreconf.model.reliability import Answers

MOST_DOUBTS = 1000


def doubt_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The part of some records that a list of doubts shows."""
    return pa.record_batch({"id": batch["id"], "text": excerpts(batch), "label": batch["label"]})


class Doubts:
    """Records ranked by how much likelier the held-out answer is than their own label."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, rows: pa.RecordBatch, answers: Answers, classes: pa.Array) -> None:
        """Consider `doubt_rows` with their answers."""
        own = np.asarray(pc.index_in(rows["label"], classes).fill_null(-2))
        of_label = (answers.probabilities * (answers.classes == own[:, None])).sum(axis=1)
        lead = (answers.probabilities[:, 0] - of_label).astype(np.float64)
        doubt = lead.round(6) * answers.trusted
        wrong = np.flatnonzero(doubt > 0)
        table = pa.table(rows.take(wrong))
        table = table.append_column("predicted", classes.take(answers.classes[wrong, 0]))
        table = table.append_column("confidence", [answers.confidence[wrong]])
        self._tables.append(table.append_column("doubt", [doubt[wrong]]))
        if sum(map(len, self._tables)) > 4 * MOST_DOUBTS:
            self._tables = [self.table()]

    def merge(self, other: Self) -> Self:
        """Consider another list."""
        self._tables += other._tables
        self._tables = [self.table()] if self._tables else []
        return self

    def table(self) -> pa.Table | None:
        """The `MOST_DOUBTS` most doubtful records, the worst first."""
        if not self._tables:
            return None
        order = [
            ("doubt", "descending"),
            *((name, "ascending") for name in ("text", "label", "id")),
        ]
        table = pa.concat_tables(self._tables)
        return table.take(pc.sort_indices(table, order)[:MOST_DOUBTS])
