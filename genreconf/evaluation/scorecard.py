"""Score predictions against labels, in sums that merge across workers and folds."""

from collections import Counter
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import PairCounts, or_no_answer
from genreconf.analysis.coverage import Histogram
from genreconf.analysis.metrics import ratio, wilson
from genreconf.coding.parts import Template
from genreconf.model.model import Model
from genreconf.model.reliability import Answers
from genreconf.training.doubts import Doubts, doubt_rows


class Predicting(Protocol):
    """What is scored: a `Coder`, or the plain chain."""

    @property
    def model(self) -> Model:
        """The model to whose classes the answers refer."""

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """Predictions, and the answers behind them."""


class Scorecard:
    """How one classifier did on labelled records."""

    def __init__(self, coder: Predicting) -> None:
        self._coder = coder
        self.counts = PairCounts()
        self.curves = {"threshold": Histogram()}
        if coder.model.reliability.meta:
            self.curves["meta"] = Histogram()
        self._aims = coder.model.reliability.thresholds is not None
        self.doubts = Doubts()
        self.tallies: Counter[str] = Counter()

    def add(self, batch: pa.RecordBatch) -> None:
        """Predict and score usable records."""
        predictions, answers = self._coder.code(batch)
        labels, predicted = batch["label"], predictions["predicted"]
        right = np.asarray(pc.equal(labels, predicted))
        ones = np.ones(len(batch), np.int64)
        self.counts.add(
            pa.table({"true": labels, "predicted": or_no_answer(predicted), "count": ones})
        )
        for name, curve in self.curves.items():
            curve.add(answers.confidence if name == "meta" else answers.margin, right)
        self.doubts.add(doubt_rows(batch), answers, pa.array(self._coder.model.classes))
        suggestions = predictions["suggestions"]
        suggested = pc.equal(suggestions.flatten(), labels.take(suggestions.value_parent_indices()))
        is_auto = np.asarray(pc.equal(predictions["status"], "auto"))
        is_partial = pc.equal(predictions["status"], "partial")
        partials = predictions["partial"].filter(is_partial), labels.filter(is_partial)
        self.tallies.update(
            records=len(batch),
            top5=suggested.true_count,
            auto=int(is_auto.sum()),
            auto_right=int(right[is_auto].sum()),
            partial=is_partial.true_count,
            partial_right=self._agreeing(*(column.to_pylist() for column in partials)),
            invalid=pc.equal(predictions["reason"], "invalid_code").true_count,
        )
        if "weight" in batch.schema.names:  # In whole millionths, which add up in any order.
            weights = (np.asarray(batch["weight"]) * 1e6).round().astype(np.int64).astype(object)
            self.tallies.update(weight=weights.sum(), weight_right=weights[right].sum())

    def merge(self, other: Self) -> Self:
        """Add the scores of other records."""
        self.counts.merge(other.counts)
        self.doubts.merge(other.doubts)
        self.tallies.update(other.tallies)
        for name, curve in self.curves.items():
            curve.merge(other.curves[name])
        return self

    def metrics(self, target: float) -> dict[str, Any]:
        """The measures that need more than counts."""
        tallies, records = self.tallies, self.tallies["records"]
        metrics = _share("top5_accuracy", tallies["top5"], records)
        if tallies["weight"]:
            metrics["weighted_accuracy"] = tallies["weight_right"] / tallies["weight"]
        for status in "auto", "partial":
            metrics[f"{status}_share"] = tallies[status] / records
            if tallies[status]:
                metrics |= _share(f"{status}_accuracy", tallies[f"{status}_right"], tallies[status])
        metrics["aims_at_target"] = self._aims
        metrics["invalid_codes"] = tallies["invalid"]
        metrics["reliability"] = {
            name: {"area": curve.area(), "coverage_at_target": curve.coverage_at(target)}
            for name, curve in self.curves.items()
        }
        if "meta" in self.curves:
            metrics["calibration_error"] = self.curves["meta"].calibration_error()
        return metrics

    def detached(self) -> Self:
        """The finished scores, no longer holding on to the model."""
        vars(self).pop("_coder", None)
        return self

    def __getstate__(self) -> dict[str, object]:
        return vars(self.detached())

    def _agreeing(self, partials: list[str], labels: list[str]) -> int:
        """How many partial answers show only parts that the label has too."""
        if not partials:
            return 0
        split = Template(str(self._coder.model.parts)).split
        return sum(
            count
            for (partial, label), count in Counter(zip(partials, labels, strict=True)).items()
            if (truth := split(label))
            and all(
                shown == true or shown[:1] == "?"
                for shown, true in zip(split(partial) or (), truth, strict=True)
            )
        )


def _share(name: str, part: int, total: int) -> dict[str, Any]:
    return {name: float(ratio(part, total)), f"{name}_interval": wilson(part, total).tolist()}
