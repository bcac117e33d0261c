"""Publish a night, clear away killed attempts, and look back on earlier nights.

Without locks, a killed attempt looks like one that is still running. So a run names the attempts
that it will clear in its own record, and then spares any that has a record by now. Every run in
turn writes its record, and then looks whether it has been named. Of two that do this at once, at
least one sees the other, so no manifest ever names files that were cleared.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from genreconf.home.folder import Home, Json, next_name, read_all, read_json, write_json
from genreconf.locations import Location

LOG = "nights"

_DATES_TO_CLEAR = 90  # Killed attempts are looked for in the folders of the latest dates.
_RUN = re.compile(r"\d{4}-\d\d-\d\d/[0-9a-f]{8}")
_LONG_LISTS = ("inputs", "settings", "sheet_problems", "open_sheet_problems", "trend")


class Attempt:
    """One try at a night. `run` is `DATE/ATTEMPT`, and `folder` takes its files."""

    def __init__(self, home: Home, run: str) -> None:
        self._home, self.run, self.folder = home, run, home.place / "runs" / run
        self._earlier = home.log(LOG)
        self._leftovers = _unpublished(home, set(map(_run_of, self._earlier)))

    def publish(self, manifest: Json) -> bool:
        """Make the night complete, unless another run has taken this attempt for a killed one."""
        name = record_name(next_name(self._home.log(LOG)), self.run)
        record = self._home.place / LOG / name
        write_json(record, record_of(manifest) | {"clears": sorted(self._leftovers)})
        if self.is_cleared():
            record.delete()
            return False
        write_json(self.folder.parent / "manifest.json", manifest)
        for run in self._leftovers - set(map(_run_of, self._home.log(LOG))):
            (self._home.place / "runs" / run).delete()
            self._home.sheet_rows(run).delete()
        return True

    def is_cleared(self) -> bool:
        """Whether another run has set out to clear this attempt."""
        for file in set(self._home.log(LOG)) - set(self._earlier):
            with suppress(FileNotFoundError):  # Its writer took it back.
                if self.run in read_json(file)["clears"]:
                    return True
        return False


def record_name(name: str, run: str) -> str:
    """The name of a night's record, which tells its run without being read."""
    return f"{name}.{run.replace('/', '.')}.json"


def record_of(manifest: Json) -> Json:
    """What is kept of a night when its date's folder is deleted."""
    return {name: value for name, value in manifest.items() if name not in _LONG_LISTS}


def nights_before(home: Home, date: str, most: int) -> list[Json]:
    """The records of the latest nights before a date, oldest first."""
    latest = {_run_of(file).partition("/")[0]: file for file in home.log(LOG)}
    dates = sorted(earlier for earlier in latest if earlier < date)[-most:]
    return read_all(read_json, (latest[earlier] for earlier in dates))


def published_dates(home: Home) -> list[str]:
    """Every date that has been run, also if its folder has been deleted since."""
    return sorted({_run_of(file).partition("/")[0] for file in home.log(LOG)})


def published(home: Home, dates: Sequence[str]) -> dict[str, Json]:
    """The record behind the manifest of each of the dates whose folder is still there."""
    runs = [run_in(manifest) for manifest in read_all(home.manifest, dates) if manifest]
    files = {_run_of(file): file for file in home.log(LOG)}  # A record comes before its manifest.
    return {night["date"]: night for night in read_all(read_json, map(files.__getitem__, runs))}


def run_in(manifest: Json) -> str:
    """The `DATE/ATTEMPT` that a manifest names."""
    return f"{manifest['date']}/{manifest['outputs']['predictions'].partition('/')[0]}"


def _run_of(record: Location) -> str:
    return "/".join(record.name.split(".")[1:3])


def _unpublished(home: Home, recorded: set[str]) -> set[str]:
    """The attempts that have files, but that neither a record nor a manifest names."""
    unpublished = set()
    for folder, _ in (home.place / "runs").listing()[-_DATES_TO_CLEAR:]:
        runs = {f"{folder.name}/{attempt.name}" for attempt, _ in folder.listing()}
        unrecorded = set(filter(_RUN.fullmatch, runs)) - recorded
        if unrecorded and (manifest := home.manifest(folder.name)):
            unrecorded.discard(run_in(manifest))
        unpublished |= unrecorded
    return unpublished
