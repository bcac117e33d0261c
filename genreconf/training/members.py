"""How each member of an ensemble is tuned and fitted. To add one, give it a line in `MEMBERS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from genreconf.coding import chain
from genreconf.engines.base import Records, Task
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.learners.base import Examples, Learner, Targets
from genreconf.learners.bayes import Bayes, Counts
from genreconf.learners.centroids import fit_centroids
from genreconf.learners.descent import Descent
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear, LinearDescent
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Neighbours, Searchable, Shard
from genreconf.learners.relevance import fit_by_relevance
from genreconf.learners.ridge import fit_ridge
from genreconf.storage.models import StoredShard
from genreconf.training.class_counts import count_terms
from genreconf.training.examples import DistinctExamples
from genreconf.training.mixing import fit_in_rounds, start_low_rank
from genreconf.training.plan import Plan
from genreconf.training.tuning import Tuning, is_tuned, tune_bayes, tune_by_proxy, tune_neighbours

T = TypeVar("T")

_INDEX_BYTES_PER_TERM = 12


class Recipe(NamedTuple):
    """Tasks for the workers, and a function that assembles a learner from their results."""

    tasks: Sequence[Task[Any]]
    assemble: Callable[..., Learner]

    def finish(self, results: Iterator[Any]) -> Learner:
        """Assemble the learner, consuming this recipe's share of all recipes' results."""
        return self.assemble(*islice(results, len(self.tasks)))


class ViewData:
    """The training records as one view sees them. Each pass over them is made at most once."""

    def __init__(self, records: Records, plan: Plan, featuriser: Featuriser) -> None:
        self.records, self.plan, self.featuriser = records, plan, featuriser
        self.shards: Sequence[Searchable] = ()  # If tuning has built them.

    @cached_property
    def counts(self) -> Counts:
        """The sum of every term in every class."""
        return count_terms(self.records, self.plan, self.featuriser)

    def task(self, fit: Callable[[Examples, T, int], Learner], targets: T) -> Task[Learner]:
        """Fit a learner to as many examples as a worker holds."""
        run = partial(_fit_to_examples, self.plan, self.featuriser, fit, targets)
        return Task(run, self.plan.sample)

    def in_rounds(self, descent: Descent) -> Recipe:
        """Fit a learner to more records than a worker holds."""
        learner = fit_in_rounds(descent, self.records, self.plan, self.featuriser)
        return Recipe([], lambda: learner)


class Member(Protocol):
    """A kind of learner, as training sees it."""

    @property
    def form(self) -> str:
        """The form of dense measures that suits the learner. `Scaler` lists the forms."""
        return "split"

    def tune(self, data: ViewData, tuning_set: Examples) -> Tuning:
        """Choose the learner's hyperparameters. By default it takes those of naive Bayes."""
        return tune_by_proxy(data.plan, data.counts, tuning_set)

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        """Make any passes over the records, and return the tasks that are left for the workers."""


@dataclass(frozen=True)
class _Bayes(Member):
    complement: bool
    form = "bins"

    def tune(self, data: ViewData, tuning_set: Examples) -> Tuning:
        return tune_bayes(data.plan, data.counts, tuning_set, self.complement)

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        counts = data.counts.grouped(tuning.targets(data.plan)) if tuning.steps else data.counts
        learner = Bayes.fit(counts, tuning.smoothing, self.complement)
        return Recipe([], lambda: learner)


class _Neighbours(Member):
    def tune(self, data: ViewData, tuning_set: Examples) -> Tuning:
        data.shards = data.records.run_tasks(_shard_tasks(data))
        return tune_neighbours(data.plan, self._learner(data, Tuning(), *data.shards), tuning_set)

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        tasks = [] if data.shards else _shard_tasks(data)
        return Recipe(tasks, partial(self._learner, data, tuning, *data.shards))

    def _learner(self, data: ViewData, tuning: Tuning, *shards: Searchable) -> Neighbours:
        return Neighbours(shards, tuning.targets(data.plan), data.plan.settings.neighbours)


@dataclass(frozen=True)
class _OneTask(Member):
    fit: Callable[[Examples, Targets, int], Learner]

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        return Recipe([data.task(self.fit, tuning.targets(data.plan))], lambda learner: learner)


class _Centroids(_OneTask):
    form = "squares"


class _Linear(Member):
    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        if not data.plan.fits_a_worker():
            targets = tuning.targets(data.plan)
            counts = data.counts.grouped(targets)
            return data.in_rounds(LinearDescent.start(counts.terms, counts.classes > 0, targets))
        has_measures = any(channel.is_dense for channel in data.featuriser.channels)
        is_plain = has_measures or data.plan.settings.learner != "auto"
        return _OneTask(Linear.fit if is_plain else fit_by_relevance).recipe(data, tuning)


class _LowRank(Member):
    def tune(self, data: ViewData, tuning_set: Examples) -> Tuning:
        return Tuning()  # Its classes share what their subclasses learn, without a chain.

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        groupings = [
            np.arange(len(data.plan.classes)),
            *chain.shared_groups(data.plan.part_numbers),
        ]
        targets = Targets.of([(groups, np.zeros_like(groups)) for groups in groupings])
        if not data.plan.fits_a_worker():
            return data.in_rounds(start_low_rank(data.records, data.plan, data.featuriser, targets))
        return Recipe([data.task(LowRank.fit, targets)], lambda learner: learner)


class _Forest(Member):
    form = "plain"

    def recipe(self, data: ViewData, tuning: Tuning) -> Recipe:
        stages = tuning.targets(data.plan).paths.T.astype(np.int64)
        tasks = [data.task(Forest.fit, groups - groups.min()) for groups in stages]
        return Recipe(tasks, lambda *forests: SideBySide(forests) if tuning.steps else forests[0])


MEMBERS: dict[str, Member] = {
    "bayes": _Bayes(complement=False),
    "complement": _Bayes(complement=True),
    "neighbours": _Neighbours(),
    "linear": _Linear(),
    "ridge": _OneTask(fit_ridge),
    "centroids": _Centroids(fit_centroids),
    "low_rank": _LowRank(),
    "forest": _Forest(),
}


def _fit_to_examples(
    plan: Plan,
    featuriser: Featuriser,
    fit: Callable[[Examples, T, int], Learner],
    targets: T,
    table: pa.Table,
) -> Learner:
    examples = DistinctExamples([*table.to_batches(), plan.extra_records], plan).examples(
        featuriser
    )
    release_freed()
    return fit(examples, targets, plan.settings.seed)


def _shard_tasks(data: ViewData) -> list[Task[Searchable]]:
    plan = data.plan
    size = plan.term_count * _INDEX_BYTES_PER_TERM / (plan.settings.shard_size << 20)
    count = 1 if plan.settings.learner == "auto" else int(size) + 1
    build, select = (
        partial(_build_shard, plan, data.featuriser, count),
        partial(_select_shard, plan, count),
    )
    return [Task(partial(build, number), partial(select, number)) for number in range(count)]


def _select_shard(plan: Plan, shards: int, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    if shards == 1:
        return plan.sample(batch) if plan.settings.learner == "auto" else batch
    return batch.filter(Fields(batch).content_keys() % np.uint64(shards) == number)


def _build_shard(
    plan: Plan, featuriser: Featuriser, shards: int, number: int, table: pa.Table
) -> Searchable:
    extra = (
        _select_shard(plan, shards, number, plan.extra_records)
        if shards > 1
        else plan.extra_records
    )
    distinct = DistinctExamples([*table.to_batches(), extra], plan)
    # Tuning needs exact similarities to leave a record out, and dense measures cannot be pruned.
    exact = plan.settings.learner != "auto" or is_tuned(plan)
    exact = exact or any(channel.is_dense for channel in featuriser.channels)
    shard = Shard.of(distinct.examples(featuriser), distinct.names(), exact)
    if shards > 1 and plan.shard_folder:
        return StoredShard.of(shard, len(plan.classes), plan.shard_folder)
    return shard


def release_freed() -> None:
    """Hand freed memory back to the system.

    Arrow's allocator and NumPy's each keep what a thread has freed, for that thread alone. The
    stages of a fit use them in turn, so together they would keep about as much again as is in use.
    """
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
