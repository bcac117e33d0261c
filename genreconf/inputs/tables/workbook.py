"""What all spreadsheet formats share: which sheet and which rows hold the table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables.base import BATCH_ROWS, HEADER_ROWS, ColumnRequest, batch_of_rows
from genreconf.inputs.tables.cells import EMPTY, Cell
from genreconf.inputs.tables.survey_headers import extra_header_rows
from genreconf.inputs.tables.table_file import FileTable, TableFile


class Merge(NamedTuple):
    """Cells that are merged over several rows. Rows and columns are counted from 0.

    A range that also spans several columns has its value in the first of them.
    """

    first_row: int
    last_row: int
    column: int


class Grid(NamedTuple):
    """One sheet of a workbook. Its rows start at cell A1, and can be iterated once."""

    name: str
    is_visible: bool
    rows: Iterator[list[Cell]]
    read_merges: Callable[[], list[Merge]]


Opener: TypeAlias = Callable[[TableFile], AbstractContextManager[Sequence[Grid]]]


@dataclass(frozen=True)
class Sheet(FileTable):
    """The one sheet that has the wanted columns. Its records start at `first_row`, from 0."""

    opener: Opener
    name: str
    first_row: int
    merges: list[Merge]

    @classmethod
    def open(cls, opener: Opener, file: TableFile, wanted: ColumnRequest) -> list["Sheet"]:
        """Find the sheet and its header. Hidden sheets count only if no visible one fits."""
        with _reading(opener, file) as grids:
            headers = [_Header.of(grid, wanted) for grid in grids]
            if not headers:
                raise ValueError("it has no sheet, or is a Strict Open XML Spreadsheet")
        best = max(headers, key=lambda header: header.score)
        positions = wanted.find(best.cells, f"{file} (sheet {best.sheet!r})")
        tied = [header.sheet for header in headers if header.score == best.score]
        if len(tied) > 1 and best.has_rows:
            raise UserError(
                f"{file} has the named columns in several sheets: {', '.join(map(repr, tied))}. "
                "Save each sheet that you need as a file of its own."
            )
        merges = [merge for merge in best.merges if merge.column in positions.values()]
        header_ends = [merge.last_row for merge in merges if merge.first_row <= best.row]
        first_row = max([best.last_row, *header_ends]) + 1
        return [cls(file, wanted, positions, opener, best.sheet, first_row, merges)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that are not empty, in order."""
        with _reading(self.opener, self.file) as grids:
            (grid,) = (grid for grid in grids if grid.name == self.name)
            below = islice(_unmerged(grid.rows, self.merges), self.first_row, None)
            filled = (row for row in below if any(cell.is_filled for cell in row))
            while rows := list(islice(map(self._read, filled), BATCH_ROWS)):
                texts, reasons = zip(*rows, strict=True)
                yield batch_of_rows(self.columns, texts, reasons)

    def _read(self, row: Sequence[Cell]) -> tuple[list[str], str | None]:
        """A row's wanted cells as text, and the reason for rejecting it or None."""
        cells = {name: row[at] if at < len(row) else EMPTY for name, at in self.positions.items()}
        texts = [
            cell.as_number() if name in self.wanted.numbers else cell.shown()
            for name, cell in cells.items()
        ]
        return texts, next((cell.fault for cell in cells.values() if cell.fault), None)


class _Header(NamedTuple):
    """The row of a sheet that is most like a header."""

    sheet: str
    row: int
    last_row: int
    cells: list[str]
    columns_found: int
    has_rows: bool
    is_visible: bool
    merges: list[Merge]

    @classmethod
    def of(cls, grid: Grid, wanted: ColumnRequest) -> "_Header":
        merges = grid.read_merges()
        top = islice(_unmerged(grid.rows, merges), HEADER_ROWS)
        rows = [[cell.shown() for cell in row] for row in top] or [[]]
        scores = [(wanted.count_in(row), sum(map(bool, row)) > 1) for row in rows]
        best = scores.index(max(scores))
        has_rows = any(map(any, rows[best + 1 :]))
        last_row = best + extra_header_rows(rows[best], rows[best + 1 :])
        return cls(
            grid.name,
            best,
            last_row,
            rows[best],
            scores[best][0],
            has_rows,
            grid.is_visible,
            merges,
        )

    @property
    def score(self) -> tuple[int, bool, bool]:
        return self.columns_found, self.has_rows, self.is_visible


def _unmerged(rows: Iterator[list[Cell]], merges: Sequence[Merge]) -> Iterator[list[Cell]]:
    """The rows, with the value of a merged cell repeated in each row that it covers.

    A row that has no other value stays empty: it only makes the record above it taller.
    """
    pending = sorted(merges, reverse=True)
    covering: dict[int, tuple[int, Cell]] = {}  # For each column, a merge's last row and value.
    for number, row in enumerate(rows):
        if covering:
            covering = {at: merged for at, merged in covering.items() if merged[0] >= number}
            if any(cell.is_filled for at, cell in enumerate(row) if at not in covering):
                row.extend([EMPTY] * (max(covering, default=0) + 1 - len(row)))
                for at, (_, cell) in covering.items():
                    row[at] = cell
            else:
                row.clear()
        while pending and pending[-1].first_row == number:
            _, last_row, at = pending.pop()
            covering[at] = last_row, row[at] if at < len(row) else EMPTY
        yield row


@contextmanager
def _reading(opener: Opener, file: TableFile) -> Iterator[Sequence[Grid]]:
    try:
        with opener(file) as grids:
            yield grids
    except UserError:
        raise
    except Exception as error:  # The libraries raise all kinds of errors on a damaged file.
        raise UserError(
            f"Cannot read {file} as a workbook ({error}). Save it as an ordinary Excel Workbook "
            "(.xlsx), without a password."
        ) from None
