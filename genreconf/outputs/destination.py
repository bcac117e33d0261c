"""Where a command writes: a file, a folder or a Spark table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from genreconf.engines.base import Records, S
from genreconf.errors import UserError
from genreconf.locations import Location, table_named
from genreconf.outputs.parts import staged
from genreconf.outputs.rows import Rows, write_file
from genreconf.storage import ledger, publish, tables
from genreconf.storage.models import MANIFEST

TOTALS_SUFFIX = "_totals"  # Added to the name of a Spark table, for the table of its totals.

Totals: TypeAlias = Callable[[S], pa.Table]


class Destination(ABC):
    """An output that is checked before any work is done, and appears whole or not at all."""

    @staticmethod
    def of(
        out: str, columns: Sequence[str] | None = None, names: Sequence[str] = ()
    ) -> "Destination":
        """What `--out` names, once it has passed `check`.

        Args:
            out: `table:db.name` is a Spark table, and `DIR/`, with its slash, gets Parquet parts.
            columns: Given if any other path is one file. Every earlier output has these columns.
            names: Given if any other path is a folder. They are its file of records, and then any
                file of totals.
        """
        destination: Destination
        as_parts, has_totals = out.partition("?")[0].endswith("/"), len(names) > 1
        if table := table_named(out):
            destination = SparkTable(table, has_totals)
        elif as_parts and not has_totals:
            destination = Parts(Location.of(out))
        elif names:
            destination = Folder(Location.of(out), names, as_parts)
        elif columns:
            destination = File(Location.of(out), columns)
        else:
            raise UserError(f"--out {out} is neither DIR/, with its slash, nor table:db.name.")
        destination.check()
        return destination

    @staticmethod
    def internal(place: Location, as_parts: bool) -> "Destination":
        """A file or a folder of parts that the program has named, and that nobody edits."""
        return Parts(place) if as_parts else File(place, columns=None)

    @abstractmethod
    def check(self) -> None:
        """Refuse to replace anything that is not an earlier output."""

    @abstractmethod
    def write(self, records: Records, rows: Rows[S], totals: Totals[S] | None = None) -> S:
        """Write the rows in place of any earlier ones, and return their summary.

        A destination with a name for totals also writes the table that `totals` makes of it.
        """

    def stored_files(self) -> list[Location]:
        """The files of records that `write` would replace."""
        return []

    def refuse_inputs(self, names: Sequence[str], files: Sequence[Location] = ()) -> None:
        """Refuse to replace what is being read: these INPUT arguments, or their files."""
        if both := set(files).intersection(self.stored_files()):
            raise UserError(f"{min(both)} is also an input. Choose another --out.")


@dataclass(frozen=True)
class File(Destination):
    """One file, in the format that its name asks for. It passes through the driver."""

    place: Location
    columns: Sequence[str] | None

    def check(self) -> None:
        """Refuse an unknown format, and a file that is no earlier output."""
        tables.check_file(self.place, self.columns or ())

    def write(self, records: Records, rows: Rows[S], totals: Totals[S] | None = None) -> S:
        """Stream the rows into the file."""
        with self._draft() as draft:
            return write_file(draft, records, rows)

    def write_table(self, table: pa.Table) -> None:
        """Write rows that the driver holds."""
        with self._draft() as draft:
            tables.write(draft, [table])

    def stored_files(self) -> list[Location]:
        """The file itself."""
        return [self.place]

    def _draft(self) -> AbstractContextManager[Path]:
        return publish.new_output(self.place) if self.columns else publish.new_file(self.place)


@dataclass(frozen=True)
class Parts(Destination):
    """A folder of Parquet parts, which the workers write."""

    place: Location

    def check(self) -> None:
        """Refuse a model's folder, and one with other people's files."""
        _refuse_model(self.place)
        ledger.check_part_folder(self.place)

    def write(self, records: Records, rows: Rows[S], totals: Totals[S] | None = None) -> S:
        """Let the workers write parts, and then put those in place."""
        with staged(self.place, records, rows) as (summary, parts):
            publish.replace_files(self.place, parts, last=ledger.SUCCESS)
        return summary

    def stored_files(self) -> list[Location]:
        """The parts, or the one file, of an earlier run."""
        return _record_files(self.place)


@dataclass(frozen=True)
class Folder(Destination):
    """A folder of named files. The last name marks the result as complete.

    `write` gives the first name to the records: a folder of parts if `as_parts`, or else one file.
    """

    place: Location
    names: Sequence[str]
    as_parts: bool = False

    def check(self) -> None:
        """Refuse a model's folder, and one in which other people's files have these names."""
        _refuse_model(self.place)
        ledger.check_folder(self.place, self.names)

    def write(self, records: Records, rows: Rows[S], totals: Totals[S] | None = None) -> S:
        """Write the records and any totals, which are put in place together."""
        with self._with_records(records, rows) as (summary, draft):
            if totals:
                tables.write(draft / self.names[-1], [totals(summary)])
        return summary

    def draft(self) -> AbstractContextManager[Path]:
        """A local folder, whose files replace the earlier ones if the block ends well."""
        return publish.new_folder(self.place, last=self.names[-1])

    def stored_files(self) -> list[Location]:
        """The parts, or the one file, of an earlier run."""
        return _record_files(self.place)

    @contextmanager
    def _with_records(self, records: Records, rows: Rows[S]) -> Iterator[tuple[S, Path]]:
        if self.as_parts:
            with staged(self.place, records, rows) as (summary, parts):
                below = {f"{self.names[0]}/{name}": part for name, part in parts.items()}
                with publish.new_folder(self.place, self.names[-1], staged=below) as draft:
                    yield summary, draft
        else:
            with self.draft() as draft:
                yield write_file(draft / self.names[0], records, rows), draft


@dataclass(frozen=True)
class SparkTable(Destination):
    """A Spark table. PySpark is slow to import, so that waits until a method needs it."""

    name: str
    has_totals: bool = False

    def check(self) -> None:
        """Refuse other people's tables, and a database that does not exist."""
        from genreconf.outputs.spark_table import check_table

        check_table(self.name)
        if self.has_totals:
            check_table(self.name + TOTALS_SUFFIX)

    def write(self, records: Records, rows: Rows[S], totals: Totals[S] | None = None) -> S:
        """The table of records and that of the totals change one right after the other."""
        from genreconf.outputs.spark_table import drafted, write_small_table

        with drafted(self.name, records, rows) as summary:
            if totals:
                write_small_table(self.name + TOTALS_SUFFIX, totals(summary))
        return summary

    def refuse_inputs(self, names: Sequence[str], files: Sequence[Location] = ()) -> None:
        """Refuse to replace a table that is being read, under any of its names."""
        from genreconf.outputs.spark_table import is_same_table

        if any(is_same_table(self.name, table) for table in map(table_named, names) if table):
            raise UserError(f"Table {self.name} is also an input. Choose another --out.")


def _refuse_model(folder: Location) -> None:
    if (folder / MANIFEST).exists():
        raise UserError(f"{folder} holds a model. Choose another folder for the results.")


def _record_files(folder: Location) -> list[Location]:
    listed = ledger.read(folder)
    ours = (name for name in folder.names() if name in listed or ledger.is_part(name))
    return [folder / name for name in ours if name.endswith(".parquet")]
