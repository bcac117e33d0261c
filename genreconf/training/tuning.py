"""Choose smoothing, and a chain's order and stage weights, on the tuning set."""

from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.coding import chain
from genreconf.learners import bayes, neighbours
from genreconf.learners.base import Examples, Targets
from genreconf.learners.descent import stage_weights
from genreconf.training.plan import Plan

FEWEST_TO_TUNE = 30  # With fewer held-out records than this, defaults are safer than tuning.

_STAGE_PRIOR = 0.1  # What a chain's earlier stages count for, until held-out records say more.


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
    training_counts = counts.without(tuning_set)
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
    """A learner that is too slow to try every order takes Bayes's, with fixed weights."""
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
