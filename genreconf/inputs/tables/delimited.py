"""CSV and its kin.

Arrow parses each block whose quoting is regular and whose rows all fit the header. Any other
block goes row by row through Python's strict reader, which can say which rows are at fault.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from genreconf.inputs.tables.base import (
    HEADER_ROWS,
    MAX_ROW,
    Wanted,
    batch_of,
    batch_of_rows,
    too_long,
)
from genreconf.inputs.tables.lines import Lines
from genreconf.locations import Location
from genreconf.threads import ordered_map

DELIMITERS = ",;\t|"

_QUOTE = ord('"')
_MOST_THREADS = 4  # More would wait for the one that reads.
_HEAD_BYTES = 1 << 18

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))


@dataclass(frozen=True)
class Delimited:
    """A delimited file whose rows start `skip` bytes in.

    Its header has `width` cells, of which those after the first `named` are empty. `padded` means
    that the header has a space after each delimiter, as the rows then have too.
    """

    place: Location
    encoding: str
    delimiter: str
    padded: bool
    skip: int
    width: int
    named: int
    places: dict[str, int]

    cheap: ClassVar[bool] = False

    @classmethod
    def open(cls, place: Location, wanted: Wanted) -> list["Delimited"]:
        """Find the delimiter and the row under which the wanted columns appear."""
        head = next(iter(Lines(place, wanted.encoding, _HEAD_BYTES)), b"")
        lines = list(islice(_lines_of(head), 2 * HEADER_ROWS))
        declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE) if lines else None
        usual = "\t" if ".tsv" in place.name.lower() else ","
        guesses = []
        for delimiter in declared[1] if declared else dict.fromkeys(usual + DELIMITERS):
            for start in range(bool(declared), min(len(lines), HEADER_ROWS)):
                reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                header = next(reader, [])
                filled = sum(bool(cell.strip()) for cell in header)
                merit = wanted.count_in(header), filled > 1, -start, filled
                guesses.append((merit, delimiter, start, start + reader.line_num, header))
        _, delimiter, start, end, header = max(
            guesses, key=lambda guess: guess[0], default=((), usual, 0, 0, [])
        )
        places = wanted.find(header, place)
        named = max(at for at, cell in enumerate(header) if cell.strip()) + 1
        padded = 0 < lines[start].count(delimiter) == lines[start].count(delimiter + " ")
        skip = len("".join(lines[:end]).encode())
        return [cls(place, wanted.encoding, delimiter, padded, skip, len(header), named, places)]

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the file has."""
        return list(self.places)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        threads = min(pa.cpu_count(), _MOST_THREADS)
        return ordered_map(lambda parse: parse(), self._parsings(), threads)

    def _parsings(self) -> Iterator[Callable[[], pa.RecordBatch]]:
        """Find where blocks of whole rows end. Regular ones can then be parsed side by side."""
        lines = Lines(self.place, self.encoding)
        rest = b""
        for block in lines:
            start = max(self.skip - lines.offset, 0)
            data = rest + block[start:] if rest or start else block
            if end := None if self.padded else _end_of_regular_rows(data, self.delimiter):
                yield partial(self._parse_regular, data, end)
            else:
                batch, end = self._by_row(data, last=False)
                yield partial(pa.record_batch, batch)
            rest = data[end:]
            if len(rest) > MAX_ROW:
                raise too_long(self.place, lines.line_at(lines.offset + len(block) - len(rest)))
        yield partial(pa.record_batch, self._by_row(rest, last=True)[0])

    def _parse_regular(self, data: bytes, end: int) -> pa.RecordBatch:
        return self._by_arrow(data, end) or self._by_row(data[:end], last=True)[0]

    def _by_arrow(self, data: bytes, end: int) -> pa.RecordBatch | None:
        """The rows before `end`, unless some do not fit the header or may be empty."""
        numbers = sorted({*self.places.values(), *range(self.named, self.width)})
        types = dict.fromkeys(map(str, numbers), pa.string())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(data).slice(0, end)),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(self.width))),
                    use_threads=False,
                    block_size=end + 1,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=b'"' in data,
                    ignore_empty_lines=self.width > 1,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=list(types)
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        spilled = (table[str(at)] for at in range(self.named, self.width))
        if any(pc.max(pc.binary_length(column)).as_py() for column in spilled):
            return None
        if self.width > 1 and _has_blank_row(table):
            return None
        columns = {name: table[str(at)].chunk(0) for name, at in self.places.items() if len(table)}
        return batch_of(columns, len(table))

    def _by_row(self, data: bytes, last: bool) -> tuple[pa.RecordBatch, int]:
        """Any rows, and their length in bytes. A quote still open at the end is left for later."""
        lines = list(_lines_of(data))
        rows, reasons = [], []
        source = _Cursor(lines)
        reader = self._reader(source, strict=True)
        while (start := source.at) < len(lines):
            reason = None
            try:
                cells = next(reader)
            except csv.Error:
                if source.exhausted and not last:
                    break
                # Take the first line alone, so that a stray quote costs one row and no more.
                unclosed = source.exhausted or source.at > start + 1
                line = lines[start].rstrip("\r\n")
                quoting = csv.QUOTE_NONE if unclosed else csv.QUOTE_MINIMAL
                cells = next(self._reader(iter([line]), quoting=quoting))
                reason = "unclosed_quote" if unclosed else None
                source.at, source.exhausted = start + 1, False
            if self.width > 1 and not "".join(cells).strip():
                continue
            if len(cells) < self.named > 1 or "".join(cells[self.named :]).strip():
                reason = reason or "malformed_row"
            rows.append([cells[at] if at < len(cells) else None for at in self.places.values()])
            reasons.append(reason)
        unused = len("".join(lines[start:]).encode())
        return batch_of_rows(self.columns, rows, reasons), len(data) - unused

    def _reader(
        self, lines: Iterator[str], strict: bool = False, quoting: int = csv.QUOTE_MINIMAL
    ) -> Iterator[list[str]]:
        dialect = {"delimiter": self.delimiter, "skipinitialspace": self.padded, "quoting": quoting}
        return csv.reader(lines, strict=strict, **dialect)  # type: ignore[arg-type]


class _Cursor:
    """An iterator over lines that can be set back, and that notes when it has run out."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines, self.at, self.exhausted = lines, 0, False

    def __iter__(self) -> "_Cursor":
        return self

    def __next__(self) -> str:
        if self.at == len(self.lines):
            self.exhausted = True
            raise StopIteration
        self.at += 1
        return self.lines[self.at - 1]


def _lines_of(data: bytes) -> Iterator[str]:
    return io.StringIO(data.decode(), newline="")


def _end_of_regular_rows(data: bytes, delimiter: str) -> int | None:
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


def _has_blank_row(table: pa.Table) -> bool:
    """Whether some row is blank in all the columns read. Only its other cells can say more."""
    for column in table.columns:
        short = pc.or_(pc.equal(column, ""), pc.utf8_is_space(column))
        if not pc.any(short).as_py():
            return False
    joined = pc.binary_join_element_wise(*table.columns, " ")
    return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(joined), "")).as_py())
