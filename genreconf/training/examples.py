"""Training records as examples: equal ones joined, in an order set by their content."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, run_starts
from genreconf.batches import excerpts, sliced, whole
from genreconf.features.featuriser import Featuriser, stack
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.learners.base import Examples
from genreconf.training.plan import Plan


def condense(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    """One row for each `content` and `class`, with its `units` of weight and its `copies`."""
    return join_equal(annotate(batch, plan), ["class", "content"])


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


def group_keys(batch: pa.RecordBatch) -> Array:
    """A key for each record's group, and 0 for a record outside any."""
    if "group" not in batch.schema.names:
        return np.zeros(len(batch), np.uint64)
    return verbatim_keys(batch["group"]) * np.asarray(
        pc.not_equal(batch["group"].fill_null(""), "")
    )


def unit_keys(groups: Array, own: Array, seed: int) -> Array:
    """Random keys that a group's records share. A record outside any group uses its `own`."""
    return combine_keys([np.where(groups > 0, groups, own)], seed)


def with_extra(table: pa.Table, extra: pa.RecordBatch) -> pa.RecordBatch:
    """A task's records and the plan's extra ones, as one batch."""
    return pa.concat_batches([whole(table), extra])


def annotate(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    """Records with their `class`, `content` key, `units` of weight, and 1 for `copies`."""
    added = {
        "class": plan.class_numbers(batch),
        "content": Fields(batch).content_keys(),
        "units": plan.weights(batch),
        "copies": np.ones(len(batch), np.int64),
    }
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | added)


def join_equal(batch: pa.RecordBatch, keys: list[str]) -> pa.RecordBatch:
    """Of annotated records with equal keys, the one of the lowest id, with the sums of all."""
    order = pc.sort_indices(batch, [(name, "ascending") for name in [*keys, "id"]]).to_numpy()
    firsts = run_starts(*(np.asarray(batch[name])[order] for name in keys))
    joined = batch.take(order[firsts])
    for name in "units", "copies":
        sums = np.add.reduceat(batch[name].to_numpy()[order], firsts)
        joined = joined.set_column(joined.schema.get_field_index(name), name, pa.array(sums))
    return joined
