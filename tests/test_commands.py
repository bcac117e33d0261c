import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from support import QUICK, only_classifier, read_json, read_rows, shuffled, write_csv, write_table

from genreconf.inputs import read_stats as intake
from genreconf.training import class_counts, plan
from genreconf.training.folds import Folds

AWKWARD = ["0110", "110", "-0004", "NA", "null", "1e3", "11-1011.00", "a, b/c", "看護師"]
WORDS = "apple bread chair drum eagle flute grape house island".split()


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_awkward_codes_and_ids_come_back_as_given(run, kind):
    rows = [(code, f'{word}\n"{word}"', code) for code, word in zip(AWKWARD, WORDS, strict=True)]
    run("train", write_table(f"t.{kind}", rows), "--label", "code", "--model", "m")
    run("predict", f"t.{kind}", "--model", "m", "--out", f"out.{kind}", "--keep", "text")
    assert [(row["id"], row["text"], row["predicted"]) for row in read_rows(f"out.{kind}")] == rows


def test_every_record_comes_out_once_in_order(run, model):
    Path("new.csv").write_text("id,text\n7,nurse\n7,chef\n8,too,many\n9,\n")
    printed = run("predict", "new.csv", "--model", model, "--out", "out.csv")
    assert "Repeated ids: 1." in printed
    assert "1 rejected" in printed
    rows = read_rows("out.csv")
    assert [row["id"] for row in rows] == list("7789")
    assert (rows[2]["status"], rows[2]["reason"], rows[2]["predicted"]) == (
        "rejected",
        "malformed_row",
        "",
    )


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_no_records_give_an_empty_output_that_can_be_replaced(run, model, kind):
    for _ in range(2):
        run("predict", write_csv("none.csv", []), "--model", model, "--out", f"out.{kind}")
    assert read_rows(f"out.{kind}") == []


@pytest.mark.parametrize(
    "learner", ["bayes", "complement", "neighbours", "linear", "forest", "auto"]
)
@pytest.mark.parametrize("sizes", [(50, 2, 1), (3,), (1,)])
def test_tiny_classes_train(run, learner, sizes):
    rows = [
        (f"{code}-{n}", f"{WORDS[code]} {n}", code)
        for code, size in enumerate(sizes)
        for n in range(size)
    ]
    run.train(rows, "--learner", learner)
    assert run.predict([WORDS[0]])[0]["predicted"] == "0"


def test_a_class_that_the_model_never_saw_is_an_error(run):
    rows = [(n, WORDS[n % 2], n % 2) for n in range(20)] + [(20, WORDS[0], "rare")]
    run("evaluate", write_csv("t.csv", rows), "--label", "code", "--out", "out", *QUICK)
    assert only_classifier("out")["accuracy"] == pytest.approx(20 / 21)


@pytest.mark.parametrize("learner", ["bayes", "neighbours", "linear", "forest", "auto"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_order_and_files_change_neither_the_model_nor_the_predictions(run, learner, has_ids):
    rows = [(*row, n % 7 + 0.1, n % 3) for n, row in enumerate(synthetic.records(500))]
    header = "id" if has_ids else "other", "text", "code", "weight", "region"
    for number in range(7):
        write_csv(f"parts/{number}.csv", shuffled(rows)[number::7], header)
    options = "--label", "code", "--learner", learner, "--weight", "weight", "--category", "region"
    run("train", write_csv("whole.csv", rows, header), "--model", "a", *options)
    run("train", "parts", "--model", "b", *options)
    assert read_json("a/model.json") == read_json("b/model.json")
    for name in "whole.csv", "parts":
        run("predict", name, "--model", "a", "--out", f"{name}.jsonl", "--id", header[0])
    assert read_rows("whole.csv.jsonl") == sorted(
        read_rows("parts.jsonl"), key=lambda row: row["id"]
    )


def test_past_a_workers_capacity_samples_are_still_blind_to_order(run, monkeypatch):
    monkeypatch.setattr(plan, "WORKER_TERMS", 30_000)
    monkeypatch.setattr(plan, "VOCABULARY_TERMS", 90_000)
    monkeypatch.setattr(class_counts, "MAX_CELLS", 15_000)
    monkeypatch.setattr(intake, "EXACT_KEYS", 200)
    rows = [*synthetic.records(1500), ("last", "beekeeping", "rare")]
    run.train(rows, model="a")
    assert "in 4 passes" in run.log
    run.train(shuffled(rows), model="b")
    assert read_json("a/model.json") == read_json("b/model.json")
    run.train(rows, "--learner", "linear")
    assert run.predict(["beekeeping"])[0]["predicted"] == "rare"
    run("evaluate", "train.csv", "--label", "code", "--folds", 3, "--out", "out", *QUICK)
    assert only_classifier("out")["records"] == len(rows)


def test_a_sharded_index_gives_the_unsharded_answers(run, example):
    rows, texts = synthetic.records(4000), [row["text"] for row in read_rows(example / "new.csv")]
    run.train(rows, "--learner", "neighbours", "--shard-size", 1)
    assert len(list(Path("model").glob("shard-*.json"))) >= 3
    sharded = run.predict(texts, "--explain")
    run.train(rows, "--learner", "neighbours")
    assert not list(Path("model").glob("shard-*"))
    assert [row | {"model": ""} for row in run.predict(texts, "--explain")] == [
        row | {"model": ""} for row in sharded
    ]


@pytest.mark.parametrize("learner", ["bayes", "neighbours", "linear"])
def test_weights_categories_and_second_fields_count(run, learner):
    quick = "--learner", learner, "--reliability", "none"
    run.train(
        [(1, "pilot", "air", 1), (2, "pilot", "sea", 9)],
        "--weight",
        "w",
        *quick,
        header=("id", "text", "code", "w"),
    )
    assert run.predict(["pilot"])[0]["predicted"] == "sea"
    rows, header = (
        [(1, "pilot", "air", "airline"), (2, "pilot", "sea", "harbour")],
        ("id", "text", "code", "firm"),
    )
    for options in ("--category", "firm"), ("--text", "text", "--text", "firm"):
        run.train(rows, *options, *quick, header=header)
        run("predict", "train.csv", "--model", "model", "--out", "out.csv")
        assert [row["predicted"] for row in read_rows("out.csv")] == ["air", "sea"]


def test_folds_are_stratified_and_keep_groups_whole():
    labels = ["a"] * 50 + ["b"] * 10 + ["c"] * 3
    batch = pa.record_batch({"id": [""] * 63, "text0": ["same"] * 63, "label": labels})
    sizes = Counter(zip(labels, Folds(5, 0, True, False).deal(batch), strict=True))
    assert sorted(sizes.values()) == [1] * 3 + [2] * 5 + [10] * 5
    groups = np.arange(63) % 11
    folds = Folds(5, 0, True, False).deal(
        batch.append_column("group", pa.array(groups.astype(str)))
    )
    assert len(set(zip(groups, folds, strict=True))) == 11


def test_nothing_fitted_sees_its_test_fold(run):
    """Labels are random, and each group has words of its own, so any leak shows as accuracy."""
    draw = random.Random(0)
    codes = [draw.choice("ab") for _ in range(150)]
    rows = [
        (n, f"job {n % 150 * 7919} take{n // 150}", codes[n % 150], n % 150) for n in range(450)
    ]
    write_csv("t.csv", rows, ("id", "text", "code", "home"))
    options = "evaluate", "t.csv", "--label", "code", "--folds", 3, "--out", "out"
    run(*options, "--group", "home")
    assert only_classifier("out")["accuracy"] < 0.62
    run(*options)
    assert only_classifier("out")["accuracy"] > 0.85


def test_a_grid_of_samples_from_a_config_file(run, example):
    Path("c.toml").write_text(
        'label = "code"\nlearner = ["bayes", "neighbours"]\nsample-size = 400\nfolds = 9\n'
    )
    options = "--weighting", "tf,tfidf", "--samples", 2, "--folds", 2, "--reliability", "none"
    run("evaluate", example / "coded.csv", "--config", "c.toml", "--out", "out", *options)
    metrics = read_json("out/metrics.json")
    assert (metrics["folds"], len(metrics["classifiers"])) == (2, 4)
    for own in metrics["classifiers"].values():
        assert 700 < own["records"] < 900
        assert own["accuracy_sd"] == pytest.approx(np.std(own["sample_accuracies"], ddof=1))


def test_featurised_records_give_the_same_model(run, example):
    run("featurise", example / "small.csv", "--label", "code", "--out", "parsed")
    for source, model in (example / "small.csv", "a"), ("parsed", "b"):
        run("train", source, "--label", "code", "--model", model, *QUICK)
    assert read_json("a/model.json") == read_json("b/model.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--label", "cod"],
            "no column 'cod'. Its columns are 'id', 'text', 'code'. Did you mean 'code'?",
        ),
        (["--lerner", "bayes"], "Did you mean '--learner'?"),
        (["--learner", "neighbors"], "Did you mean 'neighbours'?"),
        (["--learner", "bayes,linear"], "use evaluate"),
        (["--target-accuracy", "90"], "between 0 and 1"),
        (["--hierarchy", "chain"], "--parts"),
        (["--seed", "x"], "invalid int"),
        (["--config", "bad.toml"], "'lable' in bad.toml is not an option. Did you mean 'label'?"),
        (["--config", "absent.toml"], "Cannot read --config"),
        (["--label", "code", "--features", "image"], "needs PDFs"),
        (["absent.csv", "--label", "code"], "no file or folder"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, options, message):
    Path("bad.toml").write_text('lable = "code"')
    assert message in run.refuses(
        "train", write_csv("t.csv", [(1, "a", "b")]), "--model", "m", *options
    )
    assert sorted(os.listdir()) == ["bad.toml", "t.csv"]


def test_an_empty_training_set_is_refused(run):
    write_csv("t.csv", [(1, "a", "")])
    assert "training set is empty" in run.refuses(
        "train", "t.csv", "--label", "code", "--model", "m"
    )


def test_nothing_is_overwritten_that_we_did_not_write(run, example, model):
    for name in "mine.csv", "folder/model.json", "folder/counts.csv":
        write_csv(name, [(1, "precious", "x")])
    data = example / "small.csv"
    assert "not overwritten" in run.refuses("predict", data, "--model", model, "--out", "mine.csv")
    assert "not overwritten" in run.refuses("train", data, "--label", "code", "--model", "folder")
    os.remove("folder/model.json")
    assert "not overwritten" in run.refuses("evaluate", data, "--model", model, "--out", "folder")
    run("train", data, "--label", "code", "--model", "folder", *QUICK)
    assert (
        read_rows("mine.csv")
        == read_rows("folder/counts.csv")
        == [{"id": "1", "text": "precious", "code": "x"}]
    )


def test_a_failure_halfway_leaves_the_earlier_output(run, model):
    earlier = run.predict(["nurse"], model=model)
    Path("new.csv").write_bytes(b"id,text\n" + b"1,nurse\n" * 100_000 + b"2,\xff\n")
    assert "line 100,002" in run.refuses("predict", "new.csv", "--model", model, "--out", "out.csv")
    assert read_rows("out.csv") == earlier
    assert sorted(os.listdir()) == [".out.csv.genreconf", "new.csv", "out.csv"]


def test_help_imports_nothing_heavy():
    script = "import sys, json, genreconf.cli as c; c._parser(); print(json.dumps([*sys.modules]))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"numpy", "pyarrow", "pyspark"} & set(modules)
