"""Answer a text that training saw from the codes that its training records had.

The members have memorised such a text, so their confidence in it means nothing. What counts is how
that text's records were coded. With n(c) of its n records in class c, the next one is too with
probability (n(c) + a p(c)) / (n + a). The prior p(c) is the confidence that c got while the text
was held out, and its strength a is fitted to the texts that repeat.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np

from genreconf.arrays import Array, run_starts
from genreconf.kernels import kernel
from genreconf.reliability.answers import Answers, rounded
from genreconf.reliability.strata import SEEN

_TINY: Final = 1e-5  # Probabilities in single precision are not to be divided by less.
_TRAILING_BITS: Final = np.uint64(48)


@dataclass(frozen=True)
class SeenTexts:
    """An entry for each text and class, by rising key and then falling count.

    Attributes:
        picks: Whether a text gets its commonest class. If not, the learner's answer is only scored.
        by_margin: Whether the confidence that is published stays the learner's margin.
    """

    keys: Array  # (entries,) `Fields.dedup_keys`
    classes: Array  # (entries,)
    counts: Array  # (entries,) of records
    priors: Array  # (entries,) 0 if it was not the answer, or the text was never held out
    strength: float
    picks: bool
    by_margin: bool

    def plus(self, keys: Array, classes: Array, counts: Array, priors: Array) -> "SeenTexts":
        """Add more records. A text that is already listed keeps its priors."""
        priors = np.concatenate([self.priors, priors * ~np.isin(keys, self.keys)])
        counts = np.concatenate([self.counts, counts])
        keys, classes = np.append(self.keys, keys), np.append(self.classes, classes)
        by_pair = np.lexsort((classes, keys))
        keys, classes = keys[by_pair], classes[by_pair]
        firsts = run_starts(keys, classes)
        keys, classes, priors = keys[firsts], classes[firsts], priors[by_pair][firsts]
        counts = np.add.reduceat(counts[by_pair], firsts)
        order = np.lexsort((-counts, keys))
        return replace(
            self,
            keys=keys[order],
            classes=classes[order].astype(np.int32),
            counts=counts[order].astype(np.float32),
            priors=priors[order].astype(np.float32),
        )

    def merged(self, representatives: Array) -> "SeenTexts":
        """The same records by branch. A branch has the highest prior of its classes."""
        order = np.argsort(-self.priors, kind="stable")
        columns = self.keys, representatives[self.classes], self.counts, self.priors
        none = self.keys[:0], self.classes[:0], self.counts[:0], self.priors[:0]
        empty = SeenTexts(*none, self.strength, self.picks, by_margin=False)
        return empty.plus(*(column[order] for column in columns))

    def entries(self, keys: Array) -> tuple[Array, Array]:
        """Where each text's entries start and end."""
        return _entries(self.keys, self._buckets, keys)

    @cached_property
    def _buckets(self) -> Array:
        """Where the keys with each value of their leading bits start, and then their end."""
        leading = (self.keys >> _TRAILING_BITS).astype(np.int64)
        sizes = np.bincount(leading, minlength=1 << 64 - int(_TRAILING_BITS))
        return np.append(0, sizes.cumsum())

    def evidence(self, keys: Array, candidates: Array) -> tuple[Array, Array, Array]:
        """Records x candidates counts and priors, and each record's total count."""
        return _of_candidates(
            *self.entries(keys), candidates, self.classes, self.counts, self.priors
        )

    def revise(self, answers: Answers, keys: Array) -> Answers:
        """Rescore the answers to seen texts from the codes of their training records."""
        firsts, ends = self.entries(keys)
        rows = np.flatnonzero((ends > firsts) & ~np.isnan(answers.known_share))
        if not len(rows):
            return answers
        classes = answers.classes[rows]
        if self.picks:
            classes = _including(classes, self.classes[firsts[rows]])
        counts, priors, totals = self.evidence(keys[rows], classes)
        # The prior mass that remains is shared among unseen codes, as the model ranks them.
        model_probabilities = np.where(
            classes == answers.classes[rows], answers.probabilities[rows], 0
        )
        of_seen_codes = (model_probabilities * (counts > 0)).sum(axis=1, keepdims=True)
        remainder = (1 - priors.sum(axis=1, keepdims=True)).clip(0) / (1 - of_seen_codes).clip(
            _TINY
        )
        priors = np.where(counts > 0, priors, model_probabilities * remainder)
        if self.picks:
            classes, counts, priors = commonest_first(classes, counts, priors)
        probabilities = posterior(counts, priors, totals, self.strength)
        confidence = rounded(probabilities[:, 0])
        score = confidence * (counts[:, 0] > 0)
        margin = answers.margin[rows] * (classes[:, 0] == answers.classes[rows, 0])
        revised = Answers(*(column.copy() for column in answers))
        revised.classes[rows], revised.probabilities[rows] = classes, probabilities
        revised.confidence[rows] = margin if self.by_margin else confidence
        revised.margin[rows], revised.score[rows] = margin, score
        revised.stratum[rows], revised.is_familiar[rows] = SEEN, classes[:, 0] >= 0
        revised.held_out_score[rows] = rounded(priors[:, 0] * (counts[:, 0] > 0))
        return revised


def posterior(counts: Array, priors: Array, totals: Array, strength: float) -> Array:
    """Records x candidates probabilities, from counts and priors of that shape, and totals."""
    return ((counts + strength * priors) / (totals[:, None] + strength)).astype(np.float32)


def commonest_first(classes: Array, counts: Array, priors: Array) -> tuple[Array, Array, Array]:
    """Three records x candidates arrays, by falling count and then prior. Ties keep their order."""
    order = np.lexsort((-priors, -counts), axis=1)
    classes, counts, priors = (
        np.take_along_axis(array, order, 1) for array in (classes, counts, priors)
    )
    return classes, counts, priors


def _including(classes: Array, wanted: Array) -> Array:
    """Each record's candidates, with the `wanted` class in last place if it was missing."""
    missing = ~(classes == wanted[:, None]).any(axis=1)
    classes[missing, -1] = wanted[missing]
    return classes


@kernel
def _entries(listed: Array, buckets: Array, keys: Array) -> tuple[Array, Array]:
    """Search only a key's bucket. A search of all keys would wait for memory at most steps."""
    firsts, ends = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for at, key in enumerate(keys):
        bucket = np.int64(key >> _TRAILING_BITS)
        first, end = buckets[bucket], buckets[bucket + 1]
        while first < end:
            middle = (first + end) // 2
            first, end = (middle + 1, end) if listed[middle] < key else (first, middle)
        while end < len(listed) and listed[end] == key:
            end += 1
        firsts[at], ends[at] = first, end
    return firsts, ends


@kernel
def _of_candidates(
    firsts: Array, ends: Array, candidates: Array, classes: Array, counts: Array, priors: Array
) -> tuple[Array, Array, Array]:
    """Each candidate's count and prior among its record's entries, and the sum of their counts."""
    candidate_counts, candidate_priors = np.zeros(candidates.shape), np.zeros(candidates.shape)
    totals = np.zeros(len(candidates))
    for row in range(len(candidates)):
        for entry in range(firsts[row], ends[row]):
            totals[row] += counts[entry]
            for place in range(candidates.shape[1]):
                if candidates[row, place] == classes[entry]:
                    candidate_counts[row, place], candidate_priors[row, place] = (
                        counts[entry],
                        priors[entry],
                    )
    return candidate_counts, candidate_priors, totals
