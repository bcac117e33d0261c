"""Training sets with many repeats, and with more records than one worker holds."""

import random

import pyarrow as pa
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from support import read_json, shuffled

from genreconf.features.fields import Fields
from genreconf.locations import Location
from genreconf.storage import models
from genreconf.training import distinct, out_of_fold, plan


def accuracy_and_auto_share(run, records, model):
    rows = run.predict([text for _, text, _ in records], model=model)
    right = sum(row["predicted"] == code for row, (*_, code) in zip(rows, records, strict=True))
    return right / len(rows), sum(row["status"] == "auto" for row in rows) / len(rows)


@given(st.integers(1, 10**6), st.integers(0, 10**5))
def test_more_texts_never_give_fewer_held_out_ones(count, more):
    fewer, many = (n * out_of_fold.held_out_share(n) for n in (count, count + more))
    assert many >= fewer - 1e-6
    assert fewer >= min(count, 12_000) - 1e-6


def test_repeats_change_neither_the_members_nor_their_caps(run, monkeypatch):
    monkeypatch.setattr(distinct, "FEWEST_REPEATS", 1000)
    monkeypatch.setattr(plan, "WORKER_TERMS", 400_000)  # The repeats alone would pass this.
    by_text = {text.lower(): code for _, text, code in synthetic.records(1500)}
    once = [(number, text, code) for number, (text, code) in enumerate(by_text.items())]
    draws = random.Random(0).choices(once, [1 / (n + 1) for n in range(len(once))], k=15_000)
    repeated = once + [(f"r{number}", *row[1:]) for number, row in enumerate(draws)]
    run.train(once, model="once")
    run.train(repeated, model="repeated")
    run.train(shuffled(repeated), model="shuffled")
    assert read_json("repeated/model.json") == read_json("shuffled/model.json")

    new = [row for row in synthetic.records(1500, seed=1) if row[1].lower() not in by_text]
    expected, found = (accuracy_and_auto_share(run, new, name) for name in ("once", "repeated"))
    assert expected[1] > 0.3
    assert abs(found[0] - expected[0]) < 0.005
    assert abs(found[1] - expected[1]) < 0.02


@pytest.mark.parametrize("learner", ["linear", "auto"])
def test_past_a_worker_every_record_is_learned(run, monkeypatch, learner):
    """Each word is in two records, so a sample that fits a worker would miss many of the words."""
    draw = random.Random(0)
    words = {"".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=7)): n % 8 for n in range(400)}
    texts = [(f"{word} {end}", code) for word, code in words.items() for end in ("at x", "for y")]
    rows = [(number, *pair) for number, pair in enumerate(texts)]
    monkeypatch.setattr(plan, "WORKER_TERMS", 12_000)
    options = "--learner", learner, "--reliability", "none"
    run.train(rows, *options)
    run.train(shuffled(rows), *options, model="shuffled")
    assert read_json("model/model.json") == read_json("shuffled/model.json")

    view = models.load(Location.of("model")).ensemble.views[0]  # In auto, that of low rank.
    vectors = view.featuriser.vectors(Fields(pa.record_batch({"text0": list(words)}))).matrix
    answers = view.learners[0].scores(vectors)[0].argmax(axis=1)
    assert (answers == list(words.values())).mean() > 0.98


def test_past_a_worker_both_engines_give_the_same_model(run, spark, monkeypatch):
    monkeypatch.setattr(plan, "WORKER_TERMS", 20_000)
    rows, options = synthetic.records(600), ("--learner", "linear", "--reliability", "none")
    run.train(rows, *options, model="local")
    run.train(rows, *options, "--engine", "spark", model="spark")
    assert read_json("local/model.json") == read_json("spark/model.json")


def test_a_rare_slip_in_a_common_text_is_not_learned(run, monkeypatch):
    monkeypatch.setattr(distinct, "FEWEST_REPEATS", 100)
    rows = [(f"a{n}", "staff nurse", "nurse") for n in range(500)]
    rows += [("slip", "staff nurse", "baker"), ("b", "bread baker", "baker")]
    run.train([*rows, ("c", "baker of bread", "baker"), ("d", "bread maker", "baker")])
    assert [row["predicted"] for row in run.predict(["staff nurse", "staff"])] == ["nurse"] * 2
