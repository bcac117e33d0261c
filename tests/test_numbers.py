"""Weights and counts have one reading for the whole column, and add up exactly."""

import json
from itertools import permutations

import openpyxl
import pandas as pd
import pytest
from reading import records, saved
from support import read_rows, write_csv

from genreconf.errors import UserError

pytestmark = pytest.mark.usefixtures("run")


def weights(*inputs):
    return [row["reason"] or row["weight"] for row in records(*inputs, weight="w")]


def weighted(values, name="t.csv"):
    return write_csv(name, [("a", "b", value) for value in values], ("text", "code", "w"))


def counted(run, rows, status=0):
    write_csv("counts.csv", rows, ("label", "predicted", "n"))
    printed = run("confusion", "counts.csv", "--count", "n", "--out", "out", status=status)
    found = [] if status else read_rows("out/counts.csv")
    return {(row["true"], row["predicted"]): row["count"] for row in found}, printed + run.log


@pytest.mark.parametrize(
    "column",
    [
        {"1.234": 1234, "2.500": 2500, "1.000.000": 10**6},
        {"1,5": 1.5, "1,234": 1.234, "2.000": 2000},
        {"1.5": 1.5, "1,234": 1234, "2.000": 2},
        {"1.234": 1.234, "2.500": 2.5},
        {"0.125": 0.125, "1.234": 1.234, "17": 17},
        {"1\u00a0234,5": 1234.5, "1'000": 1000, " ２e1": 20},
        {"1,00,000": 10**5, "1,234": 1234, "1e-05": 1e-5},
        {"-1": "bad_weight", "inf": "bad_weight", "1.2.3": "bad_weight", "1e13": "bad_weight"},
    ],
)
def test_a_column_reads_the_same_in_any_order_and_any_files(column):
    for order in permutations(column):
        parts = [weighted([value], f"{at}.csv") for at, value in enumerate(order)]
        assert weights(weighted(order)) == weights(*parts) == [column[one] for one in order]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,234", "2,500"], "could be 1234 or 1.234"),
        (["1.234", "17"], "could be 1234 or 1.234"),
        (["1.5", "2,5"], "in two ways, as in '1.5' and '2,5'"),
    ],
)
def test_a_column_with_two_readings_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        weights(weighted(values))


def test_stored_numbers_are_never_ambiguous_or_rounded():
    frame = pd.DataFrame({"text": "a", "code": "b", "w": [1.234, 17, None]})
    frame.to_parquet("t.parquet")
    frame.to_stata("t.dta")
    saved("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")), "t.jsonl")
    frame.to_excel("t.xlsx", index=False, engine="openpyxl")
    book = openpyxl.load_workbook("t.xlsx")
    book.active["C2"].number_format = "0"
    book.save("t.xlsx")
    for name in "t.parquet", "t.dta", "t.jsonl", "t.xlsx":
        assert weights(name) == [1.234, 17, "bad_weight"]


def test_counts_that_could_be_thousands_are_refused(run):
    assert "could be 1234" in counted(run, [("a", "a", "1.234"), ("b", "a", "2.500")], 2)[1]


def test_large_counts_add_up_exactly_or_are_refused(run):
    rows = [("a", "a", 10**12)] * 10 + [("a", "a", 1), ("b", "a", 0.25), ("b", "a", 0.75)]
    assert counted(run, rows)[0] == {("a", "a"): "10000000000001", ("b", "a"): "1"}
    assert "add up to over" in counted(run, [("a", "a", 10**12)] * 10_000, 2)[1]


COUNTS = [("a", "a", 5), ("a", "b", 2), ("b", "b", 3)]
MARGINS = [("a", "All", 7), ("b", "All", 3), ("All", "a", 5), ("All", "b", 5), ("All", "All", 10)]


@pytest.mark.parametrize("totals", [[("Total", "", 10)], [("TOTAL", "Total", 10)], MARGINS])
def test_totals_are_passed_over_and_said(run, totals):
    counts, printed = counted(run, COUNTS + totals)
    assert counts == {(true, predicted): str(count) for true, predicted, count in COUNTS}
    assert f"Passed over the rows of {totals[-1][0]!r}" in printed


def test_a_real_class_may_be_called_total(run):
    counts, printed = counted(run, [("total", "total", 4), ("partial", "total", 9)])
    assert counts["total", "total"] == "4"
    assert "Passed over" not in printed
