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

from genreconf.inputs.tables.base import HEADER_ROWS, MAX_ROW, ColumnRequest
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.quoting import Block
from genreconf.inputs.tables.stray_quotes import (
    Span,
    classify_one_column_span,
    classify_span,
    has_library_quoting,
    suspect_spans,
)
from genreconf.inputs.tables.survey_headers import MAX_EXTRA_ROWS, extra_header_rows
from genreconf.inputs.tables.table_file import TableFile

DELIMITERS = ",;\t|"

_HEAD_BYTES = 1 << 18
_HEADER_BLOCKS = MAX_ROW // _HEAD_BYTES
_DECLARED = re.compile(r'"?sep=([\t!#-~])', re.IGNORECASE)  # Excel's way to name the delimiter.

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))


class _HeaderScore(NamedTuple):
    """Ranks candidate header lines. The fields are compared in order."""

    columns_found: int
    has_several_cells: bool
    negated_line_number: int
    cells: int


@dataclass(frozen=True)
class Dialect:
    """The layout of a file, whose records start at byte `data_offset`.

    `padded` means that the header has a space after each delimiter, as the rows then have too.
    `extra_header` has the rows that a survey tool wrote under the column names.
    `escapes_quotes` means that a CSV library wrote the file, so that stray quotes are unlikely.
    """

    delimiter: str
    header: tuple[str, ...] = ()
    data_offset: int = 0
    padded: bool = False
    extra_header: tuple[tuple[str, ...], ...] = ()
    escapes_quotes: bool = False

    @classmethod
    def of(cls, file: TableFile, wanted: ColumnRequest) -> "Dialect":
        """The delimiter and the row under which most of the wanted columns appear."""
        blocks = iter(Lines(file, wanted.encoding, _HEAD_BYTES))
        head = next(blocks, b"")
        lines = list(islice(lines_of(head), 2 * HEADER_ROWS))
        declared = _DECLARED.match(lines[0]) if lines else None
        default = "\t" if file.name.lower().endswith((".tsv", ".tab")) else ","
        candidates = {}
        for delimiter in declared[1] if declared else dict.fromkeys(default + DELIMITERS):
            for start in range(1 if declared else 0, min(len(lines), HEADER_ROWS)):
                reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                header = next(reader, [])
                filled = sum(bool(cell.strip()) for cell in header)
                score = _HeaderScore(wanted.count_in(header), filled > 1, -start, filled)
                if filled and score not in candidates:
                    data_offset = len("".join(lines[: start + reader.line_num]).encode())
                    padded = (
                        0 < lines[start].count(delimiter) == lines[start].count(delimiter + " ")
                    )
                    candidates[score] = cls(delimiter, tuple(header), data_offset, padded)
        if not candidates:
            return cls(default)
        dialect = candidates[max(candidates)]
        if dialect.width == 1:
            escapes_quotes = file.is_spark_part or has_library_quoting(head, dialect.delimiter)
            dialect = replace(dialect, escapes_quotes=escapes_quotes)
        return dialect._with_extra_header(chain([head[dialect.data_offset :]], blocks))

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
        offset = self.data_offset + len("".join(islice(consumed, line_counts[count])).encode())
        return replace(self, data_offset=offset, extra_header=tuple(rows[:count]))

    @cached_property
    def width(self) -> int:
        """How many cells the header has, without the empty ones at its end."""
        return max((at + 1 for at, cell in enumerate(self.header) if cell.strip()), default=0)

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        """Python's reader for this dialect."""
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict
        )

    def classify_lines(self, lines: Sequence[str], cells: Sequence[str]) -> Span:
        """Whether lines that quotes join into a row of `cells` are separate records."""
        if self.width == 1:
            return classify_one_column_span(lines, self.delimiter, self.escapes_quotes)
        if self.padded:
            lines = [line.replace(self.delimiter + " ", self.delimiter) for line in lines]
        return classify_span(lines, cells, self.delimiter, self.width)

    def may_join_records(self, block: Block, end: int, rows: int) -> bool:
        """Whether any of the regular `rows` before `end` is more than one record, or may be."""
        for span in suspect_spans(block, end, rows, self.width, self.escapes_quotes):
            lines = list(lines_of(span))
            if self.classify_lines(lines, next(self.reader(lines))) is not Span.ONE_RECORD:
                return True
        return False


def lines_of(data: bytes) -> Iterator[str]:
    """Lines with their ends, which may be CR, LF or both."""
    return io.StringIO(data.decode(), newline="")
