"""What is written stays text, harms no earlier file, and leaves nothing behind."""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read
from support import QUICK, read_rows, write_csv

from genreconf.locations import Location
from genreconf.storage import sheets, tables

pytestmark = pytest.mark.usefixtures("run")

ROWS = [(1, "nurse", "=1+1"), (2, "cook", "-0004"), (3, "baker", "0110")]
PREDICT = "predict", "train.csv", "--model", "model", "--out"
CONFUSION = "confusion", "train.csv", "--label", "code", "--predicted", "code", "--out", "results"


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def drafts():
    return list(Path().rglob(".genreconf-draft-*"))


def test_formulas_are_text_in_csv_and_exact_elsewhere(run):
    run.train(ROWS, *QUICK)
    for name, first in ("o.csv", "'=1+1"), ("o.jsonl", "=1+1"), ("o.parquet", "=1+1"):
        run(*PREDICT, name, "--keep", "code")
        found = [(row["predicted"], row["code"]) for row in read_rows(name)]
        assert found == [(code, code) for code in (first, "-0004", "0110")]
    run("confusion", "o.csv", "--label", "code", "--out", "results")
    assert {row["true"] for row in read_rows("results/counts.csv")} == {"'=1+1", "-0004", "0110"}


@given(st.lists(st.text("'=+-@ \t1a|.", max_size=5), min_size=1))
def test_our_csv_holds_no_formula_and_reads_back_as_it_was(texts):
    ids = list(map(str, range(len(texts))))
    tables.write(Path("o.csv"), [pa.table({"id": ids, "text": texts, "predicted": ids})])
    for row in read_rows("o.csv"):
        start = row["text"].lstrip()[:1]
        assert start not in ("=", "@")
        assert start not in ("+", "-") or not set(row["text"]) & set("a=@'")
    assert [row[1] for row in read("o.csv", label="predicted")] == texts


TEXT = st.none() | st.text(max_size=5) | st.text('"\\\n\x00a')
FLOAT = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(TEXT, FLOAT, st.none() | st.lists(TEXT, max_size=3), st.booleans())))
def test_json_lines_are_what_python_would_read_and_write(rows):
    types = [pa.string(), pa.float64(), pa.list_(pa.string()), pa.bool_()]
    schema = pa.schema(zip(['a "b"', "c", "d", "e"], types, strict=True))
    objects = [dict(zip(schema.names, row, strict=True)) for row in rows]
    tables.write(Path("o.jsonl"), [pa.Table.from_pylist(objects, schema)[1:]])
    found = list(map(json.loads, Path("o.jsonl").read_bytes().splitlines()))
    assert repr(found) == repr(objects[1:])


def test_a_sheet_for_people(run, monkeypatch):
    run.train(ROWS, *QUICK)
    for _ in range(2):
        run(*PREDICT, "o.xlsx")
    book = openpyxl.load_workbook("o.xlsx")
    columns = {cells[0].value: cells[1:] for cells in book.active.columns}
    found = [(cell.value, cell.data_type, cell.number_format) for cell in columns["predicted"]]
    assert found == [(code, "s", "@") for _, _, code in ROWS]
    assert [cell.value for cell in columns["text"]] == [text for _, text, _ in ROWS]
    assert 0 < columns["confidence"][0].value <= 1
    assert (book.active.freeze_panes, book.active.auto_filter.ref) == ("A2", "A1:J4")
    book.save("o.xlsx")
    assert "edited since" in run.refuses(*PREDICT, "o.xlsx")
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    assert "A sheet holds 2 rows" in run.refuses(*PREDICT, "large.xlsx")


@pytest.mark.parametrize(("old", "new"), [("\n", ',"notes"\n'), ("0110", "0111")])
def test_an_output_that_a_person_edited_is_kept(run, old, new):
    run.train(ROWS, *QUICK)
    for command, path in (
        ((*PREDICT, "o.csv"), Path("o.csv")),
        (CONFUSION, Path("results/counts.csv")),
    ):
        run(*command)
        run(*command)
        assert not list(path.parent.glob("*.bak"))
        fresh = path.read_text()
        path.write_text(fresh.replace(old, new))
        run(*command)
        (kept,) = path.parent.glob("*.bak")
        assert (path.read_text(), kept.read_text()) == (fresh, fresh.replace(old, new))
        assert kept.name in run.log


def test_modes_stay(run):
    run.train(ROWS, *QUICK)
    run(*PREDICT, "o.csv")
    for path in "o.csv", *Path("model").iterdir():
        os.chmod(path, 0o600)
    run.train(ROWS[1:], *QUICK)
    run(*PREDICT, "o.csv")
    assert {mode(path) for path in ["o.csv", *Path("model").iterdir()]} == {0o600}


WRITER = """
import sys
from genreconf.locations import Location
from genreconf.storage.publish import new_file

with new_file(Location.of("o.csv")) as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def writer():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as process:
        process.stdout.readline()
        yield process


def write_another():
    tables.write_file(Location.of("other.csv"), [pa.table({"a": [1]})])


def test_sigterm_leaves_no_draft():
    with writer() as process:
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not os.listdir()


def test_the_next_writer_clears_the_drafts_of_dead_ones_only():
    with writer() as process:
        write_another()
        assert len(drafts()) == 2  # The draft, and its lease.
        process.kill()
    for name in ".genreconf-draft-old", ".genreconf-draft-young":
        os.mkdir(name)
    os.utime(".genreconf-draft-old", (0, 0))
    write_another()
    assert [path.name for path in drafts()] == [".genreconf-draft-young"]


def test_uris_are_that_place_or_refused(run, tmp_path):
    for prefix in "file:", "file://", "FILE://localhost":
        assert Location.of(f"{prefix}{tmp_path}/a b") == Location.of("a b")
    assert Location.of((tmp_path / "a b").as_uri()) == Location.of("a b")
    assert Location.of("night:1.csv").parent == Location.of(".")
    for uri in "dbfs:/out/p.csv", "s3:/bucket/p.csv", "file://elsewhere/p.csv":
        assert "Cannot reach" in run.refuses(*PREDICT, uri)
    assert not os.listdir()


def test_a_bare_c_locale():
    write_csv("é.csv", [("Café", "Café"), ("Tea", "Café")], ("rôle", "predicted"))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "genreconf", "confusion", "é.csv", "--label", "rôle"]
    printed = subprocess.check_output([*command, "--out", "é"], env=os.environ | locale)
    assert "Café" in printed.decode()
