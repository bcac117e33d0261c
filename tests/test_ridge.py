import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from genreconf.learners.base import Examples, Targets
from genreconf.learners.ridge import fit_ridge


def test_ridge_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    vectors = normalize(random.random((60, 200)) * (random.random((60, 200)) < 0.1))
    vectors = sparse.csr_array(vectors, dtype=np.float32)
    classes, weights = random.integers(3, size=60), random.integers(1, 4, size=60)
    fitted = fit_ridge(Examples(vectors, classes, weights, np.ones(60, int)), Targets.flat(3), 0)
    shares = np.average(np.eye(3)[classes], axis=0, weights=weights)
    reference = Ridge(0.25, fit_intercept=False).fit(
        vectors.toarray(), np.eye(3)[classes] - shares, weights / weights.mean()
    )
    expected = reference.predict(vectors.toarray()) + shares
    np.testing.assert_allclose(fitted.scores(vectors)[0] / 10, expected, atol=0.01)
