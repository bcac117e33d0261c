"""Fit a classifier: one pass for the vocabulary, one for Bayes, and tasks for other learners."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Self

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
from genreconf.learners import bayes, linear, neighbours
from genreconf.learners.base import WEIGHT_UNIT, Examples, Learner, Targets
from genreconf.learners.descent import stage_weights
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.low_rank import LowRank
from genreconf.storage.models import StoredShard
from genreconf.workflows.examples import Probe, condense, examples_of, names_of, with_extra
from genreconf.workflows.plan import Plan

Fit = Callable[[Examples], Learner]

_INDEX_BYTES_PER_TERM = 12
_STAGE_PRIOR = 0.1  # What a chain's earlier stages count for, until held-out records say more.


def fit_classifier(records: Records, plan: Plan) -> Classifier:
    """Fit the plan's learners to usable records."""
    survey = records.reduce(partial(_Survey, plan))
    counts, probe = survey.counts, survey.probe.condensed()
    counts.add(Fields(plan.extra), plan.class_numbers(plan.extra))
    start = partial(MeasureSums, counts.prolific_words())
    sums = records.reduce(start) if any(one.is_measured for one in plan.channels) else start()
    views: list[View] = []
    steps: list[dict[int, float]] = []
    for view in plan.views:
        featuriser = fit_featuriser(view.channels, view.weighting, view.form, counts, sums)
        fitter = _Fitter(records, plan, featuriser, probe)
        views.append(View(featuriser, tuple(map(fitter.fit, view.learners))))
        steps = steps or fitter.steps
    exact = None
    if plan.recall:
        (exact,) = records.gather([Task(partial(_exact_matches, plan), plan.sample)])
    groupings = tuple(chain.shared_groups(plan.part_numbers))
    return Classifier(tuple(views), counts.sizes, groupings, exact, tuple(steps))


class _Survey:
    """The first pass."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.counts = TermCounts(plan.channels, len(plan.classes))
        self.probe = Probe(plan)

    def add(self, batch: pa.RecordBatch) -> None:
        self.counts.add(Fields(batch), self._plan.class_numbers(batch))
        self.probe.add(batch)

    def merge(self, other: Self) -> Self:
        self.counts.merge(other.counts)
        self.probe.merge(other.probe)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {"counts": self.counts, "probe": self.probe}


class _ClassSums:
    """Bayes's pass."""

    def __init__(self, plan: Plan, featuriser: Featuriser) -> None:
        self._plan, self._featuriser = plan, featuriser
        self.sums = bayes.Sums(featuriser.width, len(plan.classes))

    def add(self, batch: pa.RecordBatch) -> None:
        vectors = self._featuriser.vectors(Fields(batch)).matrix
        self.sums.add(vectors, self._plan.class_numbers(batch), self._plan.weights(batch))

    def merge(self, other: Self) -> Self:
        self.sums.merge(other.sums)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {"sums": self.sums}


class _Fitter:
    """Fits learners to one view, flat or as chains. `steps` is the order of the first chain."""

    def __init__(
        self, records: Records, plan: Plan, featuriser: Featuriser, probe: pa.RecordBatch
    ) -> None:
        self._records, self._plan, self._featuriser = records, plan, featuriser
        self._probe_records = probe
        self._settings = plan.settings
        self._flat = Targets.flat(len(plan.classes))
        self._chained = plan.settings.hierarchy == "chain"
        self.steps: list[dict[int, float]] = []

    def fit(self, name: str) -> Learner:
        fits: dict[str, Callable[[], Learner]] = {
            "bayes": partial(self._bayes, complement=False),
            "complement": partial(self._bayes, complement=True),
            "neighbours": self._neighbours,
            "linear": self._linear,
            "low_rank": self._low_rank,
            "forest": self._forest,
        }
        return fits[name]()

    def _bayes(self, complement: bool) -> Learner:
        smoothing, held_out = self._tune_bayes(complement)
        if not self._chained:
            return bayes.Bayes.fit(self._counts, smoothing, complement)
        targets = self._chain_targets(held_out)
        learner = bayes.Bayes.fit(self._counts.grouped(targets), smoothing, complement)
        return chain.Chain(learner, targets, self._stage_weights(held_out, targets))

    def _neighbours(self) -> Learner:
        plan, count = self._plan, self._settings.neighbours
        size = plan.terms * _INDEX_BYTES_PER_TERM / (self._settings.shard_size << 20)
        shards = 1 if self._settings.learner == "auto" else int(size) + 1
        build = partial(_shard, plan, self._featuriser, shards)
        tasks = [
            Task(partial(build, number), partial(_select_shard, plan, shards, number))
            for number in range(shards)
        ]
        learner = neighbours.Neighbours(tuple(self._records.gather(tasks)), self._flat, count)
        if not self._chained:
            return learner
        hits = learner.nearest(self._probe.vectors, count * neighbours.CHAIN_POOL + 1)
        hits = neighbours.without_self(hits, self._probe)

        def held_out(targets: Targets) -> Array:
            return neighbours.votes(hits, targets, count)[0]

        targets = self._chain_targets(held_out)
        learner = neighbours.Neighbours(learner.shards, targets, count)
        return chain.Chain(learner, targets, self._stage_weights(held_out, targets))

    def _linear(self) -> Learner:
        targets = self._chain_targets(self._tune_bayes(False)[1]) if self._chained else self._flat
        fit = partial(linear.Linear.fit, targets=targets, seed=self._settings.seed)
        (learner,) = self._on_workers([fit])
        return chain.Chain(learner, targets, stage_weights(targets)) if self._chained else learner

    def _forest(self) -> Learner:
        targets = self._chain_targets(self._tune_bayes(False)[1]) if self._chained else self._flat
        stages = (groups - groups.min() for groups in targets.paths.T.astype(np.int64))
        fit = partial(Forest.fit, seed=self._settings.seed)
        forests = self._on_workers([partial(fit, groups=groups) for groups in stages])
        if not self._chained:
            return forests[0]
        return chain.Chain(SideBySide(tuple(forests)), targets, stage_weights(targets))

    def _low_rank(self) -> Learner:
        classes = np.arange(len(self._plan.classes))
        groupings = [classes, *chain.shared_groups(self._plan.part_numbers)]
        targets = Targets.of([(groups, 0 * groups) for groups in groupings])
        return self._on_workers([partial(LowRank.fit, targets=targets, seed=self._settings.seed)])[
            0
        ]

    def _on_workers(self, fits: Sequence[Fit]) -> list[Learner]:
        run = partial(_fit_to_examples, self._plan, self._featuriser)
        return self._records.gather([Task(partial(run, fit), self._plan.sample) for fit in fits])

    def _tune_bayes(self, complement: bool) -> tuple[float, chain.HeldOut]:
        rest = self._counts.without(self._probe)
        smoothing = bayes.choose_smoothing(rest, self._probe, complement)

        def held_out(targets: Targets) -> Array:
            return bayes.held_out_scores(rest.grouped(targets), self._probe, smoothing, complement)

        return smoothing, held_out

    def _chain_targets(self, held_out: chain.HeldOut) -> Targets:
        subclasses, names = self._plan.subclasses, self._settings.order
        assert subclasses is not None
        fixed: Sequence[int] = ()
        if names or len(self._probe.classes) < bayes.FEWEST_PROBES:
            fixed = subclasses.template.positions(names.split(",") if names else [])
        steps = chain.learn_order(subclasses.numbers, self._probe.classes, held_out, fixed)
        self.steps = self.steps or steps
        return chain.chain_targets(subclasses.numbers, [next(iter(step)) for step in steps])

    def _stage_weights(self, held_out: chain.HeldOut, targets: Targets) -> Array:
        start = np.array([1] + [_STAGE_PRIOR] * (targets.paths.shape[1] - 1), np.float32)
        if len(self._probe.classes) < bayes.FEWEST_PROBES:
            return start
        return chain.fit_stage_weights(held_out(targets), targets, self._probe.classes, start)

    @cached_property
    def _counts(self) -> bayes.Counts:
        start = partial(_ClassSums, self._plan, self._featuriser)
        sums = start()
        sums.add(self._plan.extra)
        return self._records.reduce(start).merge(sums).sums.counts()

    @cached_property
    def _probe(self) -> Examples:
        return examples_of(self._probe_records, self._featuriser)


def _fit_to_examples(plan: Plan, featuriser: Featuriser, fit: Fit, table: pa.Table) -> Learner:
    learner: Learner = fit(examples_of(condense(with_extra(table, plan.extra), plan), featuriser))
    return learner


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
    keys = Fields(batch).content_keys()
    return ExactMatches.of(keys, plan.class_numbers(batch), plan.weights(batch) / WEIGHT_UNIT)
