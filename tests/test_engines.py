"""The contract that both engines keep, and that their results are the same."""

from collections import Counter
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numbers_split import (
    Noted,
    Numbers,
    Runs,
    Seen,
    description,
    many_bytes,
    multiples,
    nothing,
    part_total,
    partition_of,
    remainders,
    total,
    tripled,
    with_partition,
)
from pages import write_pdf
from support import QUICK, read_json, read_rows, shuffled, write_csv

from genreconf.engines import local, sizing
from genreconf.engines.base import Task
from genreconf.engines.sizing import MOST_BYTES, Sizing
from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError

SPARK = "--engine", "spark"


@pytest.fixture(params=["local", "spark"])
def engine(request, monkeypatch):
    monkeypatch.setattr(local, "KEPT_IN_MEMORY", 200)
    monkeypatch.setattr("genreconf.engines.runner.FETCH_BYTES", 8000)
    monkeypatch.setattr(sizing, "LEAST_BYTES", 10)
    made = local.LocalEngine(2)
    if request.param == "spark":
        made = SparkEngine(request.getfixturevalue("spark"))
        made.sizing = Sizing(10)  # Enough tasks for a tree of merges.
    with closing(made):
        yield made


@pytest.mark.parametrize("ends", [[0, 100], [0, 0, 3, 50, 100], list(range(101))], ids=len)
def test_every_operation_sees_each_record_once(engine, ends):
    read = engine.read([Numbers(*pair) for pair in pairwise(ends)])
    evens = list(range(0, 100, 2))
    for records in read.map(partial(multiples, 2)), read.cache().map(partial(multiples, 2)):
        assert [n for batch in records.batches() for n in batch["n"].to_pylist()] == evens
        assert sorted(records.reduce(Seen)) == evens
        assert records.fold_runs(Runs.of).in_order() == evens
    tasks = [Task(total, partial(multiples, n)) for n in (1, 3, 50)]
    assert records.run_tasks([*tasks, Task(len, nothing)]) == [2450, 816, 50, 0]
    totals = [sum(range(remainder, 100, 6)) for remainder in (0, 2, 4)]
    assert sorted(records.regroup(remainders, part_total).reduce(Seen)) == sorted(totals)


@pytest.mark.parametrize("limit", [10_000, 450, 0], ids=["small", "underestimated", "large"])
def test_gathered_records_are_passed_over_on_the_driver(spark, monkeypatch, limit):
    monkeypatch.setattr("genreconf.engines.spark.GATHER_BYTES", limit)
    with closing(SparkEngine(spark)) as engine:
        records = engine.read([Numbers(0, 20), Numbers(20, 50)]).map(tripled).gather()
        evens = records.map(partial(multiples, 2)).cache()
        assert sorted(evens.reduce(Seen)) == sorted([*range(0, 50, 2)] * 3)
        assert isinstance(evens, local.LocalRecords) == (limit == 10_000)
        tasks = [Task(total, partial(multiples, 20)), Task(len, nothing), Task(partition_of)]
        assert evens.run_tasks(tasks) == [180, 0, 2]


def test_spark_deals_one_large_split_among_small_ones_to_all_cores(spark, monkeypatch):
    monkeypatch.setattr(sizing, "LEAST_BYTES", 10)
    with closing(SparkEngine(spark)) as engine:
        records = engine.read([Numbers(0, 300), Numbers(300, 301), Numbers(301, 302)])
        tagged = records.map(with_partition).batches()
        sizes = Counter(one for batch in tagged for one in batch["partition"].to_pylist())
    assert len(sizes) == 2
    assert max(sizes.values()) < 1.2 * min(sizes.values())


def test_each_task_gets_a_partition_of_its_own(spark):
    with closing(SparkEngine(spark)) as engine:
        partitions = engine.read([Numbers(0, 30)]).run_tasks([Task(partition_of)] * 7)
    assert partitions == list(range(7))


@given(st.lists(st.integers(0, 1 << 30), min_size=1, max_size=200), st.integers(1, 64))
def test_tasks_take_every_split_once_and_follow_the_size_of_the_input(sizes, parallelism):
    groups = Sizing(parallelism).groups(sizes)
    assert [number for group in groups for number in group] == list(range(len(sizes)))
    assert all(sum(sizes[at] for at in group) <= MOST_BYTES + 2 * max(sizes) for group in groups)


@pytest.mark.parametrize(
    ("settings", "present", "tasks"),
    [
        ({}, 2, 32),
        ({}, 80, 80),
        ({"cores.max": "6"}, 2, 12),
        ({"executor.instances": "100", "executor.cores": "2"}, 2, 200),
        ({"executor.instances": "1", "dynamicAllocation.enabled": "True"}, 2, 32),
    ],
)
def test_a_clusters_tasks_follow_the_cores_that_it_may_get(settings, present, tasks):
    named = {f"spark.{name}": value for name, value in settings.items()}
    assert sizing.cluster_parallelism(named.get, present) == tasks


def test_large_results_come_back_whole(engine):
    records = engine.read([Numbers(0, 9)])
    assert records.run_tasks([Task(many_bytes)]) == [many_bytes(None)]


def test_a_readers_message_reaches_the_caller(engine):
    records = engine.read([Numbers(0, 20), Numbers(-1, 5)])
    for work in (
        lambda: records.cache().reduce(Seen),
        lambda: records.run_tasks([Task(len)]),
        lambda: list(records.batches()),
        lambda: records.fold_runs(Runs.of),
    ):
        with pytest.raises(UserError, match=r"^Negative\.$"):
            work()


def test_a_mistake_ends_a_spark_job_at_once(spark, tmp_path):
    with closing(SparkEngine(spark)) as engine, pytest.raises(UserError, match="Negative"):
        engine.read([Noted(tmp_path, number) for number in range(-1, 200)]).reduce(Seen)
    assert len(list(tmp_path.glob("-1-*"))) == 1
    assert len(list(tmp_path.iterdir())) < 100


def test_jobs_are_labelled(spark):
    with closing(SparkEngine(spark)) as engine:
        (label,) = engine.read([Numbers(0, 9)]).run_tasks([Task(description)])
    assert "genreconf: description" in label


@pytest.mark.parametrize(
    "learner_options",
    [
        (),
        ("--learner", "neighbours", "--shard-size", 1, "--hierarchy", "chain"),
        QUICK,
        ("--learner", "forest", "--reliability", "none"),
    ],
    ids=["auto", "sharded chain", "bayes", "forest"],
)
def test_models_and_predictions_are_the_same_on_both_engines(
    run, spark, example, learner_options, monkeypatch
):
    rows = synthetic.records(1500)
    for number in range(7):
        write_csv(f"parts/{number}.csv", shuffled(rows)[number::7])
    options = "--label", "code", "--parts", synthetic.PARTS, *learner_options
    run("train", write_csv("whole.csv", rows), "--model", "a", *options)
    for gathered_bytes in (0,) if learner_options else (0, 1 << 20):
        monkeypatch.setattr("genreconf.engines.spark.GATHER_BYTES", gathered_bytes)
        run("train", "parts", "--model", "b", *options, *SPARK)
        assert read_json("a/model.json") == read_json("b/model.json")
    run("predict", example / "coded.csv", "--model", "a", "--out", "a.csv")
    run("predict", example / "coded.csv", "--model", "b", "--out", "b.csv", *SPARK)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()


def test_results_are_the_same_on_both_engines(run, spark, example):
    options = "--label", "code", "--learner", "bayes,neighbours", "--folds", 2
    for out, engine in ("a", ()), ("b", SPARK):
        run("evaluate", example / "small.csv", *options, "--out", out, *engine)
        run(
            "confusion",
            "a/counts.csv",
            "--label",
            "true",
            "--classifier",
            "classifier",
            "--count",
            "count",
            "--out",
            f"{out}/again",
            *engine,
        )
        assert read_rows(f"{out}/again/pairs.csv") == read_rows(f"{out}/pairs.csv")
    for path in Path("a").rglob("*.*"):
        assert path.read_bytes() == Path("b", *path.parts[1:]).read_bytes(), path


def test_documents_are_parsed_on_the_workers(run, spark):
    for genre in "form", "letter":
        write_pdf(Path(f"sorted/{genre}/1.pdf"), genre, 0)
    run("featurise", "sorted", "--out", "a")
    run("featurise", "sorted", "--out", "b", *SPARK)
    assert read_rows("a/records.parquet") == read_rows("b/records.parquet")


def test_a_spark_table_as_input(run, spark):
    rows = [(text, float(code)) for text, code in [("nurse", 110), ("welder", 72)] * 3]
    spark.createDataFrame(rows, "Text string, code double").write.saveAsTable("answers")
    run("train", "table:default.answers", "--label", "code", "--model", "m", *QUICK)
    run("predict", "table:answers", "--model", "m", "--out", "out.csv", "--keep", "code")
    found = read_rows("out.csv")
    assert [row["id"] for row in found] == list("123456")
    assert (
        sorted((row["predicted"], row["code"]) for row in found)
        == [("110", "110")] * 3 + [("72", "72")] * 3
    )
    assert "Cannot read table absent" in run.refuses(
        "predict", "table:absent", "--model", "m", "--out", "o.csv"
    )


def test_a_spark_table_without_rows(run, spark):
    run.train([(1, "nurse", "a")], *QUICK)
    spark.createDataFrame([], "text string, code string").write.saveAsTable("nothing")
    run("predict", "table:nothing", "--model", "model", "--out", "out.csv")
    assert read_rows("out.csv") == []
    assert "is empty" in run.refuses("train", "table:nothing", "--label", "code", "--model", "m")
