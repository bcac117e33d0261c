"""Made-up surveys in which the chance that any answer is right is known exactly.

Each goes through `train` and `predict`, and reports how accurate the `auto` rows really are.
"""

import io
import random
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from itertools import accumulate
from typing import NamedTuple

from support import read_rows, write_csv

from genreconf.cli import main

TARGET = 0.9
CLASSES = 12
INTAKE = 3000
HEAVY = 10
FEWEST_JUDGED = 30  # `auto` rows of a stratum. The promise is not about a handful.


class Text(NamedTuple):
    words: str
    chances: dict  # Of each code that a coder may give it.


class Survey(NamedTuple):
    files: list  # Each a list of rows of text, code and group.
    intake: list
    index: list = ()
    has_ids: bool = True
    heavy: tuple = ()  # The codes whose records weigh `HEAVY`, and not 1.


class World:
    """Each class has cue words, which its texts mostly use. Some texts split the coders."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.cues = [[self.word() for _ in range(8)] for _ in range(CLASSES)]
        self.fillers = [self.word() for _ in range(60)]

    def word(self):
        return "".join(self.draw.choice("bdfgklmnprstv") + self.draw.choice("aeiou") for _ in "123")

    def text(self, code=None, stray=0.15, split=0.06):
        draw = self.draw
        code = draw.randrange(CLASSES) if code is None else code
        sources = [draw.randrange(CLASSES) if draw.random() < stray else code for _ in "123"]
        words = [draw.choice(self.cues[one]) for one in sources[: draw.randint(1, 3)]]
        words += [*draw.sample(self.fillers, 2), self.word()]
        return self.coded(" ".join(words), code, 0.55 if draw.random() < split else 0.98)

    def coded(self, words, code, purity):
        other = (code + self.draw.randrange(1, CLASSES)) % CLASSES
        return Text(words, {str(code): purity, str(other): 1 - purity})

    def rows(self, texts, group=""):
        return [
            (text.words, self.draw.choices([*text.chances], text.chances.values())[0], group)
            for text in texts
        ]

    def mistyped(self, words):
        place = self.draw.randrange(len(words))
        return words[:place] + self.draw.choice("cjqwxyz") + words[place + 1 :]

    def zipf(self, texts, power, *counts):
        weights = list(accumulate(1 / (5 + rank) ** power for rank in range(len(texts))))
        return [self.draw.choices(texts, cum_weights=weights, k=count) for count in counts]


def clean(world):
    training, intake = ([world.text() for _ in range(count)] for count in (1500, INTAKE))
    return Survey([world.rows(training)], intake)


def zipf_repeats(world):
    training, intake = world.zipf([world.text(split=0.15) for _ in range(6000)], 1.1, 3000, INTAKE)
    return Survey([world.rows(training)], intake)


def ambiguous_text(world):
    """30% are one text with two equally likely codes. The rest share no words, and are 97% pure."""
    common = world.coded("manager", 0, 0.5)
    rest = [world.coded(f"{world.word()} {world.word()}", n % CLASSES, 0.97) for n in range(400)]
    training, intake = (
        [common if world.draw.random() < 0.3 else world.draw.choice(rest) for _ in range(count)]
        for count in (4000, INTAKE)
    )
    return Survey([world.rows(training)], intake)


def copied_file(world):
    """Coders often disagree, which a copy hides. It is whole or half, with ids or without."""
    training, intake = world.zipf([world.text(split=0.2) for _ in range(3000)], 0.6, 1500, INTAKE)
    rows = world.rows(training)
    copy = rows[: world.draw.choice([len(rows), len(rows) // 2])]
    return Survey([rows, copy], intake, has_ids=world.draw.random() < 0.5)


def repeated_part(world):
    """A third of the rows are given three to six times. Coders often disagree on five classes."""
    codes = world.draw.choices(range(CLASSES), k=2000)
    texts = [world.text(code, stray=0.03, split=0.8 if code < 5 else 0) for code in codes]
    training, intake = world.zipf(texts, 0.6, 1500, INTAKE)
    rows = world.rows(training)
    copies = [row for row in rows[:500] for _ in range(world.draw.randint(2, 5))]
    return Survey([rows + copies], intake, has_ids=world.draw.random() < 0.5)


def altered_copies(world):
    """Half the rows are given twice more: with a typo, and with a serial number."""
    training, intake = ([world.text() for _ in range(count)] for count in (1500, INTAKE))
    rows = world.rows(training)
    mistyped = [(world.mistyped(words), *rest) for words, *rest in rows[:750]]
    numbered = [(f"{words} ref {n}", *rest) for n, (words, *rest) in enumerate(rows[:750])]
    return Survey([rows + mistyped + numbered], intake)


def weighted(world):
    """The records of three classes are heavy, and their texts are the vaguest."""
    training, intake = (
        [
            world.text(code, stray=0.3 if code < 3 else 0.03, split=0.02)
            for code in world.draw.choices(range(CLASSES), k=count)
        ]
        for count in (2500, INTAKE)
    )
    return Survey([world.rows(training)], intake, heavy=("0", "1", "2"))


def groups(world):
    """400 groups of 5 records of one class. Some are miscoded throughout, most in four classes."""

    def text(code):
        wrong = 0.3 if code < 4 else 0.02
        chances = {str(code): 1 - wrong, str((code + 1) % CLASSES): wrong}
        return Text(world.text(code, stray=0).words, chances)

    rows = []
    for group, code in enumerate(world.draw.choices(range(CLASSES), k=400)):
        ((_, label, _),) = world.rows([text(code)])
        rows += [(text(code).words, label, f"g{group}") for _ in range(5)]
    return Survey([rows], list(map(text, world.draw.choices(range(CLASSES), k=INTAKE))))


def index_plus_sample(world):
    """The index is tidier than real answers, and would promise far too much."""
    index = [(world.text(n % CLASSES, stray=0).words, n % CLASSES, "") for n in range(1500)]
    sample, intake = ([world.text() for _ in range(count)] for count in (600, INTAKE))
    return Survey([world.rows(sample)], intake, index)


SCENARIOS = (
    *(clean, zipf_repeats, ambiguous_text, copied_file, repeated_part),
    *(altered_copies, weighted, groups, index_plus_sample),
)


class Result(NamedTuple):
    share: float  # Coded automatically.
    accuracy: dict  # Of the `auto` rows, by weight, among all, seen and new texts.

    def missed(self, stratum="all"):
        return self.accuracy.get(stratum, 1) < TARGET


def simulate(scenario, learner, seed, folder):
    survey = scenario(World(seed))
    header = "id" if survey.has_ids else "row", "text", "code", "group", "weight"

    def weight(code):
        return HEAVY if code in survey.heavy else 1

    def written(name, rows):
        rows = [(n, *row, weight(row[1])) for n, row in enumerate(rows)]
        return write_csv(folder / name, rows, header)

    train = [written(f"{n}.csv", rows) for n, rows in enumerate(survey.files)]
    train += ["--label", "code", "--group", "group", "--learner", learner, "--seed", seed]
    if survey.heavy:
        train += ["--weight", "weight"]
    if survey.index:
        train += ["--index", written("index.csv", survey.index)]
    new = written("new.csv", [(text.words, "", "") for text in survey.intake])
    for arguments in ["train", *train], ["predict", new, "--out", folder / "out.parquet"]:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
            assert not main(list(map(str, [*arguments, "--model", folder / "m"]))), log.getvalue()

    seen, outcomes = {row[0] for row in survey.files[0]}, defaultdict(list)
    for text, row in zip(survey.intake, read_rows(folder / "out.parquet"), strict=True):
        if row["status"] == "auto":
            right = text.chances.get(row["predicted"], 0) * weight(row["predicted"])
            total = sum(chance * weight(code) for code, chance in text.chances.items())
            for stratum in "all", "seen" if text.words in seen else "new":
                outcomes[stratum].append((right, total))
    judged = {
        name: sum(right for right, _ in pairs) / sum(total for _, total in pairs)
        for name, pairs in outcomes.items()
        if len(pairs) > FEWEST_JUDGED
    }
    return Result(len(outcomes["all"]) / INTAKE, judged)
