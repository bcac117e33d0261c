"""Naive Bayes in one pass: the vocabulary and the class counts together.

A tf-idf vector can be given unit length only once the idf is known, which takes a pass of its own.
Here each record's term frequencies get unit length as they are, and the idf scales their sums
afterwards. All sums are integers, so those of some records can also be subtracted exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from genreconf.arrays import Array, Matrix, matrix, run_starts
from genreconf.features.featuriser import Featuriser, channel_shares
from genreconf.features.fields import Fields
from genreconf.features.kinds import Channel
from genreconf.features.statistics import idf_power_of
from genreconf.features.terms import Terms
from genreconf.features.vocabulary import Vocabulary
from genreconf.kernels import kernel
from genreconf.learners.bayes import VALUE_UNIT, Counts
from genreconf.tally import Tally, empty_slots, look_up, number_new_keys
from genreconf.training.rows import Example
from genreconf.training.views import ViewPlan


class _TermTable(NamedTuple):
    """One channel's terms in rising order of key, with their sums."""

    keys: Array  # (terms,)
    frequencies: Array  # (terms,) the number of records that have each
    sums: Matrix  # (terms, classes)

    def plus(self, other: "_TermTable", sign: int) -> "_TermTable":
        """The sum or the difference of two tables, without any terms that have none left."""
        keys = _union(self.keys, other.keys)
        first, second = self._over(keys), other._over(keys)
        frequencies = first.frequencies + sign * second.frequencies
        kept = np.flatnonzero(frequencies)
        sums = first.sums + second.sums if sign > 0 else (first.sums - second.sums)[kept]
        return _TermTable(keys[kept], frequencies[kept], sums)

    def weighted(self, vocabulary: Vocabulary, length: float) -> Matrix:
        """The sums of the vocabulary's terms times their idf, for vectors of about this length."""
        table = self._over(_union(self.keys, vocabulary.keys))
        rows = np.searchsorted(table.keys, vocabulary.keys)
        factors, frequencies = vocabulary.factors.astype(np.float64), table.frequencies[rows]
        mean_square = (frequencies * factors**2).sum() / max(frequencies.sum(), 1)
        sums = table.sums[rows]
        scales = np.repeat(factors * length / np.sqrt(mean_square or 1), np.diff(sums.indptr))
        sums.data = np.ceil(sums.data * scales).astype(np.int64)
        return sums

    def _over(self, keys: Array) -> "_TermTable":
        """The table with an empty row for each of the sorted `keys` that it lacks."""
        rows = np.searchsorted(keys, self.keys)
        frequencies, lengths = np.zeros(len(keys), np.int64), np.zeros(len(keys) + 1, np.int64)
        frequencies[rows], lengths[rows + 1] = self.frequencies, np.diff(self.sums.indptr)
        sums = matrix(self.sums.data, self.sums.indices, np.cumsum(lengths), self.sums.shape[1])
        return _TermTable(keys, frequencies, sums)


@dataclass(frozen=True)
class TermSums:
    """All that naive Bayes needs to know of some records."""

    view: ViewPlan
    tables: Sequence[_TermTable]  # One for each channel.
    sizes: Array  # (classes,) the number of records
    weights: Array  # (classes,) their total weight

    @property
    def cells(self) -> int:
        """How many pairs of a term and a class have occurred."""
        return sum(table.sums.nnz for table in self.tables)

    def plus(self, other: "TermSums", sign: int = 1) -> "TermSums":
        """The sums with those of other records."""
        if not other.sizes.any():
            return self
        tables = [a.plus(b, sign) for a, b in zip(self.tables, other.tables, strict=True)]
        sizes, weights = self.sizes + sign * other.sizes, self.weights + sign * other.weights
        return TermSums(self.view, tables, sizes, weights)

    def minus(self, part: "TermSums") -> "TermSums":
        """The sums as they would be had some of the records never been added."""
        return self.plus(part, sign=-1)

    def featuriser(self) -> Featuriser:
        """The same featuriser that a pass for the vocabulary alone would give."""
        channels, weighting, records = self.view.channels, self.view.weighting, self.sizes.sum()
        vocabularies = (
            Vocabulary.fit(keys, frequencies, int(records), idf_power_of(channel, weighting))
            for channel, (keys, frequencies, _) in zip(channels, self.tables, strict=True)
        )
        return Featuriser(channels, tuple(vocabularies), channel_shares(channels))

    def counts(self, featuriser: Featuriser) -> Counts:
        """The class counts of a featuriser's terms."""
        blocks = []
        for number, vocabulary in enumerate(featuriser.encoders):
            assert isinstance(vocabulary, Vocabulary)
            blocks.append(
                self.tables[number].weighted(vocabulary, featuriser.shares[number] ** 0.5)
            )
        terms = sparse.vstack(blocks, format="csr")
        return Counts(
            matrix(terms.data, terms.indices, terms.indptr, len(self.sizes)), self.weights
        )


class TermSummer:
    """Accumulates `TermSums`, in any order and on any number of workers."""

    def __init__(self, view: ViewPlan, classes: int) -> None:
        self._view = view
        self._channels = [_ChannelSummer(channel, view.weighting) for channel in view.channels]
        self._sizes, self._weights = np.zeros((2, classes), np.int64)

    @property
    def cells(self) -> int:
        """How many pairs of a term and a class have occurred."""
        return sum(channel.cells.size for channel in self._channels)

    def add(self, examples: Example) -> Self:
        """Add all the records that the examples stand for."""
        fields, columns = (
            Fields(examples.batch),
            (examples.class_number, examples.total_weight, examples.copies),
        )
        classes, weights, copies = (column.copy() for column in columns)
        for channel, summer in zip(self._view.channels, self._channels, strict=True):
            summer.add(fields.terms(channel), classes, weights, copies)
        np.add.at(self._sizes, classes, copies)
        np.add.at(self._weights, classes, weights)
        return self

    def sums(self) -> TermSums:
        """End the adding, and return the sums."""
        tables = [channel.table(len(self._sizes)) for channel in self._channels]
        return TermSums(self._view, tables, self._sizes, self._weights)


class _ChannelSummer:
    """Numbers one channel's terms as they come, and sums them by number and class."""

    def __init__(self, channel: Channel, weighting: str) -> None:
        self.cells = Tally()
        self._is_sublinear = idf_power_of(channel, weighting) > 0
        self._size = 0
        self._keys, self._frequencies = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        self._grow(1 << 12)

    def add(self, terms: Terms, classes: Array, weights: Array, copies: Array) -> None:
        numbers = self._numbers(terms.keys)
        rows = terms.starts, classes, weights, copies
        self.cells.add(*_cells(numbers, *rows, self._is_sublinear, self._frequencies))

    def table(self, classes: int) -> _TermTable:
        (cells, sums), self.cells = self.cells.items(), Tally()
        lengths = np.bincount((cells >> np.uint64(32)).view(np.int64), minlength=self._size)
        by_number = matrix(sums, cells.astype(np.uint32), np.append(0, lengths.cumsum()), classes)
        order = np.argsort(self._keys[: self._size])
        return _TermTable(self._keys[order], self._frequencies[order], by_number[order])

    def _numbers(self, keys: Array) -> Array:
        """Each term's number, counting from 1."""
        numbers = look_up(self._slots, keys)
        if numbers.all():
            return numbers
        places = np.flatnonzero(numbers == 0)
        unknown = keys[places]
        while True:
            new = unknown[number_new_keys(self._slots, unknown, self._size, len(self._keys))]
            self._keys[self._size : self._size + len(new)] = new
            self._size += len(new)
            if self._size < len(self._keys):
                numbers[places] = look_up(self._slots, unknown)
                return numbers
            self._grow(2 * self._size)

    def _grow(self, capacity: int) -> None:
        spare = 0, capacity - self._size
        self._keys, self._frequencies = np.pad(self._keys, spare), np.pad(self._frequencies, spare)
        self._slots = empty_slots(capacity - 1)
        number_new_keys(self._slots, self._keys[: self._size], 0, capacity)


def _union(first: Array, second: Array) -> Array:
    """Like `np.union1d`, which is several times slower."""
    keys = np.sort(np.concatenate([first, second]))
    return keys[run_starts(keys)]


@kernel
def _cells(
    numbers: Array,
    starts: Array,
    classes: Array,
    weights: Array,
    copies: Array,
    is_sublinear: bool,
    frequencies: Array,
) -> tuple[Array, Array]:
    """For each distinct term of each row: a key of the term and the class, and its weighted value.

    A row's values have unit length. Its `copies` are added to the `frequencies` of its terms.
    """
    cells, amounts = np.empty(len(numbers) + 1, np.uint64), np.empty(len(numbers), np.uint64)
    counts, values = np.zeros(len(frequencies), np.int32), np.empty(len(numbers), np.float32)
    log_tf = 1 + np.log(np.arange(1, 65))  # Small counts are looked up, to spare a logarithm.
    end = np.uint64(0)
    for row in range(len(classes)):
        first, squared_length = end, 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term = np.uint32(numbers[entry] - 1)
            cells[end], count = term, counts[term]
            counts[term] = count + 1
            end += np.uint64(count == 0)
        for entry in range(first, end):
            count, counts[cells[entry]] = counts[cells[entry]], 0
            value = float(count)
            if is_sublinear:
                value = log_tf[np.uint32(count - 1)] if count <= len(log_tf) else 1 + np.log(count)
            values[entry] = value
            squared_length += value * value
        scale = VALUE_UNIT / np.sqrt(squared_length)
        for entry in range(first, end):
            frequencies[cells[entry]] += copies[row]
            cells[entry] = cells[entry] << np.uint64(32) | np.uint64(classes[row])
            amounts[entry] = np.int64(values[entry] * scale + 1) * weights[row]
    return cells[:end], amounts[:end]
