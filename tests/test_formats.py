"""The same table in every format, and folders as other programs leave them."""

import json
import os
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from reading import CLEAN, CSV, read, saved

from genreconf.errors import UserError
from genreconf.inputs.files import find_inputs, visible_files
from genreconf.inputs.tables import statistical
from genreconf.inputs.tables.base import Wanted
from genreconf.inputs.tables.cells import Cell
from genreconf.locations import Location

pytestmark = pytest.mark.usefixtures("run")

FRAME = pd.DataFrame({"id": [1, 2], "text": ["nurse, ward", "Köchin"], "code": ["0110", "110"]})
STATISTICAL = {
    "t.sav": (pyreadstat.write_sav, "N4"),
    "t.dta": (pyreadstat.write_dta, "%04.0f"),
    "t.sas7bdat": (pyreadstat.write_sas7bdat, "Z4."),
    "t.xpt": (pyreadstat.write_xport, "Z4."),
}


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def rewritten(name, replacements):
    with zipfile.ZipFile(name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    for old, new in replacements.items():
        members = {member: content.replace(old, new) for member, content in members.items()}
    return zipped(name, members)


@pytest.mark.parametrize("name", STATISTICAL)
def test_spss_stata_and_sas(monkeypatch, name):
    monkeypatch.setattr(statistical, "_CHUNK_ROWS", 1)
    write, padded = STATISTICAL[name]
    write(FRAME, name)
    assert read(name) == CLEAN
    write(FRAME.assign(code=[110.0, None]), name, variable_format={"code": padded})
    assert [row[2] for row in read(name)] == ["0110", ""]


def test_value_labels_give_texts_but_not_codes_and_missing_codes_stay():
    labels = {"text": {1: "nurse"}, "code": {9999: "Not stated"}}
    frame = pd.DataFrame({"text": [1], "code": [9999]})
    pyreadstat.write_sav(
        frame, "t.sav", variable_value_labels=labels, missing_ranges={"code": [9999]}
    )
    assert read("t.sav") == [("1", "nurse", "9999", None)]


def test_an_old_excel_workbook():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for number, row in enumerate([["Survey"], FRAME.columns, [1, "nurse, ward"], CLEAN[1][:3]]):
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
        map(cell, FRAME.columns),
        [cell("1", 1), cell("nurse, ward"), cell("0110", 110)],
        [cell("2", 2), cell("Köchin"), cell("110", 110)],
        [cell("1.230", 1230), cell("0.33", 0.333), cell("01.10", 110)],
    ]
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="Data">{body}</table:table>',
    }
    assert read(zipped("t.ods", members)) == [*CLEAN, ("1230", "0.333", "01.10", None)]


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
        (0.5, "0%", "0.5"),
        (110, "General", "110"),
    ],
)
def test_number_formats(value, number_format, shown):
    assert Cell(value, number_format).shown() == shown


def workbook(*texts):
    book = openpyxl.Workbook()
    for row in [("text", "code"), *((text, "c") for text in texts)]:
        book.active.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def test_escapes_and_formulas_in_a_workbook():
    name = workbook("a_x000D_\nb", "=A1", "=A2", "=A3")
    results = {
        b'"A4"><f>A2</f><v /': b'"A4" t="str"><f>A2</f><v>x</v',
        b'"A5"><f>A3</f><v /': b'"A5" t="str"><f>A3</f><v></v',
    }
    rewritten(name, {b"<v></v>": b"<v />", b"<v/>": b"<v />"} | results)
    found = [(row[1], row[3]) for row in read(name)]
    assert found == [("a\r\nb", None), ("", "uncomputed_formula"), ("x", None), ("", None)]


def test_a_strict_workbook_is_refused_with_the_fix():
    old, new = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    spaces = {
        old + b"spreadsheetml/2006/main": new + b"spreadsheetml/main",
        old + b"officeDocument/2006/relationships": new + b"officeDocument/relationships",
    }
    with pytest.raises(UserError, match=r"Strict.*ordinary Excel Workbook"):
        read(rewritten(workbook("a"), spaces))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(indent):
    FRAME.to_json("t.json", orient="records", indent=indent)
    assert read("t.json") == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_json(),
        FRAME.to_json(orient="split"),
        FRAME.to_json(indent=1),
        '[{"id": 1},',
        "[[1]]",
    ],
)
def test_json_of_another_shape_is_refused(content):
    with pytest.raises(UserError, match="one object for each record"):
        read(saved(content, "t.json"))


def test_a_key_may_first_appear_late():
    rows = [{"text": "a"}] * 1500 + [{"text": "a", "code": "c"}]
    assert read(saved("\n".join(map(json.dumps, rows)), "t.jsonl"))[-1] == ("1501", "a", "c", None)


def test_a_part_from_spark_may_lack_a_column_or_have_it_late():
    saved('{"id": 1}\n' * 1500 + '{"id": 2, "Text": "b"}\n', "in/code=x/part-00000-c000.json")
    saved('{"id": 3, "Text": "c"}\n', "in/code=y/part-00000-c000.json")
    assert read("in")[-3:] == [("1", None, "x", None), ("2", "b", "x", None), ("3", "c", "y", None)]


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.zst", "t.csv.lz4", "t.dta.gz"])
def test_compressions(name):
    FRAME.to_stata("t.dta", version=118)
    with pa.output_stream(name) as file:
        file.write(Path("t.dta").read_bytes() if "dta" in name else CSV.encode())
    assert read(name) == CLEAN


def test_one_table_in_a_zip_file():
    beside = {"README.txt": "Read me", "__MACOSX/._t.csv": "x"}
    assert read(zipped("a.zip", {"data/t.csv": CSV} | beside)) == CLEAN
    assert read(zipped("b.zip", {"t.parquet": FRAME.to_parquet()})) == CLEAN
    assert read(zipped("c.zip", {"t.txt": CSV})) == CLEAN
    with pytest.raises(UserError, match="holds 2 tables"):
        read(zipped("d.zip", {"a.csv": CSV, "b.csv": CSV}))


def test_notes_beside_a_table_are_not_the_records():
    for name in "in/README.txt", "in/notes.txt":
        saved("Wave two, as delivered", name)
    saved(CSV, "in/t.csv")
    assert read("in") == CLEAN
    for name in "in/a.pdf", "in/b.pdf":
        saved("", name)
    with pytest.raises(UserError, match=r"documents, but also the table t\.csv"):
        read("in")


def test_a_folder_of_documents_hands_over_all_but_litter():
    latin = os.fsdecode(b"caf\xe9.pdf")
    for name in "a.pdf", "index.csv", "no extension", ".DS_Store", latin:
        saved("name,shelf\n", f"in/{name}")
    os.symlink("gone.pdf", "in/link.pdf")
    os.symlink(".", "in/loop")
    tables, documents = find_inputs(["in"], Wanted({"text": "--text"}))
    names = [one.place.name for one in documents]
    assert (tables, names) == ([], ["a.pdf", latin, "index.csv", "link.pdf", "no extension"])
    assert str(documents[1].place).endswith("caf\\xe9.pdf")


@pytest.mark.parametrize("beside", ["b.xlsx", "b.zip"])
def test_a_spreadsheet_or_a_damaged_zip_file_may_be_a_document(beside):
    saved("", "in/a.pdf")
    saved(Path(workbook("a")).read_bytes() if beside == "b.xlsx" else "", f"in/{beside}")
    tables, documents = find_inputs(["in"], Wanted({"answer": "--text"}))
    assert (tables, [one.place.name for one in documents]) == ([], ["a.pdf", beside])


def test_a_damaged_zip_file_among_tables_stops_the_job():
    saved(CSV, "in/a.csv")
    saved("", "in/b.zip")
    with pytest.raises(UserError, match=r"Cannot unpack .*b\.zip"):
        read("in")


def test_a_returned_sheet_may_start_with_an_underscore():
    for name in "_review.xlsx", "~$_review.xlsx", "_SUCCESS":
        saved("", f"in/{name}")
    assert [place.name for place, _ in visible_files(Location.of("in"))] == ["_review.xlsx"]


@pytest.mark.parametrize(
    ("kind", "log", "data"),
    [
        ("Delta", "_delta_log/00000000000000000000.json", "year=2024"),
        ("Iceberg", "metadata/v1.metadata.json", "data"),
        ("Hudi", ".hoodie/hoodie.properties", "2024/01"),
    ],
)
def test_tables_that_keep_old_rows_are_refused(kind, log, data):
    saved("{}", f"t/{log}")
    saved(FRAME.to_parquet(), f"t/{data}/part-0.parquet")
    for name in "t", f"t/{data}", f"t/{data}/*.parquet":
        with pytest.raises(UserError, match=f"{kind} table.*table:"):
            read(name)
