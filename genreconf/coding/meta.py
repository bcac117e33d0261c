"""The meta-classifier: the probability that each candidate is the right code.

A small network scores every candidate from its clues. A softmax over a record's candidates and
one more outcome, "none of these", turns the scores into probabilities.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, kernel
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
class Meta:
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
    ) -> tuple["Meta", Array]:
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
        inputs, counts = meta._inputs(clues), present.sum(axis=1)
        held_out = np.zeros(present.shape, np.float32)

        def fit_fold(fold: int) -> None:
            network, random = networks[fold], np.random.RandomState([seed, fold])
            network[:-2, :-1] = random.normal(0, len(means) ** -0.5, (len(means), _HIDDEN))
            rows, rest = np.flatnonzero((folds != fold) & (counts > 0)), folds == fold
            if len(rows):
                steps = max(_FEWEST_STEPS, _EPOCHS * len(rows) // _BATCH)
                batches = random.choice(rows, (steps, _BATCH))
                _train(network, inputs, counts, right, batches, _PRIOR / len(rows))
            held_out[rest] = _predict(network, inputs[rest], counts[rest])

        list(ordered_map(fit_fold, range(FOLDS), threads=FOLDS))
        return meta, held_out

    def probabilities(self, clues: Array, present: Array) -> Array:
        """Records x candidates. What a row lacks of 1 is the chance that none is right."""
        inputs, counts = self._inputs(clues), present.sum(axis=1)
        return np.sum([_predict(net, inputs, counts) for net in self.networks], axis=0) / FOLDS

    def _inputs(self, clues: Array) -> Array:
        inputs = (clues - self.means) * self.scales
        return np.clip(inputs, -_WIDEST, _WIDEST, out=inputs)


@kernel
def _forward(network: Array, inputs: Array, units: Array, probabilities: Array) -> None:
    """One record: fill in each candidate's units and probability."""
    best = np.float32(0)
    for candidate in range(len(inputs)):
        own = units[candidate]
        for unit in range(len(own)):
            own[unit] = network[-2, unit]
        for clue in range(inputs.shape[1]):
            value = inputs[candidate, clue]
            for unit in range(len(own)):
                own[unit] += value * network[clue, unit]
        score = own[_HIDDEN]
        for unit in range(_HIDDEN):
            own[unit] = max(own[unit], np.float32(0))
            score += own[unit] * network[-1, unit]
        probabilities[candidate], best = score, max(best, score)
    total = np.exp(-best)
    for candidate in range(len(inputs)):
        probabilities[candidate] = np.exp(probabilities[candidate] - best)
        total += probabilities[candidate]
    for candidate in range(len(inputs)):
        probabilities[candidate] /= total


@kernel
def _predict(network: Array, inputs: Array, counts: Array) -> Array:
    probabilities = np.zeros(inputs.shape[:2], np.float32)
    units = np.empty((inputs.shape[1], network.shape[1]), np.float32)
    for row in range(len(inputs)):
        _forward(network, inputs[row, : counts[row]], units, probabilities[row])
    return probabilities


@kernel
def _backward(network: Array, clues: Array, units: Array, error: float, gradient: Array) -> None:
    """One candidate: add its share of the gradient. `units` is used up."""
    for unit in range(_HIDDEN):
        gradient[-1, unit] += error * units[unit]
        units[unit] = error * network[-1, unit] * np.float32(units[unit] > 0)
    units[_HIDDEN] = error
    for unit in range(len(units)):
        gradient[-2, unit] += units[unit]
    for clue in range(len(clues)):
        value = clues[clue]
        for unit in range(len(units)):
            gradient[clue, unit] += value * units[unit]


@kernel
def _train(
    network: Array, inputs: Array, counts: Array, right: Array, batches: Array, decay: float
) -> None:
    """Adam on the log loss, with a step that falls to zero."""
    mean, square = np.zeros_like(network), np.zeros_like(network)
    units = np.empty((inputs.shape[1], network.shape[1]), np.float32)
    probabilities = np.empty(inputs.shape[1], np.float32)
    for step, batch in enumerate(batches):
        gradient = np.float32(decay) * network
        gradient[-2] *= np.float32(0.1)  # Biases are held more loosely.
        for row in batch:
            _forward(network, inputs[row, : counts[row]], units, probabilities)
            for one in range(counts[row]):
                error = np.float32((probabilities[one] - right[row, one]) / len(batch))
                _backward(network, inputs[row, one], units[one], error, gradient)
        mean += np.float32(0.1) * (gradient - mean)
        square += np.float32(0.01) * (gradient * gradient - square)
        unbias = np.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        rate = np.float32(_RATE * (1 - step / len(batches)) * unbias)
        network -= rate * mean / (np.sqrt(square) + np.float32(1e-7))
        network *= np.abs(network) > 1e-12  # Unused weights would decay into slow denormals.
        mean *= np.abs(mean) > 1e-16
        square *= square > 1e-30
