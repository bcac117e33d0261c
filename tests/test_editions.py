import pytest
from support import QUICK, write_csv

from genreconf.coding.codebook import Codebook, Entry
from genreconf.coding.crosswalk import Crosswalk
from genreconf.coding.parts import Template

OLD = {"nurse": "11", "welder": "12", "solderer": "13", "cook": "14", "typist": "15", "vet": "16"}
PAIRS = [("11", "12"), ("12", "21"), ("13", "21"), ("14", "22"), ("14", "23"), ("15", "")]
NEW = {"12": "Nurses", "21": "Joiners", "22": "Cooks", "23": "Chefs", "16": "Vets"}


@pytest.fixture
def old(run):
    write_csv("crosswalk.csv", PAIRS, ("from", "to"))
    write_csv("old.csv", [(code, text) for text, code in OLD.items()], ("code", "title"))
    write_csv("book.csv", NEW.items(), ("code", "title"))
    rows = [(n, *job) for n, job in enumerate([*OLD.items(), ("refused", "uncodable")])]
    run.train(rows, "--codebook", "old.csv", *QUICK)
    return run


def outcomes(rows):
    return [(row["predicted"], row["status"], row["reason"]) for row in rows]


@pytest.mark.parametrize("book", [(), ("--codebook", "book.csv")])
def test_an_old_model_answers_in_the_new_edition(old, book):
    rows = old.predict([*OLD, "refused"], "--crosswalk", "crosswalk.csv", *book)
    assert outcomes(rows) == [
        *(("12", "auto", ""), ("21", "auto", ""), ("21", "auto", "")),
        *(("14", "review", "retired_code"), ("15", "review", "retired_code")),
        *(("16", "auto", ""), ("uncodable", "auto", "")),
    ]
    assert rows[0]["title"] == ("Nurses" if book else "")
    assert rows[3]["suggestions"].startswith("22 | 23 | ")
    for row in rows:
        suggested = row["suggestions"].split(" | ")
        assert len(set(suggested)) == len(suggested)
        assert set(suggested) <= {*NEW, "uncodable"}


def test_a_code_book_alone_carries_renumbered_codes_and_suggests_all_of_a_split(old):
    book = [("11", "", "31"), ("14", "", "22"), ("14", "", "23"), ("12", "", "99")]
    book += [(code, "", "") for code in ("31", "22", "23")]
    write_csv("book.csv", book, ("code", "title", "replaced_by"))
    rows = old.predict(["nurse", "cook", "welder"], "--codebook", "book.csv")
    retired = "review", "retired_code"
    assert outcomes(rows) == [("31", "auto", ""), ("14", *retired), ("12", *retired)]
    assert rows[1]["suggestions"].startswith("22 | 23")


def test_a_crosswalk_to_a_code_that_the_book_lacks_is_refused_by_row(old):
    write_csv("crosswalk.csv", [("11", "12"), ("12", "2")], ("from", "to"))
    options = "--model", "model", "--out", "o.csv", "--crosswalk", "crosswalk.csv"
    message = old.refuses("predict", "train.csv", *options, "--codebook", "book.csv")
    assert "row 3: '2' is not in the code book" in message


def test_a_crosswalk_is_not_applied_twice():
    swap = Crosswalk({"1": ("2",), "2": ("1",)})
    assert swap.applies_to(["1", "2"])
    assert not swap.applies_to(["1", "2"], swap.version)
    shift = Crosswalk({"1": ("2",), "2": ("3",)})
    assert shift.applies_to(["1", "2"])
    assert not shift.applies_to(["2", "3"])


def test_replacements_are_followed_to_their_end_even_in_a_circle():
    replaced = {"a": "bc", "b": "d", "x": "y", "y": "x"}
    entries = {
        code: tuple(Entry("", replaced_by=one) for one in new) for code, new in replaced.items()
    }
    book = Codebook(entries | {code: (Entry(""),) for code in "cd"})
    assert book.successors("a", "2024-01-01") == ("c", "d")
    assert book.successors("x", "2024-01-01") == ()


def test_valid_codes_include_higher_levels_but_no_code_without_its_zero():
    book = Codebook({code: (Entry(""),) for code in ("0110", "1101", "31-33", "3211")})
    listed = {*book.entries, "31", "32", "uncodable"}
    assert book.valid_codes("2024-01-01", None) == listed
    levels = {"01", "011", "11", "321"}
    assert book.valid_codes("2024-01-01", Template("{a:2}{b:1}{c:1}")) == listed | levels
    assert book.classes([], None) == ["0110", "1101", "3211"]
