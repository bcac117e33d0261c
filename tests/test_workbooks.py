"""Spreadsheets in each of their formats, read as they are shown."""

import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pytest
import xlwt
from reading import read
from support import QUICK

from genreconf.inputs.tables import xlsx

pytestmark = pytest.mark.usefixtures("run")


def as_xlsx(rows, merges=()):
    """Each merge is its first and last row, then its first and last column, counted from 0."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for top, bottom, left, right in merges:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save("t.xlsx")
    return "t.xlsx"


def as_xls(rows, merges=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for merge in merges:
        sheet.merge(*merge)
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save("t.xls")
    return "t.xls"


def as_ods(rows, merges=()):
    def cell(number, column, value):
        tag, spans = "table:table-cell", ""
        for top, bottom, left, right in merges:
            if (number, column) == (top, left):
                spans = f' table:number-rows-spanned="{bottom - top + 1}"'
            elif top <= number <= bottom and left <= column <= right:
                tag = "table:covered-table-cell"
        if value is None:
            return f"<{tag}{spans}/>"
        return f'<{tag}{spans} office:value-type="string"><text:p>{escape(value)}</text:p></{tag}>'

    return ods_of(
        [cell(number, *pair) for pair in enumerate(row)] for number, row in enumerate(rows)
    )


def ods_of(rows):
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{body}</table:table>')
    return "t.ods"


every_format = pytest.mark.parametrize("write", [as_xlsx, as_xls, as_ods])


@every_format
def test_merged_cells_hold_their_value_in_every_row(monkeypatch, write):
    monkeypatch.setattr(xlsx, "BATCH_BYTES", 7)
    rows = [
        [None],
        [None, "id", "Occupation", None],
        [None, None, "text", "code"],
        [None, "1", "nurse", "2221"],
        [None, "2", "midwife", None],
        [None, "3", None, "hidden by the merge"],
        [None, "4", "cook", "5120"],
        [None, None, None, None],
        [None, "5", "uncoded", None],
    ]
    header = [(1, 2, 1, 1), (1, 1, 2, 3)]
    tall_record = [(6, 7, column, column) for column in (1, 2, 3)]
    assert read(write(rows, [*header, (3, 5, 3, 3), (4, 5, 2, 2), *tall_record])) == [
        ("1", "nurse", "2221", None),
        ("2", "midwife", "2221", None),
        ("3", "midwife", "2221", None),
        ("4", "cook", "5120", None),
        ("5", "uncoded", "", None),
    ]


@every_format
def test_a_header_merged_over_two_rows_is_no_record(write):
    rows = [["text", "code", "Place", None], [None, None, "Town", "Region"], ["cook", "5120"]]
    name = write(rows, [(0, 1, 0, 0), (0, 1, 1, 1), (0, 0, 2, 3)])
    assert read(name) == [("1", "cook", "5120", None)]


@every_format
def test_training_learns_from_every_row_of_a_merged_label(run, write):
    rows = [
        ["text", "code"],
        ["nurse", "2221"],
        ["midwife", None],
        ["cook", "5120"],
        ["chef", None],
    ]
    name = write(rows, [(1, 2, 1, 1), (3, 4, 1, 1)])
    run("train", name, "--label", "code", "--model", "model", *QUICK)
    assert [row["predicted"] for row in run.predict(["midwife", "chef"])] == ["2221", "5120"]
