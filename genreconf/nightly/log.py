"""The append-only log of what people have entered in sheets.

It holds what was typed, valid or not. What that means is worked out afresh each night, so a new
code book needs no sheet to be read again.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.locations import Location
from genreconf.nightly.home import (
    Home,
    Json,
    check_version,
    position_of,
    read_all,
    read_table,
    stamped,
)
from genreconf.storage import tables

LOG = "decisions"
NOTES = b"genreconf"
KEPT = "kept:"  # Starts the name of a kept column.

# What is stored of a record on a sheet, besides its content and its kept columns.
RECORD = pa.schema(
    {
        "id": pa.string(),
        "key": pa.uint64(),  # What decisions are looked up by.
        "ref": pa.string(),  # DATE/ATTEMPT/ and R1 for a review or A1 for an audit, or empty.
        "predicted": pa.string(),
        "confidence": pa.float64(),
        "was_auto": pa.bool_(),
        "model": pa.string(),
        "target": pa.float64(),
        "edition": pa.string(),  # The version of the crosswalk in force, if any.
        "overrules": pa.int64(),  # A ruling replaces the entries up to this position in the log.
    }
)
ENTRY = pa.schema(
    [
        ("sheet", pa.string()),  # One person's copy of a sheet.
        ("slot", pa.string()),  # Its row, in whatever order the rows are.
        ("where", pa.string()),  # The file and row, for messages.
        ("entered", pa.string()),  # Empty if a decision was cleared.
        *RECORD,
    ]
)


@dataclass(frozen=True)
class Log:
    """The log as it was when it was read.

    Attributes:
        entries: What each row of each sheet holds now, oldest first: a row for each of its records,
            with the columns of `ENTRY`, the content, the kept columns and the log's `position`.
        readings: What was noted when each file was last read, by its name.
        times_read: How many readings of each file the log has.
    """

    files: list[Location]
    entries: pa.RecordBatch
    readings: dict[str, Json]
    times_read: Counter[str]

    @classmethod
    def of(cls, home: Home, content: pa.Schema) -> "Log":
        """Read the whole log. The entries have at least the columns of `content`."""
        files, times_read = home.log(LOG), Counter[str]()
        readings: dict[str, Json] = {}
        pieces = []
        for notes, piece in read_all(partial(_read, files), files):
            readings |= notes["readings"]
            times_read.update(notes["readings"].keys())
            pieces.append(piece)
        entries = whole(stack([ENTRY.empty_table(), content.empty_table(), *pieces]))
        file_numbers = np.repeat(np.arange(len(files)), [len(piece) for piece in pieces])
        positions = np.array([position_of(file) for file in files], np.int64)[file_numbers]
        slots = combine_keys(verbatim_keys(entries[name]) for name in ("sheet", "slot"))
        is_latest = file_numbers == greatest_by(slots, file_numbers)
        entries = entries.append_column("position", pa.array(positions))
        entries = entries.filter(pc.and_(is_latest, entries["key"].is_valid()))
        return cls(files, entries, readings, times_read)

    @property
    def position(self) -> int:
        """That of its last file."""
        return position_of(self.files[-1]) if self.files else 0


def _read(log: list[Location], file: Location) -> tuple[Json, pa.Table]:
    """A file's notes and entries.

    Rows that were empty all along are logged without a record. They matter only if a slower run
    has since put an older state of their sheet before this file.
    """
    entries = read_table(file)
    notes = json.loads((entries.schema.metadata or {}).get(NOTES, "{}"))
    check_version(notes, file)
    if log[notes["files_seen"] :][:1] == [file]:
        entries = entries.filter(entries["key"].is_valid())
    return notes, entries


def append(
    home: Home, name: str, entries: Iterable[pa.Table], readings: dict[str, Json], files_seen: int
) -> None:
    """Add a file to the log, of which the writer has seen so many files."""
    notes = {NOTES: json.dumps(stamped({"readings": readings, "files_seen": files_seen}))}
    table = stack([ENTRY.empty_table(), *entries]).replace_schema_metadata(notes)
    tables.write_file(home.place / LOG / f"{name}.parquet", [table])


def stack(pieces: Iterable[pa.Table]) -> pa.Table:
    """Tables one below the other, with nulls where one lacks a column."""
    return pa.concat_tables(pieces, promote_options="default").replace_schema_metadata()


def greatest_by(keys: Array, values: Array) -> Array:
    """For each row, the greatest of the whole numbers among the rows with its key."""
    distinct, groups = np.unique(keys, return_inverse=True)
    greatest = np.full(len(distinct), np.iinfo(np.int64).min)
    np.maximum.at(greatest, groups, values.astype(np.int64))
    return greatest[groups]


def firsts(keys: Array) -> Array:
    """The first row with each key, by rising key."""
    return np.unique(keys, return_index=True)[1]
