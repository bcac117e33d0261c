"""Read the sheets that have come back, and log what is new in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import roles_of, whole
from genreconf.errors import UserError
from genreconf.inputs.tables.base import REJECTED, Wanted
from genreconf.inputs.tables.formats import open_table
from genreconf.locations import Location
from genreconf.nightly.home import Home, Json, files_of, next_name, read_all, read_table
from genreconf.nightly.layout import EXCERPT, Layout, identity_keys
from genreconf.nightly.log import KEPT, Log, append, stack

MOST_PROBLEMS = 1000  # Rows of one sheet that are reported one by one.

_REF = re.compile(r"(\d{4}-\d\d-\d\d/[0-9a-f]{8})/[RA]\d+")

Row = dict[str, Any]


@dataclass(frozen=True)
class Intake:
    """Reads the files of `folder`. `label` is the column of codes in a plain table."""

    home: Home
    folder: Location
    layout: Layout
    label: str
    encoding: str
    edition: str

    def take_in(self, checksums: dict[str, str]) -> Log:
        """Log the changes in the files with these names, and return the log after that."""
        log = Log.of(self.home, self.layout.schema)
        name_in_log, readings, entries = next_name(log.files), {}, []
        for name, checksum in checksums.items():
            last = log.readings.get(name, {})
            # If two runs read a file unaware of each other, the log may mix two states of it.
            is_settled = last.get("number") == log.times_read[name]
            if is_settled and last["checksum"] == checksum and not last["problems"]:
                continue
            moved_from = (
                reading["sheet"]
                for other, reading in log.readings.items()
                if other not in checksums and reading["checksum"] == checksum
            )
            sheet = _Sheet(self, name, last.get("sheet") or next(moved_from, name))
            changes = sheet.changes(log, checksum)
            reading: Json = {"sheet": sheet.copy, "checksum": checksum, "problems": sheet.problems}
            if changes or not is_settled or not reading.items() <= last.items():
                readings[name] = reading | {"number": log.times_read[name] + 1}
                entries += [*changes, sheet.empty_rows()]
        if not readings:
            return log
        append(self.home, name_in_log, entries, readings, len(log.files))
        return Log.of(self.home, self.layout.schema)


@dataclass
class _Sheet:
    """One reading of a file. `copy` is the name under which the log has its entries."""

    intake: Intake
    name: str
    copy: str
    faults: dict[int, str] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        """Why rows, or the whole file, were not taken in."""
        return [self.faults[number] for number in sorted(self.faults)[:MOST_PROBLEMS]]

    def changes(self, log: Log, checksum: str) -> list[pa.Table]:
        """Entries for the rows that differ from the log. A row that is gone changes nothing."""
        try:
            rows = self._read()
        except UserError as error:
            self.faults = {0: str(error)}
            return []
        own = log.entries.filter(pc.equal(log.entries["sheet"], self.copy))
        before = dict(zip(own["slot"].to_pylist(), own["entered"].to_pylist(), strict=True))
        if _is_another_copy(rows, before):
            self.copy, before = f"{self.name} {checksum}", {}
        changed = [row for row in rows if row["entered"] != before.get(row["slot"], "")]
        self.empty = [one["slot"] for one in rows if not (one["entered"] or one["slot"] in before)]
        by_run: dict[str, list[Row]] = defaultdict(list)
        for row in changed:
            if "record" in row:
                by_run[""].append(row)
            elif ref := _REF.fullmatch(row["ref"]):
                by_run[ref[1]].append(row)
            else:
                self._fault(row, "its ref is missing or changed. Copy it from the night's sheet.")
        found = (self._ours(run, own) if run else self._plain(own) for run, own in by_run.items())
        return [table for table in found if len(table)]

    def empty_rows(self) -> pa.Table:
        """The rows that have never had a decision, without their records."""
        slots = pa.array(self.empty, pa.string())
        return pa.table({"sheet": pa.repeat(self.copy, len(slots)), "slot": slots})

    def _read(self) -> list[Row]:
        """The rows of one of our sheets or, failing that, of a table with training's columns."""
        intake, layout = self.intake, self.intake.layout
        place = intake.folder / self.name if intake.folder.is_folder() else intake.folder
        ours = Wanted({"ref": "", "decision": ""}, tuple(self._compared.values()), intake.encoding)
        roles = roles_of(layout.schema, "text") + roles_of(layout.schema, "category")
        needed = [*(layout.columns.names[role] for role in roles), intake.label]
        optional = layout.columns.names["id"], *layout.kept.values()
        plain = Wanted(dict.fromkeys(needed, ""), optional, intake.encoding)
        try:
            wanted, pieces = ours, open_table(place, ours)
        except UserError as first:
            try:
                wanted, pieces = plain, open_table(place, plain)
            except UserError as second:
                if str(first) == str(second):
                    raise
                raise UserError(
                    f"{self.name} needs the columns ref and decision of a review or audit sheet, "
                    f"or else {', '.join(needed)}."
                ) from None
        cells = (row for one in pieces for batch in one.batches() for row in batch.to_pylist())
        rows = list(self._readable(cells, "decision" if wanted is ours else intake.label))
        if wanted is plain and rows:
            self._add_records(rows)
        seen = Counter[str]()
        for row in rows:  # A file may hold a row twice, as when two people's copies are joined.
            name = str(row["record"]["key"]) if "record" in row else row["ref"]
            seen[name] += 1
            row["slot"] = slot(name, seen[name])
        return rows

    def _readable(self, cells: Iterator[Row], decision: str) -> Iterator[Row]:
        for number, own in enumerate(cells, start=2):
            row = {"number": number, "cells": own, "ref": (own.get("ref") or "").strip()}
            if own[REJECTED]:
                self._fault(row, f"it cannot be read ({own[REJECTED]}). Save the sheet again.")
            else:
                yield row | {"entered": (own[decision] or "").strip()}

    def _add_records(self, rows: list[Row]) -> None:
        """Give each row of a plain table the record that it holds."""
        layout = self.intake.layout
        names = layout.columns.names | {KEPT + name: name for name in layout.kept.values()}
        records = [
            {column: row["cells"].get(names[column]) for column in layout.schema.names}
            for row in rows
        ]
        for record in records:
            for role in roles_of(layout.schema, "category"):
                record[role] = (record[role] or "").strip()
        batch = pa.RecordBatch.from_pylist(records, layout.schema)
        has_id = np.asarray(pc.not_equal(batch["id"].fill_null(""), ""))
        keys = np.where(has_id, identity_keys(batch), layout.keys_without_ids(batch)).tolist()
        for row, record, key in zip(rows, records, keys, strict=True):
            row["record"] = record | {"id": record["id"] or "", "key": key}

    def _plain(self, rows: list[Row]) -> pa.Table:
        schema = self.intake.layout.schema.append(pa.field("key", pa.uint64()))
        records = pa.Table.from_pylist([row["record"] for row in rows], schema)
        for name, value in {"ref": "", "edition": self.intake.edition}.items():
            records = records.append_column(name, pa.repeat(value, len(rows)))
        return self._entries(rows, np.arange(len(rows)), records)

    def _ours(self, run: str, rows: list[Row]) -> pa.Table:
        """Entries for all the records behind the sound rows of one run's sheets."""
        stored = [place for place in self.intake.home.sheet_records(run) if place.exists()]
        pieces = read_all(read_table, (file for place in stored for file in files_of(place)))
        empty = self.intake.layout.schema.append(pa.field("ref", pa.string())).empty_table()
        issued = whole(stack([empty, *pieces]).sort_by("id"))
        places: dict[str, list[int]] = defaultdict(list)
        for at, ref in enumerate(issued["ref"].to_pylist()):
            places[ref].append(at)
        for row in rows:
            if row["ref"] not in places:
                self._fault(row, "this job made no sheet with its ref. Check where it came from.")
        rows = [row for row in rows if row["ref"] in places]
        rows = list(self._aligned(rows, issued, places)) if rows else []
        records = np.array([at for row in rows for at in places[row["ref"]]], np.int64)
        numbers = np.repeat(np.arange(len(rows)), [len(places[row["ref"]]) for row in rows])
        return self._entries(rows, numbers, pa.table(issued.take(records)))

    def _aligned(
        self, rows: list[Row], issued: pa.RecordBatch, places: dict[str, list[int]]
    ) -> Iterator[Row]:
        """The rows whose id and texts belong with their ref.

        A spreadsheet or a person may have changed a cell. So one cell that matches is enough, if
        no other has the value of a different record.
        """
        columns = []
        for column, heading in self._compared.items():
            written = _loosely(issued[column])
            found = _loosely(pa.array([row["cells"].get(heading) for row in rows], pa.string()))
            columns.append((written, set(written), found))
        for number, row in enumerate(rows):
            matching = filled = foreign = 0
            for written, all_written, found in columns:
                if cell := found[number]:
                    matches = any(written[at] == cell for at in places[row["ref"]])
                    filled, matching = filled + 1, matching + matches
                    foreign += not matches and cell in all_written
            if foreign or (filled and not matching):
                self._fault(
                    row,
                    "its id, text and ref are not of one record, as when only some columns are "
                    "sorted. Copy the decisions into the night's own sheet, and return that.",
                )
            else:
                yield row

    def _entries(self, rows: list[Row], numbers: np.ndarray, records: pa.Table) -> pa.Table:
        """`records`, each with what was entered in the row that has its number."""
        columns = {
            "sheet": [self.copy] * len(rows),
            "slot": [row["slot"] for row in rows],
            "where": [f"{self.name}, row {row['number']}" for row in rows],
            "entered": [row["entered"] for row in rows],
        }
        for name, values in columns.items():
            records = records.append_column(name, pa.array(values, pa.string()).take(numbers))
        return records

    @property
    def _compared(self) -> dict[str, str]:
        """The columns that tell which record a row shows, and their headings."""
        headings = self.intake.layout.headings.items()
        return {column: name for column, name in headings if column.startswith(("id", "text"))}

    def _fault(self, row: Row, why: str) -> None:
        self.faults[row["number"]] = f"{self.name}, row {row['number']}: {why}"


def slot(name: str, occurrence: int = 1) -> str:
    """What stays the same of a row when a sheet is sorted: its ref or key, and which copy it is."""
    return f"{name}#{occurrence}"


def _is_another_copy(rows: list[Row], before: dict[str, str]) -> bool:
    """Whether a second person's share of a sheet was saved over the first's.

    It lacks all the earlier decisions, and has others instead. Nobody meant to withdraw those.
    """
    kept = [bool(row["entered"]) for row in rows if before.get(row["slot"])]
    return len(kept) > 1 and not any(kept) and any(row["entered"] for row in rows)


def _loosely(cells: pa.Array) -> list[str]:
    """Cells without what spreadsheets change: case, spacing, marks and leading zeros."""
    start = pc.utf8_lower(pc.utf8_slice_codeunits(cells.fill_null(""), 0, EXCERPT))
    return pc.utf8_ltrim(pc.replace_substring_regex(start, r"[^\pL\pN]+", ""), "0").to_pylist()
