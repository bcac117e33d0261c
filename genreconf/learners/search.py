"""Exact cosine search over an inverted index.

Most postings belong to a few common terms, which add little to any similarity. A query first
adds its rare terms only, and replaces the common ones by their Cauchy-Schwarz bound: the
length of its common part times that of the example's. Only examples whose bound reaches the
cutoff get their common terms added. If too many do, as with long texts, all postings are added.

Similarities are integers, so that they are the same by either route and in any shard.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import helper, kernel, prefetch
from genreconf.learners.postings import Postings, accumulate, term_span

ONE: Final = 1 << 29  # The similarity of equal vectors.

_COMMON_ROOTS = 64  # A term is common from this many times the cube root of the examples.
_BLOCK = 128
_LENGTH_STEPS: Final = 250  # Lengths of common parts are rounded up to a byte.
_VISIT_COST = 150  # One exact similarity costs about as much as adding this many postings.


class SearchResult(NamedTuple):
    """The neighbours of query q are `examples[starts[q]:starts[q + 1]]`, the most similar first."""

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

    def search(self, queries: Matrix, count: int) -> SearchResult:
        """The `count` nearest records that share a term with each query, and all tied with them."""
        weights = queries.data * np.float32(ONE)
        index = self.postings.arrays, self.common_numbers, self.common, self.copies
        return SearchResult(*_search(queries.indptr, queries.indices, weights, *index, count))


@kernel
def row_lengths(starts: Array, values: Array) -> Array:
    """The Euclidean length of each row of a ragged array."""
    lengths = np.empty(len(starts) - 1, np.float64)
    for row in range(len(lengths)):
        squares = 0.0
        for entry in range(starts[row], starts[row + 1]):
            squares += float(values[entry]) ** 2
        lengths[row] = np.sqrt(squares)
    return lengths


@helper
def top_with_ties(similarities: Array, copies: Array, count: int) -> Array:
    """Indices of the `count` nearest records and all tied with the last, nearest first.

    Entry i counts as `copies[i]` records.
    """
    order = np.argsort(-similarities, kind="mergesort")
    taken = 0
    for rank in range(len(order)):
        if taken >= count and similarities[order[rank]] < similarities[order[rank - 1]]:
            return order[:rank]
        taken += copies[order[rank]]
    return order


@helper
def _kth_largest(values: Array, count: int) -> int:
    """The `count`-th highest value, or 1 if that is higher."""
    highest = np.ones(count, np.int32)
    for value in values:
        if value > highest[0]:
            rank = 0
            while rank + 1 < count and highest[rank + 1] < value:
                highest[rank] = highest[rank + 1]
                rank += 1
            highest[rank] = value
    return int(highest[0])


@helper
def _block_maxima(sums: Array, maxima: Array) -> None:
    """Note each block's highest sum, so that later scans can skip most blocks."""
    width = len(sums) // len(maxima)  # A constant here is unrolled instead of vectorised.
    for block in range(len(maxima)):
        maximum = np.int32(0)
        for offset in range(width):
            maximum = max(maximum, sums[np.uint64(block * width + offset)])
        maxima[block] = maximum


@helper
def _examples_reaching(cutoff: int, sums: Array, maxima: Array, buffer: Array) -> Array:
    """The examples whose sums reach `cutoff`, written into `buffer` until it is nearly full."""
    count = 0
    for block in range(len(maxima)):
        if maxima[block] >= cutoff and count + _BLOCK < len(buffer):
            for example in range(block * _BLOCK, (block + 1) * _BLOCK):
                buffer[np.uint64(count)] = example
                count += sums[np.uint64(example)] >= cutoff
    return buffer[:count]


@helper
def _exact_similarities(
    examples: Array, sums: Array, bound_factor: np.int32, query: Array, common: CommonParts
) -> Array:
    """The similarities of some examples: each bound replaced by the common terms' real sum."""
    starts, terms, values, lengths = common
    exact = np.empty(len(examples), np.int32)
    for example in examples:
        prefetch(terms, starts[example])
        prefetch(values, starts[example])
    for index, example in enumerate(examples):
        total = sums[example] - bound_factor * lengths[example]
        for entry in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            total += np.int32(query[terms[entry]] * values[entry])
        exact[index] = total
    return exact


@kernel
def _search(
    indptr: Array,
    terms: Array,
    weights: Array,
    table: tuple[Array, ...],
    common_numbers: Array,
    common: CommonParts,
    copies: Array,
    count: int,
) -> tuple[Array, Array, Array]:
    """The fields of `SearchResult`, for queries in CSR form. The module describes the method."""
    example_count, lengths = len(copies), common.lengths
    maxima = np.empty(example_count // _BLOCK + 1, np.int32)
    sums = np.zeros(len(maxima) * _BLOCK, np.int32)
    buffer = np.empty(len(sums) + _BLOCK, np.int64)
    query = np.zeros(len(common_numbers), np.float32)
    starts = np.zeros(len(indptr), np.int64)
    examples, similarities = [], []
    for row in range(len(indptr) - 1):
        query_terms = terms[indptr[row] : indptr[row + 1]]
        query_weights = weights[indptr[row] : indptr[row + 1]]
        is_common = common_numbers[query_terms] >= 0
        skipped, skipped_weights = query_terms[is_common], query_weights[is_common]
        squares, postings = 0.0, 0
        for term, weight in zip(skipped, skipped_weights):  # noqa: B905
            query[common_numbers[term]] = weight
            squares += float(weight) ** 2
            postings += min(int(np.int64(term_span(table[0], term)[2])), example_count // 6)
        bound_factor = np.int32(np.ceil(np.sqrt(squares) * 1.001 / _LENGTH_STEPS))
        budget = min(postings // _VISIT_COST, example_count)

        for example in range(np.uint64(example_count)):
            sums[example] = bound_factor * lengths[example]
        accumulate(query_terms[~is_common], query_weights[~is_common], table, sums[:example_count])
        candidates = buffer[:0]
        if budget > 4 * count:
            _block_maxima(sums, maxima)
            limited = buffer[: budget + _BLOCK]
            candidates = _examples_reaching(_kth_largest(maxima, count), sums, maxima, limited)
            exact = _exact_similarities(candidates, sums, bound_factor, query, common)
            candidates = _examples_reaching(_kth_largest(exact, count), sums, maxima, limited)
        if 0 < len(candidates) < budget:
            exact = _exact_similarities(candidates, sums, bound_factor, query, common)
        else:
            for example in range(np.uint64(example_count)):
                sums[example] -= bound_factor * lengths[example]
            accumulate(skipped, skipped_weights, table, sums[:example_count])
            _block_maxima(sums, maxima)
            candidates = _examples_reaching(_kth_largest(maxima, count), sums, maxima, buffer)
            exact = sums[candidates]
        for term in skipped:
            query[common_numbers[term]] = 0

        kept = exact >= _kth_largest(exact, count)
        candidates, exact = candidates[kept], exact[kept]
        for index in top_with_ties(exact, copies[candidates], count):
            examples.append(candidates[index])
            similarities.append(int(exact[index]))
        starts[row + 1] = len(examples)
    return starts, np.array(examples), np.array(similarities)
