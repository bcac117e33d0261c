"""A real browser, and the reports that several tests open in it."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import synthetic
from browsing import MARKUP, ODD_CODES, from_counts
from playwright.sync_api import sync_playwright
from support import write_csv

from genreconf.cli import main

CHROMIUM = os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.getenv("CI"):
        pytest.skip("install Chromium, or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a folder's report, which must load nothing else and raise no error."""
    page, events, opened = browser.new_page(), [], []
    for name in "console", "pageerror", "dialog":
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))

    def visit(folder, width=1280, address=""):
        opened.append(Path(folder, "report.html").resolve().as_uri())
        page.set_viewport_size({"width": width, "height": 800})
        page.goto("about:blank")
        page.goto(opened[-1] + address)
        return page

    yield visit
    page.close()
    assert set(events) == set(opened)


@pytest.fixture(scope="session")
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


@pytest.fixture
def sectors(run):
    """24 sectors of five codes, and random errors between any of them."""
    codes = [f"{sector}{digit}" for sector in range(11, 35) for digit in range(5)]
    random = np.random.default_rng(1)
    counts = Counter({(code, code): 900 for code in codes})
    counts.update(map(tuple, random.choice(codes, (4000, 2)).tolist()))
    counts["110", "342"] += 70
    return from_counts(run, counts, "--parts", "{sector:2}{rest}"), counts
