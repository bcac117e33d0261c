"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import parquet

from genreconf.errors import UserError
from genreconf.inputs.tables.base import BATCH_BYTES, ColumnRequest, batch_of
from genreconf.inputs.tables.table_file import TableFile

PIECE_BYTES = 32 << 20  # Row groups are joined into pieces of about this size.

_MIN_ROW_BYTES = 16  # What a row costs to handle, however well it is encoded.
_SAMPLE_ROWS, _MAX_ROWS = 64, 1 << 17
_PLAIN_ENCODINGS = {"PLAIN", "RLE"}  # Encodings that store every text whole.


@dataclass
class Parquet:
    """Some row groups. `stored_names` gives the file's name for each wanted column."""

    file: TableFile
    row_groups: tuple[int, ...]
    stored_names: dict[str, str]
    numbers: tuple[str, ...]
    size: int
    row_bytes: int = 0  # Kept from the first pass, since finding it decodes a whole dictionary.

    @classmethod
    def open(cls, file: TableFile, wanted: ColumnRequest) -> list["Parquet"]:
        """Divide a file into pieces that can be read in parallel."""
        with _reading(file) as opened:
            names, metadata = opened.schema_arrow.names, opened.metadata
        stored_names = {name: names[at] for name, at in wanted.find(names, file).items()}
        pieces: list[list[int]] = [[]]
        sizes = [0]
        for number in range(metadata.num_row_groups):
            if sizes[-1] >= PIECE_BYTES and not file.is_packed:
                pieces.append([])
                sizes.append(0)
            pieces[-1].append(number)
            group = metadata.row_group(number)
            sizes[-1] += group.total_byte_size + _MIN_ROW_BYTES * group.num_rows
        return [
            cls(file, tuple(piece), stored_names, wanted.numbers, size)
            for piece, size in zip(pieces, sizes, strict=True)
        ]

    @property
    def cheap(self) -> bool:
        """Whether the file can be read again without unpacking it."""
        return not self.file.is_packed

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the file has."""
        return list(self.stored_names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        if not self.row_groups:
            return
        groups, names = list(self.row_groups), list(dict.fromkeys(self.stored_names.values()))
        with _reading(self.file) as opened:
            self.row_bytes = self.row_bytes or _row_bytes(opened, groups, names)
            rows = min(BATCH_BYTES // self.row_bytes + 1, _MAX_ROWS)
            for batch in opened.iter_batches(rows, groups, names, use_threads=False):
                columns = {name: batch[stored] for name, stored in self.stored_names.items()}
                yield batch_of(columns, len(batch), self.numbers)


def _row_bytes(opened: parquet.ParquetFile, groups: list[int], names: list[str]) -> int:
    """A row's size, as encoded or as the first rows show it: repeats are far larger decoded."""
    sizes = [_MIN_ROW_BYTES]
    encodings: set[str] = set()
    for group in map(opened.metadata.row_group, groups):
        columns = map(group.column, range(group.num_columns))
        wanted = [column for column in columns if column.path_in_schema in names]
        total = sum(column.total_uncompressed_size for column in wanted)
        sizes.append(total // max(group.num_rows, 1))
        encodings.update(*(column.encodings for column in wanted))
    if encodings - _PLAIN_ENCODINGS:
        samples = opened.iter_batches(_SAMPLE_ROWS, groups, names, use_threads=False)
        if sample := next(samples, None):
            sizes.append(sample.nbytes // len(sample))
    return max(sizes)


@contextmanager
def _reading(file: TableFile) -> Iterator[parquet.ParquetFile]:
    try:
        with file.seekable() as source:
            yield parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"Cannot read {file} as Parquet: {error} Export it again.") from None
