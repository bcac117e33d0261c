"""Grow one extremely randomised tree (Geurts, Ernst and Wehenkel, 2006).

A node tries about the square root of the number of columns, each at one random threshold, and
takes the split with the least Gini impurity. No value is negative, so zeros always go left, and a
trial reads only the examples that have the column.

On text a split separates a few examples from the rest, and trees get very deep. So that a trial
need not scan the whole column, a node indexes its examples by column, and its larger children
use that index until they have shrunk to a fraction of it.
"""

from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix
from genreconf.kernels import helper, kernel

_DENSE_SHARE, _DENSE_CELLS = 1 / 20, 1 << 25  # A fuller and smaller matrix is stored dense.
_SHRINKAGE = 12  # The column index is rebuilt for a node that is this many times smaller.


class Tree(NamedTuple):
    """Nodes, each before its children. A leaf n has -1 in `lefts`, and `votes[n]` `targets`."""

    columns: Array
    thresholds: Array
    lefts: Array
    rights: Array
    votes: Array
    targets: Array
    shares: Array


class Sample(NamedTuple):
    """The examples as the kernels take them: in CSR form, and also dense if that is faster."""

    starts: Array  # (examples + 1,)
    columns: Array  # (entries,)
    values: Array  # (entries,)
    dense: Array  # (columns, examples), or (columns, 0)
    true_targets: Array  # (examples,)
    weights: Array  # (examples,)

    @classmethod
    def of(cls, vectors: Matrix, true_targets: Array, weights: Array) -> "Sample":
        """From vectors without negative values."""
        cells = vectors.shape[0] * vectors.shape[1]
        is_dense = vectors.nnz > _DENSE_SHARE * cells and cells < _DENSE_CELLS
        dense = (vectors if is_dense else vectors[:0]).toarray(order="F").T
        entries = vectors.indptr.astype(np.int64), vectors.indices.astype(np.uint32), vectors.data
        return cls(*entries, dense, true_targets.astype(np.uint32), weights.astype(np.float64))


class _ByColumn(NamedTuple):
    """Column c of some examples is `firsts[c]:ends[c]` of `examples` and `values`."""

    firsts: Array
    ends: Array
    examples: Array
    values: Array


class _Workspace(NamedTuple):
    node_of: Array  # (examples,) the last node that each example was in
    examples: Array  # (examples + 1,) the node's examples that have the current column
    values: Array  # (examples + 1,) their values in that column
    right: Array  # (examples,) those that the best trial so far sends right
    totals: Array  # (targets,) the node's weight in each target
    moved: Array  # (targets,) the part of that which a trial sends right


def grow(sample: Sample, seed: int) -> Tree:
    """Split until every leaf is pure, or its examples are equal."""
    width, examples, entries = len(sample.dense), len(sample.true_targets), len(sample.values)
    targets, max_nodes = sample.true_targets.max() + 1, 2 * examples
    by_column = _ByColumn(
        firsts=np.zeros(width, np.int64),
        ends=np.zeros(width, np.int64),
        examples=np.empty(entries, np.uint32),
        values=np.empty(entries, np.float32),
    )
    workspace = _Workspace(
        node_of=np.zeros(examples, np.int32),
        examples=np.empty(examples + 1, np.uint32),
        values=np.empty(examples + 1, np.float32),
        right=np.empty(examples, np.uint32),
        totals=np.zeros(targets),
        moved=np.zeros(targets),
    )
    tree = Tree(
        columns=np.zeros(max_nodes, np.int32),
        thresholds=np.zeros(max_nodes),
        lefts=np.full(max_nodes, -1, np.int32),
        rights=np.full(max_nodes, -1, np.int32),
        votes=np.zeros(max_nodes, np.int32),
        targets=np.empty(examples, np.int32),
        shares=np.empty(examples),
    )
    nodes, votes = _grow(sample, by_column, workspace, tree, seed)
    *node_arrays, leaf_targets, shares = tree
    return Tree._make(
        [*(array[:nodes] for array in node_arrays), leaf_targets[:votes], shares[:votes]]
    )


@kernel
def _grow(
    sample: Sample, by_column: _ByColumn, workspace: _Workspace, tree: Tree, seed: int
) -> tuple[int, int]:
    """Fill in the tree, and give its numbers of nodes and of votes."""
    np.random.seed(seed)  # In a kernel this is Numba's own generator, per thread.
    order = np.arange(len(sample.true_targets), dtype=np.uint32)  # Each node has a slice of it.
    columns = np.arange(len(sample.dense), dtype=np.uint32)
    present, listed_first, listed_end = len(columns), 0, 0
    pending, node, votes = [(0, len(order), -1, False)], 0, 0
    while pending:
        first, end, parent, is_left = pending.pop()
        if parent >= 0:
            (tree.lefts if is_left else tree.rights)[parent] = node
        node_examples, column, threshold, right_count = order[first:end], 0, 0.0, 0
        weight, squares = _enter_node(sample, node_examples, node, workspace)
        if workspace.totals[sample.true_targets[node_examples[0]]] < weight:
            is_listed = listed_first <= first and end <= listed_end
            if not sample.dense.size and (
                not is_listed or _SHRINKAGE * len(node_examples) < listed_end - listed_first
            ):
                present = _index_by_column(sample, node_examples, by_column, columns, present)
                listed_first, listed_end = first, end
            column, threshold, right_count = _best_split(
                sample, by_column, workspace, node_examples, columns[:present], weight, squares
            )
        if not right_count:
            tree.votes[node] = _add_votes(
                sample, node_examples, workspace.totals, weight, tree, votes
            )
            votes += tree.votes[node]
        else:
            tree.columns[node], tree.thresholds[node] = column, threshold
            _move_to_end(node_examples, workspace.right[:right_count], workspace.node_of)
            left = (first, end - right_count, node, True)
            right = (end - right_count, end, node, False)
            is_left_larger = 2 * right_count < len(node_examples)
            pending.append(right if is_left_larger else left)
            pending.append(left if is_left_larger else right)  # The larger child is grown next.
        node += 1
    return node, votes


@helper
def _enter_node(
    sample: Sample, node_examples: Array, node: int, workspace: _Workspace
) -> tuple[float, float]:
    """Mark a node's examples and total its weight by target. Returns the sum and sum of squares."""
    true_targets = sample.true_targets
    weights = sample.weights
    totals = workspace.totals
    node_of = workspace.node_of
    totals[:] = 0
    for example in node_examples:
        node_of[example] = node
        totals[true_targets[example]] += weights[example]
    weight = squares = 0.0
    for total in totals:
        weight, squares = weight + total, squares + total * total
    return weight, squares


@helper
def _index_by_column(
    sample: Sample, node_examples: Array, by_column: _ByColumn, present: Array, old_count: int
) -> int:
    """Index a node's examples by column, replacing the index of `present[:old_count]`.

    Writes the columns that occur into `present`, and returns their number.
    """
    starts, columns, values = sample.starts, sample.columns, sample.values
    firsts, ends, listed_examples, listed_values = by_column
    for column in present[:old_count]:
        ends[column] = 0
    count = filled = 0
    for example in node_examples:
        for column in columns[starts[example] : starts[example + 1]]:
            if not ends[column]:
                present[count] = column
                count += 1
            ends[column] += 1
    for column in present[:count]:
        firsts[column], ends[column], filled = filled, filled, filled + ends[column]
    for example in node_examples:
        for index in range(np.uint64(starts[example]), np.uint64(starts[example + 1])):
            slot = np.uint64(ends[columns[index]])
            listed_examples[slot], listed_values[slot] = example, values[index]
            ends[columns[index]] += 1
    return count


@helper
def _best_split(
    sample: Sample,
    by_column: _ByColumn,
    workspace: _Workspace,
    node_examples: Array,
    present: Array,
    weight: float,
    squares: float,
) -> tuple[int, float, int]:
    """The best trial's column and threshold, and how many examples it sends to `workspace.right`.

    None are sent if no column tells the examples apart. A trial of a column that is not `present`
    would fail, so it is not made. The steps are not separate kernels: handing them the arrays
    would take as long as a small node's work.
    """
    _, _, _, dense, true_targets, weights = sample
    firsts, ends, listed_examples, listed_values = by_column
    node_of, examples, values, right, totals, moved = workspace
    node, best, best_split = node_of[node_examples[0]], 0.0, (0, 0.0, 0)
    for trial in range(len(present)):
        if best and trial >= len(present) / np.sqrt(len(dense)):
            break
        drawn = trial + int(np.random.random() * (len(present) - trial))
        present[trial], present[drawn] = present[drawn], present[trial]

        # The node's entries in the column.
        column, count = present[trial], 0
        if dense.size:
            count = len(node_examples)
            for index in range(count):
                examples[index] = node_examples[index]
                values[index] = dense[column, node_examples[index]]
        for index in range(np.uint64(firsts[column]), np.uint64(ends[column])):
            examples[np.uint64(count)] = listed_examples[index]
            values[np.uint64(count)] = listed_values[index]
            count += node_of[listed_examples[index]] == node

        # A threshold in their range, and the examples above it.
        lowest, highest = values[0] if count == len(node_examples) else np.float32(0), np.float32(0)
        for index in range(count):
            lowest, highest = min(lowest, values[index]), max(highest, values[index])
        threshold, above = lowest + np.random.random() * (highest - lowest), 0
        for index in range(count):
            examples[np.uint64(above)] = examples[index]
            above += values[index] > threshold

        # The sums of squares on either side, as those examples move right one by one.
        right_weight, right_squares, left_squares = 0.0, 0.0, squares
        for index in range(above):
            target, amount = true_targets[examples[index]], weights[examples[index]]
            right_weight += amount
            right_squares += amount * (2 * moved[target] + amount)
            left_squares -= amount * (2 * (totals[target] - moved[target]) - amount)
            moved[target] += amount
        for index in range(above):
            moved[true_targets[examples[index]]] = 0
        purity = left_squares / (weight - right_weight) + right_squares / right_weight
        if above and purity > best:
            best, best_split = purity, (int(column), threshold, above)
            for index in range(above):
                right[index] = examples[index]
    return best_split


@helper
def _move_to_end(node_examples: Array, right: Array, node_of: Array) -> None:
    """Reorder a node's examples so that those in `right` come last."""
    for example in right:
        node_of[example] = -1
    left = 0
    for example in node_examples:
        node_examples[np.uint64(left)] = example
        left += node_of[example] >= 0
    for index in range(len(right)):
        node_examples[left + index] = right[index]


@helper
def _add_votes(
    sample: Sample, node_examples: Array, totals: Array, weight: float, tree: Tree, first: int
) -> int:
    """Write a leaf's targets and their shares from index `first` on, and return their number."""
    count = 0
    for example in node_examples:
        target = sample.true_targets[example]
        if totals[target]:
            tree.targets[first + count] = target
            tree.shares[first + count], totals[target] = totals[target] / weight, 0
            count += 1
    return count
