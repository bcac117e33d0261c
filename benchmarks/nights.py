"""The nightly run on coded sets, with their true labels playing the coders."""

import os
import random
import shutil
import subprocess
import sys
import time
from functools import partial

import pandas as pd
import peers
import services
from harness import PARTS, genreconf, here, row
from job import Job
from pyarrow import parquet

HEADER = "Measurement", "Result"


def job_ads(bench, name, training, home=None, options="", nightly=""):
    """A job at a target of 0.7 with so many training records, and all the other records."""
    records = pd.concat(peers.read(bench.file("jobads", side)) for side in ("train", "test"))
    records = records.sample(frac=1, random_state=0)
    options += f'\nparts = "{PARTS["jobads"]}"'
    return Job(bench, name, 0.7, records[:training], home, options, nightly), records[training:]


def month(bench):
    """Then a model that was trained on as many records, all drawn at random, codes night 31."""
    (job, records), shares, alarms = job_ads(bench, "month", 6000), [], 0
    job.list_codes(pd.concat([records.code, peers.read(str(job.folder / "coded.csv")).code]))
    job.config.write_text('codebook = "book.csv"\n' + job.config.read_text())
    for day in range(31):
        job.deliver(day, records[800 * day :][:800])
        alarms += job.night(day) == 3
        job.fill_in(day)
        shares.append(job.manifest(day)["counts"]["auto"] / 800)
    weeks = ", ".join(f"{sum(shares[at : at + 7]) / 7:.1%}" for at in range(0, 28, 7))
    row("Share coded on its night in weeks 1 to 4, at a target of 0.7", weeks)
    row("Alarms in 31 nights", alarms)
    final = job.export()
    by_model = (final.decided_by == "model").mean()
    row("The model's rows of the final file", f"{by_model:.1%}, {job.accuracy(final):.3f} right")

    sample = pd.concat(
        [peers.read(str(job.folder / "coded.csv")), records[: job.manifest(30)["decisions"]]]
    )
    sample.to_csv(job.folder / "sample.csv", index=False)
    model, out = job.folder / "model", job.folder / "out.parquet"
    here("train", job.folder / "sample.csv", "--config", job.config, "--model", model)
    here("predict", *map(job.inbox, (28, 29, 30)), "--model", model, "--out", out)
    random_share = (pd.read_parquet(out).status == "auto").mean()
    row(
        "Nights 29 to 31: the job; a random sample's model",
        f"{sum(shares[28:]) / 3:.1%}; {random_share:.1%}",
    )


def small_samples(bench):
    """An index and 1,000 coded answers: three samples, each with the same 3,000 to code."""
    index, answers = (peers.read(bench.file("naics", side)) for side in ("train", "test"))
    index.to_csv(bench.scratch / "index.csv", index=False)
    for seed in range(3):
        answers = answers.sample(frac=1, random_state=seed)
        job = Job(bench, f"sample-{seed}", 0.9, answers[:1000], options='index = "../index.csv"')
        job.deliver(0, answers[1000:])
        job.night(0)
        row(f"Sample {seed + 1}: share coded on the first night", first_share(job))


def first_night(bench):
    for data in "naics", "msha":
        training, test = (peers.read(bench.file(data, side)) for side in ("train", "test"))
        job = Job(bench, data, 0.9, training)
        job.deliver(0, test)
        job.night(0)
        row(f"{data}: share coded on the first night", first_share(job))


def first_share(job):
    rows = parquet.read_table(job.output(0, "predictions")).to_pandas()
    auto = rows[rows.status == "auto"]
    right = (auto.predicted == auto.id.map(job.truth)).mean()
    return f"{len(auto) / len(rows):.1%}, {right:.3f} right"


def kills(bench):
    """Each night takes in sheets and retrains. It is killed once, checked, and run again."""
    with services.s3() as environment:
        os.environ.update(environment)
        for name, home in ("disk", None), ("S3", "s3://bucket/home"):
            job, others = job_ads(
                bench, f"kills-{name}", 1500, home, 'learner = "bayes"', "retrain-days = 1"
            )
            draw, seconds, killed, day, published = random.Random(0), None, 0, 0, {}
            while killed < bench.scaled(10):
                job.deliver(day, records := others[200 * day :][:200])
                arguments, start = job.arguments(day), time.monotonic()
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
                        job.night(day)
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


def made_up(records, count):
    """Many different answers, each a title with another's last word."""
    texts, others = (records.text.sample(count, replace=True, random_state=n) for n in (0, 1))
    return pd.DataFrame(
        {"id": range(count), "text": texts.to_numpy() + " " + others.str.split().str[-1].to_numpy()}
    )


def cost(bench, job, day, *options):
    job.inbox(day)
    return bench.median(
        partial(genreconf, *job.arguments(day), "--again", *options, allowed=(0, 3))
    )


def night_cost(bench):
    job, records = job_ads(bench, "large", 24_000, nightly="retrain-days = 1000")
    job.night(0)
    count = bench.scaled(100_000)
    job.deliver(1, made_up(records, count))
    model = job.home / "models" / job.manifest(0)["model"]
    plain = bench.command(
        "predict", job.inbox(1), "--model", model, "--out", job.folder / "out.parquet"
    )
    row(f"{count:,} records: night; predict", f"{cost(bench, job, 1)}; {plain}")
    retraining_cost(bench)


def retraining_cost(bench):
    """A job that started from nothing. A night changes its home, so each run gets a copy."""
    records = peers.read(bench.file("clinc", "train")).sample(frac=1, random_state=0)
    job = Job(bench, "daily", 0.95, nightly="review-rows = 4500\nretrain-days = 1")
    job.deliver(0, records)
    job.night(0)
    job.fill_in(0)
    job.config.write_text(job.config.read_text().replace("4500", "300"))
    job.night(1)
    job.fill_in(1)
    job.deliver(2, peers.read(bench.file("clinc", "test"))[::5])
    shutil.copytree(job.folder / "home", job.folder / "before")

    def night():
        shutil.rmtree(job.folder / "home")
        shutil.copytree(job.folder / "before", job.folder / "home")
        return genreconf(*job.arguments(2), allowed=(0, 3))

    seconds, manifest = bench.median(night), job.manifest(2)
    assert "Retrained" in manifest["retraining"]
    row(f"A night that retrains on {manifest['decisions']:,} decisions (target: 5 s)", seconds)


def old_job(bench):
    job, records = job_ads(bench, "old", 6000, nightly="retrain-days = 1000")
    last = max(4, bench.scaled(200))
    for day in range(last + 1):
        job.deliver(day, records[100 * day :][:100])
        if day in (3, last // 2, last):
            row(f"Night {day}, 100 records a night, all sheets returned", cost(bench, job, day))
        job.night(day)
        job.fill_in(day)


def open_million(bench):
    job, records = job_ads(
        bench, "million", 24_000, nightly="retrain-days = 1000\nreview-rows = 500"
    )
    job.deliver(0, made_up(records, count := bench.scaled(1_000_000)))
    job.night(0)
    job.fill_in(0)
    for engine in "local", "spark":
        row(
            f"An empty night with {count:,} open records, {engine}",
            cost(bench, job, 1, "--engine", engine),
        )
