"""The tables and metrics that `evaluate`, `confusion` and `nightly` write."""

import datetime
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf import __version__
from genreconf.analysis.confusion import NO_ANSWER, add_up, confusion_tables
from genreconf.analysis.metrics import class_metrics, hierarchical_metrics, overall_metrics, rows_of
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.locations import Location
from genreconf.outputs.destination import Folder
from genreconf.report.findings import Findings, level_of, part_of
from genreconf.report.page import render
from genreconf.settings import OPTIONS, Settings, flag
from genreconf.storage import tables as storage

METRICS = "metrics.json"
REPORT = "report.html"
ERRORS = "errors.csv"

_NAMES = ("counts", "belief", "error_impact", "pairs", "lowest_confusion", "classes")
_NOT_DESCRIBED = ("inputs", "out", "engine", "master", "shard_size")  # None changes a result.


@dataclass(frozen=True)
class Results(Findings):
    """Findings, with the confusion tables of each subclass."""

    parts: dict[str, dict[str, pa.Table]]

    @classmethod
    def of(
        cls, counts: pa.Table, parts: str | None, codebook: Codebook | None, must_fit: bool = True
    ) -> "Results":
        """All that follows from counts of `classifier`, `true` and `predicted`.

        With `must_fit`, a template of parts is refused if most true codes do not fit it.
        """
        tables = confusion_tables(counts)
        counts = tables["counts"]
        names = sorted(pc.unique(counts["classifier"]).to_pylist())
        tables["classes"] = stacked({name: class_metrics(rows_of(counts, name)) for name in names})
        classifiers = {name: overall_metrics(rows_of(counts, name)) for name in names}
        template, by_part = Template(parts) if parts else None, {}
        if template and must_fit:
            Subclasses(template, sorted(pc.unique(counts["true"]).to_pylist())).require_fit()
        if template:
            for name, metrics in classifiers.items():
                metrics.update(_hierarchical(rows_of(counts, name), template), parts={})
            for position, part in enumerate(template.names):
                alone = _regroup(counts, partial(part_of, template, position))
                with_earlier = _regroup(counts, partial(level_of, template, position))
                by_part[part] = confusion_tables(alone)
                for name, metrics in classifiers.items():
                    part_metrics = metrics["parts"][part] = overall_metrics(rows_of(alone, name))
                    together = overall_metrics(rows_of(with_earlier, name))
                    part_metrics["accuracy_with_earlier"] = together["accuracy"]
        best = max(classifiers, key=lambda name: classifiers[name]["accuracy"])
        return cls(tables, {"best": best, "classifiers": classifiers}, template, codebook, by_part)

    def write(
        self,
        folder: Path,
        errors: Iterable[pa.RecordBatch] | None = None,
        night: dict[str, Any] | None = None,
    ) -> None:
        """Write everything into a local folder. `errors` is iterated twice."""
        for name, table in self.tables.items():
            storage.write(folder / f"{name}.csv", [storage.with_titles(table, self.codebook)])
        for position, (part, tables) in enumerate(self.parts.items()):
            codebook = self.codebook if position == 0 else None  # Only the first part has titles.
            for name, table in tables.items():
                path = folder / "parts" / part / f"{name}.csv"
                storage.write(path, [storage.with_titles(table, codebook)])
        if errors is not None:
            titled = (storage.with_titles(pa.table(batch), self.codebook) for batch in errors)
            storage.write(folder / ERRORS, titled)
        text = json.dumps(self.metrics, indent=1, ensure_ascii=False)
        (folder / METRICS).write_text(text + "\n", "utf-8")
        (folder / REPORT).write_text(render(self, night, errors), "utf-8")


def results_folder(out: str) -> Folder:
    """The destination of `Results.write`, once it has passed its check."""
    folder = Folder(
        Location.of(out), [*(f"{name}.csv" for name in _NAMES), ERRORS, REPORT, METRICS]
    )
    folder.check()
    return folder


def describe_run(settings: Settings, command: str) -> dict[str, Any]:
    """What was read and when, and the command's options that are not at their defaults."""
    options: list[str] = []
    for name, option in OPTIONS.items():
        value = getattr(settings, name)
        is_given = command in option.commands and value != getattr(Settings, name)
        if name in _NOT_DESCRIBED or not is_given:
            continue
        if option.kind is bool:
            options.append(flag(name if value else f"no_{name}"))
        else:
            values = value if option.kind is list else [value]
            options += (f"{flag(name)} {_shareable(str(item))}" for item in values)
    return {
        "command": command,
        "inputs": [_shareable(source) for source in settings.inputs],
        "options": options,
        "date": datetime.date.today().isoformat(),
        "genreconf": __version__,
    }


def stacked(tables: dict[str, pa.Table], key: str = "classifier") -> pa.Table:
    """Tables one below the other, with their names in a first column."""
    named = (
        table.add_column(0, key, pa.repeat(name, len(table))) for name, table in tables.items()
    )
    return pa.concat_tables(named)


def _shareable(argument: str) -> str:
    """Without the credentials that a URI can hold, or the bytes of a name that are not UTF-8."""
    if "://" in argument:
        argument = re.sub("//.*@", "//", argument.partition("?")[0])
    return argument.encode(errors="replace").decode()


def _regroup(counts: pa.Table, group_of: Callable[[str], str]) -> pa.Table:
    for name in "true", "predicted":
        codes = pc.unique(counts[name])
        groups = pa.array(map(group_of, codes.to_pylist()), pa.string())
        column = groups.take(pc.index_in(counts[name], codes))
        counts = counts.set_column(counts.column_names.index(name), name, column)
    return add_up(counts)


def _hierarchical(counts: pa.Table, template: Template) -> dict[str, float]:
    @cache
    def path_of(code: str) -> list[str]:
        parts = [] if code == NO_ANSWER else template.split(code) or [code]
        return [part for part in parts if part]

    truths, answers = ([*map(path_of, counts[name].to_pylist())] for name in ("true", "predicted"))
    return hierarchical_metrics(truths, answers, counts["count"].to_pylist())
