"""What speaks for each candidate, by name. A meta-classifier stores the names that it takes.

Each meta-feature is records x candidates, or records x 1. To change one, give it a new name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from genreconf.arrays import Array, softmax
from genreconf.features.featuriser import Vectors
from genreconf.kernels import kernel
from genreconf.model.candidates import MemberScores

Named: TypeAlias = Iterator[tuple[str, Array]]


@dataclass(frozen=True)
class ScoreScale:
    """How a member's scores become meta-features.

    Attributes:
        temperature: Learners are overconfident, so their scores are divided by this.
        widest_gap: A score further than this behind the leader counts as this far.
        least_odds: Added to a candidate's probability, so that its logarithm is finite.
        least_support: The same for a group of candidates.
    """

    temperature: float = 2.0
    widest_gap: float = 50.0
    least_odds: float = 1e-3
    least_support: float = 0.01


def of_member(
    member: MemberScores, classes: Array, groupings: Sequence[Array], scale: ScoreScale
) -> Named:
    """What one member says of each candidate, and of the groups of classes that it belongs to."""
    gaps = np.maximum(member.gaps(classes), -scale.widest_gap)
    runner_up = np.sort(gaps, axis=1)[:, -2:][:, :1]
    yield "lead", np.where(gaps == 0, np.log1p(-runner_up), -np.log1p(-gaps))
    odds = softmax(gaps / scale.temperature)
    yield "odds", odds
    yield "log_odds", np.log(odds + scale.least_odds)
    scores = np.take_along_axis(member.scores, classes, axis=1)
    yield "score", np.arcsinh(np.maximum(scores, -scale.widest_gap))
    if member.similarities is not None:
        similarities = np.take_along_axis(member.similarities, classes, axis=1)
        yield "similarity", similarities
        yield "similarity_gap", similarities - similarities.max(axis=1, keepdims=True)
    for number, groups in enumerate(groupings):
        yield f"support{number}", np.log(support(groups[classes], odds) + scale.least_support)


def of_exact_matches(matches: Array) -> Named:
    """From the weight that each candidate has among the record's exact matches."""
    totals = matches.sum(axis=1, keepdims=True)
    yield "weight", np.log1p(matches)
    yield "share", matches / np.where(totals > 0, totals, 1)
    yield "found", totals > 0


def of_view(vectors: Vectors) -> Named:
    """How many terms a record has, and what share of each channel's are known."""
    yield "terms", np.log1p(vectors.terms.sum(axis=1, keepdims=True))
    for number, shares in enumerate((vectors.known / vectors.terms.clip(1)).T):
        yield f"known{number}", shares[:, None]


@kernel
def support(groups: Array, probabilities: Array) -> Array:
    """For each candidate, the summed probability of the record's candidates in the same group."""
    sums = np.zeros_like(probabilities)
    for row in range(len(groups)):
        for one in range(groups.shape[1]):
            for other in range(groups.shape[1]):
                same = np.float32(groups[row, one] == groups[row, other])
                sums[row, one] += same * probabilities[row, other]
    return sums
