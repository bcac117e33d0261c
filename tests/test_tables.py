import datetime
import gzip
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet
from reading import CLEAN, CSV, read, saved
from support import QUICK, write_csv

from genreconf.errors import UserError
from genreconf.inputs.codebook import read_codebook
from genreconf.inputs.tables import base as table

pytestmark = pytest.mark.usefixtures("run")


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffid,text,code\r\n1,"nurse, ward",0110\r\n2,Köchin,110\r\n',
        'id,text,code\r1,"nurse, ward",0110\r2,Köchin,110',
        "id;text;code\n1;nurse, ward;0110\n2;Köchin;110\n",
        "id\ttext\tcode\n1\tnurse, ward\t0110\n2\tKöchin\t110\n",
        "sep=|\nid|text|code\n1|nurse, ward|0110\n2|Köchin|110\n",
        "Survey of 2024, wave 2\n\nid;text;code\n1;nurse, ward;0110\n2;Köchin;110\n",
        'id,text,code\n\n1,"nurse, ward",0110\n,,\n  \n2,Köchin,110\n\n',
        'id,text,code,,\n1,"nurse, ward",0110,,\n2,Köchin,110\n',
        'id,text,code\n1,"nurse, ward",0110,\n2,Köchin,110,\n',
        ' ID ,Text,CODE \n1,"nurse, ward", 0110 \n2,Köchin,110\n',
        'id, text, code\n1, "nurse, ward", 0110\n2, Köchin, 110\n',
        'code,other,text,id\n0110,x,"nurse, ward",1\n110,y,Köchin,2\n',
    ],
)
def test_a_csv_as_people_save_it(content):
    assert read(saved(content)) == CLEAN


@pytest.mark.parametrize("name", ["T.CSV", "t.txt", "a b/[1] 表.csv", "t.csv.gz"])
def test_file_names(name):
    content = 'id,text,code\n1,"nurse, ward",0110\n2,Köchin,110\n'.encode()
    assert read(saved(gzip.compress(content) if name.endswith(".gz") else content, name)) == CLEAN


def test_malformed_rows_are_rejected_in_place_and_cost_no_others():
    content = 'id,text,code\n1,a,b,c\n2,a\n3,"open,c\n4,a 5" pipe,c\n'
    content += '5,"Best" cook,c\n6,"open,c\n7,end,c\n'
    rows = read(saved(content))
    assert [row[0] for row in rows] == list("1234567")
    assert [row[3] for row in rows] == [
        *["malformed_row"] * 2,
        "unclosed_quote",
        None,
        None,
        "unclosed_quote",
        None,
    ]
    assert [rows[3][1], rows[4][1]] == ['a 5" pipe', "Best cook"]


def test_files_joined_end_to_end_do_not_make_their_header_a_record():
    rows = read(saved(f"\ufeff{CSV}\ufeff{CSV}"))
    assert (rows[:2], rows[2][3], rows[3:]) == (CLEAN, "repeated_header", CLEAN)


def test_an_empty_line_in_a_single_column_is_a_record():
    assert [row[:2] for row in read(saved("text\na\n\nb\n"), label="text")] == [
        ("1", "a"),
        ("2", ""),
        ("3", "b"),
    ]


def test_several_files_are_numbered_through_and_may_order_their_columns_differently():
    saved("text,code\na,1\nb,2\n", "in/1.csv")
    saved("code;text\n3;c\n", "in/2.txt")
    saved("", "in/_SUCCESS")
    expected = [("1", "a", "1", None), ("2", "b", "2", None), ("3", "c", "3", None)]
    assert read("in") == read("in/[12].*") == read("in", "in/1.csv") == expected


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16-le", 1)])
def test_encodings_without_a_mark_need_the_option(encoding, line):
    name = saved(CSV.encode(encoding))
    with pytest.raises(UserError, match=rf"t\.csv, line {line}: .*--encoding"):
        read(name)
    assert read(name, encoding=encoding) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    unicode_text = "\ufeffid\ttext\tcode\r\n1\tnurse, ward\t0110\r\n2\tKöchin\t110\r\n"
    name = saved(unicode_text.encode(encoding), "t.txt")
    assert read(name) == read(name, encoding="cp1252") == CLEAN


@pytest.mark.parametrize("start", ["", '"'])
def test_a_row_past_the_limit_is_refused(start):
    filler = ("x" * 99 + ("\n" if start else "x")) * (table.MAX_ROW // 70)
    with pytest.raises(UserError, match="line 3: a row is longer than the limit"):
        read(saved(f"id,text,code\n1,a,b\n2,{start}{filler},c\n"))


def test_json_lines():
    content = (
        '\ufeff{"id": 1, "text": "a", "code": 110.0}\n\n'
        '{"ID": "2", "text": null, "code": 11.10}\r\n'
        '{"id": "3", "text": ["a"], "code": "1"}\n{"id": "4", "text": "cut\n' + "[" * 100_000 + "\n"
    )
    rows = read(saved(content, "t.jsonl"))
    assert rows[:2] == [("1", "a", "110", None), ("2", None, "11.10", None)]
    assert [row[3] for row in rows[2:]] == ["malformed_row"] * 3


def test_partitioned_parquet_with_numbers():
    for code in "0110", "a%2Fb":
        Path(f"t/code={code}").mkdir(parents=True)
        parquet.write_table(pa.table({"id": [1e15], "text": ["a"]}), f"t/code={code}/part.parquet")
    assert read("t") == [("1" + "0" * 15, "a", code, None) for code in ("0110", "a/b")]


def test_a_workbook_reads_as_it_is_shown():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the code", "text"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Title"],
        [],
        ["Id", "Text", "Code"],
        [1, "a", 110],
        [],
        [2.0, "b", 110.0],
        [3, 7, 111011],
        [4, "d", "#N/A"],
    ):
        sheet.append(row)
    sheet["C4"].number_format, sheet["C7"].number_format = "0000", r"00\-0000.00"
    book.save("t.xlsx")
    rows = read("t.xlsx")
    assert rows[:3] == [
        ("1", "a", "0110", None),
        ("2", "b", "110", None),
        ("3", "7", "11-1011.00", None),
    ]
    assert rows[3][3] == "cell_error"
    book.copy_worksheet(sheet)
    book.save("t.xlsx")
    with pytest.raises(UserError, match="several sheets"):
        read("t.xlsx")


@pytest.mark.parametrize(
    "name",
    ["t.parquet", "t.xlsx", "t.csv.gz", "t.jsonl", "t.sav", "t.xls", "t.ods", "t.csv.zst", "t.orc"],
)
def test_an_unreadable_file_is_named(name):
    with pytest.raises(UserError, match=name):
        read(saved("not what it says\n", name))


@pytest.mark.parametrize(
    "date",
    [
        "2020-12-31",
        "31.12.2020",
        "31/12/2020",
        "12/31/2020",
        "31 Dec 2020",
        "2020",
        datetime.datetime(2020, 12, 31),
    ],
)
def test_code_book_dates(date):
    write_csv("b.csv", [("1", "One", date)], ("code", "title", "Valid_To"))
    assert read_codebook("b.csv", "code,title", "utf-8").entries["1"][0].valid_to == "2020-12-31"


def test_an_ambiguous_date_is_refused():
    write_csv("b.csv", [("1", "One", "01/02/2020")], ("code", "title", "valid_to"))
    with pytest.raises(UserError, match="day first or month first"):
        read_codebook("b.csv", "code,title", "utf-8")


def test_labels_that_a_spreadsheet_damaged_are_pointed_out(run):
    codes = ["2221", "7212", "5120", "2341", "3112", "110", "Nov-11"]
    run.train([(code, "text", code) for code in codes], *QUICK)
    assert "spreadsheet; save codes as text (2): 110, Nov-11" in run.log


@pytest.mark.parametrize("last", ["9", "9.0", '"9"'])
def test_whole_numbers_in_json_read_the_same_whatever_follows_them(last):
    ids = ["12", "-0", "-7", str(2**63 - 1), last]
    content = "".join(f'{{"id": {id}, "text": "a", "code": 110}}\n' for id in ids)
    rows = read(saved(content, "t.jsonl"))
    assert [row[0] for row in rows] == ["12", "0", "-7", str(2**63 - 1), "9"]
