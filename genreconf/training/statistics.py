"""The first pass: what was read, and what there is to learn from."""

import re
from collections import Counter
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.inputs.read_stats import ReadStats
from genreconf.records import Record, content_columns
from genreconf.reliability.subgroups import values_of
from genreconf.training.repeats import RepeatCounts, Repeats
from genreconf.training.rows import NOT_SPLIT

MAX_SUBGROUPS = 100_000  # The values of one column of `--by`.

_CLASS_COLUMNS = pa.schema({"label": pa.string(), "size": pa.int64(), "lowest_key": pa.uint64()})
_PENDING_TABLES = 32  # The counts of this many batches may wait to be added up.
_NO_LABEL = pa.scalar("")
_FRACTION = 1 << 30  # Weights are summed exactly, in whole multiples of one over this.
_LONGEST_TYPICAL = 2000  # Bytes. A longer text counts as this long in a field's typical length.
_MANGLED = re.compile(
    r"\d(\.\d+)?E\+\d+|\d{4}-\d\d-\d\d( .*)?|\d\d?/\d\d?/\d{2,4}"
    r"|(\d\d?-)?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(-\d+)?"
)


def usable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The records that were read, have a label, and weigh something."""
    rows = Record(batch)
    is_usable = pc.and_(rows.reason.is_null(), pc.not_equal(rows.label, _NO_LABEL))
    if rows.weight is not None:
        is_usable = pc.and_(is_usable, pc.greater(rows.weight, 0))
    return batch if is_usable.true_count == len(batch) else batch.filter(is_usable)


def split_numbers(batch: pa.RecordBatch) -> Array:
    """For each record, the number of the split that its old code went through, or `NOT_SPLIT`."""
    if (splits := Record(batch).split) is not None:
        return np.asarray(splits.fill_null(NOT_SPLIT))
    return np.full(len(batch), NOT_SPLIT, np.int32)


def record_keys(batch: pa.RecordBatch, numbered: bool, seed: int) -> Array:
    """Random keys for drawing samples. A record's number is not used: it depends on row order."""
    content, labels = Fields(batch).content_keys(), verbatim_keys(Record(batch).label)
    return _record_keys(batch, numbered, seed, content, labels)


def _record_keys(
    batch: pa.RecordBatch, numbered: bool, seed: int, content: Array, labels: Array
) -> Array:
    ids = [] if numbered else [verbatim_keys(Record(batch).id)]
    return combine_keys([content, labels, *ids], seed)


class DatasetStats:
    """The classes of the usable records, and the sizes of their fields.

    `bytes`, `typical_bytes` and `filled`, the number of values that are not empty, are by column.
    `subgroup_sizes` has the records of each value, for each column of `--by`.
    """

    def __init__(self, numbered: bool, seed: int) -> None:
        self.numbered, self.seed = numbered, seed
        self.read_stats = ReadStats(numbered)
        self.bytes: Counter[str] = Counter()
        self.typical_bytes: Counter[str] = Counter()
        self.filled: Counter[str] = Counter()
        self.subgroup_sizes: dict[str, Counter[str]] = {}
        self.schema = pa.schema([])
        self.repeats = Repeats()
        self._weight = 0
        self._classes = [_CLASS_COLUMNS.empty_table()]  # A label may have a row in each table.

    @cached_property
    def sizes(self) -> Counter[str]:
        """The number of records of each label."""
        return Counter(self._by_label("size"))

    @cached_property
    def lowest_keys(self) -> dict[str, int]:
        """Each label's lowest record key, by which a sample can be sure to include it."""
        return self._by_label("lowest_key")

    @property
    def records(self) -> int:
        """The number of usable records."""
        return self.sizes.total()

    @property
    def mean_weight(self) -> float:
        """The mean record weight, from an exact sum."""
        return self._weight / _FRACTION / self.records if self._weight else 1.0

    def add(self, batch: pa.RecordBatch, repeats: RepeatCounts | None = None) -> None:
        """Count a batch, in `repeats` too if that is given."""
        self.read_stats.add(batch)
        self.schema, batch = batch.schema, usable(batch)
        content, encoded = Fields(batch).content_keys(), Record(batch).label.dictionary_encode()
        classes, labels = encoded.indices.to_numpy(), encoded.dictionary
        label_keys = verbatim_keys(labels)[classes]
        keys = _record_keys(batch, self.numbered, self.seed, content, label_keys)
        if repeats:
            repeats.add(content, label_keys, keys)
        lowest = np.full(len(labels), 2**64 - 1, np.uint64)
        np.minimum.at(lowest, classes, keys)
        self._add_classes([pa.table([labels, np.bincount(classes), lowest], schema=_CLASS_COLUMNS)])
        for name in content_columns(batch.schema.names):
            lengths = np.diff(utf8_buffers(batch[name])[1])
            self.bytes[name] += int(lengths.sum())
            self.typical_bytes[name] += int(lengths.clip(max=_LONGEST_TYPICAL).sum())
            self.filled[name] += int(np.count_nonzero(lengths))
        for number, name in enumerate(Record(batch).subgroups):
            counts = pc.value_counts(values_of(batch, number)).flatten()
            values, sizes = (column.to_pylist() for column in counts)
            self._count_subgroups(name, dict(zip(values, sizes, strict=True)))
        if (weights := Record(batch).weight) is not None:
            fraction, whole = np.modf(weights.to_numpy())
            self._weight += int(whole.astype(np.int64).sum()) * _FRACTION
            self._weight += int(np.ceil(fraction * _FRACTION).astype(np.int64).sum())

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.read_stats.merge(other.read_stats)
        self.bytes += other.bytes
        self.typical_bytes += other.typical_bytes
        self.filled += other.filled
        self._weight += other._weight
        for name, sizes in other.subgroup_sizes.items():
            self._count_subgroups(name, sizes)
        self._add_classes(other._classes)
        return self

    def report(self) -> dict[str, Any]:
        """What became of the records, as plain values."""
        read_stats = self.read_stats.report()
        unused = self.read_stats.read - self.read_stats.rejected.total() - self.records
        return read_stats | {"used": self.records, "without_label_or_weight": unused}

    def damaged_labels(self) -> list[str]:
        """Labels that look as if a spreadsheet dropped their zeros or made dates of them."""
        digits = [label for label in self.sizes if label.isdecimal()]
        mangled = [label for label in self.sizes if _MANGLED.fullmatch(label)]
        damaged = mangled if 2 * len(mangled) < len(self.sizes) else []
        if 2 * len(digits) > len(self.sizes):
            longest = max(map(len, digits))
            short = [label for label in digits if len(label) < longest]
            if longest > 2 and 3 * len(short) <= len(digits):
                damaged += short
            damaged += [label for label in self.sizes if re.fullmatch(r"\d+\.0", label)]
        return sorted(damaged)

    def _count_subgroups(self, name: str, sizes: dict[str, int]) -> None:
        self.subgroup_sizes.setdefault(name, Counter()).update(sizes)
        if len(self.subgroup_sizes[name]) > MAX_SUBGROUPS:
            raise UserError(
                f"A column of --by has over {MAX_SUBGROUPS:,} different values. Name a column "
                "that divides the records into subgroups, such as a language or a region."
            )

    def _add_classes(self, tables: list[pa.Table]) -> None:
        self._classes += tables
        for cached in "sizes", "lowest_keys":
            vars(self).pop(cached, None)
        if len(self._classes) > _PENDING_TABLES:
            self._add_up_classes()

    def _add_up_classes(self) -> pa.Table:
        groups = pa.concat_tables(self._classes).group_by("label", use_threads=False)
        totals = groups.aggregate([("size", "sum"), ("lowest_key", "min")])
        self._classes = [totals.rename_columns(_CLASS_COLUMNS.names).sort_by("label")]
        return self._classes[0]

    def _by_label(self, column: str) -> dict[str, int]:
        totals = self._add_up_classes()
        return dict(zip(totals["label"].to_pylist(), totals[column].to_pylist(), strict=True))


def dataset_stats(records: Records, numbered: bool, seed: int) -> DatasetStats:
    """Count the records. They are `numbered` if their ids are only row numbers."""
    totals = records.reduce(partial(_FirstPass, numbered, seed))
    totals.stats.repeats = totals.repeats.repeats()
    totals.stats.read_stats.drop_ids()
    return totals.stats


class _FirstPass:
    """The statistics, with the samples of keys kept apart: those are too large for every task."""

    def __init__(self, numbered: bool, seed: int) -> None:
        self.stats, self.repeats = DatasetStats(numbered, seed), RepeatCounts(numbered)

    def add(self, batch: pa.RecordBatch) -> None:
        self.stats.add(batch, self.repeats)

    def merge(self, other: Self) -> Self:
        self.stats.merge(other.stats)
        self.repeats.merge(other.repeats)
        return self
