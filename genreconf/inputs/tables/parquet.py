"""Parquet files, with the partition values in their paths."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from genreconf.errors import UserError
from genreconf.inputs.tables.base import BATCH_BYTES, Wanted, batch_of
from genreconf.locations import Location

PIECE_BYTES = 32 << 20  # Row groups are joined into pieces of about this size.

_PARTITION = re.compile(r"(?<=/)([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_FIRST_ROWS, _MOST_ROWS = 64, 1 << 17


@dataclass(frozen=True)
class Parquet:
    """Some row groups. A wanted column is one of the file's `stored` ones, or `constant`."""

    place: Location
    row_groups: tuple[int, ...]
    stored: dict[str, str]
    constant: dict[str, str | None]

    cheap: ClassVar[bool] = True

    @classmethod
    def open(cls, place: Location, wanted: Wanted) -> list["Parquet"]:
        """Divide a file into pieces that can be read side by side."""
        with _reading(place) as file:
            names, metadata = file.schema_arrow.names, file.metadata
        partition = {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, value in _PARTITION.findall(place.path)
            if unquote(key) not in names
        }
        header = [*names, *partition]
        found = {name: header[at] for name, at in wanted.find(header, place).items()}
        stored = {name: own for name, own in found.items() if own in names}
        constant = {name: partition[own] for name, own in found.items() if own in partition}
        pieces: list[list[int]] = [[]]
        size = 0
        for number in range(metadata.num_row_groups):
            if size >= PIECE_BYTES:
                pieces.append([])
                size = 0
            pieces[-1].append(number)
            group = metadata.row_group(number)
            size += group.total_byte_size + 16 * group.num_rows
        return [cls(place, tuple(piece), stored, constant) for piece in pieces]

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the file has."""
        return [*self.stored, *self.constant]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        if not self.row_groups:
            return
        names = list(dict.fromkeys(self.stored.values()))
        with _reading(self.place) as file:
            groups = list(self.row_groups)
            least = max(_encoded_row_bytes(file.metadata.row_group(one), names) for one in groups)
            for batch in file.iter_batches(_FIRST_ROWS, groups, names, use_threads=False):
                # Decoded rows can be far larger than encoded ones, so each batch sizes the next.
                row_bytes = max(batch.nbytes // max(len(batch), 1), least) + 1
                file.reader.set_batch_size(min(BATCH_BYTES // row_bytes + 1, _MOST_ROWS))
                columns = {name: batch[own] for name, own in self.stored.items()}
                for name, value in self.constant.items():
                    columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                yield batch_of(columns, len(batch))


def _encoded_row_bytes(group: parquet.RowGroupMetaData, names: Sequence[str]) -> int:
    columns = map(group.column, range(group.num_columns))
    size = sum(one.total_uncompressed_size for one in columns if one.path_in_schema in names)
    return size // max(group.num_rows, 1)


@contextmanager
def _reading(place: Location) -> Iterator[parquet.ParquetFile]:
    try:
        with place.open() as source:
            yield parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"Cannot read {place} as Parquet: {error} Export it again.") from None
