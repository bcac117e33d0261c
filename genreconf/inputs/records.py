"""From the columns of a user's table to those of `genreconf.records.Record`.

Weights and counts stay text until `ColumnMapping.with_numbers` has seen how they are all written.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import MAX_ROWS, sliced, with_columns
from genreconf.columns import Declaration
from genreconf.engines.base import Records
from genreconf.inputs.tables.base import (
    BINARY,
    MAX_ROW,
    REJECTED,
    STORED_NUMBER,
    ColumnRequest,
    Table,
    batch_of_rows,
)
from genreconf.inputs.tables.numbers import NumberSpelling, read_numbers
from genreconf.records import Record, role_of

_NUMERIC_ROLES = Record.weight.name, Record.count.name
_UNTRIMMED = Record.id, Record.image, Record.thumbnail, Record.link, Record.duplicate_of
_UNTRIMMED_ROLES = {Record.texts.role, Record.kept.role, Record.filing_name.name} | {
    column.name for column in _UNTRIMMED
}


@dataclass(frozen=True)
class ColumnMapping:
    """The user's name for each column of a record. A table may lack the `optional` ones."""

    names: dict[str, str]
    optional: tuple[str, ...] = ()

    @property
    def _number_columns(self) -> tuple[str, ...]:
        return tuple(self.names[role] for role in _NUMERIC_ROLES if role in self.names)

    def has(self, column: Declaration[Any]) -> bool:
        """Whether the records will have this column."""
        return column.name in self.names

    @property
    def are_documents(self) -> bool:
        """Whether the records are documents, and not rows of a table."""
        return self.has(Record.evidence)

    def wanted(self, encoding: str = "utf-8") -> ColumnRequest:
        """The columns to request from a reader."""
        required = {
            name: "--" + role_of(role)
            for role, name in self.names.items()
            if role not in self.optional
        }
        optional = tuple(name for name in self.names.values() if name not in required)
        numbers = self._number_columns
        texts = tuple(name for role, name in self.names.items() if role in Record.texts)
        return ColumnRequest(required, optional, encoding, numbers, texts)

    def without(self, *roles: str) -> Self:
        """A copy without these roles."""
        names = {role: name for role, name in self.names.items() if role not in roles}
        return type(self)(names, self.optional)

    def records(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A reader's batch as records. Codes lose their padding; ids and texts stay as given."""
        reason = batch[REJECTED]
        if reason.null_count < len(reason):
            reason = pc.if_else(pc.equal(reason, ""), None, reason)
        columns = {}
        for role, name in self.names.items():
            kind = pa.binary() if name in BINARY else pa.string()
            column = batch[name] if name in batch.schema.names else pa.nulls(len(batch), kind)
            column = column.cast(kind)
            if name in self._number_columns and role not in _NUMERIC_ROLES:  # As with --keep.
                column = pc.replace_substring_regex(column, rf"(\.0)?{STORED_NUMBER}$", "")
            if role in Record.texts and column.nbytes > MAX_ROW:
                huge = pc.greater(pc.binary_length(column), MAX_ROW).fill_null(False)
                reason, column = _reject(reason, huge, "too_long"), pc.if_else(huge, "", column)
            elif role_of(role) not in _UNTRIMMED_ROLES:
                column = pc.utf8_trim_whitespace(column.fill_null(""))
            columns[role] = column
        return pa.record_batch(columns | {Record.reason.name: reason})

    def with_numbers(self, records: Records) -> Records:
        """Records whose weights or counts are numbers, read by one rule for the whole column."""
        for role in _NUMERIC_ROLES:
            if role in self.names:
                records = records.cache()
                spelling = records.reduce(partial(NumberSpelling, role))
                mark = spelling.decimal_mark(self.names[role])
                records = records.map(partial(_with_numbers, role, mark))
        return records

    def empty(self) -> pa.RecordBatch:
        """A batch without records."""
        return self.records(batch_of_rows([], [], []))


@dataclass(frozen=True)
class Source:
    """A table as a split of records, numbered from `first` if that is given."""

    table: Table
    columns: ColumnMapping
    first: int | None = None
    first_rows: int = MAX_ROWS

    @property
    def cheap(self) -> bool:
        """Whether to read the table again at each pass, instead of caching it."""
        return self.table.cheap

    @property
    def size(self) -> int:
        """The approximate size of the records in bytes."""
        return self.table.size

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The records, in at least one batch, so that there is always a schema."""
        yield self.columns.empty()
        yield from sliced(self._records(), self.first_rows)

    def _records(self) -> Iterator[pa.RecordBatch]:
        number = self.first
        for rows in self.table.batches():
            batch = self.columns.records(rows)
            if number is not None:
                ids = pa.array(np.arange(number, number + len(batch))).cast(pa.string())
                batch = Record(batch).with_columns({Record.id: ids}).batch
                number += len(batch)
            yield batch


def _with_numbers(role: str, decimal_mark: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    numbers = read_numbers(batch[role], decimal_mark)
    reasons = _reject(Record(batch).reason, np.isnan(numbers), f"bad_{role}")
    return with_columns(batch, **{role: np.nan_to_num(numbers), Record.reason.name: reasons})


def _reject(reasons: pa.Array, faulty: object, reason: str) -> pa.Array:
    return pc.coalesce(reasons, pc.if_else(faulty, reason, pa.scalar(None, pa.string())))
