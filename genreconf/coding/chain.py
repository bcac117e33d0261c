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

_CANDIDATES = 24  # Stage weights are fitted on this many classes per record.
_MAX_GROUP_RATIO = 0.7  # A grouping with more groups per class than this adds no information.
_WIDEST_GAP = 50  # A candidate's score is clipped at this far below the true class's.
_LABEL_NOISE = 1e-3  # The least likelihood of a label, so that a wrong one cannot rule the fit.
_PRIOR = 10  # The L2 penalty on moving the stage weights from their starting values.
_STEP_SIZES = 0.4, 0.2, 0.1, 0.05, 0.025  # Of the coordinate search for those weights.
_LEAST_FIRST_WEIGHT = 0.05  # The others are divided by it.

HeldOutScores = Callable[[Targets], Array]
"""Scores of held-out records, from a learner fitted to the given targets without them."""


def chain_targets(numbers: Array, order: Sequence[int]) -> Targets:
    """The stages of a chain: the steps from last to first, then each later subclass alone.

    `numbers` is `Subclasses.numbers`, of shape (classes, parts). The last step comes first because
    its targets are the classes themselves.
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
    return [groups for groups in groupings if 0 < groups.max() < _MAX_GROUP_RATIO * len(numbers)]


def learn_order(
    numbers: Array, true_classes: Array, held_out: HeldOutScores, fixed: Sequence[int] = ()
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
                allowed = targets.contests == earlier[true_classes, None]
                answers = np.where(allowed, held_out(targets), -np.inf).argmax(axis=1)
                accuracy[part] = float(
                    (answers == groups[true_classes]).sum() / max(len(true_classes), 1)
                )
        steps.append(dict(sorted(accuracy.items(), key=lambda item: -item[1])))
        order.append(next(iter(steps[-1])))
    return steps


def fit_stage_weights(scores: Array, targets: Targets, true_classes: Array, start: Array) -> Array:
    """Non-negative stage weights that maximise the likelihood of held-out records' classes.

    `scores` has the shape (records, targets). `start` and the result have the shape (stages,).
    """
    candidates = best_columns(scores[:, targets.paths] @ start, _CANDIDATES)
    stages = scores[np.arange(len(true_classes))[:, None, None], targets.paths[candidates]].astype(
        np.float64
    )
    is_true = candidates == true_classes[:, None]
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
    for change in _STEP_SIZES:
        for stage in range(len(weights)):
            for sign in (1, -1):
                trial = weights.copy()
                least = _LEAST_FIRST_WEIGHT if stage == 0 else 0.0
                trial[stage] = max(weights[stage] + sign * change, least)
                if (trial_loss := loss(trial)) < best:
                    weights, best = trial, trial_loss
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
        """(records, classes) scores, `IMPOSSIBLE` outside the beam, and any similarities."""
        return self.decode(*self.learner.scores(vectors))

    def decode(self, scores: Array, *similarities: Array) -> tuple[Array, ...]:
        """Turn the learner's (records, targets) arrays into those that `scores` returns."""
        classes, stages = self.targets.paths.shape
        decoded = _beam_search(scores, *self._tree, classes, (stages + 1) // 2, self.beam)
        return decoded, *(similarity[:, :classes] for similarity in similarities)

    @cached_property
    def _tree(self) -> tuple[Array, Array, Array, Array]:
        """The tree of prefixes, as `_beam_search` takes it. The root is the last node.

        The children of node n are `children[starts[n]:starts[n + 1]]`. `pooled_targets` has each
        target's subclass value regardless of the prefix. `weights` is (targets, 2), for those two
        scores.
        """
        paths, root = self.targets.paths, self.targets.width
        steps = (paths.shape[1] + 1) // 2
        parents, pooled_targets = np.full(root, root + 1), np.arange(root)
        weights = np.zeros((root, 2), np.float32)
        for step in range(steps):
            stage = steps - 1 - step
            targets = paths[:, stage]
            parents[targets] = paths[:, stage + 1] if step else root
            weights[targets, 0] = self.weights[stage]
            if step:
                pooled_targets[targets] = paths[:, steps + step - 1]
                weights[targets, 1] = self.weights[steps + step - 1]
        children = np.argsort(parents, kind="stable")
        return (
            np.searchsorted(parents[children], np.arange(root + 2)),
            children,
            pooled_targets,
            weights,
        )


@kernel
def _beam_search(
    scores: Array,
    starts: Array,
    children: Array,
    pooled_targets: Array,
    weights: Array,
    classes: int,
    steps: int,
    width: int,
) -> Array:
    totals = np.full((len(scores), classes), IMPOSSIBLE, np.float32)
    reached, reached_totals = np.empty(classes, np.int64), np.empty(classes, np.float32)
    best = np.empty(width, np.int64)
    for row in range(len(scores)):
        reached[0], reached_totals[0], count = len(pooled_targets), 0, 1
        for _ in range(steps):
            kept = best[: min(count, width)]
            keep_best(reached_totals[:count], kept)
            beam, beam_totals, count = reached[kept], reached_totals[kept], 0
            for index, prefix in enumerate(beam):
                for child in children[starts[prefix] : starts[prefix + 1]]:
                    if scores[row, child] > IMPOSSIBLE / 2:
                        conditional = weights[child, 0] * scores[row, child]
                        pooled = weights[child, 1] * scores[row, pooled_targets[child]]
                        reached[count] = child
                        reached_totals[count] = beam_totals[index] + conditional + pooled
                        count += 1
        for index in range(count):
            totals[row, reached[index]] = reached_totals[index]
    return totals
