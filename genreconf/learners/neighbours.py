"""Nearest neighbours: the most similar training records vote, the nearest most."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, Matrix, row_numbers
from genreconf.kernels import kernel
from genreconf.learners.base import WEIGHT_UNIT, Examples, Targets
from genreconf.learners.pruned_search import PrunedIndex
from genreconf.learners.search import ONE, Index, cut

CHAIN_POOL = 3  # A chain draws its voters from this many times the usual number of neighbours.

_SHARPNESS = 4  # A vote is (similarity / the best similarity) to this power, times its weight.
_NO_VOTES = 0.02  # Added to every target's votes, so that the logarithm is finite.
_VOTE_UNIT: Final = 1 << 16


class Hits(NamedTuple):
    """The neighbours of query q are `starts[q]:starts[q + 1]` of the rest, the nearest first."""

    starts: Array
    similarities: Array
    classes: Array
    weights: Array
    copies: Array
    names: pa.Array


class Searchable(Protocol):
    """A shard, in memory or in storage."""

    def nearest(self, queries: Matrix, count: int) -> Hits:
        """Each query's `count` nearest records in this shard, and all tied with them."""


@dataclass(frozen=True)
class Shard:
    """As many examples as one worker holds. `names` tell a reader which record each one is."""

    index: Index | PrunedIndex
    classes: Array
    weights: Array
    names: pa.Array

    @classmethod
    def of(cls, examples: Examples, names: pa.Array, exact: bool = True) -> "Shard":
        """Index examples. An index that need not be `exact` is smaller and faster."""
        index = (Index if exact else PrunedIndex).of(examples.vectors, examples.copies)
        return cls(index, examples.classes, examples.weights, names)

    def nearest(self, queries: Matrix, count: int) -> Hits:
        """Each query's `count` nearest records in this shard, and all tied with them."""
        starts, found, similarities = self.index.search(queries, count)
        details = self.classes[found], self.weights[found], self.index.copies[found]
        return Hits(starts, similarities, *details, self.names.take(found))


@dataclass(frozen=True)
class Neighbours:
    """In each contest, the `count` nearest records that belong to it vote."""

    shards: tuple[Searchable, ...]
    targets: Targets
    count: int
    sharpness: int = _SHARPNESS
    no_votes: float = _NO_VOTES
    chain_pool: int = CHAIN_POOL

    def nearest(self, queries: Matrix, count: int) -> Hits:
        """Each query's `count` nearest records in all shards, and all tied with them."""
        hits = self.shards[0].nearest(queries, count)
        for shard in self.shards[1:]:
            hits = _merge(hits, shard.nearest(queries, count), count)
        return hits

    def scores(self, vectors: Matrix) -> tuple[Array, Array]:
        """The log of each target's votes, and the similarity of its nearest voter."""
        return next(self.scores_in_pieces(vectors, [slice(0, vectors.shape[0])]))

    def scores_in_pieces(
        self, vectors: Matrix, pieces: Iterable[slice]
    ) -> Iterator[tuple[Array, Array]]:
        """The scores of some rows at a time, from one search: shards may not all fit in memory."""
        pool = self.count * (self.chain_pool if self.targets.paths.shape[1] > 1 else 1)
        hits = self.nearest(vectors, pool)
        for rows in pieces:
            own = hits._replace(starts=hits.starts[rows.start : rows.stop + 1])
            yield self.votes(own, self.targets)

    def votes(self, hits: Hits, targets: Targets) -> tuple[Array, Array]:
        """The log of each target's votes, and the similarity of its nearest voter."""
        voters = hits.starts, hits.similarities, hits.classes, hits.weights, hits.copies
        rules = self.count, self.sharpness, self.no_votes
        return _votes(*voters, targets.paths, targets.contests, *rules)


def without_self(hits: Hits, examples: Examples) -> Hits:
    """The hits of queries that are in the index themselves, less their own entries."""
    queries = row_numbers(hits.starts)
    own = (hits.similarities > ONE * 0.9999) & (hits.classes == examples.classes[queries])
    return _select(hits, np.flatnonzero(~own), queries)


def _select(hits: Hits, places: Array, queries: Array) -> Hits:
    starts = np.searchsorted(queries[places], np.arange(len(hits.starts)))
    return Hits(starts, *(column.take(places) for column in hits[1:]))


def _merge(first: Hits, second: Hits, count: int) -> Hits:
    columns = [np.concatenate(pair) for pair in zip(first[1:5], second[1:5], strict=True)]
    names = pa.concat_arrays([first.names, second.names])
    both = Hits._make([first.starts + second.starts, *columns, names])
    queries = np.concatenate([row_numbers(first.starts), row_numbers(second.starts)])
    order = np.argsort(queries, kind="stable")
    kept = _cut_rows(both.starts, both.similarities[order], both.copies[order], count)
    return _select(both, order[kept], queries)


@kernel
def _cut_rows(starts: Array, similarities: Array, copies: Array, count: int) -> Array:
    kept, found = np.empty(len(similarities), np.int64), 0
    for row in range(len(starts) - 1):
        own = slice(starts[row], starts[row + 1])
        for place in cut(similarities[own], copies[own], count):
            kept[found] = starts[row] + place
            found += 1
    return kept[:found]


@kernel
def _votes(
    starts: Array,
    similarities: Array,
    classes: Array,
    weights: Array,
    copies: Array,
    paths: Array,
    contests: Array,
    count: int,
    sharpness: int,
    no_votes: float,
) -> tuple[Array, Array]:
    shape = len(starts) - 1, len(contests)
    scores = np.full(shape, np.log(no_votes), np.float32)
    nearest = np.zeros(shape, np.float32)
    totals = np.zeros(len(contests), np.int64)  # Integers, so that tied voters add in any order.
    voters, last = np.zeros_like(totals), np.zeros_like(totals)
    for row in range(shape[0]):
        for hit in range(starts[row], starts[row + 1]):
            similarity = similarities[hit]
            vote = int(_VOTE_UNIT * (similarity / similarities[starts[row]]) ** sharpness)
            for target in paths[classes[hit]]:
                contest = contests[target]
                if voters[contest] < count or similarity == last[contest]:
                    voters[contest] += copies[hit]
                    last[contest] = similarity
                    totals[target] += vote * weights[hit]
                    nearest[row, target] = max(nearest[row, target], similarity / ONE)
        for hit in range(starts[row], starts[row + 1]):
            for target in paths[classes[hit]]:
                if totals[target]:
                    total = totals[target] / (_VOTE_UNIT * WEIGHT_UNIT)
                    scores[row, target] = np.log(total + no_votes)
                totals[target] = voters[contests[target]] = 0
    return scores, nearest
