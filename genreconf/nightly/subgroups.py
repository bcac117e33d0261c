"""What a night's manifest says of each subgroup."""

from collections import Counter
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.home.folder import Json
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.job import with_subgroups
from genreconf.records import Record
from genreconf.reliability.subgroups import values_of
from genreconf.reliability.thresholds import NEVER

_MAX_SHOWN = 1000  # Of each column, the manifest lists this many of the commonest values.


class SubgroupCounts:
    """Stored records by the number of a column of `--by`, and their value in it."""

    def __init__(self, by: tuple[str, ...]) -> None:
        self._by = by
        self.records = Counter[tuple[int, str]]()
        self.auto = Counter[tuple[int, str]]()

    def add(self, records: pa.RecordBatch, is_auto: Array) -> None:
        """Count a batch."""
        if self._by:
            records = with_subgroups(records, self._by)
            self.records += _by_value(records)
            self.auto += _by_value(records.filter(is_auto))

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.records += other.records
        self.auto += other.auto
        return self


def subgroup_figures(assessment: Assessment, tonight: SubgroupCounts) -> list[Json]:
    """Tonight's records and threshold in each subgroup, and its audited `auto` rows so far."""
    if not assessment.job.by:
        return []
    audits = assessment.samples[0]
    values = {*tonight.records, *_by_value(audits.batch)}  # Also if none of its audits is `auto`.
    audits = audits.take(assessment.accepts(audits))
    audited, right = _by_value(audits.batch), _by_value(audits.take(audits.is_right).batch)
    shown = []
    for column in range(len(assessment.job.by)):
        keys = sorted(key for key in values if key[0] == column)
        shown += sorted(sorted(keys, key=lambda key: -tonight.records[key])[:_MAX_SHOWN])
    return [
        {
            "column": assessment.job.by[key[0]],
            "value": key[1],
            "records": tonight.records[key],
            "auto": tonight.auto[key],
            "audited": audited[key],
            "audited_right": right[key],
            "least_confidence": _least_confidence(assessment, *key),
        }
        for key in shown
    ]


def latest_day(assessment: Assessment) -> int:
    """The latest open night that had records. The manifest gives its thresholds."""
    sizes = assessment.nights.sizes
    return max((day for day in assessment.days if sizes[day]), default=assessment.tonight)


def _least_confidence(assessment: Assessment, column: int, value: str) -> float | None:
    """What the latest new texts need as far as this column goes, or None if nothing is enough."""
    tonight = assessment.thresholds[latest_day(assessment)]
    applying = [
        threshold.min_score
        for subgroup, threshold in tonight.subgroups
        if subgroup.column == column and (value in subgroup.values) != subgroup.is_pool
    ] or [tonight.min_score]
    trained = assessment.predictor.model.expectations_of(column, value).get("threshold", 0)
    least = max(trained if score is None else score for score in applying)
    return None if least >= NEVER else float(least)


def _by_value(batch: pa.RecordBatch) -> Counter[tuple[int, str]]:
    counts = Counter[tuple[int, str]]()
    for column in range(len(Record(batch).subgroups)):
        encoded = values_of(batch, column).dictionary_encode()
        sizes = np.bincount(np.asarray(encoded.indices)).tolist()
        for value, size in zip(encoded.dictionary.to_pylist(), sizes, strict=True):
            counts[column, value] = size
    return counts
