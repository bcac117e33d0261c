"""Training records as examples: equal ones joined, in an order set by their content."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import excerpts, sliced, whole
from genreconf.features.featuriser import Featuriser, stack
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.learners.base import Examples
from genreconf.training.plan import Plan

PROBES = 1000  # The most examples that are held out to tune a learner.

_PROBE_SHARE = 0.2


def condense(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    """One row for each `content` and `class`, with its `units` of weight and its `copies`."""
    return _join_equal(_annotate(batch, plan), ["class", "content"])


def examples_of(condensed: pa.RecordBatch, featuriser: Featuriser) -> Examples:
    """Featurise condensed records."""
    blocks = (featuriser.vectors(Fields(piece)).matrix for piece in sliced([condensed]))
    vectors = stack(blocks, featuriser.width)
    return Examples(vectors, *(np.array(condensed[name]) for name in ("class", "units", "copies")))


def names_of(condensed: pa.RecordBatch, plan: Plan) -> pa.Array:
    """What tells a reader which record each example is: its id and an excerpt, where allowed."""
    blank = pa.repeat("", len(condensed))
    ids = blank if plan.stats.numbered else condensed["id"].fill_null("")
    texts = excerpts(condensed) if plan.settings.examples else blank
    return pc.utf8_trim(pc.binary_join_element_wise(ids, texts, ": "), ": ")


class Probe:
    """The `PROBES` examples with the lowest keys, with all their copies and their whole group."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._limit = np.uint64(int(_PROBE_SHARE * 2**64))
        self._pieces = [self._marked(plan.extra.slice(0, 0))]

    def add(self, batch: pa.RecordBatch) -> None:
        """Consider more records."""
        self._pieces.append(self._marked(batch))
        if sum(map(len, self._pieces)) > 2 * PROBES:
            self._pieces = [self.condensed()]

    def merge(self, other: Self) -> Self:
        """Consider another probe's records."""
        self._pieces += other._pieces
        return self

    def condensed(self) -> pa.RecordBatch:
        """The examples."""
        joined = _join_equal(pa.concat_batches(self._pieces), ["unit", "content", "class"])
        if len(joined) >= PROBES:
            self._limit = np.uint64(joined["unit"][PROBES - 1].as_py())
        return joined.slice(0, PROBES)

    def __getstate__(self) -> dict[str, object]:
        return {"_pieces": [pa.concat_batches([self.condensed()])]}

    def _marked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        units = probe_keys(batch, self._plan)
        low = units <= self._limit
        return _annotate(batch.filter(low), self._plan).append_column("unit", pa.array(units[low]))


def probe_keys(batch: pa.RecordBatch, plan: Plan) -> Array:
    """The keys by which the probe is drawn."""
    return unit_keys(batch, Fields(batch).content_keys(), plan.settings.seed + 1)


def unit_keys(batch: pa.RecordBatch, own: Array, seed: int) -> Array:
    """Random keys that a group's records share. A record outside any group uses its `own`."""
    if "group" in batch.schema.names:
        grouped = np.asarray(pc.not_equal(batch["group"].fill_null(""), ""))
        own = np.where(grouped, verbatim_keys(batch["group"]), own)
    return combine_keys([own], seed)


def with_extra(table: pa.Table, extra: pa.RecordBatch) -> pa.RecordBatch:
    """A task's records and the plan's extra ones, as one batch."""
    return pa.concat_batches([whole(table), extra])


def _annotate(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    added = {
        "class": plan.class_numbers(batch),
        "content": Fields(batch).content_keys(),
        "units": plan.weights(batch),
        "copies": np.ones(len(batch), np.int64),
    }
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | added)


def _join_equal(batch: pa.RecordBatch, keys: list[str]) -> pa.RecordBatch:
    order = pc.sort_indices(batch, [(name, "ascending") for name in [*keys, "id"]]).to_numpy()
    is_first = np.arange(len(batch)) == 0
    for name in keys:
        values = batch[name].to_numpy()[order]
        is_first[1:] |= values[1:] != values[:-1]
    firsts = np.flatnonzero(is_first)
    joined = batch.take(order[firsts])
    for name in "units", "copies":
        sums = np.add.reduceat(batch[name].to_numpy()[order], firsts)
        joined = joined.set_column(joined.schema.get_field_index(name), name, pa.array(sums))
    return joined
