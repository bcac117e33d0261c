"""Scans: OCR, and all that a scanner adds to a document."""

import difflib
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pages import WORDS, image_of, pdf_of, scan, typed, write_files, write_pdf
from PIL import Image, ImageDraw, ImageOps
from support import ROOT, read_rows

from genreconf.cli import main
from genreconf.features import layout
from genreconf.inputs.documents import layers, parsing
from genreconf.inputs.documents.base import File
from genreconf.inputs.documents.reading import Reading
from genreconf.locations import Location
from genreconf.storage import models

STAMP = "Digitised by the Record Office on 3 May"
LINES = [
    "Minutes of the parish council",
    "The chairman opened the meeting",
    "and welcomed all who were present.",
    *["The accounts were read, and it was agreed to mend the roof."] * 20,
]
PAGE = typed(*LINES)
COVER = typed("RECORD OFFICE", "Accession 17, box 3", "Scanned by the reprographics unit", size=30)


@pytest.fixture
def parse(tmp_path):
    def parse(content, extension="", **reading):
        (tmp_path / "file").write_bytes(content)
        parsed = parsing.parse(File(str(tmp_path / "file"), extension, reading=Reading(**reading)))
        # These tests compare content across files.
        return parsed._replace(format=None, pages=None, leaves=None)

    return parse


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Scans of two genres, featurised, and a model of them."""
    folder = tmp_path_factory.mktemp("scans")
    for genre in "letter", "slides":
        for number in range(16):
            page = scan(write_pdf(folder / "page.pdf", genre, number), 90)
            write_files(folder / "sorted" / genre, {f"{number}.png": image_of(page, format="PNG")})
    assert not main(["featurise", str(folder / "sorted"), "--out", str(folder / "parsed")])
    options = "--model", str(folder / "model"), "--target-accuracy", "0.7"
    assert not main(["train", str(folder / "parsed"), *options])
    return folder


def distance(one, other):
    return abs(np.frombuffer(one, np.uint8).astype(int) - np.frombuffer(other, np.uint8)).mean()


@pytest.mark.parametrize("turn", [0, 2, 90, 180, 270])
def test_a_page_is_read_from_its_top_whichever_way_it_lies(parse, turn):
    parsed = parse(image_of(PAGE.rotate(turn, Image.BICUBIC, expand=True, fillcolor=255)))
    assert parsed.evidence == "ocr"
    wanted = "\n".join(LINES[:3])
    assert difflib.SequenceMatcher(None, parsed.text[: len(wanted)], wanted).ratio() > 0.95
    assert len(parsed.text) < 400


def test_other_languages_are_read_with_their_accents(parse):
    lines = "Sehr geehrte Frau Müller, Grüße", "Procès-verbal de la séance", "Příloha k žádosti"
    text = parse(image_of(typed(*lines))).text
    assert all(word in text for word in ("Müller", "Procès", "séance", "žádosti")), text


def test_print_that_is_light_on_dark_is_read(parse):
    assert "parish council" in parse(image_of(ImageOps.invert(PAGE))).text


def test_a_picture_without_print_has_only_its_image(parse):
    picture = Image.new("L", PAGE.size, 255)
    ImageDraw.Draw(picture).ellipse((200, 300, 800, 900), 60)
    parsed = parse(image_of(picture))
    assert (parsed.text, parsed.evidence, parsed.caution) == ("", "image", None)


@pytest.mark.parametrize("ocr", [True, False])
def test_a_stamp_or_a_notice_changes_nothing(parse, ocr):
    clean = parse(pdf_of([PAGE]), ocr=ocr)
    assert clean.evidence == ("ocr" if ocr else "image")
    notice = [
        "This copy is supplied for private study, and may not be published without leave."
    ] * 5
    assert parse(pdf_of([PAGE, STAMP]), ocr=ocr) == clean
    assert parse(pdf_of([PAGE, *notice]), ocr=ocr) == clean
    stamped = [[PAGE, *notice, f"{STAMP}, page {number}"] for number in range(10)]
    assert parse(pdf_of(*stamped), ocr=ocr) == clean


def test_a_scan_that_has_its_text_is_not_read_again(parse):
    parsed = parse(pdf_of([PAGE, *LINES]))
    assert (parsed.evidence, parsed.text.splitlines()) == ("text", LINES)


def test_a_text_layer_of_nonsense_is_replaced(parse):
    shifted = ["".join(chr(ord(sign) + 1) if "a" <= sign < "z" else sign for sign in LINES[3])] * 20
    parsed = parse(pdf_of([PAGE, *shifted]))
    assert (parsed.evidence, parsed.text.splitlines()[0]) == ("ocr", LINES[0])


@pytest.mark.parametrize(
    "text",
    [
        "Strč prst skrz krk, řekl krátce správce, a všichni přítomní členové souhlasili. ",
        "Der Beschluss des Gerichts ist rechtskräftig und wird schriftlich zugestellt. ",
        "Протокол заседания совета. ",
        "会议记录，第三页。",
        "1. Name . . . . . . . . . . . . . . . . . . . . 12,400.50 (3%) ________\n",
    ],
)
def test_real_text_is_not_taken_for_nonsense(text):
    assert not layers.is_nonsense(text * 30)


def test_nonsense_is_known():
    draw = random.Random(0)
    for signs in "\x01\x02\x03\x04 a", "\ue001\ue002 ", "!#$%&'()*+ab", "bcdefghjklmnpqrstuvw ":
        assert layers.is_nonsense("".join(draw.choices(signs, k=500)))


@pytest.mark.parametrize("shade", [0, 70])
@pytest.mark.parametrize("sides", [(60, 60, 60, 60), (0, 0, 150, 220)])
def test_a_border_changes_nothing(parse, sides, shade):
    page = PAGE.resize((708, 1000), Image.LANCZOS)
    bordered = ImageOps.expand(page, sides, shade)
    assert parse(image_of(bordered), ocr=False) == parse(image_of(page), ocr=False)


def test_a_crooked_border_hardly_shows(parse):
    def layout_on(shade, **reading):
        page = PAGE.rotate(2, Image.BILINEAR, fillcolor=shade)
        return parse(image_of(page), ocr=False, **reading).image

    clean = layout_on(255)
    assert distance(layout_on(0), clean) < distance(layout_on(0, version=1), clean) / 3


def test_blank_and_nearly_blank_leaves_are_passed_over(parse):
    blank, dusty = Image.new("L", PAGE.size, 255), typed("ii")
    for spot in range(40):
        ImageDraw.Draw(dusty).circle((spot * 397 % 990, spot * 613 % 1400), 1 + spot % 3, 0)
    clean = parse(image_of(PAGE), ocr=False)
    assert parse(image_of(blank, dusty, PAGE), ocr=False) == clean
    assert parse(pdf_of([blank], [dusty, STAMP], [PAGE]), ocr=False) == parse(
        pdf_of([PAGE]), ocr=False
    )
    assert parse(image_of(dusty)).caution == "nearly_blank"
    assert parse(pdf_of([blank, STAMP])).caution == "nearly_blank"


def test_a_cover_sheet_is_kept_apart_whether_scanned_or_made_by_the_scanner(parse):
    clean = parse(pdf_of([PAGE]))
    for cover in [COVER], [None, "RECORD OFFICE", *["Terms of use of this copy."] * 40]:
        covered = parse(pdf_of(cover, [PAGE]))
        assert covered._replace(cover=None) == clean
        assert "RECORD OFFICE" in json.loads(covered.cover)["text"]


def test_a_turned_tiff_is_not_scrambled(parse):
    stored = image_of(PAGE.rotate(90, expand=True), tiffinfo={274: 6})
    assert parse(stored, ocr=False) == parse(image_of(PAGE), ocr=False)


def test_a_first_leaf_that_is_a_document_of_another_genre_goes_to_review(run, scans):
    letter, slide = (  # Typical pages: a model of scans refuses a sixth of them as unfamiliar.
        scan(write_pdf(Path("p.pdf"), genre, 98), 90) for genre in ("letter", "slides")
    )
    files = {"1.tif": [letter], "2.tif": [slide], "3.tif": [slide, slide], "4.tif": [slide, letter]}
    write_files("new", {name: image_of(*pages) for name, pages in files.items()})
    run("predict", "new", "--model", scans / "model", "--out", "out.csv")
    assert [(row["predicted"], row["reason"], row["evidence"]) for row in read_rows("out.csv")] == [
        ("letter", "", "ocr"),
        ("slides", "", "ocr"),
        ("slides", "", "ocr"),
        ("letter", "cover_sheet", "ocr"),
    ]


def test_a_model_reads_as_it_was_trained_and_no_page_is_read_twice(run, scans):
    shutil.copytree(scans / "sorted/letter", "letters", ignore=shutil.ignore_patterns("1*"))
    run("train", scans / "parsed", "--no-ocr", "--learner", "linear", "--model", "blind")
    run("featurise", "letters", "--out", "parsed")
    Path("letters").rename("moved")
    run("featurise", "moved", "--out", "parsed")
    assert "Parsing 0 new or changed files; 9 are unchanged" in run.log
    rows = read_rows("parsed/records.parquet")
    assert all(set(row["text"].split()) & set(WORDS["letter"].split()) for row in rows)
    assert all("/moved/" in row["_link"] for row in rows)
    for source in "moved", "parsed":
        run("predict", source, "--model", "blind", "--out", f"{source}.csv")
    assert read_rows("moved.csv") == read_rows("parsed.csv")
    assert {row["evidence"] for row in read_rows("parsed.csv")} == {"image"}
    run("featurise", "moved", "--no-ocr", "--out", "parsed")
    run("predict", "parsed", "--model", scans / "model", "--out", "out.csv")
    assert "were read in another way than the model's" in run.log


@pytest.mark.parametrize("name", ["", "ocr", "3+", "-1"])
def test_a_model_that_names_no_version_of_the_readers_is_refused(run, scans, name):
    model = replace(models.load(Location.of(str(scans / "model"))), reading={"documents": name})
    models.save(model, Location.of("damaged"))
    message = run.refuses("predict", scans / "parsed", "--model", "damaged", "--out", "out.csv")
    assert f"is damaged: it gives {name!r} as the version" in message
    assert not Path("out.csv").exists()


def test_the_earliest_models_are_given_pages_as_they_come(run, parse):
    bordered = ImageOps.expand(PAGE, 40, 0)
    assert parse(image_of(bordered), version=1, ocr=False).image == layout.describe(bordered)
    write_files("new", {"scan.tif": image_of(PAGE), "stamped.pdf": pdf_of([PAGE, STAMP])})
    run("predict", "new", "--model", ROOT / "tests/stored/v1-documents", "--out", "out.csv")
    assert [row["evidence"] for row in read_rows("out.csv")] == ["image", "text"]
    run("featurise", "new", "--no-ocr", "--out", "parsed")
    model = "--model", ROOT / "tests/stored/v1-documents"
    assert "by another release" in run.refuses("predict", "parsed", *model, "--out", "out.csv")
