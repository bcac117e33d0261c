"""Supervised term weighting for the linear member."""

import numpy as np
from scipy import sparse
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfTransformer

from genreconf.arrays import matrix
from genreconf.learners.base import WEIGHT_UNIT, Examples, Targets
from genreconf.learners.linear import Linear
from genreconf.learners.relevance import fit_by_relevance, relevance

CLASSES = 5


def narratives(seed, records):
    """Each has one common word that mostly tells its class, among forty rare ones that do not."""
    random = np.random.default_rng(seed)
    classes = random.choice(CLASSES, records, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    counts = random.random((records, 1000)) < 0.04
    counts[:, :CLASSES] = np.eye(CLASSES)[classes]
    classes = np.where(random.random(records) < 0.2, random.permutation(classes), classes)
    unit = TfidfTransformer().fit_transform(sparse.csr_array(counts)).astype(np.float32)
    vectors, ones = matrix(unit.data, unit.indices, unit.indptr, 1000), np.ones(records, int)
    return Examples(vectors, classes, ones * WEIGHT_UNIT, ones)


def test_relevance_is_the_divergence_of_a_terms_smoothed_classes():
    examples = narratives(0, 100)
    labels = np.eye(CLASSES)[examples.classes]
    counts, priors = (examples.vectors.toarray() > 0).T @ labels, labels.mean(axis=0)
    expected = entropy(counts + 2 * priors, priors[None], axis=1)
    np.testing.assert_allclose(relevance(examples), expected, atol=1e-6)


def test_common_telling_words_outweigh_rare_incidental_ones():
    training, test = narratives(1, 500), narratives(2, 2000)
    plain, weighted = (
        np.mean(learner.scores(test.vectors)[0].argmax(axis=1) == test.classes)
        for learner in (
            fit(training, Targets.flat(CLASSES), 0) for fit in (Linear.fit, fit_by_relevance)
        )
    )
    assert weighted > max(plain + 0.05, 0.75)
