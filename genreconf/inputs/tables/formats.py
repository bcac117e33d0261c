"""The formats of tables. To add one, write its `Reader` and give it a line in `READERS`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables import ods, statistical, xls, xlsx
from genreconf.inputs.tables.base import ColumnRequest, Table, normalised_name
from genreconf.inputs.tables.delimited import Delimited
from genreconf.inputs.tables.json_lines import open_json
from genreconf.inputs.tables.memory import InMemory
from genreconf.inputs.tables.parquet import Parquet
from genreconf.inputs.tables.table_file import TableFile, suffix, zip_members
from genreconf.locations import Location

Reader: TypeAlias = Callable[[TableFile, ColumnRequest], Sequence[Table]]
"""Finds the wanted columns in a file, and divides it into pieces. An empty file may have none."""

READERS: dict[str, Reader] = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt"), Delimited.open),
    **dict.fromkeys(("jsonl", "ndjson", "json"), open_json),
    **dict.fromkeys(("parquet", "parq", "pq"), Parquet.open),
    **dict.fromkeys(("xlsx", "xlsm"), xlsx.open_sheet),
    "xls": xls.open_sheet,
    "ods": ods.open_sheet,
    **dict.fromkeys(statistical.EXTENSIONS, statistical.Dataset.open),
}

# In a folder these formats stop the job, since skipping them would lose their records.
UNSUPPORTED = ("xlsb", "numbers", "por", "avro", "orc", "feather", "xz", "snappy", "deflate")

_PARTITION = re.compile(r"(?<=/)([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def extension(place: Location) -> str:
    """A file's extension in lower case, looking through a compression such as `.gz`."""
    return suffix(TableFile(place).name)


def tables_in_zip(members: Sequence[str]) -> list[str]:
    """The members that are tables. A `.txt` file is a note, unless it is alone."""
    kinds = {*READERS, *UNSUPPORTED} - ({"txt"} if len(members) > 1 else set())
    return [name for name in members if suffix(name) in kinds]


def open_table(place: Location, wanted: ColumnRequest) -> Sequence[Table]:
    """A file's pieces, in order. Folders named `key=value` above it are columns too."""
    file = table_file(place)
    partition = {
        normalised_name(unquote(key)): None if value == _NULL_PARTITION else unquote(value)
        for key, value in _PARTITION.findall(str(place))
    }
    constants = {
        name: partition[normalised_name(name)]
        for name in [*wanted.required, *wanted.optional]
        if normalised_name(name) in partition
    }
    assumed = tuple(name for name in wanted.assumed if name not in constants)
    file_wanted = replace(wanted.with_optional(list(constants)), assumed=assumed)
    pieces = READERS[suffix(file.name)](file, file_wanted)
    return [WithConstants.of(piece, constants) for piece in pieces]


def open_tables(places: Sequence[Location], wanted: ColumnRequest) -> list[Table]:
    """The pieces of several files: at least one, if there is a file.

    Spark leaves nulls out of JSON, so one of its parts may lack a column that another has.
    """
    lenient = wanted.with_optional(list(wanted.required))
    parts = [part for path in filter(_is_spark_json, places) for part in open_table(path, lenient)]
    assumed = sorted({name for part in parts for name in part.columns})
    tables: list[Table] = []
    for place in places:
        file_wanted = replace(wanted, assumed=tuple(assumed)) if _is_spark_json(place) else wanted
        tables += open_table(place, file_wanted)
    if places and not tables:
        names = [*wanted.required, *wanted.optional]
        return [InMemory(pa.schema(dict.fromkeys(names, pa.string())).empty_table())]
    return tables


def _is_spark_json(place: Location) -> bool:
    return TableFile(place).is_spark_part and extension(place) == "json"


def table_file(place: Location) -> TableFile:
    """The table that a file is or holds."""
    file = TableFile(place)
    if suffix(place.name) == "zip":
        members = tables_in_zip(zip_members(place))
        if len(members) != 1:
            raise UserError(f"{place} holds {len(members)} tables, not one. Unpack it.")
        file = TableFile(place, members[0])
    if suffix(file.name) not in READERS:
        raise UserError(
            f"{file} is of no known type. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx."
        )
    return file


@dataclass(frozen=True)
class WithConstants:
    """A table with further columns, each of which has one value."""

    table: Table
    constants: dict[str, str | None]
    columns: Sequence[str]
    size: int
    cheap: bool

    @classmethod
    def of(cls, table: Table, constants: dict[str, str | None]) -> Table:
        """The table with those of the constant columns that it does not have already."""
        added = {name: value for name, value in constants.items() if name not in table.columns}
        columns = [*table.columns, *added]
        return cls(table, added, columns, table.size, table.cheap) if added else table

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        for batch in self.table.batches():
            for name, value in self.constants.items():
                column = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                batch = batch.append_column(name, column)
            yield batch
