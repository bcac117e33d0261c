"""Dense measures, such as those of style and layout, as sparse vectors that any learner takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genreconf.arrays import Array, Matrix, matrix

BIN_EDGES = -0.8, -0.25, 0.25, 0.8  # In standard deviations: about a fifth of the records each.

_WIDEST = 3.0  # Standard scores are clipped at this.
_MUTED_SHARE = 0.1  # What the muted measures count for together, beside all the others.
_LEAST_SPREAD = 2  # Of 255, so that a measure that hardly varies is not blown up.


class Moments:
    """Exact sums of measures and of their squares."""

    def __init__(self) -> None:
        self.records = 0
        self.sums: Array | int = 0

    def add(self, values: Array) -> None:
        """Add records x measures."""
        if len(values):
            squares = values.astype(np.uint16) ** 2
            self.records += len(values)
            self.sums += np.array([one.sum(axis=0, dtype=np.int64) for one in (values, squares)])

    def merge(self, other: Self) -> Self:
        """Add the sums of other records."""
        self.records += other.records
        self.sums = self.sums + other.sums
        return self


@dataclass(frozen=True)
class Scaler:
    """Standardises measures and puts them in one of three forms.

    - `split`: a column for scores above the mean and one for those below, so none is negative.
    - `bins`: a column for each range of scores. Multinomial Bayes on these is categorical Bayes.
    - `plain`: the measures as they are, for trees.

    `emphasis` weighs the measures in the first two. `words` are the prolific words, for style.
    """

    means: Array
    spreads: Array
    emphasis: Array
    form: str
    words: Array
    bin_edges: tuple[float, ...] = BIN_EDGES
    widest: float = _WIDEST

    @classmethod
    def fit(cls, moments: Moments, form: str, words: Array, muted: int = 0) -> "Scaler":
        """The first `muted` measures count for little."""
        sums = moments.sums if moments.records else np.zeros((2, 0))
        means, squares = np.divide(sums, max(moments.records, 1))
        spreads = np.sqrt(np.maximum(squares - means**2, _LEAST_SPREAD**2))
        emphasis = np.ones(len(means), np.float32)
        emphasis[:muted] = np.sqrt(_MUTED_SHARE * abs(len(means) - muted) / max(muted, 1))
        return cls(means.astype(np.float32), spreads.astype(np.float32), emphasis, form, words)

    @property
    def width(self) -> int:
        """The number of columns."""
        return (
            len(self.means) * {"split": 2, "bins": len(self.bin_edges) + 1, "plain": 1}[self.form]
        )

    def vectors(self, values: Array, present: Array, length: float) -> Matrix:
        """A row for each record, from the `values` of those that are `present`."""
        count = len(self.means)
        values = values[:, :count].reshape(len(values), count)
        scores = ((values - self.means) / self.spreads).clip(-self.widest, self.widest)
        if self.form == "plain":
            entries, parts = values / np.float32(255), np.zeros(values.shape, np.int32)
        else:
            binned = self.form == "bins"
            parts = np.sum([scores > edge for edge in (self.bin_edges if binned else (0,))], axis=0)
            entries = self.emphasis * (np.ones_like(scores) if binned else abs(scores))
            norms = np.sqrt((entries**2).sum(axis=1, keepdims=True))
            entries *= np.float32(length) / norms.clip(1e-9)
        starts = np.concatenate([[0], np.cumsum(present * count)])
        vectors = matrix(
            entries.ravel(), (parts * count + np.arange(count)).ravel(), starts, self.width
        )
        vectors.eliminate_zeros()
        return vectors
