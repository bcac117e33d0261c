"""`report.html`: one file, without scripts, that works offline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, TIE
from genreconf.report.charts import COLOURS, Line, line_chart

Tables = Mapping[str, pa.Table]

WHOLE_MAP = 26  # With more classes than this, a heatmap shows only the most confused ones.
PAIRS = 12
LOWEST = 15
DOUBTS = 12

_PART_MAP = 14
_FEWEST_IN_BIN = 10
_MEASURES = ("counts", "count"), ("belief", "normalised"), ("error_impact", "normalised")


class Heatmaps(NamedTuple):
    """Cells by measure and then by (true, predicted), for some of `total` classes."""

    caption: str
    classes: list[str]
    total: int
    cells: dict[str, dict[tuple[str, str], float]]


def render(
    tables: Tables,
    parts: Mapping[str, Tables],
    metrics: Mapping[str, Any],
    title_of: Callable[[str], str],
    night: Mapping[str, Any] | None = None,
) -> str:
    """The page. `tables` is empty for a night that has no audits yet."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Slow to import.

    environment = Environment(
        loader=PackageLoader("genreconf", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(share="{:.1%}".format, number=lambda value: f"{round(value, 2):,}")
    environment.globals.update(title_of=cache(title_of), colours=COLOURS)
    analysis = _analysis(tables, parts, metrics) if tables else None
    return environment.get_template("report.html").render(metrics=metrics, night=night, it=analysis)


def _analysis(
    tables: Tables, parts: Mapping[str, Tables], metrics: Mapping[str, Any]
) -> dict[str, Any]:
    best = metrics["best"]
    ranked = sorted(metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])
    doubts = tables["doubtful_labels"].to_pylist() if "doubtful_labels" in tables else []
    heatmaps = [_heatmaps(tables, name, name) for name in metrics.get("compared", [best])]
    if parts and heatmaps[0].total > WHOLE_MAP:
        name, top = next(iter(parts.items()))
        heatmaps.insert(0, _heatmaps(top, best, f"{best}, subclass {name}"))
    errors = _errors(tables["counts"], best)
    return {
        "name": best,
        "best": metrics["classifiers"][best],
        "ranked": ranked,
        "heatmaps": heatmaps,
        "pairs": _pairs(tables, best, errors, doubts),
        "lowest": _lowest(tables, errors, list(metrics["classifiers"])) if len(ranked) > 1 else [],
        "doubts": doubts[:DOUBTS] if "calibration_error" in ranked[0][1] else [],
        "has_texts": any("text" in row for row in doubts[:1]),
        **_charts(tables, [name for name, _ in ranked], metrics.get("target_accuracy", 0.9)),
    }


def _rows(table: pa.Table, classifier: str, *columns: str) -> list[Any]:
    own = table.filter(pc.equal(table["classifier"], classifier))
    return list(zip(*(own[name].to_pylist() for name in columns), strict=True))


def _errors(counts: pa.Table, classifier: str) -> Counter[tuple[str, str]]:
    """The errors between each two classes, in both directions together."""
    errors: Counter[tuple[str, str]] = Counter()
    for true, predicted, count in _rows(counts, classifier, "true", "predicted", "count"):
        if predicted not in (true, NO_ANSWER):
            errors[min(true, predicted), max(true, predicted)] += count
    return errors


def _heatmaps(tables: Tables, classifier: str, caption: str) -> Heatmaps:
    everything = {
        name for pair in _rows(tables["counts"], classifier, "true", "predicted") for name in pair
    }
    classes = sorted(everything, key=lambda name: (name == NO_ANSWER, name))
    if len(classes) > WHOLE_MAP:
        worst = (
            name for pair, _ in _errors(tables["counts"], classifier).most_common() for name in pair
        )
        classes = sorted(list(dict.fromkeys([*worst, *classes]))[:_PART_MAP])
    cells = {}
    for name, column in _MEASURES:
        table = tables[name]
        shown = pc.and_(
            *(pc.is_in(table[side], pa.array(classes)) for side in ("true", "predicted"))
        )
        rows = _rows(table.filter(shown), classifier, "true", "predicted", column)
        cells[name] = {(true, predicted): value for true, predicted, value in rows}
    return Heatmaps(caption, classes, len(everything), cells)


def _pairs(
    tables: Tables, classifier: str, errors: Counter[tuple[str, str]], doubts: Sequence[Any]
) -> list[dict[str, Any]]:
    columns = "class_a", "class_b", "confusion_belief", "confusion_error_impact"
    levels = {(a, b): rest for a, b, *rest in _rows(tables["pairs"], classifier, *columns)}
    examples = defaultdict(list)
    for row in doubts:
        examples[tuple(sorted((row["label"], row["predicted"])))].append(row)
    return [
        {"classes": pair, "errors": count, "levels": levels[pair], "examples": examples[pair][:2]}
        for pair, count in errors.most_common(PAIRS)
    ]


def _lowest(
    tables: Tables, errors: Counter[tuple[str, str]], names: Sequence[str]
) -> list[dict[str, str]]:
    """The worst pairs' rows, with what all classifiers' names have in common left out."""
    table = tables.get("lowest_confusion_by_features", tables["lowest_confusion"])
    pairs = list(zip(table["class_a"].to_pylist(), table["class_b"].to_pylist(), strict=True))
    real = (row for row, pair in enumerate(pairs) if NO_ANSWER not in pair)
    worst = sorted(real, key=lambda row: -errors[pairs[row]])[:LOWEST]
    common = set.intersection(*(set(name.split("/")) for name in names))
    short = {name: "/".join(one for one in name.split("/") if one not in common) for name in names}
    rows: list[dict[str, str]] = table.take(pa.array(worst, pa.int64())).to_pylist()
    for row in rows:
        for column in table.column_names[2:]:
            row[column] = TIE.join(short.get(name) or name for name in row[column].split(TIE))
    return rows


def _charts(tables: Tables, ranked: Sequence[str], target: float) -> dict[str, Any]:
    curves: dict[str, Line] = {}
    for name in ranked if "coverage" in tables else ():
        rows = _rows(tables["coverage"], name, "reliability", "coverage", "accuracy")
        kinds = sorted({kind for kind, _, _ in rows})
        for kind in kinds if name == ranked[0] else kinds[:1]:
            curves[f"{name}, by {kind}"] = _line([point for own, *point in rows if own == kind])
    calibrations = {
        name: _line(rows)
        for name in (ranked if "calibration" in tables else ())
        if (rows := _rows(_filled_bins(tables["calibration"]), name, "confidence", "accuracy"))
    }
    charts: dict[str, Any] = {"coverage": None, "calibration": None}
    if curves:
        svg = line_chart(
            curves, "Records coded", "Accuracy", ((0, 1), (target, target)), dots=False
        )
        charts["coverage"] = svg, list(curves)[: len(COLOURS)]
    if calibrations:
        svg = line_chart(calibrations, "Confidence", "Share right", ((0, 1), (0, 1)), dots=True)
        charts["calibration"] = svg, list(calibrations)[: len(COLOURS)]
    return charts


def _filled_bins(calibration: pa.Table) -> pa.Table:
    return calibration.filter(pc.greater_equal(calibration["records"], _FEWEST_IN_BIN))


def _line(points: Sequence[Sequence[float]]) -> Line:
    return [x for x, _ in points], [y for _, y in points]
