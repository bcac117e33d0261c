"""A forest of extremely randomised trees, stored as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, Examples, Learner
from genreconf.learners.trees import Sample, Tree, grow

TREES = 16, 64  # The fewest and the most: large problems get fewer.
MAX_COLUMNS = 1 << 14  # Only the commonest terms are split on.

_WORK_BUDGET = 50_000_000  # Trees times examples times classes. It sets the number of trees.
_NO_VOTES = 0.01  # Added to every target's share, so that the logarithm is finite.
_SCALE = 2.0  # Puts log shares on about the other learners' scale.


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees.

    A record goes from node n to `lefts[n]` if its value in `columns[n]` is at most
    `thresholds[n]`, and otherwise to `rights[n]`. A leaf has -1 in `lefts`, and votes for the
    slice `starts[n]:starts[n + 1]` of `targets` with the same slice of `shares`.
    """

    roots: Array
    columns: Array
    thresholds: Array
    lefts: Array
    rights: Array
    starts: Array
    targets: Array
    shares: Array
    offsets: Array
    no_votes: float = _NO_VOTES
    scale: float = _SCALE

    @classmethod
    def fit(cls, examples: Examples, groups: Array, seed: int) -> "Forest":
        """Learn to predict `groups[c]` for the examples of class c."""
        non_empty = np.flatnonzero(np.diff(examples.vectors.indptr))
        true_targets, width = groups[examples.classes[non_empty]], int(groups.max()) + 1
        has_examples = np.bincount(true_targets, minlength=width) > 0
        offsets = np.where(has_examples, 0, IMPOSSIBLE).astype(np.float32)
        if not len(non_empty):
            empty = np.zeros(0, np.int32)
            nodes = empty, empty.astype("f8"), empty, empty
            return cls(empty, *nodes, np.zeros(1, np.int32), empty, empty.astype("f4"), offsets)
        document_frequency = occurrences(examples.vectors.indices, examples.vectors.shape[1])
        commonest = np.argsort(-document_frequency, kind="stable")[:MAX_COLUMNS]
        used_columns = np.sort(commonest[document_frequency[commonest] > 0])
        vectors = examples.vectors[:, used_columns][non_empty]
        sample = Sample.of(vectors, true_targets, examples.weights[non_empty])
        work_per_tree = len(non_empty) * len(np.unique(true_targets))
        tree_count = int(np.clip(_WORK_BUDGET // work_per_tree, *TREES))
        trees = [
            grow(sample, tree_seed)
            for tree_seed in np.random.RandomState(seed).randint(2**31, size=tree_count)
        ]
        joined = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        sizes = [len(tree.columns) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        shifts = np.repeat(roots, sizes)
        return cls(
            roots=roots,
            columns=used_columns.astype(np.int32)[joined.columns],
            thresholds=joined.thresholds,
            lefts=np.where(joined.lefts < 0, -1, joined.lefts + shifts),
            rights=np.where(joined.rights < 0, -1, joined.rights + shifts),
            starts=np.append(0, np.cumsum(joined.votes)).astype(np.int32),
            targets=joined.targets,
            shares=(joined.shares / tree_count).astype(np.float32),
            offsets=offsets,
        )

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """The scaled log of each target's share of the votes."""
        votes = np.full((vectors.shape[0], len(self.offsets)), self.no_votes, np.float32)
        nodes = self.columns, self.thresholds, self.lefts, self.rights
        entries = vectors.indptr, vectors.indices, vectors.data
        leaves = self.starts, self.targets, self.shares
        _vote(*entries, vectors.shape[1], self.roots, nodes, leaves, votes)
        return (self.scale * np.log(votes) + self.offsets,)


@dataclass(frozen=True)
class SideBySide:
    """Concatenates the scores of several learners. A chain has one forest for each stage."""

    learners: Sequence[Learner]

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """The scores of all their targets."""
        return (np.hstack([learner.scores(vectors)[0] for learner in self.learners]),)


@kernel
def _vote(
    indptr: Array,
    terms: Array,
    values: Array,
    width: int,
    roots: Array,
    nodes: tuple[Array, ...],
    leaves: tuple[Array, ...],
    votes: Array,
) -> None:
    """Send each CSR row down every tree, and add its leaves' shares to its row of `votes`."""
    columns, thresholds, lefts, rights = nodes
    starts, targets, shares = leaves
    record = np.zeros(width, np.float32)
    for row in range(len(votes)):
        for entry in range(indptr[row], indptr[row + 1]):
            record[terms[entry]] = values[entry]
        for node in roots:
            while lefts[node] >= 0:
                node = lefts[node] if record[columns[node]] <= thresholds[node] else rights[node]
            for entry in range(starts[node], starts[node + 1]):
                votes[row, targets[entry]] += shares[entry]
        for entry in range(indptr[row], indptr[row + 1]):
            record[terms[entry]] = 0
