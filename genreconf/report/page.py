"""`report.html`: one file, without scripts, that works offline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER
from genreconf.report.charts import COLOURS, Line, line_chart

Tables = Mapping[str, pa.Table]

WHOLE_MAP = 26  # With more classes than this, a heatmap shows only the most confused ones.
PAIRS = 12
DOUBTS = 15

_PART_MAP = 14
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
        "lowest": _lowest(tables, errors) if len(ranked) > 1 else [],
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


def _lowest(tables: Tables, errors: Counter[tuple[str, str]]) -> list[dict[str, str]]:
    table = tables.get("lowest_confusion_by_features", tables["lowest_confusion"])
    pairs = list(zip(table["class_a"].to_pylist(), table["class_b"].to_pylist(), strict=True))
    worst = sorted(range(len(pairs)), key=lambda row: -errors[pairs[row]])[: 2 * PAIRS]
    return table.take(pa.array(worst, pa.int64())).to_pylist()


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
        if (rows := _rows(tables["calibration"], name, "confidence", "accuracy"))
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


def _line(points: Sequence[Sequence[float]]) -> Line:
    return [x for x, _ in points], [y for _, y in points]
