"""The few examples that are held out to tune a learner."""

from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.training.examples import annotate, group_keys, join_equal, unit_keys
from genreconf.training.plan import Plan

MOST_EXAMPLES = 1000

_MOST_SHARE = 0.2  # Of the different texts. They set no threshold, so most must be left.


def tuning_keys(batch: pa.RecordBatch, plan: Plan) -> Array:
    """The keys by which the set is drawn."""
    return unit_keys(group_keys(batch), Fields(batch).content_keys(), plan.settings.seed + 1)


class TuningSet:
    """The examples with the lowest keys, with all their copies and their whole group."""

    def __init__(self) -> None:
        self._limit = np.uint64(int(_MOST_SHARE * 2**64))
        self._pieces: list[pa.RecordBatch] = []

    def add(self, batch: pa.RecordBatch, plan: Plan) -> None:
        """Consider more records."""
        keys = tuning_keys(batch, plan)
        low = keys <= self._limit
        if self._pieces and not low.any():
            return
        self._pieces.append(
            annotate(batch.filter(low), plan).append_column("key", pa.array(keys[low]))
        )
        if sum(map(len, self._pieces)) > 2 * MOST_EXAMPLES:
            self._pieces = [pa.concat_batches([self.condensed()])]  # A copy frees the rest.

    def merge(self, other: Self) -> Self:
        """Consider another set's records."""
        self._pieces += other._pieces
        return self

    def condensed(self) -> pa.RecordBatch:
        """The examples, by rising `key`."""
        joined = join_equal(pa.concat_batches(self._pieces), ["key", "content", "class"])
        if len(joined) >= MOST_EXAMPLES:
            self._limit = np.uint64(joined["key"][MOST_EXAMPLES - 1].as_py())
        return joined.slice(0, MOST_EXAMPLES)
