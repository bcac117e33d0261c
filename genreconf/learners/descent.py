"""What the learners that fit a softmax loss by stochastic gradient descent have in common."""

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import helper
from genreconf.learners.base import WEIGHT_UNIT, Targets

GROUP_WEIGHT = 0.4  # The weight of a group's score in a class's score. The class itself has 1.

_MAX_EPOCHS = 10
_MAX_WEIGHT = 16  # No example counts for more than this many records.
_NEGLIGIBLE = 0.003  # Classes less likely than this are not pushed down.


def stage_weights(targets: Targets) -> Array:
    """The weight of each stage in a class's score. The first stage is the class itself."""
    return np.array([1] + [GROUP_WEIGHT] * (targets.paths.shape[1] - 1), np.float32)


def schedule(weights: Array, epochs: int, visits: int, seed: int) -> tuple[Array, Array]:
    """The order in which examples are visited, and step sizes that decay linearly to 0.

    An example with a high weight is visited more often. A small set gets more than `epochs` epochs,
    up to about `visits` visits in all.
    """
    mass = np.minimum(weights / WEIGHT_UNIT, _MAX_WEIGHT)
    repeats = np.ceil(mass).astype(np.int64)
    epoch = np.repeat(np.arange(len(weights)), repeats)
    epochs = int(np.clip(round(visits / max(len(epoch), 1)), epochs, _MAX_EPOCHS))
    random = np.random.RandomState(seed)  # Its stream is frozen across NumPy versions.
    order = np.concatenate([random.permutation(epoch) for _ in range(epochs)])
    return order, np.linspace(1, 0, len(order), endpoint=False) * (mass / repeats)[order]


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
