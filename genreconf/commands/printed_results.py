"""What `evaluate` and `confusion` print."""

from collections.abc import Iterator

import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, number_classes
from genreconf.analysis.metrics import rows_of
from genreconf.commands.printing import aligned, describe_reading, with_interval
from genreconf.evaluation.results import Results
from genreconf.evaluation.rule_scores import describe_rules
from genreconf.report.comparison import as_good_as_best
from genreconf.settings import Settings

FEW_CLASSES = 12  # With no more classes than this, whole tables are printed.

_COMMONEST = 5
_HEADINGS = {
    "top5_accuracy": "top 5",
    "macro_f1": "macro F1",
    "hierarchical_f": "hier. F",
    "auto_share": "auto",
    "auto_accuracy": "auto right",
    "partial_share": "partial",
}


def summary(results: Results, settings: Settings) -> Iterator[str]:
    """The classifiers, best first, and what the best one confuses."""
    metrics = results.metrics
    yield from describe_reading(metrics["records"])
    if "warning" in metrics:
        yield metrics["warning"]
    if "rules" in metrics:
        yield from describe_rules(metrics["rules"])
        yield "The figures below are of the records that rules leave to the model."
    yield ""
    yield from _classifiers(results)
    yield from _shares_coded(results)
    yield from _subgroups(results)
    classes = number_classes(results.tables["counts"])[0].to_pylist()
    if len(classes) > FEW_CLASSES:
        yield from _commonest_errors(results)
    else:
        yield from _matrices(results, classes)
        yield from _lowest_confusion(results)
    yield f"\nWrote {settings.out}"


def _classifiers(results: Results) -> Iterator[str]:
    ranked = results.ranked
    shown = [measure for measure in _HEADINGS if any(metrics.get(measure) for _, metrics in ranked)]
    rows = [("classifier", "accuracy", *(_HEADINGS[measure] for measure in shown))]
    for name, metrics in ranked:
        cells = (f"{metrics[measure]:.1%}" if measure in metrics else "-" for measure in shown)
        rows.append((name, with_interval(metrics), *cells))
    yield from aligned(rows)
    if as_good := as_good_as_best(results):
        yield f"Within chance of the best: {', '.join(as_good)}."
    for name, metrics in ranked:
        if metrics.get("invalid_codes"):
            yield f"{name} gave {metrics['invalid_codes']:,} codes that do not exist."
    if parts := ranked[0][1].get("parts"):
        accuracies = (f"{name} {metrics['accuracy']:.1%}" for name, metrics in parts.items())
        yield f"\nBy subclass{_for_best(results)}: {', '.join(accuracies)}"


def _for_best(results: Results) -> str:
    """Names the classifier that a table is about, if there are several."""
    return f", for {results.metrics['best']}" if len(results.ranked) > 1 else ""


def _shares_coded(results: Results) -> Iterator[str]:
    by_stratum = results.shares_coded()
    if not by_stratum:
        return
    targets = (f"{100 * row['target']:g}%" for row in next(iter(by_stratum.values())))
    rows = [("", "records", *targets)]
    for stratum, by_target in by_stratum.items():
        shares = (f"{row['auto'] / row['records']:.1%}" for row in by_target)
        rows.append((stratum, f"{by_target[0]['records']:,}", *shares))
    yield f"\nShare coded automatically, by target{_for_best(results)}:"
    yield from aligned(rows)


def _subgroups(results: Results) -> Iterator[str]:
    if "subgroups" not in results.tables:
        return
    rows = [("", "records", "right", "auto", "auto right", "")]
    rows += [
        (
            f"{row['column']} {row['value'] or '(empty)'}",
            f"{row['records']:,}",
            f"{row['right'] / row['records']:.1%}",
            f"{row['auto'] / row['records']:.1%}",
            f"{row['auto_right'] / row['auto']:.1%}" if row["auto"] else "-",
            "below the target" * bool(row["misses_target"]),
        )
        for row in results.subgroups(results.metrics["best"])
    ]
    yield f"\nBy subgroup{_for_best(results)}:"
    yield from aligned(rows)


def _commonest_errors(results: Results) -> Iterator[str]:
    best, predicted = results.metrics["best"], pc.field("predicted")
    is_error = (predicted != pc.field("true")) & (predicted != NO_ANSWER)
    errors = rows_of(results.tables["counts"], best).filter(is_error)
    if len(errors):
        yield f"\nCommonest errors of {best}:"
    order = [("count", "descending"), ("true", "ascending"), ("predicted", "ascending")]
    for row in errors.sort_by(order)[:_COMMONEST].to_pylist():
        label, answer = (
            f"{code} {results.title(code)}".strip() for code in (row["true"], row["predicted"])
        )
        arrow = "\n       -> " if results.codebook else " -> "  # Titles need a line each.
        yield f"  {row['count']:>6,}  {label}{arrow}{answer}"


def _matrices(results: Results, classes: list[str]) -> Iterator[str]:
    for name in results.metrics.get("compared", results.metrics["classifiers"]):
        counts = rows_of(results.tables["counts"], name).to_pylist()
        cells = {(row["true"], row["predicted"]): row["count"] for row in counts}
        rows = [
            (label, *(f"{cells.get((label, answer), 0):,}" for answer in classes))
            for label in classes
            if label != NO_ANSWER
        ]
        yield f"\n{name} (rows are true, columns predicted)"
        yield from aligned([("", *classes), *rows])


def _lowest_confusion(results: Results) -> Iterator[str]:
    lowest = results.tables.get("lowest_confusion_by_features", results.tables["lowest_confusion"])
    if len(results.ranked) > 1 and len(lowest):
        yield "\nLowest confusion"
        header = "pair", "by belief", "by error impact", "recommended"
        rows = [(f"{a} / {b}", *rest) for a, b, *rest in map(dict.values, lowest.to_pylist())]
        yield from aligned([header, *rows], align="<")
