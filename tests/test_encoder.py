"""`--encoder`, with a BERT of two layers, which is downloaded once."""

import logging
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from support import read_rows, shuffled, write_csv

from genreconf.arrays import one_hot
from genreconf.cli import main
from genreconf.coding.rules import text_keys
from genreconf.encoder import pretrained, progress
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.estimator import GenreConfClassifier
from genreconf.locations import Location
from genreconf.model.encoder_member import read_texts
from genreconf.storage import models

TINY = "google/bert_uncased_L-2_H-128_A-2"
TRAINING, NEW = list(synthetic.records(2000, seed=4)), list(synthetic.records(1500, seed=5))
TEXTS = [text for _, text, _ in NEW]
INDEX = [("i", "an entry of the index", TRAINING[0][2])]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model's folder, and the texts that its encoder was fine-tuned on, each time that it was."""
    from genreconf.encoder import fine_tuning

    folder, taught, fine_tune = tmp_path_factory.mktemp("encoder"), [], fine_tuning.fine_tune

    def spy(name, texts, *rest):
        taught.append(texts)
        return fine_tune(name, texts, *rest)

    arguments = ["train", write_csv(folder / "coded.csv", TRAINING), "--label", "code"]
    arguments += ["--index", write_csv(folder / "index.csv", INDEX), "--parts", synthetic.PARTS]
    arguments += [
        "--codebook",
        write_csv(folder / "book.csv", synthetic.codebook(), ("code", "title")),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fine_tuning, "fine_tune", spy)
        assert not main(list(map(str, [*arguments, "--encoder", TINY, "--model", folder / "m"])))
    return folder / "m", taught


@pytest.fixture(scope="module")
def loaded(trained):
    return models.load(Location.of(str(trained[0])))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that are given to an encoder."""
    found, vectors = [], Encoder.vectors
    monkeypatch.setattr(
        Encoder, "vectors", lambda self, texts: found.extend(texts) or vectors(self, texts)
    )
    return found


def batch_of(texts):
    return pa.record_batch(
        {"text0": pa.array(texts, pa.string()), "image": pa.nulls(len(texts), pa.binary())}
    )


def as_read(texts):
    return read_texts(batch_of(texts), ["text0"]).tolist()


def accuracy(rows):
    return np.mean([row["predicted"] == NEW[int(row["id"])][2] for row in rows])


def test_the_target_holds_on_new_records(run, trained):
    rows = run.predict(TEXTS, model=trained[0])
    auto = [row for row in rows if row["status"] == "auto"]
    assert len(auto) > 0.6 * len(rows)
    assert accuracy(auto) >= 0.9


def test_it_is_fine_tuned_once_and_the_promise_rests_on_texts_that_it_never_saw(trained, loaded):
    (taught,) = trained[1]
    assert len(taught) == len(set(taught))
    assert {INDEX[0][1], *as_read([title for _, title in synthetic.codebook()][-3:])} <= set(taught)
    held_out = loaded.reliability.calibration["new"].text_keys
    assert len(held_out) > 400
    assert not np.isin(held_out, text_keys(pa.array(taught))).any()


def test_an_answer_does_not_depend_on_the_batch(loaded):
    together = loaded.answers(batch_of(TEXTS[:200]))
    for row in range(0, 200, 5):
        alone = loaded.answers(batch_of([TEXTS[row]]))
        assert alone.probabilities.tobytes() == together.probabilities[row].tobytes()
        assert alone.classes[0].tolist() == together.classes[row].tolist()


def test_only_open_texts_are_encoded_and_each_of_them_once(loaded, encoded):
    seen, nothing = [text for _, text, _ in TRAINING[:100]], [None, "", "???", INDEX[0][1]]
    assert (loaded.answers(batch_of(seen + nothing)).classes[100:103] == -1).all()
    assert encoded == []
    plain = replace(loaded, encoder=None, reliability=None).answers(batch_of(TEXTS))
    loaded.answers(batch_of(TEXTS * 2))
    sure = {text for text, own in zip(TEXTS, plain.confidence, strict=True) if own > 0.95}
    assert len(sure) > 100 < len(encoded) < len(set(TEXTS) - sure)
    assert not set(encoded) & set(as_read(sorted(sure)))


def test_junk_is_never_coded(run, trained):
    junk = ["xqzv", "my dog ate the form", "n/a", "拒绝回答", "word " * 100_000]
    assert {row["status"] for row in run.predict(junk, model=trained[0])} == {"review"}


def test_predict_needs_neither_pytorch_nor_the_hub(run, trained):
    expected = run.predict(TEXTS[:50], model=trained[0])
    missing = "torch", "transformers", "onnx", "onnxscript", "huggingface_hub"
    program = f"import sys; sys.modules |= dict.fromkeys({missing}); import runpy; "
    program += "runpy.run_module('genreconf', run_name='__main__')"
    arguments = "predict", "new.csv", "--model", trained[0], "--out", "plain.csv"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert read_rows("plain.csv") == expected


@pytest.mark.usefixtures("spark")
def test_spark_trains_from_a_folder_and_both_engines_answer_alike(run):
    model, _ = pretrained.load(TINY)
    model.save_pretrained("offline")
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(TINY).save_pretrained("offline")
    run.train(TRAINING[:900], "--engine", "spark", "--encoder", Path("offline").resolve())
    shutil.rmtree("offline")
    on_spark = run.predict(TEXTS, "--engine", "spark")
    assert on_spark == run.predict(TEXTS)
    assert accuracy(on_spark) > 0.65


def test_a_few_records_teach_it_words_that_they_lack_in_any_order():
    known = {
        "animal": "dog cat horse cow sheep lion tiger wolf rabbit monkey",
        "country": "france germany spain italy china japan brazil canada",
        "month": "january february march april june july august september",
    }
    unknown = {"animal": "pig elephant snake", "country": "russia mexico egypt", "month": "october"}
    records, new = (
        [(word, label) for label, words in own.items() for word in words.split()]
        for own in (known, unknown)
    )
    words, labels = zip(*new, strict=True)
    one, other = (
        GenreConfClassifier(encoder=TINY).fit(*map(list, zip(*own, strict=True)))
        for own in (records, shuffled(records))
    )
    assert one.score(list(words), list(labels)) >= 6 / 7
    assert one.code(list(words)).equals(other.code(list(words)))


def test_the_quantised_encoder_agrees_with_pytorch():
    import torch

    from genreconf.encoder.export import export

    model, tokeniser = pretrained.load(TINY)
    texts = [*TEXTS[:60], "a long story " * 100]
    with torch.no_grad():
        states = [model(torch.tensor([tokeniser.encode(text).ids]))[0][0] for text in texts]
    assert len(states[-1]) == pretrained.MOST_TOKENS
    means = np.array([one.mean(dim=0).numpy() for one in states])
    expected = means - means.mean(axis=0)
    encoder = Encoder(
        export(model), np.frombuffer(tokeniser.to_str().encode(), "u1"), means.mean(axis=0)
    )
    vectors = encoder.vectors(texts)
    assert ((vectors * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)).min() > 0.99
    assert len(encoder.network) < 1.1 * model.num_parameters()
    assert sys.prefix.encode() not in encoder.network.tobytes()
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).vectors(texts[::-1]), vectors[::-1])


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


def test_an_unusable_encoder_is_refused_before_any_fitting(run, monkeypatch):
    import torch

    write_csv("train.csv", TRAINING[:50])
    train = "train", "train.csv", "--label", "code", "--model", "model", "--encoder"
    assert "Cannot load the encoder './no/such/folder'" in run.refuses(*train, "./no/such/folder")
    model, _ = pretrained.load(TINY)
    model.save_pretrained("bare")
    assert "has no tokeniser" in run.refuses(*train, "bare")
    model.config.save_pretrained("pickled")
    torch.save(model.state_dict(), "pickled/pytorch_model.bin")
    assert "model.safetensors" in run.refuses(*train, "pickled")
    monkeypatch.setattr(pretrained, "find_spec", lambda name: name != "torch")
    assert "pip install '.[encoder]'" in run.refuses(*train, TINY)
    assert not Path("model").exists()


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
