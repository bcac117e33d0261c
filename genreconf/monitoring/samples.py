"""Samples of the records that are left to the model, and weights by which audits match them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers

_FEWEST_IN_BLOCK = 30  # Audits. Nights with fewer are pooled with their neighbours.
_AUDITS_PER_BIN, _MOST_BINS = 50, 12
_PRIOR_RECORDS = 50  # A small population's bins are shrunk towards those of the audits.


class Answer(Declared):
    """What a model says of a sampled record that it has not learned."""

    day = Numbers(pa.int32())
    key = Numbers(pa.uint64())
    weight = Numbers(pa.float64(), 1.0)  # The survey weight.
    code = Column(pa.string(), "")
    confidence = Numbers(pa.float64())
    score = Numbers(pa.float64())  # What a threshold applies to. It is 0 if it can never be `auto`.
    passes_training_bound = Numbers(pa.bool_())
    is_exported = Numbers(pa.bool_())  # Then `code` is the one that an export has released.


class Audit(Answer):
    """An answer that a person has checked. Audits are kept in the order in which they came."""

    label = Column(pa.string(), "")
    is_right = Numbers(pa.bool_())
    samples_all = Numbers(pa.bool_())  # It was drawn from records of any status, not only `auto`.


def sampling_weights(audits: Audit, population: Answer, night_sizes: Mapping[int, int]) -> Array:
    """How many records each audit stands for, up to a constant factor.

    Nights are audited at different rates, so an audit first stands for its share of its night.
    Reviews then take the hard records out of what is left, but not out of the audits. So the audits
    are post-stratified by score, to match a sample of the `population` as it is now.
    """
    weights = _records_per_audit(audits.day, night_sizes)
    is_scored, scores = audits.score > 0, population.score[population.score > 0]
    bins = min(int(is_scored.sum()) // _AUDITS_PER_BIN, _MOST_BINS)
    if bins < 2 or not len(scores):
        return weights
    edges = np.unique(np.quantile(audits.score[is_scored], np.arange(bins) / bins, method="lower"))
    audit_bins = np.digitize(audits.score[is_scored], edges)
    audited = np.bincount(audit_bins, weights[is_scored], len(edges) + 1) / weights[is_scored].sum()
    left = np.bincount(np.digitize(scores, edges), minlength=len(edges) + 1)
    weights[is_scored] *= (left + _PRIOR_RECORDS * audited)[audit_bins] / audited[audit_bins]
    weights[~is_scored] = 0
    return weights


def _records_per_audit(days: Array, night_sizes: Mapping[int, int]) -> Array:
    nights, night_of_audit, audited = np.unique(days, return_inverse=True, return_counts=True)
    sizes = np.array([night_sizes.get(day, 0) for day in nights.tolist()], float)
    if sizes.any():  # A night whose folder is gone is taken to have been audited like the others.
        sizes[sizes == 0] = audited[sizes == 0] * sizes.sum() / audited[sizes > 0].sum()
    blocks, block, gathered = np.zeros(len(nights), int), 0, 0
    for night, count in enumerate(audited):
        if gathered >= _FEWEST_IN_BLOCK <= audited[night:].sum():
            block, gathered = block + 1, 0
        blocks[night], gathered = block, gathered + count
    rates = np.bincount(blocks, np.maximum(sizes, audited)) / np.bincount(blocks, audited)
    return rates[blocks][night_of_audit].astype(float)
