import html
import pickle
import random
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from support import QUICK, only_classifier, read_rows, write_csv

from genreconf.arrays import places_of
from genreconf.coding.rules import text_keys
from genreconf.estimator import GenreConfClassifier
from genreconf.features import style, terms
from genreconf.features.featuriser import stack
from genreconf.features.fields import Fields, with_cached_terms
from genreconf.features.folding import SPACELESS
from genreconf.features.keys import EMPTY, ODD
from genreconf.features.kinds import Channel
from genreconf.features.repairs import repair
from genreconf.features.spelling import CURRENT, Spelling, normalise
from genreconf.features.statistics import MeasureSums, TermCounts, fit_featuriser
from genreconf.tally import RowTally, Tally
from genreconf.training import views

TEXTS = st.lists(st.text("abcж ,;-1", max_size=30), min_size=1, max_size=12)


def spelled(text, spelling=CURRENT):
    points = normalise(pa.array([text]), spelling).points
    return "".join(chr(point & ~SPACELESS) if point else " " for point in points).split()


def vectors(texts, *channels, weighting="tfidf", **more):
    fields = Fields(pa.record_batch({"text": texts} | more))
    counts = TermCounts(channels, 1)
    counts.add(fields, np.zeros(len(texts), int))
    featuriser = fit_featuriser(channels, weighting, "split", counts, MeasureSums({}))
    return featuriser.vectors(fields).matrix.toarray()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Staff NURSE, part-time", ["staff", "nurse", "part", "time"]),
        ("Straße STRASSE", ["strasse", "strasse"]),
        ("cafe\u0301 caf\u00e9", ["cafe", "cafe"]),
        ("ﬁnal ＡＢＣ", ["final", "abc"]),
        ("İzmir", ["izmir"]),
        ("ΟΔΟΣ οδος", ["οδοσ", "οδοσ"]),
        ("हिन्दी शिक्षक", ["हिन्दी", "शिक्षक"]),
        ("C++, C# or C", ["c++", "c#", "or", "c"]),
        ("R&D 50% €5", ["r", "&", "d", "50", "%", "€", "5"]),
        ("soft\u00adware", ["software"]),
        ("<refused> a<b AT&T; <jo@b.org>", ["refused", "a", "b", "at", "&", "t", "jo", "b", "org"]),
        ("I.T. manager, H.R.assistant", ["it", "manager", "hr", "assistant"]),
        ("I.T (Q.C) C.E.O. o.E.m", ["it", "qc", "ceo", "oem"]),
        ("I. T. manager, U. S. A.", ["it", "manager", "usa"]),
        ("U.S. H.R. lead, J. H.R. B. Sc", ["us", "hr", "lead", "j", "hr", "b", "sc"]),
        ("B.Sc. Ph.D. т.е. u.ä. Ｉ．Ｔ．", ["bsc", "phd", "те", "uae", "it"]),
        ("plan A. I left.He", ["plan", "a", "i", "left", "he"]),
        ("3.5 1.a a.1 a..b a.b2", ["3", "5", "1", "a", "a", "1", "a", "b", "a", "b2"]),
        ("ASP.NET Sr.QA Sr.C++ 甲.乙", ["asp", "net", "sr", "qa", "sr", "c++", "甲", "乙"]),
        ("a e, a+e", ["a", "e", "a+", "e"]),
        ("???", []),
        (None, []),
    ],
)
def test_words(text, words):
    assert spelled(text) == words


@pytest.mark.parametrize(
    ("clean", "variants"),
    [
        ("Bäcker Säen", ["Baecker Saeen", "Backer Säen", "B&auml;cker S&#228;en", "BÃ¤cker SÃ¤en"]),
        ("Bäcker Köln", ["Bä\u200bcker Köln", "<b>B</b>äcker<br/>Köln", "B&amp;auml;cker KÖLN"]),
        ("œuvre søn łódź", ["oeuvre soen lodz", '<span class="x">œuvre</span>&nbsp;søn lodz']),
        ("Büro für Öl, süß", ["Buero fuer Oel, suess", "BUERO FUER OEL, SUESS"]),
        ("müdür myyjä Köchin", ["mudur myyja Kochin", "mueduer myyjae Koechin"]),
        ("повар ёлка", ["повар елка", "повар ёлка".encode().decode("latin-1")]),
        ("کارگر فنی ۱۲", ["كارگر فني 12", "کـــارگر فَنّی ١٢"]),
    ],
)
def test_variants_are_spelled_alike_but_not_by_an_older_model(clean, variants):
    for variant in variants:
        assert spelled(variant) == spelled(clean)
        assert spelled(variant, Spelling()) != spelled(clean, Spelling())


@pytest.mark.parametrize(
    "pair",
    ["toe to", "poet pot", "due du", "does dos", "guest gust", "poems poms", "OEM OM", "Bär Bar"],
)
def test_an_e_tells_short_words_apart(pair):
    assert len(set(spelled(pair))) == 2


@given(st.text("aoueäüøtß\u00ad -", max_size=16))
def test_an_e_is_dropped_as_a_regular_expression_drops_it(text):
    typed = text.translate(str.maketrans({"ä": "ae", "ü": "ue", "ø": "oe", "ß": "ss", "\xad": ""}))
    words = [(word, re.sub("(?<=[aou])e+", "", word)) for word in re.findall("[a-z]+", typed)]
    assert spelled(text) == [word if len(bare) <= 4 else bare for word, bare in words]
    of_format_2 = Spelling(CURRENT.replacements + CURRENT.umlauts, silent_e_after="aou")
    assert spelled(text, of_format_2) == [bare for _, bare in words]


@given(st.lists(st.text("itsжB", min_size=2, max_size=5), min_size=1, max_size=4), st.booleans())
def test_dotted_abbreviations_are_spelled_as_undotted_ones(words, has_last_dot):
    dotted = " ".join(".".join(word) + "." * has_last_dot for word in words)
    assert spelled(dotted) == spelled(" ".join(words))


def test_the_keys_that_nightly_homes_and_rules_hold_never_change():
    batch = pa.record_batch({"text0": ["I.T. Bäcker, toe & C++ 护理"]})
    assert Fields(batch).exact_keys().tolist() == [15422313643133659575]
    assert Fields(batch, Spelling()).dedup_keys().tolist() == [2686659330021381119]
    assert text_keys(batch["text0"]).tolist() == [721784115220978094]


def test_a_replacement_needs_no_further_folding():
    assert all(CURRENT.fold(new) == new for _, new in CURRENT.replacements)


DAMAGE = ["<", "b", ">", "&", "auml", ";", "Ã", "¤", "a", "e", " ", "/", "#", "."]
DAMAGED = st.lists(st.sampled_from(DAMAGE), max_size=6).map("".join)


@given(st.text(st.characters(max_codepoint=0x3100, categories=["L", "M", "N", "Zs"]), max_size=12))
def test_composed_and_decomposed_texts_are_spelled_alike(text):
    spelling = replace(CURRENT, repairs=False)  # Mojibake is told by its exact characters.
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert spelled(composed, spelling) == spelled(decomposed, spelling)


@given(st.lists(st.none() | st.text(max_size=8) | DAMAGED, min_size=2, max_size=8))
def test_a_text_is_spelled_alike_in_any_batch(texts):
    together = normalise(pa.array(texts, pa.large_string())[1:])
    for text, start, end in zip(texts[1:], together.starts, together.starts[1:], strict=False):
        assert (
            together.points[start:end].tolist()
            == normalise(pa.array([text], "string")).points.tolist()
        )


@given(st.lists(st.lists(st.sampled_from(["<", "b", ">", "&", "amp;", "lt;", " x=", "/", "é"]))))
def test_repairing_spans_equals_repairing_whole_texts(pieces):
    def repaired(text):
        text = re.sub(
            r"&(amp;)?(amp|lt);", lambda parts: html.unescape(html.unescape(parts[0])), text
        )
        return re.sub(r"</?b( x=[^<>]*|/?)>", "", text)

    texts = ["".join(parts) for parts in pieces]
    # HTML also knows `&amp` without its semicolon, which the reference does not.
    texts = [text for text in texts if not re.search(r"&(amp;)?é", text)]
    assert repair(pa.array(texts, pa.string())).to_pylist() == [*map(repaired, texts)]


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 5000])
def test_the_places_of_a_range_of_bytes_are_numpys(size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    for lowest, highest in (38, 38), (0xC0, 0xFF), (0, 255):
        expected = np.flatnonzero((data >= lowest) & (data <= highest))
        assert places_of(data, lowest, highest).tolist() == expected.tolist()


def test_word_keys_follow_horners_rule_however_long_the_words():
    def key(word):
        number = 0
        for letter in word:
            number = number * int(ODD) + ord(letter)
        mixed = (int(EMPTY) ^ number) * int(ODD) % 2**64
        return mixed ^ mixed >> 29

    draw = random.Random(0)
    sizes = [draw.choices([1, 2, 7, 1023, 2500], k=draw.randrange(5)) for _ in range(30)]
    texts = [["".join(draw.choices("bcж", k=size)) for size in word_sizes] for word_sizes in sizes]
    actual = terms.words(normalise(pa.array(map(" ".join, texts))))
    assert actual.lists().to_pylist() == [[*map(key, words)] for words in texts]


def test_scripts_without_spaces_give_characters_and_their_pairs():
    whole, part = (
        set(terms.words(normalise(pa.array([text]))).keys) for text in ("病院看護師", "看護")
    )
    assert (len(whole), len(part)) == (9, 3)
    assert part < whole


def grams(text):
    padded = [f" {word} " for word in re.findall(r"\w+", text)]
    return [
        token[start : start + n]
        for token in padded
        for n in (3, 4, 5)
        for start in range(len(token) - n + 1)
    ]


def pairs(text):
    words = re.findall(r"\w+", text)
    return list(zip(["", *words], [*words, ""], strict=True)) if words else []


@pytest.mark.parametrize("weighting", ["tf", "tfidf"])
@pytest.mark.parametrize(
    ("kind", "analyzer"),
    [("words", re.compile(r"\w+").findall), ("chars", grams), ("pairs", pairs)],
)
@given(TEXTS)
def test_vectors_equal_scikit_learns(kind, analyzer, weighting, texts):
    texts, idf = [*texts, "cab"], weighting == "tfidf"
    vectoriser = TfidfVectorizer(analyzer=analyzer, use_idf=idf, sublinear_tf=idf).fit(texts)
    if idf and kind == "chars":
        vectoriser.idf_ = np.sqrt(vectoriser.idf_)
    reference = vectoriser.transform(texts)
    ours = vectors(texts, Channel("text", kind), weighting=weighting)
    assert ours.shape == reference.shape
    np.testing.assert_allclose(ours @ ours.T, (reference @ reference.T).toarray(), atol=1e-5)


def test_views_share_counts_only_if_they_know_the_same_terms():
    channel, batch = Channel("text", "words"), pa.record_batch({"text": ["c b b d", "d c"]})
    featurisers = []
    for texts, weighting in (["b c", "b"], "tf"), (["b c", "b"], "tfidf"), (["d c", "d"], "tf"):
        counts = TermCounts([channel], 1)
        counts.add(Fields(pa.record_batch({"text": texts})), np.zeros(2, int))
        featurisers.append(fit_featuriser([channel], weighting, "split", counts, MeasureSums({})))
    shared = Fields(batch)
    for featuriser in featurisers:
        actual = featuriser.vectors(shared).matrix
        assert (actual.toarray() == featuriser.vectors(Fields(batch)).matrix.toarray()).all()
        actual.sort_indices()  # In place, which must not reach the next view.


def test_fields_keep_separate_terms_and_every_vector_has_unit_length():
    channels = Channel("text", "words"), Channel("other", "words"), Channel("kind", "category")
    ours = vectors(["nurse", "", "nurse"], *channels, other=["", "nurse", "x"], kind=["a", "", "a"])
    assert ours[0] @ ours[1] == 0
    np.testing.assert_allclose((ours**2).sum(axis=1), 1, atol=1e-6)


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2**64 - 1) | st.integers(0, 5), st.integers(1, 9))))
)
def test_tallies_merge_like_counters(parts):
    total, reference = Tally(), Counter()
    for part in parts:
        partial_tally = Tally()
        partial_tally.add(*np.array(part, np.uint64).reshape(-1, 2).T.copy())
        total.merge(pickle.loads(pickle.dumps(partial_tally)) if len(part) % 2 else partial_tally)
        for key, amount in part:
            reference[key] += amount
    assert list(zip(*total.items(), strict=True)) == sorted(reference.items())


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4))
def test_stacked_blocks_are_scipys_in_the_given_order(heights):
    draw = np.random.default_rng(0)
    dense = [draw.integers(0, 3, (height, 6)).astype(np.float32) for height in heights]
    order = draw.permutation(sum(heights))
    stacked = stack([sparse.csr_array(block) for block in dense], 6, order)
    assert stacked.toarray().tolist() == np.vstack(dense)[order].tolist()


@given(TEXTS)
def test_cached_terms_are_the_terms_also_after_slicing_and_shipping(texts):
    channels = [Channel("text", kind) for kind in ("pairs", "chars")]
    plain = pa.record_batch({"text": texts})
    cached = with_cached_terms(channels, plain)
    for batch in cached, pickle.loads(pickle.dumps(cached)):
        for channel in channels:
            got, expected = (Fields(one[1:]).terms(channel) for one in (batch, plain))
            assert [part.tolist() for part in got] == [part.tolist() for part in expected]


def test_auto_learns_style_and_single_pairs_only_from_few_long_texts(monkeypatch):
    draw = random.Random(0)
    texts = [[f"w{draw.randrange(90)}" for _ in range(80)] for _ in range(40)]
    pairs = Counter(pair for text in texts for pair in set(pairwise(["", *text, ""])))
    for most, kinds, least in (40, {"words", "style"}, 1), (39, {"words"}, 2):
        monkeypatch.setattr(views, "FEW_TEXTS", most)
        model = GenreConfClassifier().fit([" ".join(text) for text in texts], ["a", "b"] * 20)
        assert {view.kind for view in model.model_.ensemble.views} == kinds
        words, learned_pairs = model.model_.ensemble.views[0].featuriser.encoders
        assert words.width == 90
        assert learned_pairs.width == sum(count >= least for count in pairs.values())


def test_style_words_are_those_in_three_quarters_of_some_class():
    texts = ["the cat", "the cat", "the dog cat", "a dog", "of dog", "of emu"]
    tally, classes = RowTally(), np.array([0, 0, 0, 0, 1, 1])
    style.count_by_class(tally, terms.words(normalise(pa.array(texts))), classes)
    prolific = style.prolific_words(tally, np.bincount(classes))
    asked = pa.array(["the", "cat", "of", "dog", "a", "emu"])
    assert style.word_measures(terms.words(normalise(asked)), prolific)[1].tolist() == [
        1,
        1,
        1,
        0,
        0,
        0,
    ]


@given(st.lists(st.text("a.\t \n", max_size=12), min_size=1))
def test_the_shape_of_a_text_counts_its_lines_by_their_ends(texts):
    column = pa.array(texts)
    shapes = style.shape_measures(column, terms.words(normalise(column)))
    kinds = (style.SHAPE_MEASURES - 11) // 3
    for text, shape in zip(texts, shapes, strict=True):
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        for end, actual in (0, shape[-2 * kinds]), (-1, shape[-kinds]):
            share = sum(line[end] == "a" for line in lines) / max(len(lines), 1)
            assert actual == round(255 * share**0.5)


@given(st.lists(st.text("aI ßİ\n+#=\u0338\u0301ﬁ…＋Ａ한\u1112\u1161कि\u00a0", max_size=12)))
def test_folding_word_by_word_equals_folding_whole_texts(texts):
    def folded(text):
        lower = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
        return unicodedata.normalize("NFKC", lower)

    actual, expected = (
        normalise(pa.array(column, pa.string())) for column in (texts, map(folded, texts))
    )
    assert all(map(np.array_equal, actual, expected))


def test_a_model_codes_spelling_variants_as_their_clean_text(run):
    jobs = {"Bäcker": "1", "Bucher": "2", "کارگر فنی": "3", "Backoffice": "4"}
    run.train([(code, text, code) for text, code in jobs.items()], *QUICK)
    clean, *variants = run.predict(["Bäcker", "Baecker", "<b>B&auml;cker</b>", "BÃ¤cker"])
    assert all(row | {"id": "0"} == clean for row in variants)
    assert run.predict(["كارگـر فنّي"])[0]["predicted"] == "3"


def test_a_model_reads_initials_as_one_word_and_keeps_short_words_apart(run):
    jobs = ["IT manager", "H.R. manager", "manager", "poet", "pot", "toe", "to", "Büro", "Baecker"]
    run.train([(number, text, text) for number, text in enumerate(jobs)], *QUICK)
    asked = ["I.T. manager", "HR manager", *jobs[2:7], "Buero", "Bäcker"]
    rows = run.predict(asked)
    assert [row["predicted"] for row in rows] == jobs
    assert rows == run.predict(jobs)


@pytest.mark.parametrize("words", [4, 80])
def test_a_second_field_of_noise_costs_nothing(run, example, words):
    draw = random.Random(0)
    for name in "small", "test":
        rows = [
            (row["text"], " ".join(f"w{draw.randrange(3000)}" for _ in range(words)), row["code"])
            for row in read_rows(example / f"{name}.csv")
        ]
        write_csv(f"{name}.csv", rows, ("text", "noise", "code"))

    def accuracy(*more):
        run("train", "small.csv", "--label", "code", "--model", "m", "--text", "text", *more)
        run("evaluate", "test.csv", "--model", "m", "--out", "out")
        return only_classifier("out")["accuracy"]

    assert accuracy("--text", "noise") > accuracy() - 0.02


def test_the_words_of_a_second_field_explain_an_answer(run):
    rows = [(n, "worker", ["ward", "pipes"][n % 2], str(n % 2)) for n in range(20)]
    run.train(rows, "--text", "text", "--text", "tasks", header=("id", "text", "tasks", "code"))
    run("predict", "train.csv", "--model", "model", "--out", "out.csv", "--explain")
    assert read_rows("out.csv")[1]["words"].split()[1] == "pipes"
