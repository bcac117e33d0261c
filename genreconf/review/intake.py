"""Log what is new in the files that have come back."""

from collections.abc import Callable

import numpy as np

from genreconf.columns import equals
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.home.folder import Home, Json, next_name
from genreconf.review.log import Entry, Log
from genreconf.review.returned_sheet import ReturnedSheet


def take_in(
    home: Home, checksums: dict[str, str], open_sheet: Callable[[str], ReturnedSheet]
) -> Log:
    """Log the changes in the files with these names and checksums, and return the whole log."""
    log = Log.of(home)
    name_in_log, readings, entries = next_name(log.files), {}, []
    for name, checksum in checksums.items():
        last, names = last_reading(log, name), ["", *log.readings.get(name, ())]
        # If two runs read a file unaware of each other, the log may mix two states of it.
        is_settled = bool(last) and last["follows"] == names[-2]
        if is_settled and last["checksum"] == checksum and not last["problems"]:
            continue
        copy = last.get("sheet") or _moved_from(log, checksums, checksum) or name
        sheet = open_sheet(name)
        changes = _changes(sheet.entries().with_columns({Entry.sheet: copy}), log.entries, copy)
        reading: Json = {"sheet": copy, "checksum": checksum, "problems": sheet.problems}
        if len(changes) or not is_settled or not reading.items() <= last.items():
            readings[name] = reading | {"follows": names[-1]}
            entries.append(changes)
    return log.extended(name_in_log, entries, readings) if readings else log


def last_reading(log: Log, name: str) -> Json:
    """What was noted when a file was last read: its `sheet`, `checksum` and `problems`."""
    return next(reversed(log.readings.get(name, {}).values()), {})


def _moved_from(log: Log, present: dict[str, str], checksum: str) -> str | None:
    """The sheet of a file that is gone and had this content. A moved file is no second coder."""
    gone = (last_reading(log, name) for name in log.readings if name not in present)
    return next((reading["sheet"] for reading in gone if reading["checksum"] == checksum), None)


def _changes(entries: Entry, logged: Entry, copy: str) -> Entry:
    """The entries that the log does not have for this copy of a sheet."""
    now, before = (
        combine_keys([verbatim_keys(rows.slot), verbatim_keys(rows.entered)])
        for rows in (entries, logged.take(equals(logged.sheet, copy)))
    )
    return entries.take(~np.isin(now, before))
