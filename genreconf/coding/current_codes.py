"""What a model's classes stand for on one day, after a crosswalk and a newer code book."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE, Codebook
from genreconf.coding.crosswalk import NEW, OLD, Crosswalk
from genreconf.coding.levels import Level
from genreconf.coding.parts import Template
from genreconf.kernels import kernel

SUGGESTIONS: Final = 5


@dataclass(frozen=True)
class CurrentCodes:
    """A class with one successor is answered under that code. One with more or none is retired.

    Arrays have one entry more than there are classes, for "no answer", which is -1.

    Attributes:
        book: The code book in force.
        crosswalk: The conversion to the edition in force.
        edition: The edition of the classes. It is unstated only if no class is a reused code.
        unlisted: Classes that the model's code book lacked. They are suggested all the same.
        level: The level to which all codes are cut, if any.
    """

    classes: Sequence[str]
    day: str
    book: Codebook | None = None
    parts: str | None = None
    crosswalk: Crosswalk | None = None
    edition: str = NEW
    unlisted: frozenset[str] = frozenset()
    level: Level | None = None

    def of_class(self, code: str) -> tuple[str, ...]:
        """The codes that stand for one of the model's classes."""
        return self._cut(self._in_book((code,) if self.edition == NEW else self._converted(code)))

    def of_rule(self, code: str, edition: str) -> tuple[str, ...]:
        """The valid codes that stand for the code of a rule, which is in that edition."""
        if edition != OLD and code in self._valid:
            return self._cut((code,))
        successors = self._in_book((code,) if edition == NEW else self._converted(code))
        return self._cut(successors) if self._valid.issuperset(successors) else ()

    @property
    def are_old(self) -> bool:
        """Whether the crosswalk changes any of the classes."""
        return self.edition != NEW and any(
            self._converted(code) != (code,) for code in self.classes
        )

    @cached_property
    def answers(self) -> pa.Array:
        """The code under which each class is answered."""
        pairs = zip(self._codes, self._successors, self.is_retired, strict=False)
        return pa.array([*(code if retired else new[0] for code, new, retired in pairs), ""])

    @cached_property
    def titles(self) -> pa.Array:
        """The titles of the answers."""
        assert self.book is not None
        return pa.array(map(self.book.title, self.answers.to_pylist()))

    @cached_property
    def is_retired(self) -> Array:
        """The classes that no single valid code stands for."""
        has_successor = (len(new) == 1 and new[0] in self._valid for new in self._successors)
        return ~np.array([*has_successor, True])

    @cached_property
    def is_unlisted(self) -> Array:
        """Those of the retired classes that never were valid."""
        return self.is_retired & [*(code in self.unlisted for code in self.classes), False]

    @cached_property
    def is_changed(self) -> Array:
        """The classes that do not stand for themselves."""
        pairs = zip(self._codes, self._successors, strict=True)
        return np.array([*(new != (code,) for code, new in pairs), False])

    def suggestions(self, ranked: Array) -> pa.Array:
        """The best distinct current codes for `ranked` classes of shape (records, candidates)."""
        codes, successors = self._successor_numbers
        offsets, numbers = _first_distinct(ranked, successors)
        return pa.ListArray.from_arrays(offsets, codes.take(numbers))

    def _cut(self, codes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.level.cut, codes))) if self.level else codes

    @cached_property
    def _codes(self) -> Sequence[str]:
        return [*map(self.level.cut, self.classes)] if self.level else self.classes

    def _converted(self, code: str) -> tuple[str, ...]:
        return self.crosswalk.successors(code) if self.crosswalk else (code,)

    def _in_book(self, codes: tuple[str, ...]) -> tuple[str, ...]:
        """Replacements for the retired codes, and nothing for those that the book lacks."""
        if self.book is None:
            return codes
        listed = (
            code
            for code in codes
            if code in self._valid or code in self.book.entries or code in self.unlisted
        )
        successors = (new for code in listed for new in self.book.successors(code, self.day))
        return tuple(dict.fromkeys(successors))

    @cached_property
    def _valid(self) -> set[str]:
        if self.book:
            valid = self.book.valid_codes(self.day, Template(self.parts) if self.parts else None)
        else:
            new_codes = self.crosswalk.new_codes if self.crosswalk else set()
            classes = [self.classes] if self.edition == NEW else map(self._converted, self.classes)
            valid = {UNCODABLE, *new_codes}.union(*classes)
        return valid | self.level.heads(valid) if self.level else valid

    @cached_property
    def _successors(self) -> list[tuple[str, ...]]:
        return [self.of_class(code) for code in self.classes]

    @cached_property
    def _successor_numbers(self) -> tuple[pa.Array, Array]:
        """The distinct successors, and (classes + 1, width) indices into them, padded with -1."""
        code_numbers: dict[str, int] = {}
        width = min(max(1, *map(len, self._successors)), SUGGESTIONS)
        numbers = np.full((len(self.classes) + 1, width), -1, np.int32)
        for row, successors in enumerate(self._successors):
            for column, code in enumerate(successors[:width]):
                numbers[row, column] = code_numbers.setdefault(code, len(code_numbers))
        return pa.array(list(code_numbers), pa.string()), numbers


@kernel
def _first_distinct(ranked: Array, successors: Array) -> tuple[Array, Array]:
    """The first few different successors of each row's classes, as offsets and numbers."""
    offsets = np.zeros(len(ranked) + 1, np.int32)
    numbers, end = np.empty(len(ranked) * SUGGESTIONS, np.int32), 0
    for row in range(len(ranked)):
        first = end
        for rank in range(ranked.shape[1]):
            for column in range(successors.shape[1]):
                number = successors[ranked[row, rank], column]
                is_wanted = number >= 0 and end - first < SUGGESTIONS
                for earlier in range(first, end if is_wanted else first):
                    is_wanted &= numbers[earlier] != number
                if is_wanted:
                    numbers[end] = number
                    end += 1
        offsets[row + 1] = end
    return offsets, numbers[:end]
