"""Weights and counts, as people write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genreconf.errors import UserError

LARGEST = 1e12

_PLAIN = r"^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SPELLINGS = (  # Each with its grouping marks and its decimal mark.
    (re.compile(r"\d*,\d+([eE][+-]?\d{1,3})?"), "", ","),
    (re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?"), ",", "."),
    (re.compile(r"\d{1,3}(\.\d{3})+(,\d+)?"), ".", ","),
    (re.compile(r"\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?"), " '\u2019", ","),
)


def read_numbers(texts: pa.Array, column: str, decimal_comma: bool) -> NDArray[np.float64]:
    """Numbers from 0 to `LARGEST`, and NaN for anything else.

    `1,234` is ambiguous unless the file is known to use the `decimal_comma`.
    """
    texts = pc.utf8_trim_whitespace(texts.fill_null(""))
    plain = pc.match_substring_regex(texts, _PLAIN)
    numbers: NDArray[np.float64] = np.array(pc.if_else(plain, texts, "nan").cast(pa.float64()))
    others = np.flatnonzero(np.isnan(numbers))
    numbers[others] = [
        _read(text, column, decimal_comma) for text in texts.take(others).to_pylist()
    ]
    numbers[numbers > LARGEST] = np.nan
    return numbers


def shows_decimal_comma(texts: pa.Array) -> bool:
    """Whether some value can only be read with a decimal comma."""
    certain = r"^\s*(0?,\d+|\d+,\d{1,2}|\d+,\d{4,}|\d{4,},\d+)\s*$"
    return bool(pc.any(pc.match_substring_regex(texts, certain)).as_py())


def _read(text: str, column: str, decimal_comma: bool) -> float:
    text = unicodedata.normalize("NFKC", text)
    if re.match(_PLAIN, text):
        return float(text)
    if not decimal_comma and _AMBIGUOUS.fullmatch(text):
        raise UserError(
            f"{text!r} in column {column!r} could be {text.replace(',', '')} or "
            f"{text.replace(',', '.')}. Save the column without thousands separators and with "
            "decimal points."
        )
    for pattern, grouping, decimal in _SPELLINGS:
        if pattern.fullmatch(text):
            return float(text.translate(dict.fromkeys(map(ord, grouping))).replace(decimal, "."))
    return np.nan
