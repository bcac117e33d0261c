"""The explorer's figures, and its search."""

import re
from collections import Counter

import numpy as np
import pytest
from browsing import (
    best_rows,
    cells,
    from_counts,
    search,
)
from playwright.sync_api import expect
from support import read_rows, write_csv


def test_search_gives_a_codes_measures_partners_and_errors(visit, evaluated):
    errors = best_rows(evaluated, "errors")
    ((code, _),) = Counter(row["true"] for row in errors if row["true"][0].isdigit()).most_common(1)
    (measures,) = (row for row in best_rows(evaluated, "classes") if row["class"] == code)
    page = visit(evaluated)
    search(page, code)
    recall, precision, auto = page.locator("#profile .cards > div").all_inner_texts()
    for card, name in (recall, "recall"), (precision, "precision"):
        figures = [float(measures[name + end]) * 100 for end in ("", "_low", "_high")]
        assert list(map(float, re.findall(r"([\d.]+)%", card))) == pytest.approx(figures, abs=0.051)
    assert f"{measures['auto']} of the {measures['records']} with this label" in auto

    while page.locator("#partners .note button").count():
        page.locator("#partners .note button").first.click()
    for place, (side, other) in enumerate([("true", "predicted"), ("predicted", "true")]):
        half = page.locator("#partners > div > div").nth(place)
        wrong = [row for row in errors if row[side] == code]
        assert set(half.locator("td.wide b").all_inner_texts()) == {row[other] for row in wrong}
        assert sorted(half.locator("code").all_inner_texts()) == sorted(row["id"] for row in wrong)
    page.fill("#search", "no such thing")
    assert "No label or prediction" in page.inner_text("#matches")


def test_a_cell_leads_to_its_records_and_the_example_works_it_out(visit, evaluated):
    page = visit(evaluated)
    page.click("#pair-list tbody tr:nth-child(2) .n a")
    label, predicted = page.locator("#cell h3 b").all_inner_texts()

    def of_cell(table):
        rows = best_rows(evaluated, table)
        return [row for row in rows if (row["true"], row["predicted"]) == (label, predicted)]

    surest = sorted(of_cell("errors"), key=lambda row: (-float(row["confidence"]), row["id"]))
    listed = page.locator("#cell .records").first.locator("code").all_inner_texts()
    assert listed == [row["id"] for row in surest[:8]]
    results = page.locator("#example li:last-child b").all_inner_texts()
    expected = [float(of_cell(table)[0]["normalised"]) for table in ("belief", "error_impact")]
    assert list(map(float, results)) == pytest.approx(expected, abs=0.0051)


def test_drilling_down_and_going_back(visit, sectors):
    folder, counts = sectors
    page = visit(folder)
    by_sector = Counter()
    for (true, predicted), count in counts.items():
        by_sector[true[:2], predicted[:2]] += count
    names = [str(sector) for sector in range(11, 35)]
    assert cells(page, "#matrix") == [
        [row, *(str(by_sector[row, column] or "") for column in names)] for row in names
    ]
    page.click("#pairs label:has-text('sector')")
    first = cells(page, "#pair-list")[0]
    assert first[0].split() == ["11", "34"]
    assert int(first[1].split()[0]) == by_sector["11", "34"] + by_sector["34", "11"]

    page.click("#matrix th a:has-text('34')")
    rows = cells(page, "#matrix")
    assert [row[0] for row in rows] == ["340", "341", "342", "343", "344"]
    elsewhere = sum(n for (a, b), n in counts.items() if a == "340" and not b.startswith("34"))
    assert rows[0][-1] == str(elsewhere)
    page.click("#matrix th a:has-text('342')")
    assert cells(page, "#partners > div > div:last-child")[0][0] == "110"
    assert "no records to list" in page.inner_text("#partners")
    page.go_back()
    expect(page.locator("#profile h3")).to_have_text("34")
    page.go_back()
    expect(page.locator("#matrix tbody tr")).to_have_count(24)


@pytest.mark.parametrize(
    ("name", "table"), [("Belief", "belief"), ("Error impact", "error_impact")]
)
def test_the_pages_measures_are_those_of_the_tables(visit, sectors, name, table):
    page = visit(sectors[0])
    page.click(f"#matrix label:has-text('{name}')")
    shown = np.array([[float(text or 0) for text in row[1:]] for row in cells(page, "#matrix")])
    expected = np.zeros((24, 24))
    for row in read_rows(f"out/parts/sector/{table}.csv"):
        expected[int(row["true"]) - 11, int(row["predicted"]) - 11] = float(row["normalised"])
    assert shown == pytest.approx(expected, abs=0.0051)


def test_a_cut_matrix_keeps_pairs_whole_and_names_apart(visit, run):
    name = "Manufacture of other machinery and equipment, not elsewhere classified, {:02}".format
    counts = {(name(n), name(n)): 50 for n in range(60)}
    counts |= {(name(n), name(n + 1)): 100 - n for n in range(1, 59, 2)}
    counts[name(0), name(1)] = 200  # Three classes in two pairs, so an even cut would split one.
    page = visit(from_counts(run, counts))
    assert "The 25 most confused of 60" in page.inner_text("#matrix")
    assert page.locator("#matrix tbody th b").all_inner_texts() == [*map(name, range(25))]
    assert page.locator("#matrix .error").count() == 13
    assert not page.evaluate(
        "[...document.querySelectorAll('.matrix th')].some(th => th.scrollWidth > th.clientWidth)"
    )


def test_codes_are_ranked_by_wrong_predictions_and_by_missed_labels(visit, run):
    counts = {(code, code): 100 for code in "abcd"} | {(code, "d"): 10 for code in "abc"}
    page = visit(from_counts(run, counts | {("a", "b"): 5}))
    predictions, labels = (f"#code-lists .columns > :nth-child({n})" for n in (1, 2))
    assert page.inner_text(f"{predictions} h4") == "Predictions that are most often wrong"
    assert cells(page, predictions)[:2] == [["d", "130", "30", "76.9%"], ["b", "105", "5", "95.2%"]]
    assert page.inner_text(f"{labels} h4") == "Labels that are most often missed"
    assert cells(page, labels)[:2] == [["a", "115", "15", "87.0%"], ["b", "110", "10", "90.9%"]]


def test_search_finds_other_forms_of_a_word_and_ranges_of_codes(visit, run):
    titles = {
        "3111": "Retail Bakeries",
        "3211": "Bakery Products",
        "3311": "Nursery Stock",
        "4411": "Pharmacies and Drug Retailers",
        "4511": "Nursing Homes",
        "5111": "Ärzte",
        "6111": "Buses in Cities",
    }
    write_csv("book.csv", [*titles.items(), ("31-33", "Manufacturing")], ("code", "title"))
    counts = {(code, code): 5 for code in titles}
    page = visit(from_counts(run, counts, "--codebook", "book.csv", "--parts", "{sector:2}{rest}"))
    for query, codes in {
        "bakery": "3211 3111",
        "Bakeries": "3111 3211",
        "retailer pharmacy": "4411",
        "nurse": "4511 3311",
        "arzten": "5111",
        "city bus": "6111",
        "31-33": "31 32 33",
        "44 \N{EN DASH} 45": "44 45",
        "45": "45 4511",
        "bank": "",
        "(.*": "",
    }.items():
        page.fill("#search", query)
        assert page.locator("#matches td b").all_inner_texts() == codes.split(), query


def test_search_takes_a_hyphen_in_a_code_for_no_range(visit, run):
    codes = "11-2011.00", "11-3011.00", "15"
    page = visit(from_counts(run, {(code, code): 5 for code in codes}))
    for query in "11-20", "112011":
        page.fill("#search", query)
        assert page.locator("#matches td b").all_inner_texts() == ["11-2011.00"]
