"""OpenDocument spreadsheets, through calamine."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from genreconf.inputs.tables.cells import Cell
from genreconf.inputs.tables.table_file import TableFile, require_unpackable
from genreconf.inputs.tables.workbook import Grid, Sheet

_CONTENT = "content.xml"
# A number that is shown as a code: 0110, 11-1011 or 11.10, but not 1.110, which may be thousands.
_CODE = re.compile(
    rb'office:value-type="float" office:value="(?P<value>[^"]*)"(?P<rest>[^>]*><text:p>)'
    rb"(?![1-9]\d{0,2}(\.\d{3})+<)(?P<shown>\d[\d./-]*)(?=<)"
)


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    import python_calamine as calamine

    def cell_of(value: object) -> Cell:
        if isinstance(value, calamine.CellError):
            return Cell(value.value, fault="cell_error")
        return Cell(value)

    def rows_of(name: str) -> Iterator[Sequence[Cell]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for row in sheet.to_python(preserve_errors=True):
            yield list(map(cell_of, row))

    with calamine.load_workbook(_with_codes_as_text(file)) as book:
        yield [
            Grid(
                sheet.name, sheet.visible == calamine.SheetVisibleEnum.Visible, rows_of(sheet.name)
            )
            for sheet in book.sheets_metadata
        ]


def _with_codes_as_text(file: TableFile) -> IO[bytes]:
    """A copy in which such numbers are text, because calamine gives values without formats."""
    copy = io.BytesIO()
    with (
        file.seekable() as source,
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(copy, "w") as new,
    ):
        require_unpackable(file, sum(entry.file_size for entry in old.infolist()))
        for name in "mimetype", "META-INF/manifest.xml":
            new.writestr(name, old.read(name))
        new.writestr(_CONTENT, _CODE.sub(_as_text, old.read(_CONTENT)))
    copy.seek(0)
    return copy


def _as_text(cell: re.Match[bytes]) -> bytes:
    """The cell as text, if its format adds to the number and rounds nothing away."""
    value, shown = cell["value"], cell["shown"]
    if shown == value or _significant(shown) != _significant(value):
        return cell[0]
    return b'office:value-type="string"' + cell["rest"] + shown


def _significant(number: bytes) -> bytes:
    return re.sub(rb"\D", b"", number).strip(b"0")


open_sheet = partial(Sheet.open, _grids)
