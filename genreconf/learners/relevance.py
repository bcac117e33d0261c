"""The linear learner, with each term scaled by how much it says about the class.

Inverse document frequency favours rare terms, but in a narrative the telling words are often
common, and most rare ones are incidental. Supervised term weighting (Debole and Sebastiani, 2003)
lets the learner lean on the telling ones. The scales end up in its weights, so they cost nothing
in prediction.
"""

from dataclasses import replace

import numpy as np

from genreconf.arrays import Array, matrix, one_hot
from genreconf.learners.base import Examples, Targets
from genreconf.learners.linear import Linear

_PRIOR_EXAMPLES = 2  # A term's classes are shrunk towards all classes, as if by this many examples.
_LEAST_RELEVANCE = 1e-6  # So that no example loses all its terms.


def relevance(examples: Examples) -> Array:
    """For each term, the Kullback-Leibler divergence of its examples' classes from all classes."""
    vectors, sizes = examples.vectors, np.bincount(examples.classes, minlength=1)
    width = vectors.shape[1]
    has_term = matrix(np.ones_like(vectors.data), vectors.indices, vectors.indptr, width)
    pairs = (one_hot(examples.classes, len(sizes)).T.tocsr() @ has_term).tocoo()
    terms, priors = pairs.col, sizes[pairs.row] / len(examples.classes)
    totals = np.bincount(terms, pairs.data, width) + _PRIOR_EXAMPLES
    shares = (pairs.data + _PRIOR_EXAMPLES * priors) / totals[terms]
    of_present = np.bincount(terms, shares * np.log(shares / priors), width)
    # Every class that lacks the term keeps the same fraction of its prior.
    fraction = _PRIOR_EXAMPLES / totals
    of_absent = (1 - np.bincount(terms, priors, width)) * fraction * np.log(fraction)
    return of_present + of_absent


def fit_by_relevance(examples: Examples, targets: Targets, seed: int) -> Linear:
    """Fit to scaled vectors of unit length. The result scores the vectors as they were given."""
    vectors = examples.vectors
    if not vectors.nnz:
        return Linear.fit(examples, targets, seed)
    scales = np.sqrt(relevance(examples).clip(_LEAST_RELEVANCE)).astype(np.float32)
    values, width = vectors.data * scales[vectors.indices], vectors.shape[1]
    squared_lengths = matrix(values**2, vectors.indices, vectors.indptr, width).sum(axis=1)
    values /= np.repeat(np.sqrt(squared_lengths), np.diff(vectors.indptr))
    scaled = replace(examples, vectors=matrix(values, vectors.indices, vectors.indptr, width))
    learner = Linear.fit(scaled, targets, seed)
    scales /= np.sqrt(squared_lengths.mean())
    learner.weights.values[:] *= np.repeat(scales, np.diff(learner.weights.starts[:, 0]))
    return learner
