"""The meta-classifier: the probability that each candidate is the right code.

A small network scores every candidate from its features. A softmax over a record's candidates and
one more outcome, "none of these", turns the scores into probabilities.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.dense import LINE, add_product, aligned_zeros, clear
from genreconf.kernels import helper, kernel
from genreconf.threads import ordered_map

FOLDS = 3

_HIDDEN = 32  # Units. Twice as many are no more accurate.
_BATCH = 64  # Records.
_EPOCHS = 8
_FEWEST_STEPS = 300  # Small sets need more epochs than that to settle.
_RATE = 0.01  # Adam's first step size.
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_PRIOR = 10.0  # The precision of a normal prior on each weight.
_BIAS_PRIOR = 0.1  # Of that, for the biases.
_WIDEST = 6.0  # Features are clipped this many deviations out, so that oddities stay in bounds.
_SCALING_RECORDS = 4000  # Enough for the features' means and deviations.
_LEAST_SPREAD = 1e-4  # A feature that varies less than this is ignored.


@dataclass(frozen=True)
class MetaClassifier:
    """The mean of `FOLDS` networks, each fitted without one part of the out-of-fold answers.

    A network is one array. Its rows are each feature's weights, the biases, and the output weights.
    Its last column goes straight to the score, and the others feed rectified units.
    """

    features: tuple[str, ...]
    means: Array  # (features,)
    scales: Array  # (features,)
    networks: Array  # (folds, features + 2, units + 1)
    widest: float = _WIDEST

    @classmethod
    def fit(
        cls,
        names: tuple[str, ...],
        features: Array,
        *,
        present: Array,
        right: Array,
        weights: Array,
        folds: Array,
        seed: int,
    ) -> tuple["MetaClassifier", Array]:
        """Fit to records x candidates x features, with each record in one of `FOLDS` folds.

        Returns:
            The meta-classifier, and each record's probabilities from the network that did not
            learn from it.
        """
        sample = slice(None, None, len(features) // _SCALING_RECORDS + 1)
        sampled = (
            features[sample][present[sample]]
            if present[sample].any()
            else np.zeros((1, len(names)))
        )
        means, spreads = (
            sampled.mean(axis=0, dtype=np.float64),
            sampled.std(axis=0, dtype=np.float64),
        )
        scales = np.where(spreads > _LEAST_SPREAD, 1 / np.maximum(spreads, _LEAST_SPREAD), 0)
        networks = np.zeros((FOLDS, len(names) + 2, _HIDDEN + 1), np.float32)
        meta = cls(names, means.astype(np.float32), scales.astype(np.float32), networks)
        records = meta.records(features, present)
        held_out = np.zeros(present.shape, np.float32)

        def fit_fold(fold: int) -> None:
            network, random = networks[fold], np.random.RandomState([seed, fold])
            network[:-2, :-1] = random.normal(0, len(names) ** -0.5, (len(names), _HIDDEN))
            rows = np.flatnonzero((folds != fold) & (records.counts > 0) & (weights > 0))
            in_fold = np.flatnonzero(folds == fold)
            space = meta.workspace(features)
            if len(rows):
                steps = max(_FEWEST_STEPS, _EPOCHS * len(rows) // _BATCH)
                chances = weights[rows] / weights[rows].sum()
                batches = random.choice(rows, (steps, _BATCH), p=chances)
                buffers = np.zeros((3, *network.shape), np.float32)
                _train(network, records, right, batches, _PRIOR / len(rows), space, *buffers)
            held_out[in_fold] = _summed(networks[fold : fold + 1], records, in_fold, space)

        list(ordered_map(fit_fold, range(FOLDS), threads=FOLDS))
        return meta, held_out

    def without_fold(self, fold: int) -> "MetaClassifier":
        """Only the network that did not learn from the records of this fold."""
        return replace(self, networks=self.networks[fold : fold + 1])

    def probabilities(self, features: Array, present: Array) -> Array:
        """Records x candidates. What a row lacks of 1 is the chance that none is right."""
        records, rows = self.records(features, present), np.arange(len(features))
        sums = _summed(self.networks, records, rows, self.workspace(features))
        return sums / np.float32(len(self.networks))

    def records(self, features: Array, present: Array) -> "_Records":
        """Bundle the features with their scaling, in the form that the kernels take."""
        counts = present.sum(axis=1)
        return _Records(features, counts, self.means, self.scales, np.float32(self.widest))

    def workspace(self, features: Array) -> "_Workspace":
        """Buffers for one batch of records with these features."""
        candidates, inputs = _BATCH * features.shape[1], features.shape[2] + 1
        units, padded = self.networks.shape[2], inputs + -inputs % LINE
        return _Workspace(
            inputs=aligned_zeros(candidates, padded),
            transposed=aligned_zeros(inputs, candidates),
            weights=aligned_zeros(units, inputs),
            units=aligned_zeros(units, candidates),
            outputs=aligned_zeros(_BATCH, features.shape[1]),
            sums=aligned_zeros(units, padded),
        )


class _Records(NamedTuple):
    features: Array  # (records, candidates, features)
    counts: Array  # (records,) how many candidates each has
    means: Array  # (features,)
    scales: Array  # (features,)
    widest: np.float32


class _Workspace(NamedTuple):
    inputs: Array  # (a batch's candidates, features + 1 and padding)
    transposed: Array  # (features + 1, a batch's candidates)
    weights: Array  # (units + 1, features + 1): the network's first layer, transposed
    units: Array  # (units + 1, a batch's candidates)
    outputs: Array  # (a batch's records, candidates): scores, then probabilities, then errors
    sums: Array  # (units + 1, features + 1 and padding): the errors times the inputs


@helper
def _standardised(
    value: np.float32, mean: np.float32, scale: np.float32, widest: np.float32
) -> np.float32:
    return min(max((value - mean) * scale, -widest), widest)


@helper
def _load_transposed(records: _Records, batch: Array, transposed: Array) -> None:
    """Fill in only what `_forward` takes, from features that are best stored by column."""
    features, _, means, scales, widest = records
    width = np.uint64(features.shape[1])
    for feature in range(len(means)):
        mean, scale = means[feature], scales[feature]
        for candidate in range(width):
            for at in range(np.uint64(len(batch))):
                given = features[np.uint64(batch[at]), candidate, feature]
                transposed[feature, at * width + candidate] = _standardised(
                    given, mean, scale, widest
                )
    for place in range(transposed.shape[1]):
        transposed[-1, place] = 1


@helper
def _load(records: _Records, batch: Array, space: _Workspace) -> None:
    """Fill in a batch's inputs: the standardised features, and a 1 for the biases."""
    (features, _, means, scales, widest), inputs, transposed = (
        records,
        space.inputs,
        space.transposed,
    )
    width = features.shape[1]
    for place in range(len(batch) * width):
        given, standardised = features[batch[place // width], place % width], inputs[place]
        for at in range(len(given)):
            standardised[at] = _standardised(given[at], means[at], scales[at], widest)
        standardised[len(given)] = 1
    for feature in range(len(transposed)):
        for place in range(len(inputs)):
            transposed[feature, place] = inputs[place, feature]


@helper
def _forward(network: Array, counts: Array, batch: Array, space: _Workspace) -> None:
    """Fill in the loaded batch's units, and its probabilities as the outputs."""
    weights, units, outputs = space.weights, space.units, space.outputs
    for unit in range(len(weights)):
        for feature in range(weights.shape[1]):
            weights[unit, feature] = network[feature, unit]
    clear(units)
    add_product(units, weights, space.transposed)
    scores = outputs.reshape(outputs.size)
    for place in range(len(scores)):
        scores[place] = units[-1, place]
    for unit in range(len(units) - 1):
        weight = network[-1, unit]
        for place in range(len(scores)):
            scores[place] += weight * max(units[unit, place], np.float32(0))
    for row in range(len(batch)):
        _softmax_with_none(outputs[row], counts[batch[row]])


@helper
def _softmax_with_none(scores: Array, count: int) -> None:
    """Turn the first `count` scores into probabilities, beside one more outcome that scores 0."""
    best = np.float32(0)
    for at in range(count):
        best = max(best, scores[at])
    total = np.exp(-best)
    for at in range(len(scores)):
        scores[at] = np.exp(scores[at] - best) if at < count else np.float32(0)
        total += scores[at]
    for at in range(count):
        scores[at] /= total


@kernel
def _summed(networks: Array, records: _Records, rows: Array, space: _Workspace) -> Array:
    """The sum of the networks' probabilities, for some of the records."""
    sums = np.zeros((len(rows), records.features.shape[1]), np.float32)
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        _load_transposed(records, batch, space.transposed)
        for number in range(len(networks)):
            _forward(networks[number], records.counts, batch, space)
            for row in range(len(batch)):
                for candidate in range(sums.shape[1]):
                    sums[first + row, candidate] += space.outputs[row, candidate]
    return sums


@helper
def _backward(network: Array, space: _Workspace, gradient: Array) -> None:
    """Add the gradient, once the outputs of the last `_forward` are replaced by their errors."""
    units, sums, errors = space.units, space.sums, space.outputs.reshape(space.outputs.size)
    for unit in range(len(units)):
        for place in range(len(errors)):
            units[unit, place] = errors[place] if units[unit, place] > 0 or unit == _HIDDEN else 0
    clear(sums)
    add_product(sums, units, space.inputs)
    for feature in range(len(network) - 1):
        gradient[feature, _HIDDEN] += sums[_HIDDEN, feature]
        for unit in range(_HIDDEN):
            gradient[feature, unit] += network[-1, unit] * sums[unit, feature]
            gradient[-1, unit] += network[feature, unit] * sums[unit, feature]


@helper
def _flushed(value: np.float32, least: float) -> np.float32:
    """Zero in place of a tiny value. Unused weights would otherwise decay into slow denormals."""
    return value if abs(value) > least else np.float32(0)


@kernel
def _train(
    network: Array,
    records: _Records,
    right: Array,
    batches: Array,
    decay: float,
    space: _Workspace,
    gradient: Array,
    means: Array,
    squares: Array,
) -> None:
    """Adam on the log loss, with a step that falls to zero. The last three start as zeros."""
    outputs = space.outputs
    for step in range(len(batches)):
        batch = batches[step]
        _load(records, batch, space)
        _forward(network, records.counts, batch, space)
        for row in range(_BATCH):
            for candidate in range(outputs.shape[1]):
                error = outputs[row, candidate] - np.float32(right[batch[row], candidate])
                outputs[row, candidate] = error / np.float32(_BATCH)
        for row in range(len(network)):
            share = np.float32(_BIAS_PRIOR if row == len(network) - 2 else 1)
            for unit in range(network.shape[1]):
                gradient[row, unit] = np.float32(decay) * network[row, unit] * share
        _backward(network, space, gradient)
        unbias = np.sqrt(1 - _SQUARE_MOMENTUM ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
        rate = np.float32(_RATE * (1 - step / len(batches)) * unbias)
        for row in range(len(network)):
            for unit in range(network.shape[1]):
                slope, mean, square = gradient[row, unit], means[row, unit], squares[row, unit]
                mean += np.float32(1 - _MOMENTUM) * (slope - mean)
                square += np.float32(1 - _SQUARE_MOMENTUM) * (slope * slope - square)
                change = rate * mean / (np.sqrt(square) + np.float32(1e-7))
                network[row, unit] = _flushed(network[row, unit] - change, 1e-12)
                means[row, unit] = _flushed(mean, 1e-16)
                squares[row, unit] = _flushed(square, 1e-30)
