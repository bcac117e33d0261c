"""What `evaluate` and `confusion` print."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER
from genreconf.commands.printing import aligned, describe_reading, with_interval
from genreconf.evaluation.results import Results
from genreconf.settings import Settings

FEW_CLASSES = 12  # With no more classes than this, whole tables are printed.


def summary(results: Results, settings: Settings) -> Iterator[str]:
    """The classifiers, best first, and what the best one confuses."""
    metrics = results.metrics
    yield from describe_reading(metrics["records"])
    ranked = sorted(metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])
    shares = {"top5_accuracy": "top 5", "macro_f1": "macro F1", "hierarchical_f": "hier. F"}
    shares |= {"auto_share": "auto", "auto_accuracy": "auto right", "partial_share": "partial"}
    shown = [name for name in shares if any(own.get(name) for _, own in ranked)]
    rows = [("classifier", "accuracy", *map(shares.get, shown))]
    for name, own in ranked:
        cells = (f"{own[share]:.1%}" if share in own else "-" for share in shown)
        rows.append((name, with_interval(own), *cells))
    yield ""
    yield from aligned(rows)
    for name, own in ranked:
        if own.get("invalid_codes"):
            yield f"{name} gave {own['invalid_codes']:,} codes that do not exist."
    if parts := ranked[0][1].get("parts"):
        yield "\nBy subclass: " + ", ".join(
            f"{name} {own['accuracy']:.1%}" for name, own in parts.items()
        )
    yield from _confusions(results)
    yield f"\nWrote {settings.out}"


def _confusions(results: Results) -> Iterator[str]:
    counts, best = results.tables["counts"], results.metrics["best"]
    classes = sorted({*counts["true"].to_pylist(), *counts["predicted"].to_pylist()})
    if len(classes) > FEW_CLASSES:
        errors = [
            row for row in _rows(counts, best) if row["predicted"] not in (row["true"], NO_ANSWER)
        ]
        title = results.codebook.title if results.codebook else lambda _: ""
        yield f"\nCommonest errors of {best}:" if errors else ""
        for row in sorted(errors, key=lambda row: -row["count"])[:5]:
            true, answer = (
                f"{row[one]} {title(row[one])[:40]}".strip() for one in ("true", "predicted")
            )
            yield f"  {row['count']:>6,}  {true} -> {answer}"
        return
    for name in results.metrics.get("compared", results.metrics["classifiers"]):
        cells = {(row["true"], row["predicted"]): row["count"] for row in _rows(counts, name)}
        rows = [(true, *(f"{cells.get((true, one), 0):,}" for one in classes)) for true in classes]
        yield f"\n{name} (rows are true, columns predicted)"
        yield from aligned([("", *classes), *(row for row in rows if row[0] != NO_ANSWER)])
    lowest = results.tables.get("lowest_confusion_by_features", results.tables["lowest_confusion"])
    if len(results.metrics["classifiers"]) > 1 and len(lowest):
        yield "\nLowest confusion"
        header = "pair", "by belief", "by error impact", "recommended"
        rows = [(f"{a} / {b}", *rest) for a, b, *rest in map(dict.values, lowest.to_pylist())]
        yield from aligned([header, *rows], align="<")


def _rows(table: pa.Table, classifier: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = table.filter(pc.equal(table["classifier"], classifier)).to_pylist()
    return rows
