"""Dense measures, such as those of style and layout, as sparse vectors that any learner takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genreconf.arrays import Array, Matrix, matrix

BIN_EDGES = -0.8, -0.25, 0.25, 0.8  # In standard deviations: about a fifth of the records each.

_MAX_Z_SCORE = 3.0  # Standard scores are clipped at this.
_MAX_OUTLIER_Z_SCORE = 8.0  # The form `squares` is for finding outliers, so it clips less.
_MUTED_SHARE = 0.1  # The total weight of the muted measures, relative to all the others.
_MIN_DEVIATION = 2  # Out of 255. Keeps a nearly constant measure from being magnified.


class Moments:
    """Exact sums of measures and of their squares."""

    def __init__(self) -> None:
        self.records = 0
        self.sums: Array | int = 0

    def add(self, values: Array) -> None:
        """Add bytes of shape (records, measures)."""
        if len(values):
            squares = values.astype(np.uint16) ** 2
            self.records += len(values)
            self.sums += np.array([x.sum(axis=0, dtype=np.int64) for x in (values, squares)])

    def merge(self, other: Self) -> Self:
        """Add the sums of other records."""
        self.records += other.records
        self.sums = self.sums + other.sums
        return self


@dataclass(frozen=True)
class Scaler:
    """Standardises measures and puts them in one of four forms.

    - `split`: a column for scores above the mean and one for those below, so none is negative.
    - `bins`: a column for each range of scores. Multinomial Bayes on these is categorical Bayes.
    - `plain`: the measures as they are, for trees.
    - `squares`: the scores of the measures that are not muted, and then their squares.

    `spreads` are standard deviations, and standard scores are clipped at `widest`. `emphasis`
    weights the measures in the first two forms. `words` are the prolific words, for style.
    """

    means: Array
    spreads: Array
    emphasis: Array
    form: str
    words: Array
    bin_edges: tuple[float, ...] = BIN_EDGES
    widest: float = _MAX_Z_SCORE

    @classmethod
    def fit(cls, moments: Moments, form: str, words: Array, muted: int = 0) -> "Scaler":
        """Fit means and standard deviations. The first `muted` measures get a low weight."""
        sums = moments.sums if moments.records else np.zeros((2, 0))
        means, squares = np.divide(sums, max(moments.records, 1))
        spreads = np.sqrt(np.maximum(squares - means**2, _MIN_DEVIATION**2))
        emphasis = np.ones(len(means), np.float32)
        emphasis[:muted] = np.sqrt(_MUTED_SHARE * abs(len(means) - muted) / max(muted, 1))
        widest = _MAX_OUTLIER_Z_SCORE if form == "squares" else _MAX_Z_SCORE
        means, spreads = means.astype(np.float32), spreads.astype(np.float32)
        return cls(means, spreads, emphasis, form, words, widest=widest)

    @property
    def width(self) -> int:
        """The number of columns."""
        columns = {"split": 2, "bins": len(self.bin_edges) + 1, "plain": 1, "squares": 2}
        return len(self.means) * columns[self.form]

    def vectors(self, values: Array, present: Array, length: float) -> Matrix:
        """A (records, width) matrix. Rows of `split` and `bins` have the Euclidean `length`.

        `values` has the shape (present records, measures). Records that are not `present` get
        zeros.
        """
        measure_count = len(self.means)
        values = values[:, :measure_count].reshape(len(values), measure_count)
        z_scores = ((values - self.means) / self.spreads).clip(-self.widest, self.widest)
        columns = np.arange(measure_count)
        if self.form == "plain":
            entries, bins = values / np.float32(255), np.zeros(values.shape, np.int32)
        elif self.form == "squares":
            columns = np.tile(columns[self.emphasis == 1], 2)
            entries = z_scores[:, columns]
            bins = np.broadcast_to(np.arange(len(columns)) >= len(columns) / 2, entries.shape)
            entries = np.where(bins, entries**2, entries)
        else:
            binned = self.form == "bins"
            edges = self.bin_edges if binned else (0,)
            bins = np.sum([z_scores > edge for edge in edges], axis=0)
            entries = self.emphasis * (np.ones_like(z_scores) if binned else abs(z_scores))
            norms = np.sqrt((entries**2).sum(axis=1, keepdims=True))
            entries *= np.float32(length) / norms.clip(1e-9)
        starts = np.concatenate([[0], np.cumsum(present * len(columns))])
        vectors = matrix(
            entries.ravel(),
            (bins * measure_count + columns).ravel(),
            starts,
            self.width,
        )
        vectors.eliminate_zeros()
        return vectors
