"""The official list of codes: their titles, and when each is valid."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from genreconf.coding.parts import Template

UNCODABLE = "uncodable"  # The code of a non-answer. It is valid whatever the book says.

_RANGE = re.compile(r"(\d+)\s*[-\u2013]\s*(\d+)")


class Entry(NamedTuple):
    """One row of a code book. Dates are ISO text, and empty where there is no limit."""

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
    """Entries by code. A code has several if it was split, or withdrawn and brought back."""

    entries: dict[str, tuple[Entry, ...]]

    def title(self, code: str) -> str:
        """The title of a code or of a higher level, which may lie in a range such as 31-33."""
        listed = code if code in self.entries else self._range_of(code)
        return self.entries[listed][-1].title if listed else ""

    def is_retired(self, code: str, day: str) -> bool:
        """Whether the book lists a code, but not as valid on that day."""
        if code == UNCODABLE or code not in self.entries:
            return False
        return not any(entry.is_valid(day) for entry in self.entries[code])

    def is_reissued(self, code: str, day: str) -> bool:
        """Whether a code is in use on that day, though other codes took over an earlier meaning."""
        ended = (
            entry.replaced_by
            for entry in self.entries.get(code, ())
            if entry.valid_from <= day and not entry.is_valid(day)
        )
        return bool(set(ended) - {"", code}) and not self.is_retired(code, day)

    def successors(self, code: str, day: str) -> tuple[str, ...]:
        """The codes that stand for `code` on that day: itself, or all its replacements."""
        reached = [code]
        for candidate in reached:  # Each replacement is appended once, so a cycle ends.
            if self.is_retired(candidate, day):
                reached += [new for new in self._replacements(candidate, day) if new not in reached]
        return tuple(candidate for candidate in reached if not self.is_retired(candidate, day))

    def valid_codes(self, day: str, template: Template | None) -> set[str]:
        """The codes that a person or a rule may give on that day, the higher levels included.

        A level such as 110 is left out if the book has a code 0110, which a spreadsheet may have
        turned into it.
        """
        current = {code for code in self.entries if not self.is_retired(code, day)}
        lowest = current.intersection(self.classes((), template))
        ancestors = {
            ancestor for code in lowest for ancestor in _ancestors(code, template)
        } - self.entries.keys()
        unlisted = {ancestor for ancestor in ancestors if template or self._range_of(ancestor)}
        without_zeros = {code.lstrip("0") for code in lowest} - lowest
        return (current | unlisted) - without_zeros | {UNCODABLE}

    def classes(self, labels: Collection[str], template: Template | None) -> list[str]:
        """The listed codes that are at the level of the training labels.

        The others are titles only: ranges, codes that a longer code extends, and codes of a
        shape that no label has, such as 11-0000 among labels like 11-1011.00. Without labels,
        the commonest shape of the lowest level counts. Names, such as `letter` and `letterhead`,
        have levels only under a template.
        """
        named = [code for code in self.entries if not re.search(r"\d", code)]
        if template is None and len(named) > len(self.entries) / 2:
            return list(self.entries)
        known = {*self.entries, *labels}
        ancestors = {ancestor for code in known for ancestor in _ancestors(code, template)}
        shapes = {_shape(label, template) for label in labels if label != UNCODABLE}
        if not shapes:
            lowest = Counter(
                _shape(code, template) for code in self.entries if code not in ancestors
            )
            shapes = {shape for shape, _ in lowest.most_common(1)}
        return [
            code
            for code in self.entries
            if code in labels or (code not in ancestors and _shape(code, template) in shapes)
        ]

    def _replacements(self, code: str, day: str) -> list[str]:
        """The replacements from the code's latest period of validity that began by that day."""
        begun = [entry for entry in self.entries[code] if entry.valid_from <= day]
        latest = max((entry.valid_from for entry in begun), default="")
        named = (entry.replaced_by for entry in begun if entry.valid_from in ("", latest))
        return sorted(set(named) - {""})

    def _range_of(self, code: str) -> str | None:
        for listed, first, last in self._ranges:
            if code.isdigit() and len(first) == len(code) and first <= code <= last:
                return listed
        return None

    @cached_property
    def _ranges(self) -> list[tuple[str, str, str]]:
        """The entries such as 31-33, each with its two ends."""
        spans = filter(None, map(_RANGE.fullmatch, self.entries))
        return [(span[0], span[1], span[2]) for span in spans if len(span[1]) == len(span[2])]


def shape_of(code: str) -> str:
    """A code with 0 for each digit, and `a` for each run of letters."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", code))


def _shape(code: str, template: Template | None) -> object:
    if template is None:
        return shape_of(code)
    parts = template.split(code)
    return tuple(map(bool, parts)) if parts else code


def _ancestors(code: str, template: Template | None) -> list[str]:
    """The higher levels above a code."""
    parts = template.split(code) if template else None
    if template is None or parts is None:
        return [code[:end] for end in range(1, len(code))]
    cuts = range(1, sum(map(bool, parts)))
    return [template.merge(parts[:cut] + ("",) * (len(parts) - cut)) for cut in cuts]
