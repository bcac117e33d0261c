"""The single pass from which naive Bayes, as a model's only member, learns a large collection."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.batches import MAX_ROWS, sliced
from genreconf.engines.base import Records
from genreconf.features.keys import combine_keys
from genreconf.tally import empty_slots, look_up, number_new_keys
from genreconf.threads import ordered_map
from genreconf.training import class_counts
from genreconf.training.examples import as_examples, group_keys
from genreconf.training.plan import Plan
from genreconf.training.rows import Example
from genreconf.training.term_sums import TermSummer, TermSums
from genreconf.training.tuning import TuningSet

# A worker holds back up to this many distinct records, and bytes, to join them with their repeats.
JOINED_ROWS, JOINED_BYTES = 5 * MAX_ROWS, 32 << 20


def suits_one_pass(plan: Plan) -> bool:
    """Whether Bayes is the only learner, of terms alone, and each pass would tokenise again.

    The complement form is left out, because it is a little less accurate with these sums.
    """
    is_bayes = plan.settings.learner == plan.views[0].learners[0] == "bayes"
    return (
        is_bayes
        and not plan.cached_channels
        and not any(channel.is_dense for channel in plan.channels)
    )


def sum_terms(records: Records, plan: Plan) -> tuple[TermSums | None, Example]:
    """The sums of the records, or None if they have too many cells, and the tuning set."""
    totals = records.reduce(partial(_TermPass, plan, class_counts.MAX_CELLS))
    return totals.sums(), totals.tuning_set.examples()


def without(sums: TermSums, part: Records, plan: Plan) -> TermSums:
    """The sums, less those of some of their records."""
    of_part, _ = sum_terms(part, plan)
    assert of_part is not None  # It has no more cells than the whole.
    return sums.minus(of_part)


def sums_of(examples: Example, plan: Plan) -> TermSums:
    """The sums of all the records that some examples stand for."""
    return TermSummer(plan.views[0], len(plan.classes)).add(examples).sums()


class _TermPass:
    """Sums the terms, and gives up once the total has too many cells, whatever the partitions."""

    def __init__(self, plan: Plan, max_cells: int) -> None:
        self.tuning_set = TuningSet()
        self._max_cells = max_cells
        self._adding: _Adding | None = _Adding(plan)
        self._sums: TermSums | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        for piece in sliced([batch]):
            if self._adding and self._adding.joiner.is_full:
                self._flush()
            if self._adding:
                self._adding.joiner.add(as_examples(piece, self._adding.plan))

    def merge(self, other: Self) -> Self:
        first, second = ordered_map(_TermPass.sums, [self, other], threads=2)
        total = first.plus(second) if first and second else None
        self._sums = total if total and total.cells <= self._max_cells else None
        self.tuning_set.merge(other.tuning_set)
        return self

    def sums(self) -> TermSums | None:
        """End the adding, and return the sums."""
        self._flush()
        if self._adding:
            self._sums, self._adding = self._adding.summer.sums(), None
        return self._sums

    def _flush(self) -> None:
        if adding := self._adding:
            joiner, adding.joiner = adding.joiner, _Joiner()
            for examples in joiner.examples():
                self.tuning_set.add(examples, adding.plan)
                if adding.summer.add(examples).cells > self._max_cells:
                    self._adding = None
                    return

    def __getstate__(self) -> object:
        self.sums()  # So each worker finishes its own sums, and sends back no plan or hash table.
        return self.__dict__


class _Adding:
    """What a worker needs only while it reads records."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.joiner = plan, _Joiner()
        self.summer = TermSummer(plan.views[0], len(plan.classes))


class _Joiner:
    """Keeps one of each set of equal examples, so that a repeated text is tokenised only once.

    Sums are linear in the weights, so they do not depend on which records are joined.
    """

    def __init__(self) -> None:
        self._slots = empty_slots(JOINED_ROWS)
        self._copies, self._weights = np.zeros((2, JOINED_ROWS + 1), np.int64)
        self._pieces: list[Example] = []
        self._rows = self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._rows + MAX_ROWS > JOINED_ROWS or self._bytes > JOINED_BYTES

    def add(self, rows: Example) -> None:
        classes = rows.class_number.view(np.uint64)
        keys = combine_keys([rows.content_key, classes, group_keys(rows.batch)])
        new = number_new_keys(self._slots, keys, self._rows, JOINED_ROWS)
        numbers = look_up(self._slots, keys)
        np.add.at(self._copies, numbers, 1)
        np.add.at(self._weights, numbers, rows.total_weight)
        if len(new) or not self._pieces:
            self._pieces.append(rows if len(new) == len(rows) else rows.take(new))
            self._rows += len(new)
            self._bytes += self._pieces[-1].batch.nbytes

    def examples(self) -> Iterator[Example]:
        start = 1
        for rows in self._pieces:
            span = slice(start, start := start + len(rows))
            sums = {Example.copies: self._copies[span], Example.total_weight: self._weights[span]}
            yield rows.with_columns(sums)
