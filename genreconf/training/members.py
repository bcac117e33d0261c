"""How each learner is tuned and fitted."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from genreconf.coding import chain
from genreconf.engines.base import Records, Task
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.learners import bayes
from genreconf.learners.base import Examples, Learner, Targets
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Neighbours, Searchable, Shard
from genreconf.storage.models import StoredShard
from genreconf.training.class_counts import count_terms
from genreconf.training.examples import condense, examples_of, names_of, with_extra
from genreconf.training.plan import Plan
from genreconf.training.tuning import Tuning, is_tuned, tune_bayes, tune_by_proxy, tune_neighbours

T = TypeVar("T")
Fit = Callable[[Examples, T, int], Learner]

_INDEX_BYTES_PER_TERM = 12


class Recipe(NamedTuple):
    """Tasks for the workers, and what makes a learner of their results."""

    tasks: Sequence[Task[Any]]
    assemble: Callable[..., Learner]
    chained: Callable[[Learner], Learner] | None = None

    def finish(self, results: Iterator[Any]) -> Learner:
        """Take this recipe's results from those of several, which ran side by side."""
        learner = self.assemble(*islice(results, len(self.tasks)))
        return self.chained(learner) if self.chained else learner


class Fitter:
    """Tunes and fits learners to one view, making each pass at most once."""

    def __init__(self, records: Records, plan: Plan, featuriser: Featuriser) -> None:
        self._records, self._plan, self._featuriser = records, plan, featuriser
        self._shards: list[Searchable] = []

    def tune(self, name: str, held_out: pa.RecordBatch) -> Tuning:
        """Choose a learner's settings on the probe."""
        if not is_tuned(self._plan) or name == "low_rank":
            return Tuning()
        plan, probe = self._plan, examples_of(held_out, self._featuriser)
        if name in ("bayes", "complement"):
            return tune_bayes(plan, self._counts, probe, complement=name == "complement")
        if name == "neighbours":
            self._shards = self._records.run_tasks(self._shard_tasks())
            return tune_neighbours(plan, self._neighbours(Tuning().targets(plan)), probe)
        return tune_by_proxy(plan, self._counts, probe)

    def recipe(self, name: str, tuning: Tuning) -> Recipe:
        """Make any passes that a learner needs, and say what is left for the workers."""
        targets = tuning.targets(self._plan)
        recipe = self._unchained(name, tuning, targets)
        if tuning.weights is None:
            return recipe
        chained = partial(chain.Chain, targets=targets, weights=tuning.weights)
        return recipe._replace(chained=chained)

    def _unchained(self, name: str, tuning: Tuning, targets: Targets) -> Recipe:
        match name:
            case "bayes" | "complement":
                counts = self._counts.grouped(targets) if tuning.steps else self._counts
                learner = bayes.Bayes.fit(counts, tuning.smoothing, name == "complement")
                return Recipe([], lambda: learner)
            case "neighbours":
                tasks = [] if self._shards else self._shard_tasks()
                return Recipe(tasks, partial(self._neighbours, targets))
            case "linear":
                return Recipe([self._task(Linear.fit, targets)], lambda learner: learner)
            case "low_rank":
                groupings = [targets.paths[:, 0], *chain.shared_groups(self._plan.part_numbers)]
                shared = Targets.of([(groups, 0 * groups) for groups in groupings])
                return Recipe([self._task(LowRank.fit, shared)], lambda learner: learner)
        stages = (groups - groups.min() for groups in targets.paths.T.astype(np.int64))
        grown = [self._task(Forest.fit, groups) for groups in stages]
        return Recipe(grown, lambda *forests: SideBySide(forests) if tuning.steps else forests[0])

    def _neighbours(self, targets: Targets, *shards: Searchable) -> Neighbours:
        return Neighbours(shards or tuple(self._shards), targets, self._plan.settings.neighbours)

    def _task(self, fit: Fit[T], targets: T) -> Task[Learner]:
        run = partial(_fit_to_examples, self._plan, self._featuriser, fit, targets)
        return Task(run, self._plan.sample)

    def _shard_tasks(self) -> list[Task[Searchable]]:
        plan = self._plan
        size = plan.terms * _INDEX_BYTES_PER_TERM / (plan.settings.shard_size << 20)
        count = 1 if plan.settings.learner == "auto" else int(size) + 1
        build = partial(_shard, plan, self._featuriser, count)
        select = partial(_select_shard, plan, count)
        return [Task(partial(build, number), partial(select, number)) for number in range(count)]

    @cached_property
    def _counts(self) -> bayes.Counts:
        return count_terms(self._records, self._plan, self._featuriser)


def _fit_to_examples(
    plan: Plan, featuriser: Featuriser, fit: Fit[T], targets: T, table: pa.Table
) -> Learner:
    examples = examples_of(condense(with_extra(table, plan.extra), plan), featuriser)
    return fit(examples, targets, plan.settings.seed)


def _select_shard(plan: Plan, shards: int, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    if shards == 1:
        return plan.sample(batch) if plan.settings.learner == "auto" else batch
    return batch.filter(Fields(batch).content_keys() % np.uint64(shards) == number)


def _shard(
    plan: Plan, featuriser: Featuriser, shards: int, number: int, table: pa.Table
) -> Searchable:
    extra = _select_shard(plan, shards, number, plan.extra) if shards > 1 else plan.extra
    condensed = condense(with_extra(table, extra), plan)
    shard = Shard.of(examples_of(condensed, featuriser), names_of(condensed, plan))
    return StoredShard.of(shard, plan.shard_folder) if shards > 1 and plan.shard_folder else shard
