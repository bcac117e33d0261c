"""The layout of a nightly job's folder, and how its own files are read and written.

    models/HASH/                a model
    registry/*.json             a log of trainings and rollbacks
    models.json                 the format's version, and a summary of that log
    decisions/*.entries.parquet a log of what people have entered in sheets
    sheets/DATE_ATTEMPT.rows.*  the record that each row of a night's sheets showed
    nights/*.json               a log of the published nights, for baselines and trends
    exports/*.json              a log of exports, each with the codes that it released
    runs/DATE/manifest.json     exists only for a complete run
    runs/DATE/ATTEMPT/          one attempt's files, never changed once they are there

A log is a folder to which whole files are added, under names that no other run can choose. So
nothing is locked or renamed, and runs may overlap or be killed anywhere, on an object store too.
"""

import datetime
import json
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import parquet

from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage.publish import new_file
from genreconf.threads import ordered_map

FORMAT = "genreconf nightly"
VERSION = 3

Json = dict[str, Any]
N = TypeVar("N")
T = TypeVar("T")

_READERS = 8  # Threads. A log has many small files, and an object store is slow to start on each.


@dataclass(frozen=True)
class Home:
    """A nightly job's folder."""

    place: Location

    def run_folder(self, date: str) -> Location:
        """Where a date's manifest and attempts are."""
        return self.place / "runs" / date

    def manifest(self, date: str) -> Json | None:
        """The manifest of a complete run."""
        place = self.run_folder(date) / "manifest.json"
        return read_json(place) if place.exists() else None

    def sheet_rows(self, run: str) -> Location:
        """Where the rows of the sheets of a run, `DATE/ATTEMPT`, are kept."""
        return self.place / "sheets" / f"{run.replace('/', '_')}.rows.parquet"

    def log(self, name: str, suffix: str = ".json") -> list[Location]:
        """The files of a log, in order."""
        files = (file for file, _ in (self.place / name).listing())
        return [file for file in files if file.name[0].isdigit() and file.name.endswith(suffix)]


def day_of(date: str) -> int:
    """An ISO date as a number, which is how columns hold dates."""
    return datetime.date.fromisoformat(date).toordinal()


def date_of(day: int) -> str:
    """The inverse of `day_of`."""
    return str(datetime.date.fromordinal(day))


def position_of(file: Location) -> int:
    """A log file's position. It is above that of every file that its writer had seen."""
    return int(file.name.partition("_")[0])


def next_name(log: Sequence[Location]) -> str:
    """A name after those in a log. The clock orders only writers that did not see each other."""
    position = position_of(log[-1]) + 1 if log else 1
    return f"{position:08}_{time.time_ns()}_{uuid.uuid4().hex[:8]}"


def read_all(read: Callable[[N], T], files: Iterable[N]) -> list[T]:
    """Read many small files, in order."""
    return list(ordered_map(read, files, _READERS))


def read_table(place: Location) -> pa.Table:
    """One of the home's own Parquet files."""
    try:
        with place.open() as file:
            return parquet.ParquetFile(file).read(use_threads=False)
    except (FileNotFoundError, pa.ArrowInvalid):
        raise UserError(f"{place} is missing or damaged. Restore it from a backup.") from None


def files_of(table: Location) -> list[Location]:
    """The Parquet files of a table that is one file, or else a folder of parts."""
    parts = [file for file, _ in table.listing() if file.name.endswith(".parquet")]
    return parts or [table]


def read_json(place: Location) -> Json:
    """One of the home's own JSON files."""
    try:
        content = dict(json.loads(place.read()))
    except (ValueError, TypeError):
        raise UserError(f"{place} is damaged. Restore it from a backup.") from None
    check_version(content, place)
    return content


def write_json(place: Location, content: Json) -> None:
    """Put a JSON file in place in one step."""
    with new_file(place) as draft:
        draft.write_text(json.dumps(stamped(content), indent=1, ensure_ascii=False) + "\n", "utf-8")


def stamped(content: Json) -> Json:
    """The content, with the format's name and version."""
    return content | {"format": FORMAT, "version": VERSION}


def check_version(content: Json, place: Location) -> None:
    """Refuse a file that is not ours, or is of a later release."""
    if content.get("format") != FORMAT:
        raise UserError(f"{place} was not written by genreconf. Move it, or choose another home.")
    if content["version"] > VERSION:
        raise UserError(f"{place} is of a newer format than this release reads. Upgrade genreconf.")
