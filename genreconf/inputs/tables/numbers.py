"""Weights and counts, as people write them.

`1.234` and `1,234` each have two readings. The other values of the column decide between them.
"""

import re
import unicodedata
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genreconf.errors import UserError
from genreconf.records import Record

MAX_VALUE = 1e12

_OTHER_MARK = {".": ",", ",": "."}
_SEPARATORS = " '\u2019"  # These group thousands, whatever the decimal mark.
_EXPONENT = r"[eE][+-]?\d{1,3}"
_WHOLE = r"^\+?\d+$"
_SCIENTIFIC = rf"^\+?(\d+\.?\d*|\.\d+){_EXPONENT}$"  # Also how readers spell stored numbers.


def _pattern(mark: str) -> str:
    """Numbers with this decimal mark. Thousands may be grouped, also in lakhs as in 1,00,000."""
    group = f"[{_OTHER_MARK[mark]}{_SEPARATORS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^\+?(({whole})([{mark}]\d*)?|[{mark}]\d+)({_EXPONENT})?$"


class NumberSpelling:
    """A summary of how the column of a role is written, with an example of each kind of value."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._examples: dict[str, str] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        """Add the values of the records that were not rejected."""
        texts = _normalised(batch[self._role].filter(Record(batch).reason.is_null()))
        texts = pc.unique(texts.filter(~_matches(texts, _SCIENTIFIC)))
        point, comma = _matches(texts, _pattern(".")), _matches(texts, _pattern(","))
        has_mark = _matches(texts, "[.,]")
        kinds = {
            ".": point & ~comma,
            ",": comma & ~point,
            "ambiguous": point & comma & has_mark,
            "unlike 1.234": (point | comma) & ~_matches(texts, r"^(0|\d{1,3}\.\d{3})$"),
        }
        for kind, is_kind in kinds.items():
            if is_kind.any():
                self._keep_example(kind, pc.min(texts.filter(is_kind)).as_py())

    def merge(self, other: Self) -> Self:
        """Add the examples from other records."""
        for kind, example in other._examples.items():
            self._keep_example(kind, example)
        return self

    def decimal_mark(self, column: str) -> str:
        """The decimal mark, point or comma, that fits the whole column."""
        examples = self._examples
        if "." in examples and "," in examples:
            raise UserError(
                f"Column {column!r} writes numbers in two ways, as in {examples['.']!r} and "
                f"{examples[',']!r}. Save it with decimal points and without thousands separators."
            )
        if "," in examples:
            return ","
        # Weights that are all written like 1.234 keep their proportions in either reading.
        is_harmless = self._role == "weight" and "unlike 1.234" not in examples
        if "." in examples or "ambiguous" not in examples or is_harmless:
            return "."
        text = examples["ambiguous"]
        whole, decimal = re.sub("[.,]", "", text), text.replace(",", ".")
        raise UserError(
            f"{text!r} in column {column!r} could be {whole} or {decimal}, and no other value "
            f"shows which. Write it as {whole} or as {decimal}0, and the others likewise."
        )

    def _keep_example(self, kind: str, example: str) -> None:
        self._examples[kind] = min(example, self._examples.get(kind, example))


def read_numbers(texts: pa.Array, decimal_mark: str) -> NDArray[np.float64]:
    """Numbers from 0 to `MAX_VALUE`, and NaN for anything else."""
    texts = _normalised(texts)
    is_plain = _matches(texts, f"{_WHOLE}|{_SCIENTIFIC}")
    if not is_plain.all():
        separators = f"[{_OTHER_MARK[decimal_mark]}{_SEPARATORS}]"
        digits = pc.replace_substring_regex(texts, separators, "")
        digits = pc.replace_substring(digits, decimal_mark, ".")
        written = pc.if_else(_matches(texts, _pattern(decimal_mark)), digits, "nan")
        texts = pc.if_else(is_plain, texts, written)
    numbers: NDArray[np.float64] = np.array(texts.cast(pa.float64()))
    numbers[numbers > MAX_VALUE] = np.nan
    return numbers


def _normalised(texts: pa.Array) -> pa.Array:
    """Without padding, and with plain digits and spaces for full-width and no-break ones."""
    texts = pc.utf8_trim_whitespace(texts.fill_null(""))
    if pc.string_is_ascii(texts).false_count:
        return pa.array([unicodedata.normalize("NFKC", text) for text in texts.to_pylist()])
    return texts


def _matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(texts, pattern))
