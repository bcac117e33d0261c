"""Exact cosine search over an inverted index.

Most postings belong to a few common terms, which add little to any similarity. A query first
adds its rare terms only, and stands in for the common ones with their Cauchy-Schwarz bound: the
length of its common part times that of the example's. Only examples whose bound reaches the cut
get their common terms added. Where too many do, as with long texts, all postings are added.

Similarities are integers, so that they are the same by either route and in any shard.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import kernel, prefetch
from genreconf.learners.postings import Postings, accumulate, span

ONE: Final = 1 << 29  # The similarity of equal vectors.

_COMMON_ROOTS = 64  # A term is common from this many times the cube root of the examples.
_BLOCK = 128
_LENGTH_STEPS: Final = 250  # Lengths of common parts are rounded up to a byte.
_VISIT_COST = 150  # Finishing one example costs about as much as adding this many postings.


class Found(NamedTuple):
    """Query q found `examples[starts[q]:starts[q + 1]]`, the most similar first."""

    starts: Array
    examples: Array
    similarities: Array


class CommonParts(NamedTuple):
    """Each example's common terms: the slice `starts[e]:starts[e + 1]` of `terms` and `values`."""

    starts: Array  # (examples + 1,)
    terms: Array  # (entries,) by their numbers among the common terms
    values: Array  # (entries,)
    lengths: Array  # (examples,) in `_LENGTH_STEPS`, rounded up


@dataclass(frozen=True)
class Index:
    """Unit vectors by term, and their common terms again by example.

    Example e stands for `copies[e]` equal records. `common_numbers` numbers the common terms,
    and is -1 for the others.
    """

    postings: Postings
    copies: Array
    common_numbers: Array
    common: CommonParts

    @classmethod
    def of(cls, vectors: Matrix, copies: Array) -> "Index":
        """Index examples. Putting similar ones together makes the search faster."""
        document_frequency = occurrences(vectors.indices, vectors.shape[1])
        is_common = document_frequency >= _COMMON_ROOTS * np.cbrt(len(copies))
        common = vectors[:, np.flatnonzero(is_common)]
        lengths = row_lengths(common.indptr, common.data)
        return cls(
            Postings.of(vectors.T),
            copies.astype(np.int64),
            np.where(is_common, np.cumsum(is_common) - 1, -1).astype(np.int32),
            CommonParts(
                common.indptr.astype(np.uint32),
                common.indices.astype(np.int32, copy=False).view(np.uint32),
                common.data,
                np.ceil(lengths * _LENGTH_STEPS).astype(np.uint8),
            ),
        )

    def search(self, queries: Matrix, count: int) -> Found:
        """The `count` nearest records that share a term with each query, and all tied with them."""
        vectors = queries.indptr, queries.indices, queries.data * np.float32(ONE)
        index = self.postings.arrays, self.common_numbers, self.common, self.copies
        return Found(*_search(*vectors, *index, count))


@kernel
def row_lengths(starts: Array, values: Array) -> Array:
    """The Euclidean length of each row of a ragged array."""
    squares = np.zeros(len(starts) - 1)
    for row in range(len(squares)):
        for value in values[starts[row] : starts[row + 1]]:
            squares[row] += float(value) ** 2
    return np.sqrt(squares)


@kernel
def cut(similarities: Array, copies: Array, count: int) -> Array:
    """The places of the `count` nearest records and of all tied with the last, nearest first."""
    order = np.argsort(-similarities, kind="mergesort")
    taken = 0
    for rank in range(len(order)):
        if taken >= count and similarities[order[rank]] < similarities[order[rank - 1]]:
            return order[:rank]
        taken += copies[order[rank]]
    return order


@kernel
def _floor(values: Array, count: int) -> int:
    """The `count`-th highest value, or 1 if that is higher."""
    highest = np.ones(count, np.int32)
    for value in values:
        if value > highest[0]:
            place = 0
            while place + 1 < count and highest[place + 1] < value:
                highest[place] = highest[place + 1]
                place += 1
            highest[place] = value
    return int(highest[0])


@kernel
def _mark_peaks(sums: Array, peaks: Array) -> None:
    """Note each block's highest sum, so that later scans can skip most blocks."""
    width = len(sums) // len(peaks)  # A constant here is unrolled instead of vectorised.
    for block in range(len(peaks)):
        peak = np.int32(0)
        for at in range(width):
            peak = max(peak, sums[np.uint64(block * width + at)])
        peaks[block] = peak


@kernel
def _reaching(floor: int, sums: Array, peaks: Array, places: Array) -> Array:
    """The examples whose sums reach `floor`, written into `places` until it is nearly full."""
    found = 0
    for block in range(len(peaks)):
        if peaks[block] >= floor and found + _BLOCK < len(places):
            for at in range(block * _BLOCK, (block + 1) * _BLOCK):
                places[np.uint64(found)] = at
                found += sums[np.uint64(at)] >= floor
    return places[:found]


@kernel
def _finish(examples: Array, sums: Array, reach: int, query: Array, common: CommonParts) -> Array:
    """The similarities of some examples: each bound replaced by the common terms' real sum."""
    starts, terms, values, lengths = common
    exact = np.empty(len(examples), np.int32)
    for example in examples:
        prefetch(terms, starts[example])
        prefetch(values, starts[example])
    for place, example in enumerate(examples):
        total = sums[example] - reach * lengths[example]
        for entry in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            total += np.int32(query[terms[entry]] * values[entry])
        exact[place] = total
    return exact


@kernel
def _search(
    rows: Array,
    terms: Array,
    weights: Array,
    table: tuple[Array, ...],
    common_numbers: Array,
    common: CommonParts,
    copies: Array,
    count: int,
) -> tuple[Array, Array, Array]:
    size, lengths = len(copies), common.lengths
    peaks = np.empty(size // _BLOCK + 1, np.int32)
    sums = np.zeros(len(peaks) * _BLOCK, np.int32)
    places = np.empty(len(sums) + _BLOCK, np.int64)
    query = np.zeros(len(common_numbers), np.float32)
    starts = np.zeros(len(rows), np.int64)
    examples, similarities = [], []
    for row in range(len(rows) - 1):
        own, own_weights = terms[rows[row] : rows[row + 1]], weights[rows[row] : rows[row + 1]]
        is_common = common_numbers[own] >= 0
        skipped, skipped_weights = own[is_common], own_weights[is_common]
        squares, postings = 0.0, 0
        for term, weight in zip(skipped, skipped_weights):  # noqa: B905
            query[common_numbers[term]] = weight
            squares += float(weight) ** 2
            postings += min(int(np.int64(span(table[0], term)[2])), size // 6)
        reach = np.int32(np.ceil(np.sqrt(squares) * 1.001 / _LENGTH_STEPS))
        budget = min(postings // _VISIT_COST, size)

        for example in range(np.uint64(size)):
            sums[example] = reach * lengths[example]
        accumulate(own[~is_common], own_weights[~is_common], table, sums[:size])
        near = places[:0]
        if budget > 4 * count:
            _mark_peaks(sums, peaks)
            near = _reaching(_floor(peaks, count), sums, peaks, places[: budget + _BLOCK])
            floor = _floor(_finish(near, sums, reach, query, common), count)
            near = _reaching(floor, sums, peaks, places[: budget + _BLOCK])
        if 0 < len(near) < budget:
            exact = _finish(near, sums, reach, query, common)
        else:
            for example in range(np.uint64(size)):
                sums[example] -= reach * lengths[example]
            accumulate(skipped, skipped_weights, table, sums[:size])
            _mark_peaks(sums, peaks)
            near = _reaching(_floor(peaks, count), sums, peaks, places)
            exact = sums[near]
        for term in skipped:
            query[common_numbers[term]] = 0

        kept = exact >= _floor(exact, count)
        near, exact = near[kept], exact[kept]
        for place in cut(exact, copies[near], count):
            examples.append(near[place])
            similarities.append(int(exact[place]))
        starts[row + 1] = len(examples)
    return starts, np.array(examples), np.array(similarities)
