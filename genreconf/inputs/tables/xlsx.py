"""Excel workbooks, through openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

from genreconf.inputs.tables.cells import EMPTY, Cell
from genreconf.inputs.tables.table_file import TableFile, require_unpackable
from genreconf.inputs.tables.workbook import Grid, Sheet

_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # A control character, or `_` itself.


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    import openpyxl  # Slow to import.

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions it drops.
    with ExitStack() as stack:

        @cache
        def book(results: bool) -> Any:
            """With the formulas, or with their `results`: openpyxl gives one or the other."""
            source = stack.enter_context(file.seekable())
            entries = zipfile.ZipFile(source).infolist()
            require_unpackable(file, sum(entry.file_size for entry in entries))
            opened = openpyxl.load_workbook(source, read_only=True, data_only=results)
            return stack.enter_context(closing(opened))

        yield [
            Grid(sheet.title, sheet.sheet_state == "visible", _rows(book, sheet.title))
            for sheet in book(False).worksheets
        ]


def _rows(book: Callable[[bool], Any], name: str) -> Iterator[Sequence[Cell]]:
    """From the first formula on, the sheet is read a second time for the results."""
    results = None
    for number, row in enumerate(_stored_rows(book(False)[name])):
        if results is None and any(cell.data_type == "f" for cell in row):
            results = islice(_stored_rows(book(True)[name]), number, None)
        yield list(map(_cell, row, row if results is None else next(results)))


def _stored_rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs write a size that is too small.
    yield from sheet.iter_rows()


def _cell(typed: Any, result: Any) -> Cell:
    value = result.value
    if value is None:  # An empty text that a formula gave keeps the type "str".
        is_uncomputed = typed.data_type == "f" and result.data_type != "str"
        return Cell(None, fault="uncomputed_formula") if is_uncomputed else EMPTY
    if result.data_type == "e":
        return Cell(value, fault="cell_error")
    if isinstance(value, str):
        return Cell(_ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value))
    return Cell(value, result.number_format or "")


open_sheet = partial(Sheet.open, _grids)
