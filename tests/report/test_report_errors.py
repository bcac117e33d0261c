"""The errors that the page lists, when it has no room for all."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from browsing import (
    search,
)
from histories import History
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read_rows, write_csv

from genreconf.analysis.confusion import add_up
from genreconf.nightly.page import write_night_report
from genreconf.report import explorer, listed_errors
from genreconf.settings import Settings


def test_a_list_that_is_cut_says_so(visit, run, monkeypatch):
    monkeypatch.setattr(listed_errors, "MOST_RECORDS", 5)
    run.train([(n, "ab"[n % 2] * 5, "ab"[n % 2]) for n in range(20)], "--learner", "bayes")
    wrong = [(f"r{n:02}", "aaaaa", "b") for n in range(40)] + [("rare", "bbbbb", "a")]
    run("evaluate", write_csv("t.csv", wrong), "--model", "model", "--out", "out")
    page = visit("out")
    page.click("header strong a")
    assert page.locator("#cell code").all_inner_texts() == ["rare", "r00", "r01", "r02", "r03"]
    assert "the page holds 4 of the 40" in page.inner_text("#cell")
    assert page.get_attribute("#cell .note a", "href") == "errors.csv"
    assert len(read_rows("out/errors.csv")) == 41


def test_with_a_thousand_classes_the_page_is_under_3_mb(visit, tmp_path):
    random, size = np.random.default_rng(1), 300_000
    labels, predicted = random.integers(1000, 2000, (2, size)).astype(str)
    audits = {"id": np.arange(size).astype(str), "label": labels, "predicted": predicted}
    audits["text"] = pa.repeat("<長>" * 40, size)
    settings = Settings(parts="{a:2}{b:1}{c:1}", examples=True)
    write_night_report(tmp_path, History(1).manifest, pa.table(audits), settings, None)
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = visit(tmp_path)
    search(page, "1999")
    assert f"of the {(labels == '1999').sum()} with this label" in page.inner_text("#profile")


def test_a_cut_list_has_errors_of_every_sector_and_several_of_a_large_cell(visit, run, monkeypatch):
    monkeypatch.setattr(explorer, "RECORDS_BYTES", 8000)
    codes = [f"{sector}{digit}" for sector in range(11, 21) for digit in range(3)]
    word = {code: f"word{code}" for code in codes}
    run.train([(n, word[code], code) for n, code in enumerate(codes * 3)], "--learner", "bayes")
    pairs = [(label, other) for label in codes for other in codes] + [("202", "201")] * 50
    rows = [(n, word[other], label) for n, (label, other) in enumerate(pairs)]
    options = "--model", "model", "--parts", "{sector:2}{rest}", "--out", "out"
    run("evaluate", write_csv("t.csv", rows), *options)
    for sector in 11, 15, 20:
        page = visit("out", address=f"#level=sector&code={sector}")
        listed = re.findall(r"the page holds (\d+) of the 81", page.inner_text("#partners"))
        assert len(listed) == 2
        assert all(8 <= int(count) <= 35 for count in listed), (sector, listed)
    page = visit("out", address="#label=202&predicted=201")
    assert page.locator("#cell .records").first.locator("code").count() >= 5


def chosen(errors, batch_size, room):
    names = "classifier", "true", "predicted", "id"
    table = pa.Table.from_pylist([dict(zip(names, error, strict=True)) for error in errors])
    counts = add_up(table.drop_columns("id").append_column("count", pa.repeat(1, len(table))))
    counts = counts.sort_by([(name, "ascending") for name in counts.column_names])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listed_errors, "MOST_RECORDS", room)
        batches = table.to_batches(batch_size)
        return listed_errors.errors_to_list(batches, counts, [*"xyz"], pa.array("abcdef"))


def test_the_best_classifier_has_half_of_the_room():
    errors = [(name, "a", "b", n) for name in "zyx" for n in range(50)]
    assert Counter(chosen(errors, 10, room=40)["classifier"].to_pylist()) == {0: 20, 1: 10, 2: 10}


@settings(max_examples=40)
@given(st.randoms(use_true_random=True), st.integers(1, 12), st.integers(1, 30))
def test_the_choice_does_not_depend_on_order_or_batches(random, room, batch_size):
    errors = [(random.choice("xyz"), *random.sample("abcdef", 2), n) for n in range(70)]
    at_once = chosen(errors, len(errors), room)
    assert len(at_once) == room
    assert chosen(errors[::-1], batch_size, room) == at_once
