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
from reading import CLEAN, CSV, read, records, saved
from support import QUICK

from genreconf.errors import UserError
from genreconf.inputs.files import find_inputs, visible_files
from genreconf.inputs.tables import statistical
from genreconf.inputs.tables.base import ColumnRequest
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


@pytest.mark.parametrize(
    ("name", "display", "values", "shown"),
    [
        ("t.sav", "F5.2", [2.0, 1.1, 1.234, None], ["2.00", "1.10", "1.234", ""]),
        ("t.sav", "F8.2", [110.0, 2.0], ["110", "2"]),
        ("t.sav", "N5.2", [1.1], ["01.10"]),
        ("t.dta", "%5.2f", [2.0, 1.1, -0.5], ["2.00", "1.10", "-0.50"]),
        ("t.dta", "%9.0g", [2.0, 1.1], ["2", "1.1"]),
        ("t.sas7bdat", "5.2", [2.0, 1.1], ["2.00", "1.10"]),
        ("t.xpt", "Z5.2", [1.1], ["01.10"]),
    ],
)
def test_display_formats_pad_and_never_round(monkeypatch, name, display, values, shown):
    monkeypatch.setattr(statistical, "_CHUNK_ROWS", 1)
    frame = pd.DataFrame({"text": "a", "code": values})
    STATISTICAL[name][0](frame, name, variable_format={"code": display})
    assert [row[2] for row in read(name)] == shown


@pytest.mark.parametrize("kept", [(), ("--keep", "w")])
def test_a_weight_that_spss_declares_missing_is_rejected(run, kept):
    frame = pd.DataFrame({"text": ["nurse", "cook", "a", "b"], "code": [1.1, 2.25, 1.1, 1.1]})
    missing = {"w": [9999, {"lo": 900, "hi": 999}]}
    pyreadstat.write_sav(frame.assign(w=[1, 2.5, 9999, 950]), "t.sav", missing_ranges=missing)
    rows = records("t.sav", weight="w", keep=kept[1:])
    assert [row["reason"] or row["weight"] for row in rows] == [1, 2.5, *["bad_weight"] * 2]
    assert [row.get("keep0") for row in rows[:2]] == (["1", "2.5"] if kept else [None, None])
    printed = run("train", "t.sav", "--label", "code", "--weight", "w", "--model", "model", *QUICK)
    assert "bad_weight" in printed + run.log
    assert [row["predicted"] for row in run.predict(["nurse", "cook"])] == ["1.10", "2.25"]


def test_the_missing_codes_of_stata_are_codes_but_no_weights(run):
    frame = pd.DataFrame(
        {"text": ["nurse", "refused", "a"], "code": [110, "a", None], "w": [1.5, 2, "b"]}
    )
    missing = {"code": ["a"], "w": ["b"]}
    options = {"missing_user_values": missing, "variable_format": {"code": "%04.0f"}}
    pyreadstat.write_dta(frame, "t.dta", **options)
    rows = [(row["label"], row["reason"]) for row in records("t.dta", weight="w")]
    assert rows == [("0110", None), (".a", None), ("", "bad_weight")]
    run("train", "t.dta", "--label", "code", "--model", "model", *QUICK)
    assert run.predict(["refused"])[0]["predicted"] == ".a"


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
    tables, documents = find_inputs(["in"], ColumnRequest({"text": "--text"}))
    names = [one.place.name for one in documents]
    assert (tables, names) == ([], ["a.pdf", latin, "index.csv", "link.pdf", "no extension"])
    assert str(documents[1].place).endswith("caf\\xe9.pdf")


@pytest.mark.parametrize("beside", ["b.xlsx", "b.zip"])
def test_a_spreadsheet_or_a_damaged_zip_file_may_be_a_document(beside):
    saved("", "in/a.pdf")
    saved(Path(workbook("a")).read_bytes() if beside == "b.xlsx" else "", f"in/{beside}")
    tables, documents = find_inputs(["in"], ColumnRequest({"answer": "--text"}))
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
