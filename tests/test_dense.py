import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from genreconf.dense import add_product, aligned_zeros

compiled_product = numba.njit(add_product)

SIZES = st.integers(1, 21)


@given(SIZES, SIZES, SIZES)
def test_a_product_is_numpys_and_the_same_for_a_row_alone(rows, terms, columns):
    random = np.random.default_rng(0)
    left, right = random.random((rows, terms), "f4"), random.random((terms, columns), "f4")
    totals, alone = aligned_zeros(rows, columns), aligned_zeros(1, columns)
    assert totals.ctypes.data % 64 == 0
    compiled_product(totals, left, right)
    compiled_product(alone, left[-1:], right)
    np.testing.assert_allclose(totals, left @ right, rtol=1e-5)
    assert (totals[-1] == alone[0]).all()
