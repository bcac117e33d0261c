"""`--out DIR/` and `--out table:db.name` hold what a single file would, whole or not at all."""

import os
import uuid
from pathlib import Path

import pandas as pd
import pytest
import synthetic
from office import QUICK as QUICK_OFFICE
from office import Office
from pages import write_pdf
from support import QUICK, read_rows, write_csv

from genreconf.engines import sizing
from genreconf.engines.local import LocalRecords
from genreconf.outputs import parts, spark_table
from genreconf.storage import leases, ledger

SPARK = "--engine", "spark"


@pytest.fixture(autouse=True)
def many_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 50_000)
    monkeypatch.setattr(sizing, "LEAST_BYTES", 1000)


@pytest.fixture
def predict(run, example, model):
    def command(out, *options, source=example / "coded.csv"):
        return "predict", source, "--model", model, "--keep", "text", "--out", out, *options

    return command


def table_rows(spark, name):
    return by_id(row.asDict() for row in spark.table(name).collect())


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def test_parts_hold_the_rows_of_a_single_file_in_order(run, predict, spark):
    printed = run(*predict("one.parquet")).splitlines()[:-1]
    for engine in (), SPARK:
        assert run(*predict("out/", *engine)).splitlines()[:-1] == printed
        assert pd.read_parquet("out").equals(pd.read_parquet("one.parquet"))
        assert len(list(Path("out").glob("part-*"))) > 1
    assert spark.read.parquet(os.path.abspath("out")).count() == len(read_rows("one.parquet"))
    assert not list(Path().rglob(".genreconf-draft-*"))
    Path("out", ledger.UNFINISHED).write_text("These parts are being replaced.")
    with pytest.raises(Exception, match="unfinished"):
        spark.read.parquet(os.path.abspath("out")).count()


def test_parts_from_a_config_file(run, predict):
    run(*predict("one.parquet"))
    Path("c.toml").write_text('out = "configured/"')
    run(*predict("")[:-2], "--config", "c.toml")
    assert read_rows("configured/") == read_rows("one.parquet")


def test_no_records_give_one_part_with_the_columns(run, predict):
    run(*predict("out/", source=write_csv("none.csv", [])))
    assert "predicted" in pd.read_parquet("out").columns


def test_a_task_that_runs_twice_counts_once(run, predict, monkeypatch):
    def speculating(records, fold):
        fold(0, records.batches())
        return fold(0, records.batches())

    run(*predict("one.parquet"))
    monkeypatch.setattr(LocalRecords, "fold_runs", speculating)
    run(*predict("out/"))
    assert read_rows("out/") == read_rows("one.parquet")


def test_a_folder_with_other_files_or_with_the_input_is_refused(run, predict):
    write_csv("mine/notes.csv", [])
    assert "notes.csv was not written by genreconf" in run.refuses(*predict("mine/"))
    run(*predict("out/"))
    assert "is also an input" in run.refuses(*predict("out/", source="out"))


def test_a_model_is_not_replaced_by_records(run):
    run.train([(1, "nurse", "a")], *QUICK)
    for out in "model/", "model":
        assert "holds a model" in run.refuses("featurise", "train.csv", "--out", out)
    assert "holds a model" in run.refuses(
        "predict", "train.csv", "--model", "model", "--out", "model/"
    )


def test_a_mistake_in_the_input_leaves_the_earlier_output(run, predict, spark):
    Path("bad.csv").write_bytes(b"id,text\n" + b"1,nurse\n" * 50_000 + b"2,\xff\n")
    for out in "out/", "table:default.kept":
        run(*predict(out, *SPARK))
        assert "line 50,002" in run.refuses(*predict(out, *SPARK, source="bad.csv"))
    assert table_rows(spark, "kept") == by_id(read_rows("out/"))


def test_a_table_is_replaced_only_if_it_is_ours(run, predict, example, spark):
    spark.sql("CREATE DATABASE results")
    run(*predict("table:results.coded"))
    run(*predict("table:results.coded", source=example / "small.csv"))
    run(*predict("one.parquet", source=example / "small.csv"))
    assert table_rows(spark, "results.coded") == by_id(read_rows("one.parquet"))
    assert [table.name for table in spark.catalog.listTables("results")] == ["coded"]
    spark.range(1).write.saveAsTable("results.theirs")
    for out, source, message in [
        ("results.theirs", example / "small.csv", "was not written by genreconf"),
        ("absent.coded", example / "small.csv", "no database absent"),
        ("results.coded", "table:results.coded", "is also an input"),
        ("x; DROP TABLE results.theirs", example / "small.csv", "Cannot write table"),
    ]:
        assert message in run.refuses(*predict(f"table:{out}", source=source))
    assert spark.table("results.theirs").count() == 1
    assert "--engine local" in run.refuses(*predict("table:results.coded", "--engine", "local"))


def test_a_table_may_be_named_with_its_catalogue(run, predict, example, spark):
    spark.sql("CREATE DATABASE named")
    for source in "test.csv", "small.csv":
        run(*predict("table:spark_catalog.named.t", source=example / source))
    assert spark.table("named.t").count() == 600
    assert [table.name for table in spark.catalog.listTables("named")] == ["t"]
    refusal = run.refuses(*predict("table:spark_catalog.named.t", source="table:named.T"))
    assert "is also an input" in refusal
    assert "Cannot write table" in run.refuses(*predict("table:spark_catalog.named.a-b c"))


def test_draft_tables_are_dropped_only_if_their_run_is_known_to_be_dead(
    run, predict, example, spark
):
    spark.sql("CREATE DATABASE drafts")
    dead, live, elsewhere = (f"_draft_{uuid.uuid4().hex[:8]}" for _ in range(3))
    for ending in dead, f"{dead}_earlier", live, elsewhere:
        spark.sql(f"CREATE TABLE drafts.t{ending} (id INT) USING parquet")
    spark_table._lease(dead).create().close()
    with leases.holding(spark_table._lease(live)):
        run(*predict("table:drafts.t", source=example / "small.csv"))
    names = {table.name for table in spark.catalog.listTables("drafts")}
    assert names == {"t", f"t{live}", f"t{elsewhere}"}


def test_documents_featurised_in_any_form_train_the_same_model(run, spark):
    for number in range(6):
        for genre in "form", "letter":
            write_pdf(Path(f"sorted/{genre}/{number}.pdf"), genre, number)
    models = set()
    for out, options in ("a", ()), ("a/", SPARK), ("a", ()), ("table:parsed", ()):
        run("featurise", "sorted", "--out", out, *options)
        assert ("12 are unchanged" in run.log) == (bool(models) and out != "table:parsed")
        assert "12 records" in run("train", out, "--model", "m", *QUICK)
        run("predict", out, "--model", "m", "--out", "out.csv")
        models.add(str(by_id(read_rows("out.csv"))))
    assert len(models) == 1


def test_a_night_and_its_export_are_the_same_from_the_workers(run, spark, tmp_path, monkeypatch):
    def month(name, night_options, export_out):
        monkeypatch.chdir(tmp_path)
        Path(name).mkdir()
        monkeypatch.chdir(name)
        office = Office(run, QUICK_OFFICE)
        rows = synthetic.records(600, seed=5)
        office.deliver(0, rows[:400])
        office.deliver(0, rows[400:], name="b.csv")
        night = office.night(0, *night_options)
        sheets = [
            [row | {"ref": row["ref"].rpartition("/")[2]} for row in office.sheet(0, sheet)]
            for sheet in ("review", "audit")
        ]
        for sheet in "review", "audit":
            office.fill_in(0, sheet)
        run("export", "--config", "c.toml", "--out", export_out, *night_options[2:])
        final = read_rows("final/coded.parquet"), read_rows("final/totals.csv")
        return office, (night["counts"], night["profile"], office.predictions(0), sheets, final)

    _, expected = month("driver", (), "final")
    office, found = month("workers", ("--out", "coded/{date}/", *SPARK), "final/")
    assert found == expected
    assert office.output(0, "predictions").is_dir()
    assert read_rows("coded/2025-01-01/") == office.predictions(0)
    final, totals = expected[-1]
    assert office.export() == (final, totals)
    office.night(0, "--out", "table:night_{date}")
    assert table_rows(spark, "night_2025_01_01") == by_id(office.predictions(0))
    run("export", "--config", "c.toml", "--out", "table:final")
    assert [row["code"] for row in table_rows(spark, "final")] == [
        row["code"] for row in by_id(final)
    ]
    assert spark.table("final_totals").count() == len(totals)


@pytest.mark.parametrize("has_notes", [False, True])
def test_an_export_changes_between_parts_and_one_file_beside_other_files(run, has_notes):
    office = Office(run, QUICK_OFFICE)
    office.deliver(0)
    office.night(0)
    expected = office.export()
    if has_notes:
        write_csv("final/notes.csv", [])
    for out in "final/", "final/", "final":
        assert office.export("--out", out) == expected
        assert Path("final/coded.parquet").is_dir() == out.endswith("/")
        assert Path("final/notes.csv").exists() == has_notes
    assert not list(Path().rglob(".genreconf-draft-*"))


def test_a_night_ignores_the_out_of_other_commands_and_refuses_a_file(run):
    office = Office(run, 'out = "results/"\n' + QUICK_OFFICE)
    office.deliver(0)
    office.night(0)
    assert not Path("results").exists()
    assert "neither DIR/" in run.refuses("nightly", "--config", "c.toml", "--out", "night.csv")
