"""What becomes of the things that people enter in sheets."""

import os
from pathlib import Path

import pytest
import synthetic
from office import QUICK, Office
from support import read_json, read_rows, write_csv

from genreconf.coding.codebook import Codebook, Entry
from genreconf.review.codes import Codes

A, B, C = (f"{level}9110-1-NVT-NVT" for level in (41, 52, 60))
STRANGE = [(f"r{n}", word, "") for n, word in enumerate(["xqzv", "jjwk", "pfft", "grrk", "ywxq"])]


@pytest.fixture
def office(run):
    """The first night has sent five records to review, and the next ones bring them again."""
    office = Office(run, QUICK)
    for day in range(5):
        office.deliver(day, STRANGE)
    office.night(0)
    office.rows = sorted(office.sheet(0, "review"), key=lambda row: row["id"])
    return office


def by_people(office, day):
    return {row["id"]: row["predicted"] for row in office.predictions(day) if row["by_person"]}


def reopened(office, day):
    rows = (row for row in office.sheet(day, "review") if "earlier decisions" in row)
    return {row["id"]: row for row in rows if row["reason"] not in ("unknown_words", "unfamiliar")}


@pytest.mark.parametrize("moved", [("id", "text"), ("text",), ("id",)])
def test_rows_of_a_half_sorted_sheet_are_reported_and_never_learned(office, moved):
    rows = [
        row | {name: other[name] for name in moved}
        for row, other in zip(office.rows, office.rows[::-1], strict=True)
    ]
    office.hand_in("review.csv", rows, [A] * 5)
    problems = office.night(1)["sheet_problems"]
    assert [one.split(":")[0] for one in problems] == [f"review.csv, row {n}" for n in (2, 3, 5, 6)]
    assert "sorted" in problems[0]
    assert by_people(office, 1) == {"r2": A}


def test_cells_that_a_spreadsheet_changed_do_no_harm(run):
    office = Office(run, QUICK)
    records = [("007", "=xqzv", ""), ("12345678901234567890", "Jjwk  é", ""), ("7", "1-2", "")]
    office.deliver(0, records)
    office.night(0)
    changed = {
        "007": ("7", "#NAME?"),
        records[1][0]: ("1.23457E+19", "jjwk é"),
        "7": ("7", "2-Jan"),
    }
    rows = [
        row | dict(zip(("id", "text"), changed[row["id"]], strict=True))
        for row in office.sheet(0, "review")
    ]
    office.hand_in("_review.csv", rows, [A] * 3)
    assert office.night(0)["sheet_problems"] == []
    assert len(by_people(office, 0)) == 3


def test_a_disagreement_goes_to_a_person_for_a_ruling(office):
    office.hand_in("ann.csv", office.rows[:4], [A, A, A, A])
    office.hand_in("bob.csv", office.rows[:4], [A, A, A, B])
    manifest = office.night(1)
    assert manifest["agreement"] == {"rows": 4, "agreed": 3}
    assert "75.0% of 4 rows" in office.printed
    assert f"ann.csv, row 5 says {A}, but bob.csv, row 5 says {B}" in office.printed
    assert by_people(office, 1) == dict.fromkeys(["r0", "r1", "r2"], A)
    assert office.predictions(1)[3]["reason"] == "disputed"

    os.utime("back/ann.csv", (2e9, 2e9))
    office.deliver(2, STRANGE[4:])  # The record need not come again.
    assert office.night(2)["sheet_problems"] == []
    row = reopened(office, 2)["r3"]
    assert (row["reason"], row["earlier decisions"]) == ("disputed", f"{A}; {B}")

    office.hand_in("ruling.csv", [row], [C])
    manifest = office.night(3)
    assert (by_people(office, 3)["r3"], manifest["reopened"]) == (C, {})
    assert manifest["agreement"] == {"rows": 4, "agreed": 3}


def test_a_changed_decision_replaces_and_withdrawing_is_typed(office):
    office.hand_in("review.csv", office.rows[:3], [A, A, A])
    office.night(1)
    Path("back/done").mkdir()
    Path("back/review.csv").rename("back/done/moved.csv")
    assert office.night(1)["agreement"]["rows"] == 0
    office.hand_in("done/moved.csv", office.rows[:3], [B, "Withdraw", ""])
    assert office.night(2)["reopened"] == {"withdrawn": 1}
    assert by_people(office, 2) == {"r0": B, "r2": A}
    assert reopened(office, 2).keys() == {"r1"}
    final, _ = office.export("--to", office.date(1), "--from", office.date(1))
    assert [row["code"] for row in final] == [B, "", A, "", ""]


def test_two_coders_who_save_over_each_other_lose_nothing(office):
    office.hand_in("review.csv", office.rows, [A, A, B, "", ""])
    office.night(1)
    office.hand_in("review.csv", office.rows, ["", "", B, B, ""])
    office.night(2)
    office.hand_in("review.csv", office.rows, ["", "", "", C, C])
    office.night(3)
    assert list(by_people(office, 3).values()) == [A, A, B, C, C]
    assert [row["code"] for row in office.export()[0]] == [A, A, B, C, C]


def test_a_record_is_its_id_and_all_that_a_coder_sees(run):
    office, header = Office(run, 'keep = "employer"\n' + QUICK), ("id", "text", "employer")
    write_csv("in/2025-01-01/a.csv", [(1, "xqzv", "school"), (2, "xqzv", "school")], header)
    again = [(1, "xqzv", "bank"), (" 2", " XQZV ", "School "), (3, "xqzv", "school")]
    write_csv("in/2025-01-02/a.csv", again, header)
    office.night(0)
    office.fill_in(0, "review", lambda _: A)
    office.night(1)
    assert by_people(office, 1) == {" 2": A}


def test_the_log_has_a_row_for_each_decision_and_few_files(run):
    office = Office(run, QUICK.replace("size = 60", "size = 0"))
    for day in range(12):
        office.deliver(day, [(f"{day}-{n}", f"xq{'zv' * day}", A) for n in range(50)])
        office.night(day, status=(0, 3))  # Its words are all unknown.
        office.answer(day)
    assert {row["decided_by"] for row in office.export()[0]} == {"person"}
    files = list(Path("home/decisions").glob("*.parquet"))
    assert len(files) < 9
    assert sum(len(read_rows(file)) for file in files) == 12


def test_a_retired_code_gives_way_to_its_one_successor_or_goes_back_to_review(office):
    office.hand_in("review.csv", office.rows[:3], [A, B, C])
    office.night(1)
    others = [(*row, "") for row in synthetic.codebook() if row[0] not in (A, B, C)]
    changes = [(A, "", "n1"), (B, "", "n1"), (B, "", "n2"), ("n1", "", ""), ("n2", "", "")]
    write_csv("book.csv", others + changes, ("code", "title", "replaced_by"))
    office.night(2)
    assert by_people(office, 2) == {"r0": "n1"}
    rows = reopened(office, 2)
    assert (rows["r1"]["suggestion 1"], rows["r1"]["suggestion 2"]) == ("n1", "n2")
    assert rows.keys() == {"r1", "r2"}


def test_a_problem_is_reported_once_and_mended_by_the_code_book(office):
    office.hand_in("review.csv", office.rows[:1], ["999999-1-NVT-NVT"])
    assert "not in the code book" in office.night(1)["sheet_problems"][0]
    manifest = office.night(2)
    assert (manifest["sheet_problems"], len(manifest["open_sheet_problems"])) == ([], 1)
    Path("back/review.csv").unlink()
    write_csv("book.csv", [*synthetic.codebook(), ("999999-1-NVT-NVT", "New")], ("code", "title"))
    assert office.night(3)["open_sheet_problems"] == []
    assert by_people(office, 3) == {"r0": "999999-1-NVT-NVT"}


def test_rows_show_kept_columns_and_merge_only_records_that_look_the_same(run):
    office = Office(run, 'keep = "employer"\n' + QUICK)
    rows = list(enumerate(["school", "bank", "farm", "bank"]))
    write_csv(
        "in/2025-01-01/a.csv", [(n, "xqzv", at) for n, at in rows], ("id", "text", "employer")
    )
    office.night(0)
    sheet = office.sheet(0, "review")
    assert {row["employer"]: row["records"] for row in sheet} == {"bank": 2, "school": 1, "farm": 1}
    office.hand_in("review.csv", sheet[:1], [A])
    office.night(0)
    assert by_people(office, 0) == {"1": A, "3": A}


def test_decisions_hold_when_records_without_ids_are_reordered(run):
    office, texts = Office(run, QUICK), [(text,) for _, text, _ in STRANGE]
    write_csv("in/2025-01-01/a.csv", texts, ("text",))
    write_csv("in/2025-01-02/a.csv", texts[::-1], ("text",))
    office.night(0)
    office.fill_in(0, "review", lambda row: {"xqzv": A, "jjwk": B}.get(row["text"]))
    office.night(1)
    assert by_people(office, 1) == {"5": A, "4": B}
    assert [row["code"] for row in office.export()[0]] == [A, B, *[""] * 6, B, A]


def test_what_clerks_really_type_is_a_decision(office):
    office.hand_in("review.csv", office.rows[:4], ["Uncodable", "52", f"{A} - cookery", B.lower()])
    office.deliver(1, [*STRANGE, ("new", "XQZV!", "")])
    assert office.night(1)["sheet_problems"] == []
    assert list(by_people(office, 1).values()) == ["uncodable", "52", A, B, "uncodable"]

    write_csv("coded.csv", synthetic.records(1501))
    model = office.night(2)["model"]
    assert read_json("home/models.json")["models"][-1]["decisions"] == 3  # Not the higher level.
    assert "uncodable" in Path("home/models", model, "model.json").read_text()


def test_without_a_code_book_a_new_class_is_named_on_purpose(run):
    office = Office(run, QUICK.replace('codebook = "book.csv"', ""))
    for day in range(3):
        office.deliver(day, STRANGE)
    office.night(0)
    office.fill_in(
        0, "review", lambda row: {"r0": "Juggling", "r1": "juggling"}.get(row["id"], "ok")
    )
    assert "after 'new:'" in office.night(1)["sheet_problems"][0]
    assert by_people(office, 1) == {}
    rows = reopened(office, 1)
    office.hand_in("again.csv", [rows["r0"], rows["r2"]], ["New: Juggling", "ok"])
    write_csv("coded.csv", synthetic.records(1501))
    model = office.night(2)["model"]
    assert by_people(office, 2) == {"r0": "Juggling", "r1": "Juggling"}
    stored = Path("home/models", model, "model.json").read_text()
    assert ("Juggling" in stored, '"ok"' in stored) == (True, False)
    assert {row["code"] for row in office.export()[0]} == {"Juggling", ""}


@pytest.mark.parametrize(
    ("entered", "code", "advice"),
    [
        *(
            (f"2431{title}", "2431", "")
            for title in (" - ads", "  ads", " ads", ": ads", "-advert")
        ),
        ("2431 (grade 1)", "2431", ""),
        ("243", "243", ""),
        ("110 - a level", "110", ""),
        ("110", "", "may be 0110"),
        ("2431.0", "", "may be 2431"),
        ("2011-11-01", "", "date"),
        ("Nov-11", "", "date"),
        ("11-1011", "11-1011", ""),
        ("11-1012", "", "code book. Correct it"),
        ("24310", "", "code book. Correct it"),
        ("2431 or 2432", "", "not in the code book"),
        ("2431/2432", "", "not in the code book"),
        ("2431 ?", "", "not in the code book"),
        ("?", "", "uncodable"),
    ],
)
def test_entries_are_read_or_get_advice_that_fits(entered, code, advice):
    classes = "0110", "1101", "2431", "2432", "11-1011"
    book = Codebook({one: (Entry(""),) for one in (*classes, "1", "11", "110", "243")})
    meaning = Codes(classes, "2025-01-01", book, None, None).meaning(entered, version="")
    assert meaning.code == code
    assert advice in meaning.advice


def test_a_job_moves_to_a_new_edition_with_its_decisions(office):
    """A and B swap their codes, and C is split."""
    office.hand_in("review.csv", office.rows[:3], [A, B, C])
    office.deliver(1, [*STRANGE, *synthetic.records(300, seed=8)])
    office.night(1)
    before = {row["id"]: row["code"] for row in office.export("--from", office.date(1))[0]}
    c1, c2 = C.replace("-1-", "-2-"), C.replace("-1-", "-3-")
    write_csv("walk.csv", [(A, B), (B, A), (C, c1), (C, c2)], ("from", "to"))
    book = [row for row in synthetic.codebook() if row[0] != C] + [(c1, "Chef"), (c2, "Baker")]
    write_csv("book.csv", book, ("code", "title"))
    Path("c.toml").write_text('crosswalk = "walk.csv"\n' + QUICK)
    assert "--old-edition model" in office.run.refuses(
        "nightly", "--config", "c.toml", "--date", office.date(2)
    )
    stated = 'old-edition = ["model", "nights", "input"]\n'
    Path("c.toml").write_text('crosswalk = "walk.csv"\n' + stated + QUICK)

    manifest = office.night(2)
    assert "now the current model" in manifest["retraining"]
    assert "crosswalk" in [one["role"] for one in manifest["inputs"]]
    assert by_people(office, 2) == {"r0": B, "r1": A}
    rows = {row["id"]: row for row in office.sheet(2, "review")}
    assert rows["r2"]["suggestion 2"] == f"{c2}  Baker"
    office.hand_in("new.csv", [rows["r2"], rows["r3"]], [c2, A])
    office.night(3)
    assert by_people(office, 3) == {"r0": B, "r1": A, "r2": c2, "r3": A}

    final, _ = office.export("--to", office.date(1), "--from", office.date(1))
    carried = {id: {A: B, B: A, C: ""}.get(code, code) for id, code in before.items()}
    assert {row["id"]: row["code"] for row in final} == carried | {"r2": c2, "r3": A}
