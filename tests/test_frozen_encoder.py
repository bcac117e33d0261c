"""A nightly job with an encoder, a BERT of two layers that is downloaded once."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from office import CONFIG, Office
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from genreconf.coding.rules import text_keys
from genreconf.home.registry import Registry
from genreconf.model.encoder_member import EncoderMember
from genreconf.training import frozen_encoder

DAILY = 'encoder = "google/bert_uncased_L-2_H-128_A-2"' + CONFIG.replace("days = 2", "days = 1")


@pytest.fixture
def taught(monkeypatch):
    """The texts that a network was fine-tuned on, each time that one was."""
    from genreconf.encoder import fine_tuning

    calls, fine_tune = [], fine_tuning.fine_tune

    def spy(name, texts, *rest):
        calls.append(texts)
        return fine_tune(name, texts, *rest)

    monkeypatch.setattr(fine_tuning, "fine_tune", spy)
    return calls


@pytest.fixture
def candidates(monkeypatch):
    """Every model that the job trains, whether or not it is promoted."""
    trained, add = [], Registry.add
    monkeypatch.setattr(
        Registry, "add", lambda self, model, *rest: trained.append(model) or add(self, model, *rest)
    )
    return trained


def test_the_head_is_that_of_ridge_regression():
    random = np.random.default_rng(0)
    vectors, classes = normalize(random.normal(size=(90, 16))), random.integers(0, 4, 90)
    ridge = Ridge(alpha=1 + 90 / 16, fit_intercept=False).fit(vectors, np.eye(5)[classes])
    assert frozen_encoder.ridge_head(vectors, classes, 5) == pytest.approx(normalize(ridge.coef_))


@pytest.mark.encoder
def test_a_large_training_set_is_fine_tuned_on_once(run, taught, candidates, monkeypatch):
    monkeypatch.setattr(frozen_encoder, "FEWEST_TO_FINE_TUNE", 1000)
    office = Office(run, DAILY)
    for day in range(2):
        office.deliver(day)
        assert office.night(day)["counts"]["auto"] > 150
        office.answer(day)
    (texts,) = taught
    first, second = (trained.model for trained in candidates)
    assert np.array_equal(first.encoder.encoder.network, second.encoder.encoder.network)
    assert len(second.encoder.references.examples) > len(first.encoder.references.examples)
    held_out = second.reliability.calibration["new"].text_keys
    assert len(held_out) > 300
    assert not np.isin(held_out, text_keys(pa.array(texts))).any()


@pytest.mark.encoder
def test_audits_are_answered_by_the_encoder_without_their_labels(
    run, taught, candidates, monkeypatch
):
    """People give the audits random codes, which only a model that had seen them could repeat."""
    office = Office(run, DAILY.replace('training = "coded.csv"', "review-rows = 400"))
    records = synthetic.records(3000, seed=3)
    office.deliver(0, [(id, f"{text} {id}", code) for id, text, code in records])
    office.night(0)
    audited = [row["id"] for row in office.sheet(0, "audit")]
    office.truth |= {id: code for id, (_, _, code) in zip(audited, records, strict=False)}
    office.answer(0)

    read, revise = [], EncoderMember.revise

    def spy(self, answers, *rest, **named):
        if self.meta and len(self.meta.networks) == 1:
            read.append((len(answers.classes), len(self.references.examples)))
        return revise(self, answers, *rest, **named)

    monkeypatch.setattr(EncoderMember, "revise", spy)
    Path("in/2025-01-02").mkdir()
    office.night(1)
    assert not taught
    trained = candidates[-1]
    assert sum(count for count, _ in read) == len(audited) == 60
    assert {sum(counts) for counts in read} == {len(trained.model.encoder.references.examples)}
    labels = {row["key"]: row["label"] for row in office.standing().to_pylist()}
    answers = zip(trained.held_out.key.tolist(), trained.held_out.best_class, strict=True)
    assert sum(trained.model.classes[number] == labels[key] for key, number in answers) <= 4
