"""How a delimited file is laid out: its delimiter and its header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from genreconf.inputs.tables.base import HEADER_ROWS, MAX_ROW, Wanted
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.quoting import Block
from genreconf.inputs.tables.stray_quotes import Span, judge_span, suspect_spans
from genreconf.inputs.tables.table_file import TableFile

DELIMITERS = ",;\t|"

_HEAD_BYTES = 1 << 18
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
    """

    delimiter: str
    header: tuple[str, ...] = ()
    skip: int = 0
    padded: bool = False

    @classmethod
    def of(cls, file: TableFile, wanted: Wanted) -> "Dialect":
        """The delimiter and the row under which most of the wanted columns appear."""
        head = next(iter(Lines(file, wanted.encoding, _HEAD_BYTES)), b"")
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
        return guesses[max(guesses)] if guesses else cls(usual)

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
        if self.padded:
            lines = [line.replace(self.delimiter + " ", self.delimiter) for line in lines]
        return judge_span(lines, cells, self.delimiter, self.named)

    def may_join_records(self, block: Block, end: int, rows: int) -> bool:
        """Whether any of the regular `rows` before `end` is more than one record, or may be."""
        for span in suspect_spans(block, end, rows, self.named):
            lines = list(lines_of(span))
            if self.judge(lines, next(self.reader(lines))) is not Span.ONE_RECORD:
                return True
        return False


def lines_of(data: bytes) -> Iterator[str]:
    """Lines with their ends, which may be CR, LF or both."""
    return io.StringIO(data.decode(), newline="")
