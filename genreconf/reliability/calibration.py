"""One stratum's calibration set: the held-out answers from which its thresholds are set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from genreconf.analysis.metrics import ratio, wilson
from genreconf.arrays import Array
from genreconf.reliability.answers import Answers, rounded
from genreconf.reliability.levels import summed
from genreconf.reliability.partial_codes import PartialCodes, choose_depths
from genreconf.reliability.subgroups import Subgroups
from genreconf.reliability.thresholds import Bound


class Thresholds(NamedTuple):
    """The lowest score at which a whole answer, and a partial one, is accepted."""

    whole: float
    partial: float


class Outcomes(NamedTuple):
    """Answers to held-out records, and their true classes."""

    answers: Answers
    truth: Array  # (records,)
    weights: Array  # (records,)
    clusters: Array  # (records,) equal for records whose errors may be correlated
    text_keys: Array  # (records,) the keys by which rules look their texts up
    cells: Array  # (records,) their subgroups

    def take(self, rows: Array) -> "Outcomes":
        """Some of the records."""
        return Outcomes(self.answers.take(rows), *(column[rows] for column in self[1:]))

    def agreement(self, part_numbers: Array) -> Array:
        """Records x parts, given classes x parts: whether each part of the answer is right."""
        return part_numbers[self.answers.classes[:, 0]] == part_numbers[self.truth]


class Branching(NamedTuple):
    """How the classes are joined at one level."""

    representatives: Array  # (classes + 1,) of the branches whose probabilities are added up
    codes: Array  # (classes + 1,) equal for classes with the same code at this level
    can_be_auto: Array  # (classes,) by representative
    recovered_share: float = 0.0


@dataclass(frozen=True)
class CalibrationSet:
    """The outcomes of records that neither the members nor the meta-classifier were fitted to."""

    score: Array  # (records,)
    right: Array  # (records,)
    weights: Array  # (records,)
    clusters: Array  # (records,) equal for records whose errors may be correlated
    classes: Array  # (records,) the answers
    text_keys: Array  # (records,) the keys by which rules look their texts up
    depth_confidence: Array  # (records, depths) of their partial codes
    depth_right: Array  # (records, depths)
    level_score: Array  # (records, levels) of the answer at each level above whole codes
    level_right: Array  # (records, levels)
    subgroups: Array  # (records, columns of `--by`) the numbers of their values

    @classmethod
    def of(
        cls,
        outcomes: Outcomes,
        partial_codes: PartialCodes,
        *,
        part_numbers: Array,
        can_be_auto: Array,
        levels: Sequence[Branching],
        subgroups: Subgroups,
    ) -> "CalibrationSet":
        """Keep what the thresholds need of some outcomes. `part_numbers` is classes x parts.

        An answer whose class cannot be `auto` gets a score of zero, so it lowers no threshold.
        """
        level_score = np.zeros((len(outcomes.truth), len(levels)), np.float32)
        level_right = np.zeros(level_score.shape, bool)
        for number, level in enumerate(levels):
            at_level = summed(outcomes.answers, level.representatives, level.recovered_share)
            best = at_level.classes[:, 0]
            level_score[:, number] = at_level.score * level.can_be_auto[best]
            level_right[:, number] = level.codes[best] == level.codes[outcomes.truth]
        answers = outcomes.answers.restricted_to(can_be_auto[outcomes.answers.classes[:, 0]])
        depths = partial_codes.depths(answers, part_numbers)
        return cls(
            score=answers.score,
            right=answers.classes[:, 0] == outcomes.truth,
            weights=outcomes.weights.astype(np.float32),
            clusters=np.unique(outcomes.clusters, return_inverse=True)[1].astype(np.int32),
            classes=answers.classes[:, 0].astype(np.int32),
            text_keys=outcomes.text_keys,
            depth_confidence=depths.confidence,
            depth_right=depths.right(outcomes.agreement(part_numbers)),
            level_score=level_score,
            level_right=level_right,
            subgroups=subgroups.numbers_in(outcomes.cells),
        )

    def at_depth(self, depth: int) -> "CalibrationSet":
        """The outcomes of the codes' first `depth` parts. Higher levels are their partial codes."""
        scores, right = self.level_score[:, : depth - 1], self.level_right[:, : depth - 1]
        return replace(
            self,
            score=rounded(self.level_score[:, depth - 1]),
            right=self.level_right[:, depth - 1].copy(),
            depth_confidence=scores.copy(),
            depth_right=right.copy(),
            level_score=scores.copy(),
            level_right=right.copy(),
        )

    def take(self, rows: Array) -> "CalibrationSet":
        """Some of the records."""
        return CalibrationSet(*(column[rows] for column in vars(self).values()))

    def thresholds(self, bound: Bound, target: float, floor: float) -> Thresholds:
        """The threshold for whole answers, and that for partial ones among the remaining records.

        No threshold is below `floor`. Pass 0 if the score is a margin rather than a probability.
        """

        def lowest(score: Array, right: Array, is_probability: bool) -> float:
            score = score * (score >= floor)
            return bound.lowest_threshold(
                score, right, self.weights, self.clusters, target, is_probability=is_probability
            )

        whole = lowest(self.score, self.right, floor > 0)
        confidence, right = self._partial(target)
        return Thresholds(whole, lowest(confidence * (self.score < whole), right, floor > 0))

    def expectations(self, thresholds: Thresholds | Array, target: float) -> dict[str, Any]:
        """The accuracy, and the shares that are coded at thresholds, which may differ by record."""
        for_whole, for_partial = thresholds
        auto = self.score >= for_whole
        partial = ~auto & (self._partial(target)[0] >= for_partial)

        def share(is_counted: Array, among: Array | bool = True) -> float:
            weights = self.weights.astype(float) * among
            return float(ratio(weights[is_counted].sum(), weights.sum()))

        records, accuracy = len(self.right), share(self.right)
        return {
            "records": records,
            "accuracy": accuracy,
            "accuracy_interval": wilson(accuracy * records, records).tolist(),
            "target_accuracy": target,
            "threshold": float(np.min(for_whole)),
            "auto_share": share(auto),
            "auto_accuracy": share(self.right, among=auto),
            "partial_share": share(partial),
            "unfamiliar_share": share(self.score == 0),
        }

    def _partial(self, target: float) -> tuple[Array, Array]:
        """The confidence of each record's partial answer, and whether that was right."""
        if not self.depth_right.size:
            return np.zeros(len(self.right)), self.right
        chosen = np.arange(len(self.right)), choose_depths(self.depth_confidence, target)
        return self.depth_confidence[chosen], self.depth_right[chosen]
