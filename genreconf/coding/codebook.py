"""The official list of codes: their titles, and when each is valid."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from genreconf.coding.parts import Template

_RANGE = re.compile(r"(\d+)\s*[-\u2013]\s*(\d+)")


class Entry(NamedTuple):
    """One row. Dates are ISO text, and empty where there is no limit."""

    title: str
    valid_from: str = ""
    valid_to: str = ""
    replaced_by: str = ""

    def is_valid(self, day: str) -> bool:
        """Without an end date, an entry is valid until it has a replacement."""
        is_current = day <= self.valid_to if self.valid_to else not self.replaced_by
        return self.valid_from <= day and is_current


@dataclass(frozen=True)
class Codebook:
    """Entries by code. A code that was withdrawn and brought back has several."""

    entries: dict[str, tuple[Entry, ...]]

    def title(self, code: str) -> str:
        """The title of a code or of a higher level, which may lie in a range such as 31-33."""
        if code in self.entries:
            return self.entries[code][-1].title
        for listed in self.entries if code.isdigit() else ():
            span = _RANGE.fullmatch(listed)
            if span and len(span[1]) == len(span[2]) == len(code) and span[1] <= code <= span[2]:
                return self.title(listed)
        return ""

    def is_retired(self, code: str, day: str) -> bool:
        """Whether the book lists a code, but not as valid on that day."""
        return code in self.entries and not any(entry.is_valid(day) for entry in self.entries[code])

    def successor(self, code: str, day: str) -> str:
        """The code that stands for `code` on that day: itself, its replacement, or nothing."""
        for _ in self.entries:  # At most one step per code, in case replacements run in a circle.
            if not self.is_retired(code, day):
                return code
            code = self.entries[code][-1].replaced_by
        return "" if self.is_retired(code, day) else code

    def classes(self, labels: Collection[str], template: Template | None) -> list[str]:
        """The listed codes that are at the level of the training labels.

        The others are titles only: ranges, codes that a longer code extends, and codes of a
        shape that no label has, such as 11-0000 among labels like 11-1011.00.
        """
        shapes = {_shape(label, template) for label in labels}
        known = {*self.entries, *labels}
        heads = {head for code in known for head in _heads(code, template)}
        return [
            code
            for code in self.entries
            if code in labels or (code not in heads and _shape(code, template) in shapes)
        ]


def _shape(code: str, template: Template | None) -> object:
    if template is None:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", code))
    parts = template.split(code)
    return tuple(map(bool, parts)) if parts else code


def _heads(code: str, template: Template | None) -> list[str]:
    """The higher levels above a code."""
    parts = template.split(code) if template else None
    if template is None or parts is None:
        return [code[:end] for end in range(1, len(code))]
    cuts = range(1, sum(map(bool, parts)))
    return [template.merge(parts[:cut] + ("",) * (len(parts) - cut)) for cut in cuts]
