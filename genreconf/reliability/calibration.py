"""What the held-out answers promise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genreconf.analysis.metrics import ratio, wilson
from genreconf.arrays import Array
from genreconf.reliability.thresholds import lowest_threshold


class Thresholds(NamedTuple):
    """The confidence that whole and partial answers need for a target accuracy."""

    target: float
    whole: float
    partial: float


@dataclass(frozen=True)
class CalibrationSet:
    """How answers fared whose records neither the learners nor the meta-classifier had seen."""

    confidence: Array
    right: Array
    rung_confidence: Array
    rung_right: Array

    def thresholds(self, target: float) -> Thresholds:
        """Partial answers are bounded apart, among the records that are not coded whole."""
        whole = lowest_threshold(self.confidence, self.right, target)
        rest = self.confidence < whole
        confidence, right = self.rungs(target)
        return Thresholds(target, whole, lowest_threshold(confidence[rest], right[rest], target))

    def expectations(self, thresholds: Thresholds) -> dict[str, Any]:
        """The accuracy, and the shares that are coded at the thresholds."""
        records, auto = len(self.right), self.confidence >= thresholds.whole
        partial = ~auto & (self.rungs(thresholds.target)[0] >= thresholds.partial)
        return {
            "records": records,
            "accuracy": float(ratio(self.right.sum(), records)),
            "accuracy_interval": wilson(self.right.sum(), records).tolist(),
            "target_accuracy": thresholds.target,
            "auto_share": float(ratio(auto.sum(), records)),
            "auto_accuracy": float(ratio(self.right[auto].sum(), auto.sum())),
            "partial_share": float(ratio(partial.sum(), records)),
        }

    def rungs(self, target: float) -> tuple[Array, Array]:
        """The confidence of each record's partial answer, and whether that was right."""
        if not self.rung_right.size:
            return np.zeros(len(self.right)), self.right
        chosen = np.arange(len(self.right)), choose_rungs(self.rung_confidence, target)
        return self.rung_confidence[chosen], self.rung_right[chosen]


def choose_rungs(confidence: Array, target: float) -> Array:
    """Each record's highest rung that is likely enough by itself, or else its first."""
    return np.maximum((confidence >= target).sum(axis=1) - 1, 0)
