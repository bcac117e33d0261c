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
# A number that is displayed otherwise than it is stored, such as 0110, 11-1011 or 11.10.
_FORMATTED_NUMBER = re.compile(
    rb'office:value-type="float" office:value="(?P<value>[^"]*)"(?P<rest>[^>]*><text:p>)'
    rb"(?!(?P=value)<)(?P<text>-?\d[\d.,/-]*)(?=<)"
)
_SEPARATOR = "\ufdd0"  # A noncharacter, which Unicode reserves for a program's internal use.
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_SPANS_ROWS = re.compile(rb'number-rows-spanned="(?!1")')


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    import python_calamine as calamine

    def cell_of(value: object) -> Cell:
        if isinstance(value, calamine.CellError):
            return Cell(value.value, fault="cell_error")
        if isinstance(value, str) and _SEPARATOR in value:
            number, _, text = value.partition(_SEPARATOR)
            return _formatted_number(float(number), text)
        return Cell(value)

    def rows_of(name: str) -> Iterator[list[Cell]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
            yield list(map(cell_of, row))

    def merges_of(name: str) -> list[Merge]:
        return all_merges().get(name, [])

    copy = _with_displayed_numbers(file)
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


def _with_displayed_numbers(file: TableFile) -> IO[bytes]:
    """A copy in which each formatted number is a text that holds its value and its display.

    Otherwise calamine would give the value alone.
    """
    as_text = rf'office:value-type="string"\g<rest>\g<value>{_SEPARATOR}\g<text>'.encode()
    copy = io.BytesIO()
    with (
        file.seekable() as source,
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(copy, "w") as new,
    ):
        require_unpackable(file, sum(entry.file_size for entry in old.infolist()))
        for name in "mimetype", "META-INF/manifest.xml":
            new.writestr(name, old.read(name))
        new.writestr(_CONTENT, _FORMATTED_NUMBER.sub(as_text, old.read(_CONTENT)))
    copy.seek(0)
    return copy


def _formatted_number(value: float, text: str) -> Cell:
    """A number as it is displayed, but with a decimal point and without thousands separators."""
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    elif _GROUPED.fullmatch(text) and abs(value) >= 999.5:
        text = re.sub("[.,]", "", text)
    return Cell(value, text=text.replace(",", "."))


open_sheet = partial(Sheet.open, _grids)
