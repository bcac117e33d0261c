"""Bayes's pass: sum every term in every class, within a bound on memory."""

import logging
from functools import partial
from typing import Self

import pyarrow as pa

from genreconf.engines.base import Records
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Fields
from genreconf.learners.bayes import Counts, Sums
from genreconf.training.plan import Plan

log = logging.getLogger(__name__)

MAX_CELLS = 10_000_000  # Pairs of a term and a class.


def count_terms(records: Records, plan: Plan, featuriser: Featuriser) -> Counts:
    """The counts of all records.

    If more than `MAX_CELLS` pairs occur, the classes are counted in several passes, and each pass
    keeps its largest cells. Whether a pass overflows depends on its total, not on any partition.
    """
    passes = 1
    while True:
        total = None
        for number in range(passes):
            start = partial(_Pass, plan, featuriser, passes, number)
            own = start()
            own.add(plan.extra)
            sums = records.reduce(start).merge(own).sums
            if sums is None:
                break
            counts = sums.counts(MAX_CELLS // passes if passes > 1 else None)
            total = counts if total is None else total.plus(counts)
        else:
            assert total is not None
            return total
        passes *= 4
        log.info("Counting the classes in %d passes, to stay within memory", passes)


class _Pass:
    """The sums of every `passes`-th class, or None once they are too many."""

    def __init__(self, plan: Plan, featuriser: Featuriser, passes: int, number: int) -> None:
        self._plan, self._featuriser, self._passes, self._number = plan, featuriser, passes, number
        # A pass over one class cannot be divided, and the vocabulary bounds it.
        self._most = MAX_CELLS if passes < len(plan.classes) else featuriser.width
        self.sums: Sums | None = Sums(featuriser.width, len(plan.classes))

    def add(self, batch: pa.RecordBatch) -> None:
        if self.sums is None:
            return
        classes = self._plan.class_numbers(batch)
        if self._passes > 1:
            own = classes % self._passes == self._number
            batch, classes = batch.filter(own), classes[own]
        vectors = self._featuriser.vectors(Fields(batch)).matrix
        self.sums.add(vectors, classes, self._plan.weights(batch))
        self._check()

    def merge(self, other: Self) -> Self:
        self.sums = self.sums and other.sums and self.sums.merge(other.sums)
        self._check()
        return self

    def __getstate__(self) -> dict[str, object]:
        return {"sums": self.sums, "_most": self._most}

    def _check(self) -> None:
        if self.sums and self.sums.cells > self._most:
            self.sums = None
