"""Refuse the records that are least like the held-out ones.

Held-out answers say nothing of untrained classes, non-answers or another language, on which a
classifier can be confidently wrong. Four weak signals mark such records: low confidence, a high
chance that no candidate is right, a low score from the first member, and no near neighbour. Their
z-scores are summed, and the cut-off for the sum is set so as to refuse a few held-out records.

OCR reads too little of a scan for those signals to suffice. A model of scans adds two from the
layout: its score, and its distance from the centroid of the answer. It also refuses more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.fields import Fields
from genreconf.records import Record
from genreconf.reliability.answers import Answers
from genreconf.reliability.denials import KnownDenials
from genreconf.reliability.strata import IMAGE, OCR, STRATA

REFUSED_SHARE = 0.05  # Of held-out records.
SAFETY = 1.5  # Standard errors added to that share, since few records set a cut-off loosely.
REFUSED_SCANS = 0.16  # Scans of different genres overlap far more than texts do.
SHORTEST_SHARE = 0.003  # A text with fewer terms than all but this share of them is refused too.
LEAST_KNOWN_SHARE = 0.15  # So is one with a smaller share of known terms.

NO_FLOOR: Final = -1e30
CONFIDENCE_SIGNALS: Final = 2  # The number of signals that come before the meta-features.

_LEAST_CHANCE: Final = 1e-6
_SIMILARITY_WEIGHT = 2  # Of all similarities together. The other three signals overlap.
_SCORE_WEIGHTS = {"ridge": 1, "centroids": 2}  # Of the members that only a model of scans has.
_LEAST_SPREAD = 1e-4  # A signal that varies less than this says nothing.


@dataclass(frozen=True)
class Novelty:
    """A record is familiar if its signals' weighted sum reaches a cut, and each reaches its floor.

    Attributes:
        required: The fields that were hardly ever empty in training.
        denials: The denials that training saw, for each field where an unknown one is unfamiliar.
    """

    weights: Array  # (signals,)
    cuts: Array  # (strata,)
    floors: Array  # (strata, signals)
    required: tuple[str, ...] = ()
    least_known_share: float = LEAST_KNOWN_SHARE
    denials: tuple[KnownDenials, ...] = ()

    @classmethod
    def fit(
        cls,
        answers: Answers,
        names: Sequence[str],
        learners: Sequence[str],
        required: Sequence[str],
        denials: Sequence[KnownDenials] = (),
    ) -> "Novelty":
        """Fit to held-out answers whose meta-features have `names`, from these `learners`."""
        shares, signals = _shares(names, learners), _signals(answers)
        spreads = signals.std(axis=0) if len(signals) else 0 * shares
        weights = np.where(spreads > _LEAST_SPREAD, shares / spreads.clip(_LEAST_SPREAD), 0)
        cuts = np.full(len(STRATA), NO_FLOOR)
        floors = np.full((len(STRATA), len(weights)), NO_FLOOR)
        for stratum in np.unique(answers.stratum):
            in_stratum = signals[answers.stratum == stratum]
            error = math.sqrt(REFUSED_SHARE * (1 - REFUSED_SHARE) / len(in_stratum))
            refused = REFUSED_SHARE + SAFETY * error
            if stratum == OCR and "centroids" in learners:
                refused = max(refused, REFUSED_SCANS)
            cuts[stratum] = _lower_quantile((in_stratum * weights).sum(axis=1), refused)
            if "view0.terms" in names:
                length = CONFIDENCE_SIGNALS + names.index("view0.terms")
                floors[stratum, length] = _lower_quantile(in_stratum[:, length], SHORTEST_SHARE)
        return cls(weights, cuts, floors, tuple(required), denials=tuple(denials))

    @classmethod
    def without_evidence(cls, features: int) -> "Novelty":
        """The detector of a model that has no held-out answers. `features` counts meta-features."""
        floors = np.full((len(STRATA), CONFIDENCE_SIGNALS + features), NO_FLOOR)
        return cls(np.zeros(CONFIDENCE_SIGNALS + features), np.full(len(STRATA), NO_FLOOR), floors)

    def is_familiar(self, answers: Answers) -> Array:
        """Whether each answer is like enough to the held-out ones of its stratum."""
        signals = _signals(answers)
        return (
            ((signals * self.weights).sum(axis=1) >= self.cuts[answers.stratum])
            & (signals >= self.floors[answers.stratum]).all(axis=1)
            & (answers.known_share >= self.least_known_share)
        )

    def screen(self, answers: Answers, fields: Fields, strata: Array) -> Answers:
        """Give the answers their strata, and a score of zero where the record is unfamiliar."""
        answers = answers._replace(stratum=strata)
        is_familiar = self.is_familiar(answers) & ~self._lacks_a_field(fields, strata)
        for denials in self.denials:
            is_familiar &= ~denials.has_unknown(fields)
        return answers.restricted_to(is_familiar)

    def _lacks_a_field(self, fields: Fields, strata: Array) -> Array:
        """Whether a required field is empty. Pages without text have a stratum, and need none."""
        lacking = np.zeros(len(strata), bool)
        for name in self.required:
            if name in Record.texts:
                lacking |= (np.diff(fields.field(name).normalised.starts) == 0) & (strata != IMAGE)
            else:
                lacking |= np.diff(utf8_buffers(fields.batch[name])[1]) == 0
        return lacking


def _shares(names: Sequence[str], learners: Sequence[str]) -> Array:
    """Each signal's weight in the sum of z-scores."""
    scores = {f"member{n}.score": _SCORE_WEIGHTS.get(name, 0) for n, name in enumerate(learners)}
    scores["member0.score"] = 1
    is_similarity = np.array([name.endswith(".similarity") for name in names], bool)
    closeness = _SIMILARITY_WEIGHT * is_similarity / max(is_similarity.sum(), 1)
    return np.append(np.ones(CONFIDENCE_SIGNALS), [scores.get(n, 0) for n in names] + closeness)


def _signals(answers: Answers) -> Array:
    """Records x signals: the log odds of confidence, the surprisal of "none", meta-features."""
    confidence = answers.confidence.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    of_none = (1 - answers.probabilities.sum(axis=1)).clip(_LEAST_CHANCE)
    return np.column_stack(
        [np.log(confidence / (1 - confidence)), -np.log(of_none), answers.features]
    )


def _lower_quantile(values: Array, share: float) -> float:
    """The value that at most this share of the values lie below, if there are enough to tell."""
    return (
        float(np.quantile(values, share, method="lower")) if share * len(values) >= 1 else NO_FLOOR
    )
