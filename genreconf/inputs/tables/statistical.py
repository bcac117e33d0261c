"""The data sets of SPSS, Stata and SAS, through pyreadstat."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.errors import UserError
from genreconf.inputs.tables.base import ColumnRequest, as_text, batch_of
from genreconf.inputs.tables.memory import to_arrow
from genreconf.inputs.tables.table_file import FileTable, TableFile, suffix

# For each extension, pyreadstat's function and its options.
EXTENSIONS: dict[str, tuple[str, dict[str, bool]]] = {
    **dict.fromkeys(("sav", "zsav"), ("read_sav", {"user_missing": True})),
    "dta": ("read_dta", {"user_missing": True}),
    "sas7bdat": ("read_sas7bdat", {"user_missing": True}),
    "xpt": ("read_xport", {}),
}

_CHUNK_ROWS = 500_000  # Many, because a compressed file is read from its start for each chunk.
# Formats such as F5.2, %5.2f and 5.2, and those with leading zeros: N4, %04.0f and Z4.
_FIXED_POINT = re.compile(
    r"(?:(?P<zeros>N|Z|%0)|F|COMMA|DOT|%-?)?(?P<width>\d{1,2})(?:[.,](?P<decimals>\d{0,2}))?(fc?)?"
)


class _NumberFormat(NamedTuple):
    """The least numbers of digits before and after the point. Nothing is rounded away."""

    digits: int = 0
    decimals: int = 0

    def apply(self, number: str) -> str:
        whole, _, fraction = format(Decimal(number), "f").partition(".")
        fraction = fraction.ljust(self.decimals, "0")
        return whole.zfill(self.digits) + (fraction and f".{fraction}")


class _Values(NamedTuple):
    """A variable in one chunk of rows, and the missing codes of Stata or SAS in it, such as .a."""

    stored: pa.Array
    missing_codes: pa.Array | None = None

    @property
    def has_fractions(self) -> bool:
        if not pa.types.is_floating(self.stored.type):
            return False
        return bool(pc.not_equal(pc.floor(self.stored), self.stored).true_count)

    def shown(self, number_format: _NumberFormat) -> pa.Array:
        column = self.stored
        is_numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        if is_numeric and any(number_format):
            encoded = as_text("", column).dictionary_encode()
            padded = map(number_format.apply, encoded.dictionary.to_pylist())
            column = pa.array(padded, pa.string()).take(encoded.indices)
        if self.missing_codes is None:
            return column
        return pc.coalesce(self.missing_codes, as_text("", column))


@dataclass(frozen=True)
class Dataset(FileTable):
    """A data set, with the names and the display formats of all its variables."""

    variables: list[str]
    display_formats: dict[str, str | None]

    @classmethod
    def open(cls, file: TableFile, wanted: ColumnRequest) -> list["Dataset"]:
        """Find the variables by their names."""
        metadata = _read(file, wanted.encoding, metadataonly=True)[1]
        names, formats = metadata.column_names, metadata.original_variable_types
        return [cls(file, wanted, wanted.find(names, file), names, formats)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order. How a number is shown depends on its whole column."""
        chunks = list(self._chunks())
        formats = {
            name: self._number_format(name, [chunk[name] for chunk in chunks])
            for name in self.columns
        }
        for chunk in chunks:
            columns = {name: column.shown(formats[name]) for name, column in chunk.items()}
            yield batch_of(columns, len(next(iter(columns.values()))), self.wanted.numbers)

    def _variable(self, name: str) -> str:
        return self.variables[self.positions[name]]

    def _chunks(self) -> Iterator[dict[str, _Values]]:
        used = list(dict.fromkeys(map(self._variable, self.columns)))
        for offset in count(0, _CHUNK_ROWS):
            values, metadata = _read(
                self.file,
                self.wanted.encoding,
                usecols=used,
                row_offset=offset,
                row_limit=_CHUNK_ROWS,
            )
            yield {name: self._values(name, values, metadata) for name in self.columns}
            if len(values[used[0]]) < _CHUNK_ROWS:
                return

    def _values(self, name: str, chunk: dict[str, Any], metadata: Any) -> _Values:
        """A missing value is a code like any other, but no weight. Only text has value labels."""
        variable = self._variable(name)
        values = chunk[variable]
        stored_type = metadata.readstat_variable_types[variable]
        if name in self.wanted.texts and (labels := metadata.variable_value_labels.get(variable)):
            return _Values(to_arrow([labels.get(value, value) for value in values]))
        is_number = name in self.wanted.numbers
        for missing in metadata.missing_ranges.get(variable, []) if is_number else []:
            low, high = missing["lo"], missing["hi"]
            values = [None if value is None or low <= value <= high else value for value in values]
        missing_codes = None
        if stored_type != "string" and str in set(map(type, values)):
            codes = [f".{value}" if isinstance(value, str) else None for value in values]
            missing_codes = None if is_number else pa.array(codes, pa.string())
            values = [None if isinstance(value, str) else value for value in values]
        column = to_arrow(values)
        if stored_type == "float" and pa.types.is_floating(column.type):
            column = column.cast(pa.float32())  # Or 1.1 would read as 1.100000023841858.
        return _Values(column, missing_codes)

    def _number_format(self, name: str, chunks: Sequence[_Values]) -> _NumberFormat:
        """The padding that a variable's display format asks for.

        Decimals are added only if some value has a fraction, because SPSS gives every new variable
        the format F8.2, in which the code 110 would be 110.00.
        """
        display = _FIXED_POINT.fullmatch(self.display_formats.get(self._variable(name)) or "")
        if not display or name in self.wanted.numbers:
            return _NumberFormat()
        decimals = int(display["decimals"] or 0)
        if display["zeros"]:
            return _NumberFormat(int(display["width"]) - decimals - bool(decimals), decimals)
        return _NumberFormat(0, decimals if any(chunk.has_fractions for chunk in chunks) else 0)


def _read(file: TableFile, encoding: str, **options: Any) -> tuple[dict[str, Any], Any]:
    """The values by variable, and the metadata. These files name their own encoding, as a rule."""
    import pyreadstat

    function, format_options = EXTENSIONS[suffix(file.name)]
    if encoding != "utf-8":
        options["encoding"] = encoding
    try:
        with file.seekable() as source:
            read = getattr(pyreadstat, function)
            return read(source, output_format="dict", **format_options, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot read {file}: {error}. Export it again, or name its encoding with --encoding."
        ) from None
