"""Predicting with a stored encoder model, which needs no PyTorch."""

import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from support import ROOT, read_rows, write_csv

from genreconf.arrays import one_hot
from genreconf.encoder import progress
from genreconf.encoder.references import References
from genreconf.locations import Location
from genreconf.model.encoder_member import read_texts
from genreconf.prediction.scoring import answers_of
from genreconf.storage import models

STORED = ROOT / "tests" / "stored" / "v2-encoder"
NEW = list(synthetic.records(200, seed=5))
TEXTS = [text for _, text, _ in NEW]


@pytest.fixture(scope="module")
def loaded():
    return models.load(Location.of(str(STORED)))


def batch_of(texts):
    return pa.record_batch(
        {"text0": pa.array(texts, pa.string()), "image": pa.nulls(len(texts), pa.binary())}
    )


def as_read(texts):
    return read_texts(batch_of(texts), ["text0"]).tolist()


def test_the_stored_answers_rest_on_the_encoder(loaded):
    texts = [row["text"] for row in read_rows(STORED / "expected.jsonl")]
    with_it, without = (
        answers_of(replace(loaded, encoder=encoder, reliability=None), batch_of(texts)).confidence
        for encoder in (loaded.encoder, None)
    )
    assert (abs(with_it - without) > 1e-3).sum() > 10


def test_an_answer_does_not_depend_on_the_batch(loaded):
    together = answers_of(loaded, batch_of(TEXTS[:200]))
    for row in range(0, 200, 5):
        alone = answers_of(loaded, batch_of([TEXTS[row]]))
        assert alone.probabilities.tobytes() == together.probabilities[row].tobytes()
        assert alone.classes[0].tolist() == together.classes[row].tolist()


def test_predict_needs_neither_pytorch_nor_the_hub(run):
    expected = run.predict(TEXTS[:50], model=STORED)
    missing = "torch", "transformers", "onnx", "onnxscript", "huggingface_hub"
    program = f"import sys; sys.modules |= dict.fromkeys({missing}); import runpy; "
    program += "runpy.run_module('genreconf', run_name='__main__')"
    arguments = "predict", "new.csv", "--model", STORED, "--out", "plain.csv"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert read_rows("plain.csv") == expected


def test_references_agree_with_numpy():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(205, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    examples, new, classes = vectors[:200], vectors[200:], random.integers(0, 6, 200)
    head = np.vstack([examples[:5], np.zeros((2, 64))])  # Class 5 was not taught, and 6 is empty.
    references = References.of(head, examples, classes)
    sums = one_hot(classes, 6).T @ examples
    centroids = new @ (sums / np.linalg.norm(sums, axis=1, keepdims=True)).T
    to_head, to_centroids = references.of_classes(new)
    assert to_centroids == pytest.approx(np.c_[centroids, np.zeros(5)], abs=0.01)
    assert to_head == pytest.approx(np.c_[new @ head[:5].T, to_centroids[:, 5:]], abs=0.01)
    nearest, soft = references.of_examples(new, np.tile(np.arange(7), (5, 1)))
    for number in range(7):
        cosines = np.c_[new @ examples[classes == number].T, np.zeros(5)]
        assert nearest[:, number] == pytest.approx(cosines.max(axis=1), abs=0.01)
        assert soft[:, number] == pytest.approx(np.log(np.exp(20 * cosines).sum(1)) / 20, abs=0.01)


def test_fields_are_read_in_order_and_whatever_their_case():
    batch = pa.record_batch(
        {"text0": [" NURSE\n on  a ward", None, None], "text1": ["ﬁrm", "x", ""]}
    )
    assert read_texts(batch, ["text1", "text0"]).tolist() == ["firm; nurse on a ward", "x", ""]


def test_damaged_spelling_is_read_as_the_clean_text():
    damaged = ["B&auml;cker", "BÃ¤cker", "<b>Bäcker</b>", "Bä\u200bcker", "Ba\u0308cker"]
    assert as_read(damaged) == ["bäcker"] * len(damaged)


def test_progress_gives_the_time_that_is_left(monkeypatch, caplog):
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 1, 20, 21, 600, 900]).__next__)
    monkeypatch.setattr(logging.getLogger("genreconf"), "propagate", True)
    work = progress.Progress("Tuning", 100)
    with caplog.at_level(logging.INFO, "genreconf"):
        for done in 1, 9, 1, 79, 10:
            work.advance(done)
    assert caplog.messages == ["Tuning: 10%, about 3 min left", "Tuning: 90%, about 67 s left"]


def test_a_model_with_an_altered_encoder_is_refused(run, loaded):
    member = loaded.encoder
    write_csv("new.csv", NEW[:50])
    for name, altered in {
        "examples": replace(
            member, references=replace(member.references, starts=member.references.starts + 1)
        ),
        "cannot be run": replace(
            member, encoder=replace(member.encoder, network=member.encoder.network[:999])
        ),
    }.items():
        models.save(replace(loaded, encoder=altered), Location.of("altered"))
        assert name in run.refuses("predict", "new.csv", "--model", "altered", "--out", "out.csv")
    models.save(replace(loaded, seen_texts=None), Location.of("altered"))
    refusal = run.refuses("predict", "new.csv", "--model", "altered", "--out", "out.csv")
    assert "the seen texts are missing" in refusal
