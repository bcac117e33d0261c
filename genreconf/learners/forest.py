"""A forest of extremely randomised trees, grown by scikit-learn and stored as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, occurrences
from genreconf.kernels import kernel
from genreconf.learners.base import IMPOSSIBLE, WEIGHT_UNIT, Examples, Learner

TREES = 16, 64  # The fewest and the most: large problems get fewer.
MAX_COLUMNS = 1 << 14  # Only the commonest terms are split on.

_WORK = 50_000_000  # Trees x examples x classes.
_NODE_CELLS = 1 << 24  # scikit-learn holds nodes x classes densely, which limits a tree's leaves.
_DENSE_CELLS = 1 << 25
_NO_VOTES = 0.01  # Added to every target's share, so that the logarithm is finite.
_SCALE = 2.0  # Puts log shares on about the other learners' scale.


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees.

    A record goes from node n to `lefts[n]` if its value in `columns[n]` is at most
    `thresholds[n]`, and otherwise to `rights[n]`. A leaf has no left, and votes for the slice
    `starts[n]:starts[n + 1]` of `targets` with those `shares`.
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
        """Learn the group of each example's class."""
        from sklearn import config_context  # Slow to import, and not needed to predict.
        from sklearn.tree import ExtraTreeClassifier

        filled = np.flatnonzero(np.diff(examples.vectors.indptr))
        truth, width = groups[examples.classes[filled]], int(groups.max()) + 1
        offsets = np.where(np.bincount(truth, minlength=width) > 0, 0, IMPOSSIBLE).astype("f4")
        if not len(filled):
            none = np.zeros(0, np.int32)
            nodes = none, none.astype("f8"), none, none
            return cls(none, *nodes, np.zeros(1, np.int32), none, none.astype("f4"), offsets)
        document_frequency = occurrences(examples.vectors.indices, examples.vectors.shape[1])
        used = np.sort(
            np.argsort(-document_frequency, kind="stable")[
                : min(MAX_COLUMNS, (document_frequency > 0).sum())
            ]
        )
        inputs = examples.vectors[filled][:, used]
        is_dense = 20 * inputs.nnz > np.prod(inputs.shape) and np.prod(inputs.shape) < _DENSE_CELLS
        inputs = inputs.toarray(order="F") if is_dense else inputs.tocsc()
        weights, votes = examples.weights[filled] / WEIGHT_UNIT, len(np.unique(truth))
        leaves = _NODE_CELLS // votes if len(filled) * votes > _NODE_CELLS else None
        random = np.random.RandomState(seed)
        pieces = []
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for _ in range(int(np.clip(_WORK // (len(filled) * votes), *TREES))):
                tree = ExtraTreeClassifier(max_leaf_nodes=leaves, random_state=random)
                pieces.append(_arrays_of(tree.fit(inputs, truth, weights, check_input=False), used))
        columns, thresholds, lefts, rights, counts, targets, shares = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        sizes = [len(piece[0]) for piece in pieces]
        roots = np.cumsum([0, *sizes[:-1]])
        lefts, rights = (
            np.where(side < 0, -1, side + np.repeat(roots, sizes)) for side in (lefts, rights)
        )
        starts = np.concatenate([[0], np.cumsum(counts)])
        roots, columns, lefts, rights, starts, targets = (
            one.astype(np.int32) for one in (roots, columns, lefts, rights, starts, targets)
        )
        shares = (shares / len(pieces)).astype(np.float32)
        return cls(roots, columns, thresholds, lefts, rights, starts, targets, shares, offsets)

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
    """Learners of consecutive targets, as one: a chain has a forest for each stage."""

    learners: Sequence[Learner]

    def scores(self, vectors: Matrix) -> tuple[Array]:
        """The scores of all their targets."""
        return (np.hstack([learner.scores(vectors)[0] for learner in self.learners]),)


def _arrays_of(fitted: object, used: Array) -> tuple[Array, ...]:
    tree, classes = fitted.tree_, fitted.classes_  # type: ignore[attr-defined]
    is_leaf = tree.children_left < 0
    nodes, targets = np.nonzero((tree.value[:, 0] > 0) & is_leaf[:, None])
    splits = used[tree.feature.clip(0)], tree.threshold, tree.children_left, tree.children_right
    counts = np.bincount(nodes, minlength=len(is_leaf))
    return *map(np.array, splits), counts, classes[targets], tree.value[nodes, 0, targets]


@kernel
def _vote(
    rows: Array,
    terms: Array,
    values: Array,
    width: int,
    roots: Array,
    nodes: tuple[Array, ...],
    leaves: tuple[Array, ...],
    votes: Array,
) -> None:
    columns, thresholds, lefts, rights = nodes
    starts, targets, shares = leaves
    record = np.zeros(width, np.float32)
    for row in range(len(votes)):
        for at in range(rows[row], rows[row + 1]):
            record[terms[at]] = values[at]
        for node in roots:
            while lefts[node] >= 0:
                node = lefts[node] if record[columns[node]] <= thresholds[node] else rights[node]
            for at in range(starts[node], starts[node + 1]):
                votes[row, targets[at]] += shares[at]
        for at in range(rows[row], rows[row + 1]):
            record[terms[at]] = 0
