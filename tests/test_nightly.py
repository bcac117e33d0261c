import datetime
import random
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import synthetic
from support import ROOT, read_json, read_rows, write_csv

from genreconf.nightly import alarms, retraining
from genreconf.storage import publish

CONFIG = """
label = "code"
codebook = "book.csv"
target-accuracy = 0.85
[nightly]
home = "home"
training = "coded.csv"
inbox = "in/{date}"
corrections = "back"
audit-size = 60
retrain-days = 2
"""


class Office:
    """A nightly job, and coders who know the true codes."""

    def __init__(self, run):
        self.run, self.truth = run, {}
        Path("c.toml").write_text(CONFIG)
        Path("back").mkdir()
        write_csv("coded.csv", synthetic.records(900))
        write_csv("book.csv", synthetic.codebook(), ("code", "title"))

    def deliver(self, day, rows=None, name="a.csv"):
        rows = synthetic.records(300, seed=100 + day) if rows is None else rows
        self.truth |= {row[0]: row[2] for row in rows}
        write_csv(f"in/{self.date(day)}/{name}", [row[:2] for row in rows], ("id", "text"))

    def night(self, day, *options, status=0):
        self.printed = self.run(
            "nightly", "--config", "c.toml", "--date", self.date(day), *options, status=status
        )
        return self.manifest(day)

    def manifest(self, day):
        return read_json(f"home/runs/{self.date(day)}/manifest.json")

    def output(self, day, name):
        return Path("home/runs", self.date(day), self.manifest(day)["outputs"][name])

    def sheet(self, day, name):
        header, *rows = openpyxl.load_workbook(self.output(day, name)).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]

    def fill_in(self, day, name, decide=None):
        book = openpyxl.load_workbook(self.output(day, name))
        column = [cell.value for cell in book.active[1]].index("decision") + 1
        for number, row in enumerate(self.sheet(day, name), start=2):
            book.active.cell(number, column, decide(row) if decide else self.truth[row["id"]])
        book.save(f"back/{name}-{day}.xlsx")

    @staticmethod
    def date(day):
        return str(datetime.date(2025, 1, 1) + datetime.timedelta(day))


@pytest.fixture
def office(run):
    return Office(run)


def snapshot():
    return {path: path.read_bytes() for path in Path("home").rglob("*") if path.is_file()}


def test_a_night_publishes_everything_once(office):
    odd = ['=HYPERLINK("x")', "<b>&\x01_x0041_", *["Zzz qqq", "zzz  QQQ", "zzz qqq"] * 4]
    office.deliver(
        0, [*synthetic.records(300, 7), *((f"0{n}", text, "") for n, text in enumerate(odd))]
    )
    manifest = office.night(0)
    predictions = read_rows(office.output(0, "predictions"))
    assert sum(manifest["counts"].values()) == manifest["rows_read"] == len(predictions) == 314
    assert len(manifest["inputs"][0]["sha256"]) == 64
    review, audit = office.sheet(0, "review"), office.sheet(0, "audit")
    assert (review[0]["records"], review[0]["id"], review[0]["decision"]) == (12, "010", None)
    assert sum(row["records"] for row in review) == 314 - manifest["counts"]["auto"]
    cells = [
        cell for row in openpyxl.load_workbook(office.output(0, "review")).active for cell in row
    ]
    assert [cell.data_type for cell in cells if cell.value == odd[0]] == ["s"]
    assert (len(audit), list(audit[0])) == (60, ["id", "text", "decision", "ref"])
    assert {row["id"] for row in audit} <= {
        row["id"] for row in predictions if row["status"] == "auto"
    }

    before = snapshot()
    office.night(0)
    assert snapshot() == before
    office.deliver(0, synthetic.records(10, 8), "late.csv")
    assert office.night(0)["rows_read"] == len(read_rows(office.output(0, "predictions"))) == 324
    assert all(
        snapshot()[path] == content
        for path, content in before.items()
        if path.name != "manifest.json"
    )


def test_a_missing_inbox_is_an_error_and_an_empty_one_an_empty_night(office):
    assert "inbox is missing" in office.run.refuses(
        "nightly", "--config", "c.toml", "--date", "2025-01-01"
    )
    assert not Path("home").exists()
    Path("in/2025-01-01").mkdir(parents=True)
    assert office.night(0)["rows_read"] == 0
    assert read_rows(office.output(0, "predictions")) == office.sheet(0, "review") == []


def test_a_decision_stands_for_its_record_and_is_evidence_for_its_text(office):
    code = "609110-1-DUA-NVT"
    office.deliver(0, [("a", "patisserie", code)])
    office.night(0)
    office.fill_in(0, "review")
    office.deliver(1, [("a", "patisserie", code), ("b", "patisserie", code)])
    office.night(1)
    same, equal = read_rows(office.output(1, "predictions"))
    assert (same["predicted"], same["status"], same["by_person"]) == (code, "auto", True)
    assert (equal["predicted"], equal["status"], equal["by_person"]) == (code, "review", False)
    assert office.sheet(1, "audit") == []


def test_bad_sheets_are_reported_by_row_and_never_learned(office):
    office.deliver(0)
    office.night(0)
    decisions = iter(["4", datetime.datetime(2011, 11, 1), "52", "-0004"])
    office.fill_in(0, "review", lambda _: next(decisions, None))
    write_csv("back/plain.csv", [("x", "pastry", "609110-1-DUA-NVT"), ("y", "pastry", "9110")])
    Path("back/broken.xlsx").write_text("broken")
    office.deliver(1)
    manifest = office.night(1)
    problems = "\n".join(manifest["sheet_problems"])
    for part in (
        "0.xlsx, row 2: '4'",
        "row 3: '2011-11-01'",
        "row 4: '52'",
        "plain.csv, row 3",
        "broken.xlsx",
    ):
        assert part in problems
    assert len(manifest["sheet_problems"]) == 5
    assert {row["label"] for row in read_rows("home/decisions.parquet")} == {
        "-0004",
        "609110-1-DUA-NVT",
    }


def test_quiet_nights_learn_and_can_be_rolled_back(office):
    for day in range(5):
        office.deliver(day)
        manifest = office.night(day)
        office.fill_in(day, "review")
        office.fill_in(day, "audit")
    assert manifest["audit"]["records"] == 240
    assert manifest["audit"]["interval"][1] > 0.85
    assert read_rows(office.output(4, "report").with_name("belief.csv"))
    first, *later = read_json("home/models.json")["models"]
    assert [one["promoted"] for one in later] == [
        one["right"] >= one["current_right"] for one in later
    ]
    assert {one["held_out"]["records"] for one in later} == {900}  # Decisions set no threshold.
    assert manifest["model"] != first["hash"]
    assert "current" in office.run("models", "--config", "c.toml")
    office.run("rollback", "--config", "c.toml", "--to", first["hash"])
    assert office.night(4, "--again")["model"] == first["hash"]


def test_a_worse_model_does_not_replace_the_current_one(office):
    office.deliver(0)
    first = office.night(0)["model"]
    office.fill_in(0, "audit")
    write_csv("coded.csv", [(n, text, "-0004") for n, text, _ in synthetic.records(900)])
    office.deliver(2)
    assert "The current model stays" in office.night(2)["retraining"]
    assert read_json("home/models.json")["current"] == first


def test_poor_audits_and_another_kind_of_text_raise_alarms(office):
    office.deliver(0)
    office.night(0)
    office.fill_in(0, "audit", lambda _: "-0004")
    office.deliver(1, [(n, f"Steuerberater Kanzlei {n}", "") for n in range(200)])
    raised = " ".join(office.night(1, status=3)["alarms"])
    for words in "is missed", "share coded automatically fell", "Unknown words rose":
        assert words in raised
        assert words in office.output(1, "report").read_text()


def test_a_year_of_audits_on_target_raises_no_alarm():
    right = np.random.default_rng(0).random(365 * 200) < 0.905
    assert not [
        alarm for day in range(365) for alarm in alarms.missed_target(right[: day * 200], 0.9)
    ]


def test_the_mix_of_codes_raises_an_alarm_only_when_it_shifts():
    def night(weights):
        codes = np.bincount(random.Random(sum(weights)).choices(range(5), weights, k=500))
        return alarms.Profile(500, codes=dict(zip("abcde", codes.tolist(), strict=True)))

    earlier = [{"model": "m", "target_accuracy": 0.9, "profile": vars(night([1] * 5))}]
    assert not list(alarms.drift(night([2] * 5), earlier, ("m", 0.9), None))
    assert "mix of codes shifted: a" in next(
        alarms.drift(night([4, 1, 1, 1, 1]), earlier, ("m", 0.9), None)
    )


def test_a_full_disk_at_any_write_leaves_earlier_results_and_the_next_run_works(
    office, monkeypatch
):
    Path("c.toml").write_text('learner = "bayes"\n' + CONFIG)
    monkeypatch.setattr(
        retraining, "_right", lambda *_: 1
    )  # So that a promotion is among the writes.
    office.deliver(0)
    office.night(0)
    office.fill_in(0, "audit")
    office.deliver(2)
    earlier = {path: content for path, content in snapshot().items() if "runs" in path.parts}
    put, allowed = publish._put, 0

    def filling(*arguments):
        if next(writes) == allowed:
            raise OSError("No space left on device")
        put(*arguments)

    monkeypatch.setattr(publish, "_put", filling)
    from genreconf.cli import main

    while (writes := iter(range(999))) and main(
        ["nightly", "--config", "c.toml", "--date", office.date(2)]
    ):
        assert not Path("home/runs", office.date(2), "manifest.json").exists()
        assert earlier.items() <= snapshot().items()
        allowed += 1
    assert allowed > 10
    assert office.manifest(2)["audit"]["records"] == 60
    assert len(read_rows(office.output(2, "predictions"))) == 300


@pytest.mark.parametrize("name", ["answers.xls", "answers"])
def test_an_inbox_of_unreadable_files_is_no_empty_night(office, name):
    write_csv(f"in/2025-01-01/{name}", [(1, "nursing", "")])
    assert name in office.run.refuses("nightly", "--config", "c.toml", "--date", "2025-01-01")


def test_a_text_column_may_have_the_name_of_a_sheets_own(office):
    Path("c.toml").write_text('text = "reason"\n' + CONFIG)
    write_csv("coded.csv", synthetic.records(50), ("id", "reason", "code"))
    write_csv("in/2025-01-01/a.csv", [(1, "xqzv")], ("id", "reason"))
    office.night(0)
    (row,) = office.sheet(0, "review")
    assert (row["reason (text0)"], row["reason"]) == ("xqzv", "unknown_words")


def test_a_home_of_a_released_format_carries_on(office):
    """It has two nights, 60 decisions and two models, and a sheet of 60 more has come back."""
    shutil.copytree(ROOT / "tests" / "stored" / "v1-nightly", ".", dirs_exist_ok=True)
    office.deliver(2, synthetic.records(150, seed=100))  # The records of its first night.
    manifest = office.night(2)
    assert manifest["model"] == "0d59d58d1f753d77"
    assert (manifest["decisions"], manifest["audit"]["records"]) == (120, 120)
    assert manifest["sheet_problems"] == []
    decided = [row for row in read_rows(office.output(2, "predictions")) if row["by_person"]]
    assert len(decided) >= 60
    assert all(row["predicted"] == office.truth[row["id"]] for row in decided)
    office.run("rollback", "--config", "c.toml", "--to", "12759d918cd2606a")


def test_shards_are_kept_only_in_their_model(office):
    write_csv("coded.csv", synthetic.records(3000))
    office.deliver(0)
    office.night(0, "--learner", "neighbours", "--shard-size", 1)
    assert {path.parts[1] for path in Path("home").rglob("shard-*")} == {"models"}
