"""Whether the model's rows of the final file meet the target, whatever goes wrong on the way."""

import shutil

import numpy as np
import pandas as pd
import peers
from harness import row
from job import Job

from genreconf.monitoring import betting
from genreconf.reliability.thresholds import NEVER

HEADER = "Kind of job", "Jobs on target", "Model's rows right: mean, least", "Coded by the model"

JOBS, NIGHTS, INBOX, TRAINING, CHANGE, TARGET = 20, 14, 250, 2000, 9, 0.9
KINDS = "clean", "poor history", "cut answers", "new class", "shifted mix", "backlog"


def scenario(kind, records, seed):
    """A training set, and the records of each night."""
    draw = np.random.default_rng(seed)
    classes = draw.permutation(records.code.unique())
    known, strangers = (records[records.code.isin(some)] for some in (classes[:145], classes[145:]))
    known = known.sample(frac=1, random_state=draw)
    training, rest = known[:TRAINING].copy(), known[TRAINING:]
    if kind == "poor history":  # A machine that gives a fifth of the classes another's code.
        training["code"] = training.code.replace(
            dict(zip(classes[:30], classes[30:60], strict=True))
        )
    if kind == "shifted mix":  # The classes that training hardly has come later.
        is_rare = training.code.isin(classes[:30])
        training = training[~is_rare | (draw.random(len(training)) < 0.1)]
        late = rest.code.isin(classes[:30]) | (draw.random(len(rest)) < 0.25)
        rest = pd.concat([rest[~late][: CHANGE * INBOX], rest[late], rest[~late][CHANGE * INBOX :]])
    inboxes = [rest[INBOX * day :][:INBOX].copy() for day in range(NIGHTS)]
    strangers = strangers.sample(frac=1, random_state=draw)
    for day in range(CHANGE, NIGHTS):
        if kind == "cut answers":
            inboxes[day]["text"] = inboxes[day].text.str[:20]
        elif kind == "new class":
            new = strangers[(day - CHANGE) * INBOX // 4 :][: INBOX // 4]
            inboxes[day] = pd.concat([inboxes[day][len(new) :], new])
    return training, inboxes


def daily_job(bench, kind, records, seed):
    training, inboxes = scenario(kind, records, seed)
    job = Job(
        bench, f"{kind}-{seed}", TARGET, training, options=f'codebook = "book.csv"\nseed = {seed}'
    )
    job.list_codes(records.code)
    for day, inbox in enumerate(inboxes):
        job.deliver(day, inbox)
        job.night(day)
        job.fill_in(day)
    return job


def simulate(bench, kind, records, seed):
    """The accuracy and the share of the model's rows, exported on the day after the last night."""
    is_backlog = kind == "backlog"
    job = (
        small_backlog(bench, records, seed) if is_backlog else daily_job(bench, kind, records, seed)
    )
    final = job.export()
    shutil.rmtree(job.folder)
    return job.accuracy(final), (final.decided_by == "model").mean()


def small_backlog(bench, records, seed):
    """From nothing, 3,000 records of 40 classes. Every new model is tested on the same audits."""
    classes = np.random.default_rng(seed).permutation(records.code.unique())[:40]
    job = Job(
        bench,
        f"backlog-{seed}",
        TARGET,
        nightly="review-rows = 40\naudit-size = 400\nretrain-days = 1",
    )
    job.deliver(0, records[records.code.isin(classes)].sample(3000, random_state=seed))
    job.finish(0)
    return job


def final_file(bench, kinds=KINDS, first_seed=100):
    records = pd.concat(peers.read(bench.file("clinc", side)) for side in ("train", "test"))
    for kind in kinds:
        seeds = range(first_seed, first_seed + bench.scaled(JOBS))
        right, share = np.array([simulate(bench, kind, records, seed) for seed in seeds]).T
        summary = f"{np.nanmean(right):.3f}, {np.nanmin(right):.3f}"
        row(kind, f"{np.sum(~(right < TARGET))} of {len(right)}", summary, f"{share.mean():.1%}")


def later_posts(bench):
    """The test set of 20 Newsgroups is later than its training set, whose bound then fails."""
    training, test = (peers.read(bench.file("news20", side)) for side in ("train", "test"))
    job = Job(bench, "news20", 0.95, training, nightly="review-rows = 500")
    job.deliver(0, test)
    job.finish(0)
    final = job.export()
    right = job.accuracy(final)
    row(
        "news20 at 0.95",
        f"{int(right >= 0.95)} of 1",
        f"{right:.3f}",
        f"{(final.decided_by == 'model').mean():.1%}",
    )


def audit_test(bench):
    """The tests alone: 30 nights of 200 audits, looked at every night, 1,000 times."""
    draw, ones, runs = np.random.default_rng(0), np.ones(6000), bench.scaled(1000)
    for accuracy in 0.88, 0.899, 0.901, 0.92:
        shown = refuted = 0
        for _ in range(runs):
            right, scores = draw.random(6000) < accuracy, draw.uniform(0.8, 1, 6000).round(2)
            refuted += betting.is_refuted(right, ones, TARGET)
            shown += any(
                betting.lowest_threshold(scores[:n], right[:n], ones[:n], TARGET, 0.5) < NEVER
                for n in range(200, 6001, 200)
            )
        row(
            f"True accuracy {accuracy}, target {TARGET}",
            f"shown {shown} of {runs}",
            f"refuted {refuted} of {runs}",
            "-",
        )
