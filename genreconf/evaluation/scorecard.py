"""How one classifier did, in sums that merge across folds and do not grow with the records."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from genreconf.analysis.counting import PairCounts, value_counts
from genreconf.analysis.coverage import Histogram
from genreconf.analysis.metrics import ratio, wilson
from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers, OptionalColumn, equals
from genreconf.prediction.columns import AUTO, PARTIAL
from genreconf.records import Record
from genreconf.reliability.strata import STRATA
from genreconf.training.doubts import Doubts

_WEIGHT_UNIT = 10**6  # Weights are summed in whole millionths, which add up in any order.


class Comparison(Declared):
    """A labelled record, compared with its prediction."""

    id = Column(pa.string())
    true = Column(pa.string())
    predicted = Column(pa.string())
    confidence = Numbers(pa.float64())
    status = Column(pa.string())
    text = OptionalColumn(pa.string())  # An excerpt, with `--examples`.
    weight = OptionalColumn(pa.float64())
    is_right = Numbers(pa.bool_())
    is_suggested = Numbers(pa.bool_())  # The label is among the suggestions.
    is_partial_right = Numbers(pa.bool_())
    is_invalid = Numbers(pa.bool_())
    doubt = Numbers(pa.float64())
    stratum = Numbers(pa.int8())
    margin = Numbers(pa.float64())
    probability = OptionalColumn(pa.float64())  # Only a meta-classifier gives one.
    auto_at = Numbers(pa.uint8())  # Bit i says whether the record is `auto` at the i-th target.


@dataclass
class Scorecard:
    """The sums of `Comparison` rows.

    Attributes:
        targets: The accuracies for which the classifier has thresholds. Without any, every answer
            is `auto`.
        by: The columns of `--by`.
        subgroups: The records by column, value, whether they were right, and whether `auto`.
        curves: Accuracy by the learner's margin (`threshold`) and by the probability (`meta`).
        auto: For each true class, the records that were coded automatically.
        auto_right: For each true class, the automatic codes that were right.
        strata: The records by stratum and whether they were right.
        coded_at: For each target, `strata` for the records that were `auto` at that target.
    """

    targets: tuple[float, ...]
    by: tuple[str, ...] = ()
    subgroups: Counter[tuple[str, str, bool, bool]] = field(default_factory=Counter)
    counts: PairCounts = field(default_factory=PairCounts)
    curves: dict[str, Histogram] = field(default_factory=lambda: defaultdict(Histogram))
    doubts: Doubts = field(default_factory=Doubts)
    totals: Counter[str] = field(default_factory=Counter)
    auto: Counter[str] = field(default_factory=Counter)
    auto_right: Counter[str] = field(default_factory=Counter)
    strata: Counter[tuple[str, bool]] = field(default_factory=Counter)
    coded_at: dict[float, Counter[tuple[str, bool]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def add(self, rows: Comparison) -> None:
        """Count compared records."""
        right, strata = rows.is_right, rows.stratum
        ones = np.ones(len(rows), np.int64)
        self.counts.add(pa.table({"true": rows.true, "predicted": rows.predicted, "count": ones}))
        self.curves["threshold"].add(rows.margin, right)
        if rows.probability is not None:
            self.curves["meta"].add(np.asarray(rows.probability), right)
        self.doubts.add_scored(pa.table(rows.batch).rename_columns({"true": "label"}))
        is_auto, is_partial = equals(rows.status, AUTO), equals(rows.status, PARTIAL)
        self.auto.update(value_counts(rows.true.filter(is_auto)))
        self.auto_right.update(value_counts(rows.true.filter(is_auto & right)))
        self.strata.update(_by_stratum(strata, right))
        for column, values in zip(self.by, Record(rows.batch).subgroups.values(), strict=True):
            table = pa.table({"value": values, "right": right, "auto": is_auto})
            counted = table.group_by(table.column_names).aggregate([([], "count_all")])
            for row in counted.to_pylist():
                self.subgroups[column, row["value"], row["right"], row["auto"]] += row["count_all"]
        for bit, target in enumerate(self.targets):
            is_coded = (rows.auto_at & (1 << bit)) > 0
            self.coded_at[target].update(_by_stratum(strata[is_coded], right[is_coded]))
        self.totals.update(
            records=len(rows),
            suggested=int(rows.is_suggested.sum()),
            partial=int(is_partial.sum()),
            partial_right=int((is_partial & rows.is_partial_right).sum()),
            invalid=int(rows.is_invalid.sum()),
        )
        if rows.weight is not None:
            units = (np.asarray(rows.weight) * _WEIGHT_UNIT).round().astype(np.int64)
            self.totals.update(weight=sum(units.tolist()), weight_right=sum(units[right].tolist()))

    def merge(self, other: Self) -> Self:
        """Add the scores of other records."""
        self.counts.merge(other.counts)
        self.doubts.merge(other.doubts)
        self.totals.update(other.totals)
        self.auto.update(other.auto)
        self.auto_right.update(other.auto_right)
        self.strata.update(other.strata)
        self.subgroups.update(other.subgroups)
        for target, coded in other.coded_at.items():
            self.coded_at[target].update(coded)
        for ranking, curve in other.curves.items():
            self.curves[ranking].merge(curve)
        return self

    def metrics(self, target: float) -> dict[str, Any]:
        """The measures that need more than counts."""
        totals, records = self.totals, self.totals["records"]
        metrics = _share("top5_accuracy", totals["suggested"], records)
        if totals["weight"]:
            metrics["weighted_accuracy"] = totals["weight_right"] / totals["weight"]
        for status, given, right in (
            ("auto", self.auto.total(), self.auto_right.total()),
            ("partial", totals["partial"], totals["partial_right"]),
        ):
            metrics[f"{status}_share"] = given / records
            if given:
                metrics |= _share(f"{status}_accuracy", right, given)
        metrics["aims_at_target"] = bool(self.targets)
        metrics["invalid_codes"] = totals["invalid"]
        metrics["reliability"] = {
            ranking: {"area": curve.area(), "coverage_at_target": curve.coverage_at(target)}
            for ranking, curve in self.curves.items()
        }
        if "meta" in self.curves:
            metrics["calibration_error"] = self.curves["meta"].calibration_error()
        return metrics

    def records_in(self, stratum: str) -> int:
        """How many records were of one of the `STRATA`."""
        return self.strata[stratum, True] + self.strata[stratum, False]

    def subgroup_table(self) -> pa.Table:
        """What was right, and what was coded, in each subgroup."""
        sums: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        for (column, value, is_right, is_auto), count in self.subgroups.items():
            right, auto = count * is_right, count * is_auto
            sums[self.by.index(column), value].update(
                records=count, right=right, auto=auto, auto_right=min(right, auto)
            )
        return pa.Table.from_pylist(
            [
                {"column": self.by[number], "value": value, **sums[number, value]}
                for number, value in sorted(sums)
            ]
        )

    def shares_coded(self) -> pa.Table:
        """What was coded at each target, in each stratum that had records."""
        rows = [
            {
                "stratum": stratum,
                "target": target,
                "records": self.records_in(stratum),
                "right": self.strata[stratum, True],
                "auto": coded[stratum, True] + coded[stratum, False],
                "auto_right": coded[stratum, True],
            }
            for stratum in STRATA
            for target, coded in self.coded_at.items()
            if self.records_in(stratum)
        ]
        return pa.Table.from_pylist(rows)


def _by_stratum(strata: Array, right: Array) -> dict[tuple[str, bool], int]:
    return {
        (name, is_right): int(np.count_nonzero((strata == number) & (right == is_right)))
        for number, name in enumerate(STRATA)
        for is_right in (True, False)
    }


def _share(name: str, part: int, total: int) -> dict[str, Any]:
    return {name: float(ratio(part, total)), f"{name}_interval": wilson(part, total).tolist()}
