"""OpenDocument spreadsheets, through calamine."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import IO
from xml.parsers import expat

from genreconf.inputs.tables.cells import Cell
from genreconf.inputs.tables.table_file import TableFile, require_unpackable
from genreconf.inputs.tables.workbook import Grid, Merge, Sheet

_CONTENT = "content.xml"
_MAX_COLUMNS = 1 << 14  # The width of a sheet in LibreOffice.
# A number that is shown as a code: 0110, 11-1011 or 11.10, but not 1.110, which may be thousands.
_CODE = re.compile(
    rb'office:value-type="float" office:value="(?P<value>[^"]*)"(?P<rest>[^>]*><text:p>)'
    rb"(?![1-9]\d{0,2}(\.\d{3})+<)(?P<shown>\d[\d./-]*)(?=<)"
)
_SPANS_ROWS = re.compile(rb'number-rows-spanned="(?!1")')


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    import python_calamine as calamine

    def cell_of(value: object) -> Cell:
        if isinstance(value, calamine.CellError):
            return Cell(value.value, fault="cell_error")
        return Cell(value)

    def rows_of(name: str) -> Iterator[list[Cell]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
            yield list(map(cell_of, row))

    def merges_of(name: str) -> list[Merge]:
        return all_merges().get(name, [])

    copy = _with_codes_as_text(file)
    all_merges = cache(lambda: _merges(zipfile.ZipFile(copy).read(_CONTENT)))
    with calamine.load_workbook(copy) as book:
        yield [
            Grid(
                sheet.name,
                sheet.visible == calamine.SheetVisibleEnum.Visible,
                rows_of(sheet.name),
                partial(merges_of, sheet.name),
            )
            for sheet in book.sheets_metadata
        ]


def _merges(content: bytes) -> dict[str, list[Merge]]:
    """The merged ranges of each sheet, which calamine does not report for this format."""
    merges: dict[str, list[Merge]] = {}
    sheet, row, next_row, column = "", 0, 0, 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, row, next_row, column
        if tag == "table:table":
            sheet, next_row = attributes.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            repeats = int(attributes.get("table:number-columns-repeated", 1))
            if (height := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                columns = range(column, min(column + repeats, _MAX_COLUMNS))
                merges.setdefault(sheet, []).extend(
                    Merge(row, row + height - 1, at) for at in columns
                )
            column += repeats

    if _SPANS_ROWS.search(content):
        parser = expat.ParserCreate()
        parser.StartElementHandler = start_element
        parser.Parse(content, True)
    return merges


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
