"""What the page's line charts show. `chart.html` draws them as SVG."""

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.metrics import rows_of, wilson
from genreconf.report.findings import Findings

Point: TypeAlias = tuple[float, float]

FEWEST_IN_BIN = 10  # Fewer records than this make a point of calibration mere noise.

_MOST_STEPS = 5  # Between an axis's ticks.
_MOST_DATES = 4


@dataclass(frozen=True)
class Axis:
    """Runs from its first tick to its last."""

    title: str
    ticks: dict[float, str]

    @classmethod
    def spanning(cls, title: str, low: float, high: float, text: Callable[[float], str]) -> "Axis":
        """An axis that reaches from `low` to `high` at least, in round steps."""
        least = (high - low) / _MOST_STEPS
        unit = 10 ** math.floor(math.log10(least))
        step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= least)
        steps = range(math.floor(round(low / step, 6)), math.ceil(round(high / step, 6)) + 1)
        return cls(title, {number * step: text(number * step) for number in steps})

    @classmethod
    def of_shares(cls, title: str, low: float = 0) -> "Axis":
        """Up to 100%, in steps of at least one point."""
        return cls.spanning(title, min(low, 0.95), 1, "{:.0%}".format)

    def place(self, value: float) -> float:
        """From 0 at the start of the axis to 1 at its end."""
        low, high = min(self.ticks), max(self.ticks)
        return (value - low) / (high - low) if high > low else 0.5


@dataclass(frozen=True)
class Line:
    """Joined points. `dots` are marked, and each of `ranges` is a bar at x from low to high."""

    name: str
    points: Sequence[Point]
    dots: Sequence[Point] = ()
    ranges: Sequence[Sequence[float]] = ()


@dataclass(frozen=True)
class Chart:
    """Lines, a dotted `guide`, and the places along x at which each kind of event happened."""

    x: Axis
    y: Axis
    lines: list[Line]
    guide: Line | None = None
    events: dict[str, list[float]] = field(default_factory=dict)


def coverage(findings: Findings) -> Chart | None:
    """Every classifier's curve, with a dot for what it really coded. The best has both rankings."""
    if "coverage" not in findings.tables:
        return None

    def line(name: str, ranking: str, dots: Sequence[Point] = ()) -> Line:
        curve = rows_of(findings.tables["coverage"], name)
        curve = curve.filter(pc.equal(curve["reliability"], ranking))
        return Line(f"{name}, by {ranking}", _points(curve, "coverage"), dots)

    lines = []
    for name, metrics in findings.ranked:
        has_coded = metrics["aims_at_target"] and metrics["auto_share"]
        dots = [(metrics["auto_share"], metrics["auto_accuracy"])] if has_coded else []
        lines.append(line(name, "meta" if "meta" in metrics["reliability"] else "threshold", dots))
    best, best_metrics = findings.ranked[0]
    if "meta" in best_metrics["reliability"]:
        lines.append(line(best, "threshold"))
    target = findings.metrics["target_accuracy"]
    lowest = min(target, *(y for curve in lines for _, y in [*curve.points, *curve.dots]))
    guide = Line("the target", [(0, target), (1, target)])
    return Chart(Axis.of_shares("Share coded"), Axis.of_shares("Accuracy", lowest), lines, guide)


def calibration(findings: Findings) -> Chart | None:
    """Accuracy against confidence, for the classifiers that have a meta-classifier."""
    if "calibration" not in findings.tables:
        return None
    bins = findings.tables["calibration"].filter(pc.field("records") >= FEWEST_IN_BIN)
    curves = {name: _points(rows_of(bins, name), "confidence") for name, _ in findings.ranked}
    lines = [Line(name, points, dots=points) for name, points in curves.items() if points]
    guide = Line("as often right as it claims", [(0, 0), (1, 1)])
    return Chart(Axis.of_shares("Confidence"), Axis.of_shares("Accuracy"), lines, guide)


def trend(nights: Sequence[Mapping[str, Any]]) -> dict[str, Chart]:
    """Charts by heading, of nights in order of date. One night makes no trend."""
    if len(nights) < 2:
        return {}
    by_day = {datetime.date.fromisoformat(one["date"]).toordinal(): one for one in nights}
    first, last = min(by_day), max(by_day)
    step = math.ceil((last - first) / (_MOST_DATES - 1))
    days = reversed(range(last, first - step, -step))
    x = Axis("Night", {day: f"{datetime.date.fromordinal(day):%d %b}" for day in days})
    changes = new_models(nights)
    events: dict[str, list[float]] = {
        "new model": [day for day, one in by_day.items() if one["date"] in changes],
        "alarm": [day for day, one in by_day.items() if one["alarms"]],
    }

    shares = [
        (day, one["auto"] / one["rows_read"]) for day, one in by_day.items() if one["rows_read"]
    ]
    coded = Line("coded automatically", shares, dots=shares)

    audited = {day: one for day, one in by_day.items() if one["audited"]}
    points = [(day, one["audited_right"] / one["audited"]) for day, one in audited.items()]
    ranges = [(day, *wilson(one["audited_right"], one["audited"])) for day, one in audited.items()]
    accuracy = Line("that night's audits, with 95% interval", (), points, ranges)
    target = Line("the target", [(day, one["target_accuracy"]) for day, one in by_day.items()])
    lowest = min([y for _, y in target.points] + [low for _, low, _ in ranges])

    waiting = [(day, one["backlog"]) for day, one in by_day.items()]
    backlog = Line("records so far, still undecided", waiting, dots=waiting)
    most = max(_MOST_STEPS, *(count for _, count in waiting))
    records = Axis.spanning("Records", 0, most, _brief)
    return {
        "Share coded": Chart(x, Axis.of_shares("Records"), [coded], None, events),
        "Audited accuracy": Chart(
            x, Axis.of_shares("Accuracy", lowest), [accuracy], target, events
        ),
        "Review backlog": Chart(x, records, [backlog], None, events),
    }


def new_models(nights: Sequence[Mapping[str, Any]]) -> set[str]:
    """The dates on which the model was another than the night before."""
    return {one["date"] for before, one in pairwise(nights) if one["model"] != before["model"]}


def _points(table: pa.Table, across: str) -> list[Point]:
    return list(zip(table[across].to_pylist(), table["accuracy"].to_pylist(), strict=True))


def _brief(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:g}M"
    return f"{count / 1e3:g}k" if count >= 1e3 else f"{count:g}"
