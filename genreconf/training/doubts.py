"""The labelled records whose label is most probably wrong."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers
from genreconf.reliability.answers import Answers
from genreconf.training.rows import ascending

MOST_DOUBTS = 1000


class Doubt(Declared):
    """A row of the list of doubted labels."""

    id = Column(pa.string())
    text = Column(pa.string())  # An excerpt. `evaluate` has it only with `--examples`.
    label = Column(pa.string())
    predicted = Column(pa.string())
    confidence = Numbers(pa.float64())
    doubt = Numbers(pa.float64())


def doubt_of(labels: pa.Array, answers: Answers, classes: pa.Array) -> Array:
    """By how much each answer is likelier than the record's label. Zero if it is unfamiliar."""
    label_classes = np.asarray(pc.index_in(labels, classes).fill_null(len(classes)))
    of_label = (answers.probabilities * (answers.classes == label_classes[:, None])).sum(axis=1)
    lead = (answers.probabilities[:, 0] - of_label).astype(np.float64)
    return lead.round(6) * answers.is_familiar


class Doubts:
    """Records, ranked by how much likelier their held-out answer is than their label."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, records: Doubt, answers: Answers, classes: pa.Array) -> None:
        """Consider records that have an id, a text and a label, given their answers."""
        best = answers.classes[:, 0]
        scores = {
            Doubt.predicted: classes.take(pa.array(best, mask=best < 0)),
            Doubt.confidence: answers.confidence,
            Doubt.doubt: doubt_of(records.label, answers, classes),
        }
        self.add_scored(pa.table(records.having(scores).batch))

    def add_scored(self, table: pa.Table) -> None:
        """Consider records that have their `predicted`, `confidence` and `doubt` already."""
        rows = Doubt(table).only(Doubt.schema().names)
        self._tables.append(pa.table(rows.take(rows.doubt > 0).batch))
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
        rows = Doubt(pa.concat_tables(self._tables))
        # The id breaks ties last, because it may be just a row number.
        ties = ascending([key for key in (Doubt.text, Doubt.label, Doubt.id) if rows.has(key)])
        order = pc.sort_indices(rows.batch, [(Doubt.doubt.name, "descending"), *ties])
        return pa.table(rows.batch.take(order[:MOST_DOUBTS]))
