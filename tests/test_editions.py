import random

import numpy as np
import pandas as pd
import pytest
from support import QUICK, only_classifier, read_json, write_csv

from genreconf.coding.codebook import Codebook, Entry
from genreconf.coding.parts import Template
from genreconf.estimator import GenreConfClassifier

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
    rows = old.predict(
        [*OLD, "refused"], "--crosswalk", "crosswalk.csv", "--old-edition", "model", *book
    )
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
    listed = {*book.entries, "32", "uncodable"}
    assert book.valid_codes("2024-01-01", None) == listed
    levels = {"01", "011", "11", "321"}
    assert book.valid_codes("2024-01-01", Template("{a:2}{b:1}{c:1}")) == listed | levels
    assert book.classes([], None) == ["0110", "1101", "3211"]


def history(count, seed):
    """Classes a0 to a9 are clear. In b0 to b9, a word tells x from y in only half the records."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        code, side = draw.choice("ab") + str(draw.randrange(10)), draw.choice("xy")
        words = [f"{code}job", *(f"w{draw.randrange(300)}" for _ in range(3))]
        if code[0] == "b" and draw.random() < 0.5:
            words.append({"x": "indoors", "y": "outside"}[side])
        rows.append((number, " ".join(words), code + side * (code[0] == "b")))
    return rows


def train_on_history(run, new_share, *options):
    pairs = [(f"old-a{n}", f"a{n}") for n in range(10)]
    pairs += [(f"old-b{n}", f"b{n}{side}") for n in range(10) for side in "xy"]
    write_csv("crosswalk.csv", [*pairs, ("gone", "")], ("from", "to"))
    draw = random.Random(0)
    rows = [
        (number, text, code if draw.random() < new_share else f"old-{code[:2]}")
        for number, text, code in history(4000, seed=1)
    ]
    return run.train([*rows, ("last", "typist", "gone")], "--crosswalk", "crosswalk.csv", *options)


def coded(run, *options):
    new = history(3000, seed=2)
    rows = pd.DataFrame(run.predict([text for _, text, _ in new], *options))
    rows["code"], rows["text"] = [code for *_, code in new], [text for _, text, _ in new]
    return rows.assign(right=rows.predicted == rows.code)


def test_split_records_are_resolved_and_the_target_holds(run):
    train_on_history(run, 0.1)
    rows = coded(run)
    assert not rows.suggestions.str.contains("old|gone").any()
    assert rows.right[rows.text.str.contains("indoors|outside")].mean() > 0.9
    auto = rows[rows.status == "auto"]
    assert auto.right.mean() >= 0.9
    assert auto.predicted.str.startswith("b").mean() > 0.2
    assert coded(run, "--crosswalk", "crosswalk.csv").equals(rows)


def test_the_target_holds_where_a_split_code_keeps_its_number(run):
    pairs = [(f"b{n}x", f"b{n}{side}") for n in range(10) for side in "xy"]
    write_csv("crosswalk.csv", pairs, ("from", "to"))
    rows = history(4000, seed=1)
    write_csv("recent.csv", rows[:400])
    old = [(number, text, code.replace("y", "x")) for number, text, code in rows[400:]]
    stated = "--old-edition", "train.csv", "--new-edition", "recent.csv"
    run.train(old, "recent.csv", "--crosswalk", "crosswalk.csv", *stated)
    auto = coded(run).query("status == 'auto'")
    assert auto.right.mean() >= 0.9
    assert auto.predicted.str.startswith("b").mean() > 0.2


def test_without_records_in_new_codes_titles_resolve_a_split_but_it_is_never_auto(run):
    titles = [(f"a{n}", f"a{n}job") for n in range(10)]
    titles += [(f"b{n}x", f"b{n}job indoors") for n in range(10)]
    titles += [(f"b{n}y", f"b{n}job outside") for n in range(10)]
    train_on_history(run, 0, "--codebook", write_csv("book.csv", titles, ("code", "title")))
    rows = coded(run)
    is_split = rows.code.str.startswith("b")
    assert rows.right[rows.text.str.contains("indoors|outside")].mean() > 0.9
    assert (rows.status[~is_split] == "auto").mean() > 0.8
    assert not (rows.status[is_split] == "auto").any()
    assert "split_code" in set(rows.reason[is_split])


def test_a_text_that_only_old_split_records_have_is_not_auto(run):
    train_on_history(run, 0.1, "--learner", "bayes")
    trained = pd.read_csv("train.csv")
    guessed = trained.text[trained.code.str.startswith("old-b")]
    assert {row["status"] for row in run.predict(guessed[:200])} == {"review"}


def test_evaluate_scores_only_the_records_whose_new_code_is_known(run):
    train_on_history(run, 0.1, *QUICK)
    options = "--label", "code", "--crosswalk", "crosswalk.csv", "--folds", 2, *QUICK
    run("evaluate", "train.csv", "--out", "out", *options)
    known = ~pd.read_csv("train.csv").code.str.match("old-b|gone")
    assert pd.read_csv("out/counts.csv")["count"].sum() == known.sum()
    assert only_classifier("out")["accuracy"] > 0.9


def test_both_engines_train_the_same_new_edition(run, spark):
    train_on_history(run, 0.1, "--learner", "bayes")
    options = "--label", "code", "--crosswalk", "crosswalk.csv", "--learner", "bayes"
    run("train", "train.csv", "--model", "other", "--engine", "spark", *options)
    assert read_json("other/model.json")["hash"] == read_json("model/model.json")["hash"]


def test_the_python_interfaces_take_a_crosswalk_and_rules(run, spark):
    from genreconf import ml

    write_csv("crosswalk.csv", PAIRS, ("from", "to"))
    write_csv("rules.csv", [("boss", "11", "ward"), ("*vet*", "21", "")], ("text", "code", "place"))
    options = {"crosswalk": "crosswalk.csv", "rules": "rules.csv", "learner": "bayes"}
    options |= {"old_edition": "input"}
    old = pd.DataFrame({"text": list(OLD), "label": list(OLD.values()), "place": ""})
    new = pd.DataFrame({"text": ["boss", "vet", "nurse"], "place": "ward"})
    expected = [["12", "rule"], ["21", "rule"], ["12", "model"]]
    classifier = GenreConfClassifier(**options).fit(old)
    assert classifier.code(new)[["predicted", "decided_by"]].values.tolist() == expected
    assert classifier.predict(new).tolist() == ["12", "21", "12"]
    np.testing.assert_allclose(classifier.predict_proba(new)[:2].max(axis=1), 1)
    model = ml.GenreConfClassifier(**options).fit(spark.createDataFrame(old))
    found = model.transform(spark.createDataFrame(new)).select("predicted", "decided_by")
    assert [list(row) for row in found.collect()] == expected
