"""Hold out a small tuning set, and choose smoothing and a chain's order and weights on it."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding import chain
from genreconf.features.fields import Fields
from genreconf.learners import bayes, neighbours
from genreconf.learners.base import Examples, Targets
from genreconf.learners.descent import stage_weights
from genreconf.training.examples import cluster_keys, group_keys, join_equal
from genreconf.training.plan import Plan
from genreconf.training.rows import Example

FEWEST_TO_TUNE = 30  # With fewer held-out records than this, defaults are safer than tuning.

_STAGE_PRIOR = 0.1  # What a chain's earlier stages count for, until held-out records say more.
MOST_EXAMPLES = 1000

_MOST_SHARE = 0.2  # Of the distinct texts. Tuning examples set no threshold, so most must be left.


class Tuning(NamedTuple):
    """A learner's hyperparameters.

    For each step of a chain, `steps` has the accuracy of every part, with the chosen part first.
    """

    smoothing: float = bayes.USUAL_SMOOTHING
    steps: tuple[dict[int, float], ...] = ()
    weights: Array | None = None

    def targets(self, plan: Plan) -> Targets:
        """What the learner scores: the classes, or the stages of a chain."""
        if not self.steps:
            return Targets.flat(len(plan.classes))
        return chain.chain_targets(plan.part_numbers, [next(iter(step)) for step in self.steps])


def is_tuned(plan: Plan) -> bool:
    """Whether any learner has something to choose. Within `auto`, smoothing makes no difference."""
    return plan.settings.hierarchy == "chain" or plan.settings.learner in ("bayes", "complement")


def tune_bayes(plan: Plan, counts: bayes.Counts, tuning_set: Examples, complement: bool) -> Tuning:
    """Subtract the tuning set from the counts, and score it."""
    return tune_on_held_out(plan, counts.without(tuning_set), tuning_set, complement)


def tune_on_held_out(
    plan: Plan, training_counts: bayes.Counts, tuning_set: Examples, complement: bool
) -> Tuning:
    """Tune naive Bayes by scoring a tuning set that the counts exclude."""
    smoothing = bayes.USUAL_COMPLEMENT_SMOOTHING if complement else bayes.USUAL_SMOOTHING
    if len(tuning_set.classes) >= FEWEST_TO_TUNE:
        smoothing = bayes.choose_smoothing(training_counts, tuning_set, smoothing, complement)

    def held_out(targets: Targets) -> Array:
        return bayes.held_out_scores(
            training_counts.grouped(targets), tuning_set, smoothing, complement
        )

    return _tune_chain(plan, tuning_set, held_out)._replace(smoothing=smoothing)


def tune_neighbours(plan: Plan, learner: neighbours.Neighbours, tuning_set: Examples) -> Tuning:
    """Find the tuning set's neighbours once, leaving each record itself out."""
    hits = learner.nearest(tuning_set.vectors, learner.count * learner.chain_pool + 1)
    hits = neighbours.without_self(hits, tuning_set)
    return _tune_chain(plan, tuning_set, lambda targets: learner.votes(hits, targets)[0])


def tune_by_proxy(plan: Plan, counts: bayes.Counts, tuning_set: Examples) -> Tuning:
    """Tune a learner that is too slow to try every order: it takes Bayes's, with fixed weights."""
    tuning = tune_bayes(plan, counts, tuning_set, complement=False)
    return tuning._replace(weights=stage_weights(tuning.targets(plan)))


def _tune_chain(plan: Plan, tuning_set: Examples, held_out: chain.HeldOutScores) -> Tuning:
    if plan.settings.hierarchy != "chain" or plan.subclasses is None:
        return Tuning()
    names, has_evidence = plan.settings.order, len(tuning_set.classes) >= FEWEST_TO_TUNE
    fixed = plan.subclasses.template.positions(names.split(",") if names else [])
    steps = chain.learn_order(
        plan.part_numbers, tuning_set.classes, held_out, () if has_evidence and not names else fixed
    )
    targets = Tuning(steps=tuple(steps)).targets(plan)
    weights = np.array([1] + [_STAGE_PRIOR] * (targets.paths.shape[1] - 1), np.float32)
    if has_evidence:
        weights = chain.fit_stage_weights(held_out(targets), targets, tuning_set.classes, weights)
    return Tuning(steps=tuple(steps), weights=weights)


def tuning_keys(batch: pa.RecordBatch, plan: Plan) -> Array:
    """Each record's random key. The tuning set is the records with the lowest keys."""
    return _tuning_keys(batch, Fields(batch).content_keys(), plan)


def _tuning_keys(batch: pa.RecordBatch, content_keys: Array, plan: Plan) -> Array:
    return cluster_keys(group_keys(batch), content_keys, plan.settings.seed + 1)


class TuningSet:
    """The examples with the lowest keys, with all their copies and their whole group."""

    def __init__(self) -> None:
        self._limit = np.uint64(int(_MOST_SHARE * 2**64))
        self._pieces: list[pa.RecordBatch] = []

    def add(self, examples: Example, plan: Plan) -> None:
        """Consider more examples."""
        keys = _tuning_keys(examples.batch, examples.content_key, plan)
        is_low = keys <= self._limit
        if self._pieces and not is_low.any():
            return
        lowest = examples.take(is_low).with_columns({Example.tuning_key: keys[is_low]})
        self._pieces.append(lowest.batch)
        if sum(map(len, self._pieces)) > 2 * MOST_EXAMPLES:
            self._pieces = [pa.concat_batches([self.examples().batch])]  # A copy frees the rest.

    def merge(self, other: Self) -> Self:
        """Consider another set's records."""
        self._pieces += other._pieces
        return self

    def examples(self) -> Example:
        """The examples, in ascending order of their tuning keys."""
        keys = Example.tuning_key, Example.content_key, Example.class_number
        joined = join_equal(Example(pa.concat_batches(self._pieces)), keys)
        if len(joined) >= MOST_EXAMPLES:
            self._limit = joined.tuning_key[MOST_EXAMPLES - 1]
        return Example(joined.batch[:MOST_EXAMPLES])
