"""What the tests of the report share."""

from support import read_json, read_rows, write_csv

MARKUP = '</script><script>alert(1)</script><!--<img src="x">'
ODD_CODES = {"528110-1-NVT-NVT": '"><b>$x$', "608110-1-NVT-NVT": "</td>{{ 1 }}"}
PHONE = 390


def from_counts(run, counts, *options):
    """The results of `confusion` on {(true, predicted): count}."""
    write_csv("c.csv", [(*pair, n) for pair, n in counts.items()], ("label", "predicted", "n"))
    run("confusion", "c.csv", "--count", "n", "--out", "out", *options)
    return "out"


def best_rows(folder, table):
    best = read_json(folder / "metrics.json")["best"]
    return [row for row in read_rows(folder / f"{table}.csv") if row["classifier"] == best]


def cells(page, selector):
    return page.eval_on_selector_all(
        f"{selector} tbody tr:visible",
        "rows => rows.map(row => [...row.cells].map(c => c.innerText))",
    )


def search(page, words):
    page.fill("#search", words)
    page.press("#search", "Enter")


def hidden_sideways(page):
    """Text beyond the right edge of the page, other than in a matrix that scrolls."""
    return page.evaluate("""[...document.querySelectorAll("main *")]
        .filter(one => !one.closest(".scroll") && one.getBoundingClientRect().right > innerWidth)
        .map(one => one.textContent)""")
