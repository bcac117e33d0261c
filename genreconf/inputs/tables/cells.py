"""The cells of spreadsheets, which read as they are shown."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

from genreconf.inputs.tables.base import stored_number

# Within a number format: a colour, locale or padding; quoted or escaped text; any other character.
_TOKEN = re.compile(r'\[[^\]]*\]|[_*].|"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<mark>.)')
_PLAIN_MARKS = "-/ :()+"  # These stand for themselves without quotes.
_THOUSANDS = re.compile(r"(?<=[#0]),(?=[#0])")
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)  # Spreadsheets show 2.5 as 3.


class Cell(NamedTuple):
    """A stored value and its number format, or the `fault` for which its row is rejected.

    `text` is the value as it is displayed, in a file that stores this too.
    """

    value: object
    number_format: str = ""
    fault: str | None = None
    text: str = ""

    @property
    def is_filled(self) -> bool:
        """Whether the cell holds more than spaces."""
        return bool(self.fault or (self.value is not None and str(self.value).strip()))

    def shown(self) -> str:
        """The displayed text. Formats of digits, such as 0000 or 00-0000.00, are applied."""
        value = self.text or self.value
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        if not isinstance(value, int | float):
            return str(value)
        if digit_format := _DigitFormat.of(self.number_format):
            return digit_format.apply(value)
        return str(int(value)) if value == int(value) else f"{value:.15g}"

    def as_number(self) -> str:
        """The text of a weight or count, which is not rounded by the number format."""
        return stored_number(str(self.value)) if type(self.value) in (int, float) else self.shown()


EMPTY = Cell(None)


class _DigitFormat(NamedTuple):
    """A format of digits and fixed text. In `whole`, None is a digit's place."""

    whole: tuple[str | None, ...]
    min_digits: int
    min_decimals: int
    decimals: int

    @staticmethod
    @lru_cache(maxsize=256)
    def of(number_format: str) -> "_DigitFormat | None":
        """Parse a format, without thousands separators. None for percentages and the like."""
        if re.search(r"\[[<>=]", number_format):  # A condition chooses among its sections.
            return None
        whole: list[str | None] = []
        zeros, min_decimals, decimals, after_point = 0, 0, 0, False
        for token in _TOKEN.finditer(_THOUSANDS.sub("", number_format)):
            mark, text = token["mark"], token["quoted"] or token["escaped"]
            if mark == ";":  # The other sections are for negative numbers, zero and text.
                break
            if after_point and (mark or text):
                if mark not in ("0", "#"):
                    return None
                min_decimals += mark == "0"
                decimals += 1
            elif mark in ("0", "#"):
                whole.append(None)
                zeros += mark == "0"
            elif mark == ".":
                after_point = True
            elif mark and mark not in _PLAIN_MARKS:
                return None
            else:
                whole.append(mark or text or "")
        return _DigitFormat(tuple(whole), zeros, min_decimals, decimals) if None in whole else None

    def apply(self, value: float) -> str:
        """Digits fill their places from the right, and the first place takes what is left."""
        # Like Excel, round to 15 digits first, so that the float just below 1.005 shows as 1.01.
        exact = Decimal(value if value == int(value) else f"{value:.15g}")
        rounded = _ROUNDING.quantize(exact, Decimal(10) ** -self.decimals)
        whole, _, decimals = f"{rounded.copy_abs():f}".partition(".")
        decimals = decimals.rstrip("0").ljust(self.min_decimals, "0")
        digits, shown = whole.zfill(self.min_digits), list(self.whole)
        first, *others = (at for at, text in enumerate(self.whole) if text is None)
        for at in reversed(others):
            digits, shown[at] = digits[:-1], digits[-1:]
        shown[first] = digits
        sign, point = "-" if rounded < 0 else "", "." if decimals else ""
        return sign + "".join(filter(None, shown)) + point + decimals
