"""Audits set the threshold, and a refutation reaches back."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import synthetic
from office import CONFIG, QUICK, Office
from scipy.stats import binom
from support import read_json, write_csv

from genreconf.monitoring import betting
from genreconf.reliability.thresholds import NEVER

ANY = 0, 3
DAILY = CONFIG.replace("days = 2", "days = 1").replace("size = 60", "size = 150")


@pytest.fixture
def office(run):
    office = Office(run, QUICK)
    office.deliver(0)
    office.night(0)
    return office


def finish(office, first_day):
    """Empty nights until both sheets are empty. Returns the rows that people filled in."""
    rows = 0
    for day in range(first_day, first_day + 25):
        Path("in", office.date(day)).mkdir(parents=True, exist_ok=True)
        office.night(day, status=ANY)
        rows += (asked := office.answer(day))
        if not asked:
            return rows
    raise AssertionError("The sheets never became empty.")


def model_rows(office, *options):
    final, _ = office.export(*options)
    right = [
        row["code"] == office.truth[row["id"]] for row in final if row["decided_by"] == "model"
    ]
    return final, right


def test_wealth_is_the_product_of_the_bets():
    right, weights = np.array([1, 1, 0, 1]), np.ones(4)
    rates = np.minimum(0.9 + 0.3 * betting._DEPARTURES, 0.995)  # The accuracy that each expects.
    ratios = rates**3 * (1 - rates) / (0.9**3 * 0.1)
    assert betting.evidence_above(right, weights, 0.9)[-1] == pytest.approx(
        ratios @ betting._SHARES
    )


@pytest.mark.parametrize(("accuracy", "fewest", "most"), [(0.899, 0, 10), (0.93, 190, 200)])
def test_looking_every_night_shows_the_target_only_if_it_is_met(accuracy, fewest, most):
    draw, shown = np.random.default_rng(0), 0
    for _ in range(200):
        right, scores = draw.random(3000) < accuracy, draw.uniform(0.8, 1, 3000)
        shown += any(
            betting.lowest_threshold(scores[:n], right[:n], np.ones(n), 0.9, 0.5) < NEVER
            for n in range(300, 3001, 300)
        )
    assert fewest <= shown <= most


@pytest.mark.parametrize(("accuracy", "fewest", "most"), [(0.901, 0, 10), (0.87, 190, 200)])
def test_a_claim_is_refuted_only_if_it_is_false(accuracy, fewest, most):
    samples = np.random.default_rng(1).random((200, 3000)) < accuracy
    assert fewest <= sum(betting.is_refuted(one, np.ones(3000), 0.9) for one in samples) <= most


def test_binomial_evidence_is_one_over_the_exact_p_value():
    right = np.random.default_rng(0).random(300) < 0.93
    p_values = binom.sf(right.cumsum() - 1, np.arange(1, 301), 0.9)
    np.testing.assert_allclose(
        betting.binomial_evidence(right, np.full(300, 7.0), 0.9), 1 / p_values
    )


def test_only_a_backlogs_complete_sample_gets_the_binomial_test(run, monkeypatch):
    tested, test = [], betting.binomial_evidence
    monkeypatch.setattr(betting, "binomial_evidence", lambda *of: tested.append(of) or test(*of))
    office = Office(run, QUICK.replace("size = 60", "size = 200"))
    office.deliver(0)
    office.night(0)
    first, *others = office.sheet(0, "audit")
    for name, rows in ("most.csv", others), ("first.csv", [first]):
        assert not tested
        office.hand_in(name, rows, [office.truth[row["id"]] for row in rows])
        office.night(0)
    assert tested
    tested.clear()
    office.deliver(1)
    office.night(1)
    assert not tested


def test_audits_go_on_when_a_backlogs_sample_shows_no_threshold(run):
    office = Office(run, DAILY.replace('training = "coded.csv"', "review-rows = 1"))
    office.deliver(0, synthetic.records(300, seed=3))
    assert 0 < office.night(0)["audit_rows"] < 150  # The whole sample fits on one sheet.
    office.answer(0)
    Path("in", office.date(1)).mkdir()
    second = office.night(1, status=ANY)
    assert second["threshold"]["source"] == "none"
    assert second["audit_rows"] > 0


def test_a_small_sample_passes_its_surer_part_although_the_whole_fails():
    scores = np.linspace(1, 0.5, 110)
    right = (scores > 0.7) | (np.arange(110) % 2 == 0)
    assert 0.65 < betting.lowest_threshold(scores, right, np.ones(110), 0.9, 0.5) < 0.72


def test_the_threshold_stops_where_answers_turn_bad():
    scores = np.linspace(1, 0.5, 800)
    assert 0.69 < betting.lowest_threshold(scores, scores > 0.7, np.ones(800), 0.9, 0.5) < 0.71


@pytest.mark.parametrize("entry", ["Juggling", "uncodable", "52", "?"])
def test_anything_but_the_machines_code_is_an_error(office, entry):
    office.fill_in(0, "audit", lambda _: entry)
    office.deliver(1)
    manifest = office.night(1, status=3)
    assert manifest["audit"]["records"] > 15
    assert manifest["audit"]["right"] == manifest["counts"]["auto"] == 0
    assert manifest["reasons"]["held_by_audits"] > 60
    assert "nothing is coded automatically" in office.printed
    assert model_rows(office)[1] == []


def test_an_auditors_slip_counts_as_an_error_until_a_ruling(office):
    predicted = {
        row["id"]: row["predicted"] for row in office.predictions(0) if row["status"] == "auto"
    }
    rows = [row for row in office.sheet(0, "audit") if row["id"] in predicted]
    slip = rows[0]["id"]
    office.hand_in("audit.csv", rows, ["uncodable", *(predicted[row["id"]] for row in rows[1:])])
    assert office.night(0)["audit"]["right"] == len(rows) - 1
    ruling = office.sheet(0, "review")[0]
    assert (ruling["id"], ruling["reason"]) == (slip, "disputed")
    assert ruling["earlier decisions"] == f"{predicted[slip]}; uncodable"
    assert {row["id"]: row["code"] for row in office.export()[0]}[slip] == ""

    office.hand_in("ruling.csv", [ruling], [predicted[slip]])
    assert office.night(0)["audit"]["right"] == len(rows)
    assert {row["id"]: row["code"] for row in office.export()[0]}[slip] == predicted[slip]


def test_an_audit_is_judged_by_the_target_of_its_night(office):
    office.fill_in(0, "audit")
    assert office.night(0, "--target-accuracy", 0.99)["alarms"] == []


@pytest.mark.parametrize("book", ['codebook = "book.csv"', ""])
def test_a_backlog_is_finished_from_nothing(run, book):
    config = DAILY.replace('training = "coded.csv"', "review-rows = 250")
    office = Office(run, config.replace('codebook = "book.csv"', book))
    office.deliver(0, synthetic.records(4000, seed=3))
    first = office.night(0)
    assert (first["backlog"], first["review_rows"], first["counts"]["auto"]) == (4000, 250, 0)
    assert any(row["suggestion 1"] for row in office.sheet(0, "review")) == bool(book)
    assert "more decisions" in office.printed
    rows = office.answer(0) + finish(office, 1)
    assert "Nothing is waiting" in office.printed
    final, right = model_rows(office)
    assert all(row["code"] for row in final)
    assert rows < 2000 < len(right)
    assert np.mean(right) >= 0.85
    low, high = map(float, re.search(r"rows: .*\((\S+)% to (\S+)%\)", office.printed).groups())
    assert low <= 100 * np.mean(right) <= high


def test_skipped_rows_come_back_on_later_sheets(run):
    office = Office(run, QUICK + "review-rows = 4")
    office.deliver(0, [(f"r{n}", f"xq{'zv' * n}", "-0004") for n in range(6)])
    office.night(0)
    first = office.sheet(0, "review")
    office.hand_in("some.csv", first[:1], ["-0004"])
    Path("in/2025-01-02").mkdir()
    assert office.night(1)["backlog"] == 5
    assert office.answer(1) + finish(office, 2) == 5
    assert [night["backlog"] for night in office.manifest(3)["trend"]] == [6, 5, 1, 0]


def test_a_history_from_a_poor_machine_is_refuted_also_after_an_export(run):
    office, records = Office(run, DAILY + "review-rows = 300"), synthetic.records(2000)
    codes = sorted({code for _, _, code in records})
    wrong = dict(zip(codes[::3], codes[1::3], strict=False))
    write_csv("coded.csv", [(id, text, wrong.get(code, code)) for id, text, code in records])
    office.deliver(0, synthetic.records(5000, seed=4))
    office.night(0)
    assert np.mean(model_rows(office)[1]) < 0.75
    office.answer(0)
    Path("in/2025-01-02").mkdir()
    assert "is missed" in office.night(1, status=3)["alarms"][0]
    office.export()
    assert "withdrawn or recoded" in office.printed
    office.answer(1)
    finish(office, 2)
    final, right = model_rows(office)
    assert all(row["code"] for row in final)
    assert len(right) > 1500
    assert np.mean(right) >= 0.85


def test_a_later_export_changes_a_code_only_for_a_person(run):
    office = Office(run, DAILY + "review-rows = 60")
    office.deliver(0, synthetic.records(1000, seed=6))
    model = office.night(0)["model"]
    first, _ = office.export()
    assert office.export()[0] == first
    assert "0 rows changed" in office.printed
    office.answer(0)
    Path("c.toml").write_text("seed = 1\n" + Path("c.toml").read_text())
    finish(office, 1)
    assert read_json("home/models.json")["current"] != model
    second, _ = office.export("--to", office.date(0))
    pairs = list(zip(first, second, strict=True))
    assert all(new == old for old, new in pairs if old["code"] and new["decided_by"] != "person")
    assert sum(new["model"] == model for _, new in pairs if new["decided_by"] == "model") > 300
    changed = sum(old["code"] != new["code"] for old, new in pairs)
    assert f"{changed:,} rows changed" in office.printed


def test_the_final_file_meets_the_target_after_an_untrained_class_arrives(run):
    """From night 2, three records in ten have familiar words but belong to a new class."""
    office, draw = Office(run, DAILY.replace("days = 1", "days = 3")), random.Random(0)
    write_csv("book.csv", [*synthetic.codebook(), ("999999-1-NVT-NVT", "")], ("code", "title"))
    for day in range(6):
        rows = [
            (id, f"{text} abroad", "999999-1-NVT-NVT")
            if day >= 2 and draw.random() < 0.3
            else (id, text, code)
            for id, text, code in synthetic.records(400, seed=100 + day)
        ]
        office.deliver(day, rows)
        office.night(day, status=ANY)
        office.answer(day)
    auto = [row for row in office.predictions(2) if row["status"] == "auto"]
    assert np.mean([row["predicted"] == office.truth[row["id"]] for row in auto]) < 0.85
    _, right = model_rows(office, "--from", office.date(2))
    assert len(right) > 500
    assert np.mean(right) >= 0.85


def test_a_record_that_comes_again_after_its_export_can_still_be_reviewed(run):
    office = Office(run, QUICK)
    office.deliver(0, [("a", "xqzv", "-0004")])
    office.night(0)
    office.export()
    office.deliver(1, [("a", "xqzv", "-0004")] * 2)
    assert office.night(1)["review_rows"] == 1
    office.answer(1)
    assert [row["code"] for row in office.export("--from", office.date(1))[0]] == ["-0004"]
