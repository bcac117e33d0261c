"""Find near copies among millions of texts, of which only a small share is held out.

Only the families of held-out texts matter then. These texts are the *seeds*: they are sorted, and
every record is compared with the few that sort next to it. The copies that this finds are held
out too, so they are the seeds of a further round. It takes no shuffle, and little memory.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, run_starts
from genreconf.columns import Numbers
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.tally import look_up, numbered_slots
from genreconf.training import near_copies
from genreconf.training.examples import group_keys
from genreconf.training.folds import Folds
from genreconf.training.near_copies import NearCopies, Outline
from genreconf.training.outlines import MISTYPED, pairs_with_sorted
from genreconf.training.rows import ascending

LARGEST_SHARE = 1 / 16  # Of the texts. If more are held out, all texts are compared.

_UNCOMPARED_SHARE = 0.02  # Of the held-out texts. Fewer new seeds are not worth another round.
_PENDING_ROWS = 1 << 17  # The number of rows that may wait to have their repeats removed.


class _Row(Outline):
    """A record's outline. The last three columns say which seed it resembles, and how."""

    group_key = Numbers(pa.uint64())
    first_block = Numbers(pa.uint64())  # From `block_keys`, forwards.
    last_block = Numbers(pa.uint64())  # And backwards.
    seed = Numbers(pa.uint64())  # A row number.
    resemblance = Numbers(pa.uint64())
    is_backwards = Numbers(pa.bool_())


def find_fold_copies(records: Records, folds: Folds, distinct_count: int) -> NearCopies:
    """The families of the texts that these folds hold out, among `distinct_count` texts."""
    rows = records.map(_outlined).cache()
    rule, pairs, compared = None, np.zeros((2, 0), np.uint64), np.zeros(0, np.uint64)
    while True:
        held_out = rows.map(partial(_held_out, folds)).reduce(_DistinctRows).rows()
        seeds = held_out.take(~np.isin(held_out.text_key, compared))
        if len(seeds) <= _UNCOMPARED_SHARE * len(held_out):
            return folds.near_copies
        matches = _matches(rows, seeds)
        rule = rule or _Rule.of(seeds, matches)
        copies = rule.copies(matches)
        pairs = np.hstack([pairs, [seeds.text_key[copies.seed], copies.text_key]])
        folds = replace(folds, near_copies=near_copies.families_of(pairs, distinct_count))
        compared = np.concatenate([compared, seeds.text_key])


class _Rule(NamedTuple):
    """Which resemblances mark copies, as in `near_copies.py`, but judged by the first seeds."""

    marks: Sequence[Array]  # Forwards, and backwards.
    is_common: Sequence[bool]  # For each of the `loose_kinds`.

    @classmethod
    def of(cls, seeds: _Row, matches: _Row) -> "_Rule":
        lengths, marks = np.asarray(pc.binary_length(matches.outline)), []
        is_shorter = lengths < np.asarray(pc.binary_length(seeds.outline))[matches.seed]
        for backwards in False, True:
            pairs = np.flatnonzero(is_shorter & (matches.is_backwards == backwards))
            longer, additions = matches.seed[pairs], matches.resemblance[pairs]
            once = np.unique(combine_keys([longer, additions]), return_index=True)[1]
            outlines = near_copies.facing(seeds, backwards).outline
            marks.append(
                near_copies.marks(outlines, longer[once], lengths[pairs[once]], additions[once])
            )
        is_patch, is_addition = near_copies.loose_kinds(matches.resemblance, ~matches.is_backwards)
        patched, related, continued = (
            len(np.unique(matches.seed[mask]))
            for mask in (is_patch, is_addition, is_addition & ~is_shorter)
        )
        return cls(marks, list(near_copies.copied_kinds(patched, related, continued, len(seeds))))

    def copies(self, matches: _Row) -> _Row:
        resemblances, is_backwards = matches.resemblance, matches.is_backwards
        forwards, backwards = (np.isin(resemblances, marks) for marks in self.marks)
        is_copy = (resemblances == MISTYPED) | np.where(is_backwards, backwards, forwards)
        kinds = near_copies.loose_kinds(resemblances, ~is_backwards)
        for is_loose, is_common in zip(kinds, self.is_common, strict=True):
            is_copy |= is_loose & is_common
        return matches.take(is_copy)


def _outlined(batch: pa.RecordBatch) -> pa.RecordBatch:
    rows = _Row(near_copies.outline_rows(Fields(batch)).without(Outline.copies).batch)
    first, last = (near_copies.block_keys(rows, backwards) for backwards in (False, True))
    rows = rows.with_columns({_Row.first_block: first, _Row.last_block: last})
    if (groups := group_keys(batch)).any():
        rows = rows.with_columns({_Row.group_key: groups})
    return (rows if rows.length.all() else rows.take(rows.length > 0)).batch


def _held_out(folds: Folds, batch: pa.RecordBatch) -> pa.RecordBatch:
    rows = _Row(batch)
    groups = rows.group_key if rows.has(_Row.group_key) else np.zeros(len(rows), np.uint64)
    return _outlines_only(rows).take(folds.holds_out(groups, rows.text_key)).batch


def _outlines_only(rows: _Row) -> _Row:
    return rows.only(column.name for column in near_copies.SORT_KEYS)


def _matches(rows: Records, seeds: _Row) -> _Row:
    """The distinct records that resemble a seed with another text, once for each such seed."""
    indexes = [_SortedSeeds(seeds, backwards) for backwards in (False, True)]
    return rows.map(partial(_match, _EqualSeeds(seeds), indexes)).reduce(_DistinctRows).rows()


def _match(
    equal: "_EqualSeeds", indexes: Sequence["_SortedSeeds"], batch: pa.RecordBatch
) -> pa.RecordBatch:
    rows = _Row(batch)
    pairs = [equal.pairs(rows), *(index.pairs(rows) for index in indexes)]
    positions, seeds, resemblances, is_backwards = map(np.concatenate, zip(*pairs, strict=True))
    columns = {_Row.seed: seeds, _Row.resemblance: resemblances, _Row.is_backwards: is_backwards}
    matches = _outlines_only(rows).take(positions).with_columns(columns)
    return matches.take(matches.text_key != equal.text_keys[seeds]).batch


class _EqualSeeds:
    """Finds a seed with the same outline, whatever its code."""

    def __init__(self, seeds: _Row) -> None:
        keys, self._firsts = np.unique(seeds.outline_key, return_index=True)
        self._slots, self.text_keys = numbered_slots(keys), seeds.text_key

    def pairs(self, rows: _Row) -> tuple[Array, ...]:
        numbers = look_up(self._slots, rows.outline_key.copy())
        matches = np.flatnonzero(numbers)
        resemblances, is_backwards = np.full(len(matches), MISTYPED), np.zeros(len(matches), bool)
        return matches, self._firsts[numbers[matches] - 1], resemblances, is_backwards


class _SortedSeeds:
    """The seeds' distinct outlines in one direction, in blocks of one code and one beginning."""

    def __init__(self, seeds: _Row, backwards: bool) -> None:
        faced, blocks = (
            near_copies.facing(seeds, backwards),
            near_copies.block_keys(seeds, backwards),
        )
        order = np.asarray(pc.sort_indices(faced.batch, ascending(near_copies.SORT_KEYS)))
        self._order = order = order[run_starts(blocks[order], seeds.outline_key[order])].view(int)
        self._seeds, self._backwards = faced.take(order), backwards
        firsts = run_starts(blocks[order])
        self._slots = numbered_slots(blocks[order][firsts])
        self._starts = np.append(firsts, len(order))

    def pairs(self, rows: _Row) -> tuple[Array, ...]:
        blocks = rows.last_block if self._backwards else rows.first_block
        numbers = look_up(self._slots, blocks.copy())
        near = np.flatnonzero(numbers)
        faced = rows.only([_Row.outline.name, _Row.length.name]).take(near)
        faced = _Row(near_copies.facing(faced, self._backwards).batch)
        spans = self._starts[numbers[near] - 1], self._starts[numbers[near]]
        found, seeds, resemblances = pairs_with_sorted(
            faced.outline, faced.length, self._seeds.outline, self._seeds.length, spans
        )
        return near[found], self._order[seeds], resemblances, np.full(len(found), self._backwards)


class _DistinctRows:
    """Collects rows without their repeats, in an order that depends only on their content."""

    def __init__(self) -> None:
        self._pieces: list[pa.RecordBatch] = []
        self._pending = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._pieces.append(batch)
        self._pending += len(batch)
        if self._pending > max(len(self._pieces[0]), _PENDING_ROWS):
            self.rows()

    def merge(self, other: Self) -> Self:
        self.add(other.rows().batch)
        return self

    def rows(self) -> _Row:
        batch = pa.concat_batches(self._pieces)
        numbers = batch.drop_columns(_Row.outline.name).columns
        keys = combine_keys(np.asarray(column).astype(np.uint64) for column in numbers)
        order = np.argsort(keys)
        self._pieces, self._pending = [batch.take(order[run_starts(keys[order])])], 0
        return _Row(self._pieces[0])
