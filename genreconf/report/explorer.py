"""The data from which the page's script builds the confusion explorer.

Its size is bounded, so that the page stays small enough to mail and quick to open. The most
accurate classifier comes first, and the others get the room that is left.
"""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, number_classes
from genreconf.analysis.metrics import rows_of
from genreconf.report.findings import Findings, level_of, part_of
from genreconf.report.listed_errors import errors_to_list

COUNTS_BYTES = 1_400_000  # The best classifier's counts are whole even if they take more.
RECORDS_BYTES = 1_000_000

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def explorer_data(findings: Findings, errors: Iterable[pa.RecordBatch] | None) -> dict[str, Any]:
    """The classes at each level, and the classifiers' counts and some of their errors."""
    classes = number_classes(findings.tables["counts"])[0]
    codes: list[str] = classes.to_pylist()
    levels, parts = [], []
    if template := findings.template:
        for place, name in enumerate(template.names):
            title = findings.title if place == 0 else lambda _: ""
            parts.append(_grouping(name, codes, partial(part_of, template, place), title))
        for place, name in enumerate(template.names[:-1]):
            group_of = partial(level_of, template, place)
            levels.append(_grouping(name, codes, group_of, findings.title))
    levels.append(_grouping("whole code", codes, str, findings.title))

    classifiers: list[dict[str, Any]] = []
    size = 0
    for name, _ in findings.ranked:
        classifier = _classifier(findings, name, classes)
        size += len(to_json(classifier))
        if classifiers and size > COUNTS_BYTES:
            break
        classifiers.append(classifier)
    listed = None
    if errors is not None:
        names = [classifier["name"] for classifier in classifiers]
        listed = _rows_that_fit(errors_to_list(errors, findings.tables["counts"], names, classes))
    return {
        "levels": levels,
        "parts": parts,
        "classifiers": classifiers,
        "hasMoreClassifiers": len(classifiers) < len(findings.ranked),
        "compared": findings.metrics.get("compared", []),
        "errors": listed,
        "noAnswer": NO_ANSWER,
        "hasIntervals": "accuracy_interval" in findings.ranked[0][1],
    }


def to_json(value: Any) -> str:
    """JSON that can stand in a script element: no text in it can open or close a tag."""
    return _JSON.encode(value).replace("<", r"\u003c")


def _grouping(
    name: str, codes: list[str], group_of: Callable[[str], str], title: Callable[[str], str]
) -> dict[str, Any]:
    """The sorted groups that the classes fall in, and each class's place among them."""
    groups = [group_of(code) for code in codes]
    places = {group: place for place, group in enumerate(sorted(set(groups)))}
    return {
        "name": name,
        "codes": list(places),
        "titles": [title(group) for group in places],
        "ofClass": [places[group] for group in groups],
    }


def _classifier(findings: Findings, name: str, classes: pa.Array) -> dict[str, Any]:
    """Cells are numbered row by row, and given by the steps from each to the next."""
    counts = rows_of(findings.tables["counts"], name)  # Sorted by true, then predicted.
    true, predicted = (_places(counts[side], classes) for side in ("true", "predicted"))
    steps = np.diff(true * len(classes) + predicted, prepend=0)
    metrics = findings.metrics["classifiers"][name]
    parts = metrics.get("parts", {})
    classifier = {
        "name": name,
        "steps": steps.tolist(),
        "counts": counts["count"].to_pylist(),
        "hardestPart": min(parts, key=lambda part: parts[part]["accuracy"], default=None),
    }
    if metrics.get("aims_at_target"):
        by_class = rows_of(findings.tables["classes"], name)
        rows = pc.index_in(classes, by_class["class"].combine_chunks())
        classifier["auto"] = by_class["auto"].take(rows).fill_null(0).to_pylist()
        classifier["autoRight"] = by_class["auto_right"].take(rows).fill_null(0).to_pylist()
    return classifier


def _places(values: pa.ChunkedArray, among: pa.Array) -> Any:
    return pc.index_in(values, among).to_numpy().astype(np.int64)


def _rows_that_fit(table: pa.Table) -> dict[str, Any]:
    """The first rows of a table, as many as take `RECORDS_BYTES`."""
    rows, size = [], 0
    for row in zip(*table.to_pydict().values(), strict=True):
        size += len(to_json(row).encode())
        if size > RECORDS_BYTES:
            break
        rows.append(row)
    return {"columns": table.column_names, "rows": rows}
