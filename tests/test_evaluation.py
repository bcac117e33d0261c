"""What `evaluate` writes beyond the confusion tables."""

from collections import Counter
from pathlib import Path

import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from support import QUICK, only_classifier, read_json, read_rows, shuffled, write_csv

from genreconf.analysis.metrics import within_chance
from genreconf.evaluation.results import describe_run
from genreconf.settings import Settings
from genreconf.training.plan import Plan

CROSS_VALIDATE = "--label", "code", "--folds", 2


def test_a_models_errors_and_auto_counts_are_those_of_predict(run, model, example):
    labels = [row["code"] for row in read_rows(example / "test.csv")]
    run("predict", example / "test.csv", "--model", model, "--out", "p.csv")
    run("evaluate", example / "test.csv", "--model", model, "--out", "out")
    rows = list(zip(labels, read_rows("p.csv"), strict=True))
    expected = [
        (row["id"], label, row["predicted"] or "(none)", row["status"])
        for label, row in rows
        if row["predicted"] != label
    ]
    errors = read_rows("out/errors.csv")
    assert [(e["id"], e["true"], e["predicted"], e["status"]) for e in errors] == expected
    assert len(expected) > 50
    auto = Counter(label for label, row in rows if row["status"] == "auto")
    assert +Counter({r["class"]: int(r["auto"]) for r in read_rows("out/classes.csv")}) == auto


def test_the_share_coded_at_each_target_is_what_predict_codes_there(run, model, example):
    tested = read_rows(example / "test.csv")
    printed = run("evaluate", example / "test.csv", "--model", model, "--out", "out")
    assert "seen these records" not in printed
    shares = read_rows("out/shares_coded.csv")
    assert {row["stratum"] for row in shares} == {"seen", "new"}
    found = set()
    for target in "0.8", "0.9", "0.95", "0.99":
        options = "--model", model, "--target-accuracy", target, "--out", "p.csv"
        run("predict", example / "test.csv", *options)
        pairs = zip(tested, read_rows("p.csv"), strict=True)
        right = [row["predicted"] == own["code"] for own, row in pairs if row["status"] == "auto"]
        rows = [row for row in shares if row["target"] == target]
        sums = [sum(int(row[name]) for row in rows) for name in ("records", "auto", "auto_right")]
        assert sums == [len(tested), len(right), sum(right)]
        found.add(len(right))
    assert len(found) > 2


@pytest.mark.parametrize("options", [(), QUICK])
def test_a_test_on_the_training_file_says_so(run, options):
    run.train(synthetic.records(300), *options)
    assert "seen these records" in run("evaluate", "train.csv", "--model", "model", "--out", "out")
    assert "seen these records" in Path("out/report.html").read_text()
    write_csv("other.csv", synthetic.records(200, seed=5))
    printed = run("evaluate", "other.csv", "--model", "model", "--out", "out")
    assert "seen these records" not in printed


def test_titles_are_in_the_order_of_their_codes(run, model, example):
    run("evaluate", example / "test.csv", "--model", model, "--out", "out")
    columns = list(read_rows("out/doubtful_labels.csv")[0])
    codes = [name for name in columns if f"{name}_title" in columns]
    assert columns[-2:] == [f"{name}_title" for name in codes]


@pytest.mark.parametrize("fits_a_worker", [True, False])
def test_every_error_of_every_classifier_is_listed(run, monkeypatch, fits_a_worker):
    monkeypatch.setattr(Plan, "fits_a_worker", lambda *_: fits_a_worker)
    rows = list(synthetic.records(400))
    options = *CROSS_VALIDATE, "--learner", "bayes,complement", "--reliability", "none"
    run("evaluate", write_csv("t.csv", rows), *options, "--out", "out")
    errors = read_rows("out/errors.csv")
    assert Counter((row["classifier"], row["true"], row["predicted"]) for row in errors) == {
        (row["classifier"], row["true"], row["predicted"]): int(row["count"])
        for row in read_rows("out/counts.csv")
        if row["true"] != row["predicted"]
    }
    labels = {str(id): code for id, _, code in rows}
    assert all(labels[row["id"]] == row["true"] for row in errors)


def test_the_order_of_rows_does_not_change_the_errors(run):
    rows = [*synthetic.records(300), *((f"copy{n}", "nursing", "ab"[n % 3 > 0]) for n in range(30))]
    for out, own in ("a", rows), ("b", shuffled(rows)):
        run("evaluate", write_csv("t.csv", own), *CROSS_VALIDATE, *QUICK, "--out", out)
    assert read_rows("a/errors.csv") == read_rows("b/errors.csv")


@pytest.mark.parametrize("examples", [(), ("--examples",)])
def test_results_hold_words_only_on_request(run, examples):
    rows = [(id, f"quince {text}", code) for id, text, code in synthetic.records(300)]
    options = *CROSS_VALIDATE, "--learner", "bayes", *examples
    printed = run("evaluate", write_csv("t.csv", rows), *options, "--out", "out")
    holding = {path.name for path in Path("out").rglob("*.*") if "quince" in path.read_text()}
    assert holding == ({"report.html", "errors.csv", "doubtful_labels.csv"} if examples else set())
    assert ("holds excerpts" in Path("out/report.html").read_text()) == bool(examples)
    assert "quince" not in printed


def test_without_errors_the_file_has_its_header(run):
    rows = [(n, "ab"[n % 2] * 5, "ab"[n % 2]) for n in range(20)]
    run("evaluate", write_csv("t.csv", rows), *CROSS_VALIDATE, *QUICK, "--out", "out")
    assert Path("out/errors.csv").read_text().count("\n") == 1


def test_rules_are_scored_apart_from_the_model(run):
    rows = [(n, "ab"[n % 2] * 5, "ab"[n % 2]) for n in range(20)]
    rows += [(f"r{n}", "refused", "ab"[n == 0]) for n in range(5)]
    write_csv("rules.csv", [("refused", "a")], ("text", "code"))
    options = *CROSS_VALIDATE, *QUICK, "--rules", "rules.csv", "--out", "out"
    printed = run("evaluate", write_csv("t.csv", rows), *options)
    assert "Rules coded 5 of 25 records, 80.0% of them right" in printed
    assert "Row 2 refused" in Path("out/report.html").read_text()
    assert only_classifier("out")["records"] == 20
    assert read_json("out/metrics.json")["rules"]["coded"] == 5
    write_csv("rules.csv", [("*", "a")], ("text", "code"))
    assert "leave no record" in run.refuses("evaluate", "t.csv", *options)


def test_the_run_is_described_without_credentials_or_the_engine():
    uri = "s3://key:secret@bucket/coded.csv?region=eu-west-1"
    settings = Settings(inputs=(uri,), folds=3, text=("a", "b"), ocr=False, engine="spark")
    described = describe_run(settings, "evaluate")
    assert described["inputs"] == ["s3://bucket/coded.csv"]
    assert sorted(described["options"]) == ["--folds 3", "--no-ocr", "--text a", "--text b"]


@given(*[st.integers(1, 60)] * 4)
def test_chance_is_judged_as_scipy_does(wrong, right, other_wrong, other_right):
    chance = chi2_contingency([[wrong, right], [other_wrong, other_right]]).pvalue
    rates = wrong, wrong + right, other_wrong, other_wrong + other_right
    assert within_chance(*rates) == (chance >= 0.05)
