"""What all table readers share: how columns are found, and how cells become text.

A reader is a function from a file and the wanted columns to `Table`s, and `formats.py` lists them.
A table yields batches with a string column for each wanted column that it has, under the
requested name, and a `REJECTED` column that is null for valid rows.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.errors import UserError, did_you_mean

REJECTED = "_rejected"  # Why a row could not be read.
IMAGE = "_image"  # The layout of a document's first page, in bytes.
THUMBNAIL = "_thumbnail"  # A small picture of that page.
BINARY = IMAGE, THUMBNAIL
STAMP = "_stamp"  # Changes whenever a document's file does.

# Ends a weight or count that was stored as a number: 1.234e0 cannot be taken for 1,234.
STORED_NUMBER = "e0"

MAX_ROW = 16 << 20  # Bytes in a row, and so in a field.
HEADER_ROWS = 50  # The header is looked for in this many rows.
BATCH_BYTES = 4 << 20
BATCH_ROWS = 8192  # For readers that make a Python object of each cell.


class Table(Protocol):
    """A file, or a piece of one."""

    @property
    def cheap(self) -> bool:
        """Whether to read the table again at each pass, instead of caching it."""

    @property
    def size(self) -> int:
        """The approximate size of the rows in bytes."""

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the table has."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read. `required` maps each to the option that names it.

    `numbers` are the columns of weights or counts, and `texts` those of free text. The `assumed`
    columns count as present even where no row has them, as in JSON that leaves out nulls.
    """

    required: dict[str, str]
    optional: tuple[str, ...] = ()
    encoding: str = "utf-8"
    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    def with_optional(self, names: Sequence[str]) -> Self:
        """A copy in which the named columns are optional."""
        required = {name: option for name, option in self.required.items() if name not in names}
        relaxed = [name for name in self.required if name in names]
        return replace(self, required=required, optional=(*self.optional, *relaxed))

    def count_in(self, header: Sequence[str]) -> int:
        """The number of required columns that a candidate header row names."""
        plain = set(map(normalised_name, header))
        return sum(normalised_name(name) in plain for name in self.required)

    def find(self, header: Sequence[str], source: object) -> dict[str, int]:
        """The index of each wanted column. An exact name wins over other case or spacing."""
        positions = {}
        for name in [*self.required, *self.optional, REJECTED]:
            matches = [at for at, cell in enumerate(header) if cell == name] or [
                at
                for at, cell in enumerate(header)
                if normalised_name(cell) == normalised_name(name)
            ]
            if len(matches) > 1:
                raise UserError(f"{source} has {len(matches)} columns named {name!r}. Rename one.")
            if matches:
                positions[name] = matches[0]
            elif name in self.required:
                raise self._missing(name, header, source)
        return positions

    def _missing(self, name: str, header: Sequence[str], source: object) -> UserError:
        names, option = [cell.strip()[:40] for cell in header if cell.strip()], self.required[name]
        present = (
            f"Its columns are {', '.join(map(repr, names[:30]))}." if names else "It is empty."
        )
        advice = "It is needed for" if option in ("--rules", "--by") else "Name the column with"
        return UserError(
            f"{source} has no column {name!r}. {present}{did_you_mean(name, names)} "
            f"{advice} {option}."
        )


def normalised_name(name: str) -> str:
    """A column name without its case, its padding and its byte order mark."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def batch_of(
    columns: dict[str, pa.Array], rows: int, numbers: Sequence[str] = ()
) -> pa.RecordBatch:
    """A reader's batch from columns of any type, of which `numbers` hold weights or counts."""
    texts = {name: as_text(name, column) for name, column in columns.items()}
    for name in texts.keys() & numbers:
        if pa.types.is_floating(columns[name].type) or pa.types.is_decimal(columns[name].type):
            marked = pc.binary_join_element_wise(texts[name], STORED_NUMBER, "")
            texts[name] = pc.if_else(
                pc.match_substring(texts[name], "e", ignore_case=True), texts[name], marked
            )
    return pa.record_batch({REJECTED: pa.nulls(rows, pa.string())} | texts)


def batch_of_rows(
    names: Sequence[str], rows: Sequence[Sequence[str | None]], reasons: Sequence[str | None]
) -> pa.RecordBatch:
    """A reader's batch from rows of the named columns, and their reasons for rejection."""
    columns = {
        name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(names)
    }
    earlier = columns.get(REJECTED, pa.nulls(len(rows), pa.string()))
    columns[REJECTED] = pc.coalesce(pa.array(reasons, pa.string()), earlier)
    return batch_of(columns, len(rows))


def stored_number(value: float | str) -> str:
    """A stored weight or count as text, in which a point cannot be a thousands separator."""
    return str(value) if "e" in str(value).lower() else f"{value}{STORED_NUMBER}"


def as_text(name: str, column: pa.Array) -> pa.Array:
    """Values as people would write them: 110, never 110.0."""
    if name in BINARY and "binary" in str(column.type):
        return column.cast(pa.binary())
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:
        raise UserError(
            f"Column {name!r} holds {column.type} values that are not text. Convert it to text."
        ) from None
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False).astype(np.float64)
        whole = (numbers == np.floor(numbers)) & (abs(numbers) < 2**63)
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers))
        texts = pc.if_else(whole | np.isnan(numbers), integers.cast(pa.string()), texts)
    elif pa.types.is_decimal(column.type):
        texts = pc.replace_substring_regex(texts, r"\.0*$", "")
    return texts


def too_long(source: object, line: int) -> UserError:
    """The error for a row that is longer than `MAX_ROW`."""
    return UserError(
        f"{source}, line {line:,}: a row is longer than the limit of {MAX_ROW >> 20} MB. "
        "Close the quote if one is open there, or shorten the text."
    )
