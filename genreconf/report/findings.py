"""What a report shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from genreconf.analysis.confusion import NO_ANSWER
from genreconf.analysis.metrics import rows_of, wilson
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Template
from genreconf.reliability.strata import DESCRIPTIONS

EMPTY_PART = "(empty)"

_MAX_SUBGROUPS = 100


@dataclass(frozen=True)
class Findings:
    """Tables by name, the content of `metrics.json`, and what is known of the codes.

    Attributes:
        doubts: Each classifier's doubtful labels. Only the best one's are among the `tables`.
    """

    tables: dict[str, pa.Table]
    metrics: dict[str, Any]
    template: Template | None
    codebook: Codebook | None
    doubts: dict[str, pa.Table] = field(default_factory=dict, kw_only=True)

    @property
    def ranked(self) -> list[tuple[str, dict[str, Any]]]:
        """The classifiers' names and metrics, the most accurate first."""
        return sorted(self.metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])

    def shares_coded(self, classifier: str | None = None) -> dict[str, list[dict[str, Any]]]:
        """A classifier's rows at each target, by stratum and in all. The default is the best."""
        if "shares_coded" not in self.tables:
            return {}
        classifier = self.metrics["best"] if classifier is None else classifier
        by_stratum = defaultdict(list)
        for row in rows_of(self.tables["shares_coded"], classifier).to_pylist():
            by_stratum[DESCRIPTIONS[row["stratum"]]].append(row)
        if len(by_stratum) > 1:
            by_stratum["all"] = [_total(rows) for rows in zip(*by_stratum.values(), strict=True)]
        return dict(by_stratum)

    def subgroups(self, classifier: str) -> list[dict[str, Any]]:
        """A classifier's rows for the largest subgroups, and all that clearly miss the target."""
        rows = rows_of(self.tables["subgroups"], classifier).to_pylist()
        aims = self.metrics["classifiers"][classifier]["aims_at_target"]
        largest = sorted(range(len(rows)), key=lambda row: -rows[row]["records"])[:_MAX_SUBGROUPS]
        for row in rows:
            highest = wilson(row["auto_right"], row["auto"])[1] if row["auto"] else 1
            row["misses_target"] = aims and highest < self.metrics["target_accuracy"]
        return [row for place, row in enumerate(rows) if place in largest or row["misses_target"]]

    def title(self, code: str) -> str:
        """The title of a code or of a higher level, if it has one."""
        return self.codebook.title(code) if self.codebook else ""


def _total(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    counts = "records", "right", "auto", "auto_right"
    return rows[0] | {name: sum(row[name] for row in rows) for name in counts}


def part_of(template: Template, place: int, code: str) -> str:
    """One subclass of a code. A code that does not fit the template stays whole."""
    parts = None if code == NO_ANSWER else template.split(code)
    return code if parts is None else parts[place] or EMPTY_PART


def level_of(template: Template, place: int, code: str) -> str:
    """A code cut off after one of its subclasses."""
    parts = None if code == NO_ANSWER else template.split(code)
    if parts is None:
        return code
    return template.merge([part if at <= place else "" for at, part in enumerate(parts)])
