"""A folder as an archivist gets it: files of every kind, archives, odd names; and sorting it."""

import io
import os
import struct
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pypdfium2
import pytest
from accessions import FORM, LETTER, SAID, TEXTS, featurised, parse, reasons, train_genres, tree
from pages import WORDS, image_of, pdf_of, typed, write_files, zip_of
from PIL import Image
from support import read_rows

from genreconf.inputs.documents import containers
from genreconf.inputs.documents.base import Parsed
from genreconf.locations import Location
from genreconf.storage.pictures import add_thumbnails
from genreconf.storage.sheets import write_sheet


@pytest.fixture(scope="module")
def genres(tmp_path_factory):
    return train_genres(tmp_path_factory.mktemp("genres"))


@pytest.mark.parametrize("extension", TEXTS)
def test_a_format_is_read_with_or_without_its_extension(tmp_path, extension):
    for named in extension, "":
        parsed = parse(tmp_path, TEXTS[extension], named)
        assert parsed.evidence == "text"
        assert parsed.text.strip().replace("ö", "").endswith("Die Kchin thanks you")
        assert ("ö" in parsed.text) == (extension != "pdf")
        assert "<" not in parsed.text


@pytest.mark.parametrize("extension", ["txt", "md", "html"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_is_read_as_notepad_saves_it(tmp_path, extension, encoding):
    assert parse(tmp_path, f"{SAID}\r\n".encode(encoding), extension).text.strip() == SAID


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
@pytest.mark.parametrize("mode", ["1", "P", "I;16", "CMYK", "LAB", "RGBA"])
def test_an_image_of_any_mode_and_shape_is_no_fault(tmp_path, mode, size):
    assert parse(tmp_path, image_of(Image.new(mode, size))) == Parsed(
        "", evidence="image", format="tiff", pages=1
    )


def test_every_image_format_gives_the_same_page_under_any_name(run):
    page = typed("Dear Sir, thank you for your note").resize((496, 700))
    formats = "PNG", "BMP", "GIF", "JPEG2000", "WEBP", "PPM", "TIFF"
    files = {f"{name}.jpg": image_of(page, format=name, lossless=True) for name in formats}
    rows = featurised(run, files | {"unnamed": files["PNG.jpg"]}, "--no-ocr")
    assert len(rows) == 8
    assert len({row["_image"] or row["id"] for row in rows.values()}) == 1


def test_every_file_but_litter_has_a_row(run):
    files = {"a.pdf": TEXTS["pdf"], "b.pdf": TEXTS["pdf"], "song.mp3": b"ID3\3\0\0\0"}
    files |= {".hidden.txt": LETTER, "_notes/README": LETTER, "cut.docx": TEXTS["docx"][:300]}
    litter = ".DS_Store", "Thumbs.db", "~$letter.docx", "__MACOSX/._a.pdf", "sub/desktop.ini"
    os.mkdir("in")
    os.symlink("nowhere", "in/link.pdf")
    assert reasons(featurised(run, files | dict.fromkeys(litter, b"\0"))) == {
        **dict.fromkeys(files),
        "song.mp3": "unsupported_format",
        "cut.docx": "damaged_file",
        "link.pdf": "unreadable_file",
    }


def test_names_in_latin_1_and_names_that_two_folders_share(run, genres):
    write_files("a", {"0001.txt": LETTER, os.fsdecode(b"K\xf6chin.txt"): LETTER})
    write_files("a", {"Köchin.txt": FORM})
    write_files("b", {"0001.txt": FORM})
    run("predict", "a", "b", "--model", genres, "--out", "out.csv", "--sort-into", "sorted")
    assert {row["id"]: row["predicted"] for row in read_rows("out.csv")} == {
        "a/0001.txt": "letter",
        "a/Köchin.txt": "../form",
        "a/Köchin (2).txt": "letter",
        "b/0001.txt": "../form",
    }
    assert tree("sorted")["letter/a/Köchin (2).txt"] == LETTER


def test_a_pdf_that_is_padded_or_filled_in_is_read(tmp_path):
    assert parse(tmp_path, TEXTS["pdf"] + bytes(80_000)) == parse(tmp_path, TEXTS["pdf"])
    field = b"<< /Subtype /Widget /FT /Tx /T (job) /V (Lighthouse keeper) /Rect [90 700 300 720] >>"
    form = pdf_of([None, "Job:"], catalog=b"/AcroForm << /Fields [4 0 R] >>", annotation=field)
    assert parse(tmp_path, form).text.split() == ["Job:", "Lighthouse", "keeper"]


def test_a_pdf_that_only_wraps_its_content_goes_to_review(run, genres):
    notice = [None, LETTER.decode()]
    portfolio, stored = pypdfium2.PdfDocument(pdf_of(notice)), io.BytesIO()
    portfolio.new_attachment("inside.pdf").set_data(TEXTS["pdf"])
    portfolio.save(stored)
    built = pdf_of(notice, catalog=b"/NeedsRendering true /AcroForm << /Fields [] /XFA [] >>")
    write_files("in", {"1.pdf": pdf_of(notice), "2.pdf": stored.getvalue(), "3.pdf": built})
    run("predict", "in", "--model", genres, "--out", "out.csv")
    assert [(row["status"], row["reason"]) for row in read_rows("out.csv")] == [
        ("auto", ""),
        ("review", "wrapper"),
        ("review", "wrapper"),
    ]


def test_each_member_of_an_archive_has_a_row(run):
    deepest = zip_of({"3.txt": LETTER, "4.zip": zip_of({"4.txt": LETTER})})
    inner = zip_of({"2.docx": TEXTS["docx"], "3.zip": deepest})
    broken = zip_of({"bad.txt": LETTER, "good.txt": FORM}, zipfile.ZIP_STORED)
    files = {
        "letter/box.zip": zip_of({"a/1.pdf": TEXTS["pdf"], "2.zip": inner, "a/.DS_Store": b"x"}),
        "unnamed": zip_of({"form/1.txt": FORM}),
        "broken.zip": broken.replace(b"dear", b"deer"),
        "cut.zip": inner[:-30],
        "empty.zip": zip_of({}),
        "lzma.zip": zip_of({"1.txt": LETTER}, zipfile.ZIP_LZMA),
    }
    rows = featurised(run, files | {f"{n}.pdf": TEXTS["pdf"] for n in range(3)})
    assert reasons(rows) == {
        **dict.fromkeys(["0.pdf", "1.pdf", "2.pdf", "unnamed/form/1.txt", "broken.zip/good.txt"]),
        "letter/box.zip/a/1.pdf": None,
        "letter/box.zip/2.zip/2.docx": None,
        "letter/box.zip/2.zip/3.zip/3.txt": None,
        "letter/box.zip/2.zip/3.zip/4.zip": "too_deep",
        "broken.zip/bad.txt": "damaged_file",
        "cut.zip": "damaged_file",
        "empty.zip": "empty_file",
        "lzma.zip/1.txt": "unsupported_format",
    }
    assert rows["letter/box.zip/2.zip/2.docx"]["text"].strip() == SAID
    assert [rows[id]["label"] for id in ("letter/box.zip/a/1.pdf", "unnamed/form/1.txt")] == [
        "letter",
        "form",
    ]


def claiming(archive, size):
    """The archive, with each member listed as unpacking to this size."""
    head, *entries = archive.split(b"PK\1\2")
    return b"PK\1\2".join(
        [head, *(one[:20] + struct.pack("<I", size) + one[24:] for one in entries)]
    )


def endless():
    """An archive that lists a million members."""
    one = zip_of({"a": b""})
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    listed = one[start:end] * 1_000_000
    return one[:start] + listed + one[end : end + 12] + struct.pack("<IIH", len(listed), start, 0)


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (endless, ()),
        (lambda: claiming(zip_of(dict.fromkeys("abc", b"x")), 1 << 29), ()),
        (lambda: zip_of({"a.zip": claiming(zip_of(dict.fromkeys("abc", b"x")), 1 << 29)}), ()),
        (lambda: claiming(zip_of({"a": b"x"}), 3 << 30), ("a",)),
    ],
)
def test_an_archive_past_the_limits_is_refused_without_being_unpacked(tmp_path, make, names):
    size = (tmp_path / "a.zip").write_bytes(make())
    tracemalloc.start()
    listing = containers.list_members(
        containers.Address(Location(str(tmp_path / "a.zip")), ""), size
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert listing.members == [containers.Member(names, fault="too_large")]
    assert peak < 4 << 20


def test_a_word_file_that_would_unpack_past_the_limit_is_refused(tmp_path):
    assert parse(tmp_path, claiming(TEXTS["docx"], 1 << 29), "docx").reason == "too_large"


@pytest.mark.parametrize("source", ["in", "parsed"])
def test_sorting_copies_each_document_into_its_place(run, genres, source):
    files = {"box 1/a#b%20.txt": LETTER, "b.txt": FORM, "blank.txt": b" ", "bad.pdf": b"%PDF"}
    files["c.zip"] = zip_of({"../../out.txt": LETTER, "d.zip": zip_of({"d.txt": FORM})})
    featurised(run, files)
    printed = run("predict", source, "--model", genres, "--out", "o.csv", "--sort-into", "sorted")
    assert tree("sorted") == {
        "letter/box 1/a#b%20.txt": LETTER,
        "letter/c.zip/_../_../out.txt": LETTER,
        "..%2Fform/b.txt": FORM,
        "..%2Fform/c.zip/d.zip/d.txt": FORM,
        "review/blank.txt": b" ",
        "rejected/bad.pdf": b"%PDF",
    }
    assert "Copied 6 documents" in printed
    assert "_link" not in read_rows("o.csv")[0]
    assert os.stat("sorted/rejected/bad.pdf").st_mtime_ns == os.stat("in/bad.pdf").st_mtime_ns
    Path("sorted/rejected/bad.pdf").write_bytes(b"changed")
    assert tree("in") == files


def test_sorting_again_overwrites_nothing_and_files_nothing_twice(run, genres):
    write_files("in", {"a.txt": LETTER, "b.txt": LETTER, "blank.txt": b" "})
    command = "predict", "in", "--model", genres, "--out", "out.csv", "--sort-into"
    run(*command, "sorted")
    Path("sorted/letter/b.txt").write_bytes(b"a person's notes")
    Path("sorted/review/blank.txt").rename("sorted/letter/blank.txt")
    before = tree("sorted")
    printed = run(*command, "sorted")
    assert tree("sorted") == before | {"letter/b (2).txt": LETTER}
    assert "1 were there already" in printed
    assert "1 were filed under another heading" in printed
    assert "overlaps the input" in run.refuses(*command, "in/sorted")
    Path("table.csv").write_text("text\ndear\n")
    assert "is a table" in run.refuses("predict", "table.csv", *command[2:], "sorted")


def test_a_sheet_shows_each_document_and_keeps_its_cells(run):
    rows = featurised(run, {"a b.pdf": TEXTS["pdf"], "c.zip": zip_of({"d.txt": LETTER})})
    cells = [("0110", "=1+1"), ("b", "_x000D_")]
    table = pa.Table.from_pylist([{"id": id, "text": text} for id, text in cells])
    write_sheet(Path("sheet.xlsx"), table, {})
    plain = list(openpyxl.load_workbook("sheet.xlsx").active.values)
    shown = [{"link": row["_link"], "thumbnail": row["_thumbnail"]} for row in rows.values()]
    add_thumbnails(Path("sheet.xlsx"), pa.Table.from_pylist(shown))
    sheet = openpyxl.load_workbook("sheet.xlsx").active
    assert [(row[0], row[3]) for row in sheet.values] == plain
    assert sheet.auto_filter.ref == "A1:D3"
    assert (sheet["D2"].data_type, sheet["D2"].number_format) == ("s", "@")
    assert [sheet[cell].hyperlink.target for cell in ("C2", "C3")] == [
        Path("in", name).absolute().as_uri() for name in ("a b.pdf", "c.zip")
    ]
    with zipfile.ZipFile("sheet.xlsx") as book:
        pictures = [book.read(name) for name in book.namelist() if "/media/" in name]
    assert pictures == [rows["a b.pdf"]["_thumbnail"]]


def test_a_nights_sheet_of_documents_is_filled_in_and_read_back(run):
    for genre, words in WORDS.items():
        write_files(f"old/{genre}", {f"{n}.pdf": pdf_of([None, f"{words} {n}"]) for n in range(3)})
    write_files("new", {"a.pdf": pdf_of([None, *[WORDS["form"]] * 40]), "b.docx": TEXTS["docx"]})
    table = '[nightly]\nhome = "home"\ntraining = ["old"]\ninbox = "new"\ncorrections = "back"\n'
    Path("night.toml").write_text('learner = "bayes"\n' + table)
    run("nightly", "--config", "night.toml", "--date", "2025-01-01")
    (path,) = Path("home").rglob("review.xlsx")
    assert "xl/media/image1.jpeg" in zipfile.ZipFile(path).namelist()
    book = openpyxl.load_workbook(path)
    names = [cell.value for cell in book.active[1]]
    for cells in book.active.iter_rows(min_row=2):
        row = dict(zip(names, cells, strict=True))
        assert row["file"].hyperlink.target.endswith("/new/" + row["id"].value)
        assert 0 < len(row["text"].value) < 400
        row["decision"].value = "form"
    os.mkdir("back")
    book.save("back/review.xlsx")
    run("nightly", "--config", "night.toml", "--date", "2025-01-02")
    (path,) = Path("home/runs/2025-01-02").rglob("predictions.parquet")
    assert [row["decided_by"] for row in read_rows(path)] == ["person", "person"]
