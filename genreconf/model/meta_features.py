"""The named evidence for each candidate. A meta-classifier stores the names that it takes.

Each meta-feature is records x candidates, or records x 1. To change one, give it a new name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from genreconf.arrays import Array
from genreconf.errors import UserError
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
    """What one member says of each candidate, and of the groups of classes that it belongs to.

    The member's scores are `narrowed`, and each grouping has the group of every candidate.
    """
    gaps = np.maximum(member.gaps(classes), -scale.widest_gap)
    is_best = gaps == 0
    runner_up = np.where(is_best, -scale.widest_gap, gaps).max(axis=1, keepdims=True)
    runner_up *= (is_best.sum(axis=1, keepdims=True) == 1) & (classes.shape[1] > 1)
    yield "lead", np.log1p(-runner_up) * is_best - np.log1p(-gaps)
    odds = np.exp(gaps / scale.temperature)
    odds /= reduce(np.add, odds.T)[:, None]  # In the same order for any number of records.
    yield "odds", odds
    yield "log_odds", np.log(odds + scale.least_odds)
    yield "score", np.arcsinh(np.maximum(member.scores, -scale.widest_gap))
    if (similarities := member.similarities) is not None:
        yield "similarity", similarities
        yield "similarity_gap", similarities - similarities.max(axis=1, keepdims=True)
    for number, groups in enumerate(groupings):
        yield f"support{number}", np.log(support(groups, odds) + scale.least_support)


def of_exact_matches(matches: Array) -> Named:
    """Meta-features from each candidate's weight among the record's exact matches."""
    totals = matches.sum(axis=1, keepdims=True)
    yield "weight", np.log1p(matches)
    yield "share", matches / np.where(totals > 0, totals, 1)
    yield "found", totals > 0


def of_view(vectors: Vectors) -> Named:
    """How many terms a record has, and what share of each channel's are known."""
    yield "terms", np.log1p(vectors.terms.sum(axis=1, keepdims=True))
    for number, shares in enumerate((vectors.known / vectors.terms.clip(1)).T):
        yield f"known{number}", shares[:, None]


def stacked(features: Named, names: Sequence[str], shape: tuple[int, ...]) -> Array:
    """Records x candidates, which is `shape`, x the named meta-features, stored by column."""
    by_column = np.empty((*shape, len(names)), np.float32, order="F")
    missing = set(names)
    for name, values in features:
        if name in missing:
            by_column[:, :, names.index(name)] = values
            missing.remove(name)
    if missing:
        raise UserError(f"The model needs the meta-feature {min(missing)!r}. Upgrade genreconf.")
    return by_column


def support(groups: Array, probabilities: Array) -> Array:
    """For each candidate, the summed probability of the record's candidates in the same group."""
    return _support(np.ascontiguousarray(groups.T), np.ascontiguousarray(probabilities.T)).T


@kernel
def _support(groups: Array, probabilities: Array) -> Array:
    """`support`, for arrays of candidates x records."""
    sums = np.zeros_like(probabilities)
    for candidate in range(len(groups)):
        for other in range(len(groups)):
            for row in range(groups.shape[1]):
                same = np.float32(groups[candidate, row] == groups[other, row])
                sums[candidate, row] += same * probabilities[other, row]
    return sums
