"""Read one file that has come back: a copy of one of our sheets, or a plain table of codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.errors import UserError
from genreconf.home.folder import Home, read_table
from genreconf.home.layout import Layout, StoredRecord
from genreconf.inputs.tables.base import REJECTED, ColumnRequest
from genreconf.inputs.tables.formats import open_table
from genreconf.locations import Location
from genreconf.records import Record
from genreconf.review.log import FOREVER, Entry, SheetRow
from genreconf.review.sheets import DECISION, EXCERPT, REF, headings

MOST_PROBLEMS = 1000  # Rows of one sheet that are reported one by one.

_REF = re.compile(r"(\d{4}-\d\d-\d\d/[0-9a-f]{8})/[RA]\d+")


class _Row(NamedTuple):
    """A row in which something was entered."""

    number: int
    cells: dict[str, str | None]
    entered: str

    @property
    def ref(self) -> str:
        return (self.cells.get(REF) or "").strip()


@dataclass
class ReturnedSheet:
    """One reading of the file at `place`, which messages call `name`.

    Attributes:
        label: The column of codes in a plain table.
        edition: The version of the crosswalk in force, which a plain table's codes are under.
    """

    home: Home
    layout: Layout
    place: Location
    name: str
    label: str
    encoding: str
    edition: str
    _faults: dict[int, str] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        """Why rows, or the whole file, could not be taken in."""
        return [self._faults[number] for number in sorted(self._faults)[:MOST_PROBLEMS]]

    def entries(self) -> Entry:
        """An entry for each sound row with a decision. A blank or missing row says nothing."""
        try:
            rows, is_plain = self._read()
        except UserError as error:
            self._faults = {0: str(error)}
            return Entry.concatenate([])
        if is_plain:
            return self._of_plain_table(rows)
        by_run: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            if ref := _REF.fullmatch(row.ref):
                by_run[ref[1]].append(row)
            else:
                self._fault(row, "its ref is missing or changed. Copy it from the night's sheet.")
        return Entry.concatenate(self._of_run(run, rows) for run, rows in by_run.items())

    def _read(self) -> tuple[list[_Row], bool]:
        """The rows, and whether they are those of a table with the training set's columns."""
        visible, id_column = self.layout.visible, self.layout.columns.names[Record.id.name]
        ours = ColumnRequest({REF: "", DECISION: ""}, tuple(self._compared.values()), self.encoding)
        needed = [*(visible[role] for role in self.layout.content if role in visible), self.label]
        optional = id_column, *(name for name in visible.values() if name not in needed)
        plain = ColumnRequest(dict.fromkeys(needed, ""), optional, self.encoding)
        try:
            decision, tables = DECISION, open_table(self.place, ours)
        except UserError as first:
            try:
                decision, tables = self.label, open_table(self.place, plain)
            except UserError as second:
                if str(first) == str(second):
                    raise
                raise UserError(
                    f"{self.name} needs the columns ref and decision of a review or audit sheet, "
                    f"or else {', '.join(needed)}."
                ) from None
            ours = plain
        rows = []
        batches = (batch for table in tables for batch in table.batches())
        for number, cells in enumerate((one for batch in batches for one in batch.to_pylist()), 2):
            row = _Row(number, cells, (cells[decision] or "").strip())
            if cells[REJECTED]:
                self._fault(row, f"it cannot be read ({cells[REJECTED]}). Save the sheet again.")
            elif row.entered:
                rows.append(row)
        return rows, ours is plain

    def _of_plain_table(self, rows: list[_Row]) -> Entry:
        """A row without an id holds for every record with its deduplication key."""
        names = {
            StoredRecord.id.name: self.layout.columns.names[Record.id.name]
        } | self.layout.visible
        columns = {
            stored: pa.array([row.cells.get(name) for row in rows], pa.string())
            for stored, name in names.items()
        }
        for role in Record.categories.among(columns):
            columns[role] = pc.utf8_trim_whitespace(columns[role].fill_null(""))
        records = SheetRow(self.layout.stored(0, False, pa.record_batch(columns)))
        records = records.with_columns(
            {SheetRow.covers_until: FOREVER * ~records.has_id, SheetRow.edition: self.edition}
        )
        return self._entries(rows, records, list(map(str, records.key.tolist())))

    def _of_run(self, run: str, rows: list[_Row]) -> Entry:
        """The entries for the rows that come from one run's sheets."""
        place = self.home.sheet_rows(run)
        issued = SheetRow.concatenate([SheetRow(read_table(place))] if place.exists() else [])
        places = {ref: place for place, ref in enumerate(issued.ref.to_pylist())}
        for row in rows:
            if row.ref not in places:
                self._fault(row, "this job made no sheet with its ref. Check where it came from.")
        rows = list(self._aligned([row for row in rows if row.ref in places], issued, places))
        records = issued.take(np.array([places[row.ref] for row in rows], np.int64))
        return self._entries(rows, records, [row.ref for row in rows])

    def _aligned(
        self, rows: list[_Row], issued: SheetRow, places: dict[str, int]
    ) -> Iterator[_Row]:
        """The rows whose id and texts belong with their ref.

        A spreadsheet or a person may have changed a cell. So one cell that matches is enough, if
        no other has the value of a different record.
        """
        columns = []
        for column, heading in self._compared.items():
            written = _loosely(self.layout.completed(issued.batch)[column])
            returned = _loosely(pa.array([row.cells.get(heading) for row in rows], pa.string()))
            columns.append((written, set(written), returned))
        for number, row in enumerate(rows):
            matching = filled = foreign = 0
            for written, all_written, returned in columns:
                if cell := returned[number]:
                    matches = written[places[row.ref]] == cell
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

    def _entries(self, rows: list[_Row], records: SheetRow, names: list[str]) -> Entry:
        """A file may hold a row twice, as when two people's copies are joined."""
        copies, slots = Counter[str](), []
        for name in names:
            copies[name] += 1
            slots.append(slot(name, copies[name]))
        return Entry(records.batch).with_columns(
            {
                Entry.slot: slots,
                Entry.where: [f"{self.name}, row {row.number}" for row in rows],
                Entry.entered: [row.entered for row in rows],
            }
        )

    @property
    def _compared(self) -> dict[str, str]:
        """The stored columns that tell which record a row shows, and their headings."""
        texts = Record.texts.among(self.layout.columns.names)
        shown = headings(self.layout)
        return {column: shown[column] for column in (StoredRecord.id.name, *texts)}

    def _fault(self, row: _Row, why: str) -> None:
        self._faults[row.number] = f"{self.name}, row {row.number}: {why}"


def slot(name: str, copy: int = 1) -> str:
    """What stays the same of a row when a sheet is sorted: its ref or key, and which copy it is."""
    return f"{name}#{copy}"


def _loosely(cells: pa.Array) -> list[str]:
    """Cells without what spreadsheets change: case, spacing, marks and leading zeros."""
    start = pc.utf8_lower(pc.utf8_slice_codeunits(cells.fill_null(""), 0, EXCERPT))
    return pc.utf8_ltrim(pc.replace_substring_regex(start, r"[^\pL\pN]+", ""), "0").to_pylist()
