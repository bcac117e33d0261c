"""Counts of a run's predictions, by status and reason."""

import math
from collections import Counter
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.inputs.read_stats import ReadStats
from genreconf.prediction.columns import AUTO, REJECTED, Prediction

# Records are unlike the training set if a share differs from the held-out one by both a factor and
# a number of standard errors.
_UNFAMILIAR_FACTOR = 2.0
_COVERAGE_FACTOR = 0.75
_STANDARD_ERRORS = 4.0


class PredictionCounts:
    """How many records were read, and how many got each status and reason."""

    def __init__(self, numbered: bool) -> None:
        self.read_stats = ReadStats(numbered)
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()

    def add(self, predictions: pa.RecordBatch) -> None:
        """Count a batch."""
        rows = Prediction(predictions)
        self.read_stats.add(predictions, pc.equal(rows.status, REJECTED))
        self.statuses += value_counts(rows.status)
        self.reasons += value_counts(rows.reason)

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.read_stats.merge(other.read_stats)
        self.statuses += other.statuses
        self.reasons += other.reasons
        return self

    def unlike_training(self, expected: dict[str, Any]) -> str | None:
        """How the records as a whole differ from the held-out ones, if they clearly do."""
        strata, reasons = expected.get("strata"), self.reasons
        unfamiliar = reasons["unfamiliar"] + reasons["unknown_words"]
        unsure = reasons["low_confidence"] + reasons["too_little_evidence"]
        scored = self.statuses[AUTO] + unfamiliar + unsure
        if not strata or not scored:
            return None
        usual = max(stratum["unfamiliar_share"] for stratum in strata.values())
        noise = _STANDARD_ERRORS * math.sqrt(0.25 / scored)
        if unfamiliar / scored > max(_UNFAMILIAR_FACTOR * usual, usual + noise):
            return f"{unfamiliar / scored:.1%} are unfamiliar, against {usual:.1%} held out"
        share, usual = self.statuses[AUTO] / scored, expected["auto_share"]
        if share < min(_COVERAGE_FACTOR * usual, usual - noise):
            return f"{share:.1%} are coded automatically, against {usual:.1%} held out"
        return None
