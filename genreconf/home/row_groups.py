"""Read a night's predictions or records: one Parquet file, or a folder of parts by that name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
from pyarrow import parquet

from genreconf.batches import whole
from genreconf.errors import UserError
from genreconf.home.folder import Home, Json, files_of, read_all
from genreconf.locations import Location

_LEAST_ROW_BYTES = 64  # What a row costs to handle, however well it is encoded.


@dataclass(frozen=True)
class RowGroup:
    """A split of a night's table, whose rows are numbered from `first_row`.

    A file without rows has one, with no `number`.
    """

    place: Location
    schema: pa.Schema
    number: int | None
    first_row: int
    size: int

    cheap: ClassVar[bool] = True

    def batches(self, wanted: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """At least one batch, of those `wanted` columns that the night has."""
        names = [name for name in self.schema.names if not wanted or name in wanted]
        yield whole(self.schema.empty_table().select(names))
        if self.number is not None:
            with self.place.open() as file:
                yield from parquet.ParquetFile(file).iter_batches(
                    row_groups=[self.number], columns=names
                )


def row_groups(home: Home, night: Json, output: str) -> list[RowGroup]:
    """All of one of a night's outputs that has a row for each record, in order."""
    place = home.run_folder(night["date"]) / night["outputs"][output]
    groups, rows = [], 0
    try:
        files = files_of(place)
        for file, metadata in zip(files, read_all(_metadata, files), strict=True):
            schema = metadata.schema.to_arrow_schema()
            for number in range(metadata.num_row_groups):
                group = metadata.row_group(number)
                size = max(group.total_byte_size, group.num_rows * _LEAST_ROW_BYTES)
                groups.append(RowGroup(file, schema, number, rows, size))
                rows += group.num_rows
    except (FileNotFoundError, pa.ArrowInvalid):
        rows = -1
    if rows != night["rows_read"]:
        raise UserError(f"{place} is missing or damaged. Run that date with --again.")
    return groups or [RowGroup(file, schema, None, 0, 0)]


def _metadata(place: Location) -> parquet.FileMetaData:
    with place.open() as file:
        return parquet.read_metadata(file)
