"""Accuracy against coverage, and calibration, from a histogram of confidence."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from genreconf.analysis.metrics import ratio

BINS = 10_000
CURVE_POINTS = 200
CALIBRATION_BINS = 10


class Histogram:
    """Counts of wrong and right answers in each bin of confidence, of shape (`BINS`, 2)."""

    def __init__(self) -> None:
        self.counts = np.zeros((BINS, 2), np.int64)

    def add(self, confidence: NDArray[Any], right: NDArray[np.bool_]) -> None:
        """Count answers, given each answer's confidence and whether it is right."""
        bins = np.minimum((confidence * BINS).astype(np.int64), BINS - 1)
        self.counts += np.bincount(2 * bins + right, minlength=2 * BINS).reshape(BINS, 2)

    def merge(self, other: Self) -> Self:
        """Add another histogram to this one."""
        self.counts += other.counts
        return self

    def curve(self) -> pa.Table:
        """The accuracy of the most confident answers, as more and more of them are taken."""
        thresholds, coverage, accuracy = self._sweep()
        kept = np.unique(np.searchsorted(coverage, np.linspace(0, 1, CURVE_POINTS + 1)[1:]))
        points = {"threshold": thresholds, "coverage": coverage, "accuracy": accuracy}
        return pa.table(points).take(kept)

    def area(self) -> float:
        """The area under the curve: the mean accuracy over all coverages."""
        _, coverage, accuracy = self._sweep()
        return float((np.diff(coverage, prepend=0) * accuracy).sum())

    def coverage_at(self, target: float) -> float:
        """The largest coverage at which these answers reach the target accuracy, in hindsight."""
        _, coverage, accuracy = self._sweep()
        return float(coverage[accuracy >= target].max(initial=0))

    def calibration(self) -> pa.Table:
        """The mean confidence and the accuracy in each tenth of the scale that has answers."""
        by_tenth = self.counts.reshape(CALIBRATION_BINS, -1, 2)
        centres = ((np.arange(BINS) + 0.5) / BINS).reshape(CALIBRATION_BINS, -1)
        records = by_tenth.sum(axis=(1, 2))
        columns = {
            "confidence": ratio((by_tenth.sum(axis=2) * centres).sum(axis=1), records),
            "accuracy": ratio(by_tenth[:, :, 1].sum(axis=1), records),
            "records": records,
        }
        return pa.table(columns).filter(records > 0)

    def calibration_error(self) -> float:
        """The expected calibration error: the mean gap between confidence and accuracy."""
        confidence, accuracy, records = (column.to_numpy() for column in self.calibration())
        return float(np.average(abs(confidence - accuracy), weights=records))

    def _sweep(self) -> tuple[NDArray[np.float64], ...]:
        used = np.flatnonzero(self.counts.sum(axis=1))[::-1]
        taken = self.counts[used].cumsum(axis=0)
        records = taken.sum(axis=1)
        return used / BINS, records / records[-1], taken[:, 1] / records
