"""Training records as examples: equal ones joined, in an order set by their content."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, Matrix, run_starts
from genreconf.batches import excerpts, sliced, whole, with_columns
from genreconf.features.featuriser import Featuriser, stack
from genreconf.features.fields import Fields, without_terms
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.learners.base import Examples
from genreconf.training.plan import Plan

_KEYS = ["id", "class", "content", "units", "copies"]
CARRIED_BYTES, _CARRIED_ROWS = 4 << 20, 2048  # In a slice: enough to make the calls cheap.


class Distinct:
    """One record for each `content` and `class`, with the `units` and `copies` of all like it.

    Only their keys are sorted. The records, which may carry their terms, stay where they are.
    """

    def __init__(self, batches: Iterable[pa.RecordBatch], plan: Plan) -> None:
        self._plan, self._batches = plan, list(pieces(batches))
        keys = pa.concat_batches([annotate(one, plan).select(_KEYS) for one in self._batches])
        places = pa.array(np.arange(len(keys)))
        self._joined = join_equal(keys.append_column("place", places), ["class", "content"])
        self._is_kept = np.zeros(len(keys), bool)
        self._is_kept[self._joined["place"].to_numpy()] = True
        self._order = (np.cumsum(self._is_kept) - 1)[self._joined["place"].to_numpy()]

    def examples(self, featuriser: Featuriser) -> Examples:
        """Their vectors, in order of class and content."""
        return _examples(self._joined, _vectors(self._kept(), featuriser)[self._order])

    def names(self) -> pa.Array:
        """What tells a reader which record each example is: id and excerpt, where allowed."""
        names = pa.concat_arrays([_names(batch, self._plan) for batch in self._kept()])
        return names.take(self._order)

    def _kept(self) -> Iterator[pa.RecordBatch]:
        ends = np.cumsum([len(batch) for batch in self._batches])
        for batch, is_kept in zip(self._batches, np.split(self._is_kept, ends[:-1]), strict=True):
            yield batch if is_kept.all() else batch.filter(is_kept)


def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Slices to work on. Records that carry their terms are large, and need no room for more."""
    for batch in batches:
        if batch.num_columns == without_terms(batch).num_columns:
            yield from sliced([batch])
        else:
            rows = min(len(batch) * CARRIED_BYTES // (batch.nbytes + 1) + 1, _CARRIED_ROWS)
            yield from (batch.slice(at, rows) for at in range(0, len(batch) or 1, rows))


def examples_of(joined: pa.RecordBatch, featuriser: Featuriser) -> Examples:
    """Featurise records that come from `join_equal`."""
    return _examples(joined, _vectors(pieces([joined]), featuriser))


def _vectors(batches: Iterable[pa.RecordBatch], featuriser: Featuriser) -> Matrix:
    return stack((featuriser.vectors(Fields(one)).matrix for one in batches), featuriser.width)


def _examples(joined: pa.RecordBatch, vectors: Matrix) -> Examples:
    return Examples(vectors, *(np.array(joined[name]) for name in ("class", "units", "copies")))


def _names(batch: pa.RecordBatch, plan: Plan) -> pa.Array:
    blank = pa.repeat("", len(batch))
    ids = blank if plan.stats.numbered else batch["id"].fill_null("")
    texts = excerpts(batch) if plan.settings.examples else blank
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
    return with_columns(batch, **added)


def join_equal(batch: pa.RecordBatch, keys: list[str]) -> pa.RecordBatch:
    """Of annotated records with equal keys, the one of the lowest id, with the sums of all."""
    order = pc.sort_indices(batch, [(name, "ascending") for name in [*keys, "id"]]).to_numpy()
    firsts = run_starts(*(np.asarray(batch[name])[order] for name in keys))
    units, copies = (
        np.add.reduceat(batch[name].to_numpy()[order], firsts) for name in ("units", "copies")
    )
    return with_columns(batch.take(order[firsts]), units=units, copies=copies)
