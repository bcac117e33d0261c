"""What Spark writes reads as written, and Spark reads what the local engine does."""

import pandas as pd
import pytest
from reading import read, records, saved

from genreconf.errors import UserError

pytestmark = pytest.mark.usefixtures("run")

TEXTS = ['nurse "ward" care', '12" truck, lorry', '12"', "a\\\\b", 'a\\"b', "dir, c:\\", "a\nb"]
ROWS = [(str(n), text, f"01{n % 2}") for n, text in enumerate(TEXTS)]
SCHEMA = "id string, text string, code string"


def on_both_engines(*inputs):
    found = read(*inputs)
    assert found == read(*inputs, engine="spark")
    return sorted(row[:3] if row[3] is None else row for row in found)


def test_folders_of_csv(spark, tmp_path):
    frame = spark.createDataFrame(ROWS, SCHEMA)
    frame.write.csv(str(tmp_path / "a"), header=True)
    saved("", "a/part-00009-empty-c000.csv")
    assert on_both_engines("a") == ROWS
    options = {"header": True, "escape": '"', "compression": "gzip"}
    frame.coalesce(1).write.partitionBy("code").csv(str(tmp_path / "b"), **options)
    assert sorted(row[:3] for row in read("b")) == ROWS


def test_a_folder_of_json_whose_parts_lack_columns(spark, tmp_path):
    rows = [("1", None, "a"), ("2", "nurse", "b")]
    for part in [], rows[:1], rows[1:]:
        spark.createDataFrame(part, SCHEMA).coalesce(1).write.json(str(tmp_path / "a"), "append")
    assert on_both_engines("a") == rows
    with pytest.raises(UserError, match="no column 'txet'"):
        read("a", text=["txet"])


def test_other_formats_and_stray_quotes():
    frame = pd.DataFrame(ROWS, columns=["id", "text", "code"])
    saved('id\ttext\tcode\n7\t"\t1\n8\ta\t1\n9\t"\t1\n'.encode("utf-16"), "in/a.txt")
    frame[:2].to_stata("in/b.dta")
    frame[2:4].to_excel("in/c.xlsx", engine="openpyxl")
    frame[4:6].to_json("in/d.json", orient="records")
    frame[6:].to_csv("in/e.csv.zip")
    assert on_both_engines("in") == [*ROWS, ("7", '"', "1"), ("8", "a", "1"), ("9", '"', "1")]


def test_a_view_with_dotted_names_grouped_numbers_and_no_ids(spark):
    spark.sql(
        "create or replace temporary view v as select distinct string(id % 293) as `job.title`, "
        "'c' as code, if(id % 293 = 7, '1.000.000', '2.500') as w from range(0, 3000, 1, 5)"
    )
    rows = records("table:v", text=["job.title"], weight="w")
    assert sorted(int(row["id"]) for row in rows) == list(range(1, 294))
    weights = {str(n): 10**6 if n == 7 else 2500 for n in range(293)}
    assert {row["text0"]: row["weight"] for row in rows} == weights
