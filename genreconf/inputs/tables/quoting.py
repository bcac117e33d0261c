"""Quotes in delimited text: where rows end, which quotes are stray, and how they are escaped."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from genreconf.arrays import Array

_QUOTE, _SPACE = ord('"'), ord(" ")
_NO_TEXT = b"\xff"  # A byte that UTF-8 never has.

# So many lines with the header's number of fields are no accident. With one column any line fits.
_MANY_LINES, _MANY_SINGLE_CELLS = 5, 30
_NEARLY_ALL = 0.9


class Span(Enum):
    """What the lines are that a pair of quotes runs over."""

    ONE_RECORD = auto()
    RECORDS = auto()
    AMBIGUOUS = auto()


def end_of_regular_rows(data: bytes, delimiter: str) -> int | None:
    """Where the last whole row ends, if every quote opens a field, closes one or is doubled."""
    if b'"' not in data:
        return len(data)
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{delimiter}"\r\n'.encode())] = True
    outside = text.take(quotes[0::2] - 1, mode="clip"), text.take(quotes[1::2] + 1, mode="clip")
    if not all(is_edge.take(neighbours).all() for neighbours in outside):
        return None
    end = len(data)
    while (before := int(np.searchsorted(quotes, end))) % 2:
        opened = quotes[before - 1]
        end = data.rfind(b"\n", 0, opened) + 1 or data.rfind(b"\r", 0, opened) + 1
    return end


def judge_span(lines: Sequence[str], cells: Sequence[str], delimiter: str, width: int) -> Span:
    """Whether `lines`, which quotes join into one row of `cells`, are records in their own right.

    A line fits if it has the header's `width`. A comma before a space is taken for punctuation.
    """
    filled = [line.rstrip("\r\n") for line in lines if line.strip()]
    rows = [re.split(f"{re.escape(delimiter)}(?! )", line) for line in filled]
    fits = [len(row) >= width and not any(row[width:]) for row in rows]
    if width == 1:
        is_list = sum(delimiter not in line for line in filled) >= _NEARLY_ALL * len(lines)
        return Span.AMBIGUOUS if is_list and len(rows) >= _MANY_SINGLE_CELLS else Span.ONE_RECORD
    if len(cells) < width or any(cells[width:]):  # As one record they would be malformed.
        return Span.RECORDS if any(fits[1:]) else Span.ONE_RECORD
    if sum(fits) >= _MANY_LINES:
        if fits[0] and fits[-1] and sum(fits) > len(fits) / 2:
            return Span.RECORDS
        return Span.AMBIGUOUS if sum(fits) >= _NEARLY_ALL * len(fits) else Span.ONE_RECORD
    if not all(fits):
        return Span.ONE_RECORD
    # A few lines may fit by accident, so their other cells must also look like the row's own.
    others = [at for at in range(width) if not re.search("[\r\n]", cells[at])]
    if any(sum(_look(row[at]) != _look(cells[at]) for at in others) > width // 4 for row in rows):
        return Span.ONE_RECORD
    return Span.RECORDS if any(_look(cells[at]) == "code" for at in others) else Span.AMBIGUOUS


def _look(cell: str) -> str:
    return "code" if re.fullmatch(r"\S*\d\S*", cell) else "words" if cell else "empty"


def rows_worth_judging(data: bytes, end: int, rows: int, delimiter: str, width: int) -> list[bytes]:
    """Of the regular `rows` before `end`, a few that include all whose lines may be records."""
    text = np.frombuffer(data, np.uint8, end)
    is_break = text == ord("\n" if b"\n" in data else "\r")
    if np.count_nonzero(is_break[:-1]) < rows:
        return []
    breaks = np.append(np.flatnonzero(is_break[:-1]), end - 1)
    last_lines = np.flatnonzero(_is_outside(breaks, np.flatnonzero(text == _QUOTE)))
    ends, lines = breaks[last_lines] + 1, np.diff(last_lines, prepend=-1)
    marks = np.flatnonzero(text == ord(delimiter))
    marks = marks[text.take(marks + 1, mode="clip") != _SPACE]
    fitting = np.diff(np.searchsorted(marks, ends), prepend=0) / max(width - 1, 1)
    # At least two lines would have to fit, and a third of all, since some may be empty.
    enough = lines >= _MANY_SINGLE_CELLS if width == 1 else fitting >= np.maximum(2, lines / 3)
    starts = np.append(0, ends[:-1])
    return [data[starts[at] : ends[at]] for at in np.flatnonzero(enough & (lines > 1))]


def _is_outside(places: Array, quotes: Array) -> Array:
    """Whether an even number of quotes comes up to each place."""
    return np.bincount(np.searchsorted(places, quotes), minlength=len(places)).cumsum() % 2 == 0


def with_doubled_quotes(block: bytes, starts_quoted: bool) -> bytes:
    r"""Standard CSV from Spark's, which writes `\"` and `\\` inside quotes."""
    doubled = block.replace(b"\\\\", _NO_TEXT).replace(b'\\"', b'""')
    if _NO_TEXT not in doubled:
        return doubled
    pieces = doubled.split(b'"')
    quoted = slice(0 if starts_quoted else 1, None, 2)
    pieces[quoted] = [piece.replace(_NO_TEXT, b"\\") for piece in pieces[quoted]]
    return b'"'.join(pieces).replace(_NO_TEXT, b"\\\\")


def escapes_by_backslash(
    data: bytes, delimiter: str, is_spark_part: bool, last: bool
) -> bool | None:
    """Whether rows are in Spark's dialect, or None if only later ones can tell.

    The dialect in which their quotes are regular wins. If both are, the file's name decides.
    """
    if b"\\" not in data or not (b'\\"' in data or (is_spark_part and b"\\\\" in data)):
        return None
    standard = end_of_regular_rows(data, delimiter)
    escaped = end_of_regular_rows(with_doubled_quotes(data, starts_quoted=False), delimiter)
    if (standard is None) != (escaped is None):
        return standard is None
    if is_spark_part:
        return not re.search(rb'\w""', data)
    if standard in (None, len(data)):
        return False
    return True if last else None  # A quote is open, unless the backslash before it escapes it.
