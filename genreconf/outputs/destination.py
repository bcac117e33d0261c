"""The outputs that workers write: `--out DIR/` and `--out table:db.name`."""

from collections.abc import Sequence
from dataclasses import dataclass

from genreconf.engines.base import Records, S
from genreconf.errors import UserError
from genreconf.locations import Location, table_named
from genreconf.outputs import parts
from genreconf.outputs.rows import Rows


@dataclass(frozen=True)
class Folder:
    """A folder of Parquet parts."""

    place: Location

    def check(self, inputs: Sequence[str], files: Sequence[Location]) -> None:
        """Refuse to replace what is not ours, or what is being read."""
        if any(file.parent == self.place for file in files):
            raise UserError(f"{self.place} is also an input. Choose another --out.")
        parts.check_folder(self.place)

    def write(self, records: Records, rows: Rows[S]) -> S:
        """Write the rows, and return their summary."""
        return parts.write_folder(self.place, records, rows)


@dataclass(frozen=True)
class SparkTable:
    """A Spark table."""

    name: str

    def check(self, inputs: Sequence[str], files: Sequence[Location]) -> None:
        """Refuse to replace what is not ours, or what is being read."""
        from genreconf.outputs.spark_table import check_table, is_same_table  # Slow to import.

        if any(is_same_table(self.name, name) for name in map(table_named, inputs) if name):
            raise UserError(f"Table {self.name} is also an input. Choose another --out.")
        check_table(self.name)

    def write(self, records: Records, rows: Rows[S]) -> S:
        """Write the rows, and return their summary."""
        from genreconf.outputs.spark_table import write_table

        return write_table(self.name, records, rows)


def for_workers(out: str) -> Folder | SparkTable | None:
    """What `--out` names, unless it is an output that passes through the driver."""
    if name := table_named(out):
        return SparkTable(name)
    return Folder(Location.of(out)) if out.partition("?")[0].endswith("/") else None
