"""k nearest neighbours: the most similar training records vote, weighted by their similarity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, Matrix, row_numbers
from genreconf.kernels import kernel
from genreconf.learners.base import WEIGHT_UNIT, Examples, Targets
from genreconf.learners.pruned_search import PrunedIndex
from genreconf.learners.search import ONE, Index, top_with_ties

CHAIN_POOL = 3  # A chain draws its voters from this many times the usual number of neighbours.

_SHARPNESS = 4  # A vote is (similarity / the best similarity) to this power, times its weight.
_NO_VOTES = 0.02  # Added to every target's votes, so that the logarithm is finite.
_VOTE_UNIT: Final = 1 << 16


class Hits(NamedTuple):
    """Query q's neighbours, nearest first, are `starts[q]:starts[q + 1]` of the other fields."""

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
        starts, examples, similarities = self.index.search(queries, count)
        details = self.classes[examples], self.weights[examples], self.index.copies[examples]
        return Hits(starts, similarities, *details, self.names.take(examples))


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
        """Each target's log votes, and its nearest voter's similarity: both (records, targets)."""
        return next(self.scores_in_pieces(vectors, [slice(0, vectors.shape[0])]))

    def scores_in_pieces(
        self, vectors: Matrix, pieces: Iterable[slice]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield `scores` for each slice of rows, from one search: shards may be on disk."""
        pool = self.count * (self.chain_pool if self.targets.paths.shape[1] > 1 else 1)
        hits = self.nearest(vectors, pool)
        for rows in pieces:
            piece_hits = hits._replace(starts=hits.starts[rows.start : rows.stop + 1])
            yield self.votes(piece_hits, self.targets)

    def votes(self, hits: Hits, targets: Targets) -> tuple[Array, Array]:
        """Like `scores`, from neighbours that are already known."""
        voters = hits.starts, hits.similarities, hits.classes, hits.weights, hits.copies
        parameters = self.count, self.sharpness, self.no_votes
        shape = len(hits.starts) - 1, targets.width
        scores, nearest = (
            np.full(shape, np.log(self.no_votes), np.float32),
            np.zeros(shape, np.float32),
        )
        _fill_votes(scores, nearest, *voters, targets.paths, targets.contests, *parameters)
        return scores, nearest


def without_self(hits: Hits, examples: Examples) -> Hits:
    """Leave-one-out hits: drop each query's match with itself. The queries are the `examples`."""
    queries = row_numbers(hits.starts)
    is_self = (hits.similarities > ONE * 0.9999) & (hits.classes == examples.classes[queries])
    return _select(hits, np.flatnonzero(~is_self), queries)


def _select(hits: Hits, kept: Array, queries: Array) -> Hits:
    starts = np.searchsorted(queries[kept], np.arange(len(hits.starts)))
    return Hits(starts, *(column.take(kept) for column in hits[1:]))


def _merge(first: Hits, second: Hits, count: int) -> Hits:
    columns = [np.concatenate(pair) for pair in zip(first[1:5], second[1:5], strict=True)]
    names = pa.concat_arrays([first.names, second.names])
    both = Hits._make([first.starts + second.starts, *columns, names])
    queries = np.concatenate([row_numbers(first.starts), row_numbers(second.starts)])
    order = np.argsort(queries, kind="stable")
    kept = _top_of_rows(both.starts, both.similarities[order], both.copies[order], count)
    return _select(both, order[kept], queries)


@kernel
def _top_of_rows(starts: Array, similarities: Array, copies: Array, count: int) -> Array:
    kept, kept_count = np.empty(len(similarities), np.int64), 0
    for row in range(len(starts) - 1):
        row_hits = slice(starts[row], starts[row + 1])
        for index in top_with_ties(similarities[row_hits], copies[row_hits], count):
            kept[kept_count] = starts[row] + index
            kept_count += 1
    return kept[:kept_count]


@kernel
def _fill_votes(
    scores: Array,
    nearest: Array,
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
) -> None:
    totals = np.zeros(len(contests), np.int64)  # Integers, so that tied voters add in any order.
    voter_counts, last_similarity = np.zeros(len(totals), np.int64), np.zeros(len(totals), np.int64)
    for row in range(len(scores)):
        for hit in range(starts[row], starts[row + 1]):
            similarity = similarities[hit]
            vote = int(_VOTE_UNIT * (similarity / similarities[starts[row]]) ** sharpness)
            for target in paths[classes[hit]]:
                contest = contests[target]
                if voter_counts[contest] < count or similarity == last_similarity[contest]:
                    voter_counts[contest] += copies[hit]
                    last_similarity[contest] = similarity
                    totals[target] += vote * weights[hit]
                    nearest[row, target] = max(nearest[row, target], similarity / ONE)
        for hit in range(starts[row], starts[row + 1]):
            for target in paths[classes[hit]]:
                if totals[target]:
                    total = totals[target] / (_VOTE_UNIT * WEIGHT_UNIT)
                    scores[row, target] = np.log(total + no_votes)
                totals[target] = voter_counts[contests[target]] = 0
