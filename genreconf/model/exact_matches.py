"""The codes that an index or a code book lists for exactly this text."""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, Matrix, matrix, row_numbers


@dataclass(frozen=True)
class ExactMatches:
    """The text with `keys[t]` gave `weights` to `classes`, in `starts[t]:starts[t + 1]` of both."""

    keys: Array  # (texts,) rising
    starts: Array  # (texts + 1,)
    classes: Array  # (pairs,)
    weights: Array  # (pairs,)

    @classmethod
    def of(cls, keys: Array, classes: Array, weights: Array | None = None) -> "ExactMatches":
        """Collect records' text keys, classes and weights. The default weight is 1."""
        distinct, rows = np.unique(keys, return_inverse=True)
        cells, cell = np.unique(rows << 32 | classes, return_inverse=True)
        starts = np.searchsorted(cells >> 32, np.arange(len(distinct) + 1))
        sums = np.bincount(cell, weights).astype(np.float32)
        return cls(distinct, starts.astype(np.int32), cells.astype(np.int32), sums)

    def plus(self, keys: Array, classes: Array) -> "ExactMatches":
        """These matches, and more records of weight 1."""
        return self.of(
            np.concatenate([self.keys[row_numbers(self.starts)], keys]),
            np.concatenate([self.classes, classes]),
            np.concatenate([self.weights, np.ones(len(keys))]),
        )

    def look_up(self, keys: Array, classes: int) -> Matrix:
        """Records x classes, with the weights of equal texts."""
        positions = np.searchsorted(self.keys, keys)
        ends = np.searchsorted(self.keys, keys, side="right")
        starts = np.concatenate([[0], np.cumsum(self.starts[ends] - self.starts[positions])])
        entries = (
            np.arange(starts[-1]) + (self.starts[positions] - starts[:-1])[row_numbers(starts)]
        )
        return matrix(self.weights[entries], self.classes[entries], starts, classes)
