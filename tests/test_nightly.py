import datetime
import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import synthetic
from office import CONFIG, QUICK, Office
from pages import write_pdf
from support import ROOT, read_json, read_rows, write_csv

from genreconf.home import registry
from genreconf.monitoring import alarms
from genreconf.storage import publish


@pytest.fixture
def office(run):
    return Office(run)


@pytest.fixture
def quick(run):
    return Office(run, QUICK)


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
    statuses = {row["id"]: row["status"] for row in predictions}
    audited = [row for row in audit if statuses[row["id"]] != "auto"]
    same = sum(row["text"].lower().startswith("zzz") for row in audit)
    assert (review[0]["records"] + same, review[0]["decision"]) == (12, None)
    waiting = 314 - manifest["counts"]["auto"]
    assert sum(row["records"] for row in review) + len(audited) == waiting == manifest["backlog"]
    books = (openpyxl.load_workbook(office.output(0, name)) for name in ("review", "audit"))
    cells = [cell for book in books for row in book.active for cell in row]
    assert [cell.data_type for cell in cells if cell.value == odd[0]] == ["s"]
    assert (len(audit), list(audit[0])) == (60, ["id", "text", "decision", "ref"])
    assert 0 < len(audited) < 60  # The sample is of all records, whatever their status.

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
    assert (equal["predicted"], equal["decided_by"], equal["confidence"] < 1) == (
        code,
        "model",
        True,
    )
    assert "a" not in [row["id"] for row in office.sheet(1, "audit")]


def test_bad_sheets_are_reported_by_row_and_never_learned(office):
    office.deliver(0)
    office.night(0)
    decisions = iter(["4", datetime.datetime(2011, 11, 1), "5", "-0004"])
    office.fill_in(0, "review", lambda _: next(decisions, None))
    write_csv("back/plain.csv", [("x", "pastry", "609110-1-DUA-NVT"), ("y", "pastry", "9110")])
    Path("back/broken.xlsx").write_text("broken")
    office.deliver(1)
    manifest = office.night(1)
    problems = "\n".join(manifest["sheet_problems"])
    for part in (
        "0.xlsx, row 2",
        "row 3: the decision looks like a date",
        "row 4",
        "plain.csv, row 3",
    ):
        assert part in problems
    assert "broken.xlsx" in problems
    assert len(manifest["sheet_problems"]) == 5
    assert {row["label"] for row in office.standing().to_pylist()} == {
        "-0004",
        "609110-1-DUA-NVT",
    }


def test_quiet_nights_learn_and_can_be_rolled_back(office):
    write_csv("coded.csv", synthetic.records(500))
    for day in range(5):
        office.deliver(day)
        manifest = office.night(day)
        office.fill_in(day, "review")
        office.fill_in(day, "audit")
    assert manifest["audit"]["records"] > 100
    assert manifest["audit"]["interval"][1] > 0.85
    assert read_rows(office.output(4, "report").with_name("belief.csv"))
    first, *later = read_json("home/models.json")["models"]
    assert [one["promoted"] for one in later] == [
        (one["auto_share"], one["right"]) > (one["current_auto_share"], one["current_right"])
        for one in later
    ]
    assert {one["held_out"]["records"] for one in later} == {
        first["held_out"]["records"]
    }  # Decisions set no threshold.
    assert read_json("home/models.json")["current"] != first["hash"]
    assert "current" in office.run("models", "--config", "c.toml")
    office.run("rollback", "--config", "c.toml", "--to", first["hash"])
    assert office.night(4, "--again")["model"] == first["hash"]


def test_old_models_are_deleted_unless_an_export_used_them(run, monkeypatch):
    monkeypatch.setattr(registry, "KEPT_MODELS", 2)
    office, hashes = Office(run, QUICK), []
    office.deliver(0)
    for seed in range(4):  # After a change of options, the new model always takes over.
        hashes.append(office.night(0, "--seed", seed)["model"])
        if not seed:
            office.export()
    assert {path.name for path in Path("home/models").iterdir()} == {hashes[0], *hashes[2:]}
    assert office.run("models", "--config", "c.toml").count("deleted") == 1
    office.run("rollback", "--config", "c.toml", "--to", hashes[1], status=2)
    assert "has been deleted" in run.log
    office.run("rollback", "--config", "c.toml", "--to", hashes[0])
    assert office.night(0, "--seed", 3, "--again")["model"] == hashes[0]


def test_a_worse_model_does_not_replace_the_current_one(office):
    office.deliver(0)
    first = office.night(0)["model"]
    office.fill_in(0, "audit")
    write_csv("coded.csv", [(n, text, "-0004") for n, text, _ in synthetic.records(1500)])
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


def test_the_mix_of_codes_raises_an_alarm_only_when_it_shifts_under_one_model():
    def night(weights, model="m"):
        codes = np.bincount(random.Random(sum(weights)).choices(range(5), weights, k=500))
        profile = alarms.Profile(500, codes=dict(zip("abcde", codes.tolist(), strict=True)))
        setup = {"model": model, "edition": "", "rules": [], "target_accuracy": 0.9}
        return setup | {"profile": vars(profile)}

    earlier, shifted = [night([1] * 5)], [4, 1, 1, 1, 1]
    assert not list(alarms.drift(night([2] * 5), earlier, None))
    assert "the model gave the code a " in next(alarms.drift(night(shifted), earlier, None))
    assert not list(alarms.drift(night(shifted, "another"), earlier, None))


def test_a_night_whose_rows_are_all_rejected_raises_an_alarm(quick):
    Path("in/2025-01-01").mkdir(parents=True)
    Path("in/2025-01-01/a.csv").write_text("id,text\n" + "1,a,b,c\n" * 5)
    assert "5 of 5 records were rejected" in quick.night(0, status=3)["alarms"][0]


def test_deleting_date_folders_loses_no_decision_audit_or_baseline(quick):
    for day in 0, 1:
        quick.deliver(day)
        quick.night(day)
    quick.fill_in(0, "audit")
    quick.night(1)
    Path("back/audit-0.xlsx").unlink()
    quick.fill_in(1, "review")  # It comes back after its folder is gone.
    before, rows = quick.manifest(1), len(quick.sheet(1, "review"))
    shutil.rmtree("home/runs")
    quick.deliver(2, [(n, f"Steuerberater Kanzlei {n}", "") for n in range(200)])
    manifest = quick.night(2, status=3)
    assert manifest["decisions"] == before["decisions"] + rows
    assert manifest["audit"]["records"] == before["audit"]["records"] > 10
    assert "share coded automatically fell" in manifest["alarms"][0]
    first, second, third = manifest["trend"]
    assert (first["audited"], second["audited"]) == (before["audit"]["records"], 0)
    assert [first["backlog"], second["backlog"]] == [300 - first["auto"], before["backlog"]]
    assert third["backlog"] == 200


def test_a_replaced_training_set_is_learned_at_once(quick):
    quick.deliver(0)
    first = quick.night(0)["model"]
    Path("coded.csv").touch()
    quick.deliver(1)
    assert quick.night(1)["retraining"] is None
    write_csv("coded.csv", synthetic.records(1000, seed=5))
    quick.deliver(2)
    manifest = quick.night(2)
    assert "now the current model" in manifest["retraining"]
    assert manifest["model"] != first
    quick.run("rollback", "--config", "c.toml")
    assert quick.night(2, "--again")["model"] == first


def test_rules_decide_before_the_model_and_are_in_the_provenance(quick):
    write_csv("rules.csv", [("*nurs*", "-0004"), ("*chef*", "review")], ("text", "code"))
    quick.deliver(0)
    manifest = quick.night(0, "--rules", "rules.csv")
    assert [one["role"] for one in manifest["inputs"]] == ["inbox", "codebook", "rules"]
    ruled = {row["id"]: row for row in quick.predictions(0) if row["decided_by"] == "rule"}
    assert {row["status"] for row in ruled.values()} == {"auto", "review"}
    assert not ruled.keys() & {row["id"] for row in quick.sheet(0, "audit")}
    assert "sent_by_rule" in {row["reason"] for row in quick.sheet(0, "review")}
    write_csv("rules.csv", [("*nurs*", "-0004")], ("text", "code"))
    assert "sent_by_rule" not in quick.night(0, "--rules", "rules.csv")["reasons"]


def test_what_respondents_and_clerks_wrote_is_shown_only_if_asked(quick):
    write_csv(
        "coded.csv", [(n, f"{text} Quenby", code) for n, text, code in synthetic.records(1500)]
    )
    quick.deliver(0, [(n, f"{text} Quenby", code) for n, text, code in synthetic.records(300, 9)])
    quick.night(0)
    quick.fill_in(0, "audit", lambda row: "ask Marlowe")
    quick.deliver(1)
    assert quick.night(1, status=3)["sheet_problems"][0].startswith("audit-0.xlsx, row 2: ")
    printed = quick.printed
    quick.export()
    pages = [file for file in Path().rglob("*") if file.suffix in (".html", ".json")]
    pages += [*Path("home").rglob("*.csv"), *Path("final").glob("*.csv")]
    for text in printed, quick.printed, *(file.read_text() for file in pages):
        assert "Quenby" not in text
        assert "Marlowe" not in text
    quick.night(1, "--examples", status=3)
    assert "Quenby" in quick.output(1, "report").read_text()


def test_a_full_disk_at_any_write_leaves_earlier_results_and_the_next_run_works(
    office, monkeypatch
):
    Path("c.toml").write_text('learner = "bayes"\n' + CONFIG.replace("0.85", "0.8"))
    office.deliver(0)
    office.night(0)
    office.fill_in(0, "audit")
    office.deliver(2)
    Path("c.toml").write_text("seed = 1\n" + Path("c.toml").read_text())  # So a model is written.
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
    assert office.manifest(2)["decisions"] + sum(office.manifest(2)["reopened"].values()) == 60
    assert len(read_rows(office.output(2, "predictions"))) == 300


def test_an_inbox_of_unreadable_files_is_no_empty_night(quick):
    write_csv("in/2025-01-01/answers.xls", [(1, "nursing", "")])
    assert "answers.xls" in quick.run.refuses(
        "nightly", "--config", "c.toml", "--date", "2025-01-01"
    )


def test_a_text_column_may_have_the_name_of_a_sheets_own(office):
    Path("c.toml").write_text('text = "reason"\n' + CONFIG)
    write_csv("coded.csv", synthetic.records(50), ("id", "reason", "code"))
    write_csv("in/2025-01-01/a.csv", [(1, "xqzv")], ("id", "reason"))
    office.night(0)
    (row,) = office.sheet(0, "review")
    assert (row["reason (text0)"], row["reason"]) == ("xqzv", "unknown_words")


def test_a_home_of_a_released_format_carries_on(office):
    """It has two nights, 60 decisions and two models, and a sheet of 60 more has come back."""
    stored = ROOT / "tests" / "stored" / "v1-nightly"
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    office.deliver(2, synthetic.records(150, seed=100))  # The records of its first night.
    manifest = office.night(2)
    assert manifest["trend"][1]["model"] == "12759d918cd2606a"
    assert manifest["comparison"]["current_auto_share"] > 0
    assert (manifest["decisions"], manifest["audit"]["records"]) == (120, 120)
    assert manifest["sheet_problems"] == []
    decided = [row for row in read_rows(office.output(2, "predictions")) if row["by_person"]]
    assert len(decided) >= 60
    assert all(row["predicted"] == office.truth[row["id"]] for row in decided)
    assert [night["date"] for night in manifest["trend"]] == [*map(office.date, range(3))]
    assert len(read_json("home/models.json")["models"]) == 3
    office.run("rollback", "--config", "c.toml", "--to", "12759d918cd2606a")

    final, _ = office.export("--to", office.date(1))
    assert len(final) == 300
    assert sum(row["decided_by"] == "person" for row in final) == 120
    assert "corrected by 120 audits" in office.printed
    for file in stored.glob("home/runs/*/*/*"):
        assert Path(file.relative_to(stored)).read_bytes() == file.read_bytes()


def test_a_released_home_knows_the_sheets_that_it_had_read(office):
    shutil.copytree(ROOT / "tests" / "stored" / "v1-nightly", ".", dirs_exist_ok=True)
    Path("back/audit-1.xlsx").unlink()
    rows = [(row["ref"], row["label"]) for row in read_rows("home/decisions.parquet")]
    header = "ref", "decision"
    book = openpyxl.Workbook()
    for row in header, *rows:
        book.active.append(row)
    book.save("back/audit-0.xlsx")
    office.run("models", "--config", "c.toml")
    book.active["B2"] = "withdraw"
    book.save("back/audit-0.xlsx")
    office.deliver(2)
    manifest = office.night(2)
    assert (manifest["decisions"], manifest["agreement"]["rows"]) == (59, 0)


def test_shards_are_kept_only_in_their_model(office):
    write_csv("coded.csv", synthetic.records(3000))
    office.deliver(0)
    office.night(0, "--learner", "neighbours", "--shard-size", 1)
    assert {path.parts[1] for path in Path("home").rglob("shard-*")} == {"models"}


def test_sheets_show_documents_and_so_does_a_row_for_a_ruling(run):
    config = 'learner = "bayes"\n[nightly]\nhome = "home"\ntraining = "sorted"\ninbox = "in/{date}"'
    office = Office(run, config + '\ncorrections = "back"')
    for genre in "form", "letter":
        for number in range(4):
            write_pdf(Path("sorted", genre, f"{number}.pdf"), genre, number)
        write_pdf(Path("in/2025-01-01", f"{genre}.pdf"), genre, 99)
    Path("in/2025-01-02").mkdir()
    office.night(0)
    rows = office.sheet(0, "review")
    assert all(50 < len(row["text"]) <= 300 and "\n" not in row["text"] for row in rows)
    office.fill_in(0, "review", lambda _: "form")
    office.hand_in("other.csv", rows, ["letter"] * 2)
    assert office.night(1)["reopened"] == {"disputed": 2}
    for day in 0, 1:
        with zipfile.ZipFile(office.output(day, "review")) as book:
            assert sum(name.startswith("xl/media/") for name in book.namelist()) == 2
            assert b"2025-01-01/form.pdf" in book.read("xl/worksheets/_rels/sheet1.xml.rels")


@pytest.mark.parametrize("change", ['learner = "linear"', 'category = "site"\nlearner = "bayes"'])
def test_a_changed_option_retrains_and_the_manifest_is_true(quick, change):
    header = "id", "text", "code", "site"
    write_csv("coded.csv", [(*row, "north") for row in synthetic.records(600)], header)
    for day in range(3):
        rows = [(*row, "north") for row in synthetic.records(100, seed=7 + day)]
        quick.truth |= {row[0]: row[2] for row in rows}
        write_csv(f"in/{quick.date(day)}/a.csv", rows, header)
    first = quick.night(0)
    quick.answer(0)
    Path("c.toml").write_text(QUICK.replace('learner = "bayes"', change))
    second = quick.night(1)
    stored = read_json("home/models.json")
    assert second["model"] == stored["current"] != first["model"]
    assert second["model_options"]["learner"] == second["settings"]["learner"]
    assert ("category0" in Path("home/models", second["model"], "model.json").read_text()) == (
        "site" in change
    )
    assert second["decisions"] > 40
    quick.run("rollback", "--config", "c.toml")
    third = quick.night(2)
    assert (third["model"], third["model_options"]["learner"]) == (first["model"], "bayes")


def test_a_home_of_version_2_carries_on(office):
    """It has three nights, a dispute, two returned audit sheets, and a review sheet still out."""
    shutil.copytree(ROOT / "tests" / "stored" / "v2-nightly", ".", dirs_exist_ok=True)
    write_csv("coded.csv", synthetic.records(900))
    before = read_rows("exported.csv")
    final, _ = office.export()
    assert [{name: row[name] for name in before[0]} for row in final] == before
    assert "corrected by 80 audits" in office.printed

    shutil.copy("late/review-1.csv", "back")
    rows = [(id, text.upper(), "north") for id, text, _ in synthetic.records(150, seed=100)]
    write_csv("in/2025-01-04/a.csv", rows, ("id", "text", "site"))
    manifest = office.night(3)
    assert (manifest["audit"]["records"], manifest["reopened"]) == (80, {"disputed": 1})
    decided = {row["id"]: row["code"] for row in before[:150] if row["decided_by"] == "person"}
    assert {
        row["id"]: row["predicted"] for row in office.predictions(3) if row["by_person"]
    } == decided
    assert any(row["id"].startswith("102-") for row in office.sheet(3, "review"))
    final, _ = office.export("--to", "2025-01-03")
    assert all(row["code"] for row in final if row["date"] == "2025-01-02")
    assert all(
        row["code"] == old["code"]
        for row, old in zip(final, before, strict=True)
        if old["decided_by"] == "person"
    )
