"""Fit a classifier: one pass for the vocabulary, one for Bayes, and tasks for other learners."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding import chain
from genreconf.engines.base import Records, Task
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.model.candidates import ExactMatches
from genreconf.model.ensemble import Ensemble, View
from genreconf.training.examples import Probe, with_extra
from genreconf.training.members import Fitter, Recipe
from genreconf.training.plan import Plan
from genreconf.training.tuning import FEWEST_PROBES, Tuning, is_tuned


class Fitted(NamedTuple):
    """A classifier, each of its learners' tuning, and the highest key of a record that tuned it."""

    ensemble: Ensemble
    tunings: tuple[Tuning, ...]
    probe_limit: int


def fit_classifier(records: Records, plan: Plan, tunings: Sequence[Tuning] = ()) -> Fitted:
    """Fit the plan's learners to usable records, tuning them unless `tunings` are given."""
    featurisers, sizes, probe = _survey(records, plan, is_tuned(plan) and not tunings)
    recipes: list[list[Recipe]] = []
    chosen: list[Tuning] = []
    for view, featuriser in zip(plan.views, featurisers, strict=True):
        fitter = Fitter(records, plan, featuriser)
        recipes.append([])
        for name in view.learners:
            chosen.append(tunings[len(chosen)] if tunings else fitter.tune(name, probe))
            recipes[-1].append(fitter.recipe(name, chosen[-1]))
    tasks = [task for own in recipes for recipe in own for task in recipe.tasks]
    tasks += [Task(partial(_exact_matches, plan), plan.sample)] * plan.recall
    results = iter(records.run_tasks(tasks) if tasks else ())
    views = tuple(
        View(featuriser, tuple(recipe.finish(results) for recipe in own))
        for featuriser, own in zip(featurisers, recipes, strict=True)
    )
    exact = next(results, None)
    groupings = tuple(chain.shared_groups(plan.part_numbers))
    steps = next((tuning.steps for tuning in chosen if tuning.steps), ())
    limit = probe["unit"][-1].as_py() if len(probe) >= FEWEST_PROBES else 0
    return Fitted(Ensemble(views, sizes, groupings, exact, steps), tuple(chosen), limit)


def _survey(
    records: Records, plan: Plan, with_probe: bool
) -> tuple[list[Featuriser], Array, pa.RecordBatch]:
    """Each view's featuriser, the sizes of the classes, and the probe."""
    survey = records.reduce(partial(_Survey, plan, with_probe))
    counts = survey.counts
    counts.add(Fields(plan.extra), plan.class_numbers(plan.extra))
    start = partial(MeasureSums, counts.prolific_words())
    sums = records.reduce(start) if any(one.is_measured for one in plan.channels) else start()
    featurisers = [
        fit_featuriser(view.channels, view.weighting, view.form, counts, sums)
        for view in plan.views
    ]
    return featurisers, counts.sizes, survey.probe.condensed()


class _Survey:
    """The first pass."""

    def __init__(self, plan: Plan, with_probe: bool) -> None:
        self._plan, self._with_probe = plan, with_probe
        self.counts = TermCounts(plan.channels, len(plan.classes))
        self.probe = Probe(plan)

    def add(self, batch: pa.RecordBatch) -> None:
        counted = self._plan.vocabulary_sample(batch)
        self.counts.add(Fields(counted), self._plan.class_numbers(counted))
        if self._with_probe:
            self.probe.add(batch)

    def merge(self, other: Self) -> Self:
        self.counts.merge(other.counts)
        self.probe.merge(other.probe)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {"counts": self.counts, "probe": self.probe}


def _exact_matches(plan: Plan, table: pa.Table) -> ExactMatches:
    batch = with_extra(table, plan.extra)
    keys = Fields(batch).exact_keys()
    return ExactMatches.of(keys, plan.class_numbers(batch), plan.weights(batch) / WEIGHT_UNIT)
