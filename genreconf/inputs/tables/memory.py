"""Columns that are in memory already, as a table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables.base import ColumnRequest, as_text, batch_of

_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class InMemory:
    """The wanted columns of a pandas DataFrame."""

    table: pa.Table
    numbers: tuple[str, ...] = ()

    cheap: ClassVar[bool] = False

    @classmethod
    def of(cls, frame: Any, wanted: ColumnRequest, source: str = "The DataFrame") -> "InMemory":
        """Find the columns as in any other table."""
        positions = wanted.find(list(frame.columns), source)
        columns = {name: to_arrow(frame.iloc[:, at]) for name, at in positions.items()}
        return cls(pa.table(columns), wanted.numbers)

    @property
    def size(self) -> int:
        """The approximate size of the rows in bytes."""
        return self.table.nbytes

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the table has."""
        return list(self.table.column_names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        for batch in self.table.to_batches(_BATCH_ROWS):
            yield batch_of({name: batch[name] for name in self.columns}, len(batch), self.numbers)


def to_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    """A list, array or Series as Arrow. Values of mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([as_text("", pa.array([value], from_pandas=True))[0] for value in values])


def text_columns(frame: Any) -> list[pa.Array]:
    """Those columns of a pandas DataFrame that can be read as text."""
    columns = []
    for name, values in frame.items():
        with suppress(UserError, pa.ArrowException):
            columns.append(to_text_array(name, values))
    return columns


def to_text_array(name: str, values: Any) -> pa.Array:
    """Values as the text that they are read as."""
    return as_text(name, pa.chunked_array([to_arrow(values)]).combine_chunks())
