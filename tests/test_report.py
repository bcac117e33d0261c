import os
import shutil
from pathlib import Path

import pytest
import synthetic
from playwright.sync_api import sync_playwright
from support import QUICK, write_csv

MARKUP = '<script>alert(1)</script><img src="x">'
CHROMIUM = os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def marked_up(run):
    renamed = {"528110-1-NVT-NVT": '"><b>$x$', "608110-1-NVT-NVT": "</td>{{ 1 }}"}
    rows = [
        (id, f"{text} {MARKUP}", renamed.get(code, code))
        for id, text, code in synthetic.records(900)
    ]
    rows += [
        (f"x{n}", f"{MARKUP} nursing", code) for n, code in enumerate([*renamed.values()] * 30)
    ]
    write_csv("book.csv", [(code, MARKUP) for code in renamed.values()], ("code", "title"))
    options = "--label", "code", "--codebook", "book.csv", "--parts", synthetic.PARTS, "--folds", 2
    return "evaluate", write_csv("t.csv", rows), *options, "--out", "out"


@pytest.mark.skipif(
    not CHROMIUM and not os.getenv("CI"), reason="install Chromium, or set CHROMIUM"
)
def test_in_a_browser_it_is_quiet_offline_and_shows_markup_as_text(run, marked_up):
    run(*marked_up, "--learner", "bayes,neighbours", "--examples")
    address, events = Path("out/report.html").resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": 380, "height": 800}
        )
        for name in "console", "pageerror", "dialog":
            page.on(name, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address)
        text = page.inner_text("main")
        assert page.locator("script, img").count() == 0
        assert page.locator("svg").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert events == [address]
    for shown in (
        MARKUP,
        '"><b>$x$',
        "</td>{{ 1 }}",
        "holds excerpts",
        "Lowest confusion",
        "Doubtful labels",
    ):
        assert shown in text


def test_texts_can_be_left_out(run, marked_up):
    run(*marked_up, *QUICK, "--no-examples")
    for path in Path("out").glob("*.*"):
        assert "nursing" not in path.read_text()
    assert "holds excerpts" not in Path("out/report.html").read_text()
