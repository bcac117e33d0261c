import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from genreconf.arrays import matrix, softmax
from genreconf.learners import bayes, low_rank
from genreconf.learners.base import WEIGHT_UNIT, Examples, Targets, best_columns
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Neighbours, Shard
from genreconf.learners.postings import Postings
from genreconf.learners.pruned_search import PrunedIndex
from genreconf.learners.search import ONE, Index

SEEDS = st.integers(0, 10**6)


def make(seed, records=200, terms=60, classes=5, length=6):
    """Unit vectors with Zipf's law, in which each class favours some terms."""
    random = np.random.default_rng(seed)
    labels = np.arange(records) % classes
    drawn = (
        random.zipf(1.3, (records, length)) + 7 * labels[:, None] * (np.arange(length) % 2)
    ) % terms
    counts = sparse.csr_array(
        (np.ones(drawn.size), (np.repeat(np.arange(records), length), drawn.ravel())),
        (records, terms),
    )
    unit = normalize(counts.multiply(np.log(2 + np.arange(terms))).tocsr()).astype(np.float32)
    weights = random.integers(1, 4, records) * WEIGHT_UNIT
    return Examples(
        matrix(unit.data, unit.indices, unit.indptr, terms), labels, weights, np.ones(records, int)
    )


def part(examples, rows):
    columns = examples.vectors, examples.classes, examples.weights, examples.copies
    return Examples(*(column[rows] for column in columns))


def counts_of(examples, classes=5):
    sums = bayes.Sums(examples.vectors.shape[1], classes)
    sums.add(examples.vectors, examples.classes, examples.weights)
    return sums


@given(SEEDS)
def test_postings_multiply_like_a_matrix(seed):
    table, vectors = make(seed).vectors.T.tocsr(), make(seed + 1, 20).vectors
    np.testing.assert_allclose(
        Postings.of(table).product(vectors), (vectors @ table).toarray(), atol=1e-5
    )


@given(
    SEEDS,
    st.integers(1, 70),
    st.integers(1, 300) | st.integers(300, 12_000),
    st.sampled_from([1, 4, 1000]),
)
def test_best_columns_are_a_stable_sort(seed, count, width, levels):
    scores = np.random.default_rng(seed).integers(-levels, 0, (5, width)).astype(np.float32)
    assert (best_columns(scores, count) == np.argsort(-scores, kind="stable")[:, :count]).all()


@pytest.mark.parametrize(
    ("complement", "reference"), [(False, MultinomialNB), (True, ComplementNB)]
)
@given(SEEDS, st.sampled_from(bayes.SMOOTHINGS))
def test_bayes_probabilities_equal_scikit_learns_within_1e_4(complement, reference, seed, alpha):
    known, asked = make(seed), make(seed + 1, 30).vectors
    ours = bayes.Bayes.fit(counts_of(known).counts(), alpha, complement)
    theirs = reference(alpha=alpha).fit(
        known.vectors.astype(float), known.classes, known.weights / WEIGHT_UNIT
    )
    np.testing.assert_allclose(
        softmax(ours.scores(asked)[0]), theirs.predict_proba(asked), atol=1e-4
    )


@given(SEEDS)
def test_bayes_counts_add_and_subtract_exactly(seed):
    whole = make(seed)
    head, tail = part(whole, slice(70)), part(whole, slice(70, None))
    total = counts_of(whole).counts()
    assert (counts_of(tail).merge(counts_of(head)).counts().terms != total.terms).nnz == 0
    assert (total.without(head).terms != counts_of(tail).counts().terms).nnz == 0


@pytest.mark.parametrize(
    ("records", "terms", "length"), [(5, 30, 4), (300, 60, 6), (60_000, 9000, 12)]
)
def test_neighbour_sets_equal_scikit_learns_up_to_ties_within_1e_5(records, terms, length):
    """The largest case is one in which the search skips the common terms' postings."""
    known, asked = make(0, records, terms, length=length), make(1, 60, terms, length=length).vectors
    result = Index.of(known.vectors, known.copies).search(asked, 20)
    distances, _ = (
        NearestNeighbors(metric="cosine").fit(known.vectors).kneighbors(asked, min(20, records))
    )
    for query, exact in enumerate((asked @ known.vectors.T).toarray()):
        neighbours, cut = slice(*result.starts[query : query + 2]), max(1 - distances[query, -1], 0)
        np.testing.assert_allclose(
            result.similarities[neighbours] / ONE, exact[result.examples[neighbours]], atol=1e-5
        )
        assert set(np.flatnonzero(exact > cut + 1e-5)) <= set(result.examples[neighbours])
        assert set(result.examples[neighbours]) <= set(np.flatnonzero(exact > cut - 1e-5))
        assert len(result.examples[neighbours]) >= min(20, np.count_nonzero(exact))


@pytest.mark.parametrize(
    ("records", "terms", "length", "recall"),
    [(5, 30, 4, 1), (200, 60, 6, 1), (20_000, 9000, 12, 0.9), (70_000, 70_000, 8, 0.85)],
)
def test_a_pruned_index_finds_most_neighbours_at_their_similarities(records, terms, length, recall):
    """Two cases have no list to cut short. The last needs 32 bits, and rests on common terms."""
    known, asked = make(0, records, terms, length=length), make(1, 60, terms, length=length).vectors
    index = PrunedIndex.of(known.vectors, known.copies)
    assert np.count_nonzero(index.postings.values) + len(index.unlisted.values) == known.vectors.nnz
    result, as_near = index.search(asked, 20), []
    for query, exact in enumerate((asked @ known.vectors.T).toarray()):
        neighbours = slice(*result.starts[query : query + 2])
        similarities = exact[result.examples[neighbours]]
        np.testing.assert_allclose(result.similarities[neighbours] / ONE, similarities, atol=5e-3)
        assert (np.diff(result.similarities[neighbours]) <= 0).all()
        assert len(similarities) >= min(20, np.count_nonzero(exact))
        as_near += list(similarities >= np.sort(exact)[-20:][0] - 1e-2)
    assert np.mean(as_near) >= recall


@pytest.mark.parametrize("index", [Index, PrunedIndex])
def test_an_index_of_nothing_finds_nothing(index):
    known = make(0)
    for rows, columns in (slice(0), slice(None)), (slice(None), slice(0)):
        empty = index.of(known.vectors[rows, columns], known.copies[rows])
        assert not len(empty.search(known.vectors[:, columns], 5).examples)


def neighbours_of(pieces, count, classes=5):
    shards = (Shard.of(piece, pa.repeat("", len(piece.classes))) for piece in pieces)
    return Neighbours(tuple(shards), Targets.flat(classes), count)


@given(SEEDS, st.integers(1, 9))
def test_all_records_tied_at_the_cut_vote_by_weight_and_similarity(seed, count):
    known, asked = make(seed, length=2), make(seed + 1, 10, length=2).vectors
    scores = neighbours_of([known], count).scores(asked)[0]
    for ours, exact in zip(scores, (asked @ known.vectors.T).toarray(), strict=True):
        voters = (exact >= np.sort(exact)[-count] * (1 - 1e-7)) & (exact > 0)
        votes = voters * (exact / max(exact.max(), 1e-9)) ** 4 * known.weights / WEIGHT_UNIT
        np.testing.assert_allclose(
            np.exp(ours) - 0.02, np.bincount(known.classes, votes), atol=5e-3
        )


@given(SEEDS)
def test_shards_give_exactly_the_unsharded_scores(seed):
    known, asked = make(seed, length=3), make(seed + 1, 20, length=3).vectors
    sharded = neighbours_of([part(known, slice(first, None, 3)) for first in range(3)], 7)
    np.testing.assert_array_equal(sharded.scores(asked), neighbours_of([known], 7).scores(asked))


@pytest.mark.parametrize("learner", [Linear, LowRank])
def test_descent_comes_close_to_logistic_regression(learner):
    known, asked = make(0, 1500), make(1, 1500)
    reference = LogisticRegression(C=10).fit(known.vectors, known.classes)
    answers = learner.fit(known, Targets.flat(6), seed=0).scores(asked.vectors)[0].argmax(axis=1)
    assert np.mean(answers == asked.classes) > reference.score(asked.vectors, asked.classes) - 0.03
    assert 5 not in answers  # That class has no examples.


def test_terms_of_the_same_examples_share_a_point_in_bytes(monkeypatch):
    monkeypatch.setattr(low_rank, "MAX_TERMS", 4)
    vectors = sparse.csr_array(np.array([[0.1, 0.3, 0.9, 0, 0.3], [0, 0, 0.6, 0.8, 0]], np.float32))
    known = Examples(vectors, np.arange(2), np.full(2, WEIGHT_UNIT), np.ones(2, int))
    model = LowRank.fit(known, Targets.flat(2), seed=0)
    assert (len(model.terms), model.terms.dtype) == (3, np.int8)
    assert (model.rows[0], model.rows[4]) == (model.rows[1], -1)
    assert model.scales[1] == pytest.approx(3 * model.scales[0])
    assert (np.abs(model.terms).max(axis=1) == 127).all()
