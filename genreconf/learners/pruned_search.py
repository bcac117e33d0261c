"""Approximate cosine search, over an inverted index in which no term lists many examples.

A term lists only the examples in which it weighs most. Its other entries are kept by example, so
each entry is stored once, with a byte for its value. A query adds up its terms' lists, with a guess
for the rest of each example. Those that lead get their real rest instead. A neighbour may be
missed, but the similarities of those that are found are right to a few thousandths.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, occurrences
from genreconf.kernels import kernel, prefetch
from genreconf.learners.postings import Postings, accumulate, narrowed
from genreconf.learners.search import ONE, Found, row_lengths

USUAL_COSINE = 0.5  # Between the common terms of a query and the unlisted ones of its neighbour.

_STEPS: Final = 255  # A value is stored as a multiple of one over this.
_LANES: Final = 1024
_BITS: Final = 30  # Of a similarity.
_LEADING_BITS: Final = 13  # So many of them choose the rivals.
_FEWEST_LISTED = 256  # Examples, of a term that has so many.
_LISTED_ROOTS = 2.5  # Or this many times the square root of all examples.
_LISTED_PER_RIVAL = 100  # So that adding up lists and completing rivals take about as long.


class Unlisted(NamedTuple):
    """What no list holds of example e: `starts[e]:starts[e + 1]` of `terms` and `values`."""

    starts: Array  # (examples + 1,)
    terms: Array  # (entries,) by their numbers among the common terms
    values: Array  # (entries,)
    lengths: Array  # (examples,) of these parts of their vectors, stored like a value


@dataclass(frozen=True)
class PrunedIndex:
    """Unit vectors, of which example e stands for `copies[e]` equal records.

    `common_numbers` counts from 1 the terms whose lists are cut short, and is 0 for the others.
    For each neighbour that is wanted, so many `rivals` get their whole similarity.
    """

    postings: Postings
    copies: Array
    common_numbers: Array
    unlisted: Unlisted
    rivals: int
    usual_cosine: float = USUAL_COSINE

    @classmethod
    def of(cls, vectors: Matrix, copies: Array) -> "PrunedIndex":
        """Index examples whose values are not negative."""
        terms, width = vectors.indices, vectors.shape[1]
        longest = max(int(_LISTED_ROOTS * np.sqrt(len(copies))), _FEWEST_LISTED)
        is_common = occurrences(terms, width) > longest
        numbers = narrowed(np.cumsum(is_common) * is_common)
        values = _in_steps(vectors.data)
        is_listed, starts = _heaviest(vectors.indptr, terms, values, numbers, longest)
        listed = matrix(values[is_listed], terms[is_listed], starts, width)
        starts, values = narrowed(vectors.indptr - starts, np.uint32), values[~is_listed]
        lengths = row_lengths(starts, values).clip(max=_STEPS).astype(np.uint8)
        unlisted = Unlisted(starts, numbers[terms[~is_listed]], values, lengths)
        postings, rivals = Postings.of(listed.T, np.uint8), round(longest / _LISTED_PER_RIVAL)
        return cls(postings, copies.astype(np.int64), numbers, unlisted, rivals)

    def search(self, queries: Matrix, count: int) -> Found:
        """About the `count` nearest records to each query, and all tied with them."""
        weights = (queries.data * np.float32(ONE / _STEPS)).astype(np.int32)
        index = self.postings.arrays, self.common_numbers, self.unlisted, self.copies
        vectors = queries.indptr, queries.indices, weights
        return Found(*_search(*vectors, *index, count, count * self.rivals, self.usual_cosine))


@kernel
def _in_steps(values: Array) -> Array:
    steps = np.empty(len(values), np.uint8)
    for at in range(len(values)):
        steps[at] = np.uint8(values[at] * np.float32(_STEPS) + np.float32(0.5))
    return steps


@kernel
def _heaviest(
    rows: Array, terms: Array, values: Array, common_numbers: Array, longest: int
) -> tuple[Array, Array]:
    """Whether each entry is among its term's `longest` heaviest, and where rows of those start."""
    room = np.zeros((np.count_nonzero(common_numbers) + 1, _STEPS + 1), np.int32)
    for at in range(len(terms)):
        room[common_numbers[terms[at]], values[at]] += 1
    for by_value in room[1:]:
        left = longest
        for value in range(_STEPS, -1, -1):
            by_value[value] = min(by_value[value], left)
            left -= by_value[value]
    is_listed, starts = np.empty(len(terms), np.bool_), np.zeros_like(rows)
    for row in range(len(rows) - 1):
        starts[row + 1] = starts[row]
        for at in range(rows[row], rows[row + 1]):
            number = common_numbers[terms[at]]
            is_listed[at] = room[number, values[at]] > 0
            room[number, values[at]] -= 1
            starts[row + 1] += is_listed[at]
    return is_listed, starts


@kernel
def _floor(values: Array, count: int, bits: int) -> int:
    """The leading bits of the `count`-th highest value, found one by one, or 1 if that is more."""
    floor = np.int32(0)
    for bit in range(_BITS - 1, _BITS - 1 - bits, -1):
        tried, reaching = np.int32(floor | 1 << bit), np.int32(0)
        for at in range(len(values)):
            reaching = np.int32(reaching + (values[at] >= tried))
        floor = tried if reaching >= count else floor
    return max(int(floor), 1)


@kernel
def _leaders(sums: Array, count: int, peaks: Array, lanes: Array, leaders: Array) -> int:
    """List the examples with the `count` highest sums, and a few more. Returns how many.

    As in `best_columns`, they are dealt round some lanes, and only high lanes are gone through.
    """
    peaks[:] = 0
    for first in range(0, len(sums), len(peaks)):
        for lane in range(np.uint64(len(peaks))):
            peaks[lane] = max(peaks[lane], sums[np.uint64(first) + lane])
    floor, high, found = _floor(peaks, count, _LEADING_BITS), 0, 0
    for lane in range(len(peaks)):
        lanes[np.uint64(high)] = lane
        high += peaks[lane] >= floor
    for first in range(0, len(sums), len(peaks)):
        for at in range(high):
            example = np.uint64(first + lanes[at])
            leaders[np.uint64(found)] = example
            found += sums[example] >= floor
    return found


@kernel
def _complete(
    examples: Array, sums: Array, guess: int, query: Array, unlisted: Unlisted, whole: Array
) -> None:
    """Fill in some examples' whole similarities."""
    starts, terms, values, lengths = unlisted
    for example in examples:
        prefetch(terms, starts[example])
        prefetch(values, starts[example])
    for place, example in enumerate(examples):
        total = np.int32(sums[example] - guess * lengths[example])
        for entry in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            total = np.int32(total + query[terms[entry]] * values[entry])
        whole[place] = min(total, ONE)


@kernel
def _nearest(examples: Array, whole: Array, copies: Array, count: int, nearest: Array) -> int:
    """`search.cut` without sorting: each of the few that can win is put behind those ahead of it.

    Fills in pairs of an example and its similarity, and returns how many of them count.
    """
    floor, kept = _floor(whole, count, _BITS), 0
    for at in range(len(whole)):
        examples[np.uint64(kept)], whole[np.uint64(kept)] = examples[at], whole[at]
        kept += whole[at] >= floor
    last = (whole[:kept] > floor).sum()  # Any number may tie with the floor. They keep their order.
    for at in range(kept):
        rank = np.int32(last if whole[at] == floor else 0)
        last += whole[at] == floor
        for other in range(kept if whole[at] > floor else 0):
            is_tied_ahead = (whole[other] == whole[at]) & (other < at)
            rank = np.int32(rank + ((whole[other] > whole[at]) | is_tied_ahead))
        nearest[rank, 0], nearest[rank, 1] = examples[at], whole[at]
    taken = 0
    for at in range(kept):
        if taken >= count and nearest[at, 1] < nearest[at - 1, 1]:
            return at
        taken += copies[nearest[at, 0]]
    return kept


@kernel
def _search(
    rows: Array,
    terms: Array,
    weights: Array,
    table: tuple[Array, ...],
    common_numbers: Array,
    unlisted: Unlisted,
    copies: Array,
    count: int,
    rivals: int,
    usual_cosine: float,
) -> tuple[Array, Array, Array]:
    peaks, lanes = np.empty(_LANES, np.int32), np.empty(_LANES + 1, np.int64)
    sums = np.zeros((len(copies) // len(peaks) + 1) * len(peaks), np.int32)
    leaders, whole = np.empty(len(sums) + 1, np.uint32), np.empty(len(sums), np.int32)
    lengths = unlisted.lengths
    query = np.zeros(len(common_numbers) + 1, np.int32)
    starts = np.zeros(len(rows), np.int64)
    nearest = np.empty((len(rows) * count, 2), np.int64)
    for row in range(len(rows) - 1):
        own = slice(rows[row], rows[row + 1])
        squares = 0.0
        for at in range(rows[row], rows[row + 1]):
            query[common_numbers[terms[at]]] = weights[at]
            squares += float(weights[at]) ** 2 * (common_numbers[terms[at]] > 0)
        guess = np.int32(usual_cosine * np.sqrt(squares))
        for example in range(np.uint64(len(copies))):
            sums[example] = guess * lengths[example]
        accumulate(terms[own], weights[own], table, sums[: len(copies)])
        found = _leaders(sums, rivals, peaks, lanes, leaders)
        _complete(leaders[:found], sums, guess, query, unlisted, whole)
        for term in terms[own]:
            query[common_numbers[term]] = 0
        if starts[row] + found > len(nearest):
            nearest = np.vstack((nearest, np.empty((len(nearest) + found, 2), np.int64)))
        room = nearest[starts[row] :]
        starts[row + 1] = starts[row] + _nearest(leaders, whole[:found], copies, count, room)
    return starts, nearest[: starts[-1], 0].copy(), nearest[: starts[-1], 1].copy()
