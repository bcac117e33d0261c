"""Kaptein's chain: one subclass at a time, each given the values before it.

Step k has a classifier of its own, whose attributes are the terms joined with the earlier values,
so its targets are the groups of classes that share the first k subclasses. From the second step
on it also has the terms alone, pooled over all earlier values: that is how a facet is learned.
A beam keeps the best few prefixes that lead to real codes. It ranks them by the weighted sum of
their steps' scores, so a later step can overrule an earlier one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genreconf.arrays import Array, Matrix, softmax
from genreconf.coding.parts import groups_of
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, Learner, Targets, best_columns, keep_best

BEAM = 32

_RIVALS = 24  # Stage weights are fitted on this many classes per record.
_DETAILED = 0.7  # Groups nearly as many as the classes teach a joint model nothing new.
_WIDEST_GAP = 50  # A rival further than this behind the true class counts as this far.
_LABEL_NOISE = 1e-3  # The least likelihood of a label, so that a wrong one cannot rule the fit.
_PRIOR = 10  # How strongly stage weights are held to where they start.
_STEPS = 0.4, 0.2, 0.1, 0.05, 0.025  # Of the coordinate search for those weights.
_LEAST_FIRST_WEIGHT = 0.05  # The others are divided by it.

HeldOutScores = Callable[[Targets], Array]
"""Scores of held-out records, from a learner fitted to the given targets without them."""


def chain_targets(numbers: Array, order: Sequence[int]) -> Targets:
    """The stages of a chain: the steps from last to first, then each later subclass alone.

    The last step comes first because its targets are the classes themselves.
    """
    prefixes = [groups_of(numbers, order[:step]) for step in range(len(order))]
    prefixes.append(np.arange(len(numbers)))
    steps = [(prefixes[step + 1], prefixes[step]) for step in reversed(range(len(order)))]
    return Targets.of(steps + [(numbers[:, part], prefixes[0]) for part in order[1:]])


def shared_groups(numbers: Array) -> list[Array]:
    """The groupings by which classes can share evidence: each prefix, and each later part."""
    parts = range(1, numbers.shape[1])
    groupings = [groups_of(numbers, range(part)) for part in parts]
    groupings += [numbers[:, part] for part in parts]
    return [groups for groups in groupings if 0 < groups.max() < _DETAILED * len(numbers)]


def learn_order(
    numbers: Array, truth: Array, held_out: HeldOutScores, fixed: Sequence[int] = ()
) -> list[dict[int, float]]:
    """For each step, the accuracy of every remaining part given the true values before it.

    The part that takes the step comes first in its dictionary: the most accurate one, unless
    `fixed` says otherwise.
    """
    order: list[int] = []
    steps = []
    for step in range(numbers.shape[1]):
        earlier = groups_of(numbers, order)
        accuracy = {}
        for part in [fixed[step]] if fixed else range(numbers.shape[1]):
            if part not in order:
                groups = groups_of(numbers, [*order, part])
                targets = Targets.of([(groups, earlier)])
                allowed = targets.contests == earlier[truth, None]
                answers = np.where(allowed, held_out(targets), -np.inf).argmax(axis=1)
                accuracy[part] = float((answers == groups[truth]).sum() / max(len(truth), 1))
        steps.append(dict(sorted(accuracy.items(), key=lambda item: -item[1])))
        order.append(next(iter(steps[-1])))
    return steps


def fit_stage_weights(scores: Array, targets: Targets, truth: Array, start: Array) -> Array:
    """The weights under which held-out records' true classes are likeliest, none negative."""
    rivals = best_columns(scores[:, targets.paths] @ start, _RIVALS)
    stages = scores[np.arange(len(truth))[:, None, None], targets.paths[rivals]].astype(np.float64)
    is_true = rivals == truth[:, None]
    usable = (is_true & (stages.min(axis=2) > IMPOSSIBLE / 2)).any(axis=1)
    if not usable.any():
        return start
    stages, is_true = stages[usable], is_true[usable]
    stages = np.maximum(stages - stages[is_true][:, None], -_WIDEST_GAP)

    def loss(weights: Array) -> float:
        likelihood = softmax(np.einsum("rcs,s->rc", stages, weights))[is_true]
        penalty = _PRIOR * ((weights - start) ** 2).sum()
        return float(penalty - np.log(likelihood + _LABEL_NOISE).sum())

    weights = start.astype(np.float64)
    best = loss(weights)
    for change in _STEPS:
        for stage in range(len(weights)):
            for sign in (1, -1):
                tried = weights.copy()
                least = _LEAST_FIRST_WEIGHT if stage == 0 else 0.0
                tried[stage] = max(weights[stage] + sign * change, least)
                if (tried_loss := loss(tried)) < best:
                    weights, best = tried, tried_loss
                    break
    return (weights / weights[0]).astype(np.float32)


@dataclass(frozen=True)
class Chain:
    """A learner of `chain_targets`, decoded step by step, with a weight for each stage."""

    learner: Learner
    targets: Targets
    weights: Array
    beam: int = BEAM

    def scores(self, vectors: Matrix) -> tuple[Array, ...]:
        """Each class's score, impossible off the beam, and any similarities to the classes."""
        return self.decode(*self.learner.scores(vectors))

    def decode(self, scores: Array, *similarities: Array) -> tuple[Array, ...]:
        """`scores`, from what the learner says of the targets."""
        classes, stages = self.targets.paths.shape
        decoded = _beam(scores, *self._tree, classes, (stages + 1) // 2, self.beam)
        return decoded, *(one[:, :classes] for one in similarities)

    @cached_property
    def _tree(self) -> tuple[Array, ...]:
        """Each target's children, with the root last; its pooled twin; and the weights of both."""
        paths, root = self.targets.paths, self.targets.width
        steps = (paths.shape[1] + 1) // 2
        parents, twins = np.full(root, root + 1), np.arange(root)
        weights = np.zeros((root, 2), np.float32)
        for step in range(steps):
            own = steps - 1 - step
            targets = paths[:, own]
            parents[targets] = paths[:, own + 1] if step else root
            weights[targets, 0] = self.weights[own]
            if step:
                twins[targets] = paths[:, steps + step - 1]
                weights[targets, 1] = self.weights[steps + step - 1]
        children = np.argsort(parents, kind="stable")
        return np.searchsorted(parents[children], np.arange(root + 2)), children, twins, weights


@kernel
def _beam(
    scores: Array,
    starts: Array,
    children: Array,
    twins: Array,
    weights: Array,
    classes: int,
    steps: int,
    width: int,
) -> Array:
    totals = np.full((len(scores), classes), IMPOSSIBLE, np.float32)
    reached, reached_totals = np.empty(classes, np.int64), np.empty(classes, np.float32)
    best = np.empty(width, np.int64)
    for row in range(len(scores)):
        reached[0], reached_totals[0], count = len(twins), 0, 1
        for _ in range(steps):
            kept = best[: min(count, width)]
            keep_best(reached_totals[:count], kept)
            beam, beam_totals, count = reached[kept], reached_totals[kept], 0
            for place, prefix in enumerate(beam):
                for child in children[starts[prefix] : starts[prefix + 1]]:
                    if scores[row, child] > IMPOSSIBLE / 2:
                        own = weights[child, 0] * scores[row, child]
                        pooled = weights[child, 1] * scores[row, twins[child]]
                        reached[count] = child
                        reached_totals[count] = beam_totals[place] + own + pooled
                        count += 1
        for place in range(count):
            totals[row, reached[place]] = reached_totals[place]
    return totals
