"""The record of an accession: each file's facts, its duplicates, and where it was filed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from accessions import (
    FORM,
    LETTER,
    TEXTS,
    column,
    featurised,
    mail,
    mailbox_of,
    sort_files,
    train_genres,
    tree,
)
from pages import image_of, pdf_of, write_files, zip_of
from PIL import Image
from pyarrow import fs
from support import QUICK, read_rows

from genreconf import locations
from genreconf.inputs.documents import folder, parser_pool
from genreconf.locations import Location
from genreconf.storage import models

COPIES = {
    "b.txt": LETTER,
    "a.zip": zip_of({"z.txt": LETTER, "form.txt": FORM, "y.txt": LETTER}),
    "c.mbox": mailbox_of(mail("dear", [("form.txt", FORM)])),
    "failed download.pdf": LETTER,
}


@pytest.fixture(scope="module")
def genres(tmp_path_factory):
    return train_genres(tmp_path_factory.mktemp("genres"))


def test_each_row_has_its_files_format_and_pages(run, genres):
    files = {
        f"misnamed {format}.doc": content for format, content in TEXTS.items() if format != "md"
    }
    files |= {"long": pdf_of(*[[None, LETTER.decode()]] * 9), "a.md": TEXTS["md"], "README": FORM}
    files |= {"fax": image_of(*[Image.new("1", (9, 9))] * 8), "song.mp3": b"ID3\0", "none.pdf": b""}
    rows = sort_files(run, genres, files)
    assert {id: (row["format"], row["pages"]) for id, row in rows.items()} == {
        **{f"misnamed {format}.doc": (format, None) for format in TEXTS if format != "md"},
        "misnamed pdf.doc": ("pdf", 1),
        "long": ("pdf", 9),
        "fax": ("tiff", 8),
        "a.md": ("md", None),
        "README": ("txt", None),
        "song.mp3": ("mp3", None),
        "none.pdf": (None, None),
    }
    names = ["sha256", "bytes", "format", "pages", "duplicate_of", "filed_as", "evidence"]
    assert list(rows["long"])[-7:] == names


def test_duplicates_name_the_lowest_id_and_are_parsed_once(run, genres, monkeypatch):
    parsed_files, parse = [], parser_pool.parse
    monkeypatch.setattr(parser_pool, "parse", lambda file: parsed_files.append(file) or parse(file))
    rows = sort_files(run, genres, COPIES)
    assert list(column(rows, "duplicate_of").items()) == [
        ("a.zip/z.txt", "a.zip/y.txt"),
        ("a.zip/form.txt", None),
        ("a.zip/y.txt", None),
        ("b.txt", "a.zip/y.txt"),
        ("c.mbox/1", None),
        ("c.mbox/1/form.txt", "a.zip/form.txt"),
        ("failed download.pdf", "a.zip/y.txt"),
    ]
    assert sorted(file.extension for file in parsed_files) == ["eml", "pdf", "txt", "txt"]
    assert [rows[id]["reason"] for id in ("b.txt", "failed download.pdf")] == ["", "wrong_format"]
    monkeypatch.setattr(folder, "_MAX_SHARED_BYTES", 0)
    assert sort_files(run, genres, {}) == rows


def test_the_record_depends_on_neither_order_nor_source_nor_engine(run, genres, spark):
    rows = sort_files(run, genres, COPIES)
    run("predict", "in/[f]*", "in/[c]*", "in/[ab]*", "--model", genres, "--out", "b.parquet")
    reordered = {row["id"]: row for row in read_rows("b.parquet")}
    assert column(reordered, "duplicate_of") == column(rows, "duplicate_of")
    featurised(run, {})
    assert sort_files(run, genres, {}, source="parsed") == rows
    assert sort_files(run, genres, {}, "--engine", "spark") == rows


def test_a_mailbox_in_a_remote_store_is_sorted(run, genres, monkeypatch):
    monkeypatch.setattr(locations, "_connect", lambda root: (fs.LocalFileSystem(), ""))
    assert sort_files(run, genres, COPIES, source=f"hdfs://{Path.cwd()}/in") == sort_files(
        run, genres, {}
    )


def test_featurise_keeps_duplicates_up_to_date(run):
    featurised(run, {"b.txt": LETTER, "c.txt": LETTER})
    rows = featurised(run, {"a.txt": LETTER})
    assert "Parsing 1 new or changed files; 2 are unchanged" in run.log
    assert column(rows, "_duplicate_of") == {"a.txt": None, "b.txt": "a.txt", "c.txt": "a.txt"}


def test_filed_as_follows_a_copy_that_was_numbered_or_moved(run, genres):
    write_files("sorted", {"letter/a.txt": b"another file", "memo/a.txt": b"and another"})
    assert sort_files(run, genres, {"a.txt": LETTER})["a.txt"]["filed_as"] == "letter/a (2).txt"
    os.rename("sorted/letter/a (2).txt", "sorted/memo/a (2).txt")
    assert sort_files(run, genres, {})["a.txt"]["filed_as"] == "memo/a (2).txt"


def test_a_file_that_has_changed_since_it_was_read_is_not_filed(run, genres):
    featurised(run, {"a.txt": LETTER, "b.txt": FORM})
    Path("in/a.txt").write_bytes(FORM)
    os.remove("in/b.txt")
    printed = run("predict", "parsed", "--model", genres, "--out", "o.csv", "--sort-into", "sorted")
    assert [row["filed_as"] for row in read_rows("o.csv")] == ["", ""]
    assert "1 were not copied, because they have changed" in printed
    assert "1 could not be copied" in printed
    assert not tree("sorted")


def test_the_draft_of_a_killed_run_is_cleared(run, genres):
    os.mkdir("sorted")
    killed = (
        "import os; from genreconf.storage.drafts import Location, draft_folder\n"
        "with draft_folder(Location.of('sorted')) as draft: (draft / 'copy').touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert os.listdir("sorted")
    sort_files(run, genres, {"a.txt": LETTER})
    assert os.listdir("sorted") == ["letter"]


@pytest.mark.parametrize("source", ["sorted", "parsed"])
def test_a_sorted_folder_is_a_training_set(run, genres, source):
    files = {
        f"{n}.eml": mail(f"{LETTER.decode()} {n}", [("f.txt", FORM + b" %d" % n)]) for n in range(3)
    }
    sort_files(run, genres, files | {"blank.txt": b" ", "bad.pdf": b"%PDF"})
    write_files("sorted", {"review (genre)/a.txt": b"a fine novel", "review/b.txt": b"undecided"})
    write_files("sorted", {".genreconf-draft-1/files/copy": LETTER})
    run("featurise", "sorted", "--out", "parsed")
    labelled = [row["label"] for row in read_rows("parsed/records.parquet") if row["label"]]
    assert sorted(labelled) == ["../form"] * 3 + ["letter"] * 3 + ["review"]
    run("train", source, "--model", "model", *QUICK)
    write_files("new", {"1.txt": FORM, "2.txt": LETTER, "3.txt": b"a fine novel"})
    run("predict", "new", "--model", "model", "--out", "new.csv")
    assert [row["predicted"] for row in read_rows("new.csv")] == ["../form", "letter", "review"]
    assert len(models.load(Location.of("model")).classes) == 3
