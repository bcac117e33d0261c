"""Sum every term in every class for naive Bayes, within a bound on memory."""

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
        for pass_number in range(passes):
            # A pass over one class cannot be divided, and the vocabulary bounds it.
            max_cells = MAX_CELLS if passes < len(plan.classes) else featuriser.width
            start = partial(_BoundedSums, featuriser.width, len(plan.classes), max_cells)
            add = partial(_add_classes, plan, featuriser, passes, pass_number)
            bounded = records.reduce(start, add)
            add(bounded, plan.extra_records)
            if bounded.sums is None:
                break
            counts = bounded.sums.counts(MAX_CELLS // passes if passes > 1 else None)
            total = counts if total is None else total.plus(counts)
        else:
            assert total is not None
            return total
        passes *= 4
        log.info("Counting the classes in %d passes, to stay within memory", passes)


class _BoundedSums:
    """Sums, or None once they have more than `max_cells` cells."""

    def __init__(self, terms: int, classes: int, max_cells: int) -> None:
        self.sums: Sums | None = Sums(terms, classes)
        self._max_cells = max_cells

    def merge(self, other: Self) -> Self:
        self.sums = self.sums.merge(other.sums) if self.sums and other.sums else None
        self.check()
        return self

    def check(self) -> None:
        if self.sums and self.sums.cells > self._max_cells:
            self.sums = None


def _add_classes(
    plan: Plan,
    featuriser: Featuriser,
    passes: int,
    pass_number: int,
    bounded: _BoundedSums,
    batch: pa.RecordBatch,
) -> None:
    """Add the records of every `passes`-th class."""
    if bounded.sums is None:
        return
    classes = plan.class_numbers(batch)
    if passes > 1:
        is_in_pass = classes % passes == pass_number
        batch, classes = batch.filter(is_in_pass), classes[is_in_pass]
    bounded.sums.add(featuriser.vectors(Fields(batch)).matrix, classes, plan.weights(batch))
    bounded.check()
