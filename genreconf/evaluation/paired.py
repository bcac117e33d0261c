"""How the answers of two models differ on the same records."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.arrays import Array

SIGNIFICANCE = 0.05

_Z = 1.959963984540054  # For a 95% interval.


class Answered(NamedTuple):
    """What `predict` gives for some records."""

    codes: pa.Array
    is_auto: Array


class PairedCounts:
    """Counts of records by how an old and a new model answered them."""

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._by_code: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, labels: pa.Array, old: Answered, new: Answered) -> None:
        """Count more records."""
        old_right, new_right = (np.asarray(pc.equal(labels, side.codes)) for side in (old, new))
        is_changed = np.asarray(pc.not_equal(old.codes, new.codes))
        masks = {
            "old_right": old_right,
            "new_right": new_right,
            "only_old_right": old_right & ~new_right,
            "only_new_right": new_right & ~old_right,
            "changed": is_changed,
            "old_auto": old.is_auto,
            "new_auto": new.is_auto,
            "both_auto": old.is_auto & new.is_auto,
            "both_auto_changed": old.is_auto & new.is_auto & is_changed,
        }
        self._totals.update(records=len(labels))
        self._totals.update({name: int(mask.sum()) for name, mask in masks.items()})
        columns = {
            "true_count": labels,
            "old_count": old.codes,
            "new_count": new.codes,
            "gained": new.codes.filter(is_changed),
            "lost": old.codes.filter(is_changed),
        }
        for name, codes in columns.items():
            self._by_code[name].update(value_counts(codes))

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self._totals.update(other._totals)
        for name, counts in other._by_code.items():
            self._by_code[name].update(counts)
        return self

    def metrics(self) -> dict[str, Any]:
        """The counts, the new accuracy less the old with its 95% interval, and McNemar's test."""
        totals, records = self._totals, self._totals["records"]
        worse, better = totals["only_old_right"], totals["only_new_right"]
        low, high = difference_interval(worse, better, records)
        return dict(totals) | {
            "changed_share": totals["changed"] / records,
            "difference": (better - worse) / records,
            "difference_low": low,
            "difference_high": high,
            "p_value": mcnemar(worse, better),
        }

    def moves(self) -> list[dict[str, Any]]:
        """A row for each code that gained or lost a record, the greatest net change first."""
        gained, lost = self._by_code["gained"], self._by_code["lost"]
        rows = [
            {"class": code, "change": gained[code] - lost[code]}
            | {name: counts[code] for name, counts in self._by_code.items()}
            for code in gained.keys() | lost.keys()
        ]
        return sorted(rows, key=lambda row: (-abs(row["change"]), -row["gained"], row["class"]))


def mcnemar(worse: int, better: int) -> float:
    """The two-sided p-value of McNemar's exact test, from the records that one model has right."""
    from scipy.special import bdtr  # Slow to import.

    return min(1.0, 2 * float(bdtr(min(worse, better), worse + better, 0.5)))


def difference_interval(worse: int, better: int, records: int) -> tuple[float, float]:
    """The 95% interval of Agresti and Min (2005), which adds a half to each of the four cells."""
    total = records + 2
    difference = (better - worse) / total
    margin = _Z * math.sqrt(((worse + better + 1) / total - difference**2) / total)
    return max(difference - margin, -1.0), min(difference + margin, 1.0)
