"""The meta-classifier: the probability that each candidate is the right code.

A small network scores every candidate from its clues. A softmax over a record's candidates and
one more outcome, "none of these", turns the scores into probabilities.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array
from genreconf.dense import add_product, aligned_zeros
from genreconf.kernels import kernel
from genreconf.threads import ordered_map

FOLDS = 3

_HIDDEN = 32
_BATCH = 64
_EPOCHS = 8
_FEWEST_STEPS = 300
_RATE = 0.01
_PRIOR = 10.0  # The precision of a normal prior on each weight.
_WIDEST = 6.0  # Clues are clipped this many deviations out, so that oddities stay in bounds.


@dataclass(frozen=True)
class MetaClassifier:
    """The mean of `FOLDS` networks, each fitted without one part of the out-of-fold answers.

    A network is one array. Its rows are each clue's weights, the biases, and the output weights.
    Its first `_HIDDEN` columns feed rectified units, and the last goes straight to the score.
    """

    means: Array
    scales: Array
    networks: Array

    @classmethod
    def fit(
        cls, clues: Array, present: Array, right: Array, folds: Array, seed: int
    ) -> tuple["MetaClassifier", Array]:
        """Fit to records x candidates x clues, with each record in one of `FOLDS` folds.

        Returns:
            The meta-classifier, and each record's probabilities from the network that did not
            learn from it.
        """
        some = slice(None, None, len(clues) // 4000 + 1)
        seen = clues[some][present[some]] if present[some].any() else np.zeros((1, clues.shape[2]))
        means, spreads = seen.mean(axis=0, dtype=np.float64), seen.std(axis=0, dtype=np.float64)
        scales = np.where(spreads > 1e-4, 1 / np.maximum(spreads, 1e-4), 0)
        networks = np.zeros((FOLDS, len(means) + 2, _HIDDEN + 1), np.float32)
        meta = cls(means.astype(np.float32), scales.astype(np.float32), networks)
        counts = present.sum(axis=1)
        records = clues, counts, meta.means, meta.scales
        held_out = np.zeros(present.shape, np.float32)

        def fit_fold(fold: int) -> None:
            network, random = networks[fold], np.random.RandomState([seed, fold])
            network[:-2, :-1] = random.normal(0, len(means) ** -0.5, (len(means), _HIDDEN))
            rows = np.flatnonzero((folds != fold) & (counts > 0))
            rest = np.flatnonzero(folds == fold)
            space = _workspace(clues)
            if len(rows):
                steps = max(_FEWEST_STEPS, _EPOCHS * len(rows) // _BATCH)
                batches = random.choice(rows, (steps, _BATCH))
                _train(network, records, right, batches, _PRIOR / len(rows), space)
            held_out[rest] = _predict(networks[fold : fold + 1], records, rest, space)

        list(ordered_map(fit_fold, range(FOLDS), threads=FOLDS))
        return meta, held_out

    def probabilities(self, clues: Array, present: Array) -> Array:
        """Records x candidates. What a row lacks of 1 is the chance that none is right."""
        records = clues, present.sum(axis=1), self.means, self.scales
        return _predict(self.networks, records, np.arange(len(clues)), _workspace(clues))


def _workspace(clues: Array) -> tuple[Array, ...]:
    """For a batch: candidates x inputs, the same transposed, and units x candidates."""
    candidates, inputs = _BATCH * clues.shape[1], clues.shape[2] + 1
    shapes = (candidates, inputs), (inputs, candidates), (_HIDDEN + 1, candidates)
    return tuple(aligned_zeros(*shape) for shape in shapes)


@kernel
def _load(records: tuple[Array, ...], batch: Array, space: tuple[Array, ...]) -> None:
    """Fill in a batch's inputs: the standardised clues, and a 1 for the biases."""
    (clues, _, means, scales), (inputs, transposed, _) = records, space
    widest, width = np.float32(_WIDEST), clues.shape[1]
    for place in range(len(batch) * width):
        given, own = clues[batch[place // width], place % width], inputs[place]
        for clue in range(len(given)):
            own[clue] = min(max((given[clue] - means[clue]) * scales[clue], -widest), widest)
        own[-1] = 1
    for clue in range(len(transposed)):
        for place in range(len(inputs)):
            transposed[clue, place] = inputs[place, clue]


@kernel
def _forward(network: Array, counts: Array, space: tuple[Array, ...]) -> Array:
    """Fill in the loaded batch's units, and give its records x candidates probabilities."""
    _, transposed, units = space
    units[:] = 0
    add_product(units, network[:-1].T.copy(), transposed)
    scores = units[_HIDDEN].copy()
    for unit in range(_HIDDEN):
        weight = network[-1, unit]
        for place in range(len(scores)):
            scores[place] += weight * max(units[unit, place], np.float32(0))
    probabilities = scores.reshape(_BATCH, -1)[: len(counts)]
    for row, count in enumerate(counts):
        _softmax_with_none(probabilities[row, :count])
        probabilities[row, count:] = 0
    return probabilities


@kernel
def _softmax_with_none(scores: Array) -> None:
    """Turn scores into probabilities, beside one more outcome that scores 0."""
    best = np.float32(0)
    for score in scores:
        best = max(best, score)
    total = np.exp(-best)
    for at in range(len(scores)):
        scores[at] = np.exp(scores[at] - best)
        total += scores[at]
    for at in range(len(scores)):
        scores[at] /= total


@kernel
def _predict(
    networks: Array, records: tuple[Array, ...], rows: Array, space: tuple[Array, ...]
) -> Array:
    """The networks' mean probabilities for some of the records."""
    sums = np.zeros((len(rows), records[0].shape[1]), np.float32)
    for first in range(0, len(rows), _BATCH):
        batch, own = rows[first : first + _BATCH], sums[first : first + _BATCH]
        _load(records, batch, space)
        for network in networks:
            own += _forward(network, records[1][batch], space)
    return sums / np.float32(len(networks))


@kernel
def _backward(network: Array, errors: Array, space: tuple[Array, ...], gradient: Array) -> None:
    """Add the gradient, given each candidate's error in the last `_forward`."""
    inputs, _, units = space
    for unit in range(len(units)):
        for place in range(len(errors)):
            units[unit, place] = errors[place] if units[unit, place] > 0 or unit == _HIDDEN else 0
    sums = np.zeros((len(units), inputs.shape[1]), np.float32)
    add_product(sums, units, inputs)
    for clue in range(inputs.shape[1]):
        gradient[clue, _HIDDEN] += sums[_HIDDEN, clue]
        for unit in range(_HIDDEN):
            gradient[clue, unit] += network[-1, unit] * sums[unit, clue]
            gradient[-1, unit] += network[clue, unit] * sums[unit, clue]


@kernel
def _train(
    network: Array,
    records: tuple[Array, ...],
    right: Array,
    batches: Array,
    decay: float,
    space: tuple[Array, ...],
) -> None:
    """Adam on the log loss, with a step that falls to zero."""
    mean, square = np.zeros_like(network), np.zeros_like(network)
    for step, batch in enumerate(batches):
        gradient = np.float32(decay) * network
        gradient[-2] *= np.float32(0.1)  # Biases are held more loosely.
        _load(records, batch, space)
        errors = (_forward(network, records[1][batch], space) - right[batch]) / np.float32(_BATCH)
        _backward(network, errors.ravel(), space, gradient)
        mean += np.float32(0.1) * (gradient - mean)
        square += np.float32(0.01) * (gradient * gradient - square)
        unbias = np.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        rate = np.float32(_RATE * (1 - step / len(batches)) * unbias)
        network -= rate * mean / (np.sqrt(square) + np.float32(1e-7))
        network *= np.abs(network) > 1e-12  # Unused weights would decay into slow denormals.
        mean *= np.abs(mean) > 1e-16
        square *= square > 1e-30
