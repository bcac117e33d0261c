"""What exports have released, so that later ones change no code without a reason."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers
from genreconf.errors import UserError
from genreconf.home.folder import Home, day_of, files_of, read_all, read_json, write_json
from genreconf.locations import Location

LOG = "exports"

_ROW_BITS = 40
_LOGGED = "runs", "undecided", "model", "edition", "claim", "decisions_seen"


class ExportedRow(Declared):
    """What an export said of a record."""

    position = Numbers(pa.int64())  # See `position_of_row`.
    key = Numbers(pa.uint64())
    exported_code = Column(pa.string())  # As in the final file, where it may be empty.
    # The answer of the model or a rule, or null. A person's code takes its place in the file.
    machine_code = Column(pa.string())
    machine = Column(pa.string())  # `model` or `rule`.
    machine_confidence = Numbers(pa.float64())
    machine_model = Column(pa.string())


@dataclass(frozen=True)
class Export:
    """One export, with the `name` that it has in the log.

    Attributes:
        runs: For each of its dates, the `DATE/ATTEMPT` that it read.
        undecided: For each of its dates, how many readable records had no code.
        model: The hash of the model that was current.
        edition: The version of the crosswalk that was in force.
        claim: The accuracy of the model's rows that later audits are tested against.
        decisions_seen: The position that the log of decisions had.
    """

    home: Home
    name: str
    runs: dict[str, str]
    undecided: dict[str, int]
    model: str
    edition: str
    claim: float
    decisions_seen: int

    def said_of(self, keys: Array, first: int, last: int) -> ExportedRow:
        """For each key, its exported row between two positions, or else a row of nulls."""
        wanted, pieces = pa.array(keys), []
        for place in files_of(rows_place(self.home, self.name)) if len(keys) else ():
            try:
                with place.open() as opened:
                    file = parquet.ParquetFile(opened)
                    for number in range(file.num_row_groups):
                        if _may_hold(file, number, first, last):
                            rows = ExportedRow(file.read_row_group(number, use_threads=False))
                            is_within = (first <= rows.position) & (rows.position <= last)
                            pieces.append(
                                rows.take(is_within & np.asarray(pc.is_in(rows.key, wanted)))
                            )
            except (FileNotFoundError, pa.ArrowInvalid):
                raise UserError(f"{place} is missing or damaged. Restore it.") from None
        rows = ExportedRow.concatenate(pieces)
        return ExportedRow(rows.batch.take(pc.index_in(wanted, pa.array(rows.key))))

    def record(self) -> None:
        """Log this export, whose rows are in place, and delete those that others had replaced.

        The exports that this one replaces stay until the next, since a night may be reading them.
        """
        in_use = {export.name for export in latest_exports(self.home).values()}
        for file in self.home.log(LOG):
            if (name := file.name.removesuffix(".json")) not in in_use:
                file.delete()
                rows_place(self.home, name).delete()
        content = {name: getattr(self, name) for name in _LOGGED}
        write_json(self.home.place / LOG / f"{self.name}.json", content)


def position_of_row(day: int, row: int = 0) -> int:
    """A number that orders all of a job's records: by night, and then as they were delivered."""
    return (day << _ROW_BITS) + row


def day_at(positions: Array) -> Array:
    """The days of the records at some positions."""
    return positions >> _ROW_BITS


def latest_exports(home: Home) -> dict[int, Export]:
    """For each day that has been exported, the latest export that had it."""
    files, latest = home.log(LOG), dict[int, Export]()
    for file, content in zip(files, read_all(read_json, files), strict=True):
        export = Export(home, file.name.removesuffix(".json"), *map(content.__getitem__, _LOGGED))
        latest |= dict.fromkeys(map(day_of, export.runs), export)
    return latest


def rows_place(home: Home, name: str) -> Location:
    """Where the rows of the export with this name in the log are."""
    return home.place / LOG / f"{name}.parquet"


def _may_hold(file: parquet.ParquetFile, number: int, first: int, last: int) -> bool:
    group = file.metadata.row_group(number)
    span = group.column(file.schema_arrow.names.index(ExportedRow.position.name)).statistics
    return group.num_rows > 0 and (not span or (span.min <= last and first <= span.max))
