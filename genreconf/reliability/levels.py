"""Answers at a level of the classification, from the probabilities of the whole codes below it.

The classes that share a code at the level form a branch. Its first class represents it, so arrays
keep referring to the model's classes by number.

Only the candidates have probabilities. When the right class is not among them, it is often still in
one of their branches. The *recovered share* says how often, and so how much of the probability of
"none of them" goes to the branches. Without it, confidence at a high level would be too low.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from genreconf.arrays import Array
from genreconf.coding.parts import groups_of
from genreconf.kernels import kernel
from genreconf.reliability.answers import Answers, rounded


def representatives(part_numbers: Array, depth: int, apart: Sequence[int] = ()) -> Array:
    """For each class, the first class with the same first `depth` parts, and then -1 for no class.

    `part_numbers` is classes x parts. Each of the classes `apart` is a branch by itself.
    """
    branches = groups_of(part_numbers, range(depth))
    branches[list(apart)] = -1 - np.arange(len(apart))
    _, firsts, numbers = np.unique(branches, return_index=True, return_inverse=True)
    return np.append(firsts[numbers], -1)


def summed(answers: Answers, representatives: Array, recovered_share: float = 0.0) -> Answers:
    """The answers with branches as candidates, each with the sum of its classes' probabilities.

    The `recovered_share` of the remaining probability is divided in proportion to those sums.
    """
    branches = representatives[answers.classes].astype(answers.classes.dtype, order="C")
    probabilities = answers.probabilities.astype(np.float32, order="C")
    first_branches = branches[:, 0].copy()
    _join_equal(branches, probabilities)
    if recovered_share:
        probabilities += recovered_share * (1 - _totals(probabilities)) * _shares(probabilities)
    confidence = rounded(probabilities[:, 0])
    return answers._replace(
        classes=branches,
        probabilities=probabilities,
        confidence=confidence,
        margin=answers.margin * (branches[:, 0] == first_branches),
        score=confidence * answers.is_familiar,
    )


def fit_recovered_share(answers: Answers, truth: Array, representatives: Array) -> float:
    """The recovered share that explains the held-out records whose class was no candidate."""
    is_missed = ~(answers.classes == truth[:, None]).any(axis=1)
    missed = summed(answers.take(is_missed), representatives)
    right = np.count_nonzero(missed.classes[:, 0] == representatives[truth[is_missed]])
    expected = math.fsum(_shares(missed.probabilities)[:, 0].tolist())
    return round(min(right / (expected + 1), 1.0), 2)  # The 1 keeps a few records from deciding.


def branch_scores(answers: Answers, classes: Array, representatives: Array | None) -> Array:
    """`Answers.score_of` at a level, or for whole codes if there are no `representatives`."""
    if representatives is None:
        return answers.score_of(classes)
    return summed(answers, representatives).score_of(representatives[classes])


def _totals(probabilities: Array) -> Array:
    """Each record's sum, as a column. It is added in the same order for any number of records."""
    return reduce(np.add, probabilities.T)[:, None].clip(max=1)


def _shares(probabilities: Array) -> Array:
    return probabilities / _totals(probabilities).clip(1e-12)


@kernel
def _join_equal(branches: Array, probabilities: Array) -> None:
    """In each row, add up equal branches and sort them, likeliest first. Ties keep their order."""
    width = branches.shape[1]
    for row in range(len(branches)):
        names, sums, count = branches[row], probabilities[row], 0
        for candidate in range(width):
            name, total, place = names[candidate], sums[candidate], 0
            if name < 0:
                continue
            while place < count and names[place] != name:
                place += 1
            if place < count:
                total += sums[place]
            else:
                count += 1
            while place and sums[place - 1] < total:
                names[place], sums[place] = names[place - 1], sums[place - 1]
                place -= 1
            names[place], sums[place] = name, total
        names[count:], sums[count:] = -1, 0
