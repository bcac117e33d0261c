"""Lines that several commands print."""

from collections.abc import Iterator, Sequence
from typing import Any


def describe_reading(report: dict[str, Any]) -> Iterator[str]:
    """What became of the records that were read."""
    yield f"Read {report['read']:,} records; {sum(report['rejected'].values()):,} rejected."
    for reason, count in report["rejected"].items():
        ids = [
            row["id"] for row in report["some_rejected"] if row["reason"] == reason and row["id"]
        ]
        yield f"  {reason}: {count:,}" + (
            f", such as {', '.join(map(repr, ids[:3]))}" if ids else ""
        )
    if unused := report.get("without_label_or_weight"):
        yield f"Left out {unused:,} records that have no label or no weight."
    if totals := report.get("totals"):
        yield f"Passed over the rows of {', '.join(map(repr, totals))}, which sum up the others."
    if repeated := report["repeated_ids"]:
        about = "about " if report["repeated_ids_estimated"] else ""
        yield f"Repeated ids: {about}{repeated:,}. All those records are kept."


def with_interval(metrics: dict[str, Any]) -> str:
    """An accuracy, with its interval or its standard deviation."""
    if "accuracy_sd" in metrics:
        return f"{metrics['mean_accuracy']:.1%} (sd {metrics['accuracy_sd']:.1%})"
    ends = metrics.get("accuracy_interval")
    return f"{metrics['accuracy']:.1%}" + (f" ({ends[0]:.1%} to {ends[1]:.1%})" if ends else "")


def aligned(rows: Sequence[Sequence[Any]], align: str = ">") -> Iterator[str]:
    """Rows of text as a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (f"{cell:{align}{width}}" for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join(["", first.ljust(widths[0]), *cells]).rstrip()
