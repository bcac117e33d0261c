"""Spreadsheets in each of their formats, read as they are shown."""

import re
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pytest
import xlwt
from openpyxl.utils import absolute_coordinate
from reading import CLEAN, read, records
from support import QUICK, read_rows, write_csv

from genreconf.inputs.tables import xlsx
from genreconf.inputs.tables.cells import Cell
from genreconf.storage.pictures import add_thumbnails
from genreconf.storage.sheets import write_sheet

pytestmark = pytest.mark.usefixtures("run")

HEADER = ("id", "text", "code")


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


def test_an_old_excel_workbook():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for number, row in enumerate([["Survey"], HEADER, [1, "nurse, ward"], CLEAN[1][:3]]):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    sheet.write(2, 2, 110, xlwt.easyxf(num_format_str="0000"))
    sheet.row(4).set_cell_error(2, "#N/A!")
    book.save("t.xls")
    assert read("t.xls") == [*CLEAN, ("", "", "#N/A", "cell_error")]


def test_an_opendocument_spreadsheet():
    def cell(shown, number=None):
        kind = f'"float" office:value="{number}"' if number else '"string"'
        text = f"<text:p>{shown}</text:p>"
        return f"<table:table-cell office:value-type={kind}>{text}</table:table-cell>"

    rows = [
        map(cell, HEADER),
        [cell("1", 1), cell("nurse, ward"), cell("0110", 110)],
        [cell("2", 2), cell("Köchin"), cell("110", 110)],
        [cell("1.230", 1230), cell("0.33", 0.333), cell("01.10", 110)],
        [cell("1,234.50", 1234.5), cell("3", 2.5), cell("1,10", 1.1)],
    ]
    assert read(ods_of(rows)) == [
        *CLEAN,
        ("1230", "0.33", "01.10", None),
        ("1234.50", "3", "1.10", None),
    ]
    assert [row["weight"] for row in records("t.ods", weight="code")] == [110, 110, 110, 1.1]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (110, r"00\.00", "01.10"),
        (110, '00"."00', "01.10"),
        (110, "0000;@", "0110"),
        (110, "[$-409]0000_)", "0110"),
        (12345, "00-0", "1234-5"),
        (12, '"A"000', "A012"),
        (-4, "0000", "-0004"),
        (11.1, "#0.00", "11.10"),
        (1234, "#,##0", "1234"),
        (2.5, "0", "3"),
        (-2.5, "0", "-3"),
        (-0.4, "0", "0"),
        (0.125, "0.00", "0.13"),
        (1.005, "0.00", "1.01"),
        (1234.5, "#,##0", "1235"),
        (2.5, "#", "3"),
        (1.1, "0.00#", "1.10"),
        (1e30, "0", str(int(1e30))),
        (2125551234, "[<=9999999]###-####;(###) ###-####", "2125551234"),
        (0.5, "0%", "0.5"),
        (110, "General", "110"),
    ],
)
def test_number_formats(value, number_format, shown):
    assert Cell(value, number_format).shown() == shown


def test_a_label_is_rounded_as_excel_shows_it(run):
    book = openpyxl.load_workbook(as_xlsx([["text", "code"], ["cook", 2.5], ["nurse", 2]]))
    book.active["B2"].number_format = "0"
    book.save("t.xlsx")
    run("train", "t.xlsx", "--label", "code", "--model", "model", *QUICK)
    assert [row["predicted"] for row in run.predict(["cook", "nurse"])] == ["3", "2"]


NAMES = ["StartDate", "ResponseId", "Q1"]
WORDING = ["Start Date", "Response ID", 'What is your "main" job?' + "\nSuch as: cook, nurse" * 150]
IMPORT_IDS = [f'{{"ImportId":"{name}"}}' for name in ("startDate", "_recordId", "QID1_TEXT")]
ANSWERS = [["2024-01-01", "R_1", "cook"], ["2024-01-02", "R_2", "What is a nurse?"]]


def as_csv(rows):
    return write_csv("t.csv", rows[1:], rows[0])


@pytest.mark.parametrize("write", [as_csv, as_xlsx])
@pytest.mark.parametrize(
    "rows",
    [
        [NAMES, WORDING, IMPORT_IDS, *ANSWERS],
        [NAMES, WORDING, ["  "], IMPORT_IDS, *ANSWERS],
        [NAMES, WORDING, *ANSWERS],
        [NAMES, IMPORT_IDS, *ANSWERS],
        [NAMES, *ANSWERS],
        [row[2:] for row in [NAMES, ["", "", "Your job?"], IMPORT_IDS, *ANSWERS]],
        [["Respondent ID", "Collector ID", "Q1"], ["", "", "Open-Ended Response"], *ANSWERS],
    ],
)
def test_the_rows_of_a_survey_tool_under_the_header_are_no_records(run, write, rows):
    run.train([(1, "cook", "5120"), (2, "nurse", "2221")], *QUICK)
    run(
        "predict", write(rows), "--text", "Q1", "--keep", "Q1", "--model", "model", "--out", "o.csv"
    )
    answers = [(row["id"], row["Q1"]) for row in read_rows("o.csv")]
    assert answers == [("1", "cook"), ("2", "What is a nurse?")]


def test_joined_exports_of_a_survey_tool_have_their_later_headers_rejected():
    name = as_csv([NAMES, WORDING, IMPORT_IDS, *ANSWERS] * 2)
    reasons = [row[3] for row in read(name, text=["Q1"], label="ResponseId")]
    assert reasons == [None, None, *["repeated_header"] * 3, None, None]


def test_the_filter_of_our_sheet_has_its_defined_name(run):
    run.train([(1, "cook", "5120"), (2, "nurse", "2221")], *QUICK)
    run("predict", "train.csv", "--model", "model", "--out", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert sheet.auto_filter.ref == sheet.dimensions
    name = f'hidden="1">Records!{absolute_coordinate(sheet.dimensions)}</definedName>'
    workbook = zipfile.ZipFile("out.xlsx").read("xl/workbook.xml").decode()
    assert f'<definedName name="_xlnm._FilterDatabase" localSheetId="0" {name}' in workbook


def test_a_sheet_of_documents_names_its_wider_filter_once():
    write_sheet(Path("t.xlsx"), pa.table({"id": ["1"], "text": ["a"]}), {})
    add_thumbnails(Path("t.xlsx"), pa.table({"link": ["file:///a.pdf"], "thumbnail": [None]}))
    workbook = zipfile.ZipFile("t.xlsx").read("xl/workbook.xml").decode()
    assert re.findall(r"_FilterDatabase[^>]*>([^<]*)", workbook) == ["'Records'!$A$1:$D$2"]
