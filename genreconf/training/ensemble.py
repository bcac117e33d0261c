"""Fit an ensemble: one pass for the vocabulary, one for Bayes, and tasks for other members."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.chain import Chain, shared_groups
from genreconf.engines.base import Records
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.features.kinds import Channel
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.learners.base import Learner
from genreconf.model.ensemble import Ensemble, View
from genreconf.model.exact_matches import ExactMatches
from genreconf.training.examples import examples_of
from genreconf.training.members import MEMBERS, Recipe, ViewData
from genreconf.training.plan import Plan
from genreconf.training.tuning import FEWEST_TO_TUNE, Tuning, is_tuned
from genreconf.training.tuning_set import TuningSet


class Fitted(NamedTuple):
    """An ensemble, each member's tuning, and the highest key of a record that tuned them."""

    ensemble: Ensemble
    tunings: tuple[Tuning, ...]
    tuning_limit: int


def fit_ensemble(records: Records, plan: Plan, given: Sequence[Tuning] = ()) -> Fitted:
    """Fit the plan's members to usable records, tuning them unless their tunings are `given`."""
    tunes = is_tuned(plan) and not given
    featurisers, sizes, tuning_set = _survey(records, plan, tunes)
    tunings: list[Tuning] = []
    recipes: list[Recipe] = []
    for view, featuriser in zip(plan.views, featurisers, strict=True):
        data = ViewData(records, plan, featuriser)
        for name in view.learners:
            if tunes:
                tunings.append(MEMBERS[name].tune(data, examples_of(tuning_set, featuriser)))
            else:
                tunings.append(given[len(tunings)] if given else Tuning())
            recipes.append(MEMBERS[name].recipe(data, tunings[-1]))

    tasks = [task for recipe in recipes for task in recipe.tasks]
    results = iter(records.run_tasks(tasks) if tasks else ())
    learners = (
        _chained(recipe.finish(results), tuning, plan)
        for recipe, tuning in zip(recipes, tunings, strict=True)
    )
    ensemble = Ensemble(
        views=tuple(
            View(featuriser, tuple(next(learners) for _ in view.learners))
            for view, featuriser in zip(plan.views, featurisers, strict=True)
        ),
        sizes=sizes,
        groupings=tuple(shared_groups(plan.part_numbers)),
        exact=_exact_matches(plan),
        steps=next((tuning.steps for tuning in tunings if tuning.steps), ()),
    )
    limit = tuning_set["key"][-1].as_py() if len(tuning_set) >= FEWEST_TO_TUNE else 0
    return Fitted(ensemble, tuple(tunings), limit)


def _chained(learner: Learner, tuning: Tuning, plan: Plan) -> Learner:
    return (
        learner if tuning.weights is None else Chain(learner, tuning.targets(plan), tuning.weights)
    )


def _exact_matches(plan: Plan) -> ExactMatches | None:
    if plan.settings.learner != "auto" or not len(plan.index):
        return None
    return ExactMatches.of(Fields(plan.index).exact_keys(), plan.class_numbers(plan.index))


def _survey(
    records: Records, plan: Plan, tunes: bool
) -> tuple[list[Featuriser], Array, pa.RecordBatch]:
    """Each view's featuriser, the sizes of the classes, and the tuning set."""
    start = partial(_Survey, plan.channels, len(plan.classes))
    survey = records.reduce(start, partial(_add_to_survey, plan, tunes))
    counts = survey.counts
    counts.add(Fields(plan.extra), plan.class_numbers(plan.extra))
    start_sums = partial(MeasureSums, counts.prolific_words())
    sums = start_sums()
    if any(channel.is_dense for channel in plan.channels):
        sums.add(plan.extra)
        sums.merge(records.reduce(start_sums))
    featurisers = [
        fit_featuriser(view.channels, view.weighting, MEMBERS[view.learners[0]].form, counts, sums)
        for view in plan.views
    ]
    return featurisers, counts.sizes, survey.tuning_set.condensed()


class _Survey:
    """What the first pass finds."""

    def __init__(self, channels: Sequence[Channel], classes: int) -> None:
        self.counts = TermCounts(channels, classes)
        self.tuning_set = TuningSet()

    def merge(self, other: Self) -> Self:
        self.counts.merge(other.counts)
        self.tuning_set.merge(other.tuning_set)
        return self


def _add_to_survey(plan: Plan, tunes: bool, survey: _Survey, batch: pa.RecordBatch) -> None:
    counted = plan.vocabulary_sample(batch)
    survey.counts.add(Fields(counted), plan.class_numbers(counted))
    survey.tuning_set.add(batch if tunes else batch[:0], plan)
