"""Whether lines that a pair of quotes runs over are one record, or records with stray quotes."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import compress

import numpy as np

from genreconf.arrays import Array
from genreconf.inputs.tables.quoting import Block
from genreconf.kernels import kernel

_MANY_LINES = 5  # This many lines with the header's number of fields are no accident.
_MANY_SINGLE_CELLS = 30  # With one column any line fits, so it takes more.
_NEARLY_ALL = 0.9

_CODE = re.compile(r"\S*\d\S*")
_SPACE = ord(" ")


class Span(Enum):
    """How to read a span: the lines from an opening quote to its closing quote."""

    ONE_RECORD = auto()
    RECORDS = auto()
    AMBIGUOUS = auto()


def has_library_quoting(head: bytes, delimiter: str) -> bool:
    """Whether a file of one column starts as if a CSV library wrote it, and not a person.

    A library quotes each field that has a delimiter or a quote, and may quote the header.
    """
    fields = re.findall(rb'"(?:[^"]++|"")*+"', head)
    needing_quotes = [text for text in fields if delimiter.encode() in text or b'"' in text[1:-1]]
    return head.startswith(b'"') or len(needing_quotes) > 1


def classify_one_column_span(lines: Sequence[str], delimiter: str, escapes_quotes: bool) -> Span:
    """Like `classify_span`, for a file of one column, in which any line could be a record."""
    if lines[-1].endswith("\r\n") and not lines[0].endswith("\r\n"):
        return Span.ONE_RECORD  # Excel ends a row with CR LF, and a line within a cell with LF.
    are_ditto_marks = lines[0].strip() == lines[-1].strip() == '"'
    plain_lines = sum(not line.isspace() and delimiter not in line for line in lines)
    is_long_list = plain_lines >= max(_MANY_SINGLE_CELLS, _NEARLY_ALL * len(lines))
    is_record = escapes_quotes and not are_ditto_marks and not is_long_list
    return Span.ONE_RECORD if is_record else Span.AMBIGUOUS


def classify_span(lines: Sequence[str], cells: Sequence[str], delimiter: str, width: int) -> Span:
    """Whether `lines`, which quotes join into one row of `cells`, are separate records.

    A line fits if it has the header's `width`. A comma before a space is taken for punctuation.
    """
    filled = [line.rstrip("\r\n") for line in lines if not line.isspace()]
    rows = [line.replace(delimiter + " ", " ").split(delimiter) for line in filled]
    fits = [len(row) >= width and not any(row[width:]) and not _is_clause(row) for row in rows]
    if len(cells) < width or any(cells[width:]):  # As one record they would be malformed.
        return Span.RECORDS if any(fits[1:]) else Span.ONE_RECORD
    if sum(fits) <= len(fits) / 2 or not (all(fits) or any(fits[1:-1])):
        return Span.ONE_RECORD
    are_many, ends_fit = sum(fits) >= _MANY_LINES, fits[0] and fits[-1]
    # A few lines may fit by accident, so their other cells must be of the row's kinds too.
    kinds = {at: _cell_kind(cells[at]) for at in range(width) if not re.search("[\r\n]", cells[at])}
    are_alike = all(
        sum(_cell_kind(row[at]) != kind for at, kind in kinds.items()) <= width // 4
        for row in compress(rows, fits)
    )
    if ends_fit and (are_many or (are_alike and "code" in kinds.values())):
        return Span.RECORDS
    if are_alike or (are_many and sum(fits) >= _NEARLY_ALL * len(fits)):
        return Span.AMBIGUOUS
    return Span.ONE_RECORD


def _cell_kind(cell: str) -> str:
    return "code" if _CODE.fullmatch(cell) else "words" if cell else "empty"


def _is_clause(row: Sequence[str]) -> bool:
    """Whether a line is prose that breaks off after a comma."""
    return len(row) == 2 and not row[1] and _cell_kind(row[0]) == "words"


def suspect_spans(
    block: Block, end: int, rows: int, width: int, escapes_quotes: bool
) -> Iterator[bytes]:
    """The whole lines of each field that may join records, in the regular `rows` before `end`."""
    data, text, quotes = block.data, block.bytes[:end], block.quotes
    line_end = ord("\n" if b"\n" in data else "\r")
    # Where quotes are many, it is quicker to see first whether any row has several lines.
    if not len(quotes) or (len(quotes) > rows and np.count_nonzero(text[:-1] == line_end) < rows):
        return
    quotes = quotes[: quotes.searchsorted(end)]
    fields = _multiline_fields(text, quotes, np.uint8(line_end), np.uint8(ord(block.delimiter)))
    starts, ends, breaks, delimiters = fields.T
    # Half of the lines at least would have to fit.
    is_suspect = delimiters >= (width - 1) * np.maximum(breaks // 2, 1)
    if width == 1 and escapes_quotes:
        is_suspect = (breaks + 1 >= _MANY_SINGLE_CELLS) | (text[ends - 1] == line_end)
    for start, stop in zip(starts[is_suspect], ends[is_suspect], strict=True):
        yield data[data.rfind(line_end, 0, start) + 1 : data.find(line_end, stop) + 1 or end]


@kernel
def _multiline_fields(text: Array, quotes: Array, line_end: np.uint8, delimiter: np.uint8) -> Array:
    """The quoted fields that hold line breaks, as (fields, 4).

    A row has a field's start and end, its line breaks, and its delimiters that no space follows.
    """
    fields = np.empty((len(quotes) // 2, 4), np.int64)
    count, first = 0, 0
    for last in range(1, len(quotes), 2):
        if last + 1 < len(quotes) and quotes[last + 1] == quotes[last] + 1:
            continue  # A doubled quote.
        start, end, first = quotes[first], quotes[last], last + 1
        breaks, delimiters = np.int32(0), np.int32(0)
        for at in range(np.uint64(start), np.uint64(end)):
            breaks = np.int32(breaks + (text[at] == line_end))
            is_separator = (text[at] == delimiter) & (text[at + np.uint64(1)] != _SPACE)
            delimiters = np.int32(delimiters + is_separator)
        if breaks:
            fields[count, 0], fields[count, 1] = start, end
            fields[count, 2], fields[count, 3] = breaks, delimiters
            count += 1
    return fields[:count]
