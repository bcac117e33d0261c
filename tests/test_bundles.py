"""Files that hold several documents."""

import random
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import WORDS, image_of, pdf_of, typed, write_files
from support import read_rows

from genreconf.cli import main
from genreconf.inputs.documents import parsing
from genreconf.inputs.documents.base import File
from genreconf.inputs.documents.featurised import _without_ocr
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.documents.sampled import STRETCHES, Leaf, from_json
from genreconf.prediction.mixed_genres import AnsweredLeaf, mixed_genres


def lines_of(genre, draw):
    count, length = {"letter": (30, 12), "slides": (6, 4), "form": (14, 2)}[genre]
    words = WORDS[genre].split()
    return [" ".join(draw.choices(words, k=length)) for _ in range(count + draw.randrange(4))]


def bundle(*parts, seed=1000):
    """A PDF with so many pages of each genre in turn."""
    draw = random.Random(seed)
    return pdf_of(*([None, *lines_of(genre, draw)] for genre, pages in parts for _ in range(pages)))


def leaves_of(folder, content, **reading):
    (folder / "file").write_bytes(content)
    parsed = parsing.parse(File(str(folder / "file"), "", reading=Reading(**reading)))
    assert parsed.reason is None
    return parsed.leaves


FILES = {
    "appendix.pdf": bundle(("letter", 36), ("form", 4)),
    "box.pdf": bundle(("letter", 12), ("slides", 10), ("form", 9)),
    "front.pdf": bundle(("form", 1), ("letter", 30)),
    "long.pdf": bundle(("letter", 40)),
    "pair.pdf": bundle(("letter", 2), ("slides", 1)),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    for genre in WORDS:
        files = {f"{n}.pdf": bundle((genre, 1 + n % 3), seed=n) for n in range(40)}
        write_files(folder / "sorted" / genre, files)
    write_files(folder / "new", FILES)
    assert not main(["featurise", str(folder / "sorted"), "--out", str(folder / "parsed")])
    assert not main(["train", str(folder / "parsed"), "--model", str(folder / "model")])
    return folder


def test_a_file_of_several_genres_goes_to_review_with_its_pages(run, archive):
    run("predict", archive / "new", "--model", archive / "model", "--out", "out.csv")
    rows = {row["id"]: row for row in read_rows("out.csv")}
    assert {id: row["genres_by_page"] for id, row in rows.items()} == {
        "appendix.pdf": "",
        "box.pdf": "letter: 1-11 | slides: 16-20 | form: 24-29",
        "front.pdf": "form: 1 | letter: 2-29",
        "long.pdf": "",
        "pair.pdf": "letter: 1-2 | slides: 3",
    }
    for row in rows.values():
        is_mixed = (row["status"], row["reason"]) == ("review", "mixed_genres")
        assert is_mixed == bool(row["genres_by_page"])
    assert rows["appendix.pdf"]["status"] == rows["long.pdf"]["status"] == "auto"


def test_a_featurised_folder_and_spark_give_the_same_rows(run, archive, spark):
    run("featurise", archive / "new", "--out", "parsed")
    model = "--model", archive / "model"
    run("predict", archive / "new", *model, "--out", "direct.csv")
    run("predict", "parsed", *model, "--out", "stored.csv")
    run("predict", "parsed", *model, "--out", "spark.csv", "--engine", "spark")
    assert read_rows("direct.csv") == read_rows("stored.csv") == read_rows("spark.csv")


def test_a_nightly_job_shows_the_pages_and_keeps_the_file_in_review(run, archive):
    write_files("new", FILES)
    table = f'[nightly]\nhome = "home"\ntraining = ["{archive / "parsed"}"]\ninbox = "new"\n'
    Path("night.toml").write_text(table + 'corrections = "back"\naudit_size = 0\n')
    for date in "2025-01-01", "2025-01-02":
        run("nightly", "--config", "night.toml", "--date", date)
        (path,) = Path("home/runs", date).rglob("review.xlsx")
        names, *values = openpyxl.load_workbook(path).active.values
        rows = [dict(zip(names, row, strict=True)) for row in values]
        (pair,) = (row for row in rows if row["id"] == "pair.pdf")
        assert pair["reason"] == "mixed_genres"
        assert pair["genres by page"] == "letter: 1-2 | slides: 3"
        for file in Path("new").iterdir():  # The second night has only the stored records.
            file.unlink()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 300))
def test_the_leaves_stand_for_the_whole_file_and_none_for_a_large_part(tmp_path_factory, pages):
    content = pdf_of(*[[None, "It was agreed to mend the roof of the hall before winter."]] * pages)
    leaves = from_json(leaves_of(tmp_path_factory.mktemp("file"), content))
    numbers = [leaf.page for leaf in leaves]
    assert numbers == sorted(set(numbers))
    assert len(leaves) <= Reading().pages + STRETCHES
    assert sum(leaf.share for leaf in leaves) == pytest.approx(1)
    assert pages <= 12 or max(leaf.share for leaf in leaves) < 1 / STRETCHES


@pytest.mark.parametrize(
    ("genres", "confidence", "aspect", "expected"),
    [
        ("aaaab", 0.9, 0.7, "a: 1-4 | b: 5"),
        ("aaaab", 0.8, 0.7, None),
        ("aab", 0.8, 0.7, "a: 1-2 | b: 3"),
        ("aab", 0.65, 0.7, None),
        ("aab", 0.65, 1.3, "a: 1-2 | b: 3"),  # On other paper.
        ("aba", 0.9, 0.7, None),  # The document goes on behind it.
        ("aba", 0.999, 0.7, "a: 1 | b: 2 | a: 3"),
        ("a" * 18 + "bb", 0.999, 0.7, None),
        ("a" * 18 + "bc", 0.999, 0.7, "a: 1-18 | b: 19 | c: 20"),
        ("a" * 16 + "bbbb", 0.999, 0.7, "a: 1-16 | b: 17-20"),
        ("", 0.999, 0.7, None),
    ],
)
def test_what_is_surely_another_genre_and_more_than_an_appendix(
    genres, confidence, aspect, expected
):
    answered = []
    for page, genre in enumerate(genres, 1):
        leaf = Leaf("", None, "text", page, 1 / len(genres), len(genres), 0.7)
        other = AnsweredLeaf(leaf._replace(aspect=aspect), genre, confidence)
        answered.append(AnsweredLeaf(leaf, genre, 0.99) if genre == "a" else other)
    assert mixed_genres(answered, "a", 0.99) == expected


def test_scanned_leaves_are_read_past_blank_backs_and_as_the_reading_says(tmp_path):
    letter, form = (typed(*lines_of(genre, random.Random(0))) for genre in ("letter", "form"))
    content = image_of(letter, typed(), form)
    stored = leaves_of(tmp_path, content)
    first, last = from_json(stored)
    assert (first.page, last.page, last.evidence) == (1, 3, "ocr")
    assert set(last.text.split()) & set(WORDS["form"].split())
    assert _without_ocr(stored) == leaves_of(tmp_path, content, ocr=False)
    assert leaves_of(tmp_path, content, version=2, ocr=False) is None


def test_scans_behind_typed_pages_are_sampled(tmp_path):
    draw = random.Random(0)
    pages = [[None, *lines_of("letter", draw)]] * 6 + [[typed(*lines_of("form", draw))]] * 2
    leaves = from_json(leaves_of(tmp_path, pdf_of(*pages), ocr=False))
    assert [leaf.evidence for leaf in leaves][-2:] == ["text", "image"]


def test_a_broken_page_far_into_a_file_does_not_reject_it(tmp_path):
    content = bundle(("letter", 9))
    broken = content.replace(b"/Count 9", b"/Count 30")
    assert broken != content
    assert max(leaf.page for leaf in from_json(leaves_of(tmp_path, broken))) <= 9
