"""How one classifier did, in sums that merge across folds and do not grow with the records."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import PairCounts, value_counts
from genreconf.analysis.coverage import Histogram
from genreconf.analysis.metrics import ratio, wilson
from genreconf.arrays import Array
from genreconf.reliability.strata import STRATA
from genreconf.training.doubts import Doubts

_RANKINGS = ("threshold", "meta")  # By the learner's own margin, and by the meta-classifier.
_WEIGHT_UNIT = 10**6  # Weights are summed in whole millionths, which add up in any order.


@dataclass
class Scorecard:
    """The sums of the rows that `Scorer.compare` makes.

    Attributes:
        targets: The accuracies for which the classifier has thresholds. Without any, every answer
            is `auto`.
        curves: For each way of ranking answers, how many of each confidence were right.
        auto: For each true class, the records that were coded automatically.
        auto_right: Those of them that were right.
        strata: The records by stratum and whether they were right.
        coded_at: For each target, the same of the records that were `auto` at it.
    """

    targets: tuple[float, ...]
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

    def add(self, scored: pa.RecordBatch) -> None:
        """Count scored records."""
        names, right = scored.schema.names, np.asarray(scored["right"])
        pairs = pa.table(scored).select(["true", "predicted"])
        self.counts.add(pairs.append_column("count", [np.ones(len(scored), np.int64)]))
        for ranking in _RANKINGS:
            if ranking in names:
                self.curves[ranking].add(np.asarray(scored[ranking]), right)
        self.doubts.add_scored(pa.table(scored).rename_columns({"true": "label"}))
        is_auto = np.asarray(pc.equal(scored["status"], "auto"))
        is_partial = pc.equal(scored["status"], "partial")
        self.auto.update(value_counts(scored["true"].filter(is_auto)))
        self.auto_right.update(value_counts(scored["true"].filter(is_auto & right)))
        strata = np.asarray(scored["stratum"])
        self.strata.update(_by_stratum(strata, right))
        for target in self.targets:
            is_coded = np.asarray(scored[f"auto_at_{target}"])
            self.coded_at[target].update(_by_stratum(strata[is_coded], right[is_coded]))
        self.totals.update(
            records=len(scored),
            suggested=scored["suggested"].true_count,
            partial=is_partial.true_count,
            partial_right=pc.and_(is_partial, scored["partial_right"]).true_count,
            invalid=scored["invalid"].true_count,
        )
        if "weight" in names:
            units = (np.asarray(scored["weight"]) * _WEIGHT_UNIT).round().astype(np.int64)
            self.totals.update(weight=sum(units.tolist()), weight_right=sum(units[right].tolist()))

    def merge(self, other: Self) -> Self:
        """Add the scores of other records."""
        self.counts.merge(other.counts)
        self.doubts.merge(other.doubts)
        self.totals.update(other.totals)
        self.auto.update(other.auto)
        self.auto_right.update(other.auto_right)
        self.strata.update(other.strata)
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
