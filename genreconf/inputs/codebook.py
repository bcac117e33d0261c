"""Read a code book from any table."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from genreconf.coding.codebook import Codebook, Entry, shape_of
from genreconf.coding.crosswalk import Crosswalk
from genreconf.errors import UserError
from genreconf.inputs.code_cells import CodeCells
from genreconf.inputs.crosswalk import read_crosswalk
from genreconf.inputs.small_tables import FIRST_ROW, read_whole
from genreconf.inputs.tables.base import REJECTED, ColumnRequest, normalised_name
from genreconf.settings import Settings

_DATES = ("valid_from", "valid_to")
# The headers of the optional columns, without their case, spaces, punctuation and brackets.
_HEADERS = {
    "valid_from": "(valid|effective)(from|since)(date)?|startdate",
    "valid_to": "(valid|effective)(to|until|till|through|thru)(date)?|enddate",
    "replaced_by": "((replaced|superseded|succeeded)by|replacement|successor)(code)?s?",
}
_STILL_CURRENT = "Leave the cell empty if nothing replaces the code."
_SLASHED = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4})")
_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)


class _BookColumns(ColumnRequest):
    """Finds the optional columns as people write them, such as `Valid From` or `replacedBy`."""

    def find(self, header: Sequence[str], source: object) -> dict[str, int]:
        required = set(map(normalised_name, self.required))
        names = [
            cell if normalised_name(cell) in required else _standard_name(cell) for cell in header
        ]
        # Where the standard name is there as well, the column of that name is meant.
        present = set(map(normalised_name, header))
        renamed = (
            cell if name in present else name for cell, name in zip(header, names, strict=True)
        )
        return super().find(list(renamed), source)


def _standard_name(heading: str) -> str:
    letters = re.sub(r"\(.*\)|[\W_]", "", normalised_name(heading))
    standard = (name for name, pattern in _HEADERS.items() if re.fullmatch(pattern, letters))
    return next(standard, heading)


def read_codebook(
    location: str, columns: str, encoding: str, frames: Mapping[str, Any] | None = None
) -> Codebook:
    """Read a whole code book. A faulty row is an error, so that no code goes missing unnoticed."""
    names = [name.strip() for name in columns.split(",")]
    if len(names) != 2:
        raise UserError(f"--codebook-columns is {columns!r}. Name two columns, as in code,title.")
    wanted = _BookColumns(dict.fromkeys(names, "--codebook-columns"), tuple(_HEADERS), encoding)
    rows = read_whole(location, wanted, frames or {}).to_pylist()
    day_first = _day_comes_first(row.get(name, "") for row in rows for name in _DATES)
    listed = {row[names[0]] for row in rows}
    cells = CodeCells((), listed)
    entries: dict[str, list[Entry]] = {}
    for number, row in enumerate(rows, start=FIRST_ROW):
        where = f"{location}, row {number:,} (code {row[names[0]]!r})"
        if row[REJECTED]:
            raise UserError(f"{where} cannot be read: {row[REJECTED]}. Correct that row.")
        dates = [_date(row.get(name, ""), day_first, name == "valid_to", where) for name in _DATES]
        entry = Entry(row[names[1]], dates[0], dates[1], row.get("replaced_by", ""))
        if fault := _replacement_fault(row[names[0]], entry, cells, listed):
            raise UserError(f"{where}, under replaced_by: {fault}")
        if row[names[0]]:
            entries.setdefault(row[names[0]], []).append(entry)
    if not entries:
        raise UserError(f"The code book {location} has no codes. Check the file.")
    by_date = {
        code: sorted(entries[code], key=lambda entry: (entry.valid_from, entry))
        for code in sorted(entries)
    }
    return Codebook({code: tuple(listed) for code, listed in by_date.items()})


def _replacement_fault(code: str, entry: Entry, cells: CodeCells, listed: set[str]) -> str | None:
    replacement = entry.replaced_by
    if not replacement:
        return None
    if not code:
        return f"{replacement!r} has no code beside it. Repeat the code in every row of a split."
    if replacement == code and not entry.valid_to:
        return f"the code replaces itself. {_STILL_CURRENT}"
    if fault := cells.fault(replacement, _STILL_CURRENT):
        return fault
    if replacement not in listed and shape_of(replacement) not in cells.shapes:
        return f"{replacement!r} does not look like the book's codes. {_STILL_CURRENT}"
    return None


def _day_comes_first(texts: Iterable[str]) -> bool | None:
    """How the book writes dates such as 03/04/2020, if its other dates show that."""
    matches = [match for text in texts if (match := _SLASHED.match(text))]
    shown = {int(match[1]) > 12 for match in matches if max(int(match[1]), int(match[2])) > 12}
    return shown.pop() if len(shown) == 1 else None


def _date(text: str, day_first: bool | None, is_end: bool, where: str) -> str:
    text = re.sub(r"[T ]\d{1,2}:\d\d.*", "", text)
    if not text:
        return ""
    if re.fullmatch(r"\d{4}", text):
        return text + ("-12-31" if is_end else "-01-01")
    formats: tuple[str, ...] = _FORMATS
    if slashed := _SLASHED.fullmatch(text):
        if day_first is None and int(slashed[1]) != int(slashed[2]):
            raise UserError(
                f"{where}: {text} could be day first or month first. Write dates as 2024-12-31."
            )
        text, formats = text.replace("-", "/"), ("%d/%m/%Y" if day_first else "%m/%d/%Y",)
    for spelling in formats:
        try:
            return datetime.datetime.strptime(text, spelling).date().isoformat()
        except ValueError:
            continue
    raise UserError(f"{where}: {text!r} is not a date. Write dates as 2024-12-31.")


def codebook_of(settings: Settings) -> Codebook | None:
    """The code book that the settings name."""
    if not settings.codebook:
        return None
    return read_codebook(
        settings.codebook, settings.codebook_columns, settings.encoding, settings.frames
    )


def crosswalk_of(settings: Settings) -> Crosswalk | None:
    """The crosswalk that the settings name, checked against their code book."""
    return read_crosswalk(settings, codebook_of(settings)) if settings.crosswalk else None
