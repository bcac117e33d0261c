"""What the page's line charts show. `chart.html` draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.metrics import rows_of
from genreconf.report.findings import Findings

Point: TypeAlias = tuple[float, float]

FEWEST_IN_BIN = 10  # Fewer records than this make a point of calibration mere noise.
MOST_STEPS = 5  # Between an axis's ticks.


@dataclass(frozen=True)
class Axis:
    """Runs from its first tick to its last."""

    title: str
    ticks: dict[float, str]

    @classmethod
    def spanning(cls, title: str, low: float, high: float, text: Callable[[float], str]) -> "Axis":
        """An axis that reaches from `low` to `high` at least, in round steps."""
        least = (high - low) / MOST_STEPS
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


class Mark(NamedTuple):
    """An event at a place along x. Pointing at it shows its `text`."""

    place: float
    text: str


@dataclass(frozen=True)
class Chart:
    """Lines, a dotted `guide`, and the marks of each kind of event."""

    x: Axis
    y: Axis
    lines: list[Line]
    guide: Line | None = None
    marks: dict[str, list[Mark]] = field(default_factory=dict)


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


def _points(table: pa.Table, across: str) -> list[Point]:
    return list(zip(table[across].to_pylist(), table["accuracy"].to_pylist(), strict=True))
