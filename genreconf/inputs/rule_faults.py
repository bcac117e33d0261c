"""What is wrong with the cells of a file of rules."""

import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.comparisons import DECIMAL_MARKS, interval
from genreconf.coding.rules import REVIEW, Rules, has_words

Fault: TypeAlias = tuple[int | np.integer, str]
"""A rule's number, and what is wrong with it."""

_FAULTS_SHOWN = 20
_LIKE_A_CODE = re.compile(r"[\d.]+-[\d.]+")  # Such as 2020-01, which is no range.
_LIKE_A_COMPARISON = re.compile(r"([<>=\u2260\u2264\u2265]|!=)[^*]*")
_AS_TEXT = "To match this very text, put * after it."


def faulty_cells(rules: Rules, unreadable: pa.Array) -> list[Fault]:
    """Rows that cannot be read, and rules that would decide other records than were meant."""
    faults: list[Fault] = [
        (rule, f"the row cannot be read ({unreadable[rule]}).")
        for rule in np.flatnonzero(pc.not_equal(unreadable, ""))
    ]
    is_blank = np.all(
        [pc.equal(cells, "") for cells in (rules.texts, *rules.conditions.values())], 0
    )
    faults += [
        (rule, "it has no text and no condition. Write * for any text, or ? for one without words.")
        for rule in np.flatnonzero(is_blank)
    ]
    faults += [
        (rule, "its empty text could mean that of the row above. Repeat that, or write * for any.")
        for rule in _may_continue_row_above(rules)
    ]
    starred = np.flatnonzero(pc.match_substring_regex(rules.texts, r".\*|\*."))
    faults += [
        (rule, "it has * but no words. Write * alone for any text, or ? for one without words.")
        for rule in starred[~has_words(rules.texts.take(starred))]
    ]
    return faults + _in_conditions(rules, _faulty_comparison)


def doubtful_conditions(rules: Rules) -> list[Fault]:
    """Conditions that look like comparisons but that no number meets. They may be names."""
    return _in_conditions(rules, _doubtful_comparison)


def format_faults(rules: Rules, faults: list[Fault]) -> str:
    """The first fault of each rule, with its row."""
    first_of_each = sorted(dict(reversed(faults)).items())
    lines = [
        f"  row {rules.rows[rule]:,} ({rules.texts[rule].as_py()[:60]!r}): {fault}"
        for rule, fault in first_of_each[:_FAULTS_SHOWN]
    ]
    if more := len(first_of_each) - len(lines):
        lines.append(f"  and {more:,} more.")
    return "\n".join(lines)


def _may_continue_row_above(rules: Rules) -> Array:
    """The rules whose empty text could stand for the words in the row above.

    Below a rule without conditions, an empty text is taken for any text if the other reading would
    only repeat that rule, or if the rule gives no code but sends its records to a person.
    """
    below = np.flatnonzero(pc.equal(rules.texts[1:], "")) + 1
    below = below[has_words(rules.texts.take(below - 1))]
    codes, codes_above = rules.codes.take(below), rules.codes.take(below - 1)
    is_doubtful = np.array(pc.and_(pc.not_equal(codes, REVIEW), pc.not_equal(codes, codes_above)))
    for cells in rules.conditions.values():
        is_doubtful |= np.asarray(pc.not_equal(cells.take(below - 1), ""))
    return below[is_doubtful]


def _in_conditions(rules: Rules, fault_of: Callable[[str], str | None]) -> list[Fault]:
    faults: list[Fault] = []
    for name, column in rules.conditions.items():
        cells = column.to_pylist()
        by_cell = {cell: fault_of(cell) for cell in set(cells)}
        faults += [
            (rule, f"{cell!r} under {name} {by_cell[cell]}")
            for rule, cell in enumerate(cells)
            if by_cell[cell]
        ]
    return faults


def _faulty_comparison(cell: str) -> str | None:
    with_point, with_comma = (interval(cell, mark) for mark in DECIMAL_MARKS)
    if with_point != with_comma:
        return f"has two readings. Write a thousand as 1000, and a fraction as 1.5. {_AS_TEXT}"
    if with_point and with_point[0] > with_point[1] and not _LIKE_A_CODE.fullmatch(cell):
        return f"is met by no number. Correct its limits. {_AS_TEXT}"
    return None


def _doubtful_comparison(cell: str) -> str | None:
    bounds = interval(cell, DECIMAL_MARKS[0])
    if bounds[0] > bounds[1] if bounds else _LIKE_A_COMPARISON.fullmatch(cell):
        return "is met by no number, but only by this very text. Compare as in >250 or 10-49."
    return None
