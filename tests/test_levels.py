"""`--level`: answers and the target stop at a subclass."""

import numpy as np
import pytest
import synthetic
from office import QUICK, Office
from support import read_rows

from genreconf.coding.levels import Level
from genreconf.reliability.answers import Answers
from genreconf.reliability.levels import fit_recovered_share, representatives, summed

CUT = Level.of(synthetic.PARTS, "sublevel").cut


def answers_of(classes, probabilities):
    first = probabilities[:, 0]
    return Answers.of(
        classes=classes,
        probabilities=probabilities,
        confidence=first,
        margin=first,
        known_share=first,
        features=probabilities[:, :0],
    )


def test_a_branch_has_the_probabilities_of_its_classes_and_its_part_of_the_rest():
    draw = np.random.default_rng(0)
    branches = representatives(np.column_stack(np.divmod(np.arange(20), 5)), 1)
    classes = np.array([draw.permutation(20)[:6] for _ in range(200)])
    probabilities = draw.dirichlet(np.ones(7), 200)[:, :6]
    answers = summed(answers_of(classes, probabilities), branches, 0.5)
    for row in range(200):
        sums = np.bincount(classes[row] // 5, probabilities[row])
        expected = sums.max() * (1 + 0.5 * (1 - sums.sum()) / sums.sum())
        assert answers.classes[row, 0] == 5 * sums.argmax()
        assert answers.confidence[row] == pytest.approx(expected, abs=1e-5)


def test_the_recovered_share_is_how_often_a_missed_class_is_in_the_answers_branch():
    branches = representatives(np.column_stack(np.divmod(np.arange(6), 3)), 1)
    truth = np.repeat([0, 2, 5], [500, 300, 700])  # A candidate, its sibling, and a stranger.
    answers = answers_of(np.tile([0, 1], (1500, 1)), np.tile([0.3, 0.1], (1500, 1)))
    assert fit_recovered_share(answers, truth, branches) == 0.3
    assert fit_recovered_share(answers.take(truth == 0), truth[truth == 0], branches) == 0


def test_a_model_of_whole_codes_codes_more_at_a_level_and_meets_the_target(run, example, model):
    labels = np.array([CUT(row["code"]) for row in read_rows(example / "test.csv")])
    command = "predict", example / "test.csv", "--model", model, "--out", "out.csv"
    run(*command)
    whole = sum(row["status"] == "auto" for row in read_rows("out.csv"))
    run(*command, "--level", "sublevel")
    rows = read_rows("out.csv")
    is_auto = np.array([row["status"] == "auto" for row in rows])
    is_right = labels == [row["predicted"] for row in rows]
    assert is_auto.sum() > whole > 500
    assert is_right[is_auto].mean() >= 0.9
    confidence = np.mean([float(row["confidence"]) for row in rows])
    assert confidence == pytest.approx(is_right.mean(), abs=0.04)


def test_people_decide_at_the_level_or_below_and_the_export_stops_there(run):
    office = Office(run, f'parts = "{synthetic.PARTS}"\nlevel = "sublevel"\n' + QUICK)
    office.deliver(0)
    office.night(0)
    office.fill_in(0, "review", lambda row: CUT(office.truth[row["id"]]))
    office.fill_in(0, "audit")
    office.deliver(1, [])
    night = office.night(1)
    assert not night["sheet_problems"]
    assert night["audit"]["right"] >= 0.8 * night["audit"]["records"] > 20
    final, totals = office.export()
    assert {row["decided_by"] for row in final} >= {"model", "person"}
    assert np.mean([row["code"] == CUT(office.truth[row["id"]]) for row in final]) > 0.8
    assert {row["level"] for row in totals} == {"code", "level", "sublevel"}
    assert {row["code"] for row in final} <= {"", *(CUT(code) for code, _ in synthetic.codebook())}
    refusal = run.refuses("export", "--config=c.toml", "--out=final", "--level=field")
    assert "coded down to sublevel" in refusal
