"""What became of the records that were coded."""

import math
from collections import Counter
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.inputs.read_stats import ReadStats

_UNLIKE = 2.0  # An intake is unlike training if this many times the expected share is unfamiliar,
_FEWER_CODED = 0.75  # or if under this much of the expected share is coded automatically,
_CLEARLY = 4.0  # by at least so many standard errors.


class Outcome:
    """How many records were read, and how many got each status and reason."""

    def __init__(self, numbered: bool) -> None:
        self.read_stats = ReadStats(numbered)
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()

    def add(self, predictions: pa.RecordBatch) -> None:
        """Count a batch."""
        self.read_stats.add(predictions, pc.equal(predictions["status"], "rejected"))
        self.statuses += value_counts(predictions["status"])
        self.reasons += value_counts(predictions["reason"])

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
        judged = self.statuses["auto"] + unfamiliar + unsure
        if not strata or not judged:
            return None
        usual = max(own["unfamiliar_share"] for own in strata.values())
        noise = _CLEARLY * math.sqrt(0.25 / judged)
        if unfamiliar / judged > max(_UNLIKE * usual, usual + noise):
            return f"{unfamiliar / judged:.1%} are unfamiliar, against {usual:.1%} held out"
        share, usual = self.statuses["auto"] / judged, expected["auto_share"]
        if share < min(_FEWER_CODED * usual, usual - noise):
            return f"{share:.1%} are coded automatically, against {usual:.1%} held out"
        return None
