"""DataFrames in place of an index, a code book, rules and a crosswalk; `by` and `level`."""

import pandas as pd
import pytest
import synthetic
from sklearn.base import clone
from support import read_json, read_rows

from genreconf.errors import UserError
from genreconf.estimator import GenreConfClassifier

QUICK = {"learner": "bayes", "reliability": "none"}
CODED = pd.DataFrame({"text": ["nurse", "baker", "driver"] * 3, "label": ["11", "12", "13"] * 3})
NEW = pd.DataFrame({"text": ["cook", "chef", "nurse", "pilot"], "region": ["N", "N", "S", "S"]})
TABLES = {
    "index": pd.DataFrame({"text": ["cook", None], "label": [2, 1], "notes": [[1], [2]]}),
    "codebook": pd.DataFrame(
        {
            "Code": [11, 12, 13, 14],
            "title": ["Nurses", " Cooks ", "Drivers", "Pilots"],
            "Valid To": pd.to_datetime([None, None, None, "2999-12-31"]),
        }
    ),
    "rules": pd.DataFrame({"text": ["chef", "pilot"], "code": [12, 14], "region": ["N", None]}),
    "crosswalk": pd.DataFrame({"from": [1, 2, 3], "to": [11, 12, None]}).astype({"to": "Int64"}),
}


def as_files(tables, folder):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in tables}


def fit(**tables):
    return clone(GenreConfClassifier(**QUICK, **tables)).fit(CODED.assign(region="N"))


def test_dataframes_give_the_model_and_answers_of_files(tmp_path):
    from_files, from_frames = fit(**as_files(TABLES, tmp_path)), fit(**TABLES)
    assert from_frames.model_.hash == from_files.model_.hash
    assert from_frames.code(NEW).equals(from_files.code(NEW))
    assert from_frames.predict(NEW).tolist() == ["12", "12", "11", "14"]
    other_forms = {"index": [TABLES["index"]], "codebook": TABLES["codebook"].set_index("Code")}
    assert fit(**TABLES | other_forms).model_.hash == from_files.model_.hash


def test_the_checksum_of_a_dataframe_follows_its_cells_and_is_saved(tmp_path):
    fit(**TABLES).save(tmp_path / "model")
    sources = GenreConfClassifier.load(tmp_path / "model").model_.sources
    assert [source.role for source in sources] == ["input", *TABLES]
    changed = {
        "rules": TABLES["rules"].replace("chef", "head chef"),
        "index": TABLES["index"][::-1],
    }
    differing = set(fit(**TABLES | changed).model_.sources) - set(sources)
    assert [source.role for source in differing] == ["rules"]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("index", {"words": ["cook"], "label": ["12"]}),
        ("codebook", {"code": ["11"], "title": ["Nurses"], "valid_to": ["soon"]}),
        ("rules", {"text": ["chef", "chef"], "code": ["11", "12"]}),
        ("crosswalk", {"from": ["1", None], "to": ["11", "12"]}),
    ],
)
def test_a_faulty_dataframe_gets_the_message_of_its_file(tmp_path, name, columns):
    tables = {name: pd.DataFrame(columns)}
    files, messages = as_files(tables, tmp_path), []
    for given in tables, files:
        with pytest.raises(UserError) as refusal:
            fit(**given)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1].replace(str(files[name]), f"<{name}>")


def test_the_edition_of_a_dataframe_is_stated_by_its_option():
    tables = {
        "index": pd.DataFrame({"text": ["cook"], "label": ["11"]}),
        "crosswalk": pd.DataFrame({"from": ["11", "12", "13"], "to": ["12", "11", "13"]}),
    }
    with pytest.raises(UserError, match="--old-edition index"):
        fit(**tables, new_edition="input")
    assert fit(**tables, new_edition="input", old_edition="index").predict(["cook"]) == ["12"]


def test_pyspark_ml_takes_spark_and_pandas_dataframes(spark, tmp_path):
    from genreconf import ml

    files = as_files(TABLES, tmp_path)
    tables = {
        name: spark.read.csv(str(files[name]), header=True, inferSchema=True)
        for name in ("index", "codebook", "crosswalk")
    }
    estimator = ml.GenreConfClassifier(**QUICK, **tables, rules=TABLES["rules"])
    fitted, expected = estimator.fit(spark.createDataFrame(CODED.assign(region="N"))), fit(**files)
    assert fitted.model.hash == expected.model_.hash
    assert fitted.model.sources[0] == expected.model_.sources[0]
    fitted.save(str(tmp_path / "model"))
    assert ml.GenreConfModel.load(str(tmp_path / "model")).model.sources == fitted.model.sources
    with pytest.raises(UserError, match="is a DataFrame"):
        estimator.save(str(tmp_path / "estimator"))


def test_by_and_level_pass_through_both_interfaces(run, spark):
    from genreconf import ml

    coded = pd.DataFrame(synthetic.records(600, seed=3), columns=["id", "text", "label"])
    coded["region"] = ["N", "S"] * 300
    coded.to_csv("coded.csv", index=False)
    level = "sublevel"
    options = {"learner": "bayes", "parts": synthetic.PARTS, "level": level, "by": "region"}
    run("train", "coded.csv", "--model=model", *(f"--{key}={options[key]}" for key in options))
    run("predict", "coded.csv", "--model=model", "--out=out.csv")
    run("evaluate", "coded.csv", "--model=model", "--out=results")
    rows = [[row["predicted"], row["status"]] for row in read_rows("out.csv")]
    (metrics,) = read_json("results/metrics.json")["classifiers"].values()
    assert metrics["accuracy"] > 0.8

    classifier = GenreConfClassifier(**options).fit(coded)
    assert classifier.model_.hash == read_json("model/model.json")["hash"]
    assert classifier.code(coded)[["predicted", "status"]].to_numpy().tolist() == rows
    assert classifier.predict(coded).tolist() == [code for code, _ in rows]
    answers = classifier.code(coded).query("predicted != ''")
    probabilities = pd.DataFrame(classifier.predict_proba(coded), columns=classifier.classes_)
    of_answers = [probabilities.at[row, code] for row, code in answers.predicted.items()]
    assert of_answers == pytest.approx(answers.confidence.tolist(), abs=0.01)
    assert classifier.score(coded, coded.label) == pytest.approx(metrics["accuracy"])
    whole = GenreConfClassifier(**options | {"level": None}).fit(coded)
    assert set(whole.set_params(level=level).predict(coded)) <= {"", *classifier.classes_}

    frame = spark.createDataFrame(coded)
    transformed = ml.GenreConfClassifier(**options).fit(frame).transform(frame)
    assert list(map(list, transformed.select("predicted", "status").collect())) == rows
    evaluator = ml.GenreConfEvaluator(parts=synthetic.PARTS, level=level)
    assert evaluator.evaluate(transformed) == pytest.approx(metrics["accuracy"])
