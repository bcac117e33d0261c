import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from pages import WORDS, scan, write_pdf
from PIL import Image
from support import QUICK, read_json, read_rows

from genreconf.cli import main
from genreconf.features import kinds, layout
from genreconf.inputs.documents import parser_pool, parsing
from genreconf.inputs.documents.base import File, Parsed


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for genre in WORDS:
        for number in range(10):
            write_pdf(folder / "sorted" / genre / f"{number}.pdf", genre, number)
    assert not main(["featurise", str(folder / "sorted"), "--out", str(folder / "parsed")])
    assert not main(["train", str(folder / "parsed"), "--model", str(folder / "model")])
    return folder


def test_the_papers_comparison_of_features(run, archive):
    options = (
        "--features",
        "image,style,words",
        "--learner",
        "bayes,complement,neighbours,linear,forest",
    )
    printed = run(
        "evaluate",
        archive / "parsed",
        *options,
        "--reliability",
        "none",
        "--folds",
        2,
        "--out",
        "out",
    )
    metrics = read_json("out/metrics.json")
    assert len(metrics["classifiers"]) == 15
    assert all(own["accuracy"] > 0.85 for own in metrics["classifiers"].values())
    assert [name.split("/")[1] for name in metrics["compared"]] == ["image", "style", "words"]
    assert printed.count("rows are true") == 3
    assert Path("out/lowest_confusion_by_features.csv").exists()


def test_scans_and_text_files_are_classified_by_what_they_have(run, archive):
    Path("new").mkdir()
    for genre, ending, turn, dots in (
        ("letter", "tif", 90, 200),
        ("form", "png", 182, 100),
        ("slides", "JPG", 0, 72),
    ):
        page = scan(write_pdf(Path(f"{genre}.pdf"), genre, 99), dots)
        page.rotate(turn, Image.BILINEAR, expand=True, fillcolor=255).save(f"new/{genre}.{ending}")
        Path(f"new/{genre}.txt").write_text(parsing.parse(File(f"{genre}.pdf", "pdf")).text)
    run("predict", "new", "--model", archive / "model", "--out", "out.csv")
    rows = read_rows("out.csv")
    assert [row["predicted"] for row in rows] == [row["id"].partition(".")[0] for row in rows]
    assert len(rows) == 6


def test_turning_a_page_hardly_changes_its_descriptors(archive):
    def described(page):
        return np.frombuffer(layout.describe(page), np.uint8).astype(int)

    page, other = (scan(archive / "sorted" / genre / "0.pdf") for genre in ("letter", "form"))
    assert (len(described(page)), layout.GRID**2) == (kinds.IMAGE_BYTES, kinds.GRID_BYTES)
    apart = abs(described(page) - described(other)).mean()
    for turn in 90, 180, 270:
        assert abs(described(page) - described(page.rotate(turn, expand=True))).mean() < apart / 10


def test_each_bad_file_is_one_rejected_row(run, archive):
    good = (archive / "sorted/form/0.pdf").read_bytes()
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%b) /U (%b) >> /Root" % (
        b"o" * 32,
        b"u" * 32,
    )
    files = {
        "cut.pdf": (good[: len(good) // 2], "damaged_file"),
        "empty.pdf": (b"", "empty_file"),
        "latin.txt": ("Köchin".encode("cp1252"), "wrong_encoding"),
        "locked.pdf": (good.replace(b"/Root", lock), "locked_file"),
        "old.doc": (b"x", "wrong_format"),
        "page.djvu": (b"AT&TFORM\0", "unsupported_format"),
        "text.pdf": (b"hello", "wrong_format"),
    }
    Path("in").mkdir()
    for name, (content, _) in (files | {".DS_Store": (b"x", ""), "Thumbs.db": (b"x", "")}).items():
        Path("in", name).write_bytes(content)
    blank = pypdfium2.PdfDocument.new()
    blank.new_page(14_000, 14_000)
    blank.save("in/vast and blank.pdf")
    run("predict", "in", "--model", archive / "model", "--out", "out.csv")
    assert "Passed over 2 stray files" in run.log
    assert [(row["id"], row["status"], row["reason"]) for row in read_rows("out.csv")] == [
        *((name, "rejected", reason) for name, (_, reason) in files.items()),
        ("vast and blank.pdf", "review", "no_text"),
    ]


@pytest.mark.parametrize(
    ("fault", "reason"), [(signal.SIGSTOP, "timed_out"), (signal.SIGSEGV, "parser_crashed")]
)
def test_a_parser_that_hangs_or_crashes_costs_one_file(archive, monkeypatch, fault, reason):
    request = File(str(archive / "sorted/form/0.pdf"), "pdf")
    parser_pool.stop_idle()
    sound = parser_pool.parse(request)
    parser = parser_pool._IDLE.get()
    monkeypatch.setattr(parser.connection, "send", lambda _: os.kill(parser.process.pid, fault))
    parser_pool._IDLE.put(parser)
    with monkeypatch.context() as patch:
        patch.setattr(parser_pool, "TIME_LIMIT", 1)
        assert parser_pool.parse(request) == Parsed(reason=reason)
    assert parser_pool.parse(request) == sound


def test_featurise_parses_only_new_and_changed_files(run, archive):
    shutil.copytree(archive / "sorted", "sorted")
    run("featurise", "sorted", "--out", "parsed")
    os.remove("sorted/form/0.pdf")
    write_pdf(Path("sorted/form/1.pdf"), "form", 50)
    write_pdf(Path("sorted/form/new.pdf"), "form", 51)
    run("featurise", "sorted", "--out", "parsed")
    assert "Parsing 2 new or changed files; 28 are unchanged" in run.log
    for source, model in ("sorted", "a"), ("parsed", "b"):
        run("train", source, "--model", model, "--features", "words+image", *QUICK)
    assert read_json("a/model.json") == read_json("b/model.json")
