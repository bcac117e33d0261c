"""Crosswalks, code books and rules as people write them."""

import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, read_rows, write_csv, write_table
from test_rules import batch_from, rules_from
from test_workbooks import as_ods, as_xls, as_xlsx

JOBS = {"nurse": "2221", "cook": "5120"}
PREDICT = "predict", "train.csv", "--model", "model", "--out", "out.csv"


@pytest.fixture
def toy(run):
    run.train([(number, *job) for number, job in enumerate(JOBS.items())], *QUICK)
    return run


def outcomes(run, *options):
    return [row["reason"] or row["predicted"] for row in run.predict(JOBS, *options)]


@pytest.mark.parametrize("save", [as_xlsx, as_xls, as_ods])
def test_a_split_may_be_written_with_merged_cells(toy, save):
    file = save([["from", "to"], ["5120", "5121"], ["", "5122"]], [(1, 2, 0, 0)])
    assert outcomes(toy, "--crosswalk", file) == ["2221", "retired_code"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("", "5122"), "has no old code beside it"),
        (('"', "5122"), "Repeat the old code"),
        (("NA", "5122"), "Repeat the old code"),
        (("5120", ""), "none in another"),
        (("2221", "2222.0"), "saved as a number"),
        (("2221.0", "2222"), "saved as a number"),
        *((("2221", cell), "is not a code") for cell in ("NA", "n/a", "#N/A", "-", "NULL")),
        *(
            (("2221", f"2222{mark}2223"), "several codes")
            for mark in (", ", ";", " ", "/", "-", " or ", "\n")
        ),
        (("2221, 2223", "2222"), "several codes"),
        (("ex 2221", "2222"), "code alone"),
        *((("2221", cell), "code alone") for cell in ("deleted", "2222 (part)", "2222*")),
    ],
)
def test_a_crosswalk_cell_that_could_be_misread_is_refused(toy, row, cause):
    write_csv("walk.csv", [("5120", "5121"), row], ("from", "to"))
    message = toy.refuses(*PREDICT, "--crosswalk", "walk.csv")
    assert "walk.csv, row 3" in message
    assert cause in message


@pytest.mark.parametrize(
    "new",
    [("25.0", "25.1"), ("01 04 01", "01 04 02"), ("62.01/1", "62.02"), ("Care, ward", "Food")],
)
def test_unusual_codes_are_read(toy, new):
    write_csv("walk.csv", zip(JOBS.values(), new, strict=True), ("from", "to"))
    assert outcomes(toy, "--crosswalk", "walk.csv") == list(new)


@pytest.mark.parametrize("written", ["110", "0.110", "01 10"])
def test_an_old_code_in_another_spelling_is_refused(run, written):
    run.train([(1, "officer", "0110"), (2, "cook", "5120")], *QUICK)
    walk = "--crosswalk", write_csv("walk.csv", [(written, "1111")], ("from", "to"))
    train = "train", "train.csv", "--label", "code", "--model", "other", *QUICK
    for command in PREDICT, train:
        assert "may be the code 0110" in run.refuses(*command, *walk)
    write_csv("walk.csv", [("110", "1111"), ("0110", "0110")], ("from", "to"))
    assert run.predict(["officer"], *walk)[0]["predicted"] == "0110"


def test_a_code_book_vouches_for_a_code_that_looks_like_a_placeholder(toy):
    write_csv("walk.csv", [("2221", "NA")], ("from", "to"))
    write_csv("book.csv", [("NA", "Nursing aide"), ("5120", "Cook")], ("code", "title"))
    assert outcomes(toy, "--crosswalk", "walk.csv", "--codebook", "book.csv") == ["NA", "5120"]


@pytest.mark.parametrize("columns", ["1,3", "Code,Code", " code, code"])
@pytest.mark.parametrize("above", [[], [["Correspondence"]], [["2010", "", "2020", ""]]])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_published_crosswalk_is_read(toy, kind, above, columns):
    rows = [*above, ["Code", "Title"] * 2, ["2221", "Nurse", "2222", "Nurse"]]
    file = as_xlsx(rows) if kind == "xlsx" else write_csv("walk.csv", rows[1:], rows[0])
    assert outcomes(toy, "--crosswalk", file, "--crosswalk-columns", columns) == ["2222", "5120"]


def test_a_row_of_small_codes_is_not_taken_for_the_header(toy):
    write_csv("walk.csv", [("2221", "3"), ("1", "2")], ("old", "new"))
    assert outcomes(toy, "--crosswalk", "walk.csv", "--crosswalk-columns", "1,2") == ["3", "5120"]


def test_the_columns_of_a_crosswalk_are_named(toy):
    write_table("walk.parquet", [("2222", "2221")], ("2020", "2010"))
    walk = "--crosswalk", "walk.parquet", "--crosswalk-columns"
    assert outcomes(toy, *walk, "2010,2020") == ["2222", "5120"]
    assert "--crosswalk-columns" in toy.refuses(*PREDICT, *walk[:2])
    assert "no column '3'" in toy.refuses(*PREDICT, *walk, "2010,3")
    assert "old and the new column" in toy.refuses(*PREDICT, *walk, "1")
    write_csv("walk.csv", [("5120", "5121")], ("2221", "2222"))
    message = toy.refuses(*PREDICT, "--crosswalk", "walk.csv", "--crosswalk-columns", "1,2")
    assert "Put a header" in message


@pytest.mark.parametrize(
    "header",
    [
        ("Valid From", "Valid To", "Replaced By"),
        ("validFrom", "valid-until", "REPLACED_BY"),
        ("Start date", "End date (incl.)", "Successor"),
    ],
)
def test_the_headers_of_a_code_book_are_found(toy, header):
    rows = [("2221", "", "2000", "", "2222"), ("2222", "", "2000", "", "")]
    write_csv("book.csv", [*rows, ("5120", "", "2000", "2010", "")], ("Code", "Title", *header))
    assert outcomes(toy, "--codebook", "book.csv") == ["2222", "retired_code"]
    assert outcomes(toy, "--codebook", "book.csv", "--date", "1999-01-01")[1] == "retired_code"


@pytest.mark.parametrize(
    "row",
    [
        *(("5120", "", cell) for cell in ("NA", "-", "0", "no", "5120", "2221.0", "2221, 2222")),
        ("", "", "2222"),
    ],
)
def test_a_replacement_that_is_no_code_is_refused(toy, row):
    write_csv("book.csv", [("2221", "", ""), row], ("code", "title", "replaced_by"))
    message = toy.refuses(*PREDICT, "--codebook", "book.csv")
    assert re.search("row 3 .* under replaced_by", message)


def ruled(run, rules, records):
    write_csv("new.csv", records, ("text", "place"))
    run("predict", "new.csv", "--model", "model", "--out", "out.csv", "--rules", rules)
    rows = read_rows("out.csv")
    return [(row["reason"] or row["predicted"]) * (row["decided_by"] == "rule") for row in rows]


def rules_file(*rows):
    return write_csv("rules.csv", rows, ("text", "code", "place"))


@pytest.mark.parametrize("save", [as_xlsx, as_xls, as_ods])
def test_a_rules_text_may_be_merged_over_rows(toy, save):
    rows = [["text", "code", "place"], ["boss", "2221", "North"], ["", "5120", "South"]]
    records = [("boss", "North"), ("boss", "South"), ("nurse", "South")]
    assert ruled(toy, save(rows, [(1, 2, 0, 0)]), records) == ["2221", "5120", ""]


@pytest.mark.parametrize(("place", "code"), [("North", "5120"), ("North", "review"), ("", "5120")])
def test_an_empty_text_that_could_mean_as_above_is_refused(toy, place, code):
    rules = rules_file(("boss", "2221", place), ("", code, "South"))
    assert "row 3 (''): its empty text could mean" in toy.refuses(*PREDICT, "--rules", rules)


@pytest.mark.parametrize("above", [[], [("?", "uncodable", "")], [("boss", "2221", "")]])
def test_an_empty_text_is_any_text_elsewhere(toy, above):
    rules = rules_file(*above, ("", "review", "South"), ("", "5120", "East"))
    assert ruled(toy, rules, [("nurse", "South"), ("nurse", "East")]) == ["sent_by_rule", "5120"]


@pytest.mark.parametrize(
    ("condition", "met", "unmet"),
    [
        (">250", ["251", "250.5", "250,5", "1 200", "1,200,000", "3e2", ">250"], ["250", "", "x"]),
        ("<= 9", ["9", "-3", "09"], ["9.01", "NA"]),
        ("\u226510", ["10"], ["9"]),
        ("10-49", ["10", "49.0", "10-49"], ["9", "49.5"]),
        ("-5 to -1", ["-5", "-1"], ["0"]),
        ("250+", ["250"], ["249"]),
        (">10 and <50", ["11"], ["10", "50"]),
        ("=250", ["250.0"], ["25"]),
        ("250", ["250"], ["0250"]),
        (">250*", [">250"], ["251"]),
    ],
)
def test_conditions_compare_numbers(toy, condition, met, unmet):
    records = [("boss", value) for value in met + unmet]
    codes = ruled(toy, rules_file(("boss", "5120", condition)), records)
    assert codes == ["5120"] * len(met) + [""] * len(unmet)


def test_a_value_beats_a_comparison_and_a_number_with_two_readings_goes_to_review(toy):
    rules = rules_file(("boss", "5120", ">2"), ("boss", "2221", "300"))
    records = [("boss", value) for value in ("300", "3,200", "1,200")]
    assert ruled(toy, rules, records) == ["2221", "5120", "conflicting_rules"]


def test_a_condition_that_no_number_meets_is_reported(toy):
    rules = rules_file(*(("boss", "5120", cell) for cell in ("50 to 10", ">5 <3", ">1,000")))
    write_csv("train.csv", [("boss", "")], ("text", "place"))
    assert re.findall(r"row (\d)", toy.refuses(*PREDICT, "--rules", rules)) == ["2", "3", "4"]
    rules = rules_file(*(("boss", "5120", cell) for cell in ("50-10", ">5 years", "<>5", "1-5")))
    assert ruled(toy, rules, [("boss", ">5 years")]) == ["5120"]
    assert re.findall(r"row (\d)", toy.log) == ["2", "3", "4"]


HALVES = st.integers(-8, 8).map(lambda count: Fraction(count, 2))


@given(st.lists(st.tuples(HALVES, HALVES), min_size=1, max_size=6), st.lists(HALVES, min_size=1))
def test_comparisons_equal_those_of_fractions(limits, values):
    rules = rules_from([("a", "1", f">{float(low)} <={float(high)}") for low, high in limits])
    chosen = rules.deciding(batch_from([("a", str(float(value))) for value in values]))
    for value, rule in zip(values, chosen, strict=True):
        met = [place for place, (low, high) in enumerate(limits) if low < value <= high]
        assert rule == min(met, default=-1)
