"""Cells that should hold one code, but hold a placeholder, a list, a remark or a damaged number."""

import re
from collections.abc import Collection, Iterable

from genreconf.coding.codebook import UNCODABLE, shape_of

_PLACEHOLDER = re.compile(r"[\W_]+|#?n[./]?a\.?|<na>|nan|null|none|nil|\\n", re.IGNORECASE)
_WHOLE_WITH_DECIMALS = re.compile(r"(\d+)[.,]0+")
_TRUE_DECIMALS = re.compile(r"\d[.,]\d*[1-9]")
_LIST_MARK = re.compile(r"\s*[,;|&+\n]\s*|\s+(?:and|or)\s+")
_ANY_SEPARATOR = re.compile(rf"{_LIST_MARK.pattern}|\s*[/\u2013-]\s*|\s+")


class CodeCells:
    """Checks a cell against the other codes in its table. A code in the code book is valid."""

    def __init__(self, codes: Iterable[str], listed: Collection[str]) -> None:
        self._listed = listed
        self._codes = {*codes, *listed}
        self.shapes = set(map(shape_of, self._codes))
        self._has_decimals = any(map(_TRUE_DECIMALS.search, self._codes))

    def fault(self, cell: str, if_none: str) -> str | None:
        """What is wrong with a cell and how to mend it. `if_none` is the advice for `NA`."""
        if cell in self._listed or cell in ("", UNCODABLE):
            return None
        if _PLACEHOLDER.fullmatch(cell):
            return f"{cell!r} is not a code. {if_none}"
        if (number := _WHOLE_WITH_DECIMALS.fullmatch(cell)) and not self._has_decimals:
            return (
                f"{cell!r} looks like the code {number[1]}, saved as a number. Keep codes as text."
            )
        if self._is_list(cell):
            return f"{cell!r} looks like several codes. Give each code a row of its own."
        if self._has_remark(cell):
            return f"{cell!r} has a remark beside its code. Give the code alone."
        return None

    def _has_remark(self, cell: str) -> bool:
        words = re.split(r"[\s*?()]", cell)
        is_code = [has_digit(word) and shape_of(word) in self.shapes for word in words]
        return any(is_code) and not all(map(has_digit, words))

    def _is_list(self, cell: str) -> bool:
        """Spaces, slashes and hyphens are also parts of codes, such as 01 04 or 62.01/1."""
        items = _LIST_MARK.split(cell)
        if len(items) > 1 and all(has_digit(item) or item in self._codes for item in items):
            return True
        items = _ANY_SEPARATOR.split(cell)
        are_like_codes = (has_digit(item) and shape_of(item) in self.shapes for item in items)
        return len(items) > 1 and len(set(map(shape_of, items))) == 1 and all(are_like_codes)


def has_digit(text: str) -> bool:
    """Whether the text contains a digit."""
    return any(map(str.isdigit, text))
