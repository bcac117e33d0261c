"""Cross-validation: which records are held out, and where each fold's work runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.engines.base import R, R_co, Records, Task
from genreconf.engines.local import LocalRecords
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.training.examples import CARRIED_BYTES, group_keys, pieces, unit_keys
from genreconf.training.near_copies import NearCopies, find_near_copies
from genreconf.training.repeats import MOST_COPIES
from genreconf.training.statistics import DatasetStats, record_keys

NO_FOLD = -1

_FEW_RECORDS = 100  # In a smaller batch, the calls cost more than the work.


@dataclass(frozen=True)
class Job(Generic[R_co]):
    """Work on the records outside a fold and those in it. `NO_FOLD` holds none out."""

    fold: int
    run: Callable[[Records, Records], R_co]


@dataclass(frozen=True)
class Folds:
    """A division of records that depends on their content and the seed, never on their order.

    A group shares a fold, and so does a family of `near_copies`. With `by_text`, equal texts do
    too, so that every held-out text is a new one.
    """

    count: int
    seed: int
    numbered: bool
    by_text: bool
    near_copies: NearCopies = field(default_factory=NearCopies)

    @classmethod
    def of(cls, count: int, seed: int, records: Records, stats: DatasetStats) -> "Folds":
        """The folds that show how a collection's own mix of seen and new texts is coded.

        A coding index lists a text again only to give it another code, so across folds an equal
        text would always mislead. A copied record would always flatter. A common text is
        one that training will have seen, so its misspellings do not tie its records together.
        """
        near_copies = find_near_copies(records, stats.records, most_repeats=MOST_COPIES)
        by_text = stats.repeats.is_index or stats.repeats.is_copied
        return cls(count, seed, stats.numbered, by_text, near_copies)

    def run(self, records: Records, jobs: Sequence[Job[R]], fits_a_worker: bool) -> list[R]:
        """Small collections go whole to one task per job. On large ones each job makes passes."""
        if fits_a_worker:
            return records.run_tasks([Task(partial(self._in_memory, job)) for job in jobs])
        return [
            job.run(*(records.map(partial(self._select, job.fold, side)) for side in (False, True)))
            for job in jobs
        ]

    def deal(self, records: pa.RecordBatch | pa.Table) -> Array:
        """Deal each class's records or groups round the folds, the largest groups first."""
        found = [self._keys(batch) for batch in _batches(pa.table(records))]
        labels, ids, groups, texts, keys = map(np.concatenate, zip(*found, strict=True))
        if not self.by_text:
            # Equal records are told apart by their rank among themselves, which no shuffle changes.
            order = np.lexsort((ids, keys))
            ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
            keys[order] += ranks.view(np.uint64)
        units = self._units(groups, texts, keys)
        distinct, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
        strata = np.full(len(distinct), 2**64 - 1, np.uint64)
        np.minimum.at(strata, unit, labels)
        folds = np.empty(len(distinct), np.int64)
        folds[np.lexsort((-sizes, strata))] = np.arange(len(distinct)) % self.count
        return folds[unit]

    def _keys(self, batch: pa.RecordBatch) -> tuple[Array, Array, Array, Array, Array]:
        """The keys of each record's label, id, group and text, and the key that it is dealt by."""
        labels, texts = verbatim_keys(batch["label"]), Fields(batch).equality_keys()
        if self.by_text:
            keys = texts
        else:
            own = [Fields(batch).content_keys(), labels]
            if "weight" in batch.schema.names:
                own.append(np.asarray(batch["weight"]).view(np.uint64))
            keys = combine_keys(own, self.seed)
            if "group" in batch.schema.names:
                keys = combine_keys([keys, verbatim_keys(batch["group"])])
        return labels, verbatim_keys(batch["id"]), group_keys(batch), texts, keys

    def _select(self, fold: int, inside: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Too many records to deal: a hash is stratified well enough at that size."""
        if fold == NO_FOLD:
            return batch.slice(0, 0) if inside else batch
        texts = Fields(batch).equality_keys()
        keys = texts if self.by_text else record_keys(batch, self.numbered, self.seed)
        is_held_out = self._units(group_keys(batch), texts, keys) % np.uint64(self.count) == fold
        return batch.filter(is_held_out == inside)

    def _units(self, groups: Array, texts: Array, keys: Array) -> Array:
        keys = self.near_copies.family_keys(texts, otherwise=keys)
        return unit_keys(groups, keys, self.seed + (self.count << 32))

    def _in_memory(self, job: Job[R], table: pa.Table) -> R:
        is_held_out = np.zeros(len(table), bool)
        if job.fold != NO_FOLD:
            is_held_out = self.deal(table) == job.fold
        training = LocalRecords([list(_picked(table, ~is_held_out)).copy])
        return job.run(training, in_memory(whole(table.filter(is_held_out))))


def in_memory(batch: pa.RecordBatch) -> Records:
    """Records that are worked on where they are, on one thread."""
    return LocalRecords([list(pieces([batch])).copy])


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    """At least one, even of an empty table."""
    return table.to_batches() or [whole(table)]


def _picked(table: pa.Table, is_wanted: Array) -> Iterator[pa.RecordBatch]:
    """Some of the records. Small batches, such as documents come in, are joined for all passes."""
    first, waiting, size = 0, list[pa.RecordBatch](), 0
    for batch in pieces(_batches(table)):
        own, first = is_wanted[first : first + len(batch)], first + len(batch)
        wanted = batch if own.all() else batch.filter(own)
        size += wanted.nbytes
        if waiting and (size > CARRIED_BYTES or sum(map(len, waiting)) >= _FEW_RECORDS):
            yield _joined(waiting)
            waiting, size = [], wanted.nbytes
        waiting.append(wanted)
    yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
