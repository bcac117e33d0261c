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
from sklearn.utils.estimator_checks import parametrize_with_checks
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


@pytest.mark.parametrize("learner", ["bayes", "auto"])
def test_an_answers_probability_is_its_confidence(learner):
    fitted = GenreConfClassifier(learner=learner).fit(FRAME.text[:400], FRAME.code[:400])
    coded, odds = fitted.code(FRAME.text[400:]), fitted.predict_proba(FRAME.text[400:])
    of_answer = odds[np.arange(len(odds)), np.searchsorted(fitted.classes_, coded.predicted)]
    np.testing.assert_allclose(of_answer, coded.confidence, atol=1e-4)


NOT_FOR_TEXT = {
    "It gives X several columns of numbers, or indexes it so.": (
        "dont_overwrite_parameters sample_weights_shape sample_weights_not_overwritten "
        "sample_weight_equivalence_on_dense_data f_contiguous_array_estimator dict_unchanged "
        "methods_sample_order_invariance methods_subset_invariance fit2d_1sample fit2d_1feature "
        "fit2d_predict1d"
    ),
    "Texts have no number of features.": (
        "n_features_in n_features_in_after_fitting classifiers_train estimators_empty_data_messages"
    ),
    "A sequence of texts is one-dimensional, and NaN is an empty text.": "fit1d estimators_nan_inf",
    "It wants the wording of a refusal of numbers.": (
        "estimator_sparse_array estimator_sparse_matrix"
    ),
    "Its X has no length.": "sample_weights_not_an_array classifier_data_not_an_array",
    "Codes may look like 11.5.": "classifiers_regression_target",
    "A text that matches nothing gets no label.": "classifiers_one_label_sample_weights",
}


@parametrize_with_checks(
    [GenreConfClassifier(learner="bayes")],
    expected_failed_checks=lambda _: {
        f"check_{name}": why for why, names in NOT_FOR_TEXT.items() for name in names.split()
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_an_answer_depends_neither_on_the_other_rows_nor_on_their_order():
    fitted = GenreConfClassifier().fit(FRAME.text[:400], FRAME.code[:400])
    together = fitted.predict_proba(FRAME.text[380:])
    np.testing.assert_array_equal(fitted.predict_proba(FRAME.text[:379:-1]), together[::-1])
    np.testing.assert_array_equal(fitted.predict_proba(FRAME.text[-1:]), together[-1:])
