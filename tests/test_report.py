"""The report in a real browser."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pypdfium2
import pytest
import synthetic
from playwright.sync_api import expect, sync_playwright
from support import read_json, read_rows, write_csv

from genreconf.cli import main
from genreconf.evaluation.audits import write_night_report
from genreconf.report import explorer
from genreconf.settings import Settings

MARKUP = '</script><script>alert(1)</script><!--<img src="x">'
ODD_CODES = {"528110-1-NVT-NVT": '"><b>$x$', "608110-1-NVT-NVT": "</td>{{ 1 }}"}
CHROMIUM = os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
PHONE = 390

pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.getenv("CI"), reason="install Chromium, or set CHROMIUM"
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a folder's report, which must load nothing else and raise no error."""
    page, events, opened = browser.new_page(), [], []
    for name in "console", "pageerror", "dialog":
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))

    def visit(folder, width=1280):
        opened.append(Path(folder, "report.html").resolve().as_uri())
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(opened[-1])
        return page

    yield visit
    page.close()
    assert events == opened


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Two classifiers on the synthetic example, with markup in its texts, codes and titles."""
    folder = tmp_path_factory.mktemp("evaluated")
    rows = [
        (id, f"{text} {MARKUP}", ODD_CODES.get(code, code))
        for id, text, code in synthetic.records(900)
    ]
    rows += [(f"x{n}", MARKUP, code) for n, code in enumerate([*ODD_CODES.values()] * 30)]
    titles = [(code, f"Café {MARKUP}") for code in ODD_CODES.values()]
    book = write_csv(folder / "book.csv", titles, ("code", "title"))
    command = "evaluate", write_csv(folder / "t.csv", rows), "--label", "code", "--folds", 2
    command += "--codebook", book, "--parts", synthetic.PARTS, "--learner", "bayes,neighbours"
    assert not main(list(map(str, [*command, "--examples", "--out", folder / "out"])))
    return folder / "out"


def from_counts(run, counts, *options):
    """The results of `confusion` on {(true, predicted): count}."""
    write_csv("c.csv", [(*pair, n) for pair, n in counts.items()], ("label", "predicted", "n"))
    run("confusion", "c.csv", "--count", "n", "--out", "out", *options)
    return "out"


@pytest.fixture
def sectors(run):
    """24 sectors of five codes, and random errors between any of them."""
    codes = [f"{sector}{digit}" for sector in range(11, 35) for digit in range(5)]
    random = np.random.default_rng(1)
    counts = Counter({(code, code): 900 for code in codes})
    counts.update(map(tuple, random.choice(codes, (4000, 2)).tolist()))
    counts["110", "342"] += 70
    return from_counts(run, counts, "--parts", "{sector:2}{rest}"), counts


def best_rows(folder, table):
    best = read_json(folder / "metrics.json")["best"]
    return [row for row in read_rows(folder / f"{table}.csv") if row["classifier"] == best]


def cells(page, selector):
    return page.eval_on_selector_all(
        f"{selector} tbody tr", "rows => rows.map(row => [...row.cells].map(c => c.innerText))"
    )


def search(page, words):
    page.fill("#search", words)
    page.press("#search", "Enter")


def test_markup_stays_text(visit, evaluated):
    page = visit(evaluated)
    search(page, "CAFE </script>")
    text = page.inner_text("main")
    for shown in MARKUP, *ODD_CODES.values(), "holds excerpts", "Doubtful labels":
        assert shown in text
    assert page.locator("img, main script").count() == 0
    assert MARKUP in page.inner_text("#partners .records")


def test_it_says_what_was_evaluated_and_the_contents_lead_to_each_section(visit, evaluated):
    page = visit(evaluated)
    for shown in "t.csv", "960 used of 960", "2 folds", "--learner bayes,neighbours":
        assert shown in page.inner_text("#run")
    assert re.search(r"\d{4}-\d\d-\d\d, with genreconf", page.inner_text("#run"))
    assert page.locator("nav a").all_inner_texts() == page.locator("h2").all_inner_texts()


def test_the_table_of_shares_coded_agrees_with_the_summary(visit, evaluated):
    page = visit(evaluated)
    assert page.locator("#shares th").all_inner_texts()[1:] == [
        f"At {n}%" for n in (80, 90, 95, 99)
    ]
    *strata, total = cells(page, "#shares")
    assert [row[0].splitlines()[0] for row in strata] == ["Texts seen in training", "New texts"]
    assert total[2].split()[0] == page.locator("header strong").nth(1).inner_text()
    assert "hindsight" in page.inner_text("#coded")


def test_search_gives_a_codes_measures_partners_and_errors(visit, evaluated):
    errors = best_rows(evaluated, "errors")
    ((code, _),) = Counter(row["true"] for row in errors if row["true"][0].isdigit()).most_common(1)
    (own,) = (row for row in best_rows(evaluated, "classes") if row["class"] == code)
    page = visit(evaluated)
    search(page, code)
    recall, precision, auto = page.locator("#profile .cards > div").all_inner_texts()
    for card, name in (recall, "recall"), (precision, "precision"):
        figures = [float(own[name + end]) * 100 for end in ("", "_low", "_high")]
        assert list(map(float, re.findall(r"([\d.]+)%", card))) == pytest.approx(figures, abs=0.051)
    assert f"{own['auto']} of the {own['records']} with this label" in auto

    while page.locator("#partners .note button").count():
        page.locator("#partners .note button").first.click()
    for place, (side, other) in enumerate([("true", "predicted"), ("predicted", "true")]):
        half = page.locator("#partners > div > div").nth(place)
        wrong = [row for row in errors if row[side] == code]
        assert set(half.locator("td.wide b").all_inner_texts()) == {row[other] for row in wrong}
        assert sorted(half.locator("code").all_inner_texts()) == sorted(row["id"] for row in wrong)
    page.fill("#search", "no such thing")
    assert "No label or prediction" in page.inner_text("#found")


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
    shown = np.array([[float(one or 0) for one in row[1:]] for row in cells(page, "#matrix")])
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


def test_a_list_that_is_cut_says_so(visit, run, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_RECORDS", 5)
    run.train([(n, "ab"[n % 2] * 5, "ab"[n % 2]) for n in range(20)], "--learner", "bayes")
    wrong = [(f"r{n:02}", "aaaaa", "b") for n in range(40)] + [("rare", "bbbbb", "a")]
    run("evaluate", write_csv("t.csv", wrong), "--model", "model", "--out", "out")
    page = visit("out")
    page.click("header strong a")
    assert page.locator("#cell code").all_inner_texts() == ["rare", "r00", "r01", "r02", "r03"]
    assert "the page holds 4 of the 40" in page.inner_text("#cell")
    assert page.get_attribute("#cell .note a", "href") == "errors.csv"
    assert len(read_rows("out/errors.csv")) == 41


def test_a_recommendation_shows_its_counts_and_whether_it_may_be_chance(visit, run):
    errors = {"x": (2, 0), "y": (3, 30), "z": (40, 31)}
    rows = [(name, code, code, 100) for name in errors for code in "abcd"]
    for name, (first, second) in errors.items():
        rows += [(name, "a", "b", first), (name, "c", "d", second)]
        rows += [(name, "a", "e", 10), (name, "e", "b", 10)]
    write_csv("c.csv", rows, ("model", "label", "predicted", "n"))
    run("confusion", "c.csv", "--classifier", "model", "--count", "n", "--out", "out")
    shown = cells(visit("out"), "#lowest")[:2]
    assert [[" ".join(cell.split()) for cell in row] for row in shown] == [
        ["c d", "0 x 30 y 31 z", "x", "x", "x"],
        ["a b", "2 x 3 y 40 z", "x", "x", "x within chance of y"],
    ]


def hidden_sideways(page):
    """Text beyond the right edge of the page, other than in a matrix that scrolls."""
    return page.evaluate("""[...document.querySelectorAll("main *")]
        .filter(one => !one.closest(".scroll") && one.getBoundingClientRect().right > innerWidth)
        .map(one => one.textContent)""")


def test_on_a_phone_no_column_hides_without_a_sign(visit, evaluated, sectors):
    page = visit(evaluated, PHONE)
    search(page, "cafe")
    page.click("#partners .n a")
    assert hidden_sideways(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    page = visit(sectors[0], PHONE)
    expect(page.locator("#matrix .hint")).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator("#matrix .hint")).to_be_hidden()


def test_printed_on_a4_a_matrix_keeps_its_columns_and_shading(visit, sectors):
    page = visit(sectors[0])
    last_row = " ".join(filter(None, cells(page, "#matrix")[-1]))
    printed = pypdfium2.PdfDocument(page.pdf(format="A4", print_background=False))
    texts = [" ".join(one.get_textpage().get_text_bounded().split()) for one in printed]
    (place,) = (
        n for n, text in enumerate(texts) if last_row in text and "Confusion matrix" in text
    )
    assert " ".join(map(str, range(11, 35))) in texts[place]
    assert "Errors 0" in texts[place]
    red, _, blue = np.asarray(printed[place].render().to_pil().convert("RGB"), int).T
    assert (red - blue > 30).mean() > 0.1


def test_every_classifier_has_a_curve_inside_the_picture(visit, run):
    options = (
        "--learner",
        "bayes,complement",
        "--weighting",
        "tf,tfidf",
        "--features",
        "words,chars",
    )
    options += "--reliability", "none", "--target-accuracy", 0.999, "--folds", 2
    write_csv("t.csv", synthetic.records(200))
    run("evaluate", "t.csv", "--label", "code", "--out", "out", *options)
    page = visit("out")
    assert page.locator("#coded .chart .line polyline").count() == 8
    assert page.locator("#coded .legend .line").count() == 8
    assert page.eval_on_selector(
        "#coded .chart",
        """chart => {
            const [inner, outer] = [chart.getBBox(), chart.viewBox.baseVal];
            return inner.x >= 0 && inner.y >= 0
                && inner.x + inner.width <= outer.width && inner.y + inner.height <= outer.height;
        }""",
    )


@pytest.mark.parametrize("audited", [0, 3])
def test_a_night_shows_its_trend(visit, tmp_path, audited):
    usual = {"target_accuracy": 0.9, "rows_read": 800, "audited": 50, "held": False, "alarms": []}
    trend = [
        usual
        | {"date": f"2025-01-{day:02}", "model": "ab"[day > 4], "auto": 40 * day}
        | {"backlog": 100 * day, "audited_right": 50 - day}
        for day in range(1, 11)
    ]
    trend[-2] |= {"alarms": [MARKUP], "held": True}
    trend[-1] |= {"audited": 0, "audited_right": 0}
    night = trend[-1] | {"trend": trend, "retraining": "", "sheet_problems": [MARKUP]}
    night["counts"] = {"auto": 400, "partial": 0, "review": 400, "rejected": 0}
    night["audit"] = {"records": audited, "accuracy": 1 / 3, "interval": [0.1, 0.8]}
    audits = {"id": ["1", "2", "3"], "label": ["a1", "uncodable", "(undecided)"]}
    audits |= {"predicted": ["a1"] * 3, "text": ["secret"] * 3}
    settings = Settings(parts="{a:1}{b:1}")
    write_night_report(tmp_path, night, pa.table(audits)[:audited], settings, None)
    page = visit(tmp_path, PHONE)
    coded, accuracy, backlog = page.locator("#trend .chart").all()
    assert [one.locator("circle").count() for one in (coded, accuracy, backlog)] == [10, 9, 10]
    assert [accuracy.locator(one).count() for one in (".model-mark", ".alarm-mark")] == [1, 1]
    day, *figures = cells(page, "#trend")[1]
    assert MARKUP in day
    assert [one.split()[0] for one in figures] == ["800", "45.0%", "82.0%", "90.0%", "900"]
    assert hidden_sideways(page) == []
    assert page.locator("#explorer").count() == bool(audited)
    assert not any("secret" in path.read_text() for path in tmp_path.glob("*.*"))


def test_with_a_thousand_classes_the_page_is_under_3_mb(visit, tmp_path):
    random, size = np.random.default_rng(1), 300_000
    labels, predicted = random.integers(1000, 2000, (2, size)).astype(str)
    audits = {"id": np.arange(size).astype(str), "label": labels, "predicted": predicted}
    audits["text"] = pa.repeat("<長>" * 40, size)
    night = {"date": "2025-01-01", "alarms": [], "rows_read": 0, "model": "a", "retraining": ""}
    night |= {"counts": Counter(), "audit": {"records": 0}, "sheet_problems": []}
    settings = Settings(parts="{a:2}{b:1}{c:1}", examples=True)
    write_night_report(tmp_path, night, pa.table(audits), settings, None)
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = visit(tmp_path)
    search(page, "1999")
    assert f"of the {(labels == '1999').sum()} with this label" in page.inner_text("#profile")
