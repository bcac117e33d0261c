"""Show documents in an Excel sheet: a thumbnail of each, and a link to its file."""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa

MAX_ROWS = 10_000  # Later rows stay plain, since a spreadsheet with more pictures hardly opens.

_PAGE, _FILE = 2, 3  # The new columns come early, so that they are seen beside the decision.
_WIDTHS = 36, 6  # Characters. The first is a little more than a thumbnail.
_PLAIN_HEIGHT = 90  # Points, for a row without a picture: six lines of its text.
_POINTS_PER_PIXEL = 0.75


def add_thumbnails(path: Path, records: pa.Table) -> None:
    """Add two columns to a sheet whose rows are these records, if they are documents."""
    if not {"link", "thumbnail"} <= set(records.column_names) or not len(records):
        return
    import openpyxl
    from openpyxl.styles import Alignment, Font

    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    widths = [sheet.column_dimensions[cell.column_letter].width for cell in sheet[1]]
    widths[_PAGE - 1 : _PAGE - 1] = _WIDTHS
    sheet.insert_cols(_PAGE, len(_WIDTHS))
    for column, name in (_PAGE, "page"), (_FILE, "file"):
        sheet.cell(1, column, name).font = Font(bold=True)
    for cell, width in zip(sheet[1], widths, strict=True):
        sheet.column_dimensions[cell.column_letter].width = width
    sheet.auto_filter.ref = sheet.dimensions  # Or sorting would leave some columns behind.
    wrapped, linked = Alignment(wrap_text=True, vertical="top"), Font(underline="single")
    shown = records.select(["link", "thumbnail"]).slice(0, MAX_ROWS).to_pylist()
    for cells, record in zip(sheet.iter_rows(min_row=2), shown, strict=False):
        row = cells[0].row
        sheet.row_dimensions[row].height = _PLAIN_HEIGHT
        if record["thumbnail"]:
            _add_picture(sheet, row, record["thumbnail"])
        if record["link"]:
            link = sheet.cell(row, _FILE, "open")
            link.hyperlink = record["link"].partition("#")[0]  # A member opens as its archive.
            link.font = linked
        for cell in cells:
            cell.alignment = wrapped
    book.save(path)


def _add_picture(sheet: Any, row: int, thumbnail: bytes) -> None:
    """Both corners are tied to the cell, so that the picture is sorted and hidden with its row."""
    from openpyxl.drawing.image import Image
    from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
    from openpyxl.utils.units import pixels_to_EMU

    picture = Image(io.BytesIO(thumbnail))
    right, bottom = pixels_to_EMU(picture.width), pixels_to_EMU(picture.height)
    corners = (
        AnchorMarker(_PAGE - 1, 0, row - 1, 0),
        AnchorMarker(_PAGE - 1, right, row - 1, bottom),
    )
    sheet.add_image(picture, TwoCellAnchor("twoCell", *corners))
    sheet.row_dimensions[row].height = (picture.height + 4) * _POINTS_PER_PIXEL
