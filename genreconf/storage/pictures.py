"""Show documents in an Excel sheet: a thumbnail of each, and a link to its file."""

import io
from pathlib import Path

import pyarrow as pa

MAX_ROWS = 10_000  # Later rows stay plain, since a spreadsheet with more pictures hardly opens.

_PLAIN_HEIGHT = 90  # Points, for a row without a picture: six lines of its text.
_POINTS_PER_PIXEL = 0.75
_WIDTH = 36  # Of the new columns, in characters: a little more than a thumbnail.


def show_documents(path: Path, records: pa.Table) -> None:
    """Add two columns to a sheet whose rows are these records, if they are documents."""
    if not {"link", "thumbnail"} <= set(records.column_names) or not len(records):
        return
    import openpyxl
    from openpyxl.drawing.image import Image
    from openpyxl.styles import Alignment, Font

    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    page_column, file_column = sheet.max_column + 1, sheet.max_column + 2
    for column, name in (page_column, "page"), (file_column, "file"):
        heading = sheet.cell(1, column, name)
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = _WIDTH
    wrapped = Alignment(wrap_text=True, vertical="top")
    shown = records.select(["link", "thumbnail"]).slice(0, MAX_ROWS).to_pylist()
    for row, record in enumerate(shown, start=2):
        sheet.row_dimensions[row].height = _PLAIN_HEIGHT
        if record["thumbnail"]:
            picture = Image(io.BytesIO(record["thumbnail"]))
            sheet.add_image(picture, sheet.cell(row, page_column).coordinate)
            sheet.row_dimensions[row].height = (picture.height + 4) * _POINTS_PER_PIXEL
        if record["link"]:
            cell = sheet.cell(row, file_column, "open")
            cell.hyperlink = record["link"].partition("#")[0]  # A member opens as its archive.
            cell.font = Font(underline="single", color="0563C1")
        for cell in sheet[row]:
            cell.alignment = wrapped
    book.save(path)
