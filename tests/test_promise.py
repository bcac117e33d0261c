"""`auto` can be believed: through the commands, on records that are not a tidy test set."""

import random

import pytest
import simulations
import synthetic
from simulations import World
from support import read_rows, write_csv

HEADER = "id", "text", "code"
LEAST_CODED = {
    "ambiguous_text": 0.6,
    "copied_file": 0.15,
    "repeated_part": 0.15,
    "index_plus_sample": 0.15,
}


def survey(count, world=None, **options):
    world = world or World(0)
    texts = [world.text(**options) for _ in range(count)]
    return [(n, text, code) for n, (text, code, _) in enumerate(world.rows(texts))]


def share(rows, status="auto"):
    return sum(row["status"] == status for row in rows) / len(rows)


@pytest.mark.parametrize("learner", ["auto", "bayes"])
@pytest.mark.parametrize("scenario", simulations.SCENARIOS, ids=lambda one: one.__name__)
def test_the_target_holds(scenario, learner, tmp_path):
    results = [simulations.simulate(scenario, learner, seed, tmp_path) for seed in (100, 101)]
    assert not any(one.missed(stratum) for one in results for stratum in ("all", "seen", "new"))
    least = LEAST_CODED.get(scenario.__name__, 0.25)
    assert sum(one.share for one in results) / len(results) >= least


@pytest.mark.parametrize("times", [2, 3, 7])
@pytest.mark.parametrize("id_column", ["id", "row"])
def test_copies_of_guessed_labels_are_no_evidence(run, times, id_column):
    world, draw = World(0), random.Random(0)
    rows = [(n, world.text().words, draw.randrange(3)) for n in range(300)]
    printed = run.train(rows * times, header=(id_column, *HEADER[1:]))
    assert (f"{times} times over" in printed) == (id_column == "id")
    assert share(run.predict([text for _, text, _ in rows])) == 0


def test_ids_show_which_rows_are_copies(run):
    world, draw = World(0), random.Random(0)
    rows = [(n, world.text().words, draw.randrange(3)) for n in range(600)]
    run.train([row for row in rows for _ in range(draw.randint(1, 12))])
    assert share(run.predict([text for _, text, _ in rows])) == 0


def test_a_text_that_never_repeats_is_coded_if_it_was_when_held_out(run):
    rows = survey(1000, stray=0, split=0)
    wrong = ("slip", rows[0][1] + " again", (int(rows[0][2]) + 1) % simulations.CLASSES)
    run.train([*rows, wrong])
    *others, slip = run.predict([text for _, text, _ in [*rows, wrong]])
    assert share(others) > 0.85
    assert (slip["predicted"], slip["status"]) == (str(wrong[2]), "review")


def test_untrained_classes_and_non_answers_are_unfamiliar(run):
    world = World(0)
    rows = survey(2500, world, stray=0, split=0)
    known = [row for row in rows if int(row[2]) < 9]
    run.train(
        [(id, text, f"{int(code) // 3}{code}") for id, text, code in known], "--parts", "{a:1}{b}"
    )
    strangers = run.predict([world.text(9 + n % 3, stray=0).words for n in range(300)])
    assert sum(row["reason"] == "unfamiliar" for row in strangers) > 0.8 * len(strangers)
    assert "unlike those" in run("predict", "new.csv", "--model", "model", "--out", "out.csv")
    junk = run.predict(["refused", "n/a", "qwerty", "weiß nicht", world.fillers[0]])
    assert share(junk, "review") == 1
    usual = run.predict([world.text(n % 9, stray=0).words for n in range(300)])
    assert share(usual) > 0.88
    assert "unlike" not in run("predict", "new.csv", "--model", "model", "--out", "out.csv")
    assert min(float(row["confidence"]) for row in usual if row["status"] == "auto") >= 0.5


def test_a_field_that_is_empty_only_now_makes_a_record_unfamiliar(run):
    rows, header = [(*row, f"region {row[2]}") for row in survey(800)], (*HEADER, "region")
    run.train(rows, "--category", "region", header=header)
    world = World(0)
    new = [(n, world.text(3, stray=0).words + " x", "", "region 3" * (n % 2)) for n in range(100)]
    run("predict", write_csv("new.csv", new, header), "--model", "model", "--out", "out.csv")
    without, with_it = read_rows("out.csv")[::2], read_rows("out.csv")[1::2]
    assert {row["reason"] for row in without} == {"unfamiliar"}
    assert share(with_it) > 0.5


def test_labels_that_the_code_book_lacks_are_never_auto(run):
    rows = [
        (id, text, {"0": "-----", "1": "99"}.get(code, code))
        for id, text, code in survey(1200, stray=0)
    ]
    write_csv("book.csv", [(code, "") for code in range(2, 12)], ("code", "title"))
    run.train(rows, "--codebook", "book.csv")
    coded = run.predict([text for _, text, _ in rows])
    assert {row["reason"] for row in coded if row["predicted"] in ("-----", "99")} == {
        "unlisted_code"
    }
    assert share(coded) > 0.6


def test_one_class_or_only_lone_ones_get_a_message_that_names_the_cause(run):
    assert "only one class" in run.train([(n, f"nurse {n % 90}", "1") for n in range(400)])
    assert share(run.predict(["nurse 1", "nurse 1000", "nursery"])) == 0
    write_csv("t.csv", [(n, f"job {n}", n) for n in range(50_000)])
    assert "alone in their class" in run.refuses(
        "train", "t.csv", "--label", "code", "--model", "m"
    )


@pytest.mark.parametrize("source", ["--index", "--codebook"])
@pytest.mark.parametrize("learner", ["auto", "bayes", "neighbours"])
def test_without_coded_answers_there_are_suggestions_and_nothing_is_auto(run, source, learner):
    titles = [("11", "Staff nurse"), ("12", "Arc welder"), ("13", "Beekeeper")]
    write_csv("list.csv", titles, ("code", "text" if source == "--index" else "title"))
    printed = run(
        "train", source, "list.csv", "--label", "code", "--learner", learner, "--model", "model"
    )
    assert "at least 40 confident" in printed
    rows = run.predict(["nurse", "Beekeeper"])
    assert [row["suggestions"][:2] for row in rows] == ["11", "13"]
    assert {(row["status"], row["reason"]) for row in rows} == {("review", "too_little_evidence")}


def test_an_index_teaches_but_is_never_held_out(run):
    write_csv("index.csv", [("x", "beekeeping", "rare"), *synthetic.records(500, seed=9)])
    printed = run.train([(n, f"nurse no{n}", n % 2) for n in range(60)], "--index", "index.csv")
    assert "60 records and 501 index entries" in printed
    assert "on 60 records." in printed
    assert run.predict(["beekeeping"])[0]["predicted"] == "rare"


def test_a_partial_code_is_a_higher_level_and_true_facets(run):
    """The third digit means nothing by itself, though it is mostly 1. The level is a facet."""
    draw, rows = random.Random(0), []
    for n in range(3000):
        sector, group, level = draw.randrange(4), draw.randrange(3), draw.randrange(3)
        words = [f"sector{'abcd'[sector] * 3}", f"g{sector}{'xyz'[group] * 3}", "klm"[level] * 5]
        words = [
            word for word, kept in zip(words, (0.8, 0.5, 1), strict=True) if draw.random() < kept
        ]
        last = 1 if draw.random() < 0.97 else 2
        rows.append((n, " ".join([*words, f"w{n}"]), f"{sector}{group}{last}{level}"))
    run.train(rows[:2500], "--parts", "{sector:1}{group:1}{last:1}{level:1}")
    partials = [row["partial"] for row in run.predict([row[1] for row in rows[2500:]])]
    shapes = {"".join("?" if mark == "?" else "x" for mark in one) for one in partials if one}
    assert "x??x" in shapes
    assert shapes <= {"x???", "xx??", "xxx?", "x??x", "xx?x"}


def test_one_huge_text_does_not_change_the_features_of_the_others(run):
    rows = [*synthetic.records(2000), ("huge", "lorem ipsum " * 90_000, "-0004")]
    assert "words+pairs+chars" in run.train(rows, "--learner", "bayes", "--reliability", "none")
