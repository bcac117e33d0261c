"""How a code divides into subclasses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.errors import UserError, did_you_mean

MAX_PARTS: Final = 16

_FIELD = re.compile(r"\{([^\W\d][\w-]*)(?::([1-9]\d{0,2}))?\}")
_EXAMPLE = "Write it like '{major:2}-{minor:1}{rest}'."


@dataclass(frozen=True)
class Template:
    """`{name:N}` is N characters, and `{name}` runs to the next literal or to the end."""

    text: str

    def __post_init__(self) -> None:
        literals = self._pieces[::3]
        if not self.names or any(brace in "".join(literals) for brace in "{}"):
            raise UserError(f"--parts {self.text!r} is not a template. {_EXAMPLE}")
        if len(set(self.names)) < len(self.names) or len(self.names) > MAX_PARTS:
            raise UserError(f"--parts needs at most {MAX_PARTS} parts, each with its own name.")
        for name, width, after in zip(self.names[:-1], self.widths, literals[1:], strict=False):
            if width is None and not after:
                raise UserError(
                    f"--parts does not say where {{{name}}} ends. "
                    f"Give it a width, as in {{{name}:2}}, or put a separator after it."
                )

    @property
    def names(self) -> list[str]:
        """The parts' names, in the order of the code."""
        return self._pieces[1::3]

    def split(self, code: str) -> tuple[str, ...] | None:
        """A code's parts, the trailing ones empty if it lacks them; None if it does not fit."""
        match = self._pattern.fullmatch(code)
        return match.groups("") if match else None

    def merge(self, values: Sequence[str]) -> str:
        """The code with these parts: the inverse of `split`."""
        return "".join(self.written(values))

    def written(self, values: Sequence[str]) -> list[str]:
        """Each part with its literals, or nothing for an empty one."""
        *before, closing = self._pieces[::3]
        pieces = [value and mark + value for mark, value in zip(before, values, strict=True)]
        return [*pieces[:-1], pieces[-1] and pieces[-1] + closing]

    def positions(self, names: Sequence[str]) -> tuple[int, ...]:
        """The indices of the named parts, followed by those of the other parts."""
        for name in names:
            if name not in self.names:
                raise UserError(
                    f"--order names {name!r}, but the parts are {', '.join(self.names)}."
                    + did_you_mean(name, self.names)
                )
        return tuple(map(self.names.index, dict.fromkeys([*names, *self.names])))

    @cached_property
    def _pieces(self) -> list[str]:
        return _FIELD.split(self.text)

    @property
    def widths(self) -> list[str | None]:
        """Each part's number of characters, or None if that varies."""
        return list(self._pieces[2::3])

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        literals = [re.escape(literal) for literal in self._pieces[::3]]
        # A fixed-width part holds no separator: that is how `-0004` stands out among `6031-1`.
        separators = "".join(re.findall(r"\W", "".join(self._pieces[::3])))
        fixed = f"[^{re.escape(separators)}]" if separators else r"(?:(?!^-).)"
        pattern = literals[-1]
        for index, width in reversed(list(enumerate(self.widths))):
            after = literals[index + 1]
            free = f"(?:(?!{after}).)+" if after else ".+"
            value = f"{fixed}{{{width}}}" if width else free
            pattern = f"{literals[index]}({value}){pattern}"
            if index:
                pattern = f"(?:{pattern})?"
        return re.compile(pattern, re.DOTALL)


@dataclass(frozen=True)
class Subclasses:
    """The parts of some codes. Each part of a `special` code, which does not fit, is that code."""

    template: Template
    codes: Sequence[str]

    @cached_property
    def special(self) -> list[str]:
        """The codes that do not fit the template."""
        return [code for code in self.codes if self.template.split(code) is None]

    @cached_property
    def values(self) -> list[tuple[str, ...]]:
        """Each code's parts."""
        count = len(self.template.names)
        return [self.template.split(code) or (code,) * count for code in self.codes]

    @cached_property
    def numbers(self) -> Array:
        """An array of shape (codes, parts), with each part's values numbered from 0."""
        special = set(self.special)
        marks = np.array(["!" if code in special else " " for code in self.codes], object)
        columns = (marks + np.array(column, object) for column in zip(*self.values, strict=True))
        return np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])

    def require_fit(self) -> None:
        """Refuse a template that most codes do not fit."""
        if 2 * len(self.special) > len(self.codes):
            raise UserError(
                f"{len(self.special):,} of {len(self.codes):,} codes do not fit --parts "
                f"{self.template.text!r}, for example {self.special[0]!r}. Correct the template."
            )

    def masked(self, codes: Array, shown: Array) -> pa.Array:
        """Codes with `?` for each character of a hidden part, or one `?` if its width varies.

        `shown` is a mask of shape (codes, parts). A special code becomes "".
        """
        indices = 2 * codes + np.ascontiguousarray(shown.T)
        pieces = (
            texts.take(part_indices)
            for texts, part_indices in zip(self._written, indices, strict=True)
        )
        return pc.binary_join_element_wise(*pieces, "")

    @cached_property
    def _written(self) -> list[pa.Array]:
        """For each part, how every code writes it: hidden, and then shown."""
        hidden = self.template.written(["?" * int(width or 1) for width in self.template.widths])
        blank, special = [""] * len(hidden), set(self.special)
        rows = []
        for code, values in zip(self.codes, self.values, strict=True):
            rows += [blank, blank] if code in special else [hidden, self.template.written(values)]
        return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]


def groups_of(numbers: Array, parts: Sequence[int]) -> Array:
    """Number the codes so that those which agree on `parts` have the same number."""
    groups = np.zeros(len(numbers), np.int64)
    for part in parts:
        groups = np.unique(groups * len(numbers) + numbers[:, part], return_inverse=True)[1]
    return groups
