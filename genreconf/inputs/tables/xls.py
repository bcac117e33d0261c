"""Workbooks of Excel 97 to 2003, through xlrd, which also gives the cells' number formats."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from genreconf.inputs.tables.cells import Cell
from genreconf.inputs.tables.table_file import TableFile
from genreconf.inputs.tables.workbook import Grid, Merge, Sheet


@contextmanager
def _grids(file: TableFile) -> Iterator[Sequence[Grid]]:
    import xlrd

    with file.seekable() as source:
        content = source.read()
    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())

    def cell_of(cell: Any) -> Cell:
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
            return Cell(cell.value, (style and style.format_str) or "")
        if cell.ctype == xlrd.XL_CELL_DATE:
            return Cell(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return Cell(xlrd.error_text_from_code.get(cell.value), fault="cell_error")
        return Cell(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    def grid_of(sheet: Any) -> Grid:
        rows = (list(map(cell_of, row)) for row in sheet)
        ranges = sheet.merged_cells
        merges = [Merge(top, end - 1, left) for top, end, left, _ in ranges if end - top > 1]
        return Grid(sheet.name, not sheet.visibility, rows, lambda: merges)

    yield list(map(grid_of, book.sheets()))


open_sheet = partial(Sheet.open, _grids)
