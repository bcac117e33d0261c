"""Grow one extremely randomised tree (Geurts, Ernst and Wehenkel, 2006).

A node tries about the square root of the number of columns, each at one random threshold, and
takes the split with the least Gini impurity. No value is negative, so zeros always go left, and a
trial reads only the examples that have the column.

On text a split parts a few examples from the rest, and trees get very deep. So that a trial need
not go through the whole column, a node lists its own examples by column, and its larger children
use that list until they have shrunk to a fraction of it.
"""

from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix
from genreconf.kernels import kernel

_DENSE_SHARE, _DENSE_CELLS = 1 / 20, 1 << 25  # A fuller and smaller matrix is held whole.
_SHRINKAGE = 12  # A list serves nodes that have at least one in so many of its examples.


class Tree(NamedTuple):
    """Nodes, each before its children. A leaf has no left, and has `votes[n]` of the `targets`."""

    columns: Array
    thresholds: Array
    lefts: Array
    rights: Array
    votes: Array
    targets: Array
    shares: Array


class Sample(NamedTuple):
    """The examples as the kernels take them: the vectors by row, and also whole if they suit."""

    starts: Array  # (examples + 1,)
    columns: Array  # (entries,)
    values: Array  # (entries,)
    whole: Array  # (columns, examples), or (columns, 0)
    truth: Array  # (examples,) each one's target
    weights: Array  # (examples,)

    @classmethod
    def of(cls, vectors: Matrix, truth: Array, weights: Array) -> "Sample":
        """From vectors without negative values."""
        cells = vectors.shape[0] * vectors.shape[1]
        is_dense = vectors.nnz > _DENSE_SHARE * cells and cells < _DENSE_CELLS
        whole = (vectors if is_dense else vectors[:0]).toarray(order="F").T
        entries = vectors.indptr.astype(np.int64), vectors.indices.astype(np.uint32), vectors.data
        return cls(*entries, whole, truth.astype(np.uint32), weights.astype(np.float64))


class _ByColumn(NamedTuple):
    """Column c of some examples is `firsts[c]:ends[c]` of `examples` and `values`."""

    firsts: Array
    ends: Array
    examples: Array
    values: Array


class _Workspace(NamedTuple):
    node_of: Array  # (examples,) the last node that each was in
    examples: Array  # (examples + 1,) those of the node that have the column in hand
    values: Array  # (examples + 1,) their values in it
    right: Array  # (examples,) those that the best trial so far sends right
    totals: Array  # (targets,) the node's weight in each
    moved: Array  # (targets,) the part of that which a trial sends right


def grow(sample: Sample, seed: int) -> Tree:
    """Split until every leaf is pure, or its examples are equal."""
    width, examples, entries = len(sample.whole), len(sample.truth), len(sample.values)
    targets, most_nodes = sample.truth.max() + 1, 2 * examples
    by_column = _ByColumn(
        firsts=np.zeros(width, np.int64),
        ends=np.zeros(width, np.int64),
        examples=np.empty(entries, np.uint32),
        values=np.empty(entries, np.float32),
    )
    space = _Workspace(
        node_of=np.zeros(examples, np.int32),
        examples=np.empty(examples + 1, np.uint32),
        values=np.empty(examples + 1, np.float32),
        right=np.empty(examples, np.uint32),
        totals=np.zeros(targets),
        moved=np.zeros(targets),
    )
    tree = Tree(
        columns=np.zeros(most_nodes, np.int32),
        thresholds=np.zeros(most_nodes),
        lefts=np.full(most_nodes, -1, np.int32),
        rights=np.full(most_nodes, -1, np.int32),
        votes=np.zeros(most_nodes, np.int32),
        targets=np.empty(examples, np.int32),
        shares=np.empty(examples),
    )
    nodes, votes = _grow(sample, by_column, space, tree, seed)
    *of_nodes, leaf_targets, shares = tree
    return Tree._make([*(one[:nodes] for one in of_nodes), leaf_targets[:votes], shares[:votes]])


@kernel
def _grow(
    sample: Sample, by_column: _ByColumn, space: _Workspace, tree: Tree, seed: int
) -> tuple[int, int]:
    """Fill in the tree, and give its numbers of nodes and of votes."""
    np.random.seed(seed)  # In a kernel this is Numba's own generator, per thread.
    order = np.arange(len(sample.truth), dtype=np.uint32)  # A node's examples are a slice of it.
    columns = np.arange(len(sample.whole), dtype=np.uint32)
    present, listed_first, listed_end = len(columns), 0, 0
    pending, node, votes = [(0, len(order), -1, False)], 0, 0
    while pending:
        first, end, parent, is_left = pending.pop()
        if parent >= 0:
            (tree.lefts if is_left else tree.rights)[parent] = node
        own, column, threshold, sent = order[first:end], 0, 0.0, 0
        weight, squares = _enter(sample, own, node, space)
        if space.totals[sample.truth[own[0]]] < weight:
            is_listed = listed_first <= first and end <= listed_end
            if not sample.whole.size and (
                not is_listed or _SHRINKAGE * len(own) < listed_end - listed_first
            ):
                present = _list_by_column(sample, own, by_column, columns, present)
                listed_first, listed_end = first, end
            column, threshold, sent = _best_split(
                sample, by_column, space, own, columns[:present], weight, squares
            )
        if not sent:
            tree.votes[node] = _add_votes(sample, own, space.totals, weight, tree, votes)
            votes += tree.votes[node]
        else:
            tree.columns[node], tree.thresholds[node] = column, threshold
            _move_to_end(own, space.right[:sent], space.node_of)
            left, right = (first, end - sent, node, True), (end - sent, end, node, False)
            pending.append(right if 2 * sent < len(own) else left)
            pending.append(left if 2 * sent < len(own) else right)  # The larger is next.
        node += 1
    return node, votes


@kernel
def _enter(sample: Sample, own: Array, node: int, space: _Workspace) -> tuple[float, float]:
    """Mark a node's examples, and add up its targets. Gives their sum, and that of the squares."""
    truth, weights, totals, node_of = sample.truth, sample.weights, space.totals, space.node_of
    totals[:] = 0
    for example in own:
        node_of[example] = node
        totals[truth[example]] += weights[example]
    weight = squares = 0.0
    for total in totals:
        weight, squares = weight + total, squares + total * total
    return weight, squares


@kernel
def _list_by_column(
    sample: Sample, own: Array, by_column: _ByColumn, present: Array, before: int
) -> int:
    """Replace the list, which had the first `before` columns in `present`. Gives how many now."""
    starts, columns, values = sample.starts, sample.columns, sample.values
    firsts, ends, listed_examples, listed_values = by_column
    for column in present[:before]:
        ends[column] = 0
    count = filled = 0
    for example in own:
        for column in columns[starts[example] : starts[example + 1]]:
            if not ends[column]:
                present[count] = column
                count += 1
            ends[column] += 1
    for column in present[:count]:
        firsts[column], ends[column], filled = filled, filled, filled + ends[column]
    for example in own:
        for at in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            place = np.uint64(ends[columns[at]])
            listed_examples[place], listed_values[place] = example, values[at]
            ends[columns[at]] += 1
    return count


@kernel
def _best_split(
    sample: Sample,
    by_column: _ByColumn,
    space: _Workspace,
    own: Array,
    present: Array,
    weight: float,
    squares: float,
) -> tuple[int, float, int]:
    """The best trial's column and threshold, and how many examples it sends to `space.right`.

    None are sent if no column tells the examples apart. A trial of a column that is not `present`
    would fail, so it is not made. The steps are not kernels of their own: handing them the arrays
    would take as long as a small node's work.
    """
    _, _, _, whole, truth, weights = sample
    firsts, ends, listed_examples, listed_values = by_column
    node_of, examples, values, right, totals, moved = space
    node, best, best_split = node_of[own[0]], 0.0, (0, 0.0, 0)
    for trial in range(len(present)):
        if best and trial >= len(present) / np.sqrt(len(whole)):
            break
        drawn = trial + int(np.random.random() * (len(present) - trial))
        present[trial], present[drawn] = present[drawn], present[trial]

        # The node's entries in the column.
        column, count = present[trial], 0
        if whole.size:
            count = len(own)
            for at in range(count):
                examples[at], values[at] = own[at], whole[column, own[at]]
        for at in range(np.uint64(firsts[column]), np.uint64(ends[column])):
            examples[np.uint64(count)] = listed_examples[at]
            values[np.uint64(count)] = listed_values[at]
            count += node_of[listed_examples[at]] == node

        # A threshold in their range, and the examples above it.
        lowest, highest = values[0] if count == len(own) else np.float32(0), np.float32(0)
        for at in range(count):
            lowest, highest = min(lowest, values[at]), max(highest, values[at])
        threshold, above = lowest + np.random.random() * (highest - lowest), 0
        for at in range(count):
            examples[np.uint64(above)] = examples[at]
            above += values[at] > threshold

        # The sums of squares on either side, as those examples move right one by one.
        right_weight, right_squares, left_squares = 0.0, 0.0, squares
        for at in range(above):
            target, amount = truth[examples[at]], weights[examples[at]]
            right_weight += amount
            right_squares += amount * (2 * moved[target] + amount)
            left_squares -= amount * (2 * (totals[target] - moved[target]) - amount)
            moved[target] += amount
        for at in range(above):
            moved[truth[examples[at]]] = 0
        purity = left_squares / (weight - right_weight) + right_squares / right_weight
        if above and purity > best:
            best, best_split = purity, (int(column), threshold, above)
            for at in range(above):
                right[at] = examples[at]
    return best_split


@kernel
def _move_to_end(own: Array, right: Array, node_of: Array) -> None:
    """Put some of a node's examples after the others."""
    for example in right:
        node_of[example] = -1
    left = 0
    for example in own:
        own[np.uint64(left)] = example
        left += node_of[example] >= 0
    for at in range(len(right)):
        own[left + at] = right[at]


@kernel
def _add_votes(
    sample: Sample, own: Array, totals: Array, weight: float, tree: Tree, first: int
) -> int:
    """List a leaf's targets from place `first` on, and give their number."""
    count = 0
    for example in own:
        target = sample.truth[example]
        if totals[target]:
            tree.targets[first + count] = target
            tree.shares[first + count], totals[target] = totals[target] / weight, 0
            count += 1
    return count
