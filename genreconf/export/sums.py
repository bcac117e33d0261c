"""What the totals and the summary need of the final rows."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.columns import equals
from genreconf.export.final_rows import FinalRow
from genreconf.export.totals import Audit, Counts
from genreconf.prediction.columns import MODEL, PERSON
from genreconf.review.decisions import UNDECIDED

BY_PEOPLE, WITHDRAWN, NEWLY_CODED = "by people", "withdrawn or recoded", "newly coded"

_EXACT = pa.decimal128(38, 12)  # Sums of these do not depend on their order.


class FinalSums:
    """Adds up final rows.

    Attributes:
        decided_by: How many rows each decider has, and `UNDECIDED`.
        undecided: How many readable rows of each date have no code.
        changes: How many rows differ from the last export that had them, by the kind of change.
    """

    def __init__(self) -> None:
        self.decided_by, self.undecided, self.changes = (
            Counter[str](),
            Counter[str](),
            Counter[str](),
        )
        self.rejected = self.exported_before = 0
        self._weights: dict[tuple[str, bool], Fraction] = defaultdict(Fraction)
        self._unaudited = Counter[str]()
        self._audits: dict[int, Audit] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch."""
        rows = FinalRow(batch)
        by_model, is_blank = equals(rows.decided_by, MODEL), equals(rows.code, "")
        weights = pa.array(rows.weight).cast(_EXACT, safe=False)
        table = pa.table({"code": rows.code, "by_model": by_model, "weight": weights})
        sums = table.group_by(["code", "by_model"], use_threads=False).aggregate(
            [("weight", "sum")]
        )
        for row in sums.to_pylist():
            self._weights[row["code"] or UNDECIDED, row["by_model"]] += Fraction(row["weight_sum"])
        self._unaudited += value_counts(rows.date.filter(by_model))
        audited = rows.take(np.asarray(rows.audited_code.is_valid()))
        for key, date, weight, predicted, true in zip(
            audited.key.tolist(),
            audited.date.to_pylist(),
            audited.weight.tolist(),
            audited.machine_code.to_pylist(),
            audited.audited_code.to_pylist(),
            strict=True,
        ):
            self._audits[key] = Audit(date, weight, predicted, true or UNDECIDED)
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
        for group, weight in other._weights.items():
            self._weights[group] += weight
        self._unaudited += other._unaudited
        self._audits |= other._audits
        return self

    def counts(self) -> Counts:
        """The input of the totals."""
        counts = Counts(unaudited=self._unaudited, audits=sorted(self._audits.values()))
        for (code, by_model), weight in sorted(self._weights.items()):
            counts.coded[code] += float(weight)
            (counts.machine if by_model else counts.certain)[code] += float(weight)
        return counts
