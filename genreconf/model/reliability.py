"""Choose each record's answer, and decide whether it can be trusted."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from genreconf.arrays import Array, softmax
from genreconf.model.candidates import Candidates
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.calibration import CalibrationSet, Thresholds

LEAST_FAMILIAR = 0.15  # A text with a smaller share of known terms is never reliable.
FEWEST_TO_PICK = 100

_DECIMALS = 6


class Answers(NamedTuple):
    """Each record's candidates with the answer first and -1 last, and how sure it is.

    `margin` is the learner's own confidence, from the gap between its two best scores.
    """

    classes: Array
    probabilities: Array
    confidence: Array
    margin: Array
    known_share: Array

    @property
    def trusted(self) -> Array:
        """The records whose text is familiar enough for their confidence to count."""
        return self.known_share >= LEAST_FAMILIAR

    @property
    def standing(self) -> Array:
        """The confidence that thresholds are applied to: zero if the text is too strange."""
        return self.confidence * self.trusted


class OutOfFold(NamedTuple):
    """Out-of-fold candidates and their true classes.

    `units` are keys that keep a group in one fold of the meta-classifier. A record that is not
    real is a document with its text or its image taken away: it teaches the meta-classifier what
    to make of a scan or a text file, and has no say in the thresholds. Nor has a record that is not
    `is_unseen`, because it helped to tune the learners.
    """

    candidates: Candidates
    truth: Array
    units: Array
    is_real: Array
    is_unseen: Array


class Ladder(NamedTuple):
    """Ever more complete partial answers: rung r shows the parts `parts[:, : r + 1]`."""

    parts: Array
    confidence: Array


@dataclass(frozen=True)
class Reliability:
    """Turns candidates into answers.

    Attributes:
        meta: Without it, or with `by_margin`, confidence is the learner's margin.
        arbiter: Decides close calls, if several kinds of feature are combined.
        picks: Whether the meta-classifier chooses the answer, or only judges the learner's.
        leading: The parts that mean something without the others.
    """

    meta: MetaClassifier | None = None
    arbiter: TieBreaker | None = None
    picks: bool = False
    by_margin: bool = False
    leading: Array = field(default_factory=lambda: np.zeros(0, bool))
    held_out: CalibrationSet | None = None
    thresholds: Thresholds | None = None

    @classmethod
    def fit(
        cls,
        lessons: OutOfFold,
        numbers: Array,
        reliability: str,
        picks: bool,
        target: float,
        seed: int,
    ) -> tuple["Reliability", Answers]:
        """Learn from out-of-fold candidates, and return the real records' answers too.

        `numbers` is classes x parts.
        """
        meta, arbiter, probabilities = None, None, None
        folds, real = lessons.units % FOLDS, np.flatnonzero(lessons.is_real)
        candidates, truth = lessons.candidates, lessons.truth
        if picks or reliability == "meta":
            right = candidates.classes == truth[:, None]
            meta, probabilities = MetaClassifier.fit(
                candidates.clues, candidates.classes >= 0, right, folds, seed
            )
            probabilities = probabilities[real]
        if len(real) < len(truth):
            candidates, truth, folds = candidates.take(real), truth[real], folds[real]
        # With few right candidates to learn from, the learners' joint ranking is the better guide.
        picks &= int((candidates.classes == truth[:, None]).sum()) >= FEWEST_TO_PICK
        if picks and probabilities is not None and candidates.by_kind.shape[2]:
            arbiter = TieBreaker.fit(candidates, truth)
            for own in (folds == fold for fold in range(FOLDS)):
                blind = TieBreaker.fit(candidates.take(~own), truth[~own])
                probabilities[own] = blind.decide(candidates.take(own), probabilities[own])
        judge = cls(meta, arbiter, picks, by_margin=reliability == "threshold")
        answers = judge._answers(candidates, probabilities)
        if reliability == "none":
            return judge, answers
        agree = numbers[answers.classes[:, 0]] == numbers[truth]
        judge = replace(judge, leading=_leading_parts(agree, numbers[truth]))
        ladder = judge.ladder(answers, numbers)
        rung_right = np.logical_and.accumulate(np.take_along_axis(agree, ladder.parts, 1), axis=1)
        right = answers.classes[:, 0] == truth
        outcomes = answers.standing, right, ladder.confidence, rung_right
        held_out = CalibrationSet(*(column[lessons.is_unseen[real]] for column in outcomes))
        return replace(judge, held_out=held_out, thresholds=held_out.thresholds(target)), answers

    def expectations(self) -> dict[str, Any]:
        """What the held-out answers promise, if there are any."""
        return (
            self.held_out.expectations(self.thresholds) if self.held_out and self.thresholds else {}
        )

    def aiming_at(self, target: float) -> "Reliability":
        """The same judge with the thresholds for another target accuracy."""
        if self.held_out is None or (self.thresholds and self.thresholds.target == target):
            return self
        return replace(self, thresholds=self.held_out.thresholds(target))

    def answers(self, candidates: Candidates) -> Answers:
        """Rank the candidates of new records."""
        present = candidates.classes >= 0
        probabilities = self.meta.probabilities(candidates.clues, present) if self.meta else None
        if self.arbiter and probabilities is not None:
            probabilities = self.arbiter.decide(candidates, probabilities)
        return self._answers(candidates, probabilities)

    def ladder(self, answers: Answers, numbers: Array) -> Ladder:
        """Add the answer's parts one by one, each time the one that keeps it likeliest."""
        records, parts = len(answers.classes), numbers.shape[1]
        rungs = max(parts - 1, 0)
        ladder = Ladder(np.zeros((records, rungs), np.int64), np.zeros((records, rungs), "f4"))
        same = numbers[answers.classes] == numbers[answers.classes[:, :1]]
        odds, rows = answers.probabilities * answers.trusted[:, None], np.arange(records)
        used = np.zeros((records, parts), bool)
        for rung in range(rungs):
            likelihood = (same * odds[:, :, None]).sum(axis=1)
            part = np.where(used if rung else ~self.leading, -1, likelihood).argmax(axis=1)
            ladder.parts[:, rung], ladder.confidence[:, rung] = part, likelihood[rows, part]
            used[rows, part] = True
            odds = odds * same[rows, :, part]
        return ladder

    def _answers(self, candidates: Candidates, probabilities: Array | None) -> Answers:
        classes, scores = candidates.classes, candidates.scores
        present = classes >= 0
        gap = -np.sort(scores, axis=1)[:, -2] if scores.shape[1] > 1 else np.ones(len(scores))
        margin = _rounded(gap / (1 + gap) * present[:, 0])
        if probabilities is None:
            probabilities = softmax(scores) * present
        if self.picks:
            rank = np.where(present, -probabilities - 2 * candidates.settled, 1)
            order = np.argsort(rank, axis=1, kind="stable")
            classes, probabilities, scores = (
                np.take_along_axis(column, order, 1) for column in (classes, probabilities, scores)
            )
        margin *= scores[:, 0] == 0  # The learner gives no lead to an answer that is not its own.
        confidence = _rounded(probabilities[:, 0]) if self.meta and not self.by_margin else margin
        return Answers(classes, probabilities, confidence, margin, candidates.known_share)


def _rounded(confidence: Array) -> Array:
    return confidence.astype(np.float64).round(_DECIMALS).clip(0, 1)


def _leading_parts(agree: Array, true_values: Array) -> Array:
    """The first part, and the facets: parts that are well predicted even where it is wrong."""
    leading = np.arange(agree.shape[1]) == 0
    for part in range(1, len(leading)):
        lost = ~agree[:, 0]
        guessed = np.bincount(true_values[lost, part], minlength=1).max()
        leading[part] = (~agree[lost, part]).sum() < 0.6 * (lost.sum() - guessed)
    return leading
