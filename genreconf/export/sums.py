"""What the totals and the summary need of the final rows."""

from collections import Counter
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.columns import equals
from genreconf.export.counts import CodeSums
from genreconf.export.final_rows import FinalRow
from genreconf.export.levels import Levels
from genreconf.prediction.columns import PERSON
from genreconf.review.decisions import UNDECIDED

BY_PEOPLE, WITHDRAWN, NEWLY_CODED = "by people", "withdrawn or recoded", "newly coded"


class FinalSums:
    """Adds up final rows.

    Attributes:
        by_code: The sums from which the totals are made.
        decided_by: How many rows each decider has, and `UNDECIDED`.
        undecided: How many readable rows of each date have no code.
        changes: How many rows differ from the last export that had them, by the kind of change.
    """

    def __init__(self, levels: Levels) -> None:
        self.decided_by, self.undecided, self.changes = (
            Counter[str](),
            Counter[str](),
            Counter[str](),
        )
        self.rejected = self.exported_before = 0
        self.by_code = CodeSums(levels)

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch."""
        rows = FinalRow(batch)
        self.by_code.add(rows)
        is_blank = equals(rows.code, "")
        self.decided_by += value_counts(pc.if_else(is_blank, UNDECIDED, rows.decided_by))
        self.undecided += value_counts(rows.date.filter(is_blank & ~rows.is_rejected))
        self.rejected += int(rows.is_rejected.sum())

        was_exported = np.asarray(rows.earlier_code.is_valid())
        changed = rows.take(was_exported & ~equals(rows.earlier_code, rows.code))
        kinds = pc.if_else(equals(changed.earlier_code, ""), NEWLY_CODED, WITHDRAWN)
        self.changes += value_counts(
            pc.if_else(equals(changed.decided_by, PERSON), BY_PEOPLE, kinds)
        )
        self.exported_before += int(was_exported.sum())

    def merge(self, other: Self) -> Self:
        """Add the sums of other rows."""
        self.decided_by += other.decided_by
        self.undecided += other.undecided
        self.changes += other.changes
        self.rejected += other.rejected
        self.exported_before += other.exported_before
        self.by_code.merge(other.by_code)
        return self
