"""Ridge regression on one-hot labels, for problems with few classes.

Its scores keep saying how well a record fits after the best class is clear, so those of a scan's
text and of its layout add up better than a softmax classifier's do.
"""

import numpy as np
from scipy import sparse

from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.linear import Linear
from genreconf.learners.postings import Postings

MOST_CLASSES = 50  # Every term has a weight for every class.

_PENALTY = 0.25  # Vectors have unit length, so it suits any set.
_ITERATIONS = 12  # Of conjugate gradients. Stopping early is a further, slight penalty.
_SCALE = 10.0  # From fitted zeros and ones to about the log odds that other members give.
_TINY = 1e-30


def fit_ridge(examples: Examples, targets: Targets, seed: int) -> Linear:
    """Fit all targets at once. Nothing is random, so the seed is not used."""
    vectors = examples.vectors
    weights = (examples.weights / examples.weights.mean()).astype(np.float32)[:, None]
    labels = targets.membership(np.float32).toarray()[examples.classes]  # (examples, targets)
    priors = (weights * labels).mean(axis=0)
    residual = vectors.T @ (weights * (labels - priors))  # (terms, targets)
    solution, direction = np.zeros_like(residual), residual.copy()
    squared_residual = (residual**2).sum(axis=0)
    for _ in range(_ITERATIONS):
        gram_product = vectors.T @ (weights * (vectors @ direction)) + _PENALTY * direction
        step = squared_residual / np.maximum((direction * gram_product).sum(axis=0), _TINY)
        solution += step * direction
        residual -= step * gram_product
        squared_residual, previous = (residual**2).sum(axis=0), squared_residual
        direction = residual + squared_residual / np.maximum(previous, _TINY) * direction
    offsets = np.where(priors > 0, _SCALE * priors, IMPOSSIBLE).astype(np.float32)
    return Linear(Postings.of(sparse.csr_array(_SCALE * solution)), offsets)
