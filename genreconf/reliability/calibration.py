"""What one stratum's held-out answers promise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genreconf.analysis.metrics import ratio, wilson
from genreconf.arrays import Array
from genreconf.reliability.answers import Answers
from genreconf.reliability.partial_codes import PartialCodes, choose_depths
from genreconf.reliability.thresholds import Bound


class Thresholds(NamedTuple):
    """The standing that whole and partial answers need."""

    whole: float
    partial: float


class Outcomes(NamedTuple):
    """Answers to held-out records, and the truth."""

    answers: Answers
    truth: Array  # (records,)
    weights: Array  # (records,)
    units: Array  # (records,) the same for records that may be right or wrong together
    text_keys: Array  # (records,) by which rules find them

    def take(self, rows: Array) -> "Outcomes":
        """Some of the records."""
        return Outcomes(self.answers.take(rows), *(column[rows] for column in self[1:]))

    def agreement(self, numbers: Array) -> Array:
        """Records x parts, given classes x parts: whether each part of the answer is right."""
        return numbers[self.answers.classes[:, 0]] == numbers[self.truth]


@dataclass(frozen=True)
class CalibrationSet:
    """How answers fared whose records neither the members nor the meta-classifier had seen."""

    score: Array  # (records,)
    right: Array  # (records,)
    weights: Array  # (records,)
    units: Array  # (records,) the same for records that may be right or wrong together
    classes: Array  # (records,) the answers
    text_keys: Array  # (records,) by which rules find them
    depth_confidence: Array  # (records, depths) of their partial codes
    depth_right: Array  # (records, depths)

    @classmethod
    def of(
        cls, outcomes: Outcomes, partial_codes: PartialCodes, numbers: Array
    ) -> "CalibrationSet":
        """`numbers` is classes x parts."""
        answers, depths = outcomes.answers, partial_codes.depths(outcomes.answers, numbers)
        return cls(
            score=answers.score,
            right=answers.classes[:, 0] == outcomes.truth,
            weights=outcomes.weights.astype(np.float32),
            units=np.unique(outcomes.units, return_inverse=True)[1].astype(np.int32),
            classes=answers.classes[:, 0].astype(np.int32),
            text_keys=outcomes.text_keys,
            depth_confidence=depths.confidence,
            depth_right=depths.right(outcomes.agreement(numbers)),
        )

    def take(self, rows: Array) -> "CalibrationSet":
        """Some of the records."""
        return CalibrationSet(*(column[rows] for column in vars(self).values()))

    def thresholds(self, bound: Bound, target: float, least: float) -> Thresholds:
        """The thresholds of whole answers, and of partial ones among those not coded whole.

        None is below `least`. That is 0 where the standing is a margin, and no probability.
        """

        def lowest(score: Array, right: Array, is_probability: bool) -> float:
            score = score * (score >= least)
            return bound.lowest_threshold(
                score, right, self.weights, self.units, target, is_probability=is_probability
            )

        whole = lowest(self.score, self.right, least > 0)
        confidence, right = self._partial(target)
        return Thresholds(whole, lowest(confidence * (self.score < whole), right, least > 0))

    def expectations(self, thresholds: Thresholds, target: float) -> dict[str, Any]:
        """The accuracy, and the shares that are coded at the thresholds."""
        auto = self.score >= thresholds.whole
        partial = ~auto & (self._partial(target)[0] >= thresholds.partial)

        def share(some: Array, among: Array | bool = True) -> float:
            weights = self.weights.astype(float) * among
            return float(ratio(weights[some].sum(), weights.sum()))

        records, accuracy = len(self.right), share(self.right)
        return {
            "records": records,
            "accuracy": accuracy,
            "accuracy_interval": wilson(accuracy * records, records).tolist(),
            "target_accuracy": target,
            "threshold": thresholds.whole,
            "auto_share": share(auto),
            "auto_accuracy": share(self.right, among=auto),
            "partial_share": share(partial),
            "unfamiliar_share": share(self.score == 0),
        }

    @property
    def standing(self) -> Array:
        """The former name of score."""
        return self.score

    def _partial(self, target: float) -> tuple[Array, Array]:
        """The confidence of each record's partial answer, and whether that was right."""
        if not self.depth_right.size:
            return np.zeros(len(self.right)), self.right
        chosen = np.arange(len(self.right)), choose_depths(self.depth_confidence, target)
        return self.depth_confidence[chosen], self.depth_right[chosen]
