"""The few examples that are held out to tune a learner."""

from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.training.examples import as_examples, cluster_keys, group_keys, join_equal
from genreconf.training.plan import Plan
from genreconf.training.rows import Example

MOST_EXAMPLES = 1000

_MOST_SHARE = 0.2  # Of the distinct texts. Tuning examples set no threshold, so most must be left.


def tuning_keys(batch: pa.RecordBatch, plan: Plan) -> Array:
    """Each record's random key. The tuning set is the records with the lowest keys."""
    return cluster_keys(group_keys(batch), Fields(batch).content_keys(), plan.settings.seed + 1)


class TuningSet:
    """The examples with the lowest keys, with all their copies and their whole group."""

    def __init__(self) -> None:
        self._limit = np.uint64(int(_MOST_SHARE * 2**64))
        self._pieces: list[pa.RecordBatch] = []

    def add(self, batch: pa.RecordBatch, plan: Plan) -> None:
        """Consider more records."""
        keys = tuning_keys(batch, plan)
        is_low = keys <= self._limit
        if self._pieces and not is_low.any():
            return
        examples = as_examples(batch.filter(is_low), plan)
        self._pieces.append(examples.having({Example.tuning_key: keys[is_low]}).batch)
        if sum(map(len, self._pieces)) > 2 * MOST_EXAMPLES:
            self._pieces = [pa.concat_batches([self.examples().batch])]  # A copy frees the rest.

    def merge(self, other: Self) -> Self:
        """Consider another set's records."""
        self._pieces += other._pieces
        return self

    def examples(self) -> Example:
        """The examples, in ascending order of their tuning keys."""
        keys = Example.tuning_key, Example.content_key, Example.class_number
        joined = join_equal(Example(pa.concat_batches(self._pieces)), keys)
        if len(joined) >= MOST_EXAMPLES:
            self._limit = joined.tuning_key[MOST_EXAMPLES - 1]
        return Example(joined.batch[:MOST_EXAMPLES])
