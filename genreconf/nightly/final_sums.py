"""What the totals need of the final rows."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.nightly.coding import working_columns
from genreconf.nightly.decisions import UNDECIDED
from genreconf.nightly.totals import Audit, Counts

_EXACT = pa.decimal128(38, 12)  # Sums of these do not depend on their order.


class FinalSums:
    """Adds up what a `Join` gives."""

    def __init__(self) -> None:
        self.decided_by: Counter[str] = Counter()
        self.rejected = 0
        self._weights: dict[tuple[str, str | None], Fraction] = defaultdict(Fraction)
        self._unaudited: Counter[str] = Counter()
        self._audited: set[tuple[str, str, float]] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch."""
        working = working_columns(batch)
        weights = working["weight"].cast(_EXACT, safe=False)
        table = pa.table({"code": batch["code"], "machine": working["machine"], "weight": weights})
        sums = table.group_by(["code", "machine"], use_threads=False).aggregate([("weight", "sum")])
        for row in sums.to_pylist():
            self._weights[row["code"] or UNDECIDED, row["machine"]] += Fraction(row["weight_sum"])
        self._unaudited += value_counts(batch["date"].filter(working["machine"].is_valid()))
        columns = working["audit"], batch["date"], working["weight"]
        audited = (column.filter(working["audit"].is_valid()).to_pylist() for column in columns)
        self._audited.update(zip(*audited, strict=True))
        self.decided_by += value_counts(batch["decided_by"])
        self.decided_by[UNDECIDED] += pc.equal(batch["code"], "").true_count
        self.rejected += working["is_rejected"].true_count

    def merge(self, other: Self) -> Self:
        """Add the sums of other rows."""
        self.decided_by += other.decided_by
        self.rejected += other.rejected
        for codes, weight in other._weights.items():
            self._weights[codes] += weight
        self._unaudited += other._unaudited
        self._audited |= other._audited
        return self

    def counts(self, audits: dict[str, tuple[str, str]]) -> Counts:
        """Given the machine's and the auditor's code of each audit, by its name."""
        counts = Counts(unaudited=self._unaudited)
        for code, machine in sorted(self._weights, key=str):
            weight = float(self._weights[code, machine])
            counts.coded[code] += weight
            if machine is None:
                counts.certain[code] += weight
            else:
                counts.machine[machine] += weight
        # An audit counts once, even if its record is repeated.
        once = {name: (date, weight) for name, date, weight in sorted(self._audited)}
        counts.audits += [Audit(*row, *audits[name]) for name, row in once.items()]
        return counts
