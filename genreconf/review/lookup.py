"""Find what people have decided about records. Workers get this, and not the whole log."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE
from genreconf.columns import equals
from genreconf.home.layout import StoredRecord
from genreconf.review.decisions import Decisions
from genreconf.review.log import FOREVER


@dataclass(frozen=True)
class DecisionLookup:
    """A row for each record that has a standing decision or has been reopened.

    Attributes:
        keys: The record's key.
        codes: Its code, or null if it has been reopened.
        reasons: Why it has been reopened, or null.
        dedup_keys: The distinct deduplication keys of the rows that stand for other records too.
        spans: For each such row, in rising order, its place among these keys and its last day.
        span_rows: The row of each span.
    """

    keys: pa.Array
    codes: pa.Array
    reasons: pa.Array
    dedup_keys: Array
    spans: Array
    span_rows: Array

    @classmethod
    def of(cls, decisions: Decisions) -> "DecisionLookup":
        """Index the decisions.

        If a reviewer marked a text `uncodable` and nobody coded it, later records with the same
        deduplication key are `uncodable` too.
        """
        standing, reopened = decisions.standing, decisions.reopened
        dedup = np.append(standing.dedup_key, reopened.dedup_key)
        until = np.append(standing.covers_until, reopened.covers_until).astype(np.int64)
        codes = pa.concat_arrays([standing.label, pa.nulls(len(reopened), pa.string())])
        is_uncodable = equals(codes, UNCODABLE)
        until[is_uncodable & (until > 0) & ~np.isin(dedup, dedup[~is_uncodable])] = FOREVER
        rows = np.flatnonzero(until)
        dedup_keys, places = np.unique(dedup[rows], return_inverse=True)
        spans = _spans(places, until[rows])
        order = np.argsort(spans, kind="stable")
        keys = pa.array(np.append(standing.key, reopened.key))
        reasons = pa.concat_arrays([pa.nulls(len(standing), pa.string()), reopened.review_reason])
        return cls(keys, codes, reasons, dedup_keys, spans[order], rows[order])

    def rows_for(self, records: StoredRecord, first_days: Array) -> pa.Array:
        """The row of each record, or null, given the day on which each was first delivered.

        A decision on the record itself comes first, and then the earliest sheet that it was behind.
        """
        by_key = pc.index_in(pa.array(records.key), self.keys).cast(pa.int64())
        if not len(self.spans):
            return by_key
        places = np.searchsorted(self.dedup_keys, records.dedup_key).clip(
            0, len(self.dedup_keys) - 1
        )
        following = np.searchsorted(self.spans, _spans(places, first_days))
        is_covered = (self.dedup_keys[places] == records.dedup_key) & (following < len(self.spans))
        following = following.clip(0, len(self.spans) - 1)
        is_covered &= self.spans[following] <= _spans(places, FOREVER)
        return pc.coalesce(by_key, pa.array(self.span_rows[following], mask=~is_covered))


def _spans(places: Array, days: Array | int) -> Array:
    return places.astype(np.int64) * (FOREVER + 1) + days
