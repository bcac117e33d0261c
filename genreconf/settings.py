"""Every option, declared once for the command line, TOML files and Python keywords.

This module imports nothing heavy, so that `--help` is quick.
"""

import codecs
import datetime
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from genreconf.errors import UserError, did_you_mean

LEARNERS = ("auto", "bayes", "complement", "neighbours", "linear", "forest")
FEATURES = ("words", "pairs", "chars", "style", "image")
GRID = ("learner", "features", "weighting", "hierarchy")
TABLE_OPTIONS = ("index", "codebook", "rules", "crosswalk")  # From Python, also DataFrames.

_FITTING = ("train", "evaluate", "nightly")
_CODING = (*_FITTING, "predict")
_RECORDS = (*_CODING, "featurise")
_WITH_BOOK = (*_CODING, "confusion", "export")
_ALL = (*_RECORDS, "confusion", "export")


class Option(NamedTuple):
    """How an option is given: `kind` is its type, and `list` if it repeats."""

    kind: type
    metavar: str
    help: str
    commands: Sequence[str]
    choices: Sequence[str] = ()
    is_path: bool = False


def _option(default: Any, *arguments: Any, **keywords: Any) -> Any:
    return field(default=default, metadata={"option": Option(*arguments, **keywords)})


@dataclass(frozen=True)
class Night:
    """The `[nightly]` table of a config file."""

    home: str
    inbox: str
    training: tuple[str, ...] = ()
    corrections: str = ""
    retrain_days: int = 7
    audit_size: int = 200
    review_rows: int = 100_000
    out: str = ""
    unique_ids: bool | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class TrainingOptions:
    """The options that are also keywords of both Python interfaces."""

    # fmt: off
    index: Sequence[str] = _option(
        (), list, "FILE", "records to learn from but never to hold out, such as an official "
        "index; repeats", _FITTING, is_path=True)

    id: str | None = _option(
        None, str, "COL", "identifies a record (id; without it, records are numbered)", _RECORDS)
    label: str | None = _option(
        None, str, "COL", "holds the true code (label)",
        (*_FITTING, "featurise", "confusion", "predict"))
    text: Sequence[str] = _option((), list, "COL", "a text field; repeats (text)", _RECORDS)
    category: Sequence[str] = _option(
        (), list, "COL", "a categorical attribute; repeats", _RECORDS)
    weight: str | None = _option(
        None, str, "COL", "a record's survey weight", (*_RECORDS, "export"))
    group: str | None = _option(
        None, str, "COL", "records with the same value share a fold", _RECORDS)
    by: Sequence[str] = _option(
        (), list, "COL", "a subgroup in which the target must hold, or a domain of the totals; "
        "repeats", (*_FITTING, "export"))

    learner: str = _option(
        "auto", str, "NAME", "auto lets the meta-classifier choose among the others' answers",
        _FITTING, LEARNERS)
    features: str | None = _option(
        None, str, "KINDS", "join kinds with + (chosen from the data)", _FITTING, FEATURES)
    encoder: str | None = _option(
        None, str, "NAME", "a pretrained text encoder to fine-tune: a Hugging Face name or a "
        "folder", _FITTING)
    weighting: str = _option("tfidf", str, "NAME", "of terms", _FITTING, ("tf", "tfidf"))
    neighbours: int = _option(20, int, "K", "how many nearest records vote", _FITTING)
    parts: str | None = _option(
        None, str, "TEMPLATE", "how a code divides into subclasses, as in '{major:2}-{rest}'",
        (*_FITTING, "confusion", "export"))
    level: str | None = _option(
        None, str, "PART", "code only down to this subclass", (*_CODING, "export"))
    hierarchy: str = _option(
        "flat", str, "NAME", "chain predicts one subclass at a time; plain is the thesis's "
        "literal chain, for evaluate", _FITTING, ("flat", "chain", "plain"))
    order: str | None = _option(
        None, str, "PARTS", "the chain's order, as a comma list (learned)", _FITTING)

    codebook: str | None = _option(
        None, str, "FILE", "a table of codes and titles", _WITH_BOOK, is_path=True)
    codebook_columns: str = _option(
        "code,title", str, "CODE,TITLE", "the code book's columns", _WITH_BOOK)
    rules: str | None = _option(
        None, str, "FILE", "a table of texts and the codes that they always get", _CODING,
        is_path=True)
    crosswalk: str | None = _option(
        None, str, "FILE", "a table from the old edition's codes to the new one's",
        (*_CODING, "export"), is_path=True)
    crosswalk_columns: str = _option(
        "from,to", str, "OLD,NEW", "the crosswalk's columns, by name or by position from 1",
        (*_CODING, "export"))
    old_edition: Sequence[str] = _option(
        (), list, "WHAT", "has the crosswalk's old codes: a file, or input, index, rules, model or "
        "nights; repeats", (*_CODING, "export"), is_path=True)
    new_edition: Sequence[str] = _option(
        (), list, "WHAT", "has its new codes, likewise", (*_CODING, "export"), is_path=True)
    date: str | None = _option(
        None, str, "YYYY-MM-DD", "the day on which codes must be valid (today)", _CODING)

    reliability: str = _option(
        "meta", str, "NAME", "what says whether an answer is right", _FITTING,
        ("meta", "threshold", "none"))
    target_accuracy: float | None = _option(
        None, float, "X", "what automatically coded records must reach (0.9, or the model's)",
        _CODING)
    examples: bool | None = _option(
        None, bool, "", "keep excerpts of texts in models and reports (no)", _FITTING)
    seed: int = _option(0, int, "N", "for folds, samples and learners", _FITTING)
    # fmt: on


@dataclass(kw_only=True)
class Settings(TrainingOptions):
    """The options of one run. None means "not given": the data or the model decides.

    Attributes:
        later_models: The values of `--model` after the first, which `evaluate` compares with it.
        frames: The pandas DataFrames that were given in place of files, by the names that stand
            for them in `TABLE_OPTIONS`.
    """

    # fmt: off
    inputs: tuple[str, ...] = _option(
        (), list, "INPUT", "files, globs, folders or URIs; table:db.name for a Spark table",
        ("train", "predict", "evaluate", "confusion", "featurise"), is_path=True)
    model: str | None = _option(
        None, str, "DIR", "the model's folder; for evaluate it repeats, to compare models",
        ("train", "predict", "evaluate"), is_path=True)
    out: str | None = _option(
        None, str, "PATH", "where results go: for predict a .csv, .jsonl, .parquet or .xlsx file, "
        "and otherwise a folder; for large results, DIR/ (Parquet parts) or table:db.name",
        ("predict", "evaluate", "confusion", "featurise", "nightly", "export"), is_path=True)
    sort_into: str | None = _option(
        None, str, "DIR", "also file a copy of each document under its genre, review or rejected",
        ("predict",), is_path=True)

    keep: tuple[str, ...] = _option(
        (), list, "COL", "a column copied to the output; repeats", (*_RECORDS, "export"))
    predicted: str = _option("predicted", str, "COL", "holds the predicted code", ("confusion",))
    classifier: str | None = _option(
        None, str, "COL", "names the classifier, to compare several", ("confusion",))
    count: str | None = _option(
        None, str, "COL", "how many records a row stands for", ("confusion",))
    encoding: str = _option("utf-8", str, "NAME", "of text files, such as cp1252", _ALL)
    ocr: bool = _option(True, bool, "", "read pages that have no usable text", _RECORDS)

    explain: bool = _option(
        False, bool, "", "add each answer's nearest training records and weightiest words",
        ("predict",))
    doubts: str | None = _option(
        None, str, "FILE", "list the training records whose label is probably wrong", ("train",),
        is_path=True)

    folds: int = _option(10, int, "N", "of the cross-validation", ("evaluate",))
    samples: int = _option(1, int, "N", "evaluate this many samples, and average", ("evaluate",))
    sample_size: int | None = _option(
        None, int, "N", "about how many records a sample has (all)", ("evaluate",))

    engine: str | None = _option(
        None, str, "NAME", "local runs in this process, without Java (local)", _ALL,
        ("local", "spark"))
    master: str | None = _option(None, str, "URL", "the Spark master; implies Spark", _ALL)
    shard_size: int = _option(
        512, int, "MB", "the largest neighbour index that is kept in one piece", _FITTING)

    again: bool = _option(
        False, bool, "", "publish the date anew even if its inputs have not changed", ("nightly",))
    to: str | None = _option(
        None, str, "HASH|DATE", "rollback: the model to make current (the one before); export: "
        "the last date (the latest)", ("rollback", "export"))
    from_: str | None = _option(None, str, "DATE", "the first date (the earliest)", ("export",))
    nightly: Night | None = None
    later_models: tuple[str, ...] = ()
    frames: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # fmt: on

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            if option.choices and getattr(self, name) is not None:
                _check_choices(name, getattr(self, name), option.choices)
        least = {"folds": 2, "neighbours": 1, "samples": 1, "sample_size": 2, "shard_size": 1}
        for name, bound in (least | {"seed": 0}).items():
            value = getattr(self, name)
            if value is not None and not bound <= value < 2**31:
                raise UserError(f"{flag(name)} is {value}. Give a whole number from {bound} up.")
        if self.target_accuracy is not None and not 0 < self.target_accuracy < 1:
            raise UserError(
                f"--target-accuracy is {self.target_accuracy}. Give a share between 0 and 1, "
                "such as 0.9."
            )
        if not self.parts and (self.order or self.hierarchy != "flat"):
            raise UserError("A chain needs subclasses. Say how a code divides, with --parts.")
        if self.engine == "local" and self.master:
            raise UserError("--master is for Spark, but --engine is local. Leave one of them out.")
        if self.old_edition and not self.crosswalk:
            raise UserError("--old-edition needs the --crosswalk that leads to the new edition.")
        if both := set(self.old_edition).intersection(self.new_edition):
            raise UserError(f"{min(both)} is both --old-edition and --new-edition. Keep one.")
        if self.samples > 1 and self.sample_size is None:
            raise UserError("--samples needs --sample-size.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise UserError(f"--encoding {self.encoding!r} is unknown. Try cp1252.") from None
        try:
            self.day  # noqa: B018
        except ValueError:
            raise UserError(f"--date {self.date!r} is not a date like 2024-12-31.") from None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """From loosely typed values, as TOML files and Python callers give them."""
        given = {name: convert(name, value) for name, value in values.items() if value is not None}
        if isinstance(given.get("model"), tuple):
            first, *later = given["model"] or [None]
            given |= {"model": first, "later_models": tuple(later)}
        return cls(**given)

    @property
    def day(self) -> str:
        """The day on which codes must be valid, in ISO form."""
        return str(datetime.date.fromisoformat(self.date) if self.date else datetime.date.today())

    @property
    def target(self) -> float:
        """The target accuracy of a new model."""
        return self.target_accuracy or 0.9

    @property
    def night(self) -> Night:
        """The settings of the nightly job."""
        if self.nightly is None:
            raise UserError("This command needs --config FILE, with a [nightly] table in it.")
        return self.nightly

    def require(self, *names: str) -> None:
        """Refuse to run without these options, each with one value unless it repeats."""
        if "model" in names and self.later_models:
            raise UserError("--model is given more than once, which only evaluate takes. Keep one.")
        for name in names:
            if not getattr(self, name):
                what = "INPUT" if name == "inputs" else f"{flag(name)} {OPTIONS[name].metavar}"
                raise UserError(f"{what} is missing: {OPTIONS[name].help}.")

    def require_one_model(self) -> None:
        """Refuse the settings that only `evaluate` takes."""
        for name in GRID:
            if "," in (getattr(self, name) or ""):
                raise UserError(f"A model has one {flag(name)}. To compare several, use evaluate.")
        if self.encoder and self.learner != "auto":
            raise UserError("--encoder is a member of --learner auto. Leave one of the two out.")
        if self.hierarchy == "plain":
            raise UserError(
                "--hierarchy plain invents codes, so only evaluate takes it. Use chain."
            )

    def grid(self) -> Iterator["Settings"]:
        """Every combination of the comma lists."""
        lists = [dict.fromkeys((getattr(self, name) or "").split(",")) for name in GRID]
        for values in itertools.product(*lists):
            single: dict[str, Any] = dict(zip(GRID, values, strict=True))
            single["features"] = single["features"] or None
            yield replace(self, **single)


OPTIONS: dict[str, Option] = {
    setting.name: setting.metadata["option"] for setting in fields(Settings) if setting.metadata
}


def flag(name: str) -> str:
    """An option as it is written on the command line."""
    return "--" + name.rstrip("_").replace("_", "-")


def is_edition_word(name: str) -> bool:
    """Whether a value of `--old-edition` or `--new-edition` is a fixed word, and not a path."""
    return name in ("input", "index", "rules", "model", "nights") or name.startswith("crosswalk:")


def option_name(key: str) -> str:
    """The option that a key of a TOML file stands for. `from` is a keyword in Python."""
    return "from_" if key == "from" else key.replace("-", "_")


def convert(name: str, value: Any, where: str = "") -> Any:
    """A loosely typed value as its option's type."""
    if isinstance(value, Night):
        return value
    if name not in OPTIONS:
        raise UserError(f"{name!r}{where} is not an option.{did_you_mean(name, OPTIONS)}")
    kind = list if name == "model" and isinstance(value, list | tuple) else OPTIONS[name].kind
    if isinstance(value, Path | datetime.date):
        value = str(value)
    elif hasattr(value, "item"):  # A NumPy number, as from a parameter grid.
        value = value.item()
    if kind is list and isinstance(value, str):
        return (value,)
    if isinstance(value, list | tuple) and (kind is list or name == "crosswalk_columns"):
        as_text = Path if kind is list else int  # A column may be given by its position.
        value = [str(item) if isinstance(item, as_text) else item for item in value]
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        if kind is list:
            return tuple(value)
        if name in (*GRID, "order", "codebook_columns", "crosswalk_columns"):
            value = ",".join(value)
    if type(value) is kind is not list or (kind is float and type(value) is int):
        return str(value).replace(" ", "") if name in (*GRID, "order") else value
    wanted = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
    raise UserError(
        f"{name}{where} is {value!r}, but must be {wanted.get(kind, 'a list of text')}."
    )


def _check_choices(name: str, value: str, choices: Sequence[str]) -> None:
    words = value.split(",") if name in GRID else [value]
    if name == "features":
        words = [kind for word in words for kind in word.split("+")]
    for word in words:
        if word not in choices:
            raise UserError(
                f"{flag(name)} cannot be {word!r}. Choose from {', '.join(choices)}."
                + did_you_mean(word, choices)
            )
