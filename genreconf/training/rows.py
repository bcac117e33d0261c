"""The tables that training derives from the records."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from genreconf.columns import Column, Declaration, Declared, Numbers

Rows = TypeVar("Rows", bound=Declared)
Columns: TypeAlias = Sequence[Declaration[Any]]

NOT_SPLIT = -1  # The split number of a record whose label is its real code, and not a guess.


class Example(Declared):
    """A row that stands for one or more equal training records. Their columns may come along."""

    id = Column(pa.string())
    class_number = Numbers(pa.int64())  # The label's position in `Plan.classes`.
    content_key = Numbers(pa.uint64())  # From `Fields.content_keys`.
    copies = Numbers(pa.int64())  # The number of records.
    total_weight = Numbers(pa.int64())  # Their weights, with `WEIGHT_UNIT` for a mean record.
    tuning_key = Numbers(pa.uint64())  # The examples with the lowest keys form the tuning set.
    position = Numbers(pa.int64())  # The row's number before equal rows were joined.


class OutOfFoldRow(Example):
    """An example that was answered by an ensemble which had not been fitted to it."""

    label = Column(pa.string())
    excerpt = Column(pa.string())
    text_key = Numbers(pa.uint64())  # From `Fields.dedup_keys`: blind to case and punctuation.
    group_key = Numbers(pa.uint64())  # 0 for a record outside any `--group`.
    rule_key = Numbers(pa.uint64())  # The key by which rules look the text up.
    is_left_to_model = Numbers(pa.bool_())  # From `Plan.left_to_model`.
    split_number = Numbers(pa.int32())  # Which split its old code went through, or `NOT_SPLIT`.
    stratum = Numbers(pa.int64())
    cell = Numbers(pa.uint64())  # From `Subgroups.cells`.
    variant = Numbers(pa.int64())  # One of the kinds that `out_of_fold.py` lists.


class TextCount(Declared):
    """How often one text was given one code. The keys are those of `OutOfFoldRow`."""

    text_key = Numbers(pa.uint64())
    class_number = Numbers(pa.int64())
    group_key = Numbers(pa.uint64())
    rule_key = Numbers(pa.uint64())
    is_left_to_model = Numbers(pa.bool_())
    split_number = Numbers(pa.int32())
    cell = Numbers(pa.uint64())
    copies = Numbers(pa.int64())  # The number of records, times `ONE_RECORD`.
    total_weight = Numbers(pa.int64())  # As in `Example`, times `ONE_RECORD`.


def summed(kind: type[Rows], table: pa.Table, keys: Columns, sums: Columns) -> Rows:
    """One row for each combination of the `keys`, with the totals of the columns in `sums`."""
    groups = table.group_by([column.name for column in keys], use_threads=False)
    totals = groups.aggregate([(column.name, "sum") for column in sums])
    return kind(totals.rename_columns({f"{column.name}_sum": column.name for column in sums}))


def ascending(keys: Columns) -> list[tuple[str, str]]:
    """Arrow's sort keys for these columns."""
    return [(column.name, "ascending") for column in keys]
