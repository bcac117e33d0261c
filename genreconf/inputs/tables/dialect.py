"""How a delimited file is laid out: its delimiter and its header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, tee
from typing import NamedTuple

from genreconf.inputs.tables.base import HEADER_ROWS, MAX_ROW, Wanted
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.quoting import Block
from genreconf.inputs.tables.stray_quotes import (
    Span,
    has_library_quoting,
    judge_list,
    judge_span,
    suspect_spans,
)
from genreconf.inputs.tables.survey_headers import MAX_EXTRA_ROWS, extra_header_rows
from genreconf.inputs.tables.table_file import TableFile

DELIMITERS = ",;\t|"

_HEAD_BYTES = 1 << 18
_HEADER_BLOCKS = MAX_ROW // _HEAD_BYTES
_DECLARED = re.compile(r'"?sep=([\t!#-~])', re.IGNORECASE)  # Excel's way to name the delimiter.

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))


class _Merit(NamedTuple):
    """How good a header a line is. Earlier fields count first."""

    columns_found: int
    has_several_cells: bool
    earliness: int
    cells: int


@dataclass(frozen=True)
class Dialect:
    """A file whose rows start `skip` bytes in.

    `padded` means that the header has a space after each delimiter, as the rows then have too.
    `extra_header` has the rows that a survey tool wrote under the column names.
    `escapes_quotes` means that a CSV library wrote the file, so that stray quotes are unlikely.
    """

    delimiter: str
    header: tuple[str, ...] = ()
    skip: int = 0
    padded: bool = False
    extra_header: tuple[tuple[str, ...], ...] = ()
    escapes_quotes: bool = False

    @classmethod
    def of(cls, file: TableFile, wanted: Wanted) -> "Dialect":
        """The delimiter and the row under which most of the wanted columns appear."""
        blocks = iter(Lines(file, wanted.encoding, _HEAD_BYTES))
        head = next(blocks, b"")
        lines = list(islice(lines_of(head), 2 * HEADER_ROWS))
        declared = _DECLARED.match(lines[0]) if lines else None
        usual = "\t" if file.name.lower().endswith((".tsv", ".tab")) else ","
        guesses = {}
        for delimiter in declared[1] if declared else dict.fromkeys(usual + DELIMITERS):
            for start in range(1 if declared else 0, min(len(lines), HEADER_ROWS)):
                reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                header = next(reader, [])
                filled = sum(bool(cell.strip()) for cell in header)
                merit = _Merit(wanted.count_in(header), filled > 1, -start, filled)
                if filled and merit not in guesses:
                    skip = len("".join(lines[: start + reader.line_num]).encode())
                    padded = (
                        0 < lines[start].count(delimiter) == lines[start].count(delimiter + " ")
                    )
                    guesses[merit] = cls(delimiter, tuple(header), skip, padded)
        if not guesses:
            return cls(usual)
        dialect = guesses[max(guesses)]
        if dialect.named == 1:
            escapes_quotes = file.is_spark_part or has_library_quoting(head, dialect.delimiter)
            dialect = replace(dialect, escapes_quotes=escapes_quotes)
        return dialect._with_extra_header(chain([head[dialect.skip :]], blocks))

    def _with_extra_header(self, blocks: Iterator[bytes]) -> "Dialect":
        """Skip a survey tool's further header rows, given the blocks below the column names."""
        lines, consumed = tee(chain.from_iterable(map(lines_of, islice(blocks, _HEADER_BLOCKS))))
        reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
        rows, line_counts = [], [0]
        with suppress(csv.Error):  # A survey tool leaves no stray quotes.
            filled_rows = (row for row in reader if "".join(row).strip())
            for row in islice(filled_rows, MAX_EXTRA_ROWS):
                rows.append(tuple(row))
                line_counts.append(reader.line_num)
        count = extra_header_rows(self.header, rows)
        skipped = len("".join(islice(consumed, line_counts[count])).encode())
        return replace(self, skip=self.skip + skipped, extra_header=tuple(rows[:count]))

    @cached_property
    def named(self) -> int:
        """How many cells the header has, without the empty ones at its end."""
        return max((at + 1 for at, cell in enumerate(self.header) if cell.strip()), default=0)

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        """Python's reader for this dialect."""
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict
        )

    def judge(self, lines: Sequence[str], cells: Sequence[str]) -> Span:
        """Whether lines that quotes join into a row of `cells` are records in their own right."""
        if self.named == 1:
            return judge_list(lines, self.delimiter, self.escapes_quotes)
        if self.padded:
            lines = [line.replace(self.delimiter + " ", self.delimiter) for line in lines]
        return judge_span(lines, cells, self.delimiter, self.named)

    def may_join_records(self, block: Block, end: int, rows: int) -> bool:
        """Whether any of the regular `rows` before `end` is more than one record, or may be."""
        for span in suspect_spans(block, end, rows, self.named, self.escapes_quotes):
            lines = list(lines_of(span))
            if self.judge(lines, next(self.reader(lines))) is not Span.ONE_RECORD:
                return True
        return False


def lines_of(data: bytes) -> Iterator[str]:
    """Lines with their ends, which may be CR, LF or both."""
    return io.StringIO(data.decode(), newline="")
