"""The final file and its totals."""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import synthetic
from office import QUICK, Office
from support import ROOT, read_json, read_rows, write_csv
from test_docs import blocks

from genreconf.export.totals import Audit, Counts, totals

CONFIG = f'parts = "{synthetic.PARTS}"\n{QUICK}'


def estimates(rows, level="code", column="estimate"):
    return {row["class"]: float(row[column]) for row in rows if row["level"] == level}


@pytest.fixture
def office(run):
    office = Office(run, CONFIG)
    for day in range(3):
        office.deliver(day)
        office.night(day)
    return office


def test_the_final_file_joins_later_decisions(office):
    published = [row for day in (1, 2) for row in office.predictions(day)]
    office.fill_in(1, "review")
    asked = {row["id"] for row in office.sheet(1, "review") if row["id"].startswith("101")}
    shutil.rmtree("in")
    final, rows = office.export("--from", office.date(1))
    assert list(final[0]) == ["id", "date", "code", "decided_by", "confidence", "model"]
    assert [row["id"] for row in final] == [row["id"] for row in published]
    for row, before in zip(final, published, strict=True):
        if row["id"] in asked:
            assert (row["code"], row["decided_by"]) == (office.truth[row["id"]], "person")
        elif row["decided_by"] == "model" and before["status"] == "auto":
            assert row["code"] == before["predicted"]
    assert sum(row["decided_by"] == "model" for row in final) > 150

    office.fill_in(2, "audit")
    final, rows = office.export("--from", office.date(1))
    assert list(rows[0]) == ["level", "class", "coded", "estimate", "low", "high"]
    coded = {code: count for code, count in estimates(rows, column="coded").items() if count}
    assert coded == Counter(row["code"] or "(undecided)" for row in final)
    assert estimates(rows, "sublevel").keys() - {"-0004"} == {"41", "43", "52", "60", "(undecided)"}
    for level in "code", "level", "field":
        assert sum(estimates(rows, level).values()) == pytest.approx(600, abs=0.5)
    assert all(
        0 <= float(row["low"]) <= float(row["estimate"]) <= float(row["high"]) for row in rows
    )
    assert "Audited accuracy of the model's rows" in office.printed


def test_both_engines_code_and_export_the_same(office, spark):
    office.fill_in(0, "audit")
    office.fill_in(0, "review", lambda row: "uncodable" if row["id"][-1] < "5" else "?")
    office.night(0)
    local = office.predictions(0)
    office.night(0, "--again", "--engine", "spark")
    assert office.predictions(0) == local
    assert office.export() == office.export("--engine", "spark")


def test_without_audits_there_are_no_intervals(office):
    _, rows = office.export()
    assert all(row["coded"] == row["estimate"] and row["low"] == row["high"] == "" for row in rows)
    assert "uncorrected" in office.printed


def test_audits_still_count_after_their_date_is_run_again(office):
    office.fill_in(2, "audit")
    office.night(2)
    _, rows = office.export()
    assert int(re.search(r"corrected by (\d+) audits", office.printed)[1]) > 15
    assert estimates(rows) != estimates(rows, column="coded")


def test_a_missing_date_is_never_left_out_in_silence(office):
    def refusal(*options):
        return office.run.refuses("export", "--config", "c.toml", "--out", "final", *options)

    assert "not a date" in refusal("--to", "January")
    assert "no published night" in refusal("--to", "2024-01-01")
    shutil.rmtree("home/runs/2025-01-02")
    assert "2025-01-02 is deleted" in refusal()
    assert not Path("final").exists()
    shutil.rmtree("home/runs/2025-01-01")
    assert len(office.export()[0]) == 300
    assert "Starting at 2025-01-03" in office.run.log


def test_an_inbox_that_no_night_has_read_stops_the_export(office):
    def refusal(*options):
        return office.run.refuses("export", "--config", "c.toml", "--out", "final", *options)

    for day in 3, 4:
        office.deliver(day)
    office.night(4)
    assert "2025-01-04 has never been run" in refusal()
    assert "2025-01-04 has never been run" in refusal("--to", "2025-01-04")
    office.deliver(1, synthetic.records(5, seed=9), "late.csv")
    assert "2025-01-02 has changed" in refusal("--to", "2025-01-03")
    assert len(office.export("--from", "2025-01-05")[0]) == 300


def test_a_record_that_is_sent_again_counts_once(run):
    office, records = Office(run, CONFIG), synthetic.records(300, seed=5)
    office.deliver(0, records[:200])
    office.deliver(1, [(id, f" {text.upper()}", code) for id, text, code in records[100:]])
    for day in 0, 1:
        manifest = office.night(day)
    assert manifest["rows_read"] == len(office.predictions(1)) == 200
    final, _ = office.export()
    assert [row["id"] for row in final] == [id for id, _, _ in records]
    assert sum(not row["code"] for row in final) == manifest["backlog"]
    assert "100 more rows repeated a record" in office.printed
    assert len(office.export("--from", office.date(1))[0]) == 200


@pytest.mark.parametrize("header", [("id", "text"), ("number", "text")])
def test_repeats_that_cannot_be_told_from_new_records_need_a_statement(run, header):
    office = Office(run, CONFIG)
    write_csv("in/2025-01-01/a.csv", [(1, "nursing"), (2, "law")], header)
    write_csv(
        "in/2025-01-02/a.csv", [(1, "nursing"), (2, "law" if "number" in header else "art")], header
    )
    for day in 0, 1:
        office.night(day)
    assert "unique-ids = false" in run.refuses("export", "--config", "c.toml", "--out", "final")
    Path("c.toml").write_text(CONFIG + "unique-ids = false")
    assert len(office.export()[0]) == 4
    if "id" in header:
        Path("c.toml").write_text(CONFIG + "unique-ids = true")
        assert len(office.export()[0]) == 3


def test_corrected_rules_export_after_their_code_left_the_book(run):
    office, gone = Office(run, 'rules = "rules.csv"\n' + CONFIG), "609110-1-DUA-NVT"
    write_csv("rules.csv", [("xqzv", gone)], ("text", "code"))
    office.deliver(0, [("a", "xqzv", "")])
    office.night(0)
    write_csv(
        "book.csv", [row for row in synthetic.codebook() if row[0] != gone], ("code", "title")
    )
    write_csv("rules.csv", [("xqzv", "419110-1-NVT-NVT")], ("text", "code"))
    (row,), _ = office.export()
    assert (row["code"], row["decided_by"]) == ("419110-1-NVT-NVT", "rule")


def test_totals_are_weighted_and_exact_when_everything_is_audited(run):
    office = Office(run, 'weight = "w"\nkeep = "date"\n' + CONFIG.replace("= 60", "= 1000"))
    write_csv(
        "coded.csv", [(*row, 1) for row in synthetic.records(900)], ("id", "text", "code", "w")
    )
    records = list({row[1].lower(): row for row in synthetic.records(200, seed=4)}.values())
    office.truth = {id: code for id, _, code in records}
    inbox = [(id, text, f"{n},5", "May") for n, (id, text, _) in enumerate(records)]
    write_csv("in/2025-01-01/a.csv", inbox, ("id", "text", "w", "date"))
    office.night(0)
    assert "w" not in office.sheet(0, "audit")[0]
    office.fill_in(0, "review")
    office.fill_in(0, "audit")
    office.night(0)
    office.hand_in(
        "rulings.csv",
        rulings := office.sheet(0, "review"),
        [office.truth[row["id"]] for row in rulings],
    )
    final, rows = office.export()
    assert {row["decided_by"] for row in final} == {"person"}
    assert (final[1]["w"], final[1]["kept_date"]) == ("1,5", "May")
    expected = Counter()
    for n, (_, _, code) in enumerate(records):
        expected[code] += n + 0.5
    for column in "coded", "estimate", "low", "high":
        assert Counter(estimates(rows, column=column)) == expected

    write_csv("in/2025-01-02/a.csv", [("x", "nurse", "", "")], ("id", "text", "w", "date"))
    office.night(1)
    assert "Record x of 2025-01-02" in run.refuses("export", "--config", "c.toml", "--out", "final")


def test_the_correction_is_the_difference_estimator():
    counts = Counts(unaudited=Counter(a=90, b=20))
    counts.machine |= {"x": 150, "y": 70}
    counts.certain |= {"x": 5, "y": 30, "z": 1}
    counts.audits += [Audit("a", 2, "x", "y"), *[Audit("a", 2, "y", "y")] * 9]
    counts.audits += [Audit("b", 3, "y", "z"), *[Audit("b", 2, "x", "x")] * 9]
    found = estimates(totals(counts, None).to_pylist())
    assert found == {"x": 155 - 2 * 9, "y": 100 + 2 * 9 - 3 * 2, "z": 1 + 3 * 2, "(undecided)": 0}


def test_intervals_cover_the_truth_and_the_bias_goes():
    draw, codes, covered, errors = np.random.default_rng(0), np.array([*"abcdefgh"]), [], []
    for _ in range(150):
        true = draw.integers(8, size=4000)
        predicted = np.where(draw.random(4000) < 0.15, draw.integers(2, size=4000), true)
        weights = draw.uniform(1, 5, 4000)
        counts = Counts(unaudited=Counter(day=3700))
        counts.certain |= zip(codes, np.bincount(true[:300], weights[:300]), strict=True)
        counts.machine |= zip(codes, np.bincount(predicted[300:], weights[300:]), strict=True)
        counts.audits = [
            Audit("day", weights[n], codes[predicted[n]], codes[true[n]]) for n in range(300)
        ]
        table, truth = totals(counts, None)[:8], np.bincount(true, weights)
        covered.append((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy()))
        errors.append(table["estimate"].to_numpy() / truth - 1)
    assert 0.93 < np.mean(covered) < 0.98
    assert abs(np.mean(errors, axis=0)).max() < 0.02  # The plain counts are up to 45% off.


def test_the_manuals_walk_through(run):
    page = ROOT / "docs" / "statistics.md"
    Path("office.toml").write_text(*blocks(page, "toml"))
    write_csv("codebook.csv", synthetic.codebook(), ("code", "title"))
    write_csv("index.csv", synthetic.records(600, seed=1))
    write_csv("sample.csv", synthetic.records(400, seed=2))
    truth = {}
    *nights, export = (line.split()[1:] for line in "".join(blocks(page, "text")).splitlines())
    for seed, arguments in enumerate(nights, start=3):
        date, records = arguments[-1], synthetic.records(500, seed)
        truth |= {id: code for id, _, code in records}
        write_csv(f"answers/{date}.csv", [row[:2] for row in records], ("id", "text"))
        printed = run(*arguments)
        for name in "review", "audit":
            sheet = read_json(f"home/runs/{date}/manifest.json")["outputs"][name]
            rows = pd.read_excel(Path("home/runs", date, sheet), dtype=str, engine="openpyxl")
            decided = zip(rows.ref, rows.id.map(truth), strict=True)
            write_csv(f"returned/{name}-{date}.csv", decided, ("ref", "decision"))
    assert "Retrained" in printed
    assert "The totals are corrected by" in run(*export)
    final = pd.read_parquet("final/coded.parquet")
    assert (final.decided_by != "").mean() > 0.97  # The rest wait for a ruling.
    assert (final.code == final.id.map(truth)).mean() > 0.9
    rows, true_totals = read_rows("final/totals.csv"), Counter(code[:2] for code in truth.values())
    low, high = (estimates(rows, "sublevel", end) for end in ("low", "high"))
    assert sum(low[level] <= true_totals[level] <= high[level] for level in synthetic.LEVELS) >= 3
