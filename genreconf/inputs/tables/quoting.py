"""Quotes in delimited text: where rows end, and how a quote within a field is escaped."""

import re

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel

_QUOTE, _BACKSLASH = ord('"'), ord("\\")
_SLICE = 1 << 18  # Bytes that are compared at a time, so that the result stays in the cache.
_PLACEHOLDER = b"\xff"  # A byte that UTF-8 never has.


class Block:
    """Whole lines, of which the first starts a row, and the offsets of their quotes."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        self.data, self.delimiter = data, delimiter
        self.bytes = np.frombuffer(data, np.uint8)
        starts = range(0, len(data), _SLICE) if b'"' in data else [len(data)]
        self.quotes = np.concatenate(
            [at + np.flatnonzero(self.bytes[at : at + _SLICE] == _QUOTE) for at in starts]
        )

    def end_of_regular_rows(self) -> int | None:
        """Where the last whole row ends, if every quote opens a field, closes one or is doubled."""
        is_edge = np.zeros(256, bool)
        is_edge[list(f'{self.delimiter}"\r\n'.encode())] = True
        if len(self.quotes) and not _are_at_edges(self.bytes, self.quotes, is_edge):
            return None
        end = len(self.data)
        while (before := int(self.quotes.searchsorted(end))) % 2:
            opened = self.quotes[before - 1]
            end = self.data.rfind(b"\n", 0, opened) + 1 or self.data.rfind(b"\r", 0, opened) + 1
        return end

    def escapes_by_backslash(self, is_spark_part: bool, is_last: bool) -> bool | None:
        """Whether the rows are in Spark's dialect, or None if only later rows can tell.

        The dialect in which their quotes are regular wins. If both are, the file's name decides.
        """
        if b"\\" not in self.data:
            return None
        precedes_quote = (self.bytes.take(self.quotes - 1, mode="clip") == _BACKSLASH).any()
        if not precedes_quote and not (is_spark_part and b"\\\\" in self.data):
            return None
        converted = Block(with_doubled_quotes(self.data, starts_quoted=False), self.delimiter)
        standard, escaped = self.end_of_regular_rows(), converted.end_of_regular_rows()
        if (standard is None) != (escaped is None):
            return standard is None
        if is_spark_part:
            return not re.search(rb'\w""', self.data)
        if standard in (None, len(self.data)):
            return False
        return True if is_last else None  # A quote is open, unless a backslash escapes another.


@kernel
def _are_at_edges(text: Array, quotes: Array, is_edge: Array) -> bool:
    """Whether the byte before each opening quote, and after each closing one, is in `is_edge`."""
    for number, offset in enumerate(quotes):
        outside = offset + 1 if number % 2 else offset - 1
        if 0 <= outside < len(text) and not is_edge[text[outside]]:
            return False
    return True


def with_doubled_quotes(data: bytes, starts_quoted: bool) -> bytes:
    r"""Standard CSV from Spark's, which writes `\"` and `\\` inside quotes."""
    doubled = data.replace(b"\\\\", _PLACEHOLDER).replace(b'\\"', b'""')
    if _PLACEHOLDER not in doubled:
        return doubled
    pieces = doubled.split(b'"')
    quoted = slice(0 if starts_quoted else 1, None, 2)
    pieces[quoted] = [piece.replace(_PLACEHOLDER, b"\\") for piece in pieces[quoted]]
    return b'"'.join(pieces).replace(_PLACEHOLDER, b"\\\\")
