"""Cross-validation: which records are held out, and where each fold's work runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import sliced, whole
from genreconf.engines.base import R, R_co, Records, Task
from genreconf.engines.local import LocalRecords
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.training.examples import group_keys, unit_keys
from genreconf.training.statistics import DatasetStats, record_keys

NO_FOLD = -1


@dataclass(frozen=True)
class Job(Generic[R_co]):
    """Work on the records outside a fold and those in it. `NO_FOLD` holds none out."""

    fold: int
    run: Callable[[Records, Records], R_co]


@dataclass(frozen=True)
class Folds:
    """A division of records that depends on their content and the seed, never on their order.

    With `by_text`, equal texts share a fold. Every held-out text is then a new one.
    """

    count: int
    seed: int
    numbered: bool
    by_text: bool

    @classmethod
    def of(cls, count: int, seed: int, stats: DatasetStats) -> "Folds":
        """The folds that show how a collection's own mix of seen and new texts is coded.

        A coding index lists a text again only to give it another code, so across folds an equal
        text would always mislead. A copied record would always flatter.
        """
        return cls(count, seed, stats.numbered, stats.repeats.is_index or stats.repeats.copies > 1)

    def run(self, records: Records, jobs: Sequence[Job[R]], fits_a_worker: bool) -> list[R]:
        """Small collections go whole to one task per job. On large ones each job makes passes."""
        if fits_a_worker:
            return records.run_tasks([Task(partial(self._in_memory, job)) for job in jobs])
        return [
            job.run(*(records.map(partial(self._select, job.fold, side)) for side in (False, True)))
            for job in jobs
        ]

    def deal(self, batch: pa.RecordBatch) -> Array:
        """Deal each class's records or groups round the folds, the largest groups first."""
        labels = verbatim_keys(batch["label"])
        own = [Fields(batch).content_keys(), labels]
        if "weight" in batch.schema.names:
            own.append(np.asarray(batch["weight"]).view(np.uint64))
        keys = combine_keys(own, self.seed)
        if "group" in batch.schema.names:
            keys = combine_keys([keys, verbatim_keys(batch["group"])])
        # Equal records are told apart by their rank among themselves, which no shuffle changes.
        order = np.lexsort((verbatim_keys(batch["id"]), keys))
        keys[order] += (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])).view("u8")
        units = self._units(batch, keys)
        distinct, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
        strata = np.full(len(distinct), 2**64 - 1, np.uint64)
        np.minimum.at(strata, unit, labels)
        folds = np.empty(len(distinct), np.int64)
        folds[np.lexsort((-sizes, strata))] = np.arange(len(distinct)) % self.count
        return folds[unit]

    def _select(self, fold: int, inside: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Too many records to deal: a hash is stratified well enough at that size."""
        if fold == NO_FOLD:
            return batch.slice(0, 0) if inside else batch
        units = self._units(batch, record_keys(batch, self.numbered, self.seed))
        is_held_out = units % np.uint64(self.count) == fold
        return batch.filter(is_held_out == inside)

    def _units(self, batch: pa.RecordBatch, own: Array) -> Array:
        keys = Fields(batch).equality_keys() if self.by_text else own
        return unit_keys(group_keys(batch), keys, self.seed + (self.count << 32))

    def _in_memory(self, job: Job[R], table: pa.Table) -> R:
        batch = whole(table)
        inside = self.deal(batch) == job.fold
        return job.run(in_memory(batch.filter(~inside)), in_memory(batch.filter(inside)))


def in_memory(batch: pa.RecordBatch) -> Records:
    """Records that are worked on where they are, on one thread."""
    return LocalRecords([list(sliced([batch])).copy])
