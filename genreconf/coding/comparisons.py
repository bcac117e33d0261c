"""Conditions that compare numbers, such as `>250` or `10-49`."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from genreconf.arrays import Array, Matrix, row_numbers

DECIMAL_MARKS: Final = ".,"

_NUMBER = r"([-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)"
_BOUND = re.compile(rf"(<=|>=|=<|=>|<|>|=)\s*{_NUMBER}")
_AND = re.compile(r"\s*(?:and|&|[,;]|\s)\s*(?=[<>=])")
_RANGE = re.compile(rf"{_NUMBER}\s*(?:-|\.\.|to)\s*{_NUMBER}")
_OR_MORE = re.compile(rf"{_NUMBER}\s*\+")
_SIGNS = str.maketrans({"\u2264": "<=", "\u2265": ">=", "\u2013": "-", "\u2212": "-"})
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN_NUMBER = r"^-?\d{1,30}(\.(\d\d?|\d{4,30}))?$"  # It has one reading, which Arrow can make.
_LONGEST = 100  # Characters. A longer cell is neither a number nor a comparison.


@dataclass(frozen=True)
class Comparisons:
    """The cells of one column that compare numbers.

    Attributes:
        rules: The index of each such cell in the column.
        bounds: (comparisons, 2): the least and the greatest number that meets each comparison.
    """

    rules: Array
    bounds: Array

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Comparisons":
        """Parse a column's cells. An ambiguous comparison, such as `>1,000`, is left out."""
        readings = {cell: [interval(cell, mark) for mark in DECIMAL_MARKS] for cell in set(cells)}
        unambiguous = {cell: first for cell, (first, second) in readings.items() if first == second}
        rules = [rule for rule, cell in enumerate(cells) if unambiguous.get(cell)]
        bounds = np.array([unambiguous[cells[rule]] for rule in rules], np.float64).reshape(-1, 2)
        return cls(np.array(rules, np.int64), bounds)


def numbers_within(numbers: Array, bounds: Array, columns: Array, width: int) -> Matrix:
    """A (numbers, width) matrix, true in `columns[i]` for each number within `bounds[i]`."""
    order = np.argsort(numbers)  # NaN comes last, and so is in no interval.
    firsts = np.searchsorted(numbers[order], bounds[:, 0], "left")
    sizes = (np.searchsorted(numbers[order], bounds[:, 1], "right") - firsts).clip(min=0)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    intervals = row_numbers(starts)
    rows = order[np.arange(starts[-1]) - starts[intervals] + firsts[intervals]]
    entries = np.ones(len(rows), bool), (rows, columns[intervals])
    return sparse.csr_array(entries, shape=(len(numbers), width))


def numbers_in(values: pa.Array, decimal_mark: str) -> Array:
    """Parse each value as `number` does. Arrow parses the plain ones, which is faster."""
    is_plain = pc.match_substring_regex(values, _PLAIN_NUMBER)
    numbers = np.array(pc.if_else(is_plain, values, "nan").cast(pa.float64()))
    others = np.flatnonzero(pc.invert(is_plain))
    numbers[others] = [number(text, decimal_mark) for text in values.take(others).to_pylist()]
    return numbers


def may_have_two_readings(values: pa.Array) -> Array:
    """Which values have a mark before exactly three digits, as 1,200 has."""
    return np.asarray(pc.match_substring_regex(values, r"\pN\pP\pN{3}(\PN|$)").fill_null(False))


def number(text: str, decimal_mark: str) -> float:
    """The number in a text, or NaN. `decimal_mark` matters only where both fit, as in 1,200."""
    text = _plain(text)
    for mark in decimal_mark, *DECIMAL_MARKS:
        if len(text) <= _LONGEST and _WRITTEN_WITH[mark].fullmatch(text):
            return float(re.sub(rf"[^\de{mark}+-]", "", text).replace(mark, "."))
    return math.nan


def interval(cell: str, decimal_mark: str) -> tuple[float, float] | None:
    """The least and the greatest number that meets a condition, or None if it compares none."""
    least, greatest = -math.inf, math.inf
    bounds = [(sign, number(text, decimal_mark)) for sign, text in _bounds(_plain(cell))]
    if not bounds or any(math.isnan(limit) for _, limit in bounds):
        return None
    for sign, limit in bounds:
        if "<" not in sign:
            least = max(least, limit if "=" in sign else math.nextafter(limit, math.inf))
        if ">" not in sign:
            greatest = min(greatest, limit if "=" in sign else math.nextafter(limit, -math.inf))
    return least, greatest


def _bounds(cell: str) -> list[tuple[str, str]]:
    """Each sign of a comparison, with the text of its number."""
    if len(cell) > _LONGEST:
        return []
    if ends := _RANGE.fullmatch(cell):
        return [(">=", ends[1]), ("<=", ends[2])]
    if start := _OR_MORE.fullmatch(cell):
        return [(">=", start[1])]
    parts = [_BOUND.fullmatch(part) for part in _AND.split(cell)]
    return [(part[1], part[2]) for part in parts if part] if all(parts) else []


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_SIGNS).strip().lower()
