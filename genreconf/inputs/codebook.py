"""Read a code book or a crosswalk from any table."""

import datetime
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.codebook import UNCODABLE, Codebook, Entry
from genreconf.coding.crosswalk import Crosswalk
from genreconf.errors import UserError
from genreconf.inputs.files import expand
from genreconf.inputs.tables.base import REJECTED, Wanted
from genreconf.inputs.tables.formats import open_table
from genreconf.settings import Settings

FIRST_ROW = 2  # Rows are numbered as in a spreadsheet, where the header is row 1.

_DATES = ("valid_from", "valid_to")
_SLASHED = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4})")
_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)


def read_whole(location: str, wanted: Wanted) -> pa.Table:
    """A small table in memory. Cells lose their padding, and none is null."""
    pieces = [
        pa.table(batch)
        for place in expand(location)
        for table in open_table(place, wanted)
        for batch in table.batches()
        if len(batch)
    ]
    empty = pa.schema(dict.fromkeys([*wanted.required, REJECTED], pa.string())).empty_table()
    table = pa.concat_tables([empty, *pieces], promote_options="default")
    cells = [pc.utf8_trim_whitespace(column.fill_null("")) for column in table.columns]
    return pa.table(cells, table.column_names)


def read_codebook(location: str, columns: str, encoding: str) -> Codebook:
    """Read a whole code book. A faulty row stops it: a code must not go missing in silence."""
    names = [name.strip() for name in columns.split(",")]
    if len(names) != 2:
        raise UserError(f"--codebook-columns is {columns!r}. Name two columns, as in code,title.")
    wanted = Wanted(dict.fromkeys(names, "--codebook-columns"), (*_DATES, "replaced_by"), encoding)
    rows = read_whole(location, wanted).to_pylist()
    day_first = _day_comes_first(row.get(name, "") for row in rows for name in _DATES)
    entries: dict[str, list[Entry]] = {}
    for number, row in enumerate(rows, start=FIRST_ROW):
        where = f"{location}, row {number:,} (code {row[names[0]]!r})"
        if row[REJECTED]:
            raise UserError(f"{where} cannot be read: {row[REJECTED]}. Correct that row.")
        dates = [_date(row.get(name, ""), day_first, name == "valid_to", where) for name in _DATES]
        if row[names[0]]:
            entry = Entry(row[names[1]], dates[0], dates[1], row.get("replaced_by", ""))
            entries.setdefault(row[names[0]], []).append(entry)
    if not entries:
        raise UserError(f"The code book {location} has no codes. Check the file.")
    by_date = {
        code: sorted(entries[code], key=lambda one: (one.valid_from, one))
        for code in sorted(entries)
    }
    return Codebook({code: tuple(listed) for code, listed in by_date.items()})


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
    return read_codebook(settings.codebook, settings.codebook_columns, settings.encoding)


def crosswalk_of(settings: Settings) -> Crosswalk | None:
    """The crosswalk that the settings name. Its new codes must be in their code book, if any."""
    if not settings.crosswalk:
        return None
    wanted = Wanted(dict.fromkeys(("from", "to"), "--crosswalk"), (), settings.encoding)
    codebook = codebook_of(settings)
    pairs: dict[str, set[str]] = {}
    for number, row in enumerate(read_whole(settings.crosswalk, wanted).to_pylist(), FIRST_ROW):
        where, old, new = f"{settings.crosswalk}, row {number:,}", row["from"], row["to"]
        if row[REJECTED]:
            raise UserError(f"{where} cannot be read: {row[REJECTED]}. Correct that row.")
        if codebook and new not in ("", UNCODABLE) and new not in codebook.entries:
            raise UserError(
                f"{where}: {new!r} is not in the code book. Give the new edition's --codebook, "
                "and keep codes as text in a spreadsheet."
            )
        if old:
            pairs.setdefault(old, set()).add(new)
    if not pairs:
        raise UserError(f"The crosswalk {settings.crosswalk} has no codes. Check the file.")
    return Crosswalk({old: tuple(sorted(pairs[old] - {""})) for old in sorted(pairs)})
