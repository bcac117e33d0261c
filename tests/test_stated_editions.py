"""A crosswalk that reuses a code: 2221 was nurses, and is now cooks."""

from collections import Counter
from pathlib import Path

import office
import pandas as pd
import pytest
from support import QUICK, only_classifier, read_json, write_csv

from genreconf.coding.crosswalk import Crosswalk
from genreconf.errors import UserError
from genreconf.estimator import GenreConfClassifier
from genreconf.review.codes import Codes

OLD = [("staff nurse", "2221"), ("head cook", "5120"), ("pipe welder", "7212")]
NEW = [("ward sister", "2222"), ("pastry chef", "2221"), ("arc solderer", "7212")]
RIGHT = ["2222", "2221", "7212"]
PAIRS = [("2221", "2222"), ("5120", "2221")]
WALK = "--crosswalk", "walk.csv"
TRAIN = "--label", "code", "--model", "model", *QUICK
PREDICT = "predict", "old.csv", "--model", "model", "--out", "out.csv"


@pytest.fixture(autouse=True)
def files(run):
    write_csv("walk.csv", PAIRS, ("from", "to"))
    write_csv("old.csv", OLD, ("text", "code"))
    write_csv("new/recent.csv", NEW, ("text", "code"))


def codes(run, jobs, *options):
    return [row["predicted"] for row in run.predict([text for text, _ in jobs], *options)]


@pytest.mark.parametrize(
    ("pairs", "reused"),
    [
        ({"1": ("1",)}, set()),
        ({"1": ("1",), "2": ("1",), "3": ("1", "4")}, set()),
        ({"1": ("1", "2")}, {"1"}),
        ({"1": ("2",), "2": ("1",)}, {"1", "2"}),
        ({"1": (), "2": ("1",)}, {"1"}),
    ],
)
def test_a_code_is_reused_if_its_edition_changes_its_meaning(pairs, reused):
    assert Crosswalk(pairs).reused == reused


@pytest.mark.parametrize(
    ("edition", "file", "jobs"), [("old", "old.csv", OLD), ("new", "new/recent.csv", NEW)]
)
def test_a_models_edition_is_stated(run, edition, file, jobs):
    run("train", file, *TRAIN)
    assert "--old-edition model or --new-edition model" in run.refuses(*PREDICT, *WALK)
    assert not Path("out.csv").exists()
    for name in "model", "./model/":
        assert codes(run, jobs, *WALK, f"--{edition}-edition", name) == RIGHT


def test_a_model_without_a_reused_code_needs_no_statement(run):
    run.train([(1, "head cook", "5120"), (2, "pipe welder", "7212")], *QUICK)
    assert codes(run, OLD[1:], *WALK) == RIGHT[1:]


def test_a_code_without_a_predecessor_is_reused_too(run):
    run("train", "new", *TRAIN)
    write_csv("walk.csv", [("", "2221"), ("2221", "2222")], ("from", "to"))
    assert "--new-edition model" in run.refuses(*PREDICT, *WALK)
    write_csv("walk.csv", [("2221", "2222")], ("from", "to"))
    book = "--codebook", write_csv("book.csv", [row[::-1] for row in NEW], ("code", "title"))
    assert "--new-edition model" in run.refuses(*PREDICT, *WALK, *book)


def test_a_code_book_that_uses_a_replaced_code_again_needs_a_statement(run):
    rows = [("2221", "Nurses", "", "2019", "2222"), ("2221", "Cooks", "2020", "", "")]
    rows += [("2222", "Nurses", "2020", "", ""), ("7212", "Welders", "", "", "")]
    write_csv("book.csv", rows, ("code", "title", "valid_from", "valid_to", "replaced_by"))
    book = "--codebook", "book.csv"
    run("train", "new", *TRAIN)
    assert "--new-edition model" in run.refuses(*PREDICT, *book)
    assert codes(run, NEW, *book, "--new-edition", "model") == RIGHT
    run("train", "new", *TRAIN, *book)
    assert codes(run, NEW, *book) == RIGHT


@pytest.mark.parametrize(
    "stated",
    [
        ("--old-edition", "old.csv", "--new-edition", "new/recent.csv"),
        ("--old-edition", "input", "--new-edition", "new"),
        ("--old-edition", ".", "--new-edition", "new/*.csv"),
    ],
)
def test_history_and_recent_records_train_together(run, stated):
    train = "train", "old.csv", "new/recent.csv", *TRAIN, *WALK
    assert "--old-edition old.csv" in run.refuses(*train, *stated[2:])
    run(*train, *stated)
    assert codes(run, OLD + NEW) == RIGHT * 2
    assert codes(run, OLD + NEW, *WALK, "--old-edition", "model") == RIGHT * 2


def test_folders_of_documents_are_stated(run):
    for folder, jobs in ("before", OLD), ("after", NEW):
        for text, code in jobs:
            Path(folder, code).mkdir(parents=True)
            Path(folder, code, f"{folder}.txt").write_text(f"{text} " * 20)
    train = "train", "before", "after", "--model", "model", *QUICK, *WALK, "--old-edition", "before"
    assert "--new-edition after" in run.refuses(*train)
    run(*train, "--new-edition", "after")
    assert codes(run, OLD + NEW) == RIGHT * 2


def test_a_statement_about_a_model_does_not_outlast_a_corrected_crosswalk(run):
    run("train", "old.csv", *TRAIN, *WALK, "--old-edition", "input")
    write_csv("walk.csv", [*PAIRS, ("1", "2")], ("from", "to"))
    message = run.refuses(*PREDICT, *WALK, "--old-edition", "model")
    name = message.partition("--new-edition ")[2].partition(".")[0]
    assert name.startswith("crosswalk:")
    assert codes(run, OLD, *WALK, "--new-edition", name) == RIGHT


def test_a_column_states_the_edition_of_each_record(run):
    rows = [(*job, "Old") for job in OLD] + [(*job, "new ") for job in NEW]
    write_csv("both.csv", [*rows, ("nanny", "2221", "2010")], ("text", "code", "Edition"))
    assert "--old-edition both.csv" in run.refuses("train", "both.csv", *TRAIN, *WALK)
    run("train", "both.csv", *TRAIN, *WALK, "--old-edition", "input")
    assert codes(run, [*OLD, *NEW, ("nanny", "")]) == [*RIGHT, *RIGHT, "2222"]


def test_a_split_that_keeps_its_number_is_learned_from_the_new_records(run):
    write_csv("walk.csv", [("5120", "5120"), ("5120", "5121")], ("from", "to"))
    recent = [("canteen cook", "5120"), ("pastry chef", "5121")]
    write_csv("recent.csv", recent, ("text", "code"))
    write_csv("old.csv", [("canteen hand", "5120"), ("pastry maker", "5120")], ("text", "code"))
    stated = "--old-edition", "old.csv", "--new-edition", "recent.csv"
    run("train", "old.csv", "recent.csv", *TRAIN, *WALK, *stated)
    assert codes(run, [*recent, ("hand", ""), ("maker", "")]) == ["5120", "5121"] * 2


@pytest.mark.parametrize("name", ["index", "new/recent.csv"])
def test_an_index_is_stated_apart_from_the_input(run, name):
    train = "train", "old.csv", *TRAIN, *WALK, "--index", "new/recent.csv", "--old-edition", "input"
    assert "--new-edition new/recent.csv" in run.refuses(*train)
    run(*train, "--new-edition", name)
    assert codes(run, OLD + NEW) == RIGHT * 2


@pytest.mark.parametrize(("edition", "expected"), [("old", "2222"), ("new", "2221")])
def test_the_edition_of_rules_is_stated(run, edition, expected):
    run("train", "old.csv", *TRAIN, *WALK, "--old-edition", "input")
    rules = "--rules", write_csv("rules.csv", [("boss", "2221")], ("text", "code"))
    assert "--old-edition rules" in run.refuses(*PREDICT, *WALK, *rules)
    for name in "rules", "rules.csv":
        assert codes(run, [("boss", "")], *WALK, *rules, f"--{edition}-edition", name) == [expected]


def test_the_edition_of_a_test_set_is_stated(run):
    stated = "--old-edition", "old.csv", "--new-edition", "new"
    run("train", "old.csv", "new", *TRAIN, *WALK, *stated)
    evaluate = "evaluate", "old.csv", "new", "--model", "model", "--out", "out", *WALK
    assert "--new-edition new" in run.refuses(*evaluate, *stated[:2])
    run(*evaluate, *stated)
    assert only_classifier("out")["accuracy"] == 1
    assert pd.read_csv("out/counts.csv")["count"].sum() == 6


def test_a_config_file_states_editions_by_paths_beside_it(run):
    Path("conf").mkdir()
    Path("conf/c.toml").write_text(
        'crosswalk = "../walk.csv"\ncrosswalk-columns = [1, 2]\n'
        'old-edition = ["input", "model", "gone.csv"]\nnew-edition = "../new"\n'
    )
    run("train", "old.csv", "new", *TRAIN, "--config", "conf/c.toml")
    assert codes(run, OLD + NEW, "--config", "conf/c.toml") == RIGHT * 2


def test_statements_that_cannot_hold_are_refused(run):
    train = "train", "old.csv", *TRAIN, "--old-edition", "old.csv"
    assert "needs the --crosswalk" in run.refuses(*train)
    for name in "old.csv", "./old.csv":
        assert "is both" in run.refuses(*train, *WALK, "--new-edition", name)


def test_a_logged_code_is_converted_by_the_crosswalk_that_it_was_typed_under():
    def job(**stated):
        crosswalk = Crosswalk({old: (new,) for old, new in PAIRS}, stated=stated)
        return Codes(RIGHT, "2025-01-01", None, None, crosswalk)

    assert job().successors("2221", job().edition) == ("2221",)
    assert job().successors("5120", "") == ("2221",)
    assert job(nights="old").successors("2221", "") == ("2222",)
    assert job(nights="new").successors("2221", "") == ("2221",)
    with pytest.raises(UserError, match="--old-edition nights"):
        job().successors("2221", "")
    with pytest.raises(UserError, match="--new-edition crosswalk:abc"):
        job(nights="old").successors("2221", "abc")


def test_a_job_that_was_always_in_the_new_edition_keeps_its_codes(run):
    """It is given a crosswalk later, which swaps the two commonest codes."""
    job = office.Office(run, office.QUICK)
    job.deliver(0)
    job.night(0)
    job.fill_in(0, "review")
    job.deliver(1)
    job.night(1)
    before, _ = job.export()
    (first, _), (second, _) = Counter(row["code"] for row in before if row["code"]).most_common(2)
    write_csv("walk.csv", [(first, second), (second, first)], ("from", "to"))
    stated = "--new-edition", "model", "--new-edition", "input"
    export = "export", "--config", "c.toml", "--out", "final", *WALK, *stated
    assert "--new-edition nights" in run.refuses(*export)
    assert job.export(*WALK, *stated, "--new-edition", "nights")[0] == before


def test_scikit_learn_takes_statements():
    frame = pd.DataFrame(OLD + NEW, columns=["text", "label"])
    classifier = GenreConfClassifier(crosswalk="walk.csv", learner="bayes")
    with pytest.raises(UserError, match="--old-edition input"):
        classifier.fit(frame)
    classifier.set_params(old_edition="input").fit(frame.assign(edition=[None] * 3 + ["new"] * 3))
    assert classifier.predict(frame.text).tolist() == RIGHT * 2


def test_spark_takes_statements_about_files_and_tables(run, spark):
    stated = "--old-edition", "old.csv", "--new-edition", "new"
    run("train", "old.csv", "new", *TRAIN, *WALK, *stated)
    local = read_json("model/model.json")["hash"]
    run("train", "old.csv", "new", *TRAIN, *WALK, *stated, "--engine", "spark")
    assert read_json("model/model.json")["hash"] == local
    for name, jobs in ("history", OLD), ("recent", NEW):
        spark.createDataFrame(jobs, ["text", "code"]).createOrReplaceTempView(name)
    train = (
        "train",
        "table:history",
        "table:recent",
        *TRAIN,
        *WALK,
        "--old-edition",
        "table:history",
    )
    assert "--new-edition table:recent" in run.refuses(*train)
    run(*train, "--new-edition", "table:recent")
    assert codes(run, OLD + NEW) == RIGHT * 2
