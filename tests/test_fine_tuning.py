"""`train --encoder`, with a BERT of two layers, which is downloaded once."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from support import shuffled, write_csv

from genreconf.cli import main
from genreconf.coding.rules import text_keys
from genreconf.encoder import pretrained
from genreconf.encoder.runtime import Encoder
from genreconf.estimator import GenreConfClassifier
from genreconf.locations import Location
from genreconf.model.encoder_member import read_texts
from genreconf.prediction.scoring import answers_of
from genreconf.storage import models

pytestmark = pytest.mark.encoder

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


def test_only_open_texts_are_encoded_and_each_of_them_once(loaded, encoded):
    seen, nothing = [text for _, text, _ in TRAINING[:100]], [None, "", "???", INDEX[0][1]]
    assert (answers_of(loaded, batch_of(seen + nothing)).classes[100:103] == -1).all()
    assert encoded == []
    plain = answers_of(replace(loaded, encoder=None, reliability=None), batch_of(TEXTS))
    answers_of(loaded, batch_of(TEXTS * 2))
    sure = {text for text, own in zip(TEXTS, plain.confidence, strict=True) if own > 0.95}
    assert len(sure) > 100 < len(encoded) < len(set(TEXTS) - sure)
    assert not set(encoded) & set(as_read(sorted(sure)))


def test_junk_is_never_coded(run, trained):
    junk = ["xqzv", "my dog ate the form", "n/a", "拒绝回答", "word " * 100_000]
    assert {row["status"] for row in run.predict(junk, model=trained[0])} == {"review"}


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
    config = {"model_type": "bert", "transformers_weights": "adapter_model.bin"}
    Path("pickled/config.json").write_text(json.dumps(config))
    assert "Its weights are a pickle" in run.refuses(*train, "pickled")
    monkeypatch.setattr(pretrained, "find_spec", lambda name: name != "torch")
    assert "pip install '.[encoder]'" in run.refuses(*train, TINY)
    assert not Path("model").exists()


# It stands in for the conversion service's client, so that a failing test asks no service either.
WITHOUT_CONVERSION = """
import runpy
from transformers import modeling_utils

def conversion(*arguments, **options):
    raise SystemExit("The conversion service was asked.")

assert modeling_utils.auto_conversion
modeling_utils.auto_conversion = conversion
runpy.run_module("genreconf", run_name="__main__")
"""


class PickleHub(BaseHTTPRequestHandler):
    """A hub whose every model has a configuration and pickled weights."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        files = {"config.json": b'{"model_type": "bert"}', "pytorch_model.bin": b"pickle"}
        content = files.get(self.path.rpartition("/")[2], b"")
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header(
            *(("ETag", f'"{len(content)}"') if content else ("X-Error-Code", "EntryNotFound"))
        )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_a_hub_model_with_only_pickled_weights_is_refused_and_no_service_is_asked(run):
    write_csv("train.csv", TRAINING[:50])
    train = "train", "train.csv", "--label", "code", "--model", "model", "--encoder", "org/pickled"
    with HTTPServer(("127.0.0.1", 0), PickleHub) as hub:
        hub.requests = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "cache"}
        command = [sys.executable, "-c", WITHOUT_CONVERSION, *train]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        hub.shutdown()
    assert result.returncode == 2, result.stderr
    assert "a file named model.safetensors" in result.stderr
    assert any(path.endswith("/model.safetensors") for path in hub.requests)
    assert not any("pytorch_model" in path or "discussions" in path for path in hub.requests)
