import gc
import os
import weakref

import pytest
import synthetic
from pyspark import SparkContext
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from support import read_json, read_rows

from genreconf import confusion_tables
from genreconf.ml import GenreConfClassifier, GenreConfEvaluator, GenreConfModel


@pytest.fixture(scope="module")
def frame(spark):
    rows = [(*row, [1.5]) for row in synthetic.records(600, seed=3)]
    return spark.createDataFrame(rows, "id string, text string, code string, other array<double>")


def test_a_saved_pipeline_holds_the_commands_model_and_keeps_other_columns(
    run, frame, example, tmp_path
):
    run("train", example / "small.csv", "--label", "code", "--model", "a")
    run("predict", example / "small.csv", "--model", "a", "--out", "out.parquet")
    Pipeline(stages=[GenreConfClassifier(label="code")]).save(str(tmp_path / "unfitted"))
    Pipeline.load(str(tmp_path / "unfitted")).fit(frame).save(str(tmp_path / "fitted"))
    assert read_json(next(tmp_path.glob("fitted/stages/*/model.json"))) == read_json("a/model.json")
    for model in (
        PipelineModel.load(str(tmp_path / "fitted")),
        GenreConfModel.load(str(tmp_path / "a")),
    ):
        coded = model.transform(frame)
        assert coded.select(frame.columns).collect() == frame.collect()
        assert [row.asDict() for row in coded.drop("text", "code", "other").collect()] == read_rows(
            "out.parquet"
        )
    local = coded.select("code", "predicted").toPandas()
    on_spark = confusion_tables(coded.code, "predicted", data=coded)
    assert on_spark["belief"].equals(confusion_tables(local.code, local.predicted)["belief"])


def test_cross_validation_with_mllibs_evaluator_and_ours(frame):
    classifier = GenreConfClassifier(learner="bayes", reliability="none")
    grid = ParamGridBuilder().addGrid(classifier.features, ["words", "chars"]).build()
    numbered = StringIndexer(inputCol="code", outputCol="label").fit(frame).transform(frame)
    theirs = MulticlassClassificationEvaluator(metricName="accuracy")
    fitted = CrossValidator(
        estimator=classifier, estimatorParamMaps=grid, evaluator=theirs, numFolds=2, seed=0
    ).fit(numbered)
    assert len(set(fitted.avgMetrics)) == 2
    coded = fitted.transform(numbered)
    assert GenreConfEvaluator().evaluate(coded) == pytest.approx(theirs.evaluate(coded))
    assert theirs.evaluate(coded) > 0.7
    with pytest.raises(ValueError, match="Did you mean 'learner'"):
        GenreConfClassifier(lerner="bayes")


@pytest.mark.skipif(bool(os.getenv("TEST_SPARK_CONNECT")), reason="Connect has no broadcasts.")
def test_a_model_is_broadcast_once_and_released_when_it_is_dropped(frame, model, monkeypatch):
    sent, broadcast = [], SparkContext.broadcast

    def noting(context, value):
        sent.append(weakref.ref(variable := broadcast(context, value)))
        return variable

    monkeypatch.setattr(SparkContext, "broadcast", noting)
    loaded = GenreConfModel.load(str(model))
    lenient = loaded.transform(frame, {loaded.target_accuracy: 0.6})
    strict = loaded.transform(frame, {loaded.target_accuracy: 0.99})
    assert len(sent) == 1
    del loaded
    gc.collect()  # The model,
    gc.collect()  # and then what only it kept alive.
    assert sent[0]() is None
    assert lenient.where("status = 'auto'").count() > strict.where("status = 'auto'").count()
