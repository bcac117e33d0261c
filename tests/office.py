"""A nightly job, and coders who know the true codes."""

import datetime
from pathlib import Path

import openpyxl
import synthetic
from support import read_json, read_rows, write_csv

from genreconf.config import read_config
from genreconf.home.registry import Registry
from genreconf.nightly.job import Job
from genreconf.nightly.migration import open_home
from genreconf.settings import Settings

CONFIG = """
label = "code"
codebook = "book.csv"
target-accuracy = 0.85
[nightly]
home = "home"
training = "coded.csv"
inbox = "in/{date}"
corrections = "back"
audit-size = 60
retrain-days = 2
"""
# It trains quickly, and only once.
QUICK = 'learner = "bayes"' + CONFIG.replace("0.85", "0.8").replace("days = 2", "days = 1000")


TRAINING = 1500


class Office:
    def __init__(self, run, config=CONFIG):
        self.run, self.truth = run, {}
        Path("c.toml").write_text(config)
        Path("back").mkdir()
        write_csv("coded.csv", synthetic.records(TRAINING))
        write_csv("book.csv", synthetic.codebook(), ("code", "title"))

    def deliver(self, day, rows=None, name="a.csv"):
        rows = synthetic.records(300, seed=100 + day) if rows is None else rows
        self.truth |= {row[0]: row[2] for row in rows}
        write_csv(f"in/{self.date(day)}/{name}", [row[:2] for row in rows], ("id", "text"))

    def night(self, day, *options, status=0):
        self.printed = self.run(
            "nightly", "--config", "c.toml", "--date", self.date(day), *options, status=status
        )
        return self.manifest(day)

    def export(self, *options):
        out = () if "--out" in options else ("--out", "final")
        self.printed = self.run("export", "--config", "c.toml", *options, *out)
        return read_rows("final/coded.parquet"), read_rows("final/totals.csv")

    def manifest(self, day):
        return read_json(f"home/runs/{self.date(day)}/manifest.json")

    def output(self, day, name):
        return Path("home/runs", self.date(day), self.manifest(day)["outputs"][name])

    def predictions(self, day):
        return read_rows(self.output(day, "predictions"))

    def sheet(self, day, name):
        header, *rows = openpyxl.load_workbook(self.output(day, name)).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]

    def fill_in(self, day, name, decide=None):
        book = openpyxl.load_workbook(self.output(day, name))
        column = [cell.value for cell in book.active[1]].index("decision") + 1
        for number, row in enumerate(self.sheet(day, name), start=2):
            book.active.cell(number, column, decide(row) if decide else self.truth[row["id"]])
        book.save(f"back/{name}-{day}.xlsx")

    def answer(self, day):
        """Return both sheets with the true codes, and say how many rows they had."""
        sheets = {name: self.sheet(day, name) for name in ("review", "audit")}
        for name, rows in sheets.items():
            decided = [(row["ref"], self.truth[row["id"]]) for row in rows]
            write_csv(f"back/{name}-{day}.csv", decided, ("ref", "decision"))
        return sum(map(len, sheets.values()))

    def hand_in(self, name, rows, decisions):
        """Return some rows of a sheet as CSV."""
        filled = [row | {"decision": one} for row, one in zip(rows, decisions, strict=True)]
        write_csv(f"back/{name}", [list(row.values()) for row in filled], list(filled[0]))

    def standing(self):
        """The decisions that the home holds, without reading any sheet."""
        settings = Settings.of(read_config("c.toml"))
        registry = Registry.of(open_home(settings.night))
        return (
            Job(settings, registry.home, registry.load(registry.current)).take_in({}).standing.batch
        )

    @staticmethod
    def date(day):
        return str(datetime.date(2025, 1, 1) + datetime.timedelta(day))
