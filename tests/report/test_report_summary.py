"""The report's summary, tables and charts, and the classifier that they are about."""

import re

import synthetic
from browsing import (
    MARKUP,
    ODD_CODES,
    cells,
    search,
)
from playwright.sync_api import expect
from support import read_json, read_rows, write_csv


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
    assert page.locator(".shares:visible th").all_inner_texts()[1:] == [
        f"At {n}%" for n in (80, 90, 95, 99)
    ]
    *strata, total = cells(page, ".shares")
    assert [row[0].splitlines()[0] for row in strata] == ["Texts seen in training", "New texts"]
    assert total[2].split()[0] == page.locator("header strong:visible").nth(1).inner_text()
    assert "hindsight" in page.inner_text("#coded")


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


def test_every_table_names_the_chosen_classifier_and_has_its_figures(visit, evaluated):
    classifiers = read_json(evaluated / "metrics.json")["classifiers"]
    page = visit(evaluated)
    page.click("#pair-list td.wide a")
    doubts = []
    for name, metrics in classifiers.items():
        page.select_option("#classifier", name)
        assert page.inner_text("h1:visible").endswith(name.replace("/", " / "))
        assert page.locator("header strong:visible").all_inner_texts()[:2] == [
            f"{metrics[key]:.1%}" for key in ("accuracy", "auto_share")
        ]
        assert cells(page, ".shares")[-1][2].split()[0] == f"{metrics['auto_share']:.1%}"
        assert f"codes {metrics['auto_share']:.1%}" in page.inner_text("#coded")
        assert [row[1] for row in cells(page, "#subclasses .list")] == [
            f"{part['accuracy']:.1%}" for part in metrics["parts"].values()
        ]
        errors = [row for row in read_rows(evaluated / "errors.csv") if row["classifier"] == name]
        doubts.append(page.locator("#doubts code:visible").all_inner_texts())
        assert doubts[-1]
        assert set(doubts[-1]) <= {row["id"] for row in errors}

        of_one_classifier = "section:not(#classifiers, #lowest) table:visible"
        captions = page.eval_on_selector_all(
            of_one_classifier,
            "tables => tables.map(t => (t.caption ?? t.closest('figure').firstChild).textContent)",
        )
        assert len(captions) >= 6
        assert set(captions) == {f"Classifier: {name}"}
    assert doubts[0] != doubts[1]


def test_without_scripts_the_tables_are_those_of_the_best_classifier(browser, evaluated):
    page = browser.new_page(java_script_enabled=False)
    page.goto((evaluated / "report.html").as_uri())
    best = read_json(evaluated / "metrics.json")["best"]
    assert set(page.locator("caption:visible").all_inner_texts()) == {f"Classifier: {best}"}
    assert page.locator("#classifier").is_hidden()
    page.click("nav a:text('Subclasses')")
    expect(page.locator("#subclasses h2")).to_be_in_viewport()
    page.close()


def test_names_of_classifiers_stay_text(visit, run):
    names = "plain", MARKUP, " a=b&c#d  +%20"
    rows = [(name, "a", code, n + 1) for n, name in enumerate(names) for code in "ab"]
    write_csv("c.csv", rows, ("model", "label", "predicted", "n"))
    run("confusion", "c.csv", "--classifier", "model", "--count", "n", "--out", "out")
    page = visit("out")
    errors = set()
    for index in range(3):
        page.select_option("#classifier", index=index)
        page.reload()
        errors.add((page.inner_text("header strong a:visible")[0], cells(page, "#matrix")[0][2]))
        assert page.locator("img, main script").count() == 0
    assert errors == {("1", "1"), ("2", "2"), ("3", "3")}


def test_matrices_that_compare_features_name_their_classifiers(visit, run):
    options = "--learner", "bayes", "--features", "words,chars", "--reliability", "none"
    options += "--parts", synthetic.PARTS, "--folds", 2, "--out", "out"
    run("evaluate", write_csv("t.csv", synthetic.records(200)), "--label", "code", *options)
    page = visit("out")
    page.click("#compared label:text('Belief')")
    page.reload()
    assert page.input_value("#compared input:checked") == "Belief"
    assert sorted(page.locator("#compared figcaption").all_inner_texts()) == [
        f"Classifier: bayes/{features}/tfidf" for features in ("chars", "words")
    ]
