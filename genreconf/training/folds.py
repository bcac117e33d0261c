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
from genreconf.records import Record
from genreconf.training.examples import CARRIED_BYTES, cluster_keys, group_keys, pieces
from genreconf.training.near_copies import NearCopies, find_near_copies
from genreconf.training.repeats import MOST_COPIES
from genreconf.training.statistics import DatasetStats, record_keys

NO_FOLD = -1

_FEW_RECORDS = 100  # In a smaller batch, the calls cost more than the work.


@dataclass(frozen=True)
class Job(Generic[R_co]):
    """A function of one fold's training records and held-out records. `NO_FOLD` holds none out."""

    fold: int
    run: Callable[[Records, Records], R_co]


@dataclass(frozen=True)
class Folds:
    """A division of records that depends on their content and the seed, never on their order.

    A group shares a fold, and so does a family of `near_copies`. With `by_text`, equal texts do
    too, so that every held-out text is a new one. The folds together have `share` of the records.
    """

    count: int
    seed: int
    numbered: bool
    by_text: bool
    near_copies: NearCopies = field(default_factory=NearCopies)
    share: float = 1.0

    @classmethod
    def of(cls, count: int, seed: int, records: Records, stats: DatasetStats) -> "Folds":
        """Folds that keep a collection's natural mix of seen and new texts, for `evaluate`.

        Equal texts share a fold in two cases. A coding index repeats a text only to give it another
        code, so the repeat would always mislead. A copied record would always flatter. Misspellings
        of a common text do not tie its records together, since training will have seen that text.
        """
        near_copies = find_near_copies(records, stats.records, most_repeats=MOST_COPIES)
        by_text = stats.repeats.is_index or stats.repeats.is_copied
        return cls(count, seed, stats.numbered, by_text, near_copies)

    def run(self, records: Records, jobs: Sequence[Job[R]], fits_a_worker: bool) -> list[R]:
        """Run each job as one task if the records fit a worker, or else as passes over them."""
        if fits_a_worker:
            return records.run_tasks([Task(partial(self._in_memory, job)) for job in jobs])
        return [
            job.run(*(records.map(partial(self._select, job.fold, side)) for side in (False, True)))
            for job in jobs
        ]

    def deal(self, records: pa.RecordBatch | pa.Table) -> Array:
        """Each record's fold. A class's records or groups are dealt in turn, largest first."""
        per_batch = [self._keys(batch) for batch in _batches(pa.table(records))]
        labels, ids, groups, texts, keys = map(np.concatenate, zip(*per_batch, strict=True))
        if not self.by_text:
            # Equal records are told apart by their rank among themselves, which no shuffle changes.
            order = np.lexsort((ids, keys))
            ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
            keys[order] += ranks.view(np.uint64)
        clusters = self._clusters(groups, texts, keys)
        distinct, cluster, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        lowest_labels = np.full(len(distinct), 2**64 - 1, np.uint64)
        np.minimum.at(lowest_labels, cluster, labels)
        folds = np.empty(len(distinct), np.int64)
        folds[np.lexsort((-sizes, lowest_labels))] = self.in_turn(np.arange(len(distinct)))
        return folds[cluster]

    def in_turn(self, numbers: Array) -> Array:
        """The fold of each number. Those that get `count` or more are never held out."""
        return (numbers.astype(np.uint32) % (self.count / self.share)).astype(np.int64)

    def holds_out(self, groups: Array, texts: Array) -> Array:
        """Which records are in any fold, if the folds are `by_text` and run as passes."""
        return self.in_turn(self._clusters(groups, texts, texts)) < self.count

    def _keys(self, batch: pa.RecordBatch) -> tuple[Array, Array, Array, Array, Array]:
        """The keys of each record's label, id, group and text, and the key that it is dealt by."""
        rows = Record(batch)
        labels, texts = verbatim_keys(rows.label), Fields(batch).dedup_keys()
        if self.by_text:
            keys = texts
        else:
            parts = [Fields(batch).content_keys(), labels]
            if rows.weight is not None:
                parts.append(np.asarray(rows.weight).view(np.uint64))
            keys = combine_keys(parts, self.seed)
            if rows.group is not None:
                keys = combine_keys([keys, verbatim_keys(rows.group)])
        return labels, verbatim_keys(rows.id), group_keys(batch), texts, keys

    def _select(self, fold: int, inside: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records inside or outside a fold, by a hash, which is even enough at this size."""
        if fold == NO_FOLD:
            return batch.slice(0, 0) if inside else batch
        texts = Fields(batch).dedup_keys()
        keys = texts if self.by_text else record_keys(batch, self.numbered, self.seed)
        clusters = self._clusters(group_keys(batch), texts, keys)
        is_held_out = self.in_turn(clusters) == fold
        return batch.filter(is_held_out == inside)

    def _clusters(self, groups: Array, texts: Array, keys: Array) -> Array:
        keys = self.near_copies.family_keys(texts, otherwise=keys)
        return cluster_keys(groups, keys, self.seed + (self.count << 32))

    def _in_memory(self, job: Job[R], table: pa.Table) -> R:
        is_held_out = np.zeros(len(table), bool)
        if job.fold != NO_FOLD:
            is_held_out = self.deal(table) == job.fold
        training = LocalRecords([list(_filtered_batches(table, ~is_held_out)).copy])
        return job.run(training, in_memory(whole(table.filter(is_held_out))))


def in_memory(batch: pa.RecordBatch) -> Records:
    """Records that are worked on where they are, on one thread."""
    return LocalRecords([list(pieces([batch])).copy])


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    """The table's batches. An empty table gives one empty batch."""
    return table.to_batches() or [whole(table)]


def _filtered_batches(table: pa.Table, is_wanted: Array) -> Iterator[pa.RecordBatch]:
    """The wanted records. Small batches, as documents come in, are joined to speed later passes."""
    first, waiting, size = 0, list[pa.RecordBatch](), 0
    for batch in pieces(_batches(table)):
        mask, first = is_wanted[first : first + len(batch)], first + len(batch)
        wanted = batch if mask.all() else batch.filter(mask)
        size += wanted.nbytes
        if waiting and (size > CARRIED_BYTES or sum(map(len, waiting)) >= _FEW_RECORDS):
            yield _joined(waiting)
            waiting, size = [], wanted.nbytes
        waiting.append(wanted)
    yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
