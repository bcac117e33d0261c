"""`--by`: the target holds in each subgroup."""

import random
import re
import string
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from office import QUICK, Office
from support import read_rows, shuffled, write_csv

HEADER = "id", "text", "code", "region"
WORDS = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=7)) for seed in range(200)]
CONFIG = QUICK.replace('codebook = "book.csv"', "")


def fields(count, seed=0):
    """Records whose first word gives the code away, except that one in ten lacks that word."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        code = draw.choice(WORDS[:10])
        words = [code] * (draw.random() < 0.9) + draw.sample(WORDS[10:], 3)
        rows.append((f"{seed}-{number}", " ".join(words), code))
    return rows


def records(count, seed, noise=0.4):
    """A quarter are from the south, where some of the labels are drawn at random."""
    draw, rows = random.Random(seed), fields(count, seed)
    return [
        (id, text, draw.choice(rows)[2] if draw.random() < noise else code, "south")
        if number % 4 == 0
        else (id, text, code, "north")
        for number, (id, text, code) in enumerate(rows)
    ]


def predicted(run, rows):
    write_csv("new.csv", rows, HEADER)
    run("predict", "new.csv", "--model", "model", "--out", "out.csv")
    return read_rows("out.csv")


def auto_marks(rows, truth, region):
    return [
        row["predicted"] == true[2]
        for row, true in zip(rows, truth, strict=True)
        if row["status"] == "auto" and true[3] == region
    ]


def test_a_noisy_subgroup_no_longer_hides_behind_a_clean_one(run):
    training, test = records(3000, 0), records(2000, 1)
    options = "--learner", "bayes", "--target-accuracy", 0.8
    run.train(training, *options, header=HEADER)
    pooled = predicted(run, test)
    assert np.mean(auto_marks(pooled, test, "south")) < 0.75

    printed = run.train(training, *options, "--by", "region", header=HEADER)
    assert "region south: new texts" in printed
    rows = predicted(run, test)
    south, north = (auto_marks(rows, test, region) for region in ("south", "north"))
    assert sum(south) >= 0.8 * len(south)
    assert np.mean(north) >= 0.8
    # The north's own threshold rests on fewer records, and so may be a little higher or lower.
    assert len(north) == pytest.approx(len(auto_marks(pooled, test, "north")), rel=0.02)
    assert len(north) > 1300

    # A new value is judged as all records are, and padding makes no new value.
    abroad = predicted(run, [(*row[:3], "abroad") for row in test])
    assert Counter(row["status"] for row in abroad)["auto"] > len(north)
    assert predicted(run, [(*row[:3], f" {row[3]} ") for row in test]) == rows

    run.train(shuffled(training), *options, "--by", "region", header=HEADER)
    assert predicted(run, test) == rows
    write_csv("bare.csv", [("1", "a text")], ("id", "text"))
    assert "region" in run.refuses("predict", "bare.csv", "--model", "model", "--out", "out.csv")


def test_a_small_subgroup_is_pooled_unless_it_clearly_misses_the_target(run):
    rows = [(*row, "north") for row in fields(1500)]
    rows += [(*row, "west") for row in fields(50, seed=5)]
    rows += [(*row[:3], "south") for row in records(200, 6, noise=0.8)[::4]]
    printed = run.train(
        rows, "--learner", "bayes", "--target-accuracy", 0.8, "--by", "region", header=HEADER
    )
    assert "region south" in printed
    assert "region west" not in printed
    test = [(*row, region) for row in fields(100, 7) for region in ("west", "south")]
    rows = predicted(run, test)
    assert len(auto_marks(rows, test, "west")) > 50
    assert not auto_marks(rows, test, "south")


def test_evaluate_counts_each_subgroup_and_keeps_columns_with_the_errors(run):
    rows = records(800, 0)
    write_csv("coded.csv", rows, HEADER)
    options = "--label", "code", "--learner", "bayes,linear", "--folds", 2, "--out", "results"
    run("evaluate", "coded.csv", *options, "--by", "region", "--keep", "region", "--keep", "id")
    table, errors = read_rows("results/subgroups.csv"), read_rows("results/errors.csv")
    assert list(table[0]) == [
        "classifier",
        "column",
        "value",
        "records",
        "right",
        "auto",
        "auto_right",
    ]
    assert [(row["value"], row["records"]) for row in table] == [
        ("north", "600"),
        ("south", "200"),
    ] * 2
    regions = {row[0]: row[3] for row in rows}
    assert all(row["region"] == regions[row["id"]] for row in errors)
    wrong = Counter((row["classifier"], row["region"]) for row in errors)
    wrong_auto = Counter(
        (row["classifier"], row["region"]) for row in errors if row["status"] == "auto"
    )
    for row in table:
        key = row["classifier"], row["value"]
        assert int(row["records"]) - int(row["right"]) == wrong[key]
        assert int(row["auto"]) - int(row["auto_right"]) == wrong_auto[key]
    assert Path("results/report.html").read_text().count('<td class="wide">south</td>') == 2


@pytest.mark.parametrize("is_in_training", [False, True])
def test_audits_hold_back_only_the_subgroup_that_misses_the_target(run, is_in_training):
    office = Office(run, 'by = ["region"]\n' + CONFIG.replace("size = 60", "size = 400"))
    width = 4 if is_in_training else 3
    write_csv("coded.csv", [row[:width] for row in records(1500, 0, noise=0)], HEADER[:width])
    manifests = []
    for day in range(2):
        rows = records(3000, 100 + day, noise=0.6)
        office.truth |= {row[0]: row[2] for row in rows}
        write_csv(
            f"in/{office.date(day)}/a.csv",
            [(*row[:2], row[3]) for row in rows],
            ("id", "text", "region"),
        )
        manifests.append(office.night(day, status=(0, 3)))
        office.fill_in(day, "audit")
    before, after = ({row["value"]: row for row in night["subgroups"]} for night in manifests)
    assert before["south"]["auto"] > 500
    assert (after["south"]["records"], after["south"]["auto"]) == (750, 0)
    assert after["south"]["least_confidence"] is None
    assert manifests[1]["hold"]["subgroups"] == ["region south"]
    assert "in region south were right" in manifests[1]["alarms"][0]
    assert after["north"]["auto"] > 1800
    assert after["north"]["audited_right"] > 0.8 * after["north"]["audited"] > 50
    auto = Counter(row["region"] for row in office.predictions(1) if row["status"] == "auto")
    assert auto == {"north": after["north"]["auto"]}
    final, _ = office.export()
    assert {row["region"] for row in final if row["decided_by"] == "model"} == {"north"}
    write_csv(f"in/{office.date(2)}/a.csv", [], ("id", "text", "region"))
    assert [row["value"] for row in office.night(2)["subgroups"]] == ["north", "south"]


def test_train_expects_of_a_subgroup_only_what_passes_in_every_column(run):
    rows = [(*row, "FM"[number // 4 % 2]) for number, row in enumerate(records(2000, 0, noise=0.8))]
    options = "--learner", "bayes", "--target-accuracy", 0.8, "--by", "region", "--by", "sex"
    printed = run.train(rows, *options, header=(*HEADER, "sex"))
    shares = dict(re.findall(r"(\w+): new texts +\S+ +\S+ +([\d.]+)%", printed))
    assert float(shares["south"]) == 0
    assert float(shares["F"]) == pytest.approx(0.75 * float(shares["north"]), abs=4)
