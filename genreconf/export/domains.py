"""The domains of the totals: groups of records that have the same values in `--by` columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.engines.base import Records
from genreconf.errors import UserError, did_you_mean
from genreconf.home.folder import Json
from genreconf.home.layout import KEPT

EMPTY = "(empty)"  # Stands for an empty value, since an empty field means "all records".
MOST_COLUMNS, MOST_CELLS, MOST_TOTALS = 4, 20_000, 2_000_000

_SEPARATOR = "\0"


class Margin(NamedTuple):
    """The domains of some of the columns.

    Attributes:
        values: For each of those columns, its value in each domain.
        domain_of_cell: The number of each cell's domain.
    """

    values: dict[str, Array]
    domain_of_cell: Array


@dataclass(frozen=True)
class Domains:
    """The `--by` columns, and their cells: the combinations of values that occur, in order."""

    columns: Sequence[str] = ()
    cells: Sequence[tuple[str, ...]] = ((),)

    @classmethod
    def of(cls, records: Records, columns: Sequence[str], class_count: int) -> "Domains":
        """Find the cells of stored records, and refuse a table that would be too large."""
        cells = records.reduce(partial(_Cells, columns)).cells if columns else ()
        if not cells:
            return cls(columns, [(EMPTY,) * len(columns)])
        domains = cls(columns, sorted(cells))
        most = min(MOST_CELLS, MOST_TOTALS // max(class_count, 1))
        if sum(margin.domain_of_cell.max() + 1 for margin in domains.margins()) > most:
            raise UserError(
                f"--by {' --by '.join(columns)} gives more than {most:,} domains, the most for "
                f"{class_count:,} codes. Use fewer or coarser columns, or a coarser --level."
            )
        return domains

    def cell_numbers(self, stored: pa.RecordBatch) -> Array:
        """The place of each record's cell."""
        if not self.columns:
            return np.zeros(len(stored), np.int32)
        joined = pc.binary_join_element_wise(*_values(stored, self.columns), _SEPARATOR)
        return np.asarray(pc.index_in(joined, pa.array(map(_SEPARATOR.join, self.cells))))

    def margins(self) -> Iterator[Margin]:
        """All records, then each column alone, then each cross of columns."""
        for size in range(len(self.columns) + 1):
            for places in combinations(range(len(self.columns)), size):
                keys = [tuple(cell[place] for place in places) for cell in self.cells]
                numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
                values = {
                    self.columns[place]: np.array([key[at] for key in numbers], object)
                    for at, place in enumerate(places)
                }
                yield Margin(values, np.array([numbers[key] for key in keys]))


def require_stored(columns: Sequence[str], nights: Mapping[str, Json]) -> None:
    """Refuse too many columns, and a column that some night did not store with its records."""
    if len(columns) > MOST_COLUMNS:
        raise UserError(f"export crosses at most {MOST_COLUMNS} --by columns. Leave some out.")
    filled = {date: night["keep"] for date, night in nights.items() if night["rows_read"]}
    for column in columns:
        if lacking := [date for date, kept in filled.items() if column not in kept]:
            others = f" and {len(lacking) - 1:,} more" if lacking[1:] else ""
            raise UserError(
                f"--by {column}: the night of {lacking[0]}{others} did not store that column."
                + did_you_mean(column, filled[lacking[0]])
                + " Add it to `by` in the config file, and run nightly with --again for each such "
                "date."
            )


class _Cells:
    """The distinct combinations of values. It stops gathering once there are too many."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.cells: set[tuple[str, ...]] = set()

    def add(self, stored: pa.RecordBatch) -> None:
        if len(self.cells) <= MOST_CELLS:
            table = pa.table(_values(stored, self.columns), names=self.columns)
            distinct = table.group_by(self.columns, use_threads=False).aggregate([])
            self.cells.update(zip(*distinct.to_pydict().values(), strict=True))

    def merge(self, other: Self) -> Self:
        if len(self.cells) <= MOST_CELLS:
            self.cells |= other.cells
        return self


def _values(stored: pa.RecordBatch, columns: Sequence[str]) -> list[pa.Array]:
    """Each column without the spaces around its values. Nights without records may lack it."""
    present = stored.schema.names
    texts = (stored[KEPT + name] if KEPT + name in present else None for name in columns)
    filled = (pa.repeat("", len(stored)) if text is None else text.fill_null("") for text in texts)
    trimmed = map(pc.utf8_trim_whitespace, filled)
    return [pc.if_else(pc.equal(text, ""), EMPTY, text) for text in trimmed]
