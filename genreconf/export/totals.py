"""Totals by class, corrected for the machine's errors by the audits, with 95% intervals.

This is the difference estimator. The audits are a random sample of the rows that the model coded,
so each audited error stands for its share of the unaudited ones: that much weight moves from the
machine's code to the auditor's. The codes of people and rules are taken as true.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE
from genreconf.coding.parts import Template
from genreconf.review.decisions import UNDECIDED

FEWEST_AUDITS = 10  # A night with fewer is corrected by the audits of all nights together.

_TAIL = 0.025  # On each side of a 95% interval.
_DECIMALS = 2


class Audit(NamedTuple):
    """An audited row."""

    date: str
    weight: float
    predicted: str
    true: str


def _sums() -> defaultdict[str, float]:
    return defaultdict(float)


@dataclass
class Counts:
    """Sums of weights by code, and the audits.

    Attributes:
        coded: All rows, by their code in the final file.
        machine: The rows that the audits stand for, by the machine's code.
        certain: All other rows.
        unaudited: How many `machine` rows each date has.
    """

    coded: defaultdict[str, float] = field(default_factory=_sums)
    machine: defaultdict[str, float] = field(default_factory=_sums)
    certain: defaultdict[str, float] = field(default_factory=_sums)
    unaudited: Counter[str] = field(default_factory=Counter)
    audits: list[Audit] = field(default_factory=list)


class _Errors(NamedTuple):
    """The audited errors. `unit` is the variance that a unit of moved weight usually brings."""

    predicted: list[str]
    true: list[str]
    moved: Array
    variances: Array
    unit: float


def totals(counts: Counts, parts: str | None) -> pa.Table:
    """The rows of `totals.csv`. If the machine coded rows but none is audited, ends are empty."""
    errors = _errors(counts)
    tables = []
    for level, class_of in _levels(parts):
        columns = _estimates(counts, errors, class_of)
        if counts.unaudited.total() and not counts.audits:
            columns |= dict.fromkeys(("low", "high"), pa.nulls(len(columns["class"]), pa.float64()))
        tables.append(pa.table({"level": pa.repeat(level, len(columns["class"]))} | columns))
    return pa.concat_tables(tables)


def _errors(counts: Counts) -> _Errors:
    """How much weight each error moves. No code loses more than the machine gave it."""
    audits = sorted(counts.audits)
    sizes = Counter(audit.date for audit in audits)
    rows_per_audit = {
        date: counts.unaudited[date] / size for date, size in sizes.items() if size >= FEWEST_AUDITS
    }
    others = sum(rows for date, rows in counts.unaudited.items() if date not in rows_per_audit)
    rows = np.array([rows_per_audit.get(audit.date, 0) + others / len(audits) for audit in audits])
    weights = np.array([audit.weight for audit in audits])
    moved, variances = weights * rows, weights**2 * rows * (rows + 1)
    unit = float(variances.sum() / moved.sum()) if moved.any() else 0.0

    wrong = [place for place, audit in enumerate(audits) if audit.predicted != audit.true]
    predicted, true = [audits[at].predicted for at in wrong], [audits[at].true for at in wrong]
    lost = _sums()
    for code, amount in zip(predicted, moved[wrong], strict=True):
        lost[code] += amount
    caps = [
        min(counts.machine.get(code, 0) / lost[code], 1) if lost[code] else 1 for code in predicted
    ]
    return _Errors(predicted, true, moved[wrong] * caps, variances[wrong], unit)


def _estimates(
    counts: Counts, errors: _Errors, class_of: Callable[[str], str]
) -> dict[str, Array | pa.Array]:
    """A class gains the weight of some errors, and loses that of others.

    Both are rare events, for which the usual symmetric interval is far too short. So each gets
    its own, and the two are combined as in Newcombe's interval for a difference.
    """
    codes = {*counts.coded, *counts.machine, *counts.certain, *errors.predicted, *errors.true}
    classes = {code: class_of(code) for code in codes}
    names = [*sorted(set(classes.values()) - {UNDECIDED}), UNDECIDED]
    places = {name: place for place, name in enumerate(names)}

    def add_up(codes: Sequence[str], amounts: Sequence[float] | Array) -> Array:
        numbers = np.array([places[classes[code]] for code in codes], np.int64)
        return np.bincount(numbers, np.asarray(amounts, float), len(names)).astype(float)

    coded, machine, certain = (
        add_up(list(sums), list(sums.values()))
        for sums in (counts.coded, counts.machine, counts.certain)
    )
    pairs = zip(errors.predicted, errors.true, strict=True)
    crosses = np.array([classes[predicted] != classes[true] for predicted, true in pairs])
    gained, lost = (add_up(own, errors.moved * crosses) for own in (errors.true, errors.predicted))
    (less_gain, more_gain), (less_loss, more_loss) = (
        _reach(add_up(own, errors.variances * crosses), errors.unit)
        for own in (errors.true, errors.predicted)
    )
    estimate = certain + (machine + gained - lost).clip(0)
    low = np.maximum(estimate - np.hypot(less_gain, more_loss), certain)
    high = np.minimum(estimate + np.hypot(more_gain, less_loss), certain + machine.sum())
    columns = {"coded": coded, "estimate": estimate, "low": low, "high": high}
    return {"class": pa.array(names)} | {
        name: one.round(_DECIMALS) for name, one in columns.items()
    }


def _reach(variances: Array, unit: float) -> tuple[Array, Array]:
    """How far Jeffreys's interval for a Poisson count reaches below and above a weighted one."""
    from scipy.special import gammaincinv  # Slow to import.

    events = variances / unit**2 if unit else variances
    low, high = (gammaincinv(events + 0.5, end) for end in (_TAIL, 1 - _TAIL))
    return (events - low).clip(0) * unit, (high - events) * unit


def _levels(parts: str | None) -> Iterator[tuple[str, Callable[[str], str]]]:
    yield "code", str
    if parts:
        template = Template(parts)
        for depth, name in enumerate(template.names, start=1):
            yield name, partial(_head, template, depth)


def _head(template: Template, depth: int, code: str) -> str:
    """A code down to one of its parts. A special code stays whole."""
    values = None if code in (UNDECIDED, UNCODABLE) else template.split(code)
    if values is None:
        return code
    return template.merge(values[:depth] + ("",) * (len(values) - depth))
