"""The page of a night."""

import pyarrow as pa
import pytest
from browsing import MARKUP, PHONE, cells, hidden_sideways
from histories import History, comparison, date, ninety_nights

from genreconf.nightly.page import write_night_report
from genreconf.report import briefing
from genreconf.report.history import Night
from genreconf.settings import Settings

NO_AUDITS = pa.table({"id": []})


@pytest.fixture
def show(visit, tmp_path):
    def show(history, width=1280, audits=NO_AUDITS, settings=None):
        write_night_report(tmp_path, history.manifest, audits, settings or Settings(), None)
        return visit(tmp_path, width)

    return show


def figure(page, heading):
    return page.locator("figure", has=page.get_by_role("heading", name=heading, exact=True))


def heights(page, heading):
    """Of a chart's dots, above the lowest."""
    ys = (
        figure(page, heading)
        .locator("circle")
        .evaluate_all("all => all.map(c => c.cy.baseVal.value)")
    )
    return [max(ys) - y for y in ys]


def verdict_of(history):
    return briefing.verdict([Night(**row) for row in history.manifest["trend"]])


def test_the_page_opens_with_the_target_the_changes_the_backlog_and_the_sheets(show):
    page = show(History(3).retrained("second", threshold=0.8))
    assert page.inner_text("#target").startswith("The target of 90.0% is met. 96.0% of 200")
    changed = page.inner_text("#changed")
    assert "800 records came in: 600 coded" in changed
    assert "People have decided 300 more rows" in changed
    assert "codes 78.0% at the target, and the one before 75.0%" in changed
    assert "needs 80% confidence, not 74%" in changed
    assert "The backlog is 200 records" in page.inner_text("#waiting")
    assert "audit.xlsx (100 rows) and then review.xlsx (200 rows)" in page.inner_text("#today")
    links = page.locator("#today a").all()
    assert [link.get_attribute("href") for link in links] == ["audit.xlsx", "review.xlsx"]
    assert cells(page, "#models")[0][1:] == ["78.0%", "75.0%", "400", "331", "322"]
    for chart in page.locator("#trend .chart").all():
        assert "331 right, against 322" in chart.locator(".model-mark").text_content()
        assert chart.locator(".threshold-mark").count() == 1


@pytest.mark.parametrize(
    ("right", "words"),
    [(99, "is met."), (91, "appears to be met."), (88, "in doubt."), (80, "appears to be missed.")],
)
def test_the_verdict_claims_no_more_than_the_audits_show(right, words):
    assert verdict_of(History().night().return_sheets(right).night()).headline.endswith(words)


def test_old_audits_do_not_vouch_for_later_nights():
    history = History(3)
    for _ in range(9):
        history.night()
    assert verdict_of(history).headline.endswith("has not been checked lately.")


def test_a_second_miss_ends_when_the_audits_after_it_are_on_target(show):
    history = History(2).missed().return_sheets(70).night().return_sheets(70).missed()
    page = show(history.return_sheets(95).night())
    outcomes = page.locator(".outcome").all_inner_texts()
    assert ["recovered: 95.0% of 100" in outcome for outcome in outcomes] == [True, True]


def test_each_night_s_backlog_is_drawn_as_it_stood(show):
    page = show(History(21))
    assert heights(page, "Backlog") == [0] * 21
    assert [row[-1] for row in cells(page, "#trend")] == ["200"] * 7


def test_a_backlog_grows_while_sheets_stay_out_and_is_then_cleared(show):
    history = History(1)
    for day in range(4):
        history.night(older=200 * day)
    page = show(history)
    waiting = page.inner_text("#waiting")
    assert "800 records, against 600 the night before. The oldest came on 2025-01-01" in waiting
    for name in "review", "audit":
        assert f"come back from the 3 {name} sheets of {date(1)} to {date(3)}" in waiting
    assert cells(page, "#work")[-2:] == [
        [date(1), "0 of 200", "0 of 100"],
        [date(0), "200 of 200", "100 of 100"],
    ]

    page = show(history.return_sheets().night(0, 0))
    assert page.inner_text("#waiting") == "No record is waiting. The backlog of 800 is cleared."
    drawn = heights(page, "Backlog")
    assert [round(800 * y / max(drawn)) for y in drawn] == [200, 200, 400, 600, 800, 0]


@pytest.mark.parametrize("earlier", [0, 2])
def test_an_empty_night_asks_for_nothing(show, earlier):
    page = show(History(earlier).night(0, 0))
    assert "No records came in." in page.inner_text("#changed")
    assert page.inner_text("#today") == "Both sheets are empty, so there is nothing to fill in."
    assert cells(page, "#trend")[0][1:3] == ["0", "–"]
    assert figure(page, "Share coded").locator("circle").count() == earlier


def test_a_job_without_a_threshold_says_so(show):
    page = show(History().night(0, threshold=None))
    assert page.inner_text("#target").startswith("Nothing is coded automatically.")
    assert "at most 900 more decisions" in page.inner_text("#waiting")


def test_good_nights_do_not_blur_a_missed_target_and_recovery_is_stated(show):
    history = History(10).night().return_sheets(70).missed()
    page = show(history)
    assert page.inner_text("#target").startswith("The target of 90.0% is missed. 70.0% of 100")
    assert "9" not in page.inner_text("#target").replace("90.0%", "")  # No pooled 93.6%.
    assert "What to do: Have both sheets" in page.inner_text("header .alarm")
    assert "only the surer records" in page.inner_text("#basis")
    assert [row[4].split()[0] for row in cells(page, "#trend")[:3]] == ["–", "70.0%", "96.0%"]

    page = show(history.return_sheets(85).night(590, threshold=0.87))
    assert "has not yet recovered" in page.inner_text("#target")
    assert "Since then, 85.0% of 100" in page.inner_text("#target")
    assert "no sign of recovery" in page.inner_text("#alarms")

    page = show(history.return_sheets(99).night(590, threshold=0.87))
    assert "92.0% of 200" in page.inner_text("#target")
    assert f"recovered from the missed target of {date(11)}" in page.inner_text("#target")
    assert "Accuracy has recovered: 92.0% of 200" in page.inner_text("#alarms")


def test_a_rollback_is_not_called_a_new_model(show):
    history = History(1).retrained("second").return_sheets()
    page = show(history.night(model="first", comparison=comparison("third", promoted=False)))
    changed = page.inner_text("#changed")
    assert "rolled back from model second to first" in changed
    assert "trained, but not taken into use" in changed
    chart = figure(page, "Share coded").locator(".chart")
    assert [chart.locator(mark).count() for mark in (".model-mark", ".rollback-mark")] == [1, 1]


def test_a_rollback_is_told_also_if_the_same_night_retrains(show):
    scores = comparison("third") | {"compared_with": "first"}
    page = show(History(1).retrained("second").night(model="third", comparison=scores))
    assert "from model second to first. A new model is in use." in page.inner_text("#changed")


def test_all_alarms_of_90_nights_show_on_a_phone_and_in_print(show):
    page = show(ninety_nights(), PHONE)
    assert hidden_sideways(page) == []
    assert len(heights(page, "Backlog")) == 90
    for media in "screen", "print":
        page.emulate_media(media=media)
        miss, shift = page.locator(".alarm:visible").all_inner_texts()
        assert miss.startswith(f"{date(41)}. The target of 90.0% is missed")
        assert "Accuracy has recovered" in miss
        assert "code 700 (Nurses) to 27.0% of the night's records, against 6.0%" in shift
        assert f"It ended on {date(21)}" in shift
        assert all("What to do:" in alarm for alarm in (miss, shift))


def test_nights_of_an_earlier_release_are_shown_with_what_they_have(show):
    history = History(2)
    for night in history.nights:
        for name in "threshold", "comparison", "review_rows", "audit_rows", "miss":
            del night[name]
        night["alarms"] = [f"Unknown words rose {MARKUP}"]
    page = show(history.night())
    assert page.inner_text("#alarms .alarm").startswith(f"{date(0)} to {date(1)}. Unknown words")
    assert MARKUP in page.inner_text("#alarms")
    assert page.locator(".threshold-mark").count() == 0


def test_subgroups_below_the_target_are_named_and_come_first(show):
    usual = {"column": "region", "records": 400, "auto": 300, "least_confidence": 0.74}
    groups = [
        usual | {"value": "north", "audited": 100, "audited_right": 89},
        usual | {"value": "", "audited": 0, "audited_right": 0, "least_confidence": None},
        usual | {"value": MARKUP, "audited": 100, "audited_right": 70},
    ]
    page = show(History(2).night(subgroups=groups, hold={"message": "Until then."}), PHONE)
    assert f"below the target for region {MARKUP}. Until then." in page.inner_text("#target")
    weak, north, empty = cells(page, "#subgroups")
    assert ("below the target" in weak[0], "below the target" in north[0]) == (True, False)
    assert north[1:] == ["400", "75.0%", "74.0%", "89.0%\n89 of 100", "81.4% to 93.7%"]
    assert empty == ["region (empty)", "400", "75.0%", "–", "–", "–"]
    assert hidden_sideways(page) == []


@pytest.mark.parametrize("examples", [False, True])
def test_respondents_words_appear_only_with_examples(show, tmp_path, examples):
    audits = {"id": ["1", "2", "3"], "label": ["a1", "uncodable", "(undecided)"]}
    audits |= {"predicted": ["a1"] * 3, "text": ["secret"] * 3}
    history = History(2).night(sheet_problems=[MARKUP], open_sheet_problems=["older", MARKUP])
    settings = Settings(parts="{a:1}{b:1}", examples=examples)
    page = show(history, PHONE, pa.table(audits), settings)
    page.click("#today a[href*=problems]")
    assert page.locator("#problems li").all_inner_texts() == [f"new {MARKUP}", "older"]
    assert page.locator("#matrix table").count() == 1
    assert hidden_sideways(page) == []
    assert ("secret" in (tmp_path / "report.html").read_text()) == examples
    assert any("secret" in path.read_text() for path in tmp_path.glob("*.csv")) == examples
