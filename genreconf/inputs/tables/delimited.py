"""Delimited text files, such as CSV and TSV.

A block of lines is regular if each of its quotes opens a field, closes one or is doubled. Arrow
parses regular blocks whose rows all fit the header. Any other block goes through Python's strict
reader, which can say which rows are at fault.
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
    ColumnRequest,
    batch_of,
    batch_of_rows,
    too_long,
)
from genreconf.inputs.tables.dialect import Dialect
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.quoting import Block, with_doubled_quotes
from genreconf.inputs.tables.row_reader import AmbiguousQuotesError, RowReader
from genreconf.inputs.tables.table_file import FileTable, TableFile
from genreconf.storage.formulas import unescape_formulas
from genreconf.threads import ordered_map

_MAX_THREADS = 4  # More threads would wait for the file to be read.


@dataclass(frozen=True)
class Delimited(FileTable):
    """A delimited text file."""

    dialect: Dialect

    @classmethod
    def open(cls, file: TableFile, wanted: ColumnRequest) -> list["Delimited"]:
        """Find the dialect and the columns. Spark writes a part without rows as an empty file."""
        dialect = Dialect.of(file, wanted)
        if not dialect.header and file.is_spark_part:
            return []
        return [cls(file, wanted, wanted.find(dialect.header, file), dialect)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        threads = min(pa.cpu_count(), _MAX_THREADS)
        batches = ordered_map(
            lambda parse: self._rejecting_headers(parse()), self._parse_tasks(), threads
        )
        if "predicted" in self.dialect.header:  # Our outputs escape what looks like a formula.
            batches = map(unescape_formulas, batches)
        try:
            yield from batches
        except AmbiguousQuotesError as error:
            raise error.user_error(Lines(self.file, self.wanted.encoding)) from None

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

    def _parse_tasks(self) -> Iterator[Callable[[], pa.RecordBatch]]:
        """Cut the file into blocks of whole rows, and yield a function that parses each."""
        lines, delimiter = Lines(self.file, self.wanted.encoding), self.dialect.delimiter
        leftover, backslashes = b"", None
        for new_data in chain(lines, [b""]):
            data = new_data[max(self.dialect.data_offset - lines.offset, 0) :]
            is_last = not new_data
            if backslashes:
                data = with_doubled_quotes(data, starts_quoted=bool(leftover))
            block = Block(leftover + data, delimiter)
            if backslashes is None:
                backslashes = block.escapes_by_backslash(self.file.is_spark_part, is_last)
                if backslashes:
                    block = Block(with_doubled_quotes(block.data, starts_quoted=False), delimiter)
            end = None if self.dialect.padded or is_last else block.end_of_regular_rows()
            if end and len(block.data) - end <= MAX_ROW:
                yield partial(self._parse_regular, block, end)
            else:
                batch, end = self._parse_by_row(block.data, is_last)
                yield partial(pa.record_batch, batch)
            leftover = block.data[end:]
            if len(leftover) > MAX_ROW:
                start = lines.offset + len(new_data) - len(leftover)
                raise too_long(self.file, lines.line_at(start))

    def _parse_regular(self, block: Block, end: int) -> pa.RecordBatch:
        batch = self._parse_with_arrow(block.data, end)
        if batch and not self.dialect.may_join_records(block, end, len(batch)):
            return batch
        return self._parse_by_row(block.data[:end], is_last=True)[0]

    def _parse_with_arrow(self, data: bytes, end: int) -> pa.RecordBatch | None:
        """The rows before `end`, unless some do not fit the header or may be empty."""
        width, field_count = self.dialect.width, len(self.dialect.header)
        indices = sorted({*self.positions.values(), *range(width, field_count)})
        types = dict.fromkeys(map(str, indices), pa.string())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(data).slice(0, end)),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(field_count))),
                    use_threads=False,
                    block_size=end + 1,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    newlines_in_values=b'"' in data,
                    ignore_empty_lines=field_count > 1,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=list(types)
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        unnamed = (table[str(at)] for at in range(width, field_count))
        if any(pc.max(pc.binary_length(column)).as_py() for column in unnamed):
            return None
        if field_count > 1 and _has_blank_row(table):
            return None
        columns = {
            name: table[str(at)].chunk(0) for name, at in self.positions.items() if len(table)
        }
        return batch_of(columns, len(table))

    def _parse_by_row(self, data: bytes, is_last: bool) -> tuple[pa.RecordBatch, int]:
        """The rows and the bytes consumed. A row whose quote is still open is not consumed."""
        reader = RowReader(data, self.dialect, is_last)
        width, field_count = self.dialect.width, len(self.dialect.header)
        rows, reasons = [], []
        for cells, reason in reader.rows():
            if field_count > 1 and not "".join(cells).strip():
                continue
            if (width > 1 and len(cells) < width) or "".join(cells[width:]).strip():
                reason = reason or "malformed_row"
            rows.append([cells[at] if at < len(cells) else None for at in self.positions.values()])
            reasons.append(reason)
        return batch_of_rows(self.columns, rows, reasons), len(data) - reader.unread_bytes()


def _has_blank_row(table: pa.Table) -> bool:
    """Whether some row is blank in all the columns that were read, and so may be empty."""
    for column in table.columns:
        is_blank = pc.or_(pc.equal(column, ""), pc.utf8_is_space(column))
        if not pc.any(is_blank).as_py():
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
