"""Excel workbooks, through openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

from genreconf.inputs.tables.base import BATCH_BYTES
from genreconf.inputs.tables.cells import EMPTY, Cell
from genreconf.inputs.tables.table_file import TableFile, require_unpackable
from genreconf.inputs.tables.workbook import Grid, Merge, Sheet

_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # A control character, or `_` itself.
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']\s*/?>""")


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    from openpyxl.reader.excel import ExcelReader  # Slow to import.

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions it drops.
    with ExitStack() as stack:

        @cache
        def reader(results: bool) -> Any:
            """With the formulas, or with their `results`: openpyxl gives one or the other."""
            source = stack.enter_context(file.seekable())
            entries = zipfile.ZipFile(source).infolist()
            require_unpackable(file, sum(entry.file_size for entry in entries))
            opened = ExcelReader(source, read_only=True, data_only=results)
            opened.read()
            stack.enter_context(closing(opened.wb))
            return opened

        paths = {sheet.name: link.target for sheet, link in reader(False).parser.find_sheets()}
        yield [
            Grid(
                sheet.title,
                sheet.sheet_state == "visible",
                _rows(reader, sheet.title),
                partial(_merges, reader(False).archive, paths[sheet.title]),
            )
            for sheet in reader(False).wb.worksheets
        ]


def _merges(archive: zipfile.ZipFile, path: str) -> list[Merge]:
    """Search a sheet's XML for merged ranges, which openpyxl leaves out when it streams."""
    from openpyxl.utils import column_index_from_string

    merges, text = set(), b""
    with archive.open(path) as xml:
        while block := xml.read(BATCH_BYTES):
            text = text[-100:] + block  # An element may be cut at the end of a block.
            for letters, top, bottom in _MERGED.findall(text):
                column = column_index_from_string(letters.decode())
                merges.add(Merge(int(top) - 1, int(bottom) - 1, column - 1))
    return [merge for merge in merges if merge.last_row > merge.first_row]


def _rows(reader: Callable[[bool], Any], name: str) -> Iterator[list[Cell]]:
    """From the first formula on, the sheet is read a second time for the results."""
    results = None
    for number, row in enumerate(_stored_rows(reader(False).wb[name])):
        if results is None and any(cell.data_type == "f" for cell in row):
            results = islice(_stored_rows(reader(True).wb[name]), number, None)
        yield list(map(_cell, row, row if results is None else next(results)))


def _stored_rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs write a size that is too small.
    yield from sheet.iter_rows()


def _cell(source_cell: Any, result: Any) -> Cell:
    value = result.value
    if value is None:  # An empty text that a formula gave keeps the type "str".
        is_uncomputed = source_cell.data_type == "f" and result.data_type != "str"
        return Cell(None, fault="uncomputed_formula") if is_uncomputed else EMPTY
    if result.data_type == "e":
        return Cell(value, fault="cell_error")
    if isinstance(value, str):
        if "_x" in value:
            value = _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value)
        return Cell(value)
    return Cell(value, result.number_format or "")


open_sheet = partial(Sheet.open, _grids)
