"""What the vectors of new texts are compared with: classes, and the texts that were learned.

Vectors are rounded to small integers. Their products are then exact in any order of summing, so
they do not depend on the batch or the processor.
"""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, one_hot
from genreconf.kernels import helper, kernel

_LEVELS_PER_DEVIATION = 25  # A byte then reaches five deviations of a unit vector's components.


@dataclass(frozen=True)
class References:
    """Vectors of length `norm`, as bytes. A class without any text has zeros.

    Attributes:
        sharpness: What cosines are multiplied by to give log odds.
    """

    head: Array  # (classes, dimensions) as fine-tuning left it
    centroids: Array  # (classes, dimensions)
    examples: Array  # (examples, dimensions) by class
    starts: Array  # (classes + 1,) of each class's examples
    norm: float
    sharpness: float = 20.0

    @classmethod
    def of(cls, head: Array, vectors: Array, classes: Array) -> "References":
        """From the head, and examples' unit vectors and classes.

        A class that fine-tuning did not see takes its centroid as its row of the head.
        """
        norm = _LEVELS_PER_DEVIATION * head.shape[1] ** 0.5
        sums = one_hot(classes, len(head)).T @ vectors
        centroids = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
        head = np.where(head.any(axis=1, keepdims=True), head, centroids)
        order = np.argsort(classes, kind="stable")
        return cls(
            head=_as_bytes(head, norm),
            centroids=_as_bytes(centroids, norm),
            examples=_as_bytes(vectors[order], norm),
            starts=np.searchsorted(classes[order], np.arange(len(head) + 1)),
            norm=norm,
        )

    def of_classes(self, vectors: Array) -> tuple[Array, Array]:
        """Texts x classes: the cosines to the head, and to the centroids."""
        rounded = _as_bytes(vectors, self.norm).astype(np.float32)
        head, centroids = (matrix.astype(np.float32).T for matrix in (self.head, self.centroids))
        return rounded @ head / self.norm**2, rounded @ centroids / self.norm**2

    def of_examples(self, vectors: Array, classes: Array) -> tuple[Array, Array]:
        """Texts x `classes`: the cosine to each class's nearest example, and a soft maximum.

        The soft maximum is the higher, the more of the class's examples are near.
        """
        rounded = _as_bytes(vectors, self.norm)
        return _nearest(rounded, classes, self.examples, self.starts, self.norm, self.sharpness)


def _as_bytes(vectors: Array, norm: float) -> Array:
    return np.ascontiguousarray((vectors * norm).round().clip(-127, 127), np.int8)


@kernel
def _nearest(
    vectors: Array, classes: Array, examples: Array, starts: Array, norm: float, sharpness: float
) -> tuple[Array, Array]:
    """Cosines below zero count as zero, as does a class without examples."""
    nearest, soft = np.zeros(classes.shape, np.float32), np.zeros(classes.shape, np.float32)
    for row in range(len(classes)):
        for place, number in enumerate(classes[row]):
            odds = 1.0
            for example in examples[starts[number] : starts[number + 1]]:
                cosine = _product(vectors[row], example) / norm**2
                nearest[row, place] = max(nearest[row, place], cosine)
                odds += np.exp(sharpness * cosine)
            soft[row, place] = np.log(odds) / sharpness
    return nearest, soft


@helper
def _product(first: Array, second: Array) -> np.int32:
    total = np.int32(0)
    for at in range(len(first)):
        total = np.int32(total + np.int32(first[at]) * np.int32(second[at]))
    return total
