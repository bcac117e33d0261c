"""Helpers that the tests share."""

import csv
import json
import random
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from genreconf.cli import main

ROOT = Path(__file__).parent.parent
QUICK = "--learner", "bayes", "--reliability", "none"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # Suits short runs on few cores.


class Command:
    """Calls the command line, checks its exit status, and returns what it printed."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments, status=0):
        self._capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        out, self.log = self._capsys.readouterr()
        assert found in (status if isinstance(status, tuple) else [status]), out + self.log
        return out

    def refuses(self, *arguments):
        """The one message of a command that exits with 2."""
        assert self(*arguments, status=2) == ""
        assert "Traceback" not in self.log
        assert self.log.count("genreconf: ") == 1
        return self.log.partition("genreconf: ")[2]

    def train(self, rows, *options, header=("id", "text", "code"), model="model"):
        write_csv("train.csv", rows, header)
        return self("train", "train.csv", "--label", "code", "--model", model, *options)

    def predict(self, texts, *options, model="model"):
        write_csv("new.csv", list(enumerate(texts)), ("id", "text"))
        self("predict", "new.csv", "--model", model, "--out", "out.csv", *options)
        return read_rows("out.csv")


def write_csv(path, rows, header=("id", "text", "code")):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_table(path, rows, header=("id", "text", "code")):
    """Write CSV, JSON Lines or Parquet, by the path's ending."""
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    if str(path).endswith(".parquet"):
        parquet.write_table(pa.Table.from_pylist(objects), path)
    elif str(path).endswith(".jsonl"):
        Path(path).write_text("".join(json.dumps(one) + "\n" for one in objects))
    else:
        write_csv(path, rows, header)
    return path


def read_rows(path):
    if str(path).endswith((".parquet", "/")):
        return parquet.read_table(path).to_pylist()
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if str(path).endswith(".csv") else map(json.loads, file))


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def only_classifier(folder):
    (metrics,) = read_json(Path(folder, "metrics.json"))["classifiers"].values()
    return metrics


def shuffled(rows, seed=1):
    return random.Random(seed).sample(list(rows), len(rows))
