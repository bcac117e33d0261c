import random

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from support import only_classifier, read_rows, write_csv

from genreconf.arrays import softmax
from genreconf.estimator import GenreConfClassifier
from genreconf.locations import Location
from genreconf.model import meta_classifier
from genreconf.model.candidates import Candidates
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability import thresholds
from genreconf.reliability.thresholds import NEVER, Bound
from genreconf.storage import models
from genreconf.training import out_of_fold


def lowest_threshold(confidence, right, target, units=None, weights=None, is_probability=False):
    units = np.arange(len(right)) if units is None else units
    weights = np.ones(len(right)) if weights is None else weights
    return Bound().lowest_threshold(
        confidence, right, weights, units, target, is_probability=is_probability
    )


@pytest.mark.parametrize(
    "chance",
    [lambda rank: 1 - 0.5 * rank, lambda rank: 0.895 + 0 * rank],
    ids=["falling", "just short"],
)
@pytest.mark.parametrize("is_probability", [False, True])
def test_the_target_is_missed_at_most_one_time_in_twenty(chance, is_probability):
    draw, misses, shares = np.random.default_rng(0), 0, []
    for _ in range(400):
        ranks = draw.random(2000)
        right = draw.random(2000) < chance(ranks)
        threshold = lowest_threshold(1 - ranks, right, 0.9, is_probability=is_probability)
        shares.append(max(1 - threshold, 0))
        misses += threshold != NEVER and chance(shares[-1] / 2) < 0.9
    assert misses <= 0.05 * 400 + 5
    assert np.mean(shares) > 0.2 or chance(0) < 0.9  # With hindsight, 0.4 could be coded.


def test_the_fewest_records_are_enough_and_one_less_is_not():
    fewest = Bound().fewest_records(0.9)
    for count, threshold in (fewest, 0.5), (fewest - 1, NEVER):
        confidence, right = np.full(count, 0.5), np.ones(count, bool)
        assert lowest_threshold(confidence, right, 0.9, is_probability=True) == threshold


@pytest.mark.parametrize("is_probability", [False, True])
def test_the_tested_cuts_do_not_depend_on_the_outcomes(is_probability):
    """So more errors far below a threshold never move it."""
    draw, confidence = np.random.default_rng(0), np.linspace(1, 0.5, 600)
    for _ in range(50):
        right = draw.random(600) < np.where(confidence > 0.8, 0.97, 0.7)
        thresholds = {
            lowest_threshold(confidence, outcomes, 0.9, is_probability=is_probability)
            for outcomes in (right, right & (confidence > 0.6))
        }
        assert len(thresholds) == 1


def test_rare_heavy_records_are_allowed_for_before_they_are_met():
    """One record in a hundred weighs 50 and is wrong, so by weight a third of any cut is."""
    draw, confidence = np.random.default_rng(0), np.linspace(1, 0.5, 1000)
    for _ in range(100):
        is_heavy = draw.random(1000) < 0.01
        assert lowest_threshold(confidence, ~is_heavy, 0.9, weights=1 + 49 * is_heavy) == NEVER


def test_strata_share_the_risk(model):
    reliability = models.load(Location.of(str(model))).reliability
    assert set(reliability.calibration) == {"seen", "new"}
    assert reliability.stratum_bound.risk == reliability.bound.risk / 2


def test_a_target_without_reliability_is_refused(run):
    write_csv("t.csv", synthetic.records(50))
    options = "t.csv", "--label", "code", "--reliability", "none", "--target-accuracy", 0.95
    assert "Leave out one" in run.refuses("train", *options, "--model", "model")
    with pytest.raises(ValueError, match="Leave out one"):
        GenreConfClassifier(reliability="none", target_accuracy=0.95).fit(
            ["nurse", "cook"], ["1", "2"]
        )


def test_the_meta_classifier_recovers_true_probabilities():
    draw = np.random.default_rng(0)
    features = draw.normal(size=(6000, 3, 4)).astype(np.float32)
    truth = softmax(
        np.column_stack([2 * features[:, :, 0] - abs(features[:, :, 1]), np.zeros(6000)])
    )
    right = (truth.cumsum(axis=1) < draw.random((6000, 1))).sum(axis=1)[:, None] == np.arange(3)
    present = np.ones((6000, 3), bool)
    meta, held_out = MetaClassifier.fit(
        tuple("abcd"),
        features,
        present=present,
        right=right,
        weights=np.ones(6000),
        folds=np.arange(6000) % 3,
        seed=0,
    )
    assert abs(held_out - truth[:, :3]).mean() < 0.03
    assert abs(meta.probabilities(features, present) - truth[:, :3]).mean() < 0.03


def test_a_close_call_goes_to_the_kind_of_feature_that_confuses_the_pair_least():
    def candidates(by_kind):
        count = len(by_kind)
        return Candidates(
            np.tile([0, 1], (count, 1)), *[np.zeros(count)] * 4, np.array(by_kind, float)
        )

    # Kind 0 always says class 0. Kind 1 tells the classes apart.
    agree, differ = [[0, 0], [-1, -1]], [[0, -1], [-1, 0]]
    arbiter = TieBreaker.fit(candidates([agree, differ]), np.array([0, 1]))
    decided = arbiter.decide(candidates([differ, differ]), np.array([[0.5, 0.45], [0.9, 0.1]]))
    assert decided.tolist() == [[0.45, 0.5], [0.9, 0.1]]


@pytest.mark.parametrize("target", [0.9, 0.95])
def test_auto_and_partial_answers_meet_another_target_without_retraining(
    run, example, model, target
):
    options = "--model", model, "--target-accuracy", target, "--out", "out"
    run("evaluate", example / "test.csv", *options)
    metrics = only_classifier("out")
    assert metrics["auto_share"] > 0.6
    assert metrics["auto_accuracy_interval"][1] > target
    assert metrics.get("partial_accuracy_interval", [1, 1])[1] > target
    assert metrics["calibration_error"] < 0.05


def test_statuses_reasons_and_suggestions(run, model):
    texts = [
        "bachelor of nursing",
        "nursing",
        "",
        "???",
        "xqzv",
        "βγδ εζη θικ λμν ξοπ ρστ υφχ ψωα nu",
    ]
    rows = run.predict(texts, "--explain", "--target-accuracy", 0.9, model=model)
    assert [(row["status"], row["reason"]) for row in rows] == [
        ("auto", ""),
        ("partial", "low_confidence"),
        *[("review", "no_text")] * 2,
        *[("review", "unknown_words")] * 2,
    ]
    assert rows[0]["suggestions"].split(" | ")[0] == rows[0]["predicted"] == "528110-1-NVT-NVT"
    assert len(rows[0]["suggestions"].split(" | ")) == 5
    assert rows[1]["partial"].startswith("??8110-1")
    assert [(row["predicted"], row["confidence"]) for row in rows[2:5]] == [("", "0")] * 3
    assert rows[0]["nearest"].startswith("1.00 528110-1-NVT-NVT")
    assert {one.split()[1] for one in rows[0]["words"].split(" | ")[:2]} == {"bachelor", "nursing"}


@pytest.mark.parametrize("learner", ["bayes", "neighbours", "linear", "auto"])
@pytest.mark.parametrize("reliability", ["meta", "threshold", "none"])
def test_an_unknown_word_is_not_given_the_commonest_code(run, learner, reliability):
    rows = [(n, "nurse", "1") for n in range(99)] + [(99, "welder", "2")]
    run.train(rows, "--learner", learner, "--reliability", reliability)
    nurse, unknown = run.predict(["nurse", "xqzv"])
    assert (nurse["predicted"], nurse["status"]) == ("1", "auto")
    assert (unknown["predicted"], unknown["status"]) == ("", "review")


def test_with_too_little_evidence_nothing_is_auto(run):
    assert "Nothing will be coded automatically" in run.train(synthetic.records(30))
    assert run.predict(["MSc nursing"])[0]["reason"] == "too_little_evidence"


def test_in_a_coding_index_a_known_text_keeps_its_code_and_the_target_holds(run):
    """Half the texts are listed under two codes, and new texts are never in the index."""
    draw = random.Random(0)

    def index(first):
        for number in range(first, first + 600):
            trade = draw.randrange(6)
            text = f"trade{'abcdef'[trade] * 4} no{number}"
            yield from (
                (f"{number}-{code}", text, code) for code in {trade, draw.choice([trade, 9])}
            )

    rows = list(index(0))
    assert "Nothing will be coded" in run.train(rows)
    single = [row for row in rows if sum(other[1] == row[1] for other in rows) == 1]
    assert [row["predicted"] for row in run.predict([row[1] for row in single])] == [
        str(row[2]) for row in single
    ]


def test_wrong_labels_head_the_list_of_doubts(run):
    trades = ["nurse", "welder", "baker"]
    rows = [(n, f"{trades[n % 3]} grade {n}", trades[n % 3]) for n in range(300)]
    run.train([*rows, ("bad", "=welder grade 1000", "nurse")], "--doubts", "doubts.csv")
    first = read_rows("doubts.csv")[0]
    assert (first["id"], first["predicted"], first["text"]) == (
        "bad",
        "welder",
        "'=welder grade 1000",
    )


@pytest.mark.parametrize("largest_fold", [120, 40])
def test_doubts_cover_the_folds_that_training_does_not_answer(run, monkeypatch, largest_fold):
    monkeypatch.setattr(out_of_fold, "MOST_HELD_OUT", largest_fold)
    trades = ["nurse", "welder", "baker"]
    rows = [(n, f"{trades[n % 3]} grade {n}", trades[(n + (n < 20)) % 3]) for n in range(600)]
    printed = run.train(rows, "--doubts", "doubts.csv")
    assert {int(row["id"]) for row in read_rows("doubts.csv")[:20]} == set(range(20))
    assert run.train(rows) == printed  # With the model's hash.


def test_invisible_differences_change_no_answer(run):
    run.train([(n, f"Köchin {n % 9}", n % 4) for n in range(200)])
    rows = run.predict(["Köchin 3", " Ko\u0308chin\u00a03 ", "Köchin\t 3\0"])
    assert len({(row["predicted"], row["confidence"]) for row in rows}) == 1


def test_with_one_record_per_code_the_nearest_still_wins(run):
    names = [
        f"{first}{second}ist"
        for first in ("alp", "bru", "cor", "dys")
        for second in ("ok", "im", "ub")
    ]
    run.train([(name, f"{name} trade", name) for name in names])
    assert [row["predicted"] for row in run.predict(names)] == names


def test_the_networks_gradient_is_that_of_its_loss():
    draw = np.random.default_rng(0)
    batch, network = np.arange(64), draw.normal(0, 0.5, (6, 33)).astype(np.float32)
    features, right = draw.normal(size=(64, 3, 4)).astype(np.float32), np.eye(4)[batch % 4, :3]

    def loss(weights):
        units = features @ weights[:-2] + weights[-2]
        scores = units[:, :, -1] + np.maximum(units[:, :, :-1], 0) @ weights[-1, :-1]
        return (np.log1p(np.exp(scores).sum(axis=1)) - (scores * right).sum(axis=1)).sum()

    meta = MetaClassifier(tuple("abcd"), np.zeros(4, "f4"), np.ones(4, "f4"), network[None])
    records, space = meta.records(features, np.ones((64, 3), bool)), meta.workspace(features)
    gradient, no_decay = np.zeros_like(network), 0.0
    moments = np.zeros((2, *network.shape), np.float32)
    one_step = records, right.astype(bool), batch[None], no_decay, space, gradient, *moments
    meta_classifier._train(network.copy(), *one_step)
    gradient *= len(batch)
    steps = 1e-6 * np.eye(network.size).reshape(-1, *network.shape)
    slopes = [(loss(network + step) - loss(network - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-3)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4)), min_size=1, max_size=30))
def test_effective_sizes_are_kishs_over_the_units(rows):
    units, weights = np.array(rows).T
    totals = (np.bincount(units[:end], weights[:end]) for end in range(1, len(rows) + 1))
    expected = [own.sum() ** 2 / (own**2).sum() for own in totals]
    np.testing.assert_allclose(thresholds._effective_sizes(weights * 1.0, units), expected)


def test_the_bound_counts_groups_and_stops_where_more_are_wrong_than_right():
    confidence = np.linspace(1, 0.01, 1000)
    right = np.arange(1000) < 950
    assert lowest_threshold(confidence, right, 0.9) == confidence[949]
    assert lowest_threshold(confidence, right, 0.9, units=np.arange(1000) % 40) == NEVER
