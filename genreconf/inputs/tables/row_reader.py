"""Delimited text row by row, so that a stray quote costs its own line and no other."""

import csv
from collections.abc import Iterator
from typing import Self, TypeAlias

from genreconf.errors import UserError
from genreconf.inputs.tables.base import MAX_ROW
from genreconf.inputs.tables.dialect import Dialect, lines_of
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.stray_quotes import Span

Row: TypeAlias = tuple[list[str], str | None]
"""A row's cells, and the reason for rejecting it or None."""


class AmbiguousQuotesError(Exception):
    """Quotes join `lines` that could be one record or several."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def user_error(self, blocks: Lines) -> UserError:
        """The message for users. The file is read again to find the line."""
        text, where, previous = "".join(self.lines).encode(), str(blocks.file), b""
        for block in blocks:
            if (start := (previous + block).find(text)) >= 0:
                first = blocks.line_at(blocks.offset - len(previous) + start)
                where += f", lines {first:,} to {first + len(self.lines) - 1:,}"
                break
            previous = (previous + block)[-len(text) :]
        return UserError(
            f"{where}: quotes join the lines from {self.lines[0].strip()[:60]!r} to "
            f"{self.lines[-1].strip()[-60:]!r}, which could be one record or several. Remove the "
            "quotes if they are stray. If not, remove the line breaks, or save it as .xlsx or "
            ".parquet."
        )


class RowReader:
    """Reads the rows of a block. Unless `is_last`, a quote may close in the next block."""

    def __init__(self, data: bytes, dialect: Dialect, is_last: bool) -> None:
        self._lines = list(lines_of(data))
        self._dialect, self._is_last = dialect, is_last
        self._position, self._reached_end = 0, False
        self._joined_lines = 0  # Lines in records that clearly have line breaks.
        self._ambiguous: list[list[str]] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        """The next line, for Python's reader."""
        if self._position == len(self._lines):
            self._reached_end = True
            raise StopIteration
        self._position += 1
        return self._lines[self._position - 1]

    def unread_bytes(self) -> int:
        """The length of the lines that `rows` has left for the next block."""
        return len("".join(self._lines[self._position :]).encode())

    def rows(self) -> Iterator[Row]:
        """The rows. Every line is in one of them, or is left for the next block."""
        reader = self._dialect.reader(self, strict=True)
        while (start := self._position) < len(self._lines):
            self._reached_end = False
            try:
                cells = next(reader)
            except csv.Error:
                if self._reached_end and not self._is_last and not self._is_runaway_quote(start):
                    self._position = start
                    break
            else:
                if self._position == start + 1 or self._is_one_record(start, cells):
                    yield cells, None
                    continue
            # The last of several lines is read again, since its quote may open a valid field.
            self._position = max(self._position - 1, start + 1)
            yield from map(self._parse_line, self._lines[start : self._position])
        # If most multi-line spans are clearly single records, the ambiguous ones are too.
        if sum(map(len, self._ambiguous)) > self._joined_lines:
            raise AmbiguousQuotesError(self._ambiguous[0])

    def _is_one_record(self, start: int, cells: list[str]) -> bool:
        lines = self._lines[start : self._position]
        span = self._dialect.classify_lines(lines, cells)
        if span is Span.AMBIGUOUS:
            self._ambiguous.append(lines)
        elif span is Span.ONE_RECORD:
            self._joined_lines += len(lines)
        return span is not Span.RECORDS

    def _is_runaway_quote(self, start: int) -> bool:
        """Whether an open quote has run past the limit of a row, over lines that are records."""
        lines = self._lines[start:]
        is_long = len("".join(lines).encode()) > MAX_ROW
        return is_long and self._dialect.classify_lines(lines, cells=[]) is Span.RECORDS

    def _parse_line(self, line: str) -> Row:
        """One line as a row. Between tabs, a quote that does not close is part of the text."""
        cells = next(self._dialect.reader([line.rstrip("\r\n") + "\n"]))
        if not cells or not cells[-1].endswith("\n"):
            return cells, None
        as_typed = line.rstrip("\r\n").split(self._dialect.delimiter)
        return as_typed, None if self._dialect.delimiter == "\t" else "unclosed_quote"
