"""Audits steer the nightly job."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from office import CONFIG, QUICK, Office
from support import write_csv

from genreconf.cli import main
from genreconf.nightly.hold import hold_of


@pytest.fixture
def office(run):
    office = Office(run, QUICK)
    for day in range(5):
        office.deliver(day)
    office.night(0)
    return office


def audits(*accuracies, size=200, target=0.9, seed=0):
    """Nights of audits, whose errors are spread evenly over the confidences."""
    draw, count = np.random.default_rng(seed), size * len(accuracies)
    columns = {
        "date": np.repeat([f"{night:04}" for night in range(len(accuracies))], size),
        "right": draw.random(count) < np.repeat(accuracies, size),
        "confidence": draw.uniform(0.5, 1, count),
        "was_auto": np.ones(count, bool),
        "target": np.full(count, target),
        "model": ["m"] * count,
    }
    return pa.record_batch(columns)


@pytest.mark.parametrize("entry", ["Juggling", "uncodable", "52", "?"])
def test_anything_but_the_machines_code_is_an_error(office, entry):
    office.fill_in(0, "audit", lambda _: entry)
    manifest = office.night(1, status=3)
    assert (manifest["audit"]["records"], manifest["audit"]["right"]) == (60, 0)
    assert manifest["counts"]["auto"] == 0
    assert "nothing is coded automatically" in office.printed


def test_a_hold_outlasts_retraining_and_ends_when_audits_pass(office):
    def agree(day):
        predicted = {row["id"]: row["predicted"] for row in office.predictions(day)}
        office.fill_in(day, "audit", lambda row: predicted[row["id"]])

    office.fill_in(
        0, "audit", lambda row: "uncodable" if row["id"][-1] < "6" else office.truth[row["id"]]
    )
    first = office.night(1, status=3)
    assert first["reasons"]["held_by_audits"] > 60 == first["audit_rows"]
    assert [alarm.split(":")[0] for alarm in first["alarms"]] == ["The target of 80.0% is missed"]

    write_csv("coded.csv", synthetic.records(1500))
    second = office.night(2)  # The old model's audits raise no alarm about the new one.
    assert second["model"] != first["model"]
    assert second["counts"]["auto"] == 0

    office.fill_in(1, "audit", lambda row: "uncodable")
    assert office.night(2, "--again")["alarms"] == []
    assert "Since the miss, 0 of 60" in office.printed

    agree(2)
    third = office.night(3)
    assert (third["hold"], third["audit"]["records"]) == (None, 60)
    assert third["counts"]["auto"] > 100


def test_an_audit_is_judged_by_the_target_of_its_night(office):
    office.fill_in(0, "audit")
    manifest = office.night(1, "--target-accuracy", 0.99)
    assert manifest["audit"]["interval"][1] < 0.99
    assert manifest["hold"] is None


def test_the_threshold_rises_to_what_the_audits_support():
    sample = audits(0.99, 0.99, size=400)
    right = np.asarray(sample["right"]) & (np.asarray(sample["confidence"]) > 0.7)
    hold = hold_of(sample.drop_columns("right").append_column("right", pa.array(right)), 0.9)
    assert 0.66 < hold.least_confidence < 0.72
    assert hold_of(audits(0.7), 0.9).least_confidence > 1
    assert hold_of(audits(0.7), 0.65) is None


def test_a_year_of_audits_just_above_the_target_seldom_holds_anything():
    years = [audits(*[0.91] * 365, seed=seed) for seed in range(2)]
    held = [hold_of(year[: 200 * day], 0.9) for year in years for day in range(5, 365, 10)]
    assert not any(held)


def test_a_small_lasting_miss_is_found_and_a_poor_night_is_not_forgiven_by_good_years():
    assert hold_of(audits(*[0.88] * 30), 0.9)
    assert hold_of(audits(*[0.99] * 300, 0.75), 0.9)
    assert hold_of(audits(0.75, *[0.91] * 10), 0.9) is None


def test_auto_rows_return_to_the_target_after_an_untrained_class_arrives(run):
    """From night 2, three records in ten have familiar words but belong to a new class."""
    config = CONFIG.replace("days = 2", "days = 5").replace("size = 60", "size = 100")
    office, draw, nights = (
        Office(run, config.replace('codebook = "book.csv"', "")),
        random.Random(0),
        [],
    )
    for day in range(9):
        rows = [
            (id, f"{text} abroad", "Foreign")
            if day >= 2 and draw.random() < 0.3
            else (id, text, code)
            for id, text, code in synthetic.records(400, seed=100 + day)
        ]
        office.deliver(day, rows)
        assert main(["nightly", "--config", "c.toml", "--date", office.date(day)]) in (0, 3)
        auto = [row for row in office.predictions(day) if row["status"] == "auto"]
        nights.append([row["predicted"] == office.truth[row["id"]] for row in auto])
        for name in "review", "audit":
            sheet = office.sheet(day, name)
            office.hand_in(f"{name}-{day}.csv", sheet, [office.truth[row["id"]] for row in sheet])
    assert np.mean(nights[2]) < 0.8
    assert np.mean([right for night in nights[3:] for right in night]) >= 0.85
    assert len(nights[-1]) > len(nights[0]) / 2
    assert Path("home/models.json").read_text().count('"promoted": true') == 2
