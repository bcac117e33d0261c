"""What a report shows."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from genreconf.analysis.confusion import NO_ANSWER
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Template

EMPTY_PART = "(empty)"


@dataclass(frozen=True)
class Findings:
    """Tables by name, the content of `metrics.json`, and what is known of the codes."""

    tables: dict[str, pa.Table]
    metrics: dict[str, Any]
    template: Template | None
    codebook: Codebook | None

    @property
    def ranked(self) -> list[tuple[str, dict[str, Any]]]:
        """The classifiers' names and metrics, the most accurate first."""
        return sorted(self.metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])

    def title(self, code: str) -> str:
        """The title of a code or of a higher level, if it has one."""
        return self.codebook.title(code) if self.codebook else ""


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
