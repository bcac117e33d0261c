"""Samples of the records that are left to the model, and the weights of the audits among them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers
from genreconf.reliability.subgroups import values_of

_FEWEST_IN_BLOCK = 30  # Audits. Nights with fewer are pooled with their neighbours.


class Answer(Declared):
    """What a model says of a sampled record that it has not learned.

    The record's columns of `--by` come along, as in `Record.subgroups`.
    """

    day = Numbers(pa.int32())
    key = Numbers(pa.uint64())
    dedup_key = Numbers(pa.uint64())
    weight = Numbers(pa.float64(), 1.0)  # The survey weight.
    code = Column(pa.string(), "")
    confidence = Numbers(pa.float64())
    lead = Numbers(pa.float64())  # As in `Answers`.
    score = Numbers(pa.float64())  # What a threshold applies to. It is 0 if it can never be `auto`.
    passes_training_bound = Numbers(pa.bool_())
    is_exported = Numbers(pa.bool_())  # Then `code` is the one that an export has released.


class Audit(Answer):
    """An answer that a person has checked. Audits are kept in the order in which they came.

    Reviews take the hard records out of a night. An audit that would have been reviewed, had it not
    been audited, therefore stands for new records, but no longer for those that are left.
    """

    label = Column(pa.string(), "")
    is_right = Numbers(pa.bool_())
    samples_all = Numbers(pa.bool_())  # It was drawn from records of any status, not only `auto`.
    stands_for_new = Numbers(pa.bool_())  # It was drawn before any review of its night.
    stands_for_left = Numbers(pa.bool_())
    in_fixed_sample = Numbers(pa.bool_())  # It is of a backlog's sample, and all of that is back.


class Subgroup(NamedTuple):
    """The records with one of some values in a column of `--by`. A pool has all the others."""

    column: int
    values: tuple[str, ...]
    is_pool: bool = False

    def contains(self, records: Declared) -> Array:
        """Which of the records are in it."""
        values = values_of(records.batch, self.column)
        return np.asarray(pc.is_in(values, pa.array(self.values, pa.string()))) != self.is_pool


def audit_weights(audits: Audit, night_sizes: Mapping[int, int]) -> Array:
    """The survey weight that each audit stands for. Nights are audited at different rates."""
    nights, night_of_audit, audited = np.unique(audits.day, return_inverse=True, return_counts=True)
    sizes = np.array([night_sizes.get(day, np.nan) for day in nights.tolist()])
    # A night whose folder is gone is taken to have been audited like the others.
    is_gone = np.isnan(sizes)
    usual_rate = 1 if is_gone.all() else sizes[~is_gone].sum() / audited[~is_gone].sum()
    sizes = np.where(is_gone, audited * usual_rate, sizes)
    blocks, block, gathered = np.zeros(len(nights), int), 0, 0
    for night, count in enumerate(audited):
        if gathered >= _FEWEST_IN_BLOCK <= audited[night:].sum():
            block, gathered = block + 1, 0
        blocks[night], gathered = block, gathered + count
    records_per_audit = np.bincount(blocks, sizes).clip(1) / np.bincount(blocks, audited)
    return records_per_audit[blocks][night_of_audit] * audits.weight
