"""Approximate cosine search, over an inverted index whose posting lists are pruned.

A term lists only the examples in which it has the highest weights. Its other entries are stored by
example, so each entry is stored once, with a byte for its value. A query adds up its terms' lists,
and estimates the contribution of each example's unlisted terms. The leading candidates are then
rescored with their real unlisted terms. A neighbour may be missed, but the similarities that are
returned are right to a few thousandths.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, occurrences
from genreconf.kernels import helper, kernel, prefetch
from genreconf.learners.base import lanes_reaching
from genreconf.learners.postings import Postings, accumulate, narrowed
from genreconf.learners.search import ONE, SearchResult, row_lengths

USUAL_COSINE = 0.5  # Between the common terms of a query and the unlisted ones of its neighbour.

_LEVELS: Final = 255  # A value is stored as a multiple of one over this.
_LANES: Final = 1024
_BITS: Final = 30  # The number of bits in a similarity.
_LEADING_BITS: Final = 13  # Candidates are chosen by this many leading bits.
_FEWEST_LISTED = 256  # A posting list is never pruned to fewer examples than this.
_LISTED_ROOTS = 2.5  # Nor to fewer than this times the square root of the number of examples.
_LISTED_PER_CANDIDATE = 100  # So that adding up lists and rescoring take about equally long.


class Unlisted(NamedTuple):
    """Example e's entries that were pruned: `starts[e]:starts[e + 1]` of `terms` and `values`."""

    starts: Array  # (examples + 1,)
    terms: Array  # (entries,) by their numbers among the common terms
    values: Array  # (entries,)
    lengths: Array  # (examples,) the Euclidean lengths of the pruned parts, quantised like values


@dataclass(frozen=True)
class PrunedIndex:
    """Unit vectors, of which example e stands for `copies[e]` equal records.

    `common_numbers` counts from 1 the terms whose lists are cut short, and is 0 for the others.
    `rivals` is the number of candidates that are rescored for each neighbour that is wanted.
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
        values = _quantise(vectors.data)
        quotas = np.zeros((is_common.sum() + 1, _LEVELS + 1), np.int32)
        is_listed, starts = _heaviest(vectors.indptr, terms, values, numbers, longest, quotas)
        listed = matrix(values[is_listed], terms[is_listed], starts, width)
        starts, values = narrowed(vectors.indptr - starts, np.uint32), values[~is_listed]
        lengths = row_lengths(starts, values).clip(max=_LEVELS).astype(np.uint8)
        unlisted = Unlisted(starts, numbers[terms[~is_listed]], values, lengths)
        postings, rivals = Postings.of(listed.T, np.uint8), round(longest / _LISTED_PER_CANDIDATE)
        return cls(postings, copies.astype(np.int64), numbers, unlisted, rivals)

    def search(self, queries: Matrix, count: int) -> SearchResult:
        """About the `count` nearest records to each query, and all tied with them."""
        weights = (queries.data * np.float32(ONE / _LEVELS)).astype(np.int32)
        index = self.postings.arrays, self.common_numbers, self.unlisted, self.copies
        limits = count, count * self.rivals, self.usual_cosine
        starts, nearest = _search(queries.indptr, queries.indices, weights, *index, *limits)
        return SearchResult(starts, *nearest.T.copy())


@kernel
def _quantise(values: Array) -> Array:
    levels = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        levels[index] = np.uint8(values[index] * np.float32(_LEVELS) + np.float32(0.5))
    return levels


@kernel
def _heaviest(
    indptr: Array, terms: Array, values: Array, common_numbers: Array, longest: int, quotas: Array
) -> tuple[Array, Array]:
    """Whether each entry is among its term's `longest` largest, and the row offsets of those.

    `quotas` is a table of zeros with the shape (common terms + 1, values).
    """
    for index in range(len(terms)):
        quotas[common_numbers[terms[index]], values[index]] += 1
    for number in range(1, len(quotas)):
        by_value, remaining = quotas[number], longest
        for value in range(_LEVELS, -1, -1):
            by_value[value] = min(by_value[value], remaining)
            remaining -= by_value[value]
    is_listed, starts = np.empty(len(terms), np.bool_), np.zeros(len(indptr), np.int32)
    for row in range(len(indptr) - 1):
        starts[row + 1] = starts[row]
        for index in range(indptr[row], indptr[row + 1]):
            number = common_numbers[terms[index]]
            is_listed[index] = quotas[number, values[index]] > 0
            quotas[number, values[index]] -= 1
            starts[row + 1] += is_listed[index]
    return is_listed, starts


@helper
def _kth_largest(values: Array, count: int, bits: int) -> int:
    """The leading `bits` of the `count`-th largest value, by bisection, and at least 1."""
    cutoff = np.int32(0)
    for bit in range(_BITS - 1, _BITS - 1 - bits, -1):
        tried, reaching = np.int32(cutoff | 1 << bit), np.int32(0)
        for index in range(len(values)):
            reaching = np.int32(reaching + (values[index] >= tried))
        cutoff = tried if reaching >= count else cutoff
    return max(int(cutoff), 1)


@helper
def _candidates(sums: Array, count: int, maxima: Array, lanes: Array, candidates: Array) -> int:
    """Write the examples with the top `count` sums, and a few more, into `candidates`.

    Returns their number. As in `best_columns`, only the lanes with high maxima are scanned.
    """
    for lane in range(len(maxima)):
        maxima[lane] = 0
    for first in range(0, len(sums), len(maxima)):
        for lane in range(np.uint64(len(maxima))):
            maxima[lane] = max(maxima[lane], sums[np.uint64(first) + lane])
    cutoff, candidate_count = _kth_largest(maxima, count, _LEADING_BITS), 0
    lane_count = lanes_reaching(cutoff, maxima, lanes)
    for first in range(0, len(sums), len(maxima)):
        for index in range(lane_count):
            example = np.uint64(first + lanes[index])
            candidates[np.uint64(candidate_count)] = example
            candidate_count += sums[example] >= cutoff
    return candidate_count


@helper
def _rescore(
    examples: Array,
    sums: Array,
    estimate: np.int32,
    query: Array,
    unlisted: Unlisted,
    similarities: Array,
) -> None:
    """Fill in the examples' `similarities`, with the unlisted terms in place of their estimate."""
    starts, terms, values, lengths = unlisted
    for example in examples:
        prefetch(terms, starts[example])
        prefetch(values, starts[example])
    for index, example in enumerate(examples):
        total = np.int32(sums[example] - estimate * lengths[example])
        for entry in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            total = np.int32(total + query[terms[entry]] * values[entry])
        similarities[index] = min(total, ONE)


@helper
def _nearest(
    examples: Array, similarities: Array, copies: Array, count: int, nearest: Array
) -> int:
    """Like `search.top_with_ties`, but ranks the few contenders by counting, without a sort.

    Fills `nearest` with rows of an example and its similarity, and returns the number to keep.
    """
    cutoff, kept = _kth_largest(similarities, count, _BITS), 0
    for index in range(len(similarities)):
        examples[np.uint64(kept)] = examples[index]
        similarities[np.uint64(kept)] = similarities[index]
        kept += similarities[index] >= cutoff
    last = 0  # Ties with the cutoff come last, in their order.
    for index in range(kept):
        last += similarities[index] > cutoff
    for index in range(kept):
        rank = np.int32(last if similarities[index] == cutoff else 0)
        last += similarities[index] == cutoff
        for other in range(kept if similarities[index] > cutoff else 0):
            is_tied_ahead = (similarities[other] == similarities[index]) & (other < index)
            rank = np.int32(rank + ((similarities[other] > similarities[index]) | is_tied_ahead))
        nearest[rank, 0], nearest[rank, 1] = examples[index], similarities[index]
    taken = 0
    for index in range(kept):
        if taken >= count and nearest[index, 1] < nearest[index - 1, 1]:
            return index
        taken += copies[nearest[index, 0]]
    return kept


@kernel
def _search(
    indptr: Array,
    terms: Array,
    weights: Array,
    table: tuple[Array, ...],
    common_numbers: Array,
    unlisted: Unlisted,
    copies: Array,
    count: int,
    rivals: int,
    usual_cosine: float,
) -> tuple[Array, Array]:
    """Where each query's neighbours start, and rows of an example and its similarity."""
    maxima, lanes = np.empty(_LANES, np.int32), np.empty(_LANES + 1, np.int64)
    sums = np.zeros((len(copies) // len(maxima) + 1) * len(maxima), np.int32)
    candidates, similarities = np.empty(len(sums) + 1, np.uint32), np.empty(len(sums), np.int32)
    lengths = unlisted.lengths
    query = np.zeros(len(common_numbers) + 1, np.int32)
    starts = np.zeros(len(indptr), np.int64)
    nearest = np.empty((len(indptr) * count, 2), np.int64)
    for row in range(len(indptr) - 1):
        entries = slice(indptr[row], indptr[row + 1])
        squares = 0.0
        for index in range(indptr[row], indptr[row + 1]):
            query[common_numbers[terms[index]]] = weights[index]
            squares += float(weights[index]) ** 2 * (common_numbers[terms[index]] > 0)
        estimate = np.int32(usual_cosine * np.sqrt(squares))
        for example in range(np.uint64(len(copies))):
            sums[example] = estimate * lengths[example]
        accumulate(terms[entries], weights[entries], table, sums[: len(copies)])
        candidate_count = _candidates(sums, rivals, maxima, lanes, candidates)
        _rescore(candidates[:candidate_count], sums, estimate, query, unlisted, similarities)
        for term in terms[entries]:
            query[common_numbers[term]] = 0
        if starts[row] + candidate_count > len(nearest):
            found, nearest = nearest, np.empty((2 * len(nearest) + candidate_count, 2), np.int64)
            for index in range(starts[row]):
                nearest[index, 0], nearest[index, 1] = found[index, 0], found[index, 1]
        free_rows = nearest[starts[row] :]
        starts[row + 1] = starts[row] + _nearest(
            candidates, similarities[:candidate_count], copies, count, free_rows
        )
    return starts, nearest[: starts[-1]]
