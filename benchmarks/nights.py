"""The nightly run on coded sets, with their true labels playing the coders."""

import datetime
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import peers
import pyarrow as pa
import services
from harness import PARTS, genreconf, here, row
from pyarrow import parquet

from genreconf.export.totals import Audit, Counts, totals
from genreconf.locations import Location

HEADER = "Measurement", "Result"


class Job:
    """A nightly job in a scratch folder."""

    def __init__(
        self, bench, name, training, home=None, options="", nightly="", data="jobads", target=0.7
    ):
        self.folder = bench.scratch / name
        (self.folder / "back").mkdir(parents=True)
        self.records = pd.concat(
            peers.read(bench.file(data, side)) for side in ("train", "test")
        ).sample(frac=1, random_state=0)
        self.truth = self.records.set_index("id").code
        self.records[:training].to_csv(self.folder / "coded.csv", index=False)
        self.home, self.config = (
            Location.of(home or str(self.folder / "home")),
            self.folder / "c.toml",
        )
        parts = f'parts = "{PARTS[data]}"' if data in PARTS else ""
        self.config.write_text(
            f'label = "code"\n{parts}\ntarget-accuracy = {target}\n{options}\n'
            f'[nightly]\nhome = "{self.home}"\ntraining = "coded.csv"\ninbox = "in/{{date}}"\n'
            f'corrections = "back"\n{nightly}\n'
        )

    def deliver(self, day, records):
        """Fill a night's inbox, and return the arguments that run it."""
        folder = self.folder / "in" / date(day)
        folder.mkdir(parents=True)
        records[["id", "text"]].to_csv(folder / "records.csv", index=False)
        return ["nightly", "--config", str(self.config), "--date", date(day)]

    def manifest(self, day):
        place = self.home / "runs" / date(day) / "manifest.json"
        return json.loads(place.read()) if place.exists() else None

    def output(self, day, name):
        return pa.BufferReader(
            (self.home / "runs" / date(day) / self.manifest(day)["outputs"][name]).read()
        )

    def fill_in(self, day):
        for name in "review", "audit":
            header, *rows = openpyxl.load_workbook(self.output(day, name)).active.values
            sheet = pd.DataFrame(rows, columns=header)
            sheet.assign(decision=sheet.id.map(self.truth)).to_csv(
                self.folder / "back" / f"{name}-{day}.csv", index=False
            )


def date(day):
    return str(datetime.date(2025, 1, 1) + datetime.timedelta(day))


def night(arguments):
    return here(*arguments, allowed=(0, 3))


def month(bench):
    job, shares, alarms = Job(bench, "month", 6000), [], 0
    for day in range(30):
        alarms += night(job.deliver(day, job.records[6000 + 800 * day :][:800])) == 3
        job.fill_in(day)
        shares.append(job.manifest(day)["counts"]["auto"] / 800)
    weeks = ", ".join(f"{sum(shares[at : at + 7]) / 7:.1%}" for at in range(0, 28, 7))
    audit = job.manifest(29)["audit"]
    row("Share coded in weeks 1 to 4, at a target of 0.7", weeks)
    row("Audited accuracy", f"{audit['accuracy']:.3f} on {audit['records']:,} records")
    row("Alarms in 30 nights", alarms)
    status = night(
        job.deliver(30, peers.read(bench.file("naics", "test")).sample(800, random_state=0))
    )
    row(
        "Night 31, with naics in the inbox",
        f"exit {status}: {' '.join(job.manifest(30)['alarms'])}",
    )


def untrained_class(bench):
    """From night 10, a fifth of the inbox is of the commonest class, which training lacks."""
    for data, target, size in ("msha", 0.9, 600), ("jobads", 0.7, 450):
        job = Job(bench, f"untrained-{data}", 0, data=data, target=target)
        is_new = job.records.code == job.records.code.mode()[0]
        known, new = job.records[~is_new], job.records[is_new]
        known[:6000].to_csv(job.folder / "coded.csv", index=False)
        known, nights = known[6000:], []
        for day in range(30):
            strangers = size // 5 if day >= 9 else 0
            inbox = pd.concat([known[: size - strangers], new[:strangers]])
            assert len(inbox) == size
            known, new = known[size - strangers :], new[strangers:]
            night(job.deliver(day, inbox))
            job.fill_in(day)
            auto = pd.read_parquet(job.output(day, "predictions")).query("status == 'auto'")
            accuracy = (auto.predicted == auto.id.map(job.truth)).mean()
            text = f"{accuracy:.3f} of {len(auto) / size:.0%}" if len(auto) else "none"
            nights.append(f"{day + 1}: {text}" + " (held)" * bool(job.manifest(day)["hold"]))
        row(f"{data} at {target}: true accuracy and share of auto, by night", "; ".join(nights))


def corrected_totals(bench):
    """200 months of 20,000 records drawn from one model's predictions. People code the rest."""
    job = Job(bench, "totals", 12_000)
    night(job.deliver(0, job.records[12_000:]))
    coded = pd.read_parquet(job.output(0, "predictions"))
    coded = coded.assign(true=coded.id.map(job.truth), auto=coded.status == "auto")
    largest = coded.true.value_counts().index[:30]
    for size, weighted in (200, False), (1000, False), (1000, True), (4000, False):
        draw, covered, plain, corrected = np.random.default_rng(0), [], [], []
        for _ in range(200):
            month = coded.sample(20_000, replace=True, random_state=draw, ignore_index=True)
            month["weight"] = draw.lognormal(0, 0.5, len(month)) if weighted else 1.0
            found = totals(month_counts(month, size), None).to_pandas().set_index("class")
            found, truth = found.loc[largest], month.groupby("true").weight.sum()[largest]
            covered.append((found.low <= truth) & (truth <= found.high))
            plain.append(found.coded / truth - 1)
            corrected.append(found.estimate / truth - 1)
        errors = (
            f"{name} {np.sqrt(np.mean(np.square(own))):.1%} "
            f"(worst bias {abs(np.mean(own, 0)).max():.1%})"
            for name, own in (("plain", plain), ("corrected", corrected))
        )
        row(
            f"30 largest classes, {size:,} audits a month" + ", with weights" * weighted,
            f"covered {np.mean(covered):.1%} (least {np.mean(covered, 0).min():.1%}); "
            f"root mean square error: {', '.join(errors)}",
        )


def month_counts(month, audits):
    """What `export` adds up, if the first `auto` rows of a shuffled month are audited."""
    is_audited = month.auto & (month.auto.cumsum() <= audits)
    machine, certain = month[month.auto & ~is_audited], month[~month.auto | is_audited]
    counts = Counts(unaudited=Counter(month=len(machine)))
    counts.machine |= machine.groupby("predicted").weight.sum().items()
    counts.certain |= certain.groupby("true").weight.sum().items()
    counts.coded |= Counter(counts.machine) + Counter(counts.certain)
    audited = month.loc[is_audited, ["weight", "predicted", "true"]]
    counts.audits = [Audit("month", *one) for one in audited.itertuples(index=False)]
    return counts


def kills(bench):
    """Each night takes in sheets and retrains. It is killed once, checked, and run again."""
    with services.s3() as environment:
        os.environ.update(environment)
        for name, home in ("disk", None), ("S3", "s3://bucket/home"):
            job = Job(bench, f"kills-{name}", 1500, home, 'learner = "bayes"', "retrain-days = 1")
            draw, seconds, killed, day, published = random.Random(0), None, 0, 0, {}
            while killed < bench.scaled(10):
                records = job.records[1500 + 200 * day :][:200]
                arguments, start = job.deliver(day, records), time.monotonic()
                with subprocess.Popen(
                    [sys.executable, "-m", "genreconf", *arguments],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                ) as run:
                    try:
                        run.wait(seconds and draw.uniform(0.3, 1) * seconds)
                        seconds = time.monotonic() - start if day else None
                    except subprocess.TimeoutExpired:
                        run.kill()
                        killed += 1
                for again in False, True:
                    if again:
                        night(arguments)
                    if again or job.manifest(day):
                        assert (
                            parquet.read_table(job.output(day, "predictions"))["id"].to_pylist()
                            == records.id.tolist()
                        )
                        assert all(
                            job.output(day, one).size() for one in ("review", "audit", "report")
                        )
                published[day] = job.manifest(day)
                job.fill_in(day)
                day += 1
            assert all(job.manifest(day) == manifest for day, manifest in published.items())
            row(f"{killed} kills on {name}", f"every record once in each of {day} nights")


def night_cost(bench):
    job = Job(bench, "cost", 24_000, nightly="retrain-days = 1000")
    night(job.deliver(0, job.records[:0]))
    count, last = bench.scaled(100_000), max(4, bench.scaled(60))
    texts, others = (job.records.text.sample(count, replace=True, random_state=n) for n in (0, 1))
    endings = others.str.split().str[-1].to_numpy()
    arguments = job.deliver(400, pd.DataFrame({"id": range(count), "text": texts + " " + endings}))

    def cost(arguments):
        return bench.median(partial(genreconf, *arguments, "--again", allowed=(0, 3)))

    inbox, model = job.folder / "in" / date(400), job.home / "models" / job.manifest(0)["model"]
    plain = bench.command("predict", inbox, "--model", model, "--out", job.folder / "out.parquet")
    row(f"{count:,} records: night; predict", f"{cost(arguments)}; {plain}")
    for day in range(1, last + 1):
        arguments = job.deliver(day, job.records[24_000:].sample(200, random_state=day))
        if day in (3, last):
            row(f"Night {day}, 200 records a night, all sheets returned", cost(arguments))
        night(arguments)
        job.fill_in(day)
