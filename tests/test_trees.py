"""Extremely randomised trees, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier

from genreconf.learners.base import WEIGHT_UNIT, Examples
from genreconf.learners.forest import Forest
from genreconf.learners.trees import Sample, grow

SHAPES = pytest.mark.parametrize(("width", "filled"), [(400, 0.02), (12, 0.8)])


def make(seed, records, width, filled, classes=4):
    """Each class has higher values in every fourth column, and has those more often."""
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=records)
    is_favoured = np.arange(width) % classes == truth[:, None]
    is_filled = random.random((records, width)) < filled * np.where(is_favoured, 2, 0.7)
    values = (is_filled * (random.random((records, width)) + 0.3 * is_favoured)).astype(np.float32)
    return values, truth, random.integers(1, 4, records)


def leaves_of(tree, values, root=0):
    nodes = np.full(len(values), root)
    while (moving := np.flatnonzero(tree.lefts[nodes] >= 0)).size:
        at = nodes[moving]
        goes_left = values[moving, tree.columns[at]] <= tree.thresholds[at]
        nodes[moving] = np.where(goes_left, tree.lefts[at], tree.rights[at])
    return nodes


@SHAPES
def test_a_leaf_has_the_shares_of_its_examples_which_are_equal_or_of_one_class(width, filled):
    values, truth, weights = make(0, 600, width, filled)
    values[:40] = values[40:80]
    tree = grow(Sample.of(sparse.csr_array(values), truth, weights), seed=1)
    reached, starts = leaves_of(tree, values), np.append(0, np.cumsum(tree.votes))
    assert set(reached) == set(np.flatnonzero(tree.lefts < 0))
    assert tree.votes.max() > 1
    for leaf in set(reached):
        own, votes = reached == leaf, slice(starts[leaf], starts[leaf + 1])
        assert len(set(truth[own])) == 1 or (values[own] == values[own][0]).all()
        np.testing.assert_allclose(
            np.bincount(tree.targets[votes], tree.shares[votes], 4),
            np.bincount(truth[own], weights[own], 4) / weights[own].sum(),
        )


@pytest.mark.parametrize("seed", range(10))
def test_of_two_trials_the_purer_split_wins(seed):
    """Of three columns two are tried, so the one with the highest impurity is never the root's."""
    random = np.random.default_rng(seed)
    values = (random.random((50, 3)) < 0.5).astype(np.float32)
    truth, weights = random.integers(3, size=50), random.integers(1, 9, 50)

    def impurity(side):
        totals = np.bincount(truth[side], weights[side])
        return totals.sum() - (totals**2).sum() / totals.sum()

    ranked = np.argsort([impurity(column > 0) + impurity(column == 0) for column in values.T])
    sample = Sample.of(sparse.csr_array(values), truth, weights)
    assert {grow(sample, state).columns[0] for state in range(40)} == set(ranked[:2])


@SHAPES
def test_a_forest_votes_by_its_leaves_and_is_as_accurate_as_scikit_learns(width, filled):
    (values, truth, weights), (asked, wanted, _) = (make(s, 2000, width, filled) for s in (0, 1))
    known = Examples(sparse.csr_array(values), truth, weights * WEIGHT_UNIT, weights)
    forest = Forest.fit(known, np.arange(4), seed=0)
    (scores,) = forest.scores(sparse.csr_array(asked))
    by_node = sparse.csr_array((forest.shares, forest.targets, forest.starts)).toarray()
    votes = sum(by_node[leaves_of(forest, asked, root)] for root in forest.roots)
    np.testing.assert_allclose(np.exp(scores / forest.scale) - forest.no_votes, votes, atol=1e-5)
    reference = ExtraTreesClassifier(len(forest.roots), random_state=0).fit(values, truth, weights)
    assert np.mean(scores.argmax(axis=1) == wanted) > reference.score(asked, wanted) - 0.02
