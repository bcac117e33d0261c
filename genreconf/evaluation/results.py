"""The tables and metrics that `evaluate`, `confusion` and `nightly` write."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, add_up, confusion_tables
from genreconf.analysis.metrics import class_metrics, hierarchical_metrics, overall_metrics
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.report.page import render
from genreconf.storage import tables as storage
from genreconf.storage.publish import check_folder, new_folder

METRICS = "metrics.json"
REPORT = "report.html"
EMPTY_PART = "(empty)"

_NAMES = ("counts", "belief", "error_impact", "pairs", "lowest_confusion", "classes")


@dataclass(frozen=True)
class Results:
    """Tables by name, the same for each subclass, and the content of `metrics.json`."""

    tables: dict[str, pa.Table]
    parts: dict[str, dict[str, pa.Table]]
    metrics: dict[str, Any]
    codebook: Codebook | None

    @classmethod
    def of(cls, counts: pa.Table, parts: str | None, codebook: Codebook | None) -> "Results":
        """All that follows from counts of `classifier`, `true` and `predicted`."""
        tables = confusion_tables(counts)
        counts = tables["counts"]
        tables["classes"] = stacked({name: class_metrics(own) for name, own in _each(counts)})
        classifiers = {name: overall_metrics(own) for name, own in _each(counts)}
        by_part = {}
        if parts:
            template = Template(parts)
            Subclasses(template, sorted(pc.unique(counts["true"]).to_pylist())).require_fit()
            for name, own in _each(counts):
                classifiers[name] |= _hierarchical(own, template) | {"parts": {}}
            for place, part in enumerate(template.names):
                alone = _relabel(counts, partial(_parts, template, place, place + 1))
                upto = _relabel(counts, partial(_parts, template, 0, place + 1))
                by_part[part] = confusion_tables(alone)
                for (name, own), (_, own_upto) in zip(_each(alone), _each(upto), strict=True):
                    with_earlier = {"accuracy_with_earlier": overall_metrics(own_upto)["accuracy"]}
                    classifiers[name]["parts"][part] = overall_metrics(own) | with_earlier
        best = max(classifiers, key=lambda name: classifiers[name]["accuracy"])
        return cls(tables, by_part, {"best": best, "classifiers": classifiers}, codebook)

    def write(self, folder: Path, night: dict[str, Any] | None = None) -> None:
        """Write everything into a local folder."""
        for name, table in self.tables.items():
            storage.write(folder / f"{name}.csv", [storage.for_people(table, self.codebook)])
        for place, (part, tables) in enumerate(self.parts.items()):
            for name, table in tables.items():  # Only the first part is a code by itself.
                titled = storage.for_people(table, None if place else self.codebook)
                storage.write(folder / "parts" / part / f"{name}.csv", [titled])
        text = json.dumps(self.metrics, indent=1, ensure_ascii=False)
        (folder / METRICS).write_text(text + "\n", "utf-8")
        title_of = self.codebook.title if self.codebook else lambda _: ""
        page = render(self.tables, self.parts, self.metrics, title_of, night)
        (folder / REPORT).write_text(page, "utf-8")

    def publish(self, folder: Location) -> None:
        """Replace any earlier results in a folder."""
        with new_folder(folder, last=METRICS) as draft:
            self.write(draft)


def check_results_folder(folder: Location) -> None:
    """Refuse, before any work is done, a folder whose files would be overwritten."""
    if (folder / "model.json").exists():
        raise UserError(f"{folder} holds a model. Choose another folder for the results.")
    check_folder(folder, [METRICS, REPORT, *(f"{name}.csv" for name in _NAMES)])


def stacked(tables: dict[str, pa.Table], key: str = "classifier") -> pa.Table:
    """Tables one below the other, with their names in a first column."""
    named = (own.add_column(0, key, pa.repeat(name, len(own))) for name, own in tables.items())
    return pa.concat_tables(named)


def _each(counts: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    for name in sorted(pc.unique(counts["classifier"]).to_pylist()):
        yield name, counts.filter(pc.equal(counts["classifier"], name))


def _parts(template: Template, start: int, end: int, code: str) -> str:
    values = None if code == NO_ANSWER else template.split(code)
    return code if values is None else "\0".join(values[start:end]) or EMPTY_PART


def _relabel(counts: pa.Table, rename: Callable[[str], str]) -> pa.Table:
    for name in "true", "predicted":
        codes = pc.unique(counts[name])
        renamed = pa.array(map(rename, codes.to_pylist()), pa.string())
        column = renamed.take(pc.index_in(counts[name], codes))
        counts = counts.set_column(counts.column_names.index(name), name, column)
    return add_up(counts)


def _hierarchical(counts: pa.Table, template: Template) -> dict[str, float]:
    true, predicted = counts["true"].to_pylist(), counts["predicted"].to_pylist()
    paths = {
        code: list(filter(None, template.split(code) or [code])) for code in {*true, *predicted}
    }
    paths[NO_ANSWER] = []
    truths, answers = ([paths[code] for code in codes] for codes in (true, predicted))
    return hierarchical_metrics(truths, answers, counts["count"].to_pylist())
