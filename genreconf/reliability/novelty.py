"""Refuse the records that are least like the held-out ones.

Held-out answers say nothing of untrained classes, non-answers or another language, on which a
classifier can be confidently wrong. Such records are both less certain and further from the
training records than most, so a score of the two is cut where it costs a few held-out ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, utf8_buffers
from genreconf.features.fields import Fields
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import IMAGE, STRATA

REFUSED_SHARE = 0.06  # Of held-out records.
LEAST_KNOWN_SHARE = 0.15  # A text with a smaller share of known terms is never reliable.


@dataclass(frozen=True)
class Novelty:
    """A record is familiar if its score reaches the cut of its stratum.

    Attributes:
        required: Fields that training hardly ever saw empty.
    """

    weights: Array  # (1 + meta-features,) of the log odds of confidence, and of the answer's own
    cuts: Array  # (strata,)
    required: tuple[str, ...] = ()
    least_known_share: float = LEAST_KNOWN_SHARE

    @classmethod
    def fit(cls, answers: Answers, names: Sequence[str], required: Sequence[str]) -> "Novelty":
        """From held-out answers, whose meta-features have these names."""
        signs, strata = _signs(answers), answers.stratum
        importance = np.array([1.0, *(1.0 * name.endswith(".similarity") for name in names)])
        spreads = signs.std(axis=0) if len(signs) else 0 * importance
        weights = np.where(spreads > 1e-4, importance / spreads.clip(1e-4), 0)
        scores = (signs * weights).sum(axis=1)
        cuts = np.zeros(len(STRATA))
        for stratum in np.unique(strata):
            cuts[stratum] = np.quantile(scores[strata == stratum], REFUSED_SHARE, method="lower")
        return cls(weights, cuts, tuple(required))

    def is_familiar(self, answers: Answers) -> Array:
        """Whether each answer is like enough to the held-out ones of its stratum."""
        scores = (_signs(answers) * self.weights).sum(axis=1)
        return (scores >= self.cuts[answers.stratum]) & (
            answers.known_share >= self.least_known_share
        )

    def _lacks_a_field(self, fields: Fields, strata: Array) -> Array:
        """Whether each record lacks a field that it should have. Scans need have no text."""
        lacking = np.zeros(len(strata), bool)
        for name in self.required:
            if name.startswith("text"):
                lacking |= (np.diff(fields.field(name).normalised.starts) == 0) & (strata != IMAGE)
            else:
                lacking |= np.diff(utf8_buffers(fields.batch[name])[1]) == 0
        return lacking

    def screen(self, answers: Answers, fields: Fields, strata: Array) -> Answers:
        """The answers in their strata, with no standing for the unfamiliar ones."""
        answers = answers._replace(stratum=strata)
        return answers.trusting(self.is_familiar(answers) & ~self._lacks_a_field(fields, strata))


def _signs(answers: Answers) -> Array:
    confidence = answers.confidence.clip(1e-6, 1 - 1e-6)
    return np.column_stack([np.log(confidence / (1 - confidence)), answers.features])
