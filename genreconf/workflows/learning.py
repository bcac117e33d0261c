"""Fit a classifier: one pass for the vocabulary, one for Bayes, and tasks for other learners."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding import chain
from genreconf.coding.candidates import ExactMatches
from genreconf.coding.classifier import Classifier, View
from genreconf.engines.base import Records, Task
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.learners import bayes, neighbours
from genreconf.learners.base import WEIGHT_UNIT, Examples, Learner, Targets
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.storage.models import StoredShard
from genreconf.workflows.class_counts import count_terms
from genreconf.workflows.examples import Probe, condense, examples_of, names_of, with_extra
from genreconf.workflows.plan import Plan
from genreconf.workflows.tuning import (
    FEWEST_PROBES,
    Tuning,
    is_tuned,
    tune_bayes,
    tune_by_proxy,
    tune_neighbours,
)

Fit = Callable[[Examples], Learner]

_INDEX_BYTES_PER_TERM = 12


class Fitted(NamedTuple):
    """A classifier, each of its learners' tuning, and the highest key of a record that tuned it."""

    classifier: Classifier
    tunings: tuple[Tuning, ...]
    probe_limit: int


def fit_classifier(records: Records, plan: Plan, tunings: Sequence[Tuning] = ()) -> Fitted:
    """Fit the plan's learners to usable records, tuning them unless `tunings` are given."""
    featurisers, sizes, probe = _survey(records, plan, is_tuned(plan) and not tunings)
    views: list[View] = []
    chosen: list[Tuning] = []
    for view, featuriser in zip(plan.views, featurisers, strict=True):
        fitter, learners = _Fitter(records, plan, featuriser), []
        for name in view.learners:
            chosen.append(tunings[len(chosen)] if tunings else fitter.tune(name, probe))
            learners.append(fitter.fit(name, chosen[-1]))
        views.append(View(featuriser, tuple(learners)))
    exact = None
    if plan.recall:
        (exact,) = records.gather([Task(partial(_exact_matches, plan), plan.sample)])
    groupings = tuple(chain.shared_groups(plan.part_numbers))
    steps = next((tuning.steps for tuning in chosen if tuning.steps), ())
    limit = probe["unit"][-1].as_py() if len(probe) >= FEWEST_PROBES else 0
    return Fitted(Classifier(tuple(views), sizes, groupings, exact, steps), tuple(chosen), limit)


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


class _Fitter:
    """Tunes and fits learners to one view, making each pass at most once."""

    def __init__(self, records: Records, plan: Plan, featuriser: Featuriser) -> None:
        self._records, self._plan, self._featuriser = records, plan, featuriser
        self._settings = plan.settings

    def tune(self, name: str, held_out: pa.RecordBatch) -> Tuning:
        if not is_tuned(self._plan) or name == "low_rank":
            return Tuning()
        plan, probe = self._plan, examples_of(held_out, self._featuriser)
        if name in ("bayes", "complement"):
            return tune_bayes(plan, self._counts, probe, complement=name == "complement")
        if name == "neighbours":
            return tune_neighbours(plan, self._neighbours(Tuning().targets(plan)), probe)
        return tune_by_proxy(plan, self._counts, probe)

    def fit(self, name: str, tuning: Tuning) -> Learner:
        targets, seed = tuning.targets(self._plan), self._settings.seed
        learner: Learner
        match name:
            case "bayes" | "complement":
                counts = self._counts.grouped(targets) if tuning.steps else self._counts
                learner = bayes.Bayes.fit(counts, tuning.smoothing, name == "complement")
            case "neighbours":
                learner = self._neighbours(targets)
            case "linear":
                (learner,) = self._on_workers([partial(Linear.fit, targets=targets, seed=seed)])
            case "low_rank":
                groupings = [targets.paths[:, 0], *chain.shared_groups(self._plan.part_numbers)]
                shared = Targets.of([(groups, 0 * groups) for groups in groupings])
                (learner,) = self._on_workers([partial(LowRank.fit, targets=shared, seed=seed)])
            case _:
                stages = (groups - groups.min() for groups in targets.paths.T.astype(np.int64))
                forests = self._on_workers(
                    [partial(Forest.fit, groups=one, seed=seed) for one in stages]
                )
                learner = SideBySide(tuple(forests)) if tuning.steps else forests[0]
        return learner if tuning.weights is None else chain.Chain(learner, targets, tuning.weights)

    def _neighbours(self, targets: Targets) -> neighbours.Neighbours:
        return neighbours.Neighbours(self._shards, targets, self._settings.neighbours)

    def _on_workers(self, fits: Sequence[Fit]) -> list[Learner]:
        run = partial(_fit_to_examples, self._plan, self._featuriser)
        return self._records.gather([Task(partial(run, fit), self._plan.sample) for fit in fits])

    @cached_property
    def _shards(self) -> tuple[neighbours.Searchable, ...]:
        size = self._plan.terms * _INDEX_BYTES_PER_TERM / (self._settings.shard_size << 20)
        count = 1 if self._settings.learner == "auto" else int(size) + 1
        build = partial(_shard, self._plan, self._featuriser, count)
        select = partial(_select_shard, self._plan, count)
        tasks = [Task(partial(build, number), partial(select, number)) for number in range(count)]
        return tuple(self._records.gather(tasks))

    @cached_property
    def _counts(self) -> bayes.Counts:
        return count_terms(self._records, self._plan, self._featuriser)


def _fit_to_examples(plan: Plan, featuriser: Featuriser, fit: Fit, table: pa.Table) -> Learner:
    return fit(examples_of(condense(with_extra(table, plan.extra), plan), featuriser))


def _select_shard(plan: Plan, shards: int, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    if shards == 1:
        return plan.sample(batch) if plan.settings.learner == "auto" else batch
    return batch.filter(Fields(batch).content_keys() % np.uint64(shards) == number)


def _shard(
    plan: Plan, featuriser: Featuriser, shards: int, number: int, table: pa.Table
) -> neighbours.Searchable:
    extra = _select_shard(plan, shards, number, plan.extra) if shards > 1 else plan.extra
    condensed = condense(with_extra(table, extra), plan)
    shard = neighbours.Shard.of(examples_of(condensed, featuriser), names_of(condensed, plan))
    return StoredShard.of(shard, plan.shelf) if shards > 1 and plan.shelf else shard


def _exact_matches(plan: Plan, table: pa.Table) -> ExactMatches:
    batch = with_extra(table, plan.extra)
    keys = Fields(batch).exact_keys()
    return ExactMatches.of(keys, plan.class_numbers(batch), plan.weights(batch) / WEIGHT_UNIT)
