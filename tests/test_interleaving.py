"""No order of sheets, kills, overlapping runs and rollbacks loses a decision."""

import json
import random
from contextlib import suppress
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
import services
import synthetic
from office import QUICK, Office
from pyarrow import parquet
from support import write_csv

from genreconf.cli import main
from genreconf.home.folder import Home
from genreconf.home.registry import Registry
from genreconf.locations import Location
from genreconf.storage import publish

CODES = [code for code, _ in synthetic.codebook() if len(code) > 2]


class Killed(BaseException):
    pass


class Job:
    """Runs commands with something happening just before one of their writes."""

    def __init__(self, run, monkeypatch, home):
        config = 'features = "words"\nreliability = "threshold"\n' + QUICK.replace(
            "size = 60", "size = 0"
        )
        self.office = Office(run, config.replace('"home"', f'"{home}"'))
        self.home, self.countdown = Home(Location.of(home)), None
        self.rows, self.entered, self.taken, self.sheets = [], {}, {}, {}
        put = publish._put

        def interrupted(*arguments):
            if self.countdown is not None:
                self.countdown -= 1
                if self.countdown < 0:
                    self.countdown = None
                    self.interruption()
            put(*arguments)

        monkeypatch.setattr(publish, "_put", interrupted)

    def night(self, day, writes=None, interruption=None):
        self.office.deliver(day, [(f"{day}-{n}", f"xq{day}z{n}v", "") for n in range(8)])
        self.countdown, self.interruption = writes, interruption
        present = dict(self.entered)
        with suppress(Killed):
            assert (
                main(["nightly", "--config", "c.toml", "--date", Office.date(day), "--again"]) == 0
            )
            self.taken |= {id: code for id, code in present.items() if self.entered[id] == code}
            header, *rows = openpyxl.load_workbook(self.output(day, "review")).active.values
            self.rows += [dict(zip(header, row, strict=True)) for row in rows]
        self.countdown = None

    def output(self, day, name):
        name = self.home.manifest(Office.date(day))["outputs"][name]
        return pa.BufferReader((self.home.run_folder(Office.date(day)) / name).read())

    def write_sheet(self, draw):
        """Fill in more rows, in a new file or an old one, and perhaps change or withdraw one."""
        name = draw.choice([*self.sheets, f"{len(self.entered)}-{draw.random()}.csv"])
        sheet = self.sheets.setdefault(name, {})
        if sheet:
            self.entered[draw.choice(sorted(sheet))] = draw.choice([*CODES[:3], "withdraw"])
        free = {row["id"]: row for row in self.rows if row["id"] not in self.entered}
        for id in sorted(free)[:3]:
            sheet[id], self.entered[id] = free[id], draw.choice(CODES)
        rows = [(row["id"], row["text"], self.entered[id], row["ref"]) for id, row in sheet.items()]
        write_csv(f"back/{name}", rows, ("id", "text", "decision", "ref"))

    def remove_sheets(self):
        """Those that a finished run has seen as they are."""
        for name, sheet in list(self.sheets.items()):
            if all(self.taken.get(id) == self.entered[id] for id in sheet):
                Path("back", name).unlink()
                del self.sheets[name]

    def roll_back(self):
        self.rolled_back_to = Registry.of(self.home).models[0]["hash"]
        assert main(["rollback", "--config", "c.toml", "--to", self.rolled_back_to]) == 0

    def check_manifests(self):
        for day in range(3):
            if self.home.manifest(Office.date(day)):
                assert len(parquet.read_table(self.output(day, "predictions"))) == 8
                assert all(self.output(day, name).size() for name in ("review", "audit", "report"))


def kill():
    raise Killed


def interleave(job, seed, steps):
    draw = random.Random(seed)

    def overlap():
        job.write_sheet(draw)
        job.night(draw.choice([day, draw.randrange(3)]))
        job.remove_sheets()

    job.night(0)
    for step in range(steps):
        job.write_sheet(draw)
        day, job.rolled_back_to = draw.randrange(3), None
        if draw.random() < 0.2:
            write_csv("coded.csv", synthetic.records(300, seed=step))
        writes = draw.choice([0, 1, draw.randrange(10)])
        job.night(day, writes, draw.choice([kill, overlap, overlap, job.roll_back]))
        assert job.rolled_back_to in (None, Registry.of(job.home).current)
        job.check_manifests()
        folder = job.home.run_folder(Office.date(draw.randrange(3)))
        if draw.random() < 0.2 and folder.exists():
            folder.delete()
        job.remove_sheets()
    job.night(0)
    standing = {row["id"]: row["label"] for row in job.office.standing().to_pylist()}
    assert standing == {id: code for id, code in job.entered.items() if code != "withdraw"}
    assert len(standing) > 2


@pytest.mark.parametrize("seed", range(3))
def test_any_interleaving_keeps_every_decision(run, monkeypatch, seed):
    interleave(Job(run, monkeypatch, "home"), seed, steps=10)


def test_so_does_one_on_an_object_store(run, monkeypatch):
    with services.s3() as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        # File systems are cached by their root, and this one must not outlive its server.
        home = (
            f"s3://bucket/home?endpoint_override={environment['AWS_ENDPOINT_URL']}&region=us-east-1"
        )
        interleave(Job(run, monkeypatch, home), seed=1, steps=3)


@pytest.mark.parametrize("writes", [1, 3, 5, 7])
def test_a_killed_attempt_is_cleared_and_one_that_only_overlaps_finishes(run, monkeypatch, writes):
    job = Job(run, monkeypatch, "home")
    job.night(0)
    job.night(1, writes, kill)
    assert not job.home.manifest(Office.date(1))
    job.night(2)
    assert not list(Path("home/runs/2025-01-02").glob("*/*"))
    job.night(1, writes, lambda: job.night(2))
    job.check_manifests()
    assert len(list(Path("home/runs/2025-01-02").glob("*/predictions.parquet"))) == 1


def test_a_rollback_during_a_retraining_is_not_undone(run, monkeypatch):
    job = Job(run, monkeypatch, "home")
    for size in 300, 400:
        write_csv("coded.csv", synthetic.records(size))
        job.night(0)
    write_csv("coded.csv", synthetic.records(500))
    job.night(1, 0, job.roll_back)
    assert json.loads(Path("home/models.json").read_text())["current"] == job.rolled_back_to
    assert "was made current, and it stays" in job.office.manifest(1)["retraining"]
