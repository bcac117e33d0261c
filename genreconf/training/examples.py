"""Join equal training records into examples, in an order that depends only on their content."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, Matrix, run_starts
from genreconf.batches import sliced
from genreconf.features.featuriser import Featuriser, stack
from genreconf.features.fields import Fields, without_cached_terms
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.learners.base import Examples
from genreconf.records import Record
from genreconf.reliability.strata import strata_of
from genreconf.training.plan import Plan
from genreconf.training.rows import Columns, Example, OutOfFoldRow, ascending
from genreconf.training.statistics import split_numbers

E = TypeVar("E", bound=Example)

# Records that agree in all of these are alike to the members and to the thresholds.
ROW_KEYS = [
    OutOfFoldRow.class_number,
    OutOfFoldRow.group_key,
    OutOfFoldRow.content_key,
    OutOfFoldRow.stratum,
    OutOfFoldRow.is_left_to_model,
    OutOfFoldRow.split_number,
    OutOfFoldRow.cell,
]

CARRIED_BYTES, _CARRIED_ROWS = 4 << 20, 2048  # In a slice: enough to make the calls cheap.


class DistinctExamples:
    """One example for each distinct content and class, weighted by all the records that equal it.

    Only the keys are sorted. The records, which may carry their terms, are not copied.
    """

    def __init__(self, batches: Iterable[pa.RecordBatch], plan: Plan) -> None:
        self._plan, self._batches = plan, list(pieces(batches))
        names = Example.schema().names
        slices = [as_examples(batch, plan).only(names).batch for batch in self._batches]
        rows = Example(pa.concat_batches(slices))
        rows = rows.with_columns({Example.position: np.arange(len(rows))})
        self._joined = join_equal(rows, [Example.class_number, Example.content_key])
        self._is_kept = np.zeros(len(rows), bool)
        self._is_kept[self._joined.position] = True
        self._order = (np.cumsum(self._is_kept) - 1)[self._joined.position]

    def examples(self, featuriser: Featuriser) -> Examples:
        """The examples' vectors, in order of class and content."""
        vectors = _vectors(self._kept(), featuriser, self._order)
        return _examples(self._joined, vectors, self._plan.fitted_share)

    def names(self) -> pa.Array:
        """Each example's id and excerpt, where allowed, by which explanations name it."""
        names = pa.concat_arrays([_names(batch, self._plan) for batch in self._kept()])
        return names.take(self._order)

    def _kept(self) -> Iterator[pa.RecordBatch]:
        ends = np.cumsum([len(batch) for batch in self._batches])
        for batch, is_kept in zip(self._batches, np.split(self._is_kept, ends[:-1]), strict=True):
            yield batch if is_kept.all() else batch.filter(is_kept)


def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Slice batches for processing. Slices are smaller if the records carry their terms."""
    for batch in batches:
        if batch.num_columns == without_cached_terms(batch).num_columns:
            yield from sliced([batch])
        else:
            rows = min(len(batch) * CARRIED_BYTES // (batch.nbytes + 1) + 1, _CARRIED_ROWS)
            yield from (batch.slice(at, rows) for at in range(0, len(batch) or 1, rows))


def examples_of(joined: Example, featuriser: Featuriser) -> Examples:
    """Featurise rows that come from `join_equal`."""
    return _examples(joined, _vectors(pieces([joined.batch]), featuriser, np.arange(len(joined))))


def _vectors(batches: Iterable[pa.RecordBatch], featuriser: Featuriser, order: Array) -> Matrix:
    blocks = [featuriser.vectors(Fields(batch)).matrix for batch in batches]
    return stack(blocks, featuriser.width, order)


def _examples(joined: Example, vectors: Matrix, share: float = 1) -> Examples:
    classes, weights = joined.class_number.copy(), joined.total_weight.copy()
    return Examples(vectors, classes, weights, joined.copies.copy(), share)


def _names(batch: pa.RecordBatch, plan: Plan) -> pa.Array:
    blank = pa.repeat("", len(batch))
    ids = blank if plan.stats.numbered else Record(batch).id.fill_null("")
    texts = Record(batch).excerpts if plan.settings.examples else blank
    return pc.utf8_trim(pc.binary_join_element_wise(ids, texts, ": "), ": ")


def group_keys(batch: pa.RecordBatch) -> Array:
    """A key for each record's group, and 0 for a record outside any."""
    if (groups := Record(batch).group) is None:
        return np.zeros(len(batch), np.uint64)
    return verbatim_keys(groups) * np.asarray(pc.not_equal(groups.fill_null(""), ""))


def cluster_keys(groups: Array, otherwise: Array, seed: int) -> Array:
    """Random keys that records share if they are of one group, or else of one key `otherwise`."""
    return combine_keys([np.where(groups > 0, groups, otherwise)], seed)


def as_examples(batch: pa.RecordBatch, plan: Plan) -> Example:
    """Each record as an example, before equal ones are joined."""
    columns = {
        Example.class_number: plan.class_numbers(batch),
        Example.content_key: Fields(batch).content_keys(),
        Example.total_weight: plan.weights(batch),
        Example.copies: 1,
    }
    return Example(batch).with_columns(columns)


def distinct_rows(batch: pa.RecordBatch, plan: Plan) -> OutOfFoldRow:
    """The records with their `ROW_KEYS`, joined where those are equal."""
    keys = {
        OutOfFoldRow.group_key: group_keys(batch),
        OutOfFoldRow.stratum: strata_of(batch),
        OutOfFoldRow.is_left_to_model: plan.left_to_model(batch),
        OutOfFoldRow.split_number: split_numbers(batch),
        OutOfFoldRow.cell: plan.subgroups.cells(batch),
    }
    return join_equal(OutOfFoldRow(as_examples(batch, plan).batch).with_columns(keys), ROW_KEYS)


def join_equal(rows: E, keys: Columns) -> E:
    """Of rows with equal keys, keep the one with the lowest id, and sum their copies and weight."""
    order = pc.sort_indices(rows.batch, ascending([*keys, Example.id])).to_numpy()
    firsts = run_starts(*(np.asarray(rows.batch[column.name])[order] for column in keys))
    sums = {
        Example.total_weight: np.add.reduceat(rows.total_weight[order], firsts),
        Example.copies: np.add.reduceat(rows.copies[order], firsts),
    }
    return rows.take(order[firsts]).with_columns(sums)
