"""A denial that training never saw goes to review, wherever denials are exceptional."""

import random
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read_json, write_csv

from genreconf.cli import main
from genreconf.features.fields import Fields
from genreconf.reliability.denials import CLAUSE_SCOPE, Cues

JOBS = {
    "2221": ["nurse", "a nurse", "worked as a nurse", "Krankenpfleger"],
    "5120": ["cook", "a cook", "worked as a cook", "Koch"],
    "8121": ["metal caster", "non-ferrous caster", "metal former"],
    "7212": ["welder", "metal welder"],
    "0000": ["never worked", "no longer working", "not a clue"],
}
PLACES = [f"{a}{b}" for a in ("north", "west", "old", "mill") for b in ("ton", "by", "ham", "wick")]
DENIED = [
    *("not a nurse", "Not a nurse!", "no longer a nurse", "no longer working as a nurse"),
    *("ex-nurse", "former nurse", "nurse (retired)", "I'm not a nurse", "I wasn't a nurse"),
    *("I don’t work as a cook", "used to be a cook", "never worked as a cook", "non-nurse"),
    *("kein Koch", "nicht mehr Koch", "ehemaliger Koch", "Koch nicht"),
]


def titles():
    draw = random.Random(0)
    return [
        (f"{draw.choice(PLACES)} {draw.choice(PLACES)} {text}" if copy > 2 else text, code)
        for code, texts in JOBS.items()
        for text in texts
        for copy in range(30)
    ]


def numbered(rows):
    return [(number, *row) for number, row in enumerate(rows)]


def statuses(run, texts, model="model"):
    return [(row["status"], row["reason"]) for row in run.predict(texts, model=model)]


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("denials")
    table = write_csv(folder / "train.csv", numbered(titles()))
    assert not main(["train", str(table), "--label", "code", "--model", str(folder / "model")])
    return folder / "model"


def test_a_new_denial_goes_to_review(run, toy):
    for text, status in zip(DENIED, statuses(run, DENIED, toy), strict=True):
        assert status == ("review", "unfamiliar"), text


def test_known_denials_stay_as_they_are(run, toy):
    known = ["non-ferrous caster", "never worked", "metal former", "nurse"]
    rows = run.predict([f"oldham millby westwick {text}" for text in known], model=toy)
    assert [row["predicted"] for row in rows] == ["8121", "0000", "8121", "2221"]
    assert {row["status"] for row in rows} == {"auto"}


def test_an_index_makes_a_denial_known(run):
    write_csv("index.csv", [("i", "non-resident nurse", "2221")])
    run.train(numbered(titles()), "--learner", "linear", "--index", "index.csv")
    texts = [f"non-{word} Krankenpfleger" for word in ("resident", "oldham")]
    assert [status for status, _ in statuses(run, texts)] == ["auto", "review"]


@pytest.mark.parametrize(("count", "length"), [(600, 3), (100, 40)], ids=["short", "narratives"])
def test_where_denials_are_ordinary_they_cost_no_coverage(run, count, length):
    draw = random.Random(1)

    def story(part, is_denied):
        words = " ".join(f"w{draw.randrange(300)}" for _ in range(length))
        return f"{part} hurt {part} {part} {'not' if is_denied else 'and'} {words}"

    parts = ["finger", "knee"] * (count // 2)
    run.train(
        numbered((story(part, draw.random() < 0.2), part) for part in parts),
        *("--learner", "linear", "--target-accuracy", 0.8),
    )
    plain, denying = (
        statuses(run, [story(part, is_denied) for part in parts[:100]]).count(("auto", ""))
        for is_denied in (False, True)
    )
    assert denying > 0.8 * plain > 50
    assert read_json("model/model.json")["content"]["reliability"]["novelty"]["denials"] == []


WORDS = st.sampled_from(["not", "non", "used", "to", "a", "nurse", "cook"])


@given(st.lists(st.lists(WORDS, max_size=10).map(" ".join), min_size=1, max_size=6))
def test_denied_words_equal_those_of_a_regular_expression(texts):
    expected = []
    for row, text in enumerate(texts):
        for cue in re.finditer("not|non|used to", text):
            after = text[cue.end() :].split()[: 1 if cue[0] == "non" else CLAUSE_SCOPE]
            denied = after or text[: cue.start()].split()[-1:] or cue[0].split()[:1]
            expected += [(row, (cue[0], word)) for word in denied]
    words = Fields(pa.record_batch({"text0": texts})).field("text0").words
    rows, keys = Cues.current().denials(words)
    assert rows.tolist() == [row for row, _ in expected]
    denials = [denial for _, denial in expected]
    assert len(set(zip(keys, denials, strict=True))) == len(set(keys)) == len(set(denials))
