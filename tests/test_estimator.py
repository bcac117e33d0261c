import pickle

import numpy as np
import pandas as pd
import pytest
import synthetic
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import read_json, read_rows

from genreconf.estimator import GenreConfClassifier

FRAME = pd.DataFrame(synthetic.records(600, seed=3), columns=["id", "text", "code"])


def test_clone_pipeline_and_grid_search():
    quick = clone(GenreConfClassifier(learner="bayes", reliability="none"))
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), quick)
    grid = {"genreconfclassifier__learner": ["bayes", "neighbours"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(FRAME.text.to_numpy(str), FRAME.code.str[:2])
    assert search.best_score_ > 0.8
    assert pickle.loads(pickle.dumps(search)).predict(["MSc nursing"]).tolist() == ["60"]


@pytest.mark.parametrize(("labels", "nothing"), [([10, 9], -1), (["b", "a"], ""), ([0.5, 2.0], -1)])
def test_labels_keep_their_type_and_probabilities_follow_classes(labels, nothing):
    fitted = GenreConfClassifier().fit(["nurse", "welder"] * 20, labels * 20)
    assert fitted.classes_.tolist() == sorted(labels)
    assert fitted.predict(["nurse", "welder", "xqzv"]).tolist() == [*labels, nothing]
    odds = fitted.predict_proba(["nurse", "welder", None])
    np.testing.assert_allclose(odds.sum(axis=1), 1)
    assert fitted.classes_[odds[:2].argmax(axis=1)].tolist() == labels


def test_it_is_the_commands_model(run, example):
    run("train", example / "small.csv", "--label", "code", "--model", "a")
    GenreConfClassifier(label="code").fit(FRAME).save("b")
    assert read_json("a/model.json") == read_json("b/model.json")
    run("predict", example / "small.csv", "--model", "a", "--out", "out.parquet")
    loaded = GenreConfClassifier.load("a")
    pd.testing.assert_frame_equal(loaded.code(FRAME), pd.read_parquet("out.parquet"))
    assert loaded.predict(FRAME.text).tolist() == [
        row["predicted"] for row in read_rows("out.parquet")
    ]


def test_mistakes():
    with pytest.raises(NotFittedError):
        GenreConfClassifier().predict(["a"])
    with pytest.raises(ValueError, match="no column 'answer'"):
        GenreConfClassifier(text="answer").fit(FRAME, FRAME.code)
    with pytest.raises(ValueError, match="inconsistent"):
        GenreConfClassifier().fit(["a", "b"], ["a"])
