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
"""Cells, and why they are rejected, if they are."""


class AmbiguousQuotesError(Exception):
    """Quotes join `lines` that could be one record or several."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def refusal(self, blocks: Lines) -> UserError:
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
    """The rows of a block. Unless it is the `last`, a quote may close in the next one."""

    def __init__(self, data: bytes, dialect: Dialect, last: bool) -> None:
        self._lines = list(lines_of(data))
        self._dialect, self._last = dialect, last
        self._at, self._ran_out = 0, False
        self._joined_lines = 0  # Of records that plainly have line breaks in them.
        self._ambiguous: list[list[str]] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        """The next line, for Python's reader."""
        if self._at == len(self._lines):
            self._ran_out = True
            raise StopIteration
        self._at += 1
        return self._lines[self._at - 1]

    def unread_bytes(self) -> int:
        """The length of the lines that `rows` has left for the next block."""
        return len("".join(self._lines[self._at :]).encode())

    def rows(self) -> Iterator[Row]:
        """Every line is in one of them, or is left unread."""
        reader = self._dialect.reader(self, strict=True)
        while (start := self._at) < len(self._lines):
            self._ran_out = False
            try:
                cells = next(reader)
            except csv.Error:
                if self._ran_out and not self._last and not self._is_hopeless(start):
                    self._at = start
                    break
            else:
                if self._at == start + 1 or self._is_one_record(start, cells):
                    yield cells, None
                    continue
            # The last of several lines is read again, since its quote may open a sound field.
            self._at = max(self._at - 1, start + 1)
            yield from map(self._alone, self._lines[start : self._at])
        # Where line breaks in records are the rule, a few that are ambiguous follow it.
        if sum(map(len, self._ambiguous)) > self._joined_lines:
            raise AmbiguousQuotesError(self._ambiguous[0])

    def _is_one_record(self, start: int, cells: list[str]) -> bool:
        lines = self._lines[start : self._at]
        span = self._dialect.judge(lines, cells)
        if span is Span.AMBIGUOUS:
            self._ambiguous.append(lines)
        elif span is Span.ONE_RECORD:
            self._joined_lines += len(lines)
        return span is not Span.RECORDS

    def _is_hopeless(self, start: int) -> bool:
        """Whether an open quote has run past the limit of a row, over lines that are records."""
        lines = self._lines[start:]
        is_long = len("".join(lines).encode()) > MAX_ROW
        return is_long and self._dialect.judge(lines, cells=[]) is Span.RECORDS

    def _alone(self, line: str) -> Row:
        """One line as a row. Between tabs, a quote that does not close is part of the text."""
        cells = next(self._dialect.reader([line.rstrip("\r\n") + "\n"]))
        if not cells or not cells[-1].endswith("\n"):
            return cells, None
        as_typed = line.rstrip("\r\n").split(self._dialect.delimiter)
        return as_typed, None if self._dialect.delimiter == "\t" else "unclosed_quote"
