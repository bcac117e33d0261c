"""Fit an ensemble: one pass for the vocabulary, one for Bayes, and tasks for other members.

If Bayes is the only member, a large collection gets one pass for both.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self, TypeAlias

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
from genreconf.training.examples import as_examples, examples_of
from genreconf.training.members import MEMBERS, Recipe, ViewData
from genreconf.training.one_pass import suits_one_pass, sum_terms, sums_of
from genreconf.training.plan import Plan
from genreconf.training.rows import Example
from genreconf.training.term_sums import TermSums
from genreconf.training.tuning import FEWEST_TO_TUNE, Tuning, TuningSet, is_tuned, tune_on_held_out


class Fitted(NamedTuple):
    """An ensemble, each member's tuning, and the highest key of a record that tuned them.

    A fit in one pass keeps the `sums` of its records, from which a fold's can be subtracted.
    """

    ensemble: Ensemble
    tunings: tuple[Tuning, ...]
    tuning_limit: int
    sums: TermSums | None = None


FitMembers: TypeAlias = Callable[[Records, Plan, Sequence[Tuning]], Fitted]


def fit_ensemble(records: Records, plan: Plan, tunings: Sequence[Tuning] = ()) -> Fitted:
    """Fit the plan's members to usable records. They are tuned unless `tunings` are given."""
    needs_tuning = is_tuned(plan) and not tunings
    if suits_one_pass(plan):
        sums, tuning_set = sum_terms(records, plan)
        if sums:
            return fit_to_sums(sums, records, plan, tunings, tuning_set)
    featurisers, sizes, tuning_set = _fit_featurisers(records, plan, needs_tuning)
    chosen: list[Tuning] = []
    recipes: list[Recipe] = []
    for view, featuriser in zip(plan.views, featurisers, strict=True):
        data = ViewData(records, plan, featuriser)
        for name in view.learners:
            if needs_tuning:
                chosen.append(MEMBERS[name].tune(data, examples_of(tuning_set, featuriser)))
            else:
                chosen.append(tunings[len(chosen)] if tunings else Tuning())
            recipes.append(MEMBERS[name].recipe(data, chosen[-1]))

    tasks = [task for recipe in recipes for task in recipe.tasks]
    results = iter(records.run_tasks(tasks) if tasks else ())
    learners = [recipe.finish(results) for recipe in recipes]
    ensemble = _ensemble(plan, featurisers, sizes, learners, chosen)
    return Fitted(ensemble, tuple(chosen), _tuning_limit(tuning_set))


def fit_to_sums(
    sums: TermSums,
    records: Records,
    plan: Plan,
    tunings: Sequence[Tuning],
    tuning_set: Example | None = None,
) -> Fitted:
    """Fit Bayes to the sums of the records, without a pass. It needs `tunings` or a tuning set."""
    total = sums.plus(sums_of(as_examples(plan.extra_records, plan), plan))
    featuriser = total.featuriser()
    tuning_limit = 0
    if not tunings:
        assert tuning_set is not None
        tuning_limit = _tuning_limit(tuning_set)
        others = total.minus(sums_of(tuning_set, plan)).counts(featuriser)
        examples = examples_of(tuning_set, featuriser)
        tunings = [tune_on_held_out(plan, others, examples, complement=False)]
    data = ViewData(records, plan, featuriser)
    data.counts = total.counts(featuriser)
    learner = MEMBERS["bayes"].recipe(data, tunings[0]).assemble()
    ensemble = _ensemble(plan, [featuriser], total.sizes, [learner], tunings)
    return Fitted(ensemble, tuple(tunings), tuning_limit, sums)


def _ensemble(
    plan: Plan,
    featurisers: Sequence[Featuriser],
    sizes: Array,
    learners: Sequence[Learner],
    tunings: Sequence[Tuning],
) -> Ensemble:
    members = (_chained(*pair, plan) for pair in zip(learners, tunings, strict=True))
    return Ensemble(
        views=tuple(
            View(featuriser, tuple(next(members) for _ in view.learners))
            for view, featuriser in zip(plan.views, featurisers, strict=True)
        ),
        sizes=sizes,
        groupings=tuple(shared_groups(plan.part_numbers)),
        exact=_exact_matches(plan),
        steps=next((tuning.steps for tuning in tunings if tuning.steps), ()),
    )


def _tuning_limit(tuning_set: Example) -> int:
    return int(tuning_set.tuning_key[-1]) if len(tuning_set) >= FEWEST_TO_TUNE else 0


def _chained(learner: Learner, tuning: Tuning, plan: Plan) -> Learner:
    return (
        learner if tuning.weights is None else Chain(learner, tuning.targets(plan), tuning.weights)
    )


def _exact_matches(plan: Plan) -> ExactMatches | None:
    if plan.settings.learner != "auto" or not len(plan.index):
        return None
    return ExactMatches.of(Fields(plan.index).exact_keys(), plan.class_numbers(plan.index))


def _fit_featurisers(
    records: Records, plan: Plan, needs_tuning: bool
) -> tuple[list[Featuriser], Array, Example]:
    """Each view's featuriser, the sizes of the classes, and the tuning set."""
    start = partial(_VocabularyPass, plan.channels, len(plan.classes))
    totals = records.reduce(start, partial(_add_to_pass, plan, needs_tuning))
    counts = totals.counts
    counts.add(Fields(plan.extra_records), plan.class_numbers(plan.extra_records))
    start_sums = partial(MeasureSums, counts.prolific_words())
    sums = start_sums()
    if any(channel.is_dense for channel in plan.channels):
        sums.add(plan.extra_records)
        sums.merge(records.reduce(start_sums))
    featurisers = [
        fit_featuriser(
            view.channels,
            view.weighting,
            MEMBERS[view.learners[0]].form,
            counts,
            sums,
            view.least_pair_frequency,
        )
        for view in plan.views
    ]
    return featurisers, counts.sizes, totals.tuning_set.examples()


class _VocabularyPass:
    """What one pass over the records collects: the term counts and the tuning set."""

    def __init__(self, channels: Sequence[Channel], classes: int) -> None:
        self.counts = TermCounts(channels, classes)
        self.tuning_set = TuningSet()

    def merge(self, other: Self) -> Self:
        self.counts.merge(other.counts)
        self.tuning_set.merge(other.tuning_set)
        return self


def _add_to_pass(
    plan: Plan, needs_tuning: bool, totals: _VocabularyPass, batch: pa.RecordBatch
) -> None:
    counted = plan.vocabulary_sample(batch)
    totals.counts.add(Fields(counted), plan.class_numbers(counted))
    totals.tuning_set.add(as_examples(batch if needs_tuning else batch[:0], plan), plan)
