"""Large collections: Bayes in one pass, and near copies of the held-out texts alone."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from sklearn.feature_extraction.text import TfidfVectorizer
from support import read_json, shuffled
from test_near_copies import ALTERATIONS, guessed

from genreconf.engines.local import LocalRecords
from genreconf.features.fields import Fields
from genreconf.features.kinds import Channel
from genreconf.learners.bayes import VALUE_UNIT
from genreconf.training import class_counts, fold_copies, one_pass, out_of_fold, plan, text_counts
from genreconf.training.ensemble import fit_ensemble
from genreconf.training.folds import Folds
from genreconf.training.rows import Example, TextCount
from genreconf.training.term_sums import TermSummer
from genreconf.training.views import ViewPlan

WORDS = Channel("text0", "words")
BAYES = "--learner", "bayes"


def random_examples(count):
    draw = random.Random(count)
    words = [f"w{number}" for number in range(9000)]
    sizes = (draw.choice([0, 3, 90]) for _ in range(count))
    texts = [" ".join(draw.choices(words[: draw.choice([1, 9, 9000])], k=size)) for size in sizes]
    columns = {
        Example.class_number: [draw.randrange(4) for _ in texts],
        Example.total_weight: [draw.randrange(1, 9) for _ in texts],
        Example.copies: 1,
    }
    return Example(pa.record_batch({"text0": texts})).with_columns(columns)


def sums_of(batch):
    return TermSummer(ViewPlan((WORDS,), "tfidf", ("bayes",)), 4).add(Example(batch)).sums()


def test_the_sums_are_those_of_unit_vectors_scaled_by_the_idf():
    rows = random_examples(900)
    sums, texts = sums_of(rows.batch), rows.batch["text0"].to_pylist()
    featuriser, reference = sums.featuriser(), TfidfVectorizer().fit(texts)
    words = pa.record_batch({"text0": list(reference.get_feature_names_out())})
    columns = featuriser.vectors(Fields(words)).matrix.indices
    assert featuriser.encoders[0].factors[columns] == pytest.approx(reference.idf_)

    vectors = TfidfVectorizer(use_idf=False, sublinear_tf=True).fit_transform(texts)
    by_class = vectors.T @ (np.eye(4)[rows.class_number] * rows.total_weight[:, None])
    factors = reference.idf_ / np.sqrt(np.mean(reference.idf_[vectors.indices] ** 2))
    counts = sums.counts(featuriser).terms.toarray()[columns] / VALUE_UNIT
    np.testing.assert_allclose(counts, by_class * factors[:, None], rtol=1e-4)


def test_a_fold_that_is_subtracted_leaves_no_trace():
    batch = random_examples(300).batch
    whole = sums_of(batch[:200]).plus(sums_of(batch[200:]))
    subtracted, never_added = whole.minus(sums_of(batch[250:])), sums_of(batch[:250])
    assert len(whole.tables[0].keys) > len(subtracted.tables[0].keys)
    results = []
    for sums in subtracted, never_added:
        featuriser = sums.featuriser()
        (vocabulary,), counts = featuriser.encoders, sums.counts(featuriser)
        results.append(
            [vocabulary.keys, vocabulary.factors, counts.terms.toarray(), counts.classes]
        )
    np.testing.assert_equal(*results)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(plan, "CARRIED_TERMS", 0)
    monkeypatch.setattr(plan, "WORKER_TERMS", 1000)


@pytest.mark.usefixtures("as_if_large")
def test_one_pass_depends_on_neither_order_nor_joining_nor_subtraction(run, monkeypatch):
    rows = synthetic.records(1500)
    options = *BAYES, "--parts", synthetic.PARTS, "--hierarchy", "chain"
    run.train(rows, *options, model="a")
    monkeypatch.setattr(one_pass, "JOINED_BYTES", 0)
    monkeypatch.setattr(out_of_fold, "without", lambda sums, *_: sums)

    monkeypatch.setattr(out_of_fold, "fit_to_sums", lambda _, *others: fit_ensemble(*others))
    run.train(shuffled(rows), *options, model="b")
    assert read_json("a/model.json") == read_json("b/model.json")


@pytest.mark.usefixtures("as_if_large")
def test_too_many_cells_are_counted_in_several_passes(run, monkeypatch):
    monkeypatch.setattr(class_counts, "MAX_CELLS", 15_000)
    run.train([*synthetic.records(1500), ("last", "beekeeping", "rare")], *BAYES)
    assert "in 4 passes" in run.log
    assert run.predict(["beekeeping"])[0]["predicted"] == "rare"


def held_out_rows(rows, batch_size):
    batch = pa.record_batch({"text0": [row[0] for row in rows], "label": [row[1] for row in rows]})
    batches = [batch[at : at + batch_size] for at in range(0, len(batch), batch_size)]
    folds = Folds(1, 0, True, by_text=True, share=1 / 16)
    copies = fold_copies.find_fold_copies(LocalRecords([batches.copy]), folds, len(rows))
    folds = Folds(1, 0, True, by_text=True, near_copies=copies, share=1 / 16)
    return folds.holds_out(np.zeros(len(rows), np.uint64), Fields(batch).dedup_keys())


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_a_held_out_text_takes_its_original_and_the_other_copies_along(alteration):
    rows, draw = guessed(2000, alteration), random.Random(1)
    rows += [(ALTERATIONS["a typo"](text, draw), code) for text, code in rows[:2000]]
    is_held_out = held_out_rows(rows, 10_000)
    by_family = is_held_out.reshape(3, -1).sum(axis=0)
    assert 90 < np.count_nonzero(by_family) < 170
    assert np.mean(by_family[by_family > 0] == 3) > 0.9
    assert held_out_rows(rows[::-1], 777)[::-1].tolist() == is_held_out.tolist()


@pytest.mark.usefixtures("as_if_large")
def test_altered_copies_are_no_evidence_among_very_many_texts(run, monkeypatch):
    monkeypatch.setattr(out_of_fold, "MOST_HELD_OUT", 300)
    monkeypatch.setattr(out_of_fold, "find_near_copies", None)
    rows = [(number, *row) for number, row in enumerate(guessed(3000, "a typo"))]
    assert "Nothing will be coded automatically" in run.train(rows, "--learner", "neighbours")


def test_texts_are_counted_exactly_within_their_sample(monkeypatch):
    monkeypatch.setattr(text_counts, "MAX_ROWS", 150)
    monkeypatch.setattr(text_counts, "_PENDING_ROWS", 50)
    draw = np.random.default_rng(0)
    texts = draw.choice(draw.integers(0, 2**64, 200, np.uint64), 2000)
    classes = draw.integers(0, 3, 2000)
    constants = {name: pa.repeat(1, 2000) for name in TextCount.schema().names}
    rows = pa.record_batch(constants | {"text_key": texts, "class_number": classes})
    rows, counters = rows.cast(TextCount.schema()), [text_counts._Counter() for _ in "12"]
    for start in range(0, 2000, 40):
        counters[start > 300].add(rows[start : start + 40])
    counts = counters[0].merge(counters[1]).sorted_rows()
    limit = 2**64 >> counters[0].halvings
    pairs = Counter(zip(texts.tolist(), classes.tolist(), strict=True))
    expected = sorted((*pair, count) for pair, count in pairs.items() if pair[0] < limit)
    assert list(zip(counts.text_key, counts.class_number, counts.copies, strict=True)) == expected
    assert len(expected) <= 150 < sum(text < 2 * limit for text, _ in pairs)
