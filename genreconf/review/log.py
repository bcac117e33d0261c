"""The log of what people have entered in sheets: one entry for each row that they filled in.

It holds what was typed, valid or not. What that means is worked out afresh each night, so a new
code book needs no sheet to be read again.

Each entry names the file of the log that first held it, and for a sheet's row the latest wins.
Files can therefore be merged, and a merged file read beside its sources, without changing a thing.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Column, Numbers
from genreconf.errors import UserError
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.home.folder import (
    Home,
    Json,
    check_version,
    next_name,
    position_of,
    read_all,
    read_table,
    stamped,
)
from genreconf.home.layout import StoredRecord
from genreconf.locations import Location
from genreconf.storage import tables

LOG, SUFFIX = "decisions", ".entries.parquet"
NOTES = b"genreconf"
FOREVER = 2**22 - 1  # A day after all others.

_MOST_FILES = 8  # Past this many, the files of the log are merged.


class SheetRow(StoredRecord):
    """The record that a row of a sheet showed, and what the job knew when it wrote the row."""

    ref = Column(pa.string(), "")  # DATE/ATTEMPT/ROW. It is empty for a plain table's row.
    is_review = Numbers(pa.bool_())
    is_audit = Numbers(pa.bool_())
    samples_all = Numbers(pa.bool_())  # It was drawn from records of any status, not only `auto`.
    # The row also stands for the records with its deduplication key that came up to this day.
    covers_until = Numbers(pa.int32())
    overrules = Numbers(pa.int64(), -1)  # A ruling replaces the entries up to this position.
    is_first_night = Numbers(pa.bool_())  # The sheet is that of the night on which it came.
    vouched_by = Column(pa.string(), "")  # The training set whose bound it passed, as a digest.
    # The keys of the audits that would have stood beside this row, had they not been audited.
    audit_twins = Column(pa.list_(pa.uint64()))
    predicted = Column(pa.string(), "")
    confidence = Numbers(pa.float64())
    was_auto = Numbers(pa.bool_())
    is_firm = Numbers(pa.bool_())  # The model was sure enough for a disagreement to need a ruling.
    model = Column(pa.string(), "")
    target = Numbers(pa.float64())
    edition = Column(pa.string(), "")  # The version of the crosswalk in force, if any.


class Entry(SheetRow):
    """What a person typed in a row."""

    sheet = Column(pa.string())  # One person's copy of a sheet.
    slot = Column(pa.string())  # Its row, in whatever order the rows are.
    where = Column(pa.string())  # The file and row, for messages.
    entered = Column(pa.string())
    logged_as = Column(pa.string())  # The name of the log's file that first held it.
    position = Numbers(pa.int64())  # That file's position.


@dataclass(frozen=True)
class Log:
    """The log as it was when it was read.

    Attributes:
        entries: What each row of each sheet holds now, oldest first.
        readings: For each returned file, what was noted at its last two readings, by their names.
    """

    home: Home
    files: list[Location]
    entries: Entry
    readings: dict[str, dict[str, Json]]

    @classmethod
    def of(cls, home: Home) -> "Log":
        """Read the whole log. If another run merges its files meanwhile, start again."""
        while True:
            files = home.log(LOG, SUFFIX)
            try:
                return cls._merged(home, files, read_all(read_table, files))
            except UserError:
                if home.log(LOG, SUFFIX) == files:
                    raise

    @property
    def position(self) -> int:
        """The position of its last file."""
        return position_of(self.files[-1]) if self.files else 0

    def extended(self, name: str, entries: Iterable[Entry], readings: dict[str, Json]) -> "Log":
        """Add a file with this name, and return the log after that, merged if it has grown long."""
        logged = {Entry.logged_as: name, Entry.position: int(name.partition("_")[0])}
        notes = {file: {name: reading} for file, reading in readings.items()}
        write_file(self.home, name, Entry.concatenate(entries).with_columns(logged), notes)
        log = Log.of(self.home)
        if len(log.files) <= _MOST_FILES:
            return log
        write_file(self.home, next_name(log.files), log.entries, log.readings)
        for file in log.files:
            with suppress(FileNotFoundError):
                file.delete()
        return Log.of(self.home)

    @classmethod
    def _merged(cls, home: Home, files: list[Location], contents: list[pa.Table]) -> "Log":
        readings: dict[str, dict[str, Json]] = {}
        for file, table in zip(files, contents, strict=True):
            notes = json.loads((table.schema.metadata or {}).get(NOTES, "{}"))
            check_version(notes, file)
            for name, more in notes["readings"].items():
                readings[name] = dict(sorted((readings.get(name, {}) | more).items())[-2:])
        entries = Entry.concatenate(map(Entry, contents))
        entries = entries.take(np.asarray(pc.sort_indices(entries.logged_as)))
        slots = combine_keys([verbatim_keys(entries.sheet), verbatim_keys(entries.slot)])
        latest = len(entries) - 1 - first_rows(slots[::-1])
        return cls(home, files, entries.take(np.sort(latest)), readings)


def write_file(home: Home, name: str, entries: Entry, readings: dict[str, dict[str, Json]]) -> None:
    """Put a file in the log."""
    notes = {NOTES: json.dumps(stamped({"readings": readings}))}
    table = pa.table(entries.batch).replace_schema_metadata(notes)
    tables.write_file(home.place / LOG / f"{name}{SUFFIX}", [table])


def greatest_by(keys: Array, values: Array) -> Array:
    """For each row, the greatest of the whole numbers among the rows with its key."""
    distinct, groups = np.unique(keys, return_inverse=True)
    greatest = np.full(len(distinct), np.iinfo(np.int64).min)
    np.maximum.at(greatest, groups, values.astype(np.int64))
    return greatest[groups]


def first_rows(keys: Array) -> Array:
    """The first row with each key, by rising key."""
    return np.unique(keys, return_index=True)[1]
