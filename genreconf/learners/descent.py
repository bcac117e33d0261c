"""What the learners that descend a softmax loss have in common."""

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel
from genreconf.learners.base import WEIGHT_UNIT, Targets

GROUP_WEIGHT = 0.4  # How much a group of classes counts, beside the class's own target.

_MOST_EPOCHS = 10
_HEAVIEST = 16  # No example counts for more than this many records.
_NEGLIGIBLE = 0.003  # Classes less likely than this are not pushed down.


def stage_weights(targets: Targets) -> Array:
    """What each stage counts for in a class's score. The first stage is the class itself."""
    return np.array([1] + [GROUP_WEIGHT] * (targets.paths.shape[1] - 1), np.float32)


def schedule(weights: Array, epochs: int, visits: int, seed: int) -> tuple[Array, Array]:
    """The examples to visit, and a step for each that falls from 1 to 0.

    A heavy example is visited more often. A small set gets more epochs, up to about `visits`.
    """
    mass = np.minimum(weights / WEIGHT_UNIT, _HEAVIEST)
    repeats = np.ceil(mass).astype(np.int64)
    epoch = np.repeat(np.arange(len(weights)), repeats)
    epochs = int(np.clip(round(visits / max(len(epoch), 1)), epochs, _MOST_EPOCHS))
    random = np.random.RandomState(seed)  # Its stream is frozen across NumPy versions.
    order = np.concatenate([random.permutation(epoch) for _ in range(epochs)])
    return order, np.linspace(1, 0, len(order), endpoint=False) * (mass / repeats)[order]


@kernel
def pulls(scores: Array, truth: int, margin: float, rivals: Array) -> Array:
    """The true class and its likely rivals. Their scores become the loss's downhill slopes.

    The true class is handicapped by `margin`, so that training goes on until it leads by that.
    """
    scores[truth] -= margin
    best = _highest(scores)
    floor = best + np.float32(np.log(_NEGLIGIBLE))
    count = 0
    for column in range(len(scores)):
        rivals[np.uint64(count)] = column
        count += (scores[column] > floor) | (column == truth)
    total = 0.0
    for rival in rivals[:count]:
        scores[rival] = np.exp(scores[rival] - best)
        total += scores[rival]
    floor, kept, total = min(_NEGLIGIBLE * total, 1.0), 0, 0.0
    for rival in rivals[:count]:
        if scores[rival] >= floor or rival == truth:
            rivals[kept] = rival
            kept, total = kept + 1, total + scores[rival]
    for rival in rivals[:kept]:
        scores[rival] = (rival == truth) - scores[rival] / total
    return rivals[: kept if kept > 1 else 0]


@kernel
def _highest(scores: Array) -> np.float32:
    """The maximum. Positive floats compare like their bits, and an integer maximum vectorises."""
    bits, highest = scores.view(np.int32), np.int32(0)
    for at in range(len(bits)):
        highest = max(highest, bits[at])
    return np.int32(highest).view(np.float32) if highest else scores.max()
