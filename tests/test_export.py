"""The final file and its totals."""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import synthetic
from office import QUICK, Office
from support import write_csv

from genreconf.export import counts, domains
from genreconf.export.final_rows import FinalRow
from genreconf.export.levels import Levels
from genreconf.export.totals import totals
from genreconf.monitoring.audit_plan import AuditPlan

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


def test_totals_are_weighted_and_exact_when_everything_is_audited(run, monkeypatch):
    monkeypatch.setattr(AuditPlan, "of", lambda *_, **__: AuditPlan(1.0, samples_all=True))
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


def test_weights_and_domains_of_the_inbox_alone_keep_no_equal_answers_apart(run):
    office = Office(run, 'weight = "w"\nby = "region"\n' + QUICK)
    inbox = [(number, "xyzzy", number, "NS"[number % 2]) for number in range(1, 7)]
    write_csv("in/2025-01-01/a.csv", inbox, ("id", "text", "w", "region"))
    office.night(0, status=(0, 3))
    (row,) = office.sheet(0, "review")
    assert not {"w", "region"} & set(row)
    office.hand_in("review.csv", [row], ["uncodable"])

    def totals(*options):
        rows = office.export(*options)[1]
        return {row["region"]: float(row["coded"]) for row in rows if row["class"] == "uncodable"}

    assert totals() == {"": 21, "N": 12, "S": 9}
    assert totals("--weight", "") == {"": 6, "N": 3, "S": 3}
    assert "'v'" in run.refuses("export", "--config", "c.toml", "--out", "final", "--weight", "v")


def deliver_with_domains(office, day):
    """Regions and sexes as people save them: some are empty, and some have stray spaces."""
    records = synthetic.records(300, seed=100 + day)
    office.truth |= {id: code for id, _, code in records}
    regions, sexes = ["north", "south", " north ", "", "south"], "fm"
    rows = [(id, text, regions[n % 5], sexes[n % 2]) for n, (id, text, _) in enumerate(records)]
    rows += [(f"{day}-{n}", "xqzv wvut", regions[n], "f") for n in range(2)]
    office.truth |= {row[0]: records[0][2] for row in rows[-2:]}
    write_csv(f"in/{office.date(day)}/a.csv", rows, ("id", "text", "region", "sex"))


@pytest.fixture
def office_with_domains(run):
    office = Office(run, 'by = ["region", "sex"]\n' + CONFIG)
    for day in range(2):
        deliver_with_domains(office, day)
        office.night(day)
    office.fill_in(1, "audit")
    return office


def test_domains_add_up_and_do_not_part_review_rows(office_with_domains):
    office = office_with_domains
    (row,) = [row for row in office.sheet(0, "review") if row["text"] == "xqzv wvut"]
    assert not {"region", "sex"} & row.keys()

    final, rows = office.export()
    assert list(rows[0])[:5] == ["level", "class", "region", "sex", "coded"]
    table = pd.DataFrame(rows).astype(dict.fromkeys(["coded", "estimate", "low", "high"], float))
    assert set(table.region) == {"", "north", "south", "(empty)"}
    assert not table.duplicated(["level", "class", "region", "sex"]).any()
    assert table.estimate.between(table.low, table.high).all()
    assert not np.allclose(table.estimate, table.coded)
    for column, other in ("region", "sex"), ("sex", "region"):
        keys, is_all = ["level", "class", other], table[column] == ""
        parts, whole = (table[side].groupby(keys).estimate.sum() for side in (~is_all, is_all))
        assert parts.to_dict() == pytest.approx(whole.to_dict(), abs=0.001)
    sums = table.groupby(["level", "region", "sex"]).sum(numeric_only=True)
    assert np.allclose(sums.estimate, sums.coded, atol=0.01)
    cells = table.query("level == 'code' and region != '' and sex != '' and coded > 0")
    assert cells.set_index(["class", "region", "sex"]).coded.to_dict() == Counter(
        (row["code"] or "(undecided)", row["region"].strip() or "(empty)", row["sex"])
        for row in final
    )

    _, by_sex = office.export("--by", "sex")
    assert "region" not in by_sex[0]
    overall = [row for row in rows if row["region"] == row["sex"] == ""]
    assert estimates([row for row in by_sex if not row["sex"]]) == pytest.approx(
        estimates(overall), abs=0.001
    )


def test_both_engines_give_the_same_domains(office_with_domains, spark):
    assert office_with_domains.export() == office_with_domains.export("--engine", "spark")


def test_a_domain_must_have_been_stored(run, monkeypatch):
    def refusal(*options):
        return run.refuses("export", "--config", "c.toml", "--out", "final", *options)

    office = Office(run, 'keep = "region"\n' + CONFIG)
    deliver_with_domains(office, 0)
    office.night(0)
    _, rows = office.export("--by", "region")
    assert estimates([row for row in rows if row["region"] == "south"]).keys()
    assert "Did you mean" in refusal("--by", "regoin")
    assert "2025-01-01 did not store that column" in refusal("--by", "sex")

    Path("c.toml").write_text('keep = "region"\nby = "sex"\n' + CONFIG)
    office.night(0, "--again")
    _, rows = office.export()
    assert sum(estimates([row for row in rows if row["sex"] == "m"]).values()) == 150

    monkeypatch.setattr(domains, "MOST_CELLS", 5)
    assert "more than 5 domains" in refusal("--by", "sex", "--by", "region")


def test_the_totals_stop_at_a_level(office):
    office.fill_in(2, "audit")
    _, rows = office.export("--level", "sublevel")
    assert {row["level"] for row in rows} == {"code", "level", "sublevel"}
    assert estimates(rows) == estimates(rows, "sublevel")
    assert estimates(rows).keys() - {"-0004"} == {"41", "43", "52", "60", "(undecided)"}
    assert sum(estimates(rows).values()) == pytest.approx(900, abs=0.01)
    refusal = office.run.refuses("export", "--config", "c.toml", "--out", "final", "--level", "x")
    assert "sublevel" in refusal


def test_an_empty_night_has_empty_totals(run):
    office = Office(run, 'by = "region"\n' + CONFIG)
    write_csv("in/2025-01-01/a.csv", [], ("id", "text", "region"))
    office.night(0)
    final, rows = office.export()
    assert not final
    assert {row["estimate"] for row in rows} == {"0"}


CODES, LEVELS = np.array([*"abcdefghijkl"]), Levels()
DOMAINS = domains.Domains(["region"], [("north",), ("south",)])


def final_rows(true, predicted, suggested, is_audited, weights, date="day"):
    """Rows in alternating regions, which the model has coded unless they are audited."""
    numbers = np.arange(len(true))
    columns = {
        FinalRow.key: numbers,
        FinalRow.date: np.broadcast_to(date, len(true)).tolist(),
        FinalRow.code: CODES[np.where(is_audited, true, predicted)],
        FinalRow.decided_by: np.where(is_audited, "person", "model"),
        FinalRow.confidence: np.full(len(true), 0.85),
        FinalRow.suggestions: CODES[np.column_stack([predicted, suggested])].tolist(),
        FinalRow.machine_code: CODES[predicted],
        FinalRow.audited_code: np.where(is_audited, CODES[true].astype(object), None),
        FinalRow.weight: weights,
        FinalRow.cell: numbers % 2,
    }
    return FinalRow.of({name: pa.array(values, name.type) for name, values in columns.items()})


def totals_of(*batches):
    sums = counts.CodeSums(LEVELS)
    for rows in batches:
        part = counts.CodeSums(LEVELS)
        part.add(rows)
        sums.merge(part)
    return totals(sums.counts(), LEVELS, DOMAINS).to_pandas().query("`class` != '(undecided)'")


def month(draw, audits, suggestions, size=4000):
    """The rows of a model that favours two codes, and the true totals: in all, and by region."""
    true, weights = draw.integers(12, size=size), draw.uniform(1, 5, size)
    predicted = np.where(draw.random(size) < 0.15, draw.integers(2, size=size), true)
    suggested = {
        "useful": np.where(true != predicted, true, draw.integers(12, size=size)),
        "misleading": np.full(size, 5),
    }[suggestions]
    rows = final_rows(true, predicted, suggested, np.arange(size) < audits, weights)
    regions = slice(None), slice(0, None, 2), slice(1, None, 2)
    return rows, np.concatenate([np.bincount(true[at], weights[at]) for at in regions])


@pytest.mark.parametrize("suggestions", ["useful", "misleading"])
@pytest.mark.parametrize(("audits", "error_left"), [(60, 1), (300, 0.5), (1000, 0.4)])
def test_the_correction_beats_the_plain_count_and_covers(audits, error_left, suggestions):
    draw = np.random.default_rng(0)
    months = (month(draw, audits, suggestions) for _ in range(25))
    table = pd.concat(totals_of(rows).assign(truth=truth) for rows, truth in months)
    for _, rows in table.groupby("region"):
        plain, corrected = (np.linalg.norm(rows[c] - rows.truth) for c in ("coded", "estimate"))
        assert corrected < error_left * plain
    assert 0.9 < table.truth.between(table.low, table.high).mean() < 0.995


def test_many_audits_give_the_difference_estimator_at_each_nights_rate():
    """The model never gives or suggests `c`. It is 10% of one night, and absent from the other."""
    numbers = np.arange(60_000)
    is_first, predicted = numbers < 30_000, numbers // 2 % 2
    true = np.where(is_first & (numbers // 4 % 10 == 0), 2, predicted)
    is_audited = np.where(is_first, numbers < 4000, numbers >= 45_000)
    dates = np.where(is_first, "first", "second")
    table = totals_of(
        final_rows(true, predicted, 1 - predicted, is_audited, np.ones(60_000), dates)
    )
    assert table.estimate[:3].tolist() == pytest.approx([28_500, 28_500, 3000], rel=0.02)


def test_totals_depend_on_neither_batches_nor_order(monkeypatch):
    monkeypatch.setattr(counts, "_PENDING_ROWS", 10)
    draw = np.random.default_rng(1)
    rows, _ = month(draw, 200, "useful")
    batches = map(rows.take, np.array_split(draw.permutation(len(rows)), 9))
    assert totals_of(*batches).equals(totals_of(rows))
