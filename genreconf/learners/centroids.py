"""Nearest centroid, with each measure scaled by its spread within the class.

Other learners say which class fits a record best. This one says how well it fits: a page of an
untrained genre can be much more like one class than the rest, and still be far from all of them.
"""

import numpy as np
from scipy import sparse

from genreconf.learners.base import IMPOSSIBLE, Examples, Targets
from genreconf.learners.linear import Linear
from genreconf.learners.postings import Postings

_ADDED_VARIANCE = 0.3  # Of a standard score. It keeps a constant measure from deciding alone.
_PRIOR_EXAMPLES = 2  # A class's variance is shrunk towards 1, as if by this many examples.
_TINY = 1e-9


def fit_centroids(examples: Examples, targets: Targets, seed: int) -> Linear:
    """A score is 1 less the mean squared distance from the centroid, in the class's variances.

    The vectors have the form `squares`, in which that distance is linear. The seed is not used.
    """
    vectors = examples.vectors
    weights = examples.weights / examples.weights.mean() * (np.diff(vectors.indptr) > 0)
    labels = targets.membership(np.float32).toarray()[examples.classes] * weights[:, None]
    sizes = labels.sum(axis=0)
    means, squares = np.split(vectors.T @ labels / sizes.clip(_TINY), 2)  # (measures, targets)
    variances = (sizes * (squares - means**2) + _PRIOR_EXAMPLES) / (sizes + _PRIOR_EXAMPLES)
    varies = squares.any(axis=1, keepdims=True)
    precisions = varies / (variances + _ADDED_VARIANCE) / max(varies.sum(), 1)
    table = np.vstack([2 * means * precisions, -precisions])
    offsets = np.where(sizes > 0, 1 - (means**2 * precisions).sum(axis=0), IMPOSSIBLE)
    return Linear(Postings.of(sparse.csr_array(table)), offsets.astype(np.float32))
