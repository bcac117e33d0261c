"""Read what a night published: one Parquet file, or a folder of parts under the same name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
from pyarrow import parquet

from genreconf.batches import whole
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.nightly.home import Home, Json, files_of, read_all

_ROW_BYTES = 64  # What a row costs to handle, however well it is encoded.


@dataclass(frozen=True)
class RowGroup:
    """A split of the predictions. A file without rows has one, with no `number`."""

    place: Location
    number: int | None
    rows: int

    cheap: ClassVar[bool] = True

    @property
    def size(self) -> int:
        """About how many bytes it has."""
        return self.rows * _ROW_BYTES

    def batches(self, wanted: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """At least one batch, of those `wanted` columns that the night has."""
        with self.place.open() as opened:
            file = parquet.ParquetFile(opened)
            names = [name for name in file.schema_arrow.names if not wanted or name in wanted]
            yield whole(file.schema_arrow.empty_table().select(names))
            if self.number is not None:
                yield from file.iter_batches(row_groups=[self.number], columns=names)


def row_groups(home: Home, night: Json) -> list[RowGroup]:
    """All of a night's predictions, in order."""
    place = home.run_folder(night["date"]) / night["outputs"]["predictions"]
    try:
        groups = [group for own in read_all(_row_groups, files_of(place)) for group in own]
    except (FileNotFoundError, pa.ArrowInvalid):
        groups = []
    if not groups or sum(group.rows for group in groups) != night["rows_read"]:
        raise UserError(f"{place} is missing or damaged. Run that date with --again.")
    return groups


def _row_groups(place: Location) -> list[RowGroup]:
    with place.open() as file:
        metadata = parquet.read_metadata(file)
    rows = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
    groups = [RowGroup(place, number, own) for number, own in enumerate(rows)]
    return groups or [RowGroup(place, None, 0)]
