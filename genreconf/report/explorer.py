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

COUNTS_BYTES = 1_400_000  # The best classifier's counts are whole even if they take more.
RECORDS_BYTES = 1_000_000
MOST_RECORDS = 20_000

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_RECORD_COLUMNS = ("id", "true", "predicted", "confidence", "status", "text")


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
        own = _classifier(findings, name, classes)
        size += len(to_json(own))
        if classifiers and size > COUNTS_BYTES:
            break
        classifiers.append(own)
    names = [own["name"] for own in classifiers]
    best = findings.ranked[0][1]
    by_part = best.get("parts", {})
    return {
        "levels": levels,
        "parts": parts,
        "hardestPart": min(by_part, key=lambda name: by_part[name]["accuracy"], default=None),
        "classifiers": classifiers,
        "hasMoreClassifiers": len(classifiers) < len(findings.ranked),
        "compared": findings.metrics.get("compared", []),
        "errors": None if errors is None else _listed_errors(errors, names, classes),
        "noAnswer": NO_ANSWER,
        "hasIntervals": "accuracy_interval" in best,
    }


def to_json(value: Any) -> str:
    """JSON that can stand in a script element: no text in it can open or close a tag."""
    return _JSON.encode(value).replace("<", r"\u003c")


def _grouping(
    name: str, codes: list[str], group_of: Callable[[str], str], title: Callable[[str], str]
) -> dict[str, Any]:
    """The sorted groups that the classes fall in, and each class's place among them."""
    own = [group_of(code) for code in codes]
    places = {group: place for place, group in enumerate(sorted(set(own)))}
    return {
        "name": name,
        "codes": list(places),
        "titles": [title(group) for group in places],
        "ofClass": [places[group] for group in own],
    }


def _classifier(findings: Findings, name: str, classes: pa.Array) -> dict[str, Any]:
    """Cells are numbered row by row, and given by the steps from each to the next."""
    counts = rows_of(findings.tables["counts"], name)  # Sorted by true, then predicted.
    true, predicted = (_places(counts[side], classes) for side in ("true", "predicted"))
    steps = np.diff(true * len(classes) + predicted, prepend=0)
    own = {"name": name, "steps": steps.tolist(), "counts": counts["count"].to_pylist()}
    if findings.metrics["classifiers"][name].get("aims_at_target"):
        by_class = rows_of(findings.tables["classes"], name)
        rows = pc.index_in(classes, by_class["class"].combine_chunks())
        own["auto"] = by_class["auto"].take(rows).fill_null(0).to_pylist()
        own["autoRight"] = by_class["auto_right"].take(rows).fill_null(0).to_pylist()
    return own


def _places(values: pa.ChunkedArray, among: pa.Array) -> Any:
    return pc.index_in(values, among).to_numpy().astype(np.int64)


def _listed_errors(
    errors: Iterable[pa.RecordBatch], classifiers: list[str], classes: pa.Array
) -> dict[str, Any]:
    """As many errors as there is room for, as rows of `columns`."""
    kept: list[pa.Table] = []
    for batch in errors:
        table = pa.table(batch).select(
            [one for one in _RECORD_COLUMNS if one in batch.schema.names]
        )
        for side in "true", "predicted":
            numbers = pc.index_in(table[side], classes)
            table = table.set_column(table.column_names.index(side), side, numbers)
        numbers = pc.index_in(batch["classifier"], pa.array(classifiers))
        kept.append(table.append_column("classifier", numbers).filter(numbers.is_valid()))
        if sum(map(len, kept)) > 4 * MOST_RECORDS:
            kept = [_first_to_list(kept)]
    table = _first_to_list(kept)
    rows, size = [], 0
    for row in zip(*table.to_pydict().values(), strict=True):
        size += len(to_json(row).encode())
        if size > RECORDS_BYTES:
            break
        rows.append(row)
    return {"columns": table.column_names, "rows": rows}


def _first_to_list(tables: list[pa.Table]) -> pa.Table:
    """Each cell's most confident error, then each cell's second, and so on, by classifier."""
    table = pa.concat_tables(tables)
    cell = ["classifier", "true", "predicted"]
    order = [(name, "ascending") for name in cell]
    order += [("confidence", "descending"), ("id", "ascending"), ("text", "ascending")]
    table = table.sort_by([key for key in order if key[0] in table.column_names])
    cells = np.column_stack([table[name].to_numpy() for name in cell])
    places = np.arange(len(table))
    starts_cell = np.diff(cells, axis=0, prepend=-1).any(axis=1)
    rank_in_cell = places - np.maximum.accumulate(places * starts_cell)
    return table.take(np.lexsort((rank_in_cell, cells[:, 0]))[:MOST_RECORDS])
