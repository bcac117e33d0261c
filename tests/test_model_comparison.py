"""`evaluate` with several models, repeated options, and what a model was trained from."""

import hashlib
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import synthetic
from scipy.stats import binomtest
from support import QUICK, read_json, read_rows, write_csv

from genreconf.evaluation.paired import difference_interval, mcnemar
from genreconf.inputs import checksums
from genreconf.locations import Location
from genreconf.storage import models

HEADER = "id", "text", "code", "duties", "region"


def records(count, seed):
    chance = random.Random(seed)
    return [
        (id, text, code, code if chance.random() < 0.5 else "other", chance.choice("NS"))
        for id, text, code in synthetic.records(count, seed=seed)
    ]


def predictions(run, model, *options):
    run("predict", "test.csv", "--model", model, "--out", "out.csv", *options)
    return [row["predicted"] or "(none)" for row in read_rows("out.csv")]


def assert_paired(row, labels, old, new):
    worse = sum(a == label != b for label, a, b in zip(labels, old, new, strict=True))
    better = sum(b == label != a for label, a, b in zip(labels, old, new, strict=True))
    changed = sum(a != b for a, b in zip(old, new, strict=True))
    names = "records", "only_old_right", "only_new_right", "changed"
    assert [int(row[name]) for name in names] == [len(labels), worse, better, changed]
    assert float(row["p_value"]) == pytest.approx(binomtest(worse, worse + better).pvalue, abs=1e-6)


def test_models_of_other_columns_classes_rules_and_targets_are_paired_as_predict_codes(run):
    training, test = records(500, 1), records(300, 2)
    write_csv("test.csv", test, HEADER)
    ruled = next(row for row in test if row[1].isalpha() or " " in row[1])
    write_csv("rules.csv", [(ruled[1], training[0][2], ruled[4])], ("text", "code", "region"))
    run.train(training[:60], *QUICK, "--rules", "rules.csv", header=HEADER, model="2024/m")
    columns = "--text", "duties", "--text", "text", "--learner", "bayes"
    run.train(training, *columns, "--target-accuracy", 0.8, header=HEADER, model="2025/m")
    run.train(training, *QUICK, header=HEADER, model="plain/m")
    names = "2024/m", "2025/m", "plain/m"
    printed = run(
        "evaluate", "test.csv", "--out", "results", *(f"--model={name}" for name in names)
    )

    labels, answers = [row[2] for row in test], {name: predictions(run, name) for name in names}
    pairs = read_rows("results/model_comparison.csv")
    assert [(row["old"], row["new"]) for row in pairs] == [names[:2], names[::2], names[1:]]
    for row in pairs:
        assert_paired(row, labels, answers[row["old"]], answers[row["new"]])
    moves = [row for row in read_rows("results/code_changes.csv") if row["new"] == names[1]]
    expected = Counter(answers[names[1]])
    expected.subtract(answers[names[0]])
    changes = {row["class"]: int(row["change"]) for row in moves if row["change"] != "0"}
    assert changes == {code: change for code, change in expected.items() if change}
    assert list(map(abs, changes.values())) == sorted(map(abs, changes.values()), reverse=True)

    classifiers = read_json("results/metrics.json")["classifiers"]
    assert len({metrics["records"] for metrics in classifiers.values()}) == 1
    assert classifiers[names[0]]["records"] < len(test)
    assert classifiers[names[1]]["target_accuracy"] == 0.8
    for text in printed, Path("results/report.html").read_text():
        assert "2025/m is more accurate than 2024/m" in text
        assert f"{pairs[0]['changed']} answers change" in text

    run("evaluate", "test.csv", "--out", "results", "--model", names[0])
    assert not Path("results/code_changes.csv").exists()


def test_models_of_two_editions_are_compared_in_the_new_one(run):
    texts = ["nurse", "baker", "driver"] * 4
    run.train([(n, text, "123"[n % 3]) for n, text in enumerate(texts)], *QUICK, model="old")
    new_rows = [(n, text, "219"[n % 3]) for n, text in enumerate(texts)]
    run.train(new_rows, *QUICK, model="new")
    write_csv("test.csv", new_rows[:6])
    write_csv("walk.csv", [(1, 2), (2, 1), (3, 9)], ("from", "to"))
    Path("job.toml").write_text('model = ["old", "new"]\nnew_edition = ["new", "input"]')
    editions = "--crosswalk", "walk.csv", "--old-edition", "old"
    run("evaluate", "test.csv", "--config", "job.toml", "--out", "results", *editions)
    (pair,) = read_json("results/metrics.json")["model_comparison"]
    assert (pair["old_right"], pair["changed"], pair["p_value"]) == (6, 0, 1)
    assert "only evaluate" in run.refuses("predict", "test.csv", "--config=job.toml", "--out=o.csv")
    run.train(new_rows, *QUICK, "--crosswalk", "walk.csv", "--new-edition", "input", model="new")
    without_crosswalk = "evaluate", "test.csv", "--model=old", "--model=new", "--out=r"
    assert "--crosswalk" in run.refuses(*without_crosswalk)
    assert "twice" in run.refuses("evaluate", "test.csv", "--model=old", "--model=./old", "--out=r")


def test_the_paired_test_is_exact_and_its_interval_covers():
    generator = np.random.default_rng(0)
    for worse, better in generator.integers(1, 60, (30, 2)).tolist():
        assert mcnemar(worse, better) == pytest.approx(binomtest(worse, worse + better).pvalue)
    draws = generator.multinomial(300, [0.03, 0.08, 0.89], 4000).tolist()
    intervals = [difference_interval(worse, better, 300) for worse, better, _ in draws]
    assert 0.935 < np.mean([low < 0.05 < high for low, high in intervals]) < 0.965


@pytest.mark.parametrize(
    "arguments",
    [
        "train a.csv --model a --model b",
        "predict a.csv --model a --out a.csv --out=b.csv",
        "evaluate a.csv --out r --learner bayes --learner linear",
        "train a.csv --model a --seed 0 --seed 1",
        "train a.csv --model a --no-examples --examples",
        "nightly --config a.toml --config b.toml",
        "export --status-file a.json --status-file b.json",
    ],
)
def test_a_second_value_of_an_option_is_refused(run, arguments):
    message = run.refuses(*arguments.split())
    assert "Keep one" in message
    assert [word for word in arguments.split() if word[0] == "-"][-1].partition("=")[0] in message


def test_two_spellings_of_a_key_are_refused_and_a_flag_wins_over_the_config_file(run):
    Path("job.toml").write_text("target-accuracy = 0.8\ntarget_accuracy = 0.9")
    assert "same option" in run.refuses("train", "--config", "job.toml")
    Path("job.toml").write_text('model = ["a", "b"]')
    run.train(synthetic.records(30, seed=1), *QUICK, "--config", "job.toml")
    assert Path("model/model.json").exists()


def test_a_model_names_its_sources_and_evaluate_recognises_them(run, monkeypatch):
    monkeypatch.setattr(checksums, "_MAX_DRIVER_BYTES", 0)
    rows = [(1, "nurse", "11"), (2, "baker", "12")]
    files = {
        "index": write_csv("index.csv", [(3, "cook", "12")]),
        "codebook": write_csv("book.csv", [("11", "Nurses"), ("12", "Cooks")], ("code", "title")),
        "rules": write_csv("rules.csv", [("chef", "12")], ("text", "code")),
        "crosswalk": write_csv("walk.csv", [("1", "11"), ("2", "12")], ("from", "to")),
    }
    options = *QUICK, "--label", "code", *(f"--{role}={name}" for role, name in files.items())
    hashes = set()
    for name in "first.csv", "second.csv":
        run("train", write_csv(name, rows), "--model", "model", *options)
        hashes.add(read_json("model/model.json")["hash"])
        (listed,) = Path("model").glob("sources-*.json")
        assert read_json(listed) == [
            {
                "role": role,
                "name": str(Path(file).absolute()),
                "checksum": "sha256:" + hashlib.sha256(Path(file).read_bytes()).hexdigest(),
            }
            for role, file in ({"input": name} | files).items()
        ]
    assert len(hashes) == 1

    shutil.copy("first.csv", "copy.csv")
    write_csv("fresh.csv", [(7, "staff nurse", "11")])
    printed = run("evaluate", "copy.csv", "fresh.csv", "--model", "model", "--out", "results")
    assert f"trained on {Path('copy.csv').absolute()}: the checksums" in printed
    assert "checksums" not in run("evaluate", "fresh.csv", "--model", "model", "--out", "results")

    run.train(rows[::-1] * 2, *QUICK)
    (listed,) = Path("model").glob("sources-*.json")
    assert [source.role for source in models.load(Location.of("model")).sources] == ["input"]
    listed.write_text('[{"role": 1}]')
    assert "was altered" in run.refuses("predict", "fresh.csv", "--model=model", "--out=o.csv")


def test_spark_gives_the_same_checksums_and_comparison(run, spark, monkeypatch):
    monkeypatch.setattr(checksums, "_MAX_DRIVER_BYTES", 0)
    run.train(records(60, 1), *QUICK, header=HEADER, model="old")
    run.train(records(200, 1), *QUICK, "--category", "region", header=HEADER, model="new")
    for engine in "local", "spark":
        options = "--model", "old", "--model", "new", "--engine", engine, "--out", engine
        assert "new has seen these records" in run("evaluate", "train.csv", *options)
    for name in "model_comparison.csv", "code_changes.csv", "metrics.json":
        assert Path("spark", name).read_text() == Path("local", name).read_text()


def test_a_nightly_job_stores_the_sources_of_its_model(run):
    write_csv("coded.csv", synthetic.records(40, seed=1))
    write_csv("inbox.csv", [(1, "nursing")], ("id", "text"))
    Path("job.toml").write_text(
        'label = "code"\nlearner = "bayes"\n'
        '[nightly]\nhome = "home"\ninbox = "inbox.csv"\ntraining = "coded.csv"'
    )
    run("nightly", "--config", "job.toml", status=(0, 3))
    (listed,) = Path("home/models").glob("*/sources-*.json")
    (source,) = read_json(listed)
    assert source["checksum"].endswith(hashlib.sha256(Path("coded.csv").read_bytes()).hexdigest())


def test_models_are_compared_at_one_level_and_in_the_subgroups_of_either(run):
    options = "--learner", "bayes", "--parts", synthetic.PARTS
    level = "--level", "sublevel"
    run.train(records(100, 1), *options, header=HEADER, model="old")
    run.train(records(300, 1), *options, *level, "--by", "region", header=HEADER, model="new")
    test = write_csv("test.csv", records(200, 2), HEADER)
    command = "evaluate", test, "--model=old", "--model=new", "--keep=duties", "--out=results"
    assert " ".join(level) in run.refuses(*command)
    run(*command, *level)
    old, new = predictions(run, "old", *level), predictions(run, "new")
    labels = [row["code"] if row["code"][0] == "-" else row["code"][:2] for row in read_rows(test)]
    assert_paired(read_rows("results/model_comparison.csv")[0], labels, old, new)
    subgroups = {(row["classifier"], row["value"]) for row in read_rows("results/subgroups.csv")}
    assert subgroups == {("old", "N"), ("old", "S"), ("new", "N"), ("new", "S")}
    assert "duties" in read_rows("results/errors.csv")[0]
