import random

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, only_classifier, read_json, read_rows, write_csv

from genreconf.coding.chain import Chain, chain_targets
from genreconf.coding.codebook import Codebook, Entry
from genreconf.coding.parts import Subclasses, Template
from genreconf.errors import UserError

CHAIN = "--hierarchy", "chain", "--reliability", "none"


@pytest.mark.parametrize(
    ("template", "code", "parts"),
    [
        (synthetic.PARTS, "603150-1-NVT-NVT", ("6", "0", "31", "50", "1", "NVT", "NVT")),
        ("{soi}-{serial}-{track}-{phase}", "603150-1-NVT-NVT", ("603150", "1", "NVT", "NVT")),
        ("{a:2}-{b:1}{c:3}.{d}", "11-1011.00", ("11", "1", "011", "00")),
        ("{a}.{b}.{c}", "comp.sys.mac.hardware", ("comp", "sys", "mac.hardware")),
        ("{a}.{b}.{c}", "sci.med", ("sci", "med", "")),
        ("{a:2}{b:1}{c:1}", "31", ("31", "", "")),
        (synthetic.PARTS, "-0004", None),
        ("{a:1}{b:2}{c:2}", "-0004", None),
        ("{a:2}{b:2}", "123", None),
        ("{a}-{b}", "1-", None),
    ],
)
def test_split(template, code, parts):
    assert Template(template).split(code) == parts


@given(
    st.sampled_from(["{a:1}{b:2}", "{a}-{b}.{c}", "x{a:1}-{b}", "{a}--{b:1}x"]),
    st.text("x1-.", max_size=7),
)
def test_merging_undoes_splitting(template, code):
    parts = Template(template).split(code)
    assert parts is None or Template(template).merge(parts) == code


@pytest.mark.parametrize("template", ["abc", "{a}{b}", "{a:1}{a:1}", "{a:0}", "{a:1}{b", "{../a}"])
def test_bad_templates_are_refused(template):
    with pytest.raises(UserError, match="--parts"):
        Template(template)


@given(st.integers(0, 10**6), st.permutations(range(3)))
def test_a_beam_that_holds_every_prefix_equals_brute_force(seed, order):
    class Given:
        def scores(self, _):
            return (scores,)

    draw = np.random.default_rng(seed)
    codes = sorted({"".join(draw.choice(list("abc"), 3)) for _ in range(15)})
    targets = chain_targets(Subclasses(Template("{a:1}{b:1}{c:1}"), codes).numbers, order)
    scores, weights = draw.normal(size=(4, targets.width)).astype("f4"), draw.random(5, "f4")
    decoded = Chain(Given(), targets, weights).scores(None)[0]
    np.testing.assert_allclose(decoded, scores[:, targets.paths] @ weights, atol=1e-5)


@pytest.mark.parametrize(
    "learner", ["bayes", "complement", "neighbours", "linear", "forest", "auto"]
)
def test_every_learner_has_a_chain_that_gives_real_codes(run, example, learner):
    options = "--label", "code", "--parts", synthetic.PARTS, "--learner", learner, *CHAIN
    assert "Order of the subclasses" in run(
        "train", example / "small.csv", "--model", "m", *options
    )
    assert "-0004" in run.log
    run("evaluate", example / "test.csv", "--model", "m", "--out", "out")
    assert only_classifier("out")["accuracy"] > 0.4
    known = {row["code"] for row in read_rows(example / "small.csv")}
    assert {row["predicted"] for row in read_rows("out/counts.csv")} <= known


@pytest.mark.parametrize("learner", ["bayes", "neighbours"])
def test_the_easiest_part_goes_first_unless_the_order_is_fixed(run, learner):
    draw = random.Random(0)
    codes = [draw.choice("123") + draw.choice("ab") for _ in range(600)]
    rows = [
        (n, f"{'apple' if code[1] == 'a' else 'melon'} w{n}", code) for n, code in enumerate(codes)
    ]
    options = "--parts", "{hard:1}{easy:1}", "--learner", learner, *CHAIN
    assert "1. easy 100.0%" in run.train(rows, *options)
    assert "1. hard" in run.train(rows, *options, "--order", "hard")


def test_a_shallow_code_can_win(run):
    rows = [(1, "unemployed", "9"), (2, "ward nurse", "1-1"), (3, "school nurse", "1-2")]
    run.train(rows, "--parts", "{a}-{b}", "--learner", "bayes", *CHAIN)
    assert run.predict(["unemployed"])[0]["predicted"] == "9"


def test_a_template_that_most_codes_do_not_fit_is_refused(run, example):
    options = "--label", "code", "--model", "m", "--parts", "{a:2}"
    assert "for example '-0004'" in run.refuses("train", example / "small.csv", *options)


def test_the_plain_chain_is_compared_and_its_invented_codes_are_counted(run):
    draw = random.Random(0)
    names = {"1a": "red round", "2b": "blue square", "3c": "green"}
    things = "apple boat cloud drum eagle flag grape house igloo".split()
    rows = [
        (n, f"{things[n % 9]} {names[code]}", code)
        for n, code in enumerate(draw.choices(list(names), k=90))
    ]
    rows += [
        (f"x{n}", draw.choice(["red", "blue"]) + f" x{n}", draw.choice(list(names)))
        for n in range(90)
    ]
    write_csv("t.csv", rows)
    options = "--label", "code", "--parts", "{a:1}{b:1}", "--folds", 3, *QUICK
    run("evaluate", "t.csv", "--hierarchy", "flat,chain,plain", "--out", "out", *options)
    counts = read_rows("out/counts.csv")
    for name, metrics in read_json("out/metrics.json")["classifiers"].items():
        invented = [
            row for row in counts if row["classifier"] == name and row["predicted"] not in names
        ]
        assert metrics["invalid_codes"] == sum(int(row["count"]) for row in invented)
        assert name.endswith("plain") or not invented
        assert metrics["parts"]["a"]["accuracy"] >= metrics["accuracy"] > 0.5
    assert {row["true"] for row in read_rows("out/parts/b/belief.csv")} == set("abc")


def test_higher_levels_and_ranges_are_titles_only():
    codes = ["31-33", "311", "3111", "311111", "311119", "3112", "42"]
    book = Codebook({code: (Entry(f"title {code}"),) for code in codes})
    for template in None, Template("{a:2}{b:1}{c:1}{d:2}"):
        assert book.classes({"311111"}, template) == ["311111", "311119"]
    assert book.title("32") == "title 31-33"


def test_a_code_without_records_is_suggested_from_its_title(run):
    write_csv(
        "book.csv", [("11", "Nurse"), ("12", "Welder"), ("13", "Beekeeper")], ("code", "title")
    )
    run.train(
        [(1, "nurse", "11"), (2, "welder", "12"), (3, "cook", "99")],
        "--codebook",
        "book.csv",
        *QUICK,
    )
    assert "not in the code book (1): 99" in run.log
    (row,) = run.predict(["a beekeeper"])
    assert (row["predicted"], row["title"]) == ("13", "Beekeeper")


def test_a_new_code_book_renumbers_a_code_and_changes_nothing_else(run, example, model):
    texts = [row["text"] for row in read_rows(example / "new.csv")]
    before = run.predict(texts, model=model)
    old = next(row["predicted"] for row in before if row["status"] == "auto")
    new = "999999-1-NVT-NVT"
    book = [
        (*row, *(("2020-12-31", new) if row[0] == old else ("", "")))
        for row in synthetic.codebook()
    ]
    write_csv(
        "book.csv", [*book, (new, "New", "", "")], ("code", "title", "valid_to", "replaced_by")
    )
    after = run.predict(texts, "--codebook", "book.csv", model=model)
    for was, now in zip(before, after, strict=True):
        if was["predicted"] == old:
            assert (now["predicted"], now["title"], now["reason"]) == (new, "New", was["reason"])
            assert now["status"] == was["status"].replace("partial", "review")
            assert now["suggestions"].startswith(new)
        else:
            assert now == was | {"suggestions": was["suggestions"].replace(old, new)}
    assert (
        run.predict(texts, "--codebook", "book.csv", "--date", "2020-06-01", model=model) == before
    )
