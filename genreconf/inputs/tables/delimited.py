"""CSV and its kin.

Arrow parses each block whose quoting is regular and whose rows all fit the header. Any other
block goes row by row through Python's strict reader, which can say which rows are at fault.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from genreconf.batches import with_columns
from genreconf.inputs.tables.base import (
    MAX_ROW,
    REJECTED,
    Wanted,
    batch_of,
    batch_of_rows,
    too_long,
)
from genreconf.inputs.tables.dialect import Dialect
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.quoting import Block, with_doubled_quotes
from genreconf.inputs.tables.row_reader import AmbiguousQuotesError, RowReader
from genreconf.inputs.tables.table_file import FileTable, TableFile
from genreconf.storage.formulas import restored
from genreconf.threads import ordered_map

_MOST_THREADS = 4  # More would wait for the one that reads.


@dataclass(frozen=True)
class Delimited(FileTable):
    """A delimited text file."""

    dialect: Dialect

    @classmethod
    def open(cls, file: TableFile, wanted: Wanted) -> list["Delimited"]:
        """Find the dialect and the columns. Spark writes a part without rows as an empty file."""
        dialect = Dialect.of(file, wanted)
        if not dialect.header and file.is_spark_part:
            return []
        return [cls(file, wanted, wanted.find(dialect.header, file), dialect)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        threads = min(pa.cpu_count(), _MOST_THREADS)
        batches = ordered_map(
            lambda parse: self._rejecting_headers(parse()), self._parsings(), threads
        )
        try:
            # Our own tables have this column, and an apostrophe before what looks like a formula.
            yield from map(restored, batches) if "predicted" in self.dialect.header else batches
        except AmbiguousQuotesError as error:
            raise error.refusal(Lines(self.file, self.wanted.encoding)) from None

    def _rejecting_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Files that were joined end to end have their header again among the rows."""
        if len(self.positions) > 1 and len(batch):
            names = sorted(self.positions, key=self.positions.__getitem__)
            for row in self.dialect.header, *self.dialect.extra_header:
                header = {
                    name: row[at] for name in names if (at := self.positions[name]) < len(row)
                }
                batch = _rejecting_row(batch, header)
        return batch

    def _parsings(self) -> Iterator[Callable[[], pa.RecordBatch]]:
        """Find where blocks of whole rows end. Regular ones can then be parsed side by side."""
        lines, delimiter = Lines(self.file, self.wanted.encoding), self.dialect.delimiter
        rest, backslashes = b"", None
        for read in chain(lines, [b""]):
            data, last = read[max(self.dialect.skip - lines.offset, 0) :], not read
            if backslashes:
                data = with_doubled_quotes(data, starts_quoted=bool(rest))
            block = Block(rest + data, delimiter)
            if backslashes is None:
                backslashes = block.escapes_by_backslash(self.file.is_spark_part, last)
                if backslashes:
                    block = Block(with_doubled_quotes(block.data, starts_quoted=False), delimiter)
            end = None if self.dialect.padded or last else block.end_of_regular_rows()
            if end and len(block.data) - end <= MAX_ROW:
                yield partial(self._parse_regular, block, end)
            else:
                batch, end = self._by_row(block.data, last)
                yield partial(pa.record_batch, batch)
            rest = block.data[end:]
            if len(rest) > MAX_ROW:
                raise too_long(self.file, lines.line_at(lines.offset + len(read) - len(rest)))

    def _parse_regular(self, block: Block, end: int) -> pa.RecordBatch:
        batch = self._by_arrow(block.data, end)
        if batch and not self.dialect.may_join_records(block, end, len(batch)):
            return batch
        return self._by_row(block.data[:end], last=True)[0]

    def _by_arrow(self, data: bytes, end: int) -> pa.RecordBatch | None:
        """The rows before `end`, unless some do not fit the header or may be empty."""
        named, width = self.dialect.named, len(self.dialect.header)
        numbers = sorted({*self.positions.values(), *range(named, width)})
        types = dict.fromkeys(map(str, numbers), pa.string())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(data).slice(0, end)),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(width))),
                    use_threads=False,
                    block_size=end + 1,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    newlines_in_values=b'"' in data,
                    ignore_empty_lines=width > 1,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=list(types)
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        spilled = (table[str(at)] for at in range(named, width))
        if any(pc.max(pc.binary_length(column)).as_py() for column in spilled):
            return None
        if width > 1 and _has_blank_row(table):
            return None
        columns = {
            name: table[str(at)].chunk(0) for name, at in self.positions.items() if len(table)
        }
        return batch_of(columns, len(table))

    def _by_row(self, data: bytes, last: bool) -> tuple[pa.RecordBatch, int]:
        """Any rows, and their length in bytes. A quote still open at the end is left for later."""
        reader = RowReader(data, self.dialect, last)
        named, width = self.dialect.named, len(self.dialect.header)
        rows, reasons = [], []
        for cells, reason in reader.rows():
            if width > 1 and not "".join(cells).strip():
                continue
            if (named > 1 and len(cells) < named) or "".join(cells[named:]).strip():
                reason = reason or "malformed_row"
            rows.append([cells[at] if at < len(cells) else None for at in self.positions.values()])
            reasons.append(reason)
        return batch_of_rows(self.columns, rows, reasons), len(data) - reader.unread_bytes()


def _has_blank_row(table: pa.Table) -> bool:
    """Whether some row is blank in all the columns read. Only its other cells can say more."""
    for column in table.columns:
        short = pc.or_(pc.equal(column, ""), pc.utf8_is_space(column))
        if not pc.any(short).as_py():
            return False
    joined = pc.binary_join_element_wise(*table.columns, " ")
    return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(joined), "")).as_py())


def _rejecting_row(batch: pa.RecordBatch, header: dict[str, str]) -> pa.RecordBatch:
    """Reject the rows that equal a header row, given its cells from left to right."""
    if not any(pc.equal(batch[name], header[name]).true_count for name in list(header)[-1:]):
        return batch
    # The first cell may have a byte order mark.
    equal = (
        pc.equal(pc.utf8_trim(batch[name], '\ufeff"'), text.strip('"'))
        for name, text in header.items()
    )
    is_header = reduce(pc.and_, equal).fill_null(False)
    reasons = pc.if_else(is_header, "repeated_header", batch[REJECTED])
    return with_columns(batch, **{REJECTED: reasons})
