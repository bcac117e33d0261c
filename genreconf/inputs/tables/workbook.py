"""Excel workbooks. A cell reads as it is shown."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables.base import HEADER_ROWS, Wanted, batch_of_rows
from genreconf.locations import Location

MAX_UNPACKED = 4 << 30

_BATCH_ROWS = 8192
_DIGIT_MASK = re.compile(r"(?P<whole>[0\- /]*0)(?:\.(?P<decimals>0+))?")


@dataclass(frozen=True)
class Sheet:
    """The one sheet that has the wanted columns, with its header in row `header`, from 1."""

    place: Location
    name: str
    header: int
    places: dict[str, int]

    cheap: ClassVar[bool] = False

    @classmethod
    def open(cls, place: Location, wanted: Wanted) -> list["Sheet"]:
        """Find the sheet and its header. Hidden sheets count only if no visible one fits."""
        guesses = []
        with _reading(place) as book:
            for sheet in book.worksheets:
                rows = [list(map(shown, row)) for row in islice(_rows(sheet), HEADER_ROWS)] or [[]]
                merits = [(wanted.count_in(row), sum(map(bool, row)) > 1) for row in rows]
                best = merits.index(max(merits))
                has_rows = any(map(any, rows[best + 1 :]))
                merit = merits[best][0], has_rows, sheet.sheet_state == "visible"
                guesses.append((merit, sheet.title, best + 1, rows[best]))
        merit, name, header, cells = max(guesses, key=lambda guess: guess[0])
        places = wanted.find(cells, f"{place} (sheet {name!r})")
        rivals = [guess[1] for guess in guesses if guess[0] == merit]
        if len(rivals) > 1 and merit[1]:
            raise UserError(
                f"{place} has the named columns in several sheets: {', '.join(map(repr, rivals))}. "
                "Save each sheet that you need as a file of its own."
            )
        return [cls(place, name, header, places)]

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the sheet has."""
        return list(self.places)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that are not empty, in order."""
        with _reading(self.place) as book:
            below = islice(_rows(book[self.name]), self.header, None)
            filled = (row for row in below if any(_is_filled(cell.value) for cell in row))
            while rows := list(islice(filled, _BATCH_ROWS)):
                cells = [
                    [row[at] if at < len(row) else None for at in self.places.values()]
                    for row in rows
                ]
                reasons = [
                    "cell_error" if any(cell and cell.data_type == "e" for cell in row) else None
                    for row in cells
                ]
                yield batch_of_rows(self.columns, [list(map(shown, row)) for row in cells], reasons)


def shown(cell: Any) -> str:
    """A cell as text. Formats made of zeros, such as 0000 or 00-0000.00, are applied."""
    value = None if cell is None else cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return str(value)
    mask = _DIGIT_MASK.fullmatch(re.sub(r'[\\"]', "", cell.number_format or ""))
    if not mask:
        return str(int(value)) if value == int(value) else f"{value:.15g}"
    whole, point, decimals = f"{abs(value):.{len(mask['decimals'] or '')}f}".partition(".")
    digits = list(whole.zfill(mask["whole"].count("0")))
    placed = [digits.pop() if mark == "0" else mark for mark in reversed(mask["whole"])]
    return "-" * (value < 0) + "".join(digits + placed[::-1]) + point + decimals


def _is_filled(value: object) -> bool:
    return value is not None and bool(str(value).strip())


def _rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs write a size that is too small.
    yield from sheet.iter_rows()


@contextmanager
def _reading(place: Location) -> Iterator[Any]:
    import openpyxl  # Slow to import.

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions it drops.
    try:
        source = io.BytesIO(place.read())
        if sum(entry.file_size for entry in zipfile.ZipFile(source).infolist()) > MAX_UNPACKED:
            raise UserError(f"{place} unpacks to over {MAX_UNPACKED >> 30} GB. Save it as CSV.")
        with closing(openpyxl.load_workbook(source, read_only=True, data_only=True)) as book:
            yield book
    except UserError:
        raise
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read {place} as a workbook ({error}). Save it as .xlsx, without a password."
        ) from None
