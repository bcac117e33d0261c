"""Which nights an export has. No record that was delivered in its range may be missing."""

import datetime
import logging

from genreconf.errors import UserError
from genreconf.home.folder import Home, Json, date_of, day_of, read_all
from genreconf.home.nights import published, published_dates
from genreconf.inputs.files import expand, visible_files
from genreconf.locations import table_named
from genreconf.nightly.provenance import dated
from genreconf.settings import Settings

log = logging.getLogger(__name__)

_LONGEST_GAP = 400  # Days before the first night and after the last that are searched for inboxes.


def nights_to_export(home: Home, settings: Settings) -> dict[str, Json]:
    """The record of each night in the range, by date."""
    first, last = _date(settings.from_, "--from"), _date(settings.to, "--to")
    dates = [date for date in published_dates(home) if (first or "0") <= date <= (last or "9")]
    nights = published(home, dates)
    if not nights:
        raise UserError(f"{home.place} has no published night in that range. Check the dates.")
    gone = [date for date in dates if date not in nights]
    if lost := [date for date in gone if first or date > min(nights)]:
        raise UserError(
            f"{home.run_folder(lost[-1])} is deleted or unfinished, so its records would be "
            "missing. Restore it, run that date again, or choose a range without it."
        )
    if gone:
        log.warning("Starting at %s, since the folders of earlier dates are deleted", min(nights))
    days = range(
        max(day_of(first or min(nights)), day_of(min(nights)) - _LONGEST_GAP),
        min(day_of(last or max(nights)), day_of(max(nights)) + _LONGEST_GAP) + 1,
    )
    inputs = {date: (home.manifest(date) or {}).get("inputs", []) for date in nights}
    if "{date}" in settings.night.inbox:
        _refuse_unread(settings.night.inbox, list(map(date_of, days)), inputs)
    if settings.night.unique_ids is not False:
        _refuse_files_sent_twice(
            {date: inputs[date] for date in nights if nights[date]["numbered"]}
        )
    return nights


def _refuse_unread(inbox: str, dates: list[str], inputs: dict[str, list[Json]]) -> None:
    """Refuse a date whose inbox has a file that no night has read."""
    if table_named(inbox):
        from genreconf.outputs.spark_table import table_exists  # PySpark is slow to import.

        never_run = (date for date in dates if date not in inputs)
        unread = [date for date in never_run if table_exists(str(table_named(dated(inbox, date))))]
    else:
        delivered = read_all(_files_in, (dated(inbox, date) for date in dates))
        read = {
            date: {(_name(file["path"]), file["bytes"]) for file in inputs[date]} for date in inputs
        }
        pairs = zip(dates, delivered, strict=True)
        unread = [date for date, files in pairs if files - read.get(date, set())]
    if unread:
        what = "has changed since its night ran" if unread[0] in inputs else "has never been run"
        others = f" So have those of {', '.join(unread[1:10])}." if unread[1:] else ""
        raise UserError(
            f"The inbox of {unread[0]} {what}, so records would be missing.{others} Run nightly "
            f"with --date {unread[0]}, or choose a range without it."
        )


def _refuse_files_sent_twice(inputs: dict[str, list[Json]]) -> None:
    """Refuse a file that was delivered twice. Without ids, only whole files can be recognised."""
    first_dates: dict[str, str] = {}
    for date, files in inputs.items():
        for file in (file for file in files if file["role"] == "inbox"):
            if earlier := first_dates.get(file["sha256"]):
                raise UserError(
                    f"{file['path']} of {date} is the same as a file of {earlier}. Its records "
                    f"have no ids, so they may be counted twice. Remove it and run {date} again. "
                    "If they are new records, set unique-ids = false under [nightly]."
                )
            first_dates[file["sha256"]] = date


def _files_in(inbox: str) -> set[tuple[str, int]]:
    try:
        matches = expand(inbox)
    except UserError:
        return set()
    return {(file.name, info.size) for match in matches for file, info in visible_files(match)}


def _name(path: str) -> str:
    return path.partition("?")[0].rpartition("/")[2]


def _date(text: str | None, flag: str) -> str | None:
    try:
        return text and str(datetime.date.fromisoformat(text))
    except ValueError:
        raise UserError(f"{flag} {text!r} is not a date like 2024-12-31.") from None
