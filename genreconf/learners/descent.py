"""What the learners that fit a softmax loss by stochastic gradient descent have in common."""

import math
from typing import ClassVar, Protocol

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import helper
from genreconf.learners.base import WEIGHT_UNIT, Examples, Learner, Targets

GROUP_WEIGHT = 0.4  # The weight of a group's score in a class's score. The class itself has 1.

_MAX_EPOCHS = 10
_MAX_WEIGHT = 16  # No example counts for more than this many records.
_NEGLIGIBLE = 0.003  # Classes less likely than this are not pushed down.


class Descent(Protocol):
    """A learner while it is being fitted, to all examples at once or to some at a time."""

    epochs: ClassVar[int]  # The fewest; small sets get more.

    @property
    def weights(self) -> tuple[Array, ...]:
        """Views of the matrices that `run` changes. The weights in a row move together."""

    def run(self, examples: Examples, visits: Array, steps: Array) -> None:
        """Take a step for each visit to an example, as `schedule` lists them."""

    def finish(self) -> Learner:
        """The fitted learner. This may use up the weights."""


def stage_weights(targets: Targets) -> Array:
    """The weight of each stage in a class's score. The first stage is the class itself."""
    return np.array([1] + [GROUP_WEIGHT] * (targets.paths.shape[1] - 1), np.float32)


def schedule(
    weights: Array, epochs: int, visits: float, seed: int, rates: tuple[float, float] = (1, 0)
) -> tuple[Array, Array]:
    """The order in which examples are visited, and step sizes that fall linearly between `rates`.

    An example with a high weight is visited more often. A small set gets more than `epochs` epochs,
    up to `visits` visits in all.
    """
    mass = np.minimum(weights / WEIGHT_UNIT, _MAX_WEIGHT)
    repeats = np.ceil(mass).astype(np.int64)
    epoch = np.repeat(np.arange(len(weights)), repeats)
    length = min(max(int(visits), epochs * len(epoch)), _MAX_EPOCHS * len(epoch))
    random = np.random.RandomState(seed)  # Its stream is frozen across NumPy versions.
    started = math.ceil(length / len(epoch)) if length else 1
    order = np.concatenate([random.permutation(epoch) for _ in range(started)])[:length]
    return order, np.linspace(*rates, len(order), endpoint=False) * (mass / repeats)[order]


@helper
def negative_gradient(scores: Array, true_class: int, margin: float, candidates: Array) -> Array:
    """Return the true and the likely classes, and set their `scores` to the negative gradient.

    `margin` is subtracted from the true class's score, so that training goes on until it leads by
    that much. The result is a slice of the buffer `candidates`, and is empty if no other class is
    likely.
    """
    scores[true_class] -= margin
    best = _maximum(scores)
    cutoff = best + np.float32(np.log(_NEGLIGIBLE))
    count = 0
    for column in range(len(scores)):
        candidates[np.uint64(count)] = column
        count += (scores[column] > cutoff) | (column == true_class)
    total = 0.0
    for candidate in candidates[:count]:
        scores[candidate] = np.exp(scores[candidate] - best)
        total += scores[candidate]
    min_odds, kept, total = min(_NEGLIGIBLE * total, 1.0), 0, 0.0
    for candidate in candidates[:count]:
        if scores[candidate] >= min_odds or candidate == true_class:
            candidates[kept] = candidate
            kept, total = kept + 1, total + scores[candidate]
    for candidate in candidates[:kept]:
        scores[candidate] = (candidate == true_class) - scores[candidate] / total
    return candidates[: kept if kept > 1 else 0]


@helper
def _maximum(scores: Array) -> np.float32:
    """The maximum. Positive floats compare like their bits, and an integer maximum vectorises."""
    bits, highest = scores.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        highest = max(highest, bits[index])
    maximum = np.int32(highest).view(np.float32) if highest else scores[0]
    for index in range(0 if highest else len(scores)):
        maximum = max(maximum, scores[index])
    return maximum
