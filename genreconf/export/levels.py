"""The levels of the classification at which totals are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from genreconf.arrays import Array
from genreconf.coding.levels import Level
from genreconf.coding.parts import Template
from genreconf.review.decisions import UNDECIDED


@dataclass(frozen=True)
class Levels:
    """A level is known by its depth: the number of leading parts that its classes have.

    Attributes:
        parts: The subclasses that get totals, from the top down.
        code_depth: The depth of the final file's codes. Whole codes lie below the last part.
    """

    template: Template | None = None
    parts: Sequence[str] = ()
    code_depth: int = 1

    @classmethod
    def of(cls, parts: str | None, level: Level | None = None) -> "Levels":
        """The levels of a `--parts` template, down to any `--level`."""
        template = Template(parts) if parts else None
        names = template.names if template else []
        if not level:
            return cls(template, names, len(names) + 1)
        return cls(template, names[: level.depth], level.depth)

    @property
    def depths(self) -> list[tuple[str, int]]:
        """The name and the depth of each level, in the order of `totals.csv`."""
        return [("code", self.code_depth), *((name, n + 1) for n, name in enumerate(self.parts))]

    def classes(self, codes: Sequence[str], depth: int) -> tuple[list[str], Array]:
        """The classes at a depth, with the undecided last, and the place of each code's class."""
        heads = [_heads(self.template, code)[depth - 1] for code in codes]
        names = [*sorted(set(heads) - {UNDECIDED}), UNDECIDED]
        places = {name: place for place, name in enumerate(names)}
        return names, np.array([places[head] for head in heads], np.int64)

    def shared_depths(self, codes: Sequence[str], first: Array, second: Array) -> Array:
        """For pairs of places in `codes`, the depth down to which both are in the same class."""
        shared = np.zeros(len(first), np.int8)
        for depth in range(1, len(self.parts) + 1):
            _, places = self.classes(codes, depth)
            shared += places[first] == places[second]
        return shared


@lru_cache(maxsize=1 << 16)
def _heads(template: Template | None, code: str) -> list[str]:
    """A code down to each of its parts, and then whole. A special code is whole at every depth."""
    if not template:
        return [code]
    count = len(template.names)
    if code == UNDECIDED:
        return [code] * (count + 1)
    return [*(Level(template, depth).cut(code) for depth in range(1, count + 1)), code]
